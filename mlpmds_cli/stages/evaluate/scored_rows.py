"""From a map's table to the rows that `eval` scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, MapTable, parse_flags
from mlpmds_cli.io.artifacts.provenance import recorded_options
from mlpmds_cli.io.formats.columns import CategoryCodes
from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.quality.drawing import WeightDraw
from mlpmds_cli.quality.groups import GroupErrors, score_groups
from mlpmds_cli.quality.rows import RowBatch, ScoredRows
from mlpmds_cli.quality.truth import (
    EuclideanTruth,
    GeodesicTruth,
    GroundTruth,
    could_be_metres,
    fit_unit,
)
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.stages.evaluate.references import Reference
from mlpmds_cli.stages.runtime.map_reader import MapReader

_MOST_GROUPS = 1000


def scoring_options(file: MapFile, read: ReadOptions, unweighted: bool) -> ReadOptions:
    """Weights and altitudes are part of what a map was made for, so they carry over."""
    read = file.options(read)
    altitude = None if read.features else recorded_options(file.record).get("alt_column")
    return replace(
        read,
        weight_column=None if unweighted else read.weight_column or _recorded_weights(file),
        alt_column=read.alt_column or (altitude and file.column(altitude)),
    )


def _recorded_weights(file: MapFile) -> str | None:
    names = {record and record.details.get("weight_column") for record in file.records}
    if len({str(name).casefold() for name in names}) > 1:
        raise MlpmdsError(
            f"the maps in {file.name} do not record the same weights; give `weight_column` or "
            "`unweighted`"
        )
    return file.detail("weight_column")


def ground_truth(reader: MapReader, rows: RowBatch) -> GroundTruth:
    file, read, jobs, coordinates = reader.file, reader.read, reader.jobs, rows.coordinates
    if read.features:
        return EuclideanTruth(coordinates, jobs)
    if file.is_recorded and file.detail("metric") == "measured":
        raise MlpmdsError(f"{file.name} is a map of measured distances; give some as `distances`")
    if file.in_metres:
        return GeodesicTruth(coordinates, jobs, metric=file.detail("metric"))
    return GeodesicTruth(coordinates, jobs, _own_unit(reader, coordinates, rows.positions))


def _own_unit(reader: MapReader, places: Floats, positions: Floats) -> float | None:
    """For a map of a matrix or of features that is held against places, the metres to its unit.

    A table without a record is known for one of ours by its columns, and for such a map by its
    scale.
    """
    file, rows = reader.file, (places, positions)
    if file.in_metres is False:
        return fit_unit(*rows)
    if file.columns or could_be_metres(*rows):
        return None
    if file.added_column("in_domain"):
        raise MlpmdsError(
            f"{file.name} is no map of {list_names(reader.axes)} in metres; name the columns that "
            "it was made from with `features`, or with `lat_column` and `lon_column`; or name its "
            "positions with `x_column` and `y_column` to score it all the same; or give "
            "measured `distances`"
        )
    return fit_unit(*rows) if file.column("label") else None


class MapStream:
    """Passes over the rows with coordinates and a position, grouped by any column `by`."""

    def __init__(
        self,
        file: MapFile,
        read: ReadOptions,
        jobs: int | None,
        by: str | None,
        reference: Reference | None,
    ) -> None:
        self.by, self.reference, self.located = by, reference, file.has_coordinates(read)
        self._flags = file.added_column("in_domain") if self.located else None
        label = None if self.located else file.column("label")
        self.reader = MapReader(file, read, [by, self._flags, label], jobs)
        self._groups = CategoryCodes(by or "", _MOST_GROUPS)

    def __call__(self) -> Iterator[RowBatch]:
        tables = self.reader.tables()
        if self.reference is None:
            return (self._rows(table, table.positions[:0]) for table in tables)
        beside = self.reference.beside(tables, not self.located)
        return (self._rows(*each) for each in beside)

    def draw(self, pairs: int | None, seed: int) -> WeightDraw:
        main = WeightDraw(pairs, seed)
        for batch in self():
            main.add(batch)
        if main.counts.sum() < 2:
            raise MlpmdsError(
                f"{self.reader.file.name} has {self.reader.counts.describe()}, and a distance "
                "needs two that have coordinates, a position and a weight"
            )
        return main

    def group_errors(self, rows: ScoredRows, seed: int) -> list[GroupErrors]:
        """From a draw of its own, in which each group has its share."""
        draw = WeightDraw(None, seed, _MOST_GROUPS)
        for batch in rows.batches():
            draw.add(batch, batch.groups)
        drawn = draw.rows(rows.truth.of(draw.kept().coordinates), self)
        return score_groups(drawn, self._groups.names, seed)

    def _rows(self, table: MapTable, reference: Floats) -> RowBatch:
        inside = table.shown
        groups: Ints = np.zeros(np.count_nonzero(table.shown), np.uint16)
        if self._flags:
            inside = parse_flags(table.carried.select([self._flags]), self.reader.file.name)
        if self.by:
            groups = self._groups.of(table.carried[self.by], table.shown)
        if groups.max(initial=0) == _MOST_GROUPS:
            raise MlpmdsError(
                f"{self.by} has over {_MOST_GROUPS:,} different values, the most that `by` takes"
            )
        coordinates = table.positions[:0] if table.coordinates is None else table.coordinates
        weights = np.ones(len(inside)) if table.weights is None else table.weights
        arrays = coordinates, table.positions, weights, inside, table.numbers, reference
        return RowBatch._make([*map(table.of_shown, arrays), groups])


def not_scored(reader: MapReader) -> dict[str, int]:
    """How many rows are left out for each reason."""
    counts, read = reader.counts, reader.read
    return {
        "without_coordinates": counts.rows_without_coordinates,
        "invalid": counts.rows_invalid,
        "at_zero": 0 if read.include_zero else counts.rows_at_zero,
        "marked_as_outliers": counts.rows_marked_outlier,
        "of_zero_weight": counts.rows_zero_weight,
        "without_a_position": reader.unplaced,
    }
