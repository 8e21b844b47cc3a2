"""Learn a model from an embedding."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model, save_model
from mlpmds_cli.io.artifacts.records import Record, read_record, require_kind
from mlpmds_cli.io.artifacts.samples import RADIUS, pulling_weights
from mlpmds_cli.io.files.streams import PathLike, check_outputs, input_name
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.model.frames import aligned
from mlpmds_cli.model.learning import learn
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import MdsSettings, ReadOptions, TrainSettings
from mlpmds_cli.stages.project.additions import map_columns


def train(
    embedding: PathLike,
    output: PathLike,
    training: TrainSettings,
    seed: int | None,
    align_to: PathLike | None = None,
) -> dict[str, Any]:
    """Write the model of an embedding. Gives the summary."""
    check_outputs([output], [embedding, align_to])
    record = require_kind(embedding, read_record(embedding), "embedding")
    if record.details.get("metric") == "precomputed":
        raise MlpmdsError(
            f"{input_name(embedding)} comes from a distance matrix, so it has no coordinates "
            "for a network to learn from"
        )
    earlier = None if align_to is None else load_model(align_to)
    scaling = MdsSettings(**record.settings["mds"])
    sample, positions = _read_embedding(embedding, record, scaling.dim)
    model, summary = fit(
        sample,
        positions,
        record.settings,
        training,
        record.seed or 0 if seed is None else seed,
        ReadOptions(
            features=tuple(record.details["features"]),
            alt_column=record.details["altitude"],
            weight_column=record.details.get("weighted_by"),
        ),
        earlier,
    )
    save_model(output, model)
    return {"output": str(output), **summary}


def _read_embedding(path: PathLike, record: Record, dim: int) -> tuple[Sample, Floats]:
    read = ReadOptions(**record.details["columns"])
    axes = map_columns(dim, record.details["prefix"])
    radii = [RADIUS] if record.details["radii"] else []
    source = open_points(path, replace(read, features=tuple(read.features)), [*axes, *radii])
    batch = source.read(carry=False)
    rows, weights = batch.usable, pulling_weights(batch, source)
    radius = batch.extra.get(RADIUS, np.zeros(len(rows)))
    sample = Sample(batch.coordinates[:, rows], weights[rows], radius[rows])
    return sample, np.array([batch.extra[name][rows] for name in axes])


def fit(
    sample: Sample,
    positions: Floats,
    settings: dict[str, Any],
    training: TrainSettings,
    seed: int,
    columns: ReadOptions,
    earlier: Model | None,
) -> tuple[Model, dict[str, Any]]:
    """A model and its summary. `settings` are those of the stages before, by their names."""
    scaling = MdsSettings(**settings["mds"])
    model, held_out = learn(
        sample, positions, scaling, training, seed, columns.features, columns.alt_column
    )
    model = replace(model, settings=settings | model.settings).weighted_by(columns.weight_column)
    assert model.network is not None
    suffix = "" if model.features else "_m"
    summary: dict[str, Any] = {"layers": [len(layer) for layer in model.network.layers[:-1]]}
    if len(held_out) > 1:
        from mlpmds_cli.quality.reference import compare_maps

        placed, _ = model.project(sample.coordinates[:, held_out])
        misses = compare_maps(placed, positions[:, held_out], None, seed)
        summary["holdout"] = {
            "points": len(held_out),
            f"rmse_d{suffix}": misses.rmse_d_m,
            f"rmse_dm{suffix}": misses.rmse_dm_m,
        }
    if earlier is not None:
        model, shift = aligned(model, earlier, sample)
        model = replace(model, facts=model.facts | {"aligned_to": earlier.digest})
        summary["shift"] = {f"rms{suffix}": shift.rms, f"largest{suffix}": shift.largest}
    return model, {"model": model.digest, "points": len(sample.weights), **summary}
