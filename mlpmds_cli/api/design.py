"""`mlpmds design` as one call."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyproj import CRS
from threadpoolctl import threadpool_limits

from mlpmds_cli.api.geometry import read_geometry
from mlpmds_cli.design.designer import DesignSummary, design
from mlpmds_cli.design.region import Region, whole_in_degrees
from mlpmds_cli.design.survey import Figures
from mlpmds_cli.earth.crs import projected_crs
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import save_model
from mlpmds_cli.io.files.paths import PathLike
from mlpmds_cli.io.formats.parquet.geoparquet import with_geometry_column
from mlpmds_cli.io.points.shape_axes import encode_geometry
from mlpmds_cli.model.model import Model
from mlpmds_cli.report.design import describe_design
from mlpmds_cli.settings import DesignSettings


@dataclass(frozen=True)
class DesignedCRS:
    """A `crs`, and the command's `summary` of it. Printed, it is that summary's text."""

    crs: CRS = field(repr=False)
    model: Model = field(repr=False)
    summary: DesignSummary

    @property
    def figures(self) -> Figures:
        """The CRS's errors over its region."""
        return self.summary.designed.figures

    def save(self, path: PathLike) -> None:
        """Write the model file that the commands read."""
        save_model(path, self.model)

    def __str__(self) -> str:
        return describe_design(self.summary)


def design_crs(
    region: Any, keep: str = DesignSettings.keep, *, standard: bool = False, rival: Any = None
) -> DesignedCRS:
    """The best CRS for a study area.

    `region` is a GeoDataFrame or GeoSeries in any CRS; or, in longitude and latitude, shapely
    geometries or the four numbers west, south, east, north. `keep` is "scale", "angles", "areas"
    or "distances". With `standard` the CRS is an ordinary projection. `rival` is anything that
    pyproj takes for a CRS.

    >>> design_crs((19.3, 34.8, 28.3, 41.8)).figures.scale_error < 0.001
    True
    """
    theirs = None if rival is None else projected_crs(rival, "`rival`")
    # With more BLAS threads than one, the CRS would depend on the number of cores.
    with threadpool_limits(1):
        return DesignedCRS(*design(_region(region), keep, standard, theirs))


def _region(given: Any) -> Region:
    shapes = np.ravel(getattr(given, "geometry", given))
    if shapes.shape == (4,) and shapes.dtype.kind in "iuf":
        return Region.from_bbox(*shapes.tolist())
    if not (shapely.is_geometry(shapes) | shapely.is_missing(shapes)).all():
        raise MlpmdsError(
            "`region` must be a GeoDataFrame, a GeoSeries, shapely geometries, or the four numbers "
            "west, south, east, north"
        )
    if crs := getattr(given, "crs", None):
        table = pa.table({"region": encode_geometry(shapes)})
        schema = with_geometry_column(table.schema, "region", {"crs": crs.to_json_dict()})
        found = read_geometry(table.cast(schema), as_shapes=True)
        assert found and found.shapes
        shapes = whole_in_degrees(found.shapes)
    return Region.from_geometries(shapes)
