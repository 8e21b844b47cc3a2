"""From PROJ's steps to a CRS on WGS84, and from any projected CRS to a function of degrees."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError

# From (2, n) latitude and longitude to (2, n) metres, with NaN for a point that has no place.
Forward = Callable[[Floats], Floats]

_SIDES = "west_longitude", "south_latitude", "east_longitude", "north_latitude"


def build_crs(steps: Sequence[str], name: str, bounds: Sequence[float] = ()) -> CRS:
    """The CRS of a standard projection that names no datum, and of any further steps after it.

    With further steps it is a derived projected CRS. That form has no WKT1, so a format that knows
    only WKT1 refuses it or sets it aside whole. It would garble a projected CRS of such a method.
    """
    first, *rest = steps
    document: dict[str, Any] = CRS(f"{first} +datum=WGS84").to_json_dict()
    document["base_crs"] = CRS.from_epsg(4326).to_json_dict()
    document["name"] = document["conversion"]["name"] = document["conversion"]["method"]["name"]
    if rest:
        axes = [
            {"name": axis, "abbreviation": axis[0], "direction": direction, "unit": "metre"}
            for axis, direction in (("Easting", "east"), ("Northing", "north"))
        ]
        method = {"name": f"PROJ-based operation method: {_joined(rest)}"}
        document = {
            "type": "DerivedProjectedCRS",
            "base_crs": document,
            "conversion": {"name": name, "method": method},
            "coordinate_system": {"subtype": "Cartesian", "axis": axes},
        }
    if bounds:
        document |= {"scope": "Measurement.", "bbox": dict(zip(_SIDES, bounds, strict=True))}
    return CRS.from_json_dict(document | {"name": name})


def pipeline(steps: Sequence[str]) -> str:
    """The same as a PROJ pipeline from longitude and latitude in degrees."""
    first, *rest = steps
    return _joined(["+proj=unitconvert +xy_in=deg +xy_out=rad", f"{first} +ellps=WGS84", *rest])


def _joined(steps: Sequence[str]) -> str:
    return " +step ".join(["+proj=pipeline", *steps])


def through(transformer: Transformer, metres: float = 1.0) -> Forward:
    """Of a transformer from longitude and latitude to a unit of so many `metres`."""

    def forward(coordinates: Floats) -> Floats:
        positions = np.array(transformer.transform(coordinates[1], coordinates[0]))
        return np.where(np.isfinite(positions), positions * metres, np.nan)

    return forward


def standard_transformer(definition: str) -> Transformer:
    """Of a standard projection's PROJ string, which names no datum."""
    return Transformer.from_pipeline(f"{definition} +ellps=WGS84")


def is_flat(crs: CRS) -> bool:
    """Whether it is projected, or derived from a projected CRS as a designed map's is."""
    return crs.is_projected or crs.type_name == "Derived Projected CRS"


def projected_crs(given: Any, what: str) -> CRS:
    """The flat part of anything that pyproj takes for a CRS. A message calls it `what`."""
    try:
        crs = CRS.from_user_input(given).to_2d()
    except CRSError as error:
        raise MlpmdsError(
            f"{what} is no CRS that PROJ knows; give a code such as EPSG:2100, a PROJ string, "
            "WKT, or a file that holds one"
        ) from error
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    if not is_flat(crs):
        raise MlpmdsError(
            f"{what} is a {crs.type_name}, which is no flat map; give a projected one"
        )
    return crs


def forward_of(crs: CRS, near: Floats) -> Forward:
    """Of a projected CRS, whatever its datum, unit and order of axes.

    PROJ picks a shift of datum for each point, and positions jump where its choice changes. So the
    one that it picks `near` a latitude and longitude serves for all.
    """
    try:
        transformer = Transformer.from_crs("EPSG:4326", crs, always_xy=True)
        if transformer.name == "unknown":  # PROJ's name for a choice of operations
            transformer.transform(near[1], near[0], errcheck=True)
            transformer = transformer.get_last_used_operation()
    except ProjError:
        return lambda coordinates: np.full(coordinates[:2].shape, np.nan)
    return through(transformer, crs.axis_info[0].unit_conversion_factor)
