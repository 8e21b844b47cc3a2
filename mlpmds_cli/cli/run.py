"""`mlpmds run`."""

import click

from mlpmds_cli.cli import learning, options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import (
    Destination,
    DistanceOptions,
    MdsSettings,
    ReadOptions,
    SampleSettings,
    TrainSettings,
    Workers,
)


@click.command("run", cls=GroupedCommand)
@options.points
@options.new_map
@options.save_model
@learning.align_to
@options.distances("Map these measured distances between some rows, such as travel times.")
@options.read
@learning.sampling
@learning.scaling
@learning.training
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
    sampling: SampleSettings,
    scaling: MdsSettings,
    training: TrainSettings,
    align_to: str | None,
    measured: DistanceOptions,
) -> Outcome:
    """Learn the best flat map of some points, and put them on it.

    The map is your table, with map_x and map_y in metres. The commands sample, mds, train
    and project are its four stages.

    \b
    Example:
      mlpmds run places.csv -o map.parquet --save-model model.npz
      mlpmds run allCountries.zip --where country_code=GR -o greece.csv
      mlpmds run addresses.csv --distances routes.parquet --dim 8 -o map.parquet
    """
    wanted = options.wanted_map(destination, save_model)
    from mlpmds_cli.report.learning import map_lines, mapped_line, training_lines
    from mlpmds_cli.stages.run import MapJob

    job = MapJob(points, read, workers, wanted, save_model, seed)
    if measured.distances:
        from mlpmds_cli.report.measured import check_lines, table_lines
        from mlpmds_cli.stages.measured import run_measured

        found = run_measured(job, measured, sampling, scaling, training, align_to)
        mapped = mapped_line(found.written.description, found.written.rows_outside)
        lines = [*table_lines(found.distances), mapped, *training_lines(found.training)]
        return Outcome(found, "\n".join([*lines, *check_lines(found.checks)]))
    summary = job.run(sampling, scaling, training, align_to)
    rows, more = summary.new.written, training_lines(summary.training)
    return Outcome(
        summary,
        "\n".join(
            map_lines(
                rows.description, rows.rows_outside if wanted else None, summary.new.estimate, more
            )
        ),
    )
