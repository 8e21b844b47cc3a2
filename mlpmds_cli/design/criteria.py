"""Quick measures of a map, from its positions of a few hundred points, for tuning and ranking."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.design.thinning import representatives
from mlpmds_cli.earth.coordinates import geodesics
from mlpmds_cli.earth.tissot import differences, neighbours, scales


class Criterion(Protocol):
    @property
    def coordinates(self) -> Floats:
        """The (2, n) degrees whose positions it needs."""

    def best_factor(self, positions: Floats) -> float:
        """The overall scale at which the error is least."""

    def error(self, positions: Floats) -> float:
        """As a fraction. NaN if a position is missing."""


@dataclass(frozen=True)
class WorstScale:
    """The largest departure of Tissot's scales from 1."""

    coordinates: Floats

    @classmethod
    def at(cls, points: Floats) -> "WorstScale":
        return cls(neighbours(points))

    def best_factor(self, positions: Floats) -> float:
        found = abs(scales(differences(positions)))
        return float(2 / (found.max() + found.min()))

    def error(self, positions: Floats) -> float:
        return float(abs(abs(scales(differences(positions))) - 1).max())


@dataclass(frozen=True)
class RmsDistance:
    """The RMS error of the distances of weighted pairs, over their RMS distance."""

    coordinates: Floats
    first: Ints
    second: Ints
    true: Floats
    weights: Floats

    @classmethod
    def among(cls, places: Floats, weights: Floats, count: int = 150) -> "RmsDistance":
        """All pairs of at most `count` points that stand for the weighted places."""
        points, shares = representatives(places, weights, count)
        first, second = np.triu_indices(len(shares), 1)
        true = geodesics(points[:, first], points[:, second])
        products = shares[first] * shares[second]
        return cls(points, first, second, true, products / (products @ true**2 or 1))

    def best_factor(self, positions: Floats) -> float:
        on_map = lengths(positions, self.first, self.second)
        return float(self.weights @ (on_map * self.true) / (self.weights @ on_map**2))

    def error(self, positions: Floats) -> float:
        return float(
            np.sqrt(self.weights @ (lengths(positions, self.first, self.second) - self.true) ** 2)
        )


def lengths(positions: Floats, first: Ints, second: Ints) -> Floats:
    """The distances on a map between these of its (2, n) positions."""
    return np.sqrt(squared_lengths(positions.take(first, axis=1) - positions.take(second, axis=1)))
