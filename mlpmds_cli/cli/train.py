"""`mlpmds train`."""

from typing import Any

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.units import format_count


@click.command("train")
@click.argument("embedding", type=click.Path(readable=False))
@options.output("The model, an NPZ file.")
@learning.training
@learning.align_to
@options.inherited_seed
@options.jobs
@reported
def command(jobs: int | None, **arguments: Any) -> Outcome:
    """Learn a model that places any point as MDS placed the sample.

    \b
    Example:
      mlpmds train embedding.parquet -o model.npz
      mlpmds train embedding.parquet --align-to model.npz -o refit.npz
    """
    from mlpmds_cli.stages.train import train

    summary = train(**arguments)
    units = "x".join(map(str, summary["layers"]))
    head = f"Trained a network of {units} units on {format_count(summary['points'], 'point')}."
    return Outcome(summary, "\n".join([head, *learning.training_lines(summary)]))
