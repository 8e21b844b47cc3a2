"""`mlpmds simulate`."""

import click

from mlpmds_cli.cli import mpse, options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.mpse.settings import MAX_VIEWS, SimulationSettings
from mlpmds_cli.settings import Destination


@click.command("simulate")
@click.argument("cloud", type=click.Path(readable=False))
@options.destination("The keypoints: view, point, u, v.")
@mpse.projections
@mpse.save_projections
@options.bundle(
    "settings",
    SimulationSettings,
    options.option(
        "--views",
        click.IntRange(1, MAX_VIEWS),
        SimulationSettings.views,
        "How many views, unless a file of projections says.",
    ),
    mpse.view_dim,
    click.option(
        "--visible",
        type=options.Finite(0, 1, min_open=True),
        help="The chance that a view sees a point.  [default: 1]",
    ),
    click.option("--seen-by", type=click.IntRange(1), help="Show each point in this many views."),
    click.option(
        "--noise",
        type=options.Finite(0, 1),
        help="Standard deviation of each coordinate, as a share of the cloud's diameter.",
    ),
    click.option("--wrong", type=options.Finite(0, 1), help="Share of wrong matches."),
    click.option(
        "--zoom",
        type=options.Finite(0, 1, max_open=True),
        help="Zoom each view in or out by up to this share.",
    ),
    click.option(
        "--distance",
        type=options.Finite(1),
        help="Take photographs, with pinhole cameras this many diameters from the cloud's centre.",
    ),
)
@options.encoding
@options.seed
@reported
def command(
    cloud: str,
    destination: Destination,
    projections: str | None,
    save_projections: str | None,
    settings: SimulationSettings,
    encoding: str | None,
    seed: int,
) -> Outcome:
    """Generate views of a point cloud, for trying `mpse`.

    CLOUD is a PLY file, or a table with x, y, z and perhaps point. The views are orthographic
    without --distance, and from random directions unless --projections gives them.

    \b
    Example:
      mlpmds simulate data_samples/mpse/knot.csv -o views.csv --seen-by 3 --noise 0.005
    """
    if settings.seen_by and settings.visible < 1:
        raise click.UsageError("give --visible or --seen-by, not both")
    from mlpmds_cli.stages.simulate import simulate

    summary = simulate(cloud, destination, projections, save_projections, settings, seed, encoding)
    return Outcome(summary, summary.describe())
