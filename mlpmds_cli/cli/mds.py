"""`mlpmds mds`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import DEFAULT_SEED, Destination, DistanceOptions, MdsSettings, ReadOptions

if TYPE_CHECKING:
    from mlpmds_cli.stages.mds import LayoutFigures


@click.command("mds", cls=GroupedCommand)
@options.points
@options.destination(
    "The embedding: the input with map_x and map_y.  [default: -]", options.prefix, default="-"
)
@click.option(
    "--precomputed",
    is_flag=True,
    help="The input is distances: a matrix, or rows of from, to, value.",
)
@click.option("--interval", is_flag=True, help="Fit those distances d only up to alpha + beta d.")
@options.distances("Lay out the rows that this table of measured distances names.")
@learning.scaling
@options.read
@options.inherited_seed
@options.jobs
@reported
def command(
    points: tuple[str, ...],
    destination: Destination,
    precomputed: bool,
    interval: bool,
    measured: DistanceOptions,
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
    if precomputed and (len(points) > 1 or scaling.metric or measured.distances):
        raise click.UsageError("--precomputed takes one table, and no --metric or --distances")
    if precomputed and replace(read, encoding=None, weight_column=None) != ReadOptions():
        raise click.UsageError(
            "--precomputed takes no options for rows and columns but --encoding, --pair-columns "
            "and --weight-column"
        )
    if interval and not precomputed:
        raise click.UsageError("--interval needs --precomputed")
    if not (precomputed or measured.distances):
        from mlpmds_cli.stages.mds import mds

        summary = mds(points, destination, read, scaling, seed, jobs)
        return Outcome(summary, _laid_out(summary.description, summary.figures, scaling))
    from mlpmds_cli.mds.search import Search
    from mlpmds_cli.report.measured import check_lines, doubt_lines, table_lines
    from mlpmds_cli.stages.measured import mds_measured, mds_precomputed

    if precomputed:
        search = Search(scaling, seed or DEFAULT_SEED, jobs)
        found = mds_precomputed(
            points[0], destination, read, measured.pair_columns, search, interval
        )
        more = doubt_lines(found.undetermined)
    else:
        found = mds_measured(points, destination, read, measured, scaling, seed, jobs)
        more = check_lines(found.checks) if found.checks else []
    if line := found.line:
        more.insert(0, f"A distance d is {line.alpha:.6g} + {line.beta:.6g} d on the map.")
    laid_out = _laid_out(found.description, found.figures, scaling)
    return Outcome(found, "\n".join([*table_lines(found.distances), laid_out, *more]))


def _laid_out(rows: str, figures: "LayoutFigures", scaling: MdsSettings) -> str:
    from mlpmds_cli.mds.objectives import objective_named

    text = f"normalised stress {figures.stress:.6g}, RMS error {figures.rmse}"
    if measure := objective_named(scaling.objective).measure:
        text += f", {measure.label} {figures.measured[measure.key]:.6g}"
    if figures.eigenvalues is not None:
        shown = (
            f"{value:,.2f}" if value >= 1e3 else f"{value:.6g}" for value in figures.eigenvalues
        )
        text += f"; eigenvalues {' and '.join(shown)}"
    return f"Laid out {rows}: {text}."
