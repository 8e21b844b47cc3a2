"""`mlpmds design`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import GOALS, DesignSettings, ReadOptions, Workers


@click.command("design", cls=GroupedCommand)
@click.argument("paths", metavar="[REGION]...", nargs=-1, type=click.Path(readable=False))
@options.output("The CRS: .wkt or .json, or with --standard .prj.", required=False)
@options.single(
    "--bbox",
    type=options.ListOf(click.FLOAT),
    metavar="W,S,E,N",
    help="A box of degrees, in place of REGION.",
)
@options.bundle(
    "settings",
    DesignSettings,
    options.choice("--keep", GOALS, DesignSettings.keep, "What the CRS keeps best."),
    click.option("--standard", is_flag=True, help="Tune an ordinary projection, for any GIS."),
    options.rival,
)
@options.save_model
@options.read
@options.workers
@reported
def command(
    paths: tuple[str, ...],
    output: str | None,
    bbox: tuple[float, ...] | None,
    settings: DesignSettings,
    save_model: str | None,
    read: ReadOptions,
    workers: Workers,
) -> Outcome:
    """Design the best CRS for a study area.

    REGION is polygons or lines in a GIS file, or any table of points. The CRS has the least worst
    scale error there: of any map (scale), of a conformal one (angles) or of an equal-area one
    (areas). With distances it has the least RMS error of distance, as in run.

    \b
    Example:
      mlpmds design countries.gpkg --where name=Chile -o crs.wkt
      mlpmds design --bbox 19.3,34.8,28.3,41.8 --keep areas --standard -o crs.prj
    """
    if bool(paths) == bool(bbox):
        raise click.UsageError("give either REGION or --bbox")
    if bbox and len(bbox) != 4:
        raise click.UsageError("--bbox takes four numbers: west,south,east,north")
    from mlpmds_cli.report.design import describe_design
    from mlpmds_cli.stages.design import DesignJob

    summary = DesignJob(paths, bbox, read, workers, output, save_model).run(settings)
    return Outcome(summary, describe_design(summary))
