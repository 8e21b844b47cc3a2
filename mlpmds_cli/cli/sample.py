"""`mlpmds sample`."""

from typing import Any

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.units import format_count


@click.command("sample")
@options.points
@options.piped_output("The sample.")
@options.table_format
@learning.sampling
@options.read
@options.seed
@options.workers
@reported
def command(**arguments: Any) -> Outcome:
    """Choose a few weighted points that stand for all.

    \b
    Example:
      mlpmds sample places.csv -o sample.parquet
      mlpmds sample allCountries.zip --where feature_class=P -o sample.parquet
    """
    from mlpmds_cli.stages.sample import sample

    summary = sample(**arguments)
    chosen = format_count(summary["points"], "point")
    return Outcome(summary, f"Chose {chosen} from {summary['description']}.")
