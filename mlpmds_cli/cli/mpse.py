"""`mlpmds mpse`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.mpse.settings import MAX_DIM, MIN_LIKELIHOOD, STANDARD_PROJECTIONS, MpseSettings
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
    help="Also write the projections, as a table that --projections reads, or the cameras.",
)
view_dim = options.option(
    "--view-dim", click.IntRange(1, MAX_DIM - 1), MpseSettings.view_dim, "Dimensions of a view."
)


@click.command("mpse")
@click.argument("views", nargs=-1, required=True, type=click.Path(readable=False))
@options.destination("The cloud: Parquet, CSV or PLY, by its extension.")
@projections
@save_projections
@options.bundle(
    "settings",
    MpseSettings,
    options.option(
        "--dim", click.IntRange(2, MAX_DIM), MpseSettings.dim, "Dimensions of the cloud."
    ),
    view_dim,
    click.option(
        "--plain",
        is_flag=True,
        help="Keep wrong matches and orthographic views: the paper's objective as it is.",
    ),
    click.option(
        "--fit-scales",
        is_flag=True,
        help="Fit a scale to each view, even if the views seem to need none.",
    ),
    click.option(
        "--focal-length",
        type=options.Finite(0, min_open=True),
        metavar="PIXELS",
        help="The views are photographs with this focal length, in the keypoints' unit.",
    ),
    click.option("--mirror", is_flag=True, help="Write the mirror image."),
    options.option(
        "--max-pairs",
        click.IntRange(1),
        MpseSettings.max_pairs,
        "With more pairs of keypoints than this, fit a random sample of the pairs.",
    ),
)
@options.option(
    "--min-likelihood",
    options.Finite(0, 1),
    MIN_LIKELIHOOD,
    "Hide DeepLabCut's keypoints of a lower likelihood.",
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
    min_likelihood: float,
    encoding: str | None,
    seed: int,
    jobs: int | None,
) -> Outcome:
    """Find the 3D cloud that several 2D views show.

    VIEWS is one table of keypoints (view, point, u, v; a hidden point has no row), or one file a
    view that holds keypoints or a distance matrix. The projections are fitted too, unless
    --projections fixes them. Zoom and perspective are fitted where the keypoints show them.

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
        views,
        destination,
        projections,
        save_projections,
        settings,
        seed,
        jobs,
        encoding,
        min_likelihood,
    )
    return Outcome(summary, describe(summary))
