"""`eval`: score a map, or compare it or a cloud with a reference."""

from dataclasses import dataclass, replace
from pathlib import Path

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, open_map
from mlpmds_cli.io.artifacts.reports import write_report
from mlpmds_cli.io.artifacts.shape_maps import with_shapes
from mlpmds_cli.io.files.paths import extension
from mlpmds_cli.io.files.streams import atomic_output, check_outputs
from mlpmds_cli.io.formats.writers import format_of
from mlpmds_cli.quality.cloud import CloudComparison
from mlpmds_cli.quality.rows import ScoredRows
from mlpmds_cli.quality.score import Evaluation, score_map
from mlpmds_cli.report.wording import as_text, describe_cloud, score_sections
from mlpmds_cli.settings import DEFAULT_SEED, ReadOptions
from mlpmds_cli.stages.evaluate.references import compare_with, read_reference
from mlpmds_cli.stages.evaluate.scored_rows import (
    not_scored,
    read_for_scoring,
    scored_rows,
    scoring_options,
)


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
) -> tuple[Evaluation | CloudComparison, str]:
    """The summary and its readable form. `output` is an HTML page or a table of the figures."""
    check_outputs([output], [path, reference, model_path])
    is_page = extension(output or "") in (".html", ".htm")
    if output and output != "-" and not (is_page or format_of(output)):
        raise MlpmdsError(f"{output} must end in .html, .parquet or .csv")
    file = with_shapes(open_map(path, read, settings.columns), model_path)
    if file.kind == "cloud":
        if reference is None:
            raise MlpmdsError(f"{file.name} is a cloud; give the true points with `reference`")
        if model_path or output:
            raise MlpmdsError(
                f"{file.name} is a cloud, and `model` and `output` are for maps; try `json`"
            )
        from mlpmds_cli.stages.evaluate.compare_clouds import compare_clouds

        compared = compare_clouds(path, reference, settings.alignment, read.encoding)
        return compared, describe_cloud(compared)
    if settings.alignment not in (None, "rigid"):
        raise MlpmdsError(f"`alignment` {settings.alignment} is for clouds; a map is moved rigidly")
    file.position_columns()  # refuses what is no map before any other complaint
    read = scoring_options(file, read, settings.unweighted)
    if not file.has_coordinates(read) and (reference is None or output or model_path):
        raise MlpmdsError(
            f"{file.name} has no coordinates to take true distances from; name them with "
            "`lat_column` and `lon_column`, `crs` or `features`, or give `distances` or only a "
            "`reference`"
        )
    model = file.own_model(model_path, "Distortion") if model_path else None
    summary, rows = _read(file, read, settings, reference)
    if rows is None:
        return summary, as_text(score_sections(summary, None))
    score, report = score_map(rows, settings.pairs, settings.seed, model)
    summary = replace(summary, score=score)
    sections = score_sections(summary, rows.truth)
    if output and is_page:
        from mlpmds_cli.plots.page import report_page

        with atomic_output(output) as out:
            out.write(report_page(Path(file.name).name, sections, report, rows, model))
    elif output:
        write_report(output, summary, report)
    return summary, as_text(sections)


def failed_gate(summary: Evaluation | CloudComparison, max_rmse: float) -> str | None:
    """Why the RMS error is not known to be within `max_rmse`, if it is not."""
    if not isinstance(summary, Evaluation) or (score := summary.score) is None:
        return "`max_rmse` needs a map with coordinates to take true distances from"
    if unplaced := summary.not_scored["without_a_position"]:
        return f"`max_rmse` cannot be met: {unplaced:,} of the rows have no position on the map"
    errors = {
        "": score.ours.errors.rmse_m,
        " with the rows outside the domain": score.rmse_all_rows_m,
    }
    for rows, rmse in errors.items():
        if not rmse <= max_rmse:
            error = f"{rmse:,.7g} {summary.unit}".strip()
            return f"the RMS distance error{rows} is {error}, over `max_rmse={max_rmse:g}`"
    return None


def _read(
    file: MapFile, read: ReadOptions, settings: EvalSettings, reference: str | None
) -> tuple[Evaluation, ScoredRows | None]:
    """What there is to say before scoring, and the rows to score, if they have coordinates."""
    table = read_for_scoring(file, read, settings.jobs)
    other = compared = None
    if reference is not None:
        other = read_reference(reference, table, read, settings.columns, settings.jobs)
        compared = compare_with(table, other, settings.pairs, settings.seed, settings.jobs)
    rows = (
        None if table.coordinates is None else scored_rows(file, table, read, other, settings.jobs)
    )
    summary = Evaluation(
        score=None,
        unit=rows.truth.unit if rows else "",
        metres_per_unit=rows.truth.metres_per_unit if rows else None,
        coordinate_columns=list(table.axes) if rows else [],
        dim=len(table.positions),
        weight_column=read.weight_column,
        rows=table.counts.rows,
        not_scored=not_scored(table, read),
        seed=settings.seed,
        reference=compared,
    )
    return summary, rows
