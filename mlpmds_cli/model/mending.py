"""Refit a correction until it has no fold, at the least cost in accuracy."""

import logging

import numpy as np

from mlpmds_cli.model.folds import LEAST_AREA, Areas, Survey, Surveyor
from mlpmds_cli.model.lessons import Lessons
from mlpmds_cli.model.marquardt import descend
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.projection import Model

log = logging.getLogger(__name__)

_DEEP = -0.5
_ROUNDS, _PATIENT_ROUNDS, _STEPS = 12, 40, 2
_HELD_A_ROUND = 120
# Shares of the embedding's loss: an excess that ends the search, a gain that does, an excess that
# calls for a second search, and what it is worth to have no fold outside the domain either.
_CLOSE, _STALLED, _GOOD, _FADING_FOLD = 1e-3, 1e-4, 3e-3, 2e-3


def unfold(model: Model, network: Network, lessons: Lessons) -> Network:
    """The best correction for `model` with no fold in the domain and, if cheap, none beyond."""
    surveyor = Surveyor(model, lessons.targets.inputs)
    survey = surveyor(network)
    if survey.areas.min() >= LEAST_AREA:
        return network
    mender = _Mender(model, surveyor, lessons)
    if not mender.mend(network, survey):
        # A deep fold cannot be pushed out. The base has none, so walk downhill from there.
        base = network.moved(np.zeros((2, 2)))
        mender.mend(base, surveyor(base), patient=True)
    return mender.best


class _Mender:
    """Refits a network on the objective and a penalty, and remembers the best without a fold."""

    def __init__(self, model: Model, surveyor: Surveyor, lessons: Lessons) -> None:
        self._model, self._surveyor = model, surveyor
        self._objective, self._ridge = lessons.objective(), lessons.targets.ridge
        self._goal = max(self._objective.loss(lessons.targets.outputs), lessons.loss / 2)
        self._least = np.inf
        self.best: Network

    def mend(self, network: Network, survey: Survey, patient: bool = False) -> bool:
        """Whether it ends well. A patient search takes back each round that folds deeply."""
        self._consider(network, survey)
        if np.mean(survey.areas[survey.inside] < 0) > 0.4:  # doubled over
            return False
        held, pressure, last = np.empty((2, 0)), self._goal, np.inf
        for attempt in range(_PATIENT_ROUNDS if patient else _ROUNDS):
            held = np.hstack([held, survey.lowest(_HELD_A_ROUND)])
            penalty = Areas.at(self._model, held, np.sqrt(pressure / _HELD_A_ROUND))
            tried = descend(network, [self._objective, penalty], self._ridge, _STEPS)
            survey = self._surveyor(tried)
            loss = self._consider(tried, survey)
            if survey.least_inside < _DEEP and patient:
                continue
            if survey.least_inside < _DEEP and attempt > 1:
                break
            network = tried
            if survey.least_inside < LEAST_AREA:
                pressure *= 2
            elif self._least < 1 + _CLOSE or abs(last - loss) < _STALLED * loss:
                break
            last = loss
        return self._least < 1 + _GOOD

    def _consider(self, network: Network, survey: Survey) -> float:
        """Keep the network if it is the best yet. Gives its loss over the embedding's."""
        loss = self._objective.cost(network) / self._goal
        score = loss + _FADING_FOLD * (survey.areas.min() < LEAST_AREA)
        if survey.least_inside >= LEAST_AREA and score < self._least:
            self.best, self._least = network, score
        log.debug("Mending folds: least area %.3f, loss %.5f", survey.areas.min(), loss)
        return loss
