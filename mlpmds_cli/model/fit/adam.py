"""Fit a network of any size by Adam, through scikit-learn, as the MLP-MDS paper does."""

import logging
import warnings
from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.model.network import Network
from mlpmds_cli.settings import TrainSettings

log = logging.getLogger(__name__)


def fit_adam(
    inputs: Floats, outputs: Floats, weights: Floats, settings: TrainSettings, seed: int
) -> Network:
    """A network from (P, n) inputs to (dim, n) outputs, by weighted squared error."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    if settings.activation == "isru":
        raise MlpmdsError("Adam fits `activation` relu or tanh, not isru")
    empty = Network.empty(inputs, weights, len(outputs), settings.activation or "relu")
    mean = outputs.mean(axis=1, keepdims=True)
    spread = float(np.std(outputs - mean)) or 1.0
    regressor = MLPRegressor(
        hidden_layer_sizes=settings.layers or (64, 64),
        activation=empty.activation,
        learning_rate_init=settings.learning_rate,
        max_iter=settings.epochs,
        n_iter_no_change=settings.epochs,
        random_state=seed,
    )
    used = weights > 0
    log.info("Training by Adam: %d epochs of %d points.", settings.epochs, used.sum())
    seen = ((inputs - empty.shift) / empty.scale).T[used].astype(np.float32)
    wanted = ((outputs - mean) / spread).T[used].astype(np.float32)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)  # the epochs are the user's choice
        try:
            regressor.fit(
                seen,
                wanted if len(outputs) > 1 else wanted.ravel(),
                sample_weight=weights[used] / weights[used].mean(),
            )
        except ValueError as error:
            raise MlpmdsError(f"Adam failed; try a lower `learning_rate`: {error}") from error
    layers = [
        np.vstack([slopes, biases]).T.astype(np.float64)
        for slopes, biases in zip(regressor.coefs_, regressor.intercepts_, strict=True)
    ]
    # Weight decay leaves dead units with subnormal weights, which slow the processor many times.
    layers = [layer * (np.abs(layer) > 1e-12) for layer in layers]
    return replace(empty, layers=tuple(layers)).moved(spread * np.eye(len(outputs)), mean)
