"""What an artifact is, and how it was made."""

from dataclasses import asdict
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.artifacts.records import read_record
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.readers import open_reader


def info(path: PathLike) -> dict[str, Any]:
    """An artifact's record, with a model's parts or a table's size."""
    if (record := read_record(path)) is None:
        raise MlpmdsError(
            f"{input_name(path)} is not an mlpmds artifact; those are the Parquet and NPZ files "
            "that its commands write"
        )
    head = {"kind": record.kind, "format_version": record.format_version, "seed": record.seed}
    if record.kind == "model":
        return head | _model_summary(path) | {"settings": record.settings}
    reader = open_reader(path)
    rows = reader.row_count
    columns = reader.schema.names
    # What is left out is long, and only for the commands that read the artifact.
    details = {
        key: value
        for key, value in record.details.items()
        if key == "figures" or key == "features" or not isinstance(value, dict | list)
    }
    return head | details | {"rows": rows, "columns": columns, "settings": record.settings}


def _model_summary(path: PathLike) -> dict[str, Any]:
    model = load_model(path)
    summary: dict[str, Any] = {
        "model": model.digest,
        "metric": model.metric,
        "dim": model.dim,
        "features": model.features,
        "altitude": model.altitude,
    }
    if model.landmarks is not None:
        summary["base"] = {"kind": "landmarks", "landmarks": model.landmarks.coordinates.shape[1]}
    elif model.inputs != "base":
        summary["base"] = {"kind": "none"}
    elif model.features:
        summary["base"] = {"kind": "principal components"}
    else:
        summary["base"] = {"kind": "azimuthal", **asdict(model.chart)}
    if network := model.network:
        summary["network"] = {
            "inputs": model.inputs,
            "layers": [len(layer) for layer in network.layers[:-1]],
            "activation": network.activation,
            "weights": network.size,
        }
    return summary | {"domain_margin": float(model.domain.margin)} | model.facts
