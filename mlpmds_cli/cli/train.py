"""`mlpmds train`."""

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import TrainSettings
from mlpmds_cli.units import format_count


@click.command("train", cls=GroupedCommand)
@click.argument("embedding", type=click.Path(readable=False))
@options.output("The model, an NPZ file.")
@learning.training
@learning.align_to
@options.inherited_seed
@reported
def command(
    embedding: str, output: str, training: TrainSettings, seed: int | None, align_to: str | None
) -> Outcome:
    """Learn a model that places any point as MDS placed the sample.

    \b
    Example:
      mlpmds train embedding.parquet -o model.npz
      mlpmds train embedding.parquet --align-to model.npz -o refit.npz
    """
    from mlpmds_cli.report.learning import training_lines
    from mlpmds_cli.stages.train import train

    summary = train(embedding, output, training, seed, align_to)
    units, points = "x".join(map(str, summary.training.layers)), summary.training.points
    model = f"a network of {units} units" if units else "a spline"
    head = f"Trained {model} on {format_count(points, 'point')}."
    return Outcome(summary, "\n".join([head, *training_lines(summary.training)]))
