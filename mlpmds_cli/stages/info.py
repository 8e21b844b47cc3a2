"""What an artifact is, and how it was made."""

from dataclasses import dataclass, field
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import MODEL_FILE, load_model
from mlpmds_cli.io.artifacts.records import read_record
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.readers import open_reader
from mlpmds_cli.results import inline


@dataclass(frozen=True)
class InfoSummary:
    """`about` differs from one kind of artifact to another, and is as its record has it."""

    kind: str
    format_version: int
    seed: int | None
    about: dict[str, Any] = inline()
    settings: dict[str, Any] = field(default_factory=dict)


def info(path: PathLike) -> InfoSummary:
    """An artifact's record, with a model's parts or a table's size."""
    if (record := read_record(path)) is None:
        raise MlpmdsError(
            f"{input_name(path)} is not an mlpmds artifact; those are the Parquet and NPZ files "
            "that its commands write"
        )
    if record.kind == "model":
        model = load_model(path)
        about = {"model": model.digest, "metric": model.space.metric.name, "dim": model.dim}
        about |= {"features": model.space.features, "altitude": model.space.altitude}
        about |= model.projection.parts() | model.facts
    else:
        # What is left out is long, and only for the commands that read the artifact.
        about = {
            key: value
            for key, value in record.details.items()
            if key in ("figures", "features") or not isinstance(value, dict | list)
            if key != MODEL_FILE
        }
        reader = open_reader(path)
        about |= {"rows": reader.row_count, "columns": reader.schema.names}
    return InfoSummary(record.kind, record.format_version, record.seed, about, record.settings)
