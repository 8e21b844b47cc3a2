"""`mlpmds mds`."""

from typing import Any

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import ReadOptions


@click.command("mds")
@options.points
@options.piped_output("The embedding: the input with map_x and map_y.")
@options.table_format
@options.prefix
@click.option("--precomputed", is_flag=True, help="The input is a matrix of distances.")
@learning.scaling
@options.read
@options.inherited_seed
@options.jobs
@reported
def command(
    points: tuple[str, ...], read: ReadOptions, precomputed: bool, prefix: str, **arguments: Any
) -> Outcome:
    """Lay out every row by exact metric MDS.

    The time grows with the square of the rows, so give it a sample of a large table. Its error on
    all rows is the floor: the least that any flat map of them has.

    \b
    Example:
      mlpmds mds sample.parquet -o embedding.parquet
      mlpmds mds roads.csv --precomputed -o cities.csv
    """
    if precomputed and (len(points) > 1 or arguments["scaling"].metric):
        raise click.UsageError("--precomputed takes one matrix, and no --metric")
    if precomputed and read != ReadOptions(encoding=read.encoding):
        raise click.UsageError("--precomputed takes no options for rows and columns but --encoding")
    from mlpmds_cli.stages.mds import mds, mds_precomputed

    if precomputed:
        summary = mds_precomputed(points[0], encoding=read.encoding, **arguments)
    else:
        summary = mds(points, read=read, prefix=prefix, **arguments)
    return Outcome(summary, _describe(summary))


def _describe(summary: dict[str, Any]) -> str:
    text = (
        f"Laid out {summary['description']}: normalised stress {summary['stress']:.6g}, "
        f"RMS error {learning.length(summary, 'rmse')}"
    )
    if "sammon_error" in summary:
        text += f", Sammon's error {summary['sammon_error']:.6g}"
    if "rms_log_error" in summary:
        text += f", RMS log error {summary['rms_log_error']:.6g}"
    if "eigenvalues" in summary:
        shown = (
            f"{value:,.2f}" if value >= 1e3 else f"{value:.6g}" for value in summary["eigenvalues"]
        )
        text += f"; eigenvalues {' and '.join(shown)}"
    return text + "."
