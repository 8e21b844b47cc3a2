"""Models as NPZ files: plain arrays, and a record for all that is not a number."""

from typing import Any

import numpy as np

from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, read_arrays, write_arrays
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.mds.landmarks import Landmarks
from mlpmds_cli.model.domain import Box, Region
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.principal import Principal
from mlpmds_cli.model.projection import Model


def save_model(path: PathLike, model: Model) -> None:
    """Write a model, whole or not at all."""
    arrays: dict[str, Any] = {"linear": model.linear, "offset": model.offset}
    details: dict[str, Any] = {
        "model": model.digest,
        "metric": model.metric,
        "features": list(model.features),
        "altitude": model.altitude,
        "inputs": model.inputs,
        "facts": model.facts,
    }
    if isinstance(model.chart, Azimuthal):
        arrays["centre"] = np.array([model.chart.latitude, model.chart.longitude])
    else:
        arrays |= {"principal_axes": model.chart.axes, "principal_offset": model.chart.offset}
    arrays |= {
        f"domain_{name}": getattr(model.domain, name) for name in _DOMAINS[type(model.domain)]
    }
    if network := model.network:
        details["activation"] = network.activation
        arrays |= {"input_shift": network.shift, "input_scale": network.scale}
        arrays |= {f"layer_{index}": layer for index, layer in enumerate(network.layers)}
    if landmarks := model.landmarks:
        arrays |= {f"landmark_{name}": getattr(landmarks, name) for name in _LANDMARKS}
    write_arrays(path, arrays, Record("model", model.settings, model.seed, details))


_DOMAINS = {Region: ("corner", "cell", "values", "margin"), Box: ("low", "high", "margin")}
_LANDMARKS = ("coordinates", "linear", "offset")


def load_model(path: PathLike) -> Model:
    """Read a model, and check it against the hash that it was saved with."""
    arrays, record = read_arrays(path, "model")
    try:
        model = _assemble({name: array[()] for name, array in arrays.items()}, record)
        intact = model.digest == record.details["model"]
    except (KeyError, TypeError, ValueError):
        intact = False
    if not intact:
        raise MlpmdsError(f"{input_name(path)} is a damaged model: it does not match its own hash")
    return model


def _assemble(arrays: dict[str, Any], record: Record) -> Model:
    details = record.details
    features = tuple(details["features"])
    chart: Azimuthal | Principal
    if features:
        chart = Principal(arrays["principal_axes"], arrays["principal_offset"])
    else:
        chart = Azimuthal(*map(float, arrays["centre"]))
    kind: Any = Box if features else Region
    network = landmarks = None
    if "activation" in details:
        depth = sum(name.startswith("layer_") for name in arrays)
        layers = tuple(arrays[f"layer_{index}"] for index in range(depth))
        network = Network(
            arrays["input_shift"], arrays["input_scale"], layers, details["activation"]
        )
    if "landmark_linear" in arrays:
        stored = {name: arrays[f"landmark_{name}"] for name in _LANDMARKS}
        landmarks = Landmarks(metric=details["metric"], on_earth=not features, **stored)
    return Model(
        chart,
        arrays["linear"],
        arrays["offset"],
        kind(*(arrays[f"domain_{name}"] for name in _DOMAINS[kind])),
        network,
        details["inputs"],
        landmarks,
        details["metric"],
        features,
        details["altitude"],
        record.seed or 0,
        record.settings,
        dict(details["facts"]),
    )
