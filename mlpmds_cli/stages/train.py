"""Learn a model from an embedding."""

from dataclasses import dataclass, replace

from mlpmds_cli.io.artifacts.models import load_model, save_model
from mlpmds_cli.io.artifacts.records import read_record, require_kind
from mlpmds_cli.io.artifacts.samples import Origin, read_embedding
from mlpmds_cli.io.files.paths import PathLike
from mlpmds_cli.io.files.streams import check_outputs
from mlpmds_cli.mds.metrics import Measured
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.pipeline import Pipeline, Training
from mlpmds_cli.results import inline
from mlpmds_cli.settings import MdsSettings, TrainSettings, settings_from
from mlpmds_cli.travel.pipeline import TravelPipeline


@dataclass(frozen=True)
class TrainSummary:
    output: str
    training: Training = inline()


def train(
    embedding: PathLike,
    output: PathLike,
    training: TrainSettings,
    seed: int | None,
    align_to: PathLike | None = None,
) -> TrainSummary:
    """Write the model of an embedding."""
    check_outputs([output], [embedding, align_to])
    record = require_kind(embedding, read_record(embedding), "embedding")
    scaling = settings_from(MdsSettings, record.settings["mds"])
    sample, positions = read_embedding(embedding, record, scaling.dim)
    origin = Origin.restored(record.details, Origin())
    measured = record.details["metric"] == Measured.name
    pipeline = (TravelPipeline if measured else Pipeline)(
        space_of(origin.features, origin.altitude, record.details["metric"]),
        record.seed or 0 if seed is None else seed,
        earlier=None if align_to is None else load_model(align_to),
    )
    model, summary = pipeline.train(sample, positions, scaling, training)
    model = replace(model, settings=record.settings | model.settings)
    save_model(output, model.weighted_by(origin.weighted_by))
    return TrainSummary(str(output), summary)
