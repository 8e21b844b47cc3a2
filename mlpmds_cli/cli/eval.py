"""`mlpmds eval`."""

import click

from mlpmds_cli.cli import options
from mlpmds_cli.cli.help import GroupedCommand
from mlpmds_cli.cli.reporting import Outcome, reported
from mlpmds_cli.settings import DistanceOptions, ReadOptions


@click.command("eval", cls=GroupedCommand)
@click.argument("path", metavar="MAP", type=click.Path(readable=False))
@options.output("Also write a report: .html with figures, or a .parquet or .csv table.", False)
@click.option(
    "--reference", type=click.Path(), help="Another map of the same rows, or a cloud's true points."
)
@click.option("--model", "model_path", type=click.Path(), help="The map's model, for distortion.")
@click.option(
    "--max-rmse",
    type=options.Finite(0),
    metavar="METRES",
    help="Exit 1 if the RMS error is larger, with or without the rows outside the domain.",
)
@click.option(
    "--max-relative-error",
    type=options.Finite(0, 1),
    metavar="SHARE",
    help="Exit 1 if a pair's error is a larger share of its distance; 0.001 is 0.1%.",
)
@options.rival
@options.single(
    "--by", metavar="COLUMN", help="Also give the errors for each value of this column."
)
@click.option(
    "--pairs",
    type=click.IntRange(1000, 10_000_000),
    help="Pairs to score; all, if there are no more.  [default: all of 1,000 rows, or 250,000]",
)
@click.option("--unweighted", is_flag=True, help="Ignore the weights that the map was made with.")
@click.option(
    "--alignment",
    type=click.Choice(["rigid", "similarity", "affine"]),
    help="How a cloud is moved onto its reference.  [default: rigid, or similarity if its views "
    "leave its size open]",
)
@options.distances("Score the map against this table of measured distances.")
@options.position_columns
@options.read
@options.seed
@options.jobs
@reported
def command(
    path: str,
    output: str | None,
    reference: str | None,
    model_path: str | None,
    max_rmse: float | None,
    measured: DistanceOptions,
    max_relative_error: float | None,
    rival: str | None,
    by: str | None,
    read: ReadOptions,
    columns: tuple[str, ...],
    pairs: int | None,
    unweighted: bool,
    alignment: str | None,
    seed: int,
    jobs: int | None,
) -> Outcome:
    """Measure how true a map's distances are.

    The map may be ours or another tool's. Standard projections are scored on the same pairs.

    \b
    Example:
      mlpmds eval map.parquet --model model.npz -o report.html
      mlpmds eval map.parquet --rival EPSG:2100 --by region --max-relative-error 0.005
      mlpmds eval utm.csv --x-column easting --y-column northing --max-rmse 250
      mlpmds eval map.parquet --distances other-routes.parquet
    """
    if measured.distances:
        if reference or model_path or pairs or unweighted or alignment:
            raise click.UsageError(
                "--distances takes no --reference, --model, --pairs, --unweighted or --alignment"
            )
        if rival or by or max_relative_error is not None:
            raise click.UsageError("--distances takes no --rival, --by or --max-relative-error")
        from mlpmds_cli.stages.evaluate.measured import evaluate_measured

        found, text = evaluate_measured(path, read, measured, columns, output, jobs)
        return Outcome(found, text, None if max_rmse is None else found.failed_gate(max_rmse))
    from mlpmds_cli.stages.evaluate.stage import EvalSettings, evaluate, failed_gates

    settings = EvalSettings(columns, pairs, unweighted, alignment, seed, jobs, rival, by)
    summary, text = evaluate(path, read, settings, reference, model_path, output)
    return Outcome(summary, text, failed_gates(summary, max_rmse, max_relative_error))
