"""What each stage can be told, with the defaults. Artifacts record these.

This module imports nothing heavy, so that `help` can show the defaults.
"""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeVar

# Metres on the map by which the edge of a line or polygon may stray.
EDGE_TOLERANCE = 10.0
DEFAULT_SEED = 0
# A pass of MDS over all pairs of this many takes about a minute.
MOST_POINTS = 300_000
MOST_DIMENSIONS = 16
# Each name stands for an object, which `lookup` loads.
SAMPLERS = {
    "cells": "sampling.samplers:CellSampler",
    "dbscan": "sampling.dbscan:DbscanSampler",
    "uniform": "sampling.samplers:UniformSampler",
}
FEATURE_SAMPLERS = {"cells": "sampling.samplers:ClusterSampler", "uniform": SAMPLERS["uniform"]}
METRICS = {
    "geodesic": "mds.metrics:Geodesic",
    "haversine": "mds.metrics:Haversine",
    "euclidean": "mds.metrics:Chord",
}
OBJECTIVES = {
    "stress": "mds.objectives:STRESS",
    "sammon": "mds.objectives:SAMMON",
    "log": "mds.objectives:LOG",
    "relative": "mds.objectives:RELATIVE",
}
GOALS = {
    "scale": "design.goals:SCALE",
    "angles": "design.goals:ANGLES",
    "areas": "design.goals:AREAS",
    "distances": "design.goals:DISTANCES",
}
SOLVERS = ("lbfgs", "smacof", "classical")
ACTIVATIONS = ("isru", "tanh", "relu")
OPTIMIZERS = ("auto", "lm", "adam")
NETWORK_INPUTS = ("base", "cartesian", "polar")
LANDMARK_CHOICES = ("random", "maxmin")
# Solving the landmarks takes time in their square: this many take about a minute.
MOST_LANDMARKS = 20_000
CHOICES: dict[str, Collection[Any]] = {
    "choice": LANDMARK_CHOICES,
    "method": SAMPLERS,
    "metric": METRICS,
    "objective": OBJECTIVES,
    "solver": SOLVERS,
    "dim": range(1, MOST_DIMENSIONS + 1),
    "activation": ACTIVATIONS,
    "optimizer": OPTIMIZERS,
    "inputs": NETWORK_INPUTS,
}


PlaceColumns = tuple[str | None, str | None]


@dataclass(frozen=True)
class ReadOptions:
    """Which rows and columns of a point table to use.

    For rows with several places, `ends` has the `lat_column` and `lon_column` of each.
    """

    lat_column: str | None = None
    lon_column: str | None = None
    alt_column: str | None = None
    weight_column: str | None = None
    features: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    on_invalid: str = "fail"
    include_zero: bool = False
    encoding: str | None = None
    crs: str | None = None
    include_outliers: bool = False
    layer: str | None = None
    delimiter: str | None = None
    skip_rows: int = 0
    ends: tuple[PlaceColumns, ...] = ()


@dataclass(frozen=True)
class DistanceOptions:
    """A table of measured `distances`, its columns, and the column of the points that it names."""

    distances: str | PathLike[str] | None = None
    pair_columns: tuple[str, ...] = ()
    id_column: str | None = None


@dataclass(frozen=True)
class SampleSettings:
    """How to reduce a table to a sample."""

    size: int = 2000
    method: str = "cells"
    weights: bool = True
    eps_km: tuple[float, ...] = (7, 8, 9, 10, 11, 12, 13, 14)


@dataclass(frozen=True)
class MdsSettings:
    """Which distances to keep, and how.

    No metric means geodesic, or Euclidean for features. No objective means stress, or relative
    error for a map of travel times.
    """

    metric: str | None = None
    objective: str | None = None
    solver: str = "lbfgs"
    dim: int = 2
    max_passes: int = 300


@dataclass(frozen=True)
class TrainSettings:
    """The network, and how it is fitted. No layers means one that grows until it is wide enough."""

    layers: tuple[int, ...] = ()
    activation: str | None = None
    optimizer: str = "auto"
    inputs: str = "base"
    epochs: int = 200
    learning_rate: float = 0.001
    holdout: float = 0.0


@dataclass(frozen=True)
class LandmarkSettings:
    """How many landmarks, how they are chosen, and the map that they make."""

    landmarks: int = 500
    choice: str = "random"
    metric: str | None = None
    dim: int = 2


@dataclass(frozen=True)
class DesignSettings:
    """What a CRS is to keep, whether it must be an ordinary one, and the user's own to beat."""

    keep: str = "scale"
    standard: bool = False
    rival: str | None = None


@dataclass(frozen=True)
class ProjectSettings:
    """What `project` adds to the rows, the gate on a map, and whether a folder's old maps go."""

    inverse: bool = False
    distortion: bool = False
    geometry: bool = False
    map_crs: str | PathLike[str] | None = None
    max_outside: float | None = None
    prune: bool = False
    tolerance: float = EDGE_TOLERANCE


@dataclass(frozen=True)
class Destination:
    """Where and how a table is written. No format means that of the path's extension."""

    path: str | PathLike[str]
    table_format: str | None = None
    prefix: str = ""


@dataclass(frozen=True)
class Workers:
    """Where work runs: on `jobs` local threads (see `thread_count`), or on a Dask cluster."""

    jobs: int | None = None
    scheduler: str | None = None


Settings = TypeVar("Settings")


def settings_from(kind: type[Settings], options: Mapping[str, Any]) -> Settings:
    """From options by name, as a record or an estimator has them. Others keep their defaults."""
    names = options.keys() & inspect.signature(kind).parameters
    given = {name: options[name] for name in names}
    return kind(**given | {name: tuple(v) for name, v in given.items() if isinstance(v, list)})
