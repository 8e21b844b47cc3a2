"""`eval` and `plot` of a map against a table of measured distances."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, open_map, parse_flags
from mlpmds_cli.io.files.paths import extension
from mlpmds_cli.io.files.streams import atomic_output, check_outputs
from mlpmds_cli.io.formats.columns import text_column, to_arrow, to_table
from mlpmds_cli.io.formats.writers import format_of, write_table
from mlpmds_cli.io.matrices.directed import TableFacts
from mlpmds_cli.io.matrices.tables import read_distances
from mlpmds_cli.io.points.ids import IdIndex, find_id_column, rows_in_order
from mlpmds_cli.io.points.marks import HUGE
from mlpmds_cli.io.points.source import open_files
from mlpmds_cli.quality.measured import ItemMap, MeasuredScore, compare
from mlpmds_cli.report.measured import score_sections
from mlpmds_cli.report.wording import as_text
from mlpmds_cli.results import inline
from mlpmds_cli.settings import DistanceOptions, ReadOptions


@dataclass(frozen=True)
class MeasuredEvaluation:
    """Of the table's items, some may have no position, and some one outside the model's domain."""

    distances: TableFacts
    items_without_a_position: int
    items_outside: int
    score: MeasuredScore = inline()

    def failed_gate(self, max_rmse: float) -> str | None:
        """Why the RMS error is not known to be within `max_rmse`, if it is not."""
        if unplaced := self.items_without_a_position:
            return f"`max_rmse` cannot be met: {unplaced:,} of the items have no position"
        if self.score.rmse <= max_rmse:
            return None
        return f"the RMS distance error is {self.score.rmse:,.7g}, over `max_rmse={max_rmse:g}`"


def evaluate_measured(
    path: str,
    read: ReadOptions,
    measured: DistanceOptions,
    columns: tuple[str, ...],
    output: str | None,
    jobs: int | None,
) -> tuple[MeasuredEvaluation, str]:
    """The summary and its readable form. `output` is a page, or a table of the items' errors."""
    check_outputs([output], [path, measured.distances])
    is_page = extension(output or "") in (".html", ".htm")
    if output and output != "-" and not (is_page or format_of(output)):
        raise MlpmdsError(f"{output} must end in .html, .parquet or .csv")
    file = open_map(path, read, columns)
    items, summary = read_measured(file, file.options(read), measured, jobs)
    counts = summary.items_without_a_position, summary.items_outside
    sections = score_sections(summary.score, summary.distances, *counts)
    if output and is_page:
        from mlpmds_cli.plots.shepard import measured_page

        with atomic_output(output) as out:
            out.write(measured_page(Path(file.name).name, sections, items))
    elif output:
        errors = {"rmse": items.rmse, "relative_error": items.relative_error}
        table = {"id": text_column(items.ids), "pairs": items.comparison.pairs.degrees}
        table |= {name: to_arrow(values, ~np.isnan(values)) for name, values in errors.items()}
        write_table(output, to_table(table), None)
    return summary, as_text(sections)


def read_measured(
    file: MapFile, read: ReadOptions, measured: DistanceOptions, jobs: int | None
) -> tuple[ItemMap, MeasuredEvaluation]:
    """The items of the table that have a position on the map, and their score."""
    assert measured.distances is not None
    axes, has_places = file.position_columns(), file.has_coordinates(read) and not read.features
    labelled = file.detail("metric") == "precomputed" or not file.column("id")
    table = read_distances(
        measured.distances, read.encoding, measured.pair_columns, read.weight_column
    )
    read = replace(read, weight_column=None, features=() if has_places else axes)
    flags = list(filter(None, [file.added_column("in_domain")]))
    source = open_files(file.files, read, axes)
    # A layout of a matrix without labels has its numbers for labels.
    if table.labelled or (labelled and file.column("label") and not has_places):
        usual = ["label"] * labelled
        column = find_id_column(file.schema.names, measured.id_column, file.name, *usual)
        rows = IdIndex(table.ids, table.name).rows(source, column, flags, jobs)
    else:
        rows = rows_in_order(source, table, flags)
    positions = np.array([rows.extra[name] for name in axes])
    placed = (np.abs(positions) < HUGE).all(axis=0)
    places = rows.coordinates[:2, placed]
    # Where a line was fitted, the map's distances stand for alpha + beta d.
    line = file.record.details if file.record and file.is_recorded else {}
    positions = positions[:, placed] / (line.get("beta") or 1)
    found = compare(
        table.pairs.among(placed),
        positions,
        places if has_places and np.isfinite(places).all() else None,
    )
    if found is None:
        raise MlpmdsError(f"no distance in {table.name} is between two rows placed in {file.name}")
    found = replace(found, on_map=found.on_map - line.get("alpha", 0) / (line.get("beta") or 1))
    items = ItemMap(
        [table.ids[at] for at in np.flatnonzero(placed)], positions, found, table.facts.unit
    )
    assert rows.table is not None
    outside = ~parse_flags(rows.table.select(flags), file.name) if flags else np.zeros(0)
    return items, MeasuredEvaluation(
        table.facts, int(np.sum(~placed)), int(outside.sum()), items.score()
    )
