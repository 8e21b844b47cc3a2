"""`mlpmds mds`."""

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import Destination, MdsSettings, ReadOptions


@click.command("mds")
@options.points
@options.destination(
    "The embedding: the input with map_x and map_y.  [default: -]", options.prefix, default="-"
)
@click.option("--precomputed", is_flag=True, help="The input is a matrix of distances.")
@learning.scaling
@options.read
@options.inherited_seed
@options.jobs
@reported
def command(
    points: tuple[str, ...],
    destination: Destination,
    precomputed: bool,
    scaling: MdsSettings,
    read: ReadOptions,
    seed: int | None,
    jobs: int | None,
) -> Outcome:
    """Lay out every row by exact metric MDS.

    The time grows with the square of the rows, so give it a sample of a large table. Its error on
    all rows is the floor: the least that any flat map of them has.

    \b
    Example:
      mlpmds mds sample.parquet -o embedding.parquet
      mlpmds mds roads.csv --precomputed -o cities.csv
    """
    if precomputed and (len(points) > 1 or scaling.metric):
        raise click.UsageError("--precomputed takes one matrix, and no --metric")
    if precomputed and read != ReadOptions(encoding=read.encoding):
        raise click.UsageError("--precomputed takes no options for rows and columns but --encoding")
    from mlpmds_cli.mds.objectives import objective_named
    from mlpmds_cli.stages.mds import mds, mds_precomputed

    if precomputed:
        summary = mds_precomputed(points[0], destination, read.encoding, scaling, seed, jobs)
    else:
        summary = mds(points, destination, read, scaling, seed, jobs)
    figures = summary.figures
    text = f"normalised stress {figures.stress:.6g}, RMS error {figures.rmse}"
    if measure := objective_named(scaling.objective).measure:
        text += f", {measure.label} {figures.measured[measure.key]:.6g}"
    if figures.eigenvalues is not None:
        shown = (
            f"{value:,.2f}" if value >= 1e3 else f"{value:.6g}" for value in figures.eigenvalues
        )
        text += f"; eigenvalues {' and '.join(shown)}"
    return Outcome(summary, f"Laid out {summary.description}: {text}.")
