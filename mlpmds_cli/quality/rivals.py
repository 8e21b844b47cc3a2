"""What a user would pick instead: standard projections of places, or PCA of other numbers."""

from collections.abc import Callable

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.quality.lottery import Lottery
from mlpmds_cli.quality.spaces import Earth, Space
from mlpmds_cli.threads import ordered_map

Projection = Callable[[Floats], Floats]

_FITTED_ROWS = 100_000


def fit_rivals(
    space: Space, lottery: Lottery, dim: int, random: np.random.Generator
) -> dict[str, Projection]:
    """By name, functions from coordinates to positions, fitted to the weighted rows."""
    rows, shares = lottery.choose(_FITTED_ROWS, random)
    coordinates = space.coordinates.take(rows, axis=1)
    if isinstance(space, Earth):
        from mlpmds_cli.earth.standard import standard_projections

        return standard_projections(coordinates, shares)
    covariance = np.atleast_2d(np.cov(coordinates, aweights=shares, bias=True))
    axes = np.linalg.eigh(covariance)[1][:, -dim:].T
    return {"PCA": lambda points: axes @ points}


def rival_distances(
    space: Space, rivals: dict[str, Projection], first: Ints, second: Ints
) -> dict[str, Floats]:
    """Each rival's distances between these rows. One that cannot place them all is left out."""
    used = np.zeros(space.coordinates.shape[1], dtype=bool)
    used[first] = used[second] = True
    rows, places = np.flatnonzero(used), np.cumsum(used, dtype=np.int32) - 1
    first, second = places[first], places[second]
    coordinates = space.coordinates.take(rows, axis=1)
    pieces = [coordinates[:, block] for block in row_blocks(len(rows))]
    distances = {}
    for name, project in rivals.items():
        positions = np.hstack(list(ordered_map(project, pieces, space.jobs)))
        if np.isfinite(positions).all():
            distances[name] = Space(positions, space.jobs).distances(first, second)
    return distances
