"""Landmark MDS of a table of any size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.io.files import PathLike, check_outputs
from mlpmds_cli.io.models import save_model
from mlpmds_cli.io.points import PointSource, open_points
from mlpmds_cli.model.learning import resolve_metric
from mlpmds_cli.model.triangulation import choose_landmarks, landmark_model
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import MdsSettings, ReadOptions, SampleSettings, Workers
from mlpmds_cli.stages.mds import warn_if_flat
from mlpmds_cli.stages.project import check_map, project_source
from mlpmds_cli.stages.run import error_summary
from mlpmds_cli.stages.sample import draw


def lmds(
    points: Sequence[PathLike],
    output: PathLike,
    read: ReadOptions,
    landmarks: int,
    choice: str,
    metric: str | None,
    dim: int,
    seed: int,
    workers: Workers,
    model_path: PathLike | None = None,
    table_format: str | None = None,
    prefix: str = "",
) -> dict[str, Any]:
    """Write some files with their positions by at most so many landmarks. Gives the summary."""
    check_outputs([output, model_path], points)
    on_earth = not read.features
    metric = str(resolve_metric(MdsSettings(metric), on_earth).metric)
    altitude = read.alt_column if on_earth and metric == "euclidean" else None
    source = open_points(points, read)
    check_map(source, output, table_format, prefix, dim)

    cells = SampleSettings(size=max(landmarks, SampleSettings.size))
    (sample, evidence), counts = draw(source, read, cells, seed, workers)
    candidates = _candidates(source, read, evidence, landmarks, choice, seed, workers)
    if on_earth and not altitude:
        candidates = candidates[:2]
    chosen = choose_landmarks(candidates, landmarks, choice, on_earth, seed)
    model, eigenvalues = landmark_model(
        chosen, sample, metric, dim, read.features, altitude, workers.jobs
    )
    warn_if_flat(eigenvalues)
    settings = {"landmarks": landmarks, "choice": choice, "metric": metric, "dim": dim}
    model = replace(model, seed=seed, settings={"lmds": settings})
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
    solved = {"landmarks": chosen.shape[1], "eigenvalues": eigenvalues.tolist()}
    return summary | solved | error_summary(model, evidence, counts)


def _candidates(
    source: PointSource,
    read: ReadOptions,
    evidence: Sample,
    landmarks: int,
    choice: str,
    seed: int,
    workers: Workers,
) -> Floats:
    """Rows with weight to choose from, (P, n): one from each small cell, for max-min.

    For a random choice, shuffled rows come before those, which then only make up for repeats.
    """
    draws = [evidence]
    if choice == "random" or read.features:
        uniform = SampleSettings(size=landmarks, method="uniform")
        draws.insert(0, draw(source, read, uniform, seed, workers)[0].evidence)
    return np.hstack([each.coordinates[:, each.weights > 0] for each in draws])
