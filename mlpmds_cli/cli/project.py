"""`mlpmds project`."""

from typing import Any

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.units import format_count


def _output_or_pipe(ctx: click.Context, option: click.Parameter, output: str | None) -> str:
    if output is None and ctx.params.get("points") != ("-",) and not ctx.resilient_parsing:
        raise click.MissingParameter(ctx=ctx, param=option)
    return output or "-"


@click.command("project")
@options.points
@click.option("--model", "model_path", required=True, type=click.Path(), help="The NPZ model.")
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    callback=_output_or_pipe,
    help="The map: a file, a folder or -.  [required, unless the input is -]",
)
@options.table_format
@options.prefix
@click.option("--inverse", is_flag=True, help="From map_x and map_y to latitude and longitude.")
@click.option("--distortion", is_flag=True, help="Add Tissot's measures of each point.")
@click.option("--geometry", is_flag=True, help="Write GeoParquet, with the positions as points.")
@click.option(
    "--map-crs",
    type=click.Path(exists=True, dir_okay=False),
    help="The crs.wkt from `export`, for --geometry.  [default: plain metres]",
)
@click.option(
    "--max-outside",
    type=options.Finite(0, 1),
    metavar="SHARE",
    help="Write the map, but exit 1 if a larger share of a map's points is outside the domain.",
)
@click.option("--prune", is_flag=True, help="Delete a folder's maps whose input is gone.")
@options.read
@options.workers
@reported
def command(**arguments: Any) -> Outcome:
    """Apply a model to any number of points.

    The map is the input, with map_x, map_y and in_domain added. Into a folder goes a map of each
    file, and a later run does only the files that are new or changed.

    \b
    Example:
      mlpmds project new.csv --model model.npz -o new-map.parquet
      mlpmds project incoming/ --model model.npz -o maps/ --max-outside 0.05 -q
    """
    if arguments["inverse"] and any(
        arguments[key] for key in ("distortion", "geometry", "map_crs")
    ):
        raise click.UsageError("--inverse does not go with --distortion, --geometry or --map-crs")
    from mlpmds_cli.stages.project.stage import project

    summary = project(**arguments)
    outside = f"{summary['rows_outside']:,} ({summary['share_outside']:.2%})"
    text = f"Projected {summary['description']}"
    if "files_projected" in summary:
        text += f" from {format_count(summary['files_projected'], 'file')}"
        text += f", {summary['files_unchanged']:,} unchanged"
        if summary["maps_pruned"]:
            text += f", {format_count(summary['maps_pruned'], 'map')} pruned"
    text += f"; {outside} outside the model's domain." if summary["rows_outside"] else "."
    return Outcome(summary, text, summary["failures"])
