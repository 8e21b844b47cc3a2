"""Apply a model to a table: its rows in order, with their place on the map."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.listing import find_inputs, is_folder
from mlpmds_cli.io.files.paths import PathLike, extension, input_name, is_pipe, without_query
from mlpmds_cli.io.files.streams import check_outputs
from mlpmds_cli.io.formats.parquet.geoparquet import LOCAL_METRES, projjson
from mlpmds_cli.io.formats.writers import output_format
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.model.projection import Model
from mlpmds_cli.settings import ReadOptions, Workers
from mlpmds_cli.stages.project.additions import Addition, Backward, Forward, map_columns, map_record
from mlpmds_cli.stages.project.jobs import Job, check_names, write_map
from mlpmds_cli.stages.project.rewrite import Totals
from mlpmds_cli.units import format_names


def project(
    points: Iterable[PathLike],
    model_path: PathLike,
    output: PathLike,
    read: ReadOptions,
    workers: Workers,
    *,
    table_format: str | None = None,
    prefix: str = "",
    inverse: bool = False,
    distortion: bool = False,
    geometry: bool = False,
    map_crs: PathLike | None = None,
    max_outside: float | None = None,
    prune: bool = False,
) -> dict[str, Any]:
    """Project files with a saved model, into one file or a folder. Gives the summary."""
    from mlpmds_cli.io.artifacts.models import load_model

    points = list(points)
    model = load_model(model_path)
    addition: Addition
    if inverse:
        from mlpmds_cli.model.inverse import Inverse

        model.require_earth_map("`inverse`")
        addition = Backward(Inverse(model), prefix)
    else:
        addition = _forward(model, prefix, distortion, geometry, map_crs)
    job = Job(model, addition, read, table_format, max_outside)
    if _wants_folder(points, output):
        from mlpmds_cli.stages.project.folders import project_folder

        totals, files = project_folder(job, points, output, workers, prune)
        return _summary(totals, model, output) | files
    if prune:
        raise MlpmdsError(f"`prune` is for a folder of maps, and {output} is not one")
    check_outputs([output], [*points, model_path, map_crs])
    listing = find_inputs(points)
    totals = job.run(listing.files, output, workers)
    failures = job.judge(format_names(list(map(input_name, points))), totals.outside, totals.placed)
    return _summary(totals, model, output) | {
        "files_skipped": len(listing.skipped),
        "failures": failures,
    }


def project_source(
    source: PointSource,
    model: Model,
    output: PathLike,
    workers: Workers,
    *,
    table_format: str | None = None,
    prefix: str = "",
) -> dict[str, Any]:
    """Write the map of an open source. Gives the summary."""
    addition = Forward(model, prefix)
    record = map_record(model, prefix, source)
    return _summary(
        write_map(source, addition, record, output, table_format, workers), model, output
    )


def check_map(
    source: PointSource, output: PathLike, table_format: str | None, prefix: str, dim: int
) -> None:
    """Refuse, before a model is learned, a map that `project_source` would refuse to write."""
    output_format(without_query(output), table_format)
    check_names(source, [*map_columns(dim, prefix), f"{prefix}in_domain"])


def _forward(
    model: Model, prefix: str, distortion: bool, geometry: bool, map_crs: PathLike | None
) -> Forward:
    if distortion:
        model.require_earth_map("`distortion`")
    if not geometry and map_crs is None:
        return Forward(model, prefix, distortion)
    model.require_earth_map("`geometry`")
    if map_crs is None:
        return Forward(model, prefix, distortion, LOCAL_METRES)
    text = Path(map_crs).read_text(encoding="utf-8-sig", errors="replace")
    crs = projjson(text, f"the text of {map_crs}")
    # `export` names its CRS after the model. Under any other the points would be in wrong places.
    if model.digest[:12] not in crs.get("name", ""):
        raise MlpmdsError(f"{map_crs} is not this model's CRS; write that with `mlpmds export`")
    return Forward(model, prefix, distortion, crs)


def _wants_folder(points: list[PathLike], output: PathLike) -> bool:
    if is_pipe(output):
        return False
    if without_query(output).endswith("/") or is_folder(output):
        return True
    return not extension(output) and any(map(is_folder, points))


def _summary(totals: Totals, model: Model, output: PathLike) -> dict[str, Any]:
    return {
        "output": str(output),
        "model": model.digest,
        **vars(totals.counts),
        **vars(totals.changed),
        "rows_outside": totals.outside,
        "share_outside": totals.outside / max(totals.placed, 1),
        "description": totals.counts.describe(),
    }
