"""Which azimuthal map a layout of places is most like."""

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
from mlpmds_cli.mds.orientation import fit_rigid

_NEAR_THE_TEAR = np.radians(140)
_STRAYS = 0.02


def closest_azimuthal(
    coordinates: Floats, weights: Floats, positions: Floats, steps: int = 7
) -> Azimuthal:
    """The azimuthal map most like a layout, in metres, of places: the one torn where that is."""
    centre = weighted_centre(coordinates, weights)
    if not is_wide(coordinates, centre):
        return Azimuthal(*map(float, centre))

    def mismatch(candidate: Floats) -> float:
        chart = Azimuthal(*candidate)
        plane = chart.forward(coordinates)
        linear, offset = fit_rigid(plane, positions, weights)
        # The fourth power makes points on the wrong side of the tear count most.
        residuals = np.sum((linear @ plane + offset - positions) ** 2, axis=0) ** 2 @ weights
        # The chart's stretch across its radii, angle / sin(angle), is for a network to undo too.
        stretches = 1 / np.maximum(np.sinc(np.hypot(*plane) / (np.pi * chart.radius)), 1e-3)
        return float(np.log(residuals + 1e-300) / 4 + np.log(stretches) @ weights)

    centre = min([centre, *spiral(30).T], key=mismatch)
    turns = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    for step in 0.4 * 0.6 ** np.arange(steps):
        ring = np.array([step * np.cos(turns), step * np.sin(turns), np.ones(6)])
        centre = min([centre, *from_normals(local_axes(centre).T @ ring).T], key=mismatch)
    return Azimuthal(*map(float, centre))


def charts_for(coordinates: Floats, weights: Floats, positions: Floats) -> list[Azimuthal]:
    """Azimuthal maps that a layout of places may be corrected from, the most promising first.

    The closest one may stretch a cluster beside its tear, or turn one, more than a network can
    undo. The one centred half way between the layout's two ends may not.
    """
    closest = closest_azimuthal(coordinates, weights, positions)
    first = np.argmax(squared_lengths(positions - (positions @ weights)[:, None]))
    second = np.argmax(squared_lengths(positions - positions[:, [first]]))
    middle = Azimuthal(*midpoint(coordinates[:, first], coordinates[:, second]))
    if _near_the_tear(middle, coordinates).any() or not is_wide(coordinates, coordinates[:, first]):
        return [closest]
    return (
        [middle] if _near_the_tear(closest, coordinates) @ weights > _STRAYS else [closest, middle]
    )


def _near_the_tear(chart: Azimuthal, coordinates: Floats) -> Bools:
    return np.hypot(*chart.forward(coordinates)) > _NEAR_THE_TEAR * chart.radius


def is_wide(coordinates: Floats, centre: Floats) -> bool:
    """Whether the places reach past the centre's hemisphere."""
    return bool(np.min(normals(centre) @ normals(coordinates)) < 0)
