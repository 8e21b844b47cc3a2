"""Landmark MDS of a table of any size."""

from collections.abc import Sequence
from typing import Any

from mlpmds_cli.io.files.streams import PathLike
from mlpmds_cli.model.triangulation import learn_landmarks
from mlpmds_cli.settings import LandmarkSettings, ReadOptions, Workers
from mlpmds_cli.stages.mapping import MapJob
from mlpmds_cli.stages.mds import warn_if_flat
from mlpmds_cli.stages.sample import draw


def lmds(
    points: Sequence[PathLike],
    read: ReadOptions,
    settings: LandmarkSettings,
    seed: int,
    workers: Workers,
    **outputs: Any,
) -> dict[str, Any]:
    """Write some files with their positions by landmarks. `outputs` are those of a `MapJob`."""
    job = MapJob(read, workers, **outputs)
    source = job.open(points, settings.dim)
    model, eigenvalues, drawn = learn_landmarks(
        lambda sampling: draw(source, read, sampling, seed, workers)[0],
        settings,
        seed,
        read.features,
        read.alt_column,
        workers.jobs,
    )
    warn_if_flat(eigenvalues)
    assert model.landmarks is not None
    solved = {
        "landmarks": model.landmarks.coordinates.shape[1],
        "eigenvalues": eigenvalues.tolist(),
    }
    return job.finish(source, model.weighted_by(read.weight_column), drawn) | solved
