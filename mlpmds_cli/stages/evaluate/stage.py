"""`eval`: score a map, or compare it or a cloud with a reference."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, open_map
from mlpmds_cli.io.artifacts.reports import Report, write_report
from mlpmds_cli.io.files.paths import extension
from mlpmds_cli.io.files.streams import atomic_output, check_outputs
from mlpmds_cli.io.formats.writers import format_of
from mlpmds_cli.quality.score import MappedRows, score_map
from mlpmds_cli.report.wording import as_text, methods_of, score_sections
from mlpmds_cli.settings import DEFAULT_SEED, ReadOptions
from mlpmds_cli.stages.evaluate.own_model import model_of
from mlpmds_cli.stages.evaluate.references import compare_with, read_reference
from mlpmds_cli.stages.evaluate.scored_rows import (
    describe_rows,
    mapped_rows,
    own_unit,
    read_for_scoring,
    scoring_options,
)

if TYPE_CHECKING:
    from mlpmds_cli.model.projection import Model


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
        return _compare_clouds(
            file, reference, read, settings.alignment, bool(model_path or output)
        )
    if settings.alignment not in (None, "rigid"):
        raise MlpmdsError(f"`alignment` {settings.alignment} is for clouds; a map is moved rigidly")
    file.position_columns()  # refuses what is no map before any other complaint
    read = scoring_options(file, read, settings.unweighted)
    if not file.has_coordinates(read) and (reference is None or output or model_path):
        raise MlpmdsError(
            f"{file.name} has no coordinates to take true distances from; name them with "
            "`lat_column` and `lon_column`, `crs` or `features`, or give only a `reference`"
        )
    model = model_of(file, model_path, "Distortion") if model_path else None
    summary, rows = _read(file, read, settings, reference)
    if rows is not None:
        score = score_map(rows, settings.pairs, settings.seed)
        summary = score.summary | summary | _distortion(model, rows, score.summary, settings.seed)
        if output:
            _write(output, file, Report(summary, score.true, score.mapped), rows, model)
    return summary, as_text(score_sections(summary))


def _is_page(output: str) -> bool:
    return extension(output) in (".html", ".htm")


def _compare_clouds(
    file: MapFile,
    reference: str | None,
    read: ReadOptions,
    alignment: str | None,
    map_options: bool,
) -> tuple[dict[str, Any], str]:
    if reference is None:
        raise MlpmdsError(f"{file.name} is a cloud; give the true points with `reference`")
    if map_options:
        raise MlpmdsError(
            f"{file.name} is a cloud, and `model` and `output` are for maps; try `json`"
        )
    from mlpmds_cli.stages.evaluate.compare_clouds import compare_clouds, describe

    summary = compare_clouds(str(file.path), reference, alignment or "rigid", read.encoding)
    return summary, describe(summary)


def _read(
    file: MapFile, read: ReadOptions, settings: EvalSettings, reference: str | None
) -> tuple[dict[str, Any], MappedRows | None]:
    """What there is to say before scoring, and the rows to score, if they have coordinates."""
    table, other = read_for_scoring(file, read, settings.jobs), None
    unit = own_unit(file, table, read)
    summary = describe_rows(table, read, unit) | {"seed": settings.seed}
    if reference is not None:
        other = read_reference(reference, table, read, settings.columns, settings.jobs)
        summary["reference"] = compare_with(
            table, other, settings.pairs, settings.seed, settings.jobs
        )
    if table.coordinates is None:
        return summary, None
    return summary, mapped_rows(file, table, read, other, unit, settings.jobs)


def _distortion(
    model: "Model | None", rows: MappedRows, summary: dict[str, Any], seed: int
) -> dict[str, Any]:
    if model is None:
        return {}
    from mlpmds_cli.quality.distortion import summarize_distortion

    weights = rows.weights if summary["scored"] == "all" else rows.weights * rows.in_domain
    return {"distortion": summarize_distortion(model, rows.space.coordinates[:2], weights, seed)}


def _write(
    output: str, file: MapFile, report: Report, rows: MappedRows, model: "Model | None"
) -> None:
    if not _is_page(output):
        write_report(output, report, methods_of(report.summary))
        return
    from mlpmds_cli.plots.maps import MapRows
    from mlpmds_cli.plots.page import report_page

    places = rows.space.coordinates[:2] if report.summary["unit"] == "m" else None
    shown = MapRows(rows.positions, places)
    page = report_page(Path(file.name).name, *report, shown, rows.in_domain, model)
    with atomic_output(output) as out:
        out.write(page)
