"""`eval`: score a map, or compare it or a cloud with a reference."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files import atomic_output, check_outputs
from mlpmds_cli.io.maps import MapFile, MapTable, open_map, parse_flags
from mlpmds_cli.io.reports import Report, write_report
from mlpmds_cli.io.writers import format_of
from mlpmds_cli.plots.wording import as_text, methods_of, score_sections
from mlpmds_cli.quality.score import MappedRows, score_map
from mlpmds_cli.quality.spaces import Earth, Space
from mlpmds_cli.settings import DEFAULT_SEED, ReadOptions
from mlpmds_cli.stages.own_model import model_of
from mlpmds_cli.stages.references import read_reference

if TYPE_CHECKING:
    from mlpmds_cli.model.projection import Model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvalSettings:
    """What to score and how. No `pairs` leaves their number to the size of the map."""

    columns: tuple[str, ...] = ()
    pairs: int | None = None
    unweighted: bool = False
    alignment: str | None = None
    seed: int = DEFAULT_SEED
    jobs: int | None = None


def evaluate(
    path: str,
    read: ReadOptions,
    settings: EvalSettings,
    reference: str | None = None,
    model_path: str | None = None,
    output: str | None = None,
) -> tuple[dict[str, Any], str]:
    """The summary and its readable form. `output` is an HTML page or a table of the figures."""
    check_outputs([output], [path, reference, model_path])
    if output and output != "-" and not (_is_page(output) or format_of(output)):
        raise MlpmdsError(f"{output} must end in .html, .parquet or .csv")
    file = open_map(path, read, settings.columns)
    if file.kind == "cloud":
        return _compare_clouds(file, reference, settings.alignment, bool(model_path or output))
    if settings.alignment not in (None, "rigid"):
        raise MlpmdsError(f"--alignment {settings.alignment} is for clouds; a map is moved rigidly")
    file.position_columns()
    read = _with_the_maps_options(file, read, settings.unweighted)
    model = model_of(file, model_path, "Distortion") if model_path else None
    if not file.has_coordinates(read) and (reference is None or output or model):
        raise MlpmdsError(
            f"{file.name} has no coordinates to take true distances from; name them with "
            "--lat-column and --lon-column or with --features, or give only a --reference"
        )
    summary, rows = _read_rows(file, read, settings, reference)
    if rows is not None:
        report = Report(*score_map(rows, settings.pairs, settings.seed))
        summary = report.summary | summary
        if model is not None:
            summary["distortion"] = _distortion(model, rows, summary["scored"], settings.seed)
        if output and _is_page(output):
            _write_page(output, file, report._replace(summary=summary), rows, model)
        elif output:
            write_report(output, report._replace(summary=summary), methods_of(summary))
    return summary, as_text(score_sections(summary))


def _is_page(output: str) -> bool:
    return Path(output).suffix.lower() in (".html", ".htm")


def _compare_clouds(
    file: MapFile, reference: str | None, alignment: str | None, map_options: bool
) -> tuple[dict[str, Any], str]:
    if reference is None:
        raise MlpmdsError(f"{file.name} is a cloud; give the true points with --reference")
    if map_options:
        raise MlpmdsError(f"{file.name} is a cloud, and --model and -o are for maps; try --json")
    from mlpmds_cli.stages.compare_clouds import compare_clouds, describe

    summary = compare_clouds(str(file.path), reference, alignment or "rigid")
    return summary, describe(summary)


def _with_the_maps_options(file: MapFile, read: ReadOptions, unweighted: bool) -> ReadOptions:
    """Weights and altitudes are part of what a map was made for, so they carry over."""
    weights, altitude = (
        file.column(str(file.detail(key))) for key in ("weight_column", "altitude")
    )
    read = file.options(read)
    return replace(
        read,
        weight_column=None if unweighted else read.weight_column or weights,
        alt_column=read.alt_column or (None if read.features else altitude),
    )


def _read_rows(
    file: MapFile, read: ReadOptions, settings: EvalSettings, reference: str | None
) -> tuple[dict[str, Any], MappedRows | None]:
    """What there is to say before scoring, and the rows to score, if they have coordinates."""
    flags = file.added_column("in_domain")
    labels = None if file.has_coordinates(read) else file.column("label")
    table = file.read(read, [name for name in (flags, labels) if name], settings.jobs)
    logger.debug("Read %s", table.counts.describe())
    keep = table.usable & table.placed
    weights = np.broadcast_to(1.0, np.count_nonzero(keep))
    if table.weights is not None:  # scaled, so that their products cannot overflow
        weights = _kept(table.weights, keep) / (table.weights.max() or 1)
    summary = _describe_rows(table, read, settings.seed)
    if np.count_nonzero(weights) < 2:
        raise MlpmdsError(
            f"{file.name} has {table.counts.describe()}, and a distance needs two with "
            "coordinates, a position and a weight"
        )
    other = None
    if reference is not None:
        other = read_reference(reference, table, read, settings.columns, settings.jobs)
        summary["reference"] = _compare(table.positions, other, keep, settings)
    if table.coordinates is None:
        return summary, None
    inside = parse_flags(table.carried[flags], flags, file.name) if flags else np.ones_like(keep)
    coordinates = _kept(table.coordinates, keep)
    return summary, MappedRows(
        Space(coordinates, settings.jobs) if read.features else Earth(coordinates, settings.jobs),
        _kept(table.positions, keep),
        weights,
        _kept(inside, keep),
        _kept(np.arange(1, len(keep) + 1, dtype=np.uint32), keep),
        None if other is None or not np.isfinite(other[:, keep]).all() else _kept(other, keep),
        None if read.features else str(file.detail("metric")),
    )


def _kept(values: Any, keep: Bools) -> Any:
    return values if keep.all() else values.compress(keep, axis=-1)


def _describe_rows(table: MapTable, read: ReadOptions, seed: int) -> dict[str, Any]:
    counts = table.counts
    return {
        "unit": "m" if table.coordinates is not None and not read.features else "",
        "dim": len(table.positions),
        "weight_column": read.weight_column,
        "seed": seed,
        "rows": counts.rows,
        "not_scored": {
            "without_coordinates": counts.absent,
            "invalid": counts.invalid,
            "at_zero": 0 if read.include_zero else counts.at_zero,
            "of_zero_weight": counts.zero_weight,
            "without_a_position": int(np.count_nonzero(table.usable & ~table.placed)),
        },
    }


def _compare(positions: Floats, other: Floats, keep: Bools, settings: EvalSettings) -> Any:
    from mlpmds_cli.quality.reference import compare_maps

    both = keep & np.isfinite(other).all(axis=0)
    if np.count_nonzero(both) < 2:
        raise MlpmdsError("fewer than two rows have a position in both the map and the reference")
    ours, theirs = _kept(positions, both), _kept(other, both)
    return compare_maps(ours, theirs, settings.pairs, settings.seed, settings.jobs)


def _distortion(model: "Model", rows: MappedRows, scored: str, seed: int) -> dict[str, Any]:
    from mlpmds_cli.quality.distortion import summarize_distortion

    weights = rows.weights if scored == "all" else rows.weights * rows.in_domain
    return summarize_distortion(model, rows.space.coordinates[:2], weights, seed)


def _write_page(
    output: str, file: MapFile, report: Report, rows: MappedRows, model: "Model | None"
) -> None:
    from mlpmds_cli.plots.maps import MapRows
    from mlpmds_cli.plots.page import report_page

    places = rows.space.coordinates[:2] if isinstance(rows.space, Earth) else None
    shown = MapRows(rows.positions, places)
    page = report_page(Path(file.name).name, *report, shown, rows.in_domain, model)
    with atomic_output(output) as out:
        out.write(page)
