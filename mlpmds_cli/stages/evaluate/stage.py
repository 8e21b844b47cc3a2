"""`eval`: score a map, or compare it or a cloud with a reference."""

from dataclasses import dataclass, replace
from pathlib import Path

from mlpmds_cli.arrays import middle
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, open_map
from mlpmds_cli.io.artifacts.reports import write_report
from mlpmds_cli.io.artifacts.shape_maps import ShapeMapFile, with_shapes
from mlpmds_cli.io.files.paths import extension
from mlpmds_cli.io.files.streams import atomic_output, check_outputs
from mlpmds_cli.io.formats.writers import format_of
from mlpmds_cli.io.points.names import find_column
from mlpmds_cli.io.points.rivals import read_rival, rival_file
from mlpmds_cli.quality.cloud import CloudComparison
from mlpmds_cli.quality.reference import compare_maps
from mlpmds_cli.quality.rows import ScoredRows
from mlpmds_cli.quality.score import Evaluation, score_map
from mlpmds_cli.quality.truth import Forward
from mlpmds_cli.report.wording import as_text, describe_cloud, score_sections
from mlpmds_cli.settings import DEFAULT_SEED, ReadOptions
from mlpmds_cli.stages.evaluate.references import Reference
from mlpmds_cli.stages.evaluate.scored_rows import (
    MapStream,
    ground_truth,
    not_scored,
    scoring_options,
)
from mlpmds_cli.threads import importing


@dataclass(frozen=True)
class EvalSettings:
    """What to score and how. No `pairs` leaves their number to the size of the map."""

    columns: tuple[str, ...] = ()
    pairs: int | None = None
    unweighted: bool = False
    alignment: str | None = None
    seed: int = DEFAULT_SEED
    jobs: int | None = None
    rival: str | None = None
    by: str | None = None


def evaluate(
    path: str,
    read: ReadOptions,
    settings: EvalSettings,
    reference: str | None = None,
    model_path: str | None = None,
    output: str | None = None,
) -> tuple[Evaluation | CloudComparison, str]:
    """The summary and its readable form. `output` is an HTML page or a table of the figures."""
    check_outputs([output], [path, reference, model_path, rival_file(settings.rival)])
    is_page = extension(output or "") in (".html", ".htm")
    if output and output != "-" and not (is_page or format_of(output)):
        raise MlpmdsError(f"{output} must end in .html, .parquet or .csv")
    file = with_shapes(open_map(path, read, settings.columns), model_path)
    if file.kind == "cloud":
        if reference is None:
            raise MlpmdsError(f"{file.name} is a cloud; give the true points with `reference`")
        if model_path or output or settings.rival or settings.by:
            raise MlpmdsError(
                f"{file.name} is a cloud, and `model`, `rival`, `by` and `output` are for maps; "
                "try `json`"
            )
        from mlpmds_cli.stages.evaluate.compare_clouds import compare_clouds

        compared = compare_clouds(path, reference, settings.alignment, read.encoding)
        return compared, describe_cloud(compared)
    if settings.alignment not in (None, "rigid"):
        raise MlpmdsError(f"`alignment` {settings.alignment} is for clouds; a map is moved rigidly")
    file.position_columns()  # refuses what is no map before any other complaint
    read = scoring_options(file, read, settings.unweighted)
    scored = reference is None or output or model_path or settings.rival or settings.by
    if scored and not file.has_coordinates(read):
        raise MlpmdsError(
            f"{file.name} has no coordinates to take true distances from; name them with "
            "`lat_column` and `lon_column`, `crs` or `features`, or give `distances` or only a "
            "`reference`"
        )
    model = file.own_model(model_path, "Distortion") if model_path else None
    with importing("mlpmds_cli.design.tuning"):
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


def failed_gates(
    summary: Evaluation | CloudComparison, max_rmse: float | None, max_relative_error: float | None
) -> list[str]:
    """For each limit that is given, why the error is not known to be within it, if it is not."""
    limits = {"max_rmse": max_rmse, "max_relative_error": max_relative_error}
    found = (_failure(summary, name, limit) for name, limit in limits.items() if limit is not None)
    return list(filter(None, found))


def _failure(summary: Evaluation | CloudComparison, gate: str, limit: float) -> str | None:
    if not isinstance(summary, Evaluation) or (score := summary.score) is None:
        return f"`{gate}` needs a map with coordinates to take true distances from"
    if unplaced := summary.not_scored["without_a_position"]:
        return f"`{gate}` cannot be met: {unplaced:,} of the rows have no position on the map"
    worst = score.ours.worst_relative_error, (score.outside or score.ours).worst_relative_error
    what, unit, errors = {
        "max_rmse": (
            "RMS distance",
            summary.unit,
            (score.ours.errors.rmse_m, score.rmse_all_rows_m),
        ),
        "max_relative_error": ("worst relative", "", worst),
    }[gate]
    for rows, error in zip(("", " with the rows outside the domain"), errors, strict=True):
        if not error <= limit:
            size = f"{error:,.7g} {unit}".strip()
            return f"the {what} error{rows} is {size}, over `{gate}={limit:g}`"
    return None


def _read(
    file: MapFile, read: ReadOptions, settings: EvalSettings, reference: str | None
) -> tuple[Evaluation, ScoredRows | None]:
    """What there is to say before scoring, and the rows to score, if they have coordinates."""
    by = settings.by and find_column(settings.by, file.schema.names, file.name)
    other = None if reference is None else Reference(reference, read, settings.columns)
    stream, seed = MapStream(file, read, settings.jobs, by, other), settings.seed
    main = stream.draw(settings.pairs, seed)
    reader, kept = stream.reader, main.kept()
    rows = main.rows(ground_truth(reader, kept), stream) if stream.located else None
    compared = None
    if other:
        compared = compare_maps(rows.batches if rows else stream, settings.pairs, seed, reader.jobs)
    if rows and compared and compared.rows < main.seen:  # only one that places all can be scored
        stream.reference = None
        rows = replace(rows, batch=kept._replace(reference=kept.reference[:0]))
    if rows and settings.rival:
        rows = replace(rows, rival=_rival(settings.rival, rows))
    summary = Evaluation(
        score=None,
        unit=rows.truth.unit if rows else "",
        metres_per_unit=rows.truth.metres_per_unit if rows else None,
        coordinate_columns=list(reader.axes) if rows else [],
        dim=len(kept.positions),
        weight_column=read.weight_column,
        rows=reader.counts.rows,
        not_scored=not_scored(reader),
        seed=settings.seed,
        reference=compared,
        of_shapes=isinstance(file, ShapeMapFile) or None,
        by=by,
        groups=stream.group_errors(rows, seed) if rows and by else None,
    )
    return summary, rows


def _rival(given: str, rows: ScoredRows) -> Forward:
    from mlpmds_cli.earth.crs import forward_of

    if (places := rows.truth.places) is None:
        raise MlpmdsError("`rival` is for maps of places, and this is one of features")
    return forward_of(read_rival(given), middle(places[:, :: 1 + places.shape[1] // 1000])[:, 0])
