"""Arrays and tables as coordinates, with no room to mistake latitude for longitude."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.points.axes import find_axes
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.marks import fill_values
from mlpmds_cli.io.points.names import geographic_pairs, list_names
from mlpmds_cli.settings import ReadOptions

ORDERS = ("latlon", "lonlat", "features")


def column_names(table: Any) -> list[str]:
    """Those of a data frame, an Arrow table or a structured array that are texts."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        return list(table.column_names)
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    return [name for name in getattr(table, "columns", ()) if isinstance(name, str)]


def place_columns(
    names: Sequence[str], order: str | None, fitted: Sequence[str] = ()
) -> tuple[str, ...]:
    """The names of latitude and longitude: the `fitted` ones, the usual ones, or two in `order`.

    There are none if the columns can only be taken by their order.
    """
    if fitted and set(fitted) <= set(names):
        return tuple(fitted)
    pairs = geographic_pairs(names)
    if len(pairs) > 1:
        raise MlpmdsError(f"the columns hold {' and '.join(map(str, pairs))}; pass only one pair")
    if pairs:
        return pairs[0].north, pairs[0].east
    if fitted and names:
        raise MlpmdsError(f"fit was given {list_names(fitted)}, and X has {list_names(names)}")
    if order is None:
        found = f"none of {list_names(names)} is a latitude" if names else "an array has no names"
        raise MlpmdsError(f'say which column is which with order="latlon" or "lonlat": {found}')
    return tuple(names[::-1] if order == "lonlat" else names) if len(names) == 2 else ()


def read_places(table: Any, pair: Sequence[str], altitude: str | None) -> tuple[Floats, Bools]:
    """Coordinates as the commands read these columns, and which rows are marked as outliers."""
    schema = pa.schema(dict.fromkeys(column_names(table), pa.float64()))
    axes = find_axes(schema, ReadOptions(pair[0], pair[1], altitude), "X")
    used = pa.table({name: table[name] for name in axes.names})
    cells = TableCells(used, "row {}".format, False, strict=True, invalid=np.zeros(len(used), bool))
    rows = [each.read(cells.finite(each.columns[0]), cells) for each in axes.notations]
    return np.array(rows), axes.marks.read(cells)


def unmasked(array: Any) -> Any:
    """NaN for what NumPy has masked: scikit-learn would read the values beneath."""
    return np.ma.filled(array.astype(float), np.nan) if np.ma.isMaskedArray(array) else array


def read_in_order(array: Any, order: str | None) -> Floats:
    """(2, n) latitude and longitude, perhaps a view."""
    from sklearn.utils.validation import check_array  # `design_crs` has no other use for it

    values = check_array(
        unmasked(array), dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0
    )
    if values.shape[1] != 2:
        raise MlpmdsError(f"order={order!r} needs two columns, and there are {values.shape[1]}")
    return values.T[::-1] if order == "lonlat" else values.T


def weight_column(table: Any, weights: Any) -> str | None:
    """The name of the table's column that these weights are, if they are one."""
    name = getattr(weights, "name", None)
    return name if name in column_names(table) and np.array_equal(table[name], weights) else None


def check_features(features: Floats) -> None:
    """Refuse (P, n) features that hold a mark for "none", which would flatten the other rows."""
    for column, values in enumerate(features):
        for row in np.flatnonzero(fill_values(values))[:1]:
            raise MlpmdsError(
                f"row {row} has {values[row]:g} in column {column}, which is a fill value or too "
                "large to measure with; drop the row"
            )


def check_degrees(coordinates: Floats, first_row: int = 0) -> None:
    """Refuse (2, n) coordinates that are out of range. NaN is a row without coordinates."""
    latitudes, longitudes = coordinates[:2]
    invalid = (np.abs(latitudes) > 90) | (longitudes < -180) | (longitudes > 360)
    if invalid.any():
        row = int(np.argmax(invalid))
        raise MlpmdsError(
            f"row {first_row + row} has latitude {latitudes[row]:g} and longitude "
            f"{longitudes[row]:g}; they must be degrees within -90..90 and -180..360. "
            "Are they swapped?"
        )
