"""Sample, MDS, train and project, in one process."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from mlpmds_cli.io.files import PathLike, check_outputs
from mlpmds_cli.io.models import load_model, save_model
from mlpmds_cli.io.points import RowCounts, open_points
from mlpmds_cli.mds.embed import embed_points
from mlpmds_cli.model.frames import check_alignable
from mlpmds_cli.model.learning import resolve_metric
from mlpmds_cli.model.projection import Model
from mlpmds_cli.quality.estimate import estimate_error
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import MdsSettings, ReadOptions, SampleSettings, TrainSettings, Workers
from mlpmds_cli.stages.mds import embedding_figures
from mlpmds_cli.stages.project import check_map, project_source
from mlpmds_cli.stages.sample import draw
from mlpmds_cli.stages.train import fit


def run(
    points: Sequence[PathLike],
    output: PathLike,
    read: ReadOptions,
    sampling: SampleSettings,
    scaling: MdsSettings,
    training: TrainSettings,
    seed: int,
    workers: Workers,
    model_path: PathLike | None = None,
    align_to: PathLike | None = None,
    table_format: str | None = None,
    prefix: str = "",
) -> dict[str, Any]:
    """Learn a map of some files, and write them with their positions. Gives the summary."""
    check_outputs([output, model_path], [*points, align_to])
    scaling = resolve_metric(scaling, not read.features)
    earlier = None if align_to is None else load_model(align_to)
    if earlier is not None:
        check_alignable(earlier, scaling.dim, len(read.features))
    source = open_points(points, read)
    check_map(source, output, table_format, prefix, scaling.dim)

    (sample, evidence), counts = draw(source, read, sampling, seed, workers)
    embedding = embed_points(
        sample.coordinates, sample.weights, scaling, not read.features, seed, workers.jobs
    )
    settings = {"sample": asdict(sampling), "mds": asdict(scaling)}
    model, trained = fit(sample, embedding.positions, settings, training, seed, read, earlier)
    with ThreadPoolExecutor(1) as aside:
        errors = aside.submit(error_summary, model, evidence, counts)
        summary = project_source(
            source,
            model,
            output,
            workers,
            table_format=table_format,
            prefix=prefix,
            details={"weight_column": read.weight_column},
        )
    if model_path is not None:
        save_model(model_path, model)
    figures = embedding_figures(embedding, scaling, in_metres=not read.features)
    return summary | trained | {"mds": figures} | errors.result()


def error_summary(model: Model, evidence: Sample, counts: RowCounts) -> dict[str, Any]:
    """The estimated error of a model on the rows that `evidence` stands for."""
    estimate = estimate_error(model, evidence, counts.rows - counts.absent - counts.invalid)
    suffix = "" if model.features else "_m"
    return {
        f"rmse{suffix}": estimate.rmse,
        "neighbour_relative_error": estimate.neighbour_error,
        f"neighbour_distance{suffix}": estimate.neighbour_distance,
    }
