"""Apply a model to a table: its rows in order, with their place on the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.files.listing import find_inputs, is_folder
from mlpmds_cli.io.files.paths import PathLike, extension, input_name, is_pipe, without_query
from mlpmds_cli.io.files.streams import check_outputs
from mlpmds_cli.io.formats.flat import ChangedCells
from mlpmds_cli.io.formats.parquet.geoparquet import projjson
from mlpmds_cli.io.formats.writers import check_rows, format_of, output_format
from mlpmds_cli.io.points.axes import MAP_GEOMETRY
from mlpmds_cli.io.points.batches import RowCounts
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.model.model import Model
from mlpmds_cli.results import inline
from mlpmds_cli.settings import Destination, ProjectSettings, ReadOptions, Workers
from mlpmds_cli.stages.project.additions import Addition, Backward, Forward, map_columns, own_crs
from mlpmds_cli.stages.project.jobs import FileSummary, Job, check_columns, write_map
from mlpmds_cli.stages.project.rewrite import Totals
from mlpmds_cli.units import format_names


@dataclass(frozen=True)
class MapSummary:
    """The rows that were written, and how many of them are outside the model's domain."""

    output: str | None
    model: str
    counts: RowCounts = inline()
    changed: ChangedCells = inline()
    rows_outside: int = 0
    share_outside: float = 0.0
    rows_beyond_range: int = 0
    description: str = ""

    @classmethod
    def of(cls, totals: Totals, model: Model, output: PathLike) -> "MapSummary":
        counts, outside = totals.counts, totals.outside
        share, description = outside / max(totals.placed, 1), counts.describe()
        rest = outside, share, totals.beyond, description
        return cls(str(output), model.digest, counts, totals.changed, *rest)


@dataclass(frozen=True)
class ProjectSummary:
    written: MapSummary = inline()
    files: FileSummary = inline()


def project(
    points: Sequence[PathLike],
    model_path: PathLike,
    destination: Destination,
    read: ReadOptions,
    workers: Workers,
    settings: ProjectSettings = ProjectSettings(),
) -> ProjectSummary:
    """Project files with a saved model, into one file or a folder."""
    model, output = load_model(model_path), destination.path
    addition = _addition(model, destination, settings)
    job = Job(addition, read, destination.table_format, settings.max_outside)
    if _wants_folder(points, output):
        from mlpmds_cli.stages.project.folders import project_folder

        totals, files = project_folder(job, points, str(output), workers, settings.prune)
    elif settings.prune:
        raise MlpmdsError(f"`prune` is for a folder of maps, and {output} is not one")
    else:
        check_outputs([output], [*points, model_path, settings.map_crs])
        listing, names = find_inputs(points), format_names(list(map(input_name, points)))
        totals = job.run(listing.files, output, workers)
        files = FileSummary(len(listing.skipped), job.judge(names, totals.outside, totals.placed))
    return ProjectSummary(MapSummary.of(totals, model, output), files)


def project_source(
    source: PointSource, model: Model, destination: Destination, workers: Workers
) -> MapSummary:
    """Write the map of an open source."""
    output, addition = destination.path, _addition(model, destination, ProjectSettings())
    totals = write_map(source, addition, output, destination.table_format, workers)
    return MapSummary.of(totals, model, output)


def check_map(source: PointSource, destination: Destination, dim: int) -> None:
    """Refuse, before a model is learned, a map that `project_source` would refuse to write."""
    chosen = output_format(without_query(destination.path), destination.table_format)
    read = source.files[0].options
    if chosen.spatial and (dim != 2 or read.features or read.alt_column):
        raise MlpmdsError(
            f"a .{chosen.name} file needs a two-dimensional map of places, without altitude; "
            "write Parquet or CSV"
        )
    if not read.where:
        check_rows(chosen, source.row_count or 0)
    if source.has_shapes and dim != 2:
        raise MlpmdsError(f"{source.name} has lines or polygons, whose map must have `dim=2`")
    names = (*([MAP_GEOMETRY] if source.has_shapes else map_columns(dim)), "in_domain")
    check_columns(
        source, [destination.prefix + end + name for end in source.prefixes for name in names]
    )


def _addition(model: Model, destination: Destination, settings: ProjectSettings) -> Addition:
    named = destination.table_format and f".{destination.table_format}"
    prefix, chosen = destination.prefix, format_of(named or destination.path)
    spatial = f"a .{chosen.name} file" if chosen and chosen.spatial else None
    if settings.inverse:
        model.earth_map("`inverse`")
        return Backward(model, prefix, bool(spatial), tolerance=settings.tolerance)
    if settings.distortion:
        model.earth_map("`distortion`")
    crs = None
    if spatial or settings.geometry or settings.map_crs:
        model.earth_map(spatial or "`geometry`")
        crs = _read_crs(settings.map_crs, model) if settings.map_crs else own_crs(model)
    return Forward(model, prefix, settings.distortion, crs, tolerance=settings.tolerance)


def _read_crs(path: PathLike, model: Model) -> dict[str, Any]:
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    crs = projjson(text, f"the text of {path}")
    # `export` names its CRS after the model. Under any other the points would be in wrong places.
    if model.digest[:12] not in crs.get("name", ""):
        raise MlpmdsError(f"{path} is not this model's CRS; write that with `mlpmds export`")
    return crs


def _wants_folder(points: Sequence[PathLike], output: PathLike) -> bool:
    if is_pipe(output):
        return False
    if without_query(output).endswith("/") or is_folder(output):
        return True
    return not extension(output) and any(map(is_folder, points))
