"""`mlpmds project`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import Destination, ProjectSettings, ReadOptions, Workers
from mlpmds_cli.units import format_count


def _output_or_pipe(ctx: click.Context, option: click.Parameter, output: str | None) -> str:
    if output is None and ctx.params.get("points") != ("-",) and not ctx.resilient_parsing:
        raise click.MissingParameter(ctx=ctx, param=option)
    return output or "-"


@click.command("project", cls=GroupedCommand)
@options.points
@click.option("--model", "model_path", required=True, type=click.Path(), help="The NPZ model.")
@options.destination(
    "The map: a file, a folder or -.  [required, unless the input is -]",
    options.prefix,
    callback=_output_or_pipe,
)
@options.bundle(
    "settings",
    ProjectSettings,
    click.option("--inverse", is_flag=True, help="From map_x and map_y to latitude and longitude."),
    click.option("--distortion", is_flag=True, help="Add Tissot's measures of each point."),
    click.option(
        "--geometry", is_flag=True, help="Write GeoParquet, with the positions as points."
    ),
    click.option(
        "--map-crs",
        type=click.Path(exists=True, dir_okay=False),
        help="The crs.wkt from `export`, for --geometry.  [default: plain metres]",
    ),
    click.option(
        "--max-outside",
        type=options.Finite(0, 1),
        metavar="SHARE",
        help="Write the map, but exit 1 if a larger share of a map's points is outside the domain.",
    ),
    click.option(
        "--tolerance",
        type=options.Finite(0.001),
        default=ProjectSettings.tolerance,
        metavar="METRES",
        help="How far the edge of a line or polygon may stray from its true course.",
    ),
    click.option("--prune", is_flag=True, help="Delete a folder's maps whose input is gone."),
)
@options.read
@options.workers
@reported
def command(
    points: tuple[str, ...],
    model_path: str,
    destination: Destination,
    settings: ProjectSettings,
    read: ReadOptions,
    workers: Workers,
) -> Outcome:
    """Apply a model to any number of points, lines or polygons.

    The map is the input, with map_x, map_y and in_domain added; lines and polygons get
    map_geometry. Into a folder goes a map of each file, and a later run does only the files that
    are new or changed.

    \b
    Example:
      mlpmds project new.csv --model model.npz -o new-map.parquet
      mlpmds project incoming/ --model model.npz -o maps/ --max-outside 0.05 -q
    """
    if settings.inverse and (settings.distortion or settings.geometry or settings.map_crs):
        raise click.UsageError("--inverse does not go with --distortion, --geometry or --map-crs")
    from mlpmds_cli.stages.project.stage import project

    summary = project(points, model_path, destination, read, workers, settings)
    written, files = summary.written, summary.files
    text = f"Projected {written.description}"
    if files.files_projected is not None:
        text += f" from {format_count(files.files_projected, 'file')}"
        text += f", {files.files_unchanged:,} unchanged"
        if files.maps_pruned:
            text += f", {format_count(files.maps_pruned, 'map')} pruned"
    if outside := written.rows_outside:
        text += f"; {outside:,} ({written.share_outside:.2%}) outside the model's domain"
    if beyond := written.rows_beyond_range:
        text += f", {beyond:,} of them beyond its range, with no position"
    return Outcome(summary, f"{text}.", files.failures)
