"""Layouts to start from. Stress has local minima, so a few are tried on a coarse sample."""

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, squared_lengths
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import (
    from_normals,
    local_axes,
    midpoint,
    normals,
    spiral,
    weighted_centre,
)
from mlpmds_cli.mds.classical import classical_mds
from mlpmds_cli.mds.distances import Space
from mlpmds_cli.mds.procrustes import fit_rigid
from mlpmds_cli.mds.stress import Stress

_CENTRES_SCORED = 60
_CENTRES_TRIED = 5
_RANDOM_STARTS = 4
_NEAR_THE_TEAR = np.radians(140)
_STRAYS = 0.02


def azimuthal_starts(
    coordinates: Floats, shares: Floats, unit: float, stress: Stress
) -> list[Floats]:
    """The azimuthal map at the centre, and for wide data the best few with other centres.

    A centre decides where the globe is torn open, which no later step can move far.
    """
    centre = weighted_centre(coordinates, shares)
    starts = [Azimuthal(*centre).forward(coordinates) / unit]
    if not _is_wide(coordinates, centre):
        return starts
    others = [Azimuthal(*other).forward(coordinates) / unit for other in spiral(_CENTRES_SCORED).T]
    # Azimuthal distances are never too short, so a wide map is better a little smaller.
    others = sorted(others, key=lambda start: stress(0.9 * start)[0])
    return starts + others[:_CENTRES_TRIED]


def general_starts(space: Space, shares: Floats, dim: int, seed: int) -> list[Floats]:
    """Classical MDS, and copies of it that are shaken ever harder."""
    everything = slice(None)
    classical, _ = classical_mds(space.distances(everything, everything, np.float64), dim, shares)
    random = np.random.default_rng(seed)
    return [
        classical + random.normal(0, shake * classical[0].std(), classical.shape)
        for shake in np.linspace(0, 1, _RANDOM_STARTS + 1)
    ]


def closest_azimuthal(
    coordinates: Floats, shares: Floats, positions: Floats, steps: int = 7
) -> Azimuthal:
    """The azimuthal map most like a layout, in metres, of places: the one torn where that is."""
    centre = weighted_centre(coordinates, shares)
    if not _is_wide(coordinates, centre):
        return Azimuthal(*map(float, centre))

    def mismatch(candidate: Floats) -> float:
        chart = Azimuthal(*candidate)
        plane = chart.forward(coordinates)
        linear, offset = fit_rigid(plane, positions, shares)
        # The fourth power makes points on the wrong side of the tear count most.
        misses = np.sum((linear @ plane + offset - positions) ** 2, axis=0) ** 2 @ shares
        # The chart's stretch across its radii, angle / sin(angle), is for a network to undo too.
        stretches = 1 / np.maximum(np.sinc(np.hypot(*plane) / (np.pi * chart.radius)), 1e-3)
        return float(np.log(misses + 1e-300) / 4 + np.log(stretches) @ shares)

    centre = min([centre, *spiral(30).T], key=mismatch)
    turns = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    for step in 0.4 * 0.6 ** np.arange(steps):
        ring = np.array([step * np.cos(turns), step * np.sin(turns), np.ones(6)])
        centre = min([centre, *from_normals(local_axes(centre).T @ ring).T], key=mismatch)
    return Azimuthal(*map(float, centre))


def charts_for(coordinates: Floats, shares: Floats, positions: Floats) -> list[Azimuthal]:
    """Azimuthal maps that a layout of places may be corrected from, the most promising first.

    The closest one may stretch a cluster beside its tear, or turn one, more than a network can
    undo. The one centred half way between the layout's two ends may not.
    """
    closest = closest_azimuthal(coordinates, shares, positions)
    first = np.argmax(squared_lengths(positions - (positions @ shares)[:, None]))
    second = np.argmax(squared_lengths(positions - positions[:, [first]]))
    middle = Azimuthal(*midpoint(coordinates[:, first], coordinates[:, second]))
    if _near_the_tear(middle, coordinates).any() or not _is_wide(
        coordinates, coordinates[:, first]
    ):
        return [closest]
    return (
        [middle] if _near_the_tear(closest, coordinates) @ shares > _STRAYS else [closest, middle]
    )


def _near_the_tear(chart: Azimuthal, coordinates: Floats) -> Bools:
    return np.hypot(*chart.forward(coordinates)) > _NEAR_THE_TEAR * chart.radius


def _is_wide(coordinates: Floats, centre: Floats) -> bool:
    """Whether the places reach past the centre's hemisphere."""
    return bool(np.min(normals(centre) @ normals(coordinates)) < 0)
