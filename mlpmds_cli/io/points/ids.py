"""Join ids to the rows of a point table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.coordinates import wrap_longitudes
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import Column, text_column, to_arrow, to_numpy, whole
from mlpmds_cli.io.matrices.directed import DistanceTable
from mlpmds_cli.io.multiview.id_tables import INTEGER
from mlpmds_cli.io.points.batches import PointBatch, join_batches
from mlpmds_cli.io.points.names import find_column, list_names, match_column
from mlpmds_cli.io.points.parts import Loader, loaders_of
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.threads import ordered_map
from mlpmds_cli.units import format_names


def find_id_column(names: Sequence[str], named: str | None, file: str, *usual: str) -> str:
    """The column that was `named`, or else `id` or another `usual` one."""
    if named:
        return find_column(named, names, file)
    if found := next(filter(None, (match_column(each, names) for each in (*usual, "id"))), None):
        return found
    raise MlpmdsError(
        f"{file} has no column id; it has {list_names(names)}; name the one that the distances "
        "refer to with `id_column`"
    )


class IdIndex:
    """The distinct `ids` that the file `source` names. 12, "12" and "12.0" are one id.

    A column of numbers has lost any leading zeros, so there 12 is "012" too, if that is unique.
    """

    def __init__(self, ids: Sequence[str], source: str) -> None:
        self.ids, self.source = ids, source
        bare = [re.sub(r"^0+(?=[0-9])", "", each) for each in ids]
        bare = bare if len(set(bare)) == len(bare) else list(ids)
        numbers = np.array([int(each) if INTEGER.fullmatch(each) else -(2**63) for each in bare])
        texts = [f"{each}.0" if INTEGER.fullmatch(each) else each for each in self.ids]
        self._numbers, self._texts = to_arrow(numbers), text_column([*ids, *texts])

    def find(self, column: Column) -> Ints:
        """The number of each cell's id, or -1."""
        cells = whole(column)
        if cells.type.num_fields:
            raise MlpmdsError(
                f"the column of ids holds {cells.type}; name another with `id_column`"
            )
        if pa.types.is_integer(cells.type) and cells.type != pa.uint64():
            found = pc.index_in(cells.cast(pa.int64()), self._numbers)
        elif pa.types.is_floating(cells.type):
            numbers = self._numbers.cast(pa.float64(), safe=False)
            found = pc.index_in(cells.cast(pa.float64()), numbers)
        else:
            texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
            found = pc.index_in(texts, self._texts)
        return np.fmod(to_numpy(found, -1), len(self.ids))

    def first_rows(self, numbers: Ints, values: Floats, file: str) -> Ints:
        """Each id's row, of rows with these `numbers`. Those of one id must agree in `values`."""
        present, firsts = np.unique(numbers, return_index=True)
        if len(absent := np.setdiff1d(np.arange(len(self.ids)), present)):
            names = format_names([repr(self.ids[at]) for at in absent])
            raise MlpmdsError(
                f"{self.source} names {names}, which no row of {file} has as its id; check "
                "`id_column` and any `where`, or drop those pairs"
            )
        firsts = firsts[present >= 0]
        same = np.isclose(values, values[:, firsts[numbers]], 0, 1e-7, equal_nan=True).all(axis=0)
        for number in numbers[~same & (numbers >= 0)][:1]:
            raise MlpmdsError(
                f"{file} has the id {self.ids[number]!r} at two places; give each its own, or name "
                "another column with `id_column`"
            )
        return firsts

    def rows(
        self, source: PointSource, column: str, carry: Sequence[str], jobs: int | None
    ) -> PointBatch:
        """The row of each id, in the ids' order, with the columns of `carry`. It takes one pass."""
        found = _rows_where(
            source,
            {column, *carry},
            lambda _, ids: np.flatnonzero(self.find(ids[column]) >= 0),
            jobs,
        )
        assert found.table is not None
        values = np.vstack([found.coordinates, *found.extra.values()])
        return _take(found, self.first_rows(self.find(found.table[column]), values, source.name))


def rows_in_order(source: PointSource, table: DistanceTable, carry: Sequence[str]) -> PointBatch:
    """The rows of a matrix without labels: all the source's, which must be as many."""
    source.check_one_place()
    schema = pa.schema([each for each in source.schema if each.name in carry] or [source.schema[0]])
    batches, count = [], 0
    for batch in source.batches(schema):
        batches.append(batch)
        if (count := count + len(batch.usable)) > len(table.ids):
            break
    table.check_rows(count, source.name)
    return join_batches(batches, schema)


def ids_at(source: PointSource, column: str, coordinates: Floats, jobs: int | None) -> Column:
    """The id of a row at each of these (P, m) coordinates of the source. It takes one pass."""
    leading, wanted = to_arrow(coordinates[0]), _keys(coordinates)

    def first_at_each(batch: PointBatch, _: pa.Table) -> Ints:
        points = batch.coordinates
        near = np.flatnonzero(to_numpy(pc.is_in(to_arrow(points[0]), leading)) & batch.usable)
        keys, firsts = np.unique(_keys(points[:, near]), return_index=True)
        return near[firsts[np.isin(keys, wanted)]]

    found = _rows_where(source, {column}, first_at_each, jobs)
    assert found.table is not None
    keys, firsts = np.unique(_keys(found.coordinates), return_index=True)
    return found.table[column].take(to_arrow(firsts[np.searchsorted(keys, wanted)]))


def _keys(points: Floats) -> Any:
    """The bytes of each of (P, n) points. A sample's longitudes may have been wrapped."""
    rows = np.column_stack([points[0], *map(wrap_longitudes, points[1:2]), *points[2:]]) + 0.0
    return rows.view(f"V{8 * len(points)}").ravel()


def _rows_where(
    source: PointSource,
    columns: set[str],
    test: Callable[[PointBatch, pa.Table], Ints],
    jobs: int | None,
) -> PointBatch:
    source.check_one_place()
    schema = pa.schema([each for each in source.schema if each.name in columns])

    def passing(load: Loader) -> PointBatch:
        batch = load()
        return _take(batch, test(batch, batch.table))

    batches = list(ordered_map(passing, loaders_of(source.parts(), schema), jobs))
    return join_batches(batches, schema) if batches else source.read()


def _take(batch: PointBatch, rows: Ints) -> PointBatch:
    assert batch.table is not None
    return replace(
        batch,
        table=batch.table.take(to_arrow(rows)),
        coordinates=batch.coordinates[:, rows],
        weights=None if batch.weights is None else batch.weights[rows],
        extra={name: values[rows] for name, values in batch.extra.items()},
        usable=batch.usable[rows],
    )
