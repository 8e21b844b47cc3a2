"""MLP-MDS and Landmark MDS as scikit-learn transformers."""

from typing import Any, Self

from mlpmds_cli.api.base import MapEstimator, RandomState
from mlpmds_cli.api.distances import join_distances
from mlpmds_cli.api.inputs import check_degrees
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.metrics import Measured
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.spaces import Travel
from mlpmds_cli.pipeline import Pipeline, Scan
from mlpmds_cli.settings import (
    CHOICES,
    DEFAULT_SEED,
    MOST_LANDMARKS,
    LandmarkSettings,
    MdsSettings,
    SampleSettings,
    Settings,
    TrainSettings,
    settings_from,
)
from mlpmds_cli.travel.pipeline import TravelPipeline, check_applicable


class MLPMDS(MapEstimator):
    """The flat map on which some places have the truest distances, as a transformer.

    A table's latitude and longitude are found by their names. For an array, `order` must say
    "latlon" or "lonlat"; "features" maps any numeric columns by Euclidean distance. The other
    parameters are the options of `mlpmds run`, with `random_state` for `seed` and `n_jobs` for
    `jobs`.

    >>> places = [[37.98, 23.73], [40.64, 22.94], [35.34, 25.13]]
    >>> MLPMDS(order="latlon").fit_transform(places).shape
    (3, 2)
    """

    def __init__(
        self,
        order: str | None = None,
        *,
        size: int = SampleSettings.size,
        method: str = SampleSettings.method,
        weights: bool = SampleSettings.weights,
        eps_km: tuple[float, ...] = SampleSettings.eps_km,
        metric: str | None = MdsSettings.metric,
        objective: str | None = MdsSettings.objective,
        solver: str = MdsSettings.solver,
        dim: int = MdsSettings.dim,
        max_passes: int = MdsSettings.max_passes,
        layers: tuple[int, ...] = TrainSettings.layers,
        activation: str | None = TrainSettings.activation,
        optimizer: str = TrainSettings.optimizer,
        inputs: str = TrainSettings.inputs,
        epochs: int = TrainSettings.epochs,
        learning_rate: float = TrainSettings.learning_rate,
        include_zero: bool = False,
        random_state: RandomState = DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> None:
        self.order, self.include_zero = order, include_zero
        self.size, self.method, self.weights = size, method, weights
        self.metric, self.objective, self.solver, self.dim = metric, objective, solver, dim
        self.eps_km, self.max_passes = eps_km, max_passes
        self.layers, self.activation, self.optimizer = layers, activation, optimizer
        self.inputs, self.epochs, self.learning_rate = inputs, epochs, learning_rate
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        distances: Any = None,
        id_column: str | None = None,
    ) -> Self:
        """Learn the map of the rows of `X`. `sample_weight` says whose distances matter.

        `distances` are measured ones, such as travel times: a file, a table of from, to and value,
        or a square matrix. Their ids are those of `id_column`, or else of the column `id`, or else
        the index or the numbers of the rows. `held_out_` then has the error on unseen places.
        """
        if distances is None:
            return super().fit(X, y, sample_weight)
        if sample_weight is not None or self.order == "features":
            raise MlpmdsError("`distances` are between places, and have their own weights")
        sampling, scaling = _settings(self, SampleSettings), _settings(self, MdsSettings)
        check_applicable(sampling, scaling, training := _settings(self, TrainSettings))
        check_degrees(coordinates := self._coordinates(X, fitting=True))
        places, pairs = join_distances(X, coordinates, distances, id_column, self.include_zero)
        with self._learning(TravelPipeline, Travel(Measured)) as pipeline:
            learned = pipeline.learn_measured(places, pairs, scaling, training)
        self.model_, embedding, checks, _ = learned
        self.stress_, self.held_out_ = embedding.stress, checks.held_out
        self.groups_ = checks.groups
        return self

    def _learn(self, pipeline: Pipeline, scan: Scan) -> Model:
        sampling, scaling = _settings(self, SampleSettings), _settings(self, MdsSettings)
        training = _settings(self, TrainSettings)
        drawn = pipeline.draw(scan, sampling)
        model, embedding, _ = pipeline.learn(drawn, sampling, scaling, training)
        self.stress_ = embedding.stress
        return model


class LandmarkMDS(MapEstimator):
    """Landmark MDS, with `order` as for `MLPMDS` and the options of `mlpmds lmds`."""

    def __init__(
        self,
        order: str | None = None,
        *,
        landmarks: int = LandmarkSettings.landmarks,
        choice: str = LandmarkSettings.choice,
        metric: str | None = LandmarkSettings.metric,
        dim: int = LandmarkSettings.dim,
        include_zero: bool = False,
        random_state: RandomState = DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> None:
        self.order, self.include_zero = order, include_zero
        self.landmarks, self.choice, self.metric, self.dim = landmarks, choice, metric, dim
        self.random_state, self.n_jobs = random_state, n_jobs

    def _learn(self, pipeline: Pipeline, scan: Scan) -> Model:
        settings = _settings(self, LandmarkSettings)
        if not settings.dim < settings.landmarks <= MOST_LANDMARKS:
            raise MlpmdsError(f"landmarks must be from {settings.dim + 1} to {MOST_LANDMARKS:,}")
        model, _, self.eigenvalues_, _ = pipeline.triangulate(scan, settings)
        return model


def _settings(estimator: MapEstimator, kind: type[Settings]) -> Settings:
    """The estimator's parameters that belong to one of the settings classes, checked."""
    parameters = estimator.get_params()
    for name, value in parameters.items():
        if name in CHOICES and value not in (*CHOICES[name], getattr(kind, name, value)):
            options = ", ".join(map(str, CHOICES[name]))
            raise MlpmdsError(f"{name} is {value!r}; it must be one of {options}")
        if name in ("size", "max_passes", "epochs", "learning_rate") and not value > 0:
            raise MlpmdsError(f"{name} is {value!r}; it must be above zero")
    return settings_from(kind, parameters)
