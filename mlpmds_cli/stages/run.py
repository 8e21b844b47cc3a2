"""Sample, MDS, train and project, in one process."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.files.streams import PathLike
from mlpmds_cli.model.frames import check_alignable
from mlpmds_cli.model.learning import resolve_metric
from mlpmds_cli.settings import MdsSettings, ReadOptions, SampleSettings, TrainSettings, Workers
from mlpmds_cli.stages.mapping import MapJob
from mlpmds_cli.stages.mds import embedding_figures, lay_out
from mlpmds_cli.stages.sample import draw
from mlpmds_cli.stages.train import fit


def run(
    points: Sequence[PathLike],
    read: ReadOptions,
    sampling: SampleSettings,
    scaling: MdsSettings,
    training: TrainSettings,
    seed: int,
    workers: Workers,
    align_to: PathLike | None = None,
    **outputs: Any,
) -> dict[str, Any]:
    """Learn a map of some files, and put them on it. `outputs` are those of a `MapJob`."""
    scaling = resolve_metric(scaling, not read.features)
    job = MapJob(read, workers, **outputs)
    source = job.open(points, scaling.dim, also=align_to)
    earlier = None if align_to is None else load_model(align_to)
    if earlier is not None:
        check_alignable(earlier, scaling.dim, len(read.features))

    drawn, _ = draw(source, read, sampling, seed, workers)
    sample = drawn.sample
    embedding = lay_out(sample.coordinates, sample.weights, scaling, read, seed, workers.jobs)
    figures = embedding_figures(embedding, scaling, in_metres=not read.features)
    settings = {"sample": asdict(sampling), "mds": asdict(scaling)}
    model, trained = fit(sample, embedding.positions, settings, training, seed, read, earlier)
    return job.finish(source, model, drawn) | trained | {"mds": figures}
