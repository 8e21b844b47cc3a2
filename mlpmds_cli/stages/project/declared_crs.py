"""Whether geometry that is to leave a model's map is on that map, by the CRS that it declares."""

import re
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from mlpmds_cli.earth.crs import forward_of
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.paths import input_name
from mlpmds_cli.io.formats.parquet.geoparquet import geo_metadata
from mlpmds_cli.io.formats.readers import Reader
from mlpmds_cli.io.points.shape_axes import decode_geometry
from mlpmds_cli.model.model import Model
from mlpmds_cli.shapes.paths import Geometries

_SAME_METRES = 0.1


def check_column(model: Model, reader: Reader, column: str) -> None:
    """`check_crs` for a column of a file. One of plain text declares nothing."""
    if about := geo_metadata(reader.schema).get("columns", {}).get(column):
        first = decode_geometry(reader.first_rows([column])[column])[0]
        check_crs(model, about.get("crs", "OGC:CRS84"), first, input_name(reader.source.path))


def check_crs(model: Model, declared: Any, geometries: Geometries, what: str) -> None:
    """Refuse geometries in a CRS of the Earth, or of a map, that is not the model's."""
    if declared is None:
        return
    crs = CRS.from_user_input(declared)
    if model.digest[:12] in crs.to_wkt():
        return
    if crs.is_engineering:
        if not re.fullmatch(r"mlpmds map \w+", crs.name):  # any other says only that it is flat
            return
    elif crs.is_geographic:
        # GeoJSON that lost the map's CRS says degrees, and holds metres.
        sizes = abs(shapely.get_coordinates(geometries))
        if not len(sizes) or (sizes > (361, 91)).any():
            return
    elif _places_alike(model, crs):
        return
    raise MlpmdsError(
        f"{what} is in the CRS {crs.name!r}, and this model's is {model.crs_name!r}; give the "
        "model of that map, or reproject it to this model's CRS, which `mlpmds export` writes"
    )


def _places_alike(model: Model, crs: CRS) -> bool:
    """A standard projection is the same map under any name."""
    grid, on_earth = model.projection.grid(8)
    places = grid[:, on_earth]
    misses = forward_of(crs, places[:, 0])(places) - model.project(places)[0]
    return bool(np.median(np.nan_to_num(np.hypot(*misses), nan=np.inf)) < _SAME_METRES)
