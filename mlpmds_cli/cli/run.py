"""`mlpmds run`."""

from typing import Any

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.reporting import Outcome, reported


@click.command("run")
@options.points
@options.destination("The map: the input with map_x, map_y and in_domain.", options.prefix)
@options.save_model
@learning.align_to
@options.read
@learning.sampling
@learning.scaling
@learning.training
@options.seed
@options.workers
@reported
def command(**arguments: Any) -> Outcome:
    """Learn the best flat map of some points, and put them on it.

    This is sample, mds, train and project in one process.

    \b
    Example:
      mlpmds run places.csv -o map.parquet --save-model model.npz
      mlpmds run allCountries.zip --where country_code=GR -o greece.csv
    """
    from mlpmds_cli.stages.run import run

    summary = run(**arguments)
    return Outcome(summary, learning.map_lines(summary))
