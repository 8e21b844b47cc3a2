"""`mlpmds mpse`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.mpse.settings import MAX_DIM, STANDARD_PROJECTIONS, MpseSettings
from mlpmds_cli.settings import Destination

projections = click.option(
    "--projections",
    metavar="FILE|SET",
    help="Fixed projections: a table view,p11,...,p23, an earlier cloud, or one of "
    f"{', '.join(STANDARD_PROJECTIONS)}.",
)
save_projections = click.option(
    "--save-projections",
    type=click.Path(),
    help="Also write the projections, as a table that --projections reads.",
)
view_dim = click.option(
    "--view-dim",
    type=click.IntRange(1, MAX_DIM - 1),
    default=MpseSettings.view_dim,
    show_default=True,
    help="Dimensions of a view.",
)


@click.command("mpse")
@click.argument("views", nargs=-1, required=True, type=click.Path(readable=False))
@options.destination("The cloud: Parquet, CSV or PLY, by its extension.")
@projections
@save_projections
@options.bundle(
    "settings",
    MpseSettings,
    click.option(
        "--dim",
        type=click.IntRange(2, MAX_DIM),
        default=MpseSettings.dim,
        show_default=True,
        help="Dimensions of the cloud.",
    ),
    view_dim,
    click.option(
        "--plain", is_flag=True, help="Keep wrong matches: the paper's objective as it is."
    ),
    click.option("--fit-scales", is_flag=True, help="Fit a scale to each view, for zoom or units."),
    click.option("--mirror", is_flag=True, help="Write the mirror image, which fits as well."),
    click.option(
        "--max-pairs",
        type=click.IntRange(1),
        default=MpseSettings.max_pairs,
        show_default=True,
        help="With more pairs of keypoints than this, fit a random sample of the pairs.",
    ),
)
@options.encoding
@options.seed
@options.jobs
@reported
def command(
    views: tuple[str, ...],
    destination: Destination,
    projections: str | None,
    save_projections: str | None,
    settings: MpseSettings,
    encoding: str | None,
    seed: int,
    jobs: int | None,
) -> Outcome:
    """Find the 3D cloud that several 2D views show.

    VIEWS is one table of keypoints (view, point, u, v; a hidden point has no row), or one file a
    view that holds keypoints or a distance matrix. The projections are fitted too, unless
    --projections fixes them.

    \b
    Example:
      mlpmds mpse data_samples/mpse/knot_views.csv -o cloud.parquet
      mlpmds eval cloud.parquet --reference data_samples/mpse/knot.csv
    """
    if settings.view_dim >= settings.dim:
        raise click.UsageError("--view-dim must be less than --dim")
    from mlpmds_cli.report.cloud_advice import describe
    from mlpmds_cli.stages.mpse import mpse

    summary = mpse(
        views, destination, projections, save_projections, settings, seed, jobs, encoding
    )
    return Outcome(summary, describe(summary))
