"""From x and y in a CRS to latitude and longitude on WGS84."""

import functools
import math
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError

# Degrees of arc beyond a CRS's area of use. A country may use one UTM zone 10 degrees past its
# edge, and an overseas territory is any distance from its country's grid.
_NEAR, _FAR = 1.0, 10.0


@functools.cache
def to_degrees(crs: str) -> Any:
    """pyproj's transformer from x and y, in that order whatever the CRS declares, to WGS84."""
    import pyproj

    from mlpmds_cli.earth.crs import is_flat

    try:
        source = source_crs(crs)
        if not (source.is_geographic or is_flat(source)):
            raise MlpmdsError(
                f"the CRS {source.name[:80]!r} is of the kind {source.type_name!r}, in which x and "
                "y are no place; convert the points to a geographic or projected CRS, and give that"
            )
        return pyproj.Transformer.from_crs(source, "OGC:CRS84", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise MlpmdsError(
            f"PROJ cannot convert the CRS {crs[:80]!r} to latitude and longitude; "
            "give a `crs` such as EPSG:32634"
        ) from error


@functools.cache
def source_crs(crs: str) -> Any:
    import pyproj

    return pyproj.CRS(crs)


def axis_unit(crs: str) -> float:
    """The CRS's unit in metres, or in degrees if it is geographic."""
    size = float(source_crs(crs).axis_info[0].unit_conversion_factor)
    return round(math.degrees(size), 12) if source_crs(crs).is_geographic else size


def convert(written: Floats, crs: str) -> Floats:
    """(2, n) latitude and longitude of y and x. PROJ gives infinity where it fails."""
    given = ~np.isnan(written).any(axis=0)
    places = np.full(written.shape, np.nan)
    places[1, given], places[0, given] = to_degrees(crs).transform(*written[::-1, given])
    return places


def looks_swapped(written: Floats, places: Floats, crs: str) -> Bools:
    """(n,) true for a point whose x and y seem to be in each other's place.

    A point looks swapped if it is far outside the area, and with x for y is in it. Where most
    points would be, it need only be outside. A row at 0/0 is no evidence.
    """
    area, swapped = source_crs(crs).area_of_use, np.zeros(written.shape[1], bool)
    if area is None:
        return swapped
    outside = np.where(written.any(axis=0), _outside(places, area.bounds), np.nan)
    beyond = outside > _NEAR
    swapped[beyond] = _outside(convert(written[::-1, beyond], crs), area.bounds) <= _NEAR
    if 2 * np.count_nonzero(swapped) <= np.count_nonzero(outside >= 0):
        swapped &= outside > _FAR
    return swapped


def _outside(places: Floats, bounds: tuple[float, float, float, float]) -> Floats:
    """Roughly how many degrees of arc each place is from a box, which may span the antimeridian."""
    west, south, east, north = bounds
    latitude, longitude = np.clip(places, -1000, 1000)
    half = (east - west + 360 * (east < west)) / 2
    across = np.maximum(np.abs((longitude - west - half + 180) % 360 - 180) - half, 0)
    along = latitude - np.clip(latitude, south, north)
    return np.hypot(along, across * np.cos(np.radians(latitude)))
