"""Arrays and data frames as coordinates, with no room to mistake latitude for longitude."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.names import geographic_pairs, list_names

ORDERS = ("latlon", "lonlat", "features")


class Places(NamedTuple):
    """(2, n) latitude and longitude, perhaps a view, and whether longitude came first."""

    coordinates: Floats
    lon_first: bool


def read_places(table: Any, order: str | None) -> Places:
    """By their names if a data frame has the usual ones, else two columns in the given order."""
    names = [name for name in getattr(table, "columns", ()) if isinstance(name, str)]
    pairs = geographic_pairs(names)
    if len(pairs) == 1:
        north, east, _ = pairs[0]
        columns = [np.asarray(table[name], dtype=np.float64) for name in (north, east)]
        return Places(np.array(columns), names.index(east) < names.index(north))
    if pairs:
        raise MlpmdsError(f"the columns hold {' and '.join(map(str, pairs))}; pass only one pair")
    if order is None:
        found = f"none of {list_names(names)} is a latitude" if names else "an array has no names"
        raise MlpmdsError(f'say which column is which with order="latlon" or "lonlat": {found}')
    values = check_array(table, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0)
    if values.shape[1] != 2:
        raise MlpmdsError(f"order={order!r} needs two columns, and there are {values.shape[1]}")
    return Places(values.T[::-1] if order == "lonlat" else values.T, order == "lonlat")


def check_degrees(coordinates: Floats, first_row: int = 0) -> None:
    """Refuse (2, n) coordinates that are out of range. NaN is a row without coordinates."""
    latitudes, longitudes = coordinates
    invalid = (np.abs(latitudes) > 90) | (longitudes < -180) | (longitudes > 360)
    if invalid.any():
        row = int(np.argmax(invalid))
        raise MlpmdsError(
            f"row {first_row + row} has latitude {latitudes[row]:g} and longitude "
            f"{longitudes[row]:g}; they must be degrees within -90..90 and -180..360. "
            "Are they swapped?"
        )
