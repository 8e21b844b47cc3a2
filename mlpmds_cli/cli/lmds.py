"""`mlpmds lmds`."""

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import (
    LANDMARK_CHOICES,
    MOST_LANDMARKS,
    Destination,
    LandmarkSettings,
    ReadOptions,
    Workers,
)
from mlpmds_cli.units import format_count

landmarking = options.bundle(
    "settings",
    LandmarkSettings,
    options.option(
        "--landmarks",
        click.IntRange(2, MOST_LANDMARKS),
        LandmarkSettings.landmarks,
        "How many landmarks; all distinct points, if there are no more.",
        metavar="K",
    ),
    options.choice(
        "--choice",
        LANDMARK_CHOICES,
        LandmarkSettings.choice,
        "Draw them from the rows, or take each as far as can be from the others.",
    ),
    learning.metric,
    learning.dim,
)


@click.command("lmds", cls=GroupedCommand)
@options.points
@options.new_map
@options.save_model
@landmarking
@options.read
@options.seed
@options.workers
@reported
def command(
    points: tuple[str, ...],
    read: ReadOptions,
    workers: Workers,
    destination: Destination,
    save_model: str | None,
    seed: int,
    settings: LandmarkSettings,
) -> Outcome:
    """Map points by Landmark MDS.

    Classical MDS lays out a few landmarks, and each row is placed by its distances to them. This
    is the method to compare with; `run` gives truer distances.

    \b
    Example:
      mlpmds lmds places.csv -o map.parquet --landmarks 3000 --save-model model.npz
    """
    if settings.landmarks <= (dim := settings.dim):
        raise click.UsageError(f"{dim} dimensions need --landmarks {dim + 1} or more")
    wanted = options.wanted_map(destination, save_model)
    from mlpmds_cli.report.learning import map_lines
    from mlpmds_cli.stages.run import MapJob

    summary = MapJob(points, read, workers, wanted, save_model, seed).lmds(settings)
    rows, head = summary.new.written, f"Laid out {format_count(summary.landmarks, 'landmark')}."
    lines = map_lines(
        rows.description, rows.rows_outside if wanted else None, summary.new.estimate, []
    )
    return Outcome(summary, "\n".join([head, *lines]))
