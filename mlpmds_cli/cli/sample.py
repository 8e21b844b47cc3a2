"""`mlpmds sample`."""

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import Destination, ReadOptions, SampleSettings, Workers
from mlpmds_cli.units import format_count


@click.command("sample", cls=GroupedCommand)
@options.points
@options.destination("The sample.  [default: -]", default="-")
@learning.sampling
@options.id_column
@options.read
@options.seed
@options.workers
@reported
def command(
    points: tuple[str, ...],
    destination: Destination,
    read: ReadOptions,
    sampling: SampleSettings,
    id_column: str | None,
    seed: int,
    workers: Workers,
) -> Outcome:
    """Choose a few weighted points that stand for all.

    Rows keep their ids, if they have any.

    \b
    Example:
      mlpmds sample places.csv -o sample.parquet
      mlpmds sample allCountries.zip --where feature_class=P -o sample.parquet
    """
    from mlpmds_cli.stages.sample import sample

    summary = sample(points, destination, read, sampling, seed, workers, id_column)
    return Outcome(
        summary, f"Chose {format_count(summary.points, 'point')} from {summary.description}."
    )
