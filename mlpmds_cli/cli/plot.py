"""`mlpmds plot`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import DistanceOptions, ReadOptions


@click.command("plot", cls=GroupedCommand)
@click.argument("path", metavar="ARTIFACT", type=click.Path(readable=False))
@options.output("The figure: .png, .svg or .pdf.")
@click.option(
    "--format",
    "image_format",
    type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
    help="Format of the figure.  [default: by its extension]",
)
@click.option(
    "--color", metavar="COLUMN", help="Colour rows by this column.  [default: continent, if any]"
)
@click.option("--model", "model_path", type=click.Path(), help="The map's model, for a graticule.")
@click.option("--distortion", is_flag=True, help="Draw the map over its model's distortion.")
@click.option(
    "--overlay",
    "overlays",
    multiple=True,
    metavar="FILE",
    help="Draw this layer on top; repeatable.",
)
@click.option("--overlay-layer", metavar="NAME", help="The layer of an overlay that has several.")
@click.option("--title", help="Heading of the figure.  [default: the file's name]")
@options.distances("Draw a map's errors against this table of measured distances.")
@options.position_columns
@options.read
@options.jobs
@reported
def command(
    path: str,
    output: str,
    image_format: str | None,
    color: str | None,
    model_path: str | None,
    distortion: bool,
    overlays: tuple[str, ...],
    overlay_layer: str | None,
    title: str | None,
    columns: tuple[str, ...],
    measured: DistanceOptions,
    read: ReadOptions,
    jobs: int | None,
) -> Outcome:
    """Draw a map, sample, model, report or cloud.

    \b
    Example:
      mlpmds plot map.parquet --color continent --model model.npz -o map.png
      mlpmds plot model.npz -o distortion.pdf
    """
    if distortion and (color or not model_path):
        raise click.UsageError("--distortion needs --model, and does not go with --color")
    if measured.distances and (color or model_path):
        raise click.UsageError("--distances does not go with --color or --model")
    from mlpmds_cli.stages.plot import PlotSettings, plot

    settings = PlotSettings(
        columns, color, model_path, distortion, title, jobs, measured, overlays, overlay_layer
    )
    summary = plot(path, output, image_format, read, settings)
    return Outcome(summary, "" if output == "-" else f"Drew the {summary.kind} in {output}.")
