"""A triangle mesh that follows a model, for programs that cannot run a network.

The mesh lies over a spherical azimuthal equidistant map that PROJ knows, torn at the same point
as the model's own chart. It covers the whole Earth: finely in the domain, loosely elsewhere.
"""

from typing import NamedTuple

import numpy as np
from pyproj import Proj
from scipy.spatial import KDTree

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.earth.coordinates import MEAN_RADIUS
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.model.bases import AzimuthalBase
from mlpmds_cli.model.projection import Placing

# PROJ refuses a mesh file over 100 MB, which is a little more than this many.
MOST_TRIANGLES = 1_500_000
_RIM = np.pi * MEAN_RADIUS * (1 - 1e-6)
# Outside the domain the mesh may be off by this share of the distance to the domain.
_LOOSE = 1e-3
# Where a triangle is compared with the model: the middle of each side, and its centre.
_PROBES = np.array([[3, 3, 0], [0, 3, 3], [3, 0, 3], [2, 2, 2]]) / 6


class Mesh(NamedTuple):
    """(2, v) vertices on the `base` map and on the model's, and (3, t) triangles.

    `folded` counts the triangles in the domain that the model turns over.
    """

    base: str
    source: Floats
    target: Floats
    triangles: Ints
    folded: int


class Mesher:
    """Splits right triangles across their longest side until they follow the model."""

    def __init__(self, base: AzimuthalBase, forward: Placing, inverse: Placing) -> None:
        chart, domain, rim = base.chart, base.domain, base.rim
        tear = chart.inverse(np.array([[0.0], [rim]]))[:, 0]
        self.base, self.forward, self._inverse, self._cell = base, forward, inverse, domain.cell
        self._azimuthal = (
            f"+proj=aeqd +lat_0={-tear[0]:.12f} +lon_0={chart.longitude:.12f} +R={MEAN_RADIUS:.3f}"
        )
        self._proj = Proj(self._azimuthal)
        latitudes, longitudes = chart.inverse(domain.lattice(1, 0.999 * rim))
        self._domain = KDTree(np.transpose(self._proj(longitudes, latitudes)))

    def build(self, tolerance: float) -> Mesh:
        """A mesh that is within `tolerance` metres of the model wherever it was probed."""
        source = 1.001 * _RIM * np.array([[-1.0, 1, 1, -1], [-1, -1, 1, 1]])
        target = self._map(source)
        # A triangle's first corner is its right angle, and the corners run anticlockwise.
        triangles, settled = np.array([[1, 3], [2, 0], [0, 2]]), np.zeros(2, bool)
        while not settled.all():
            open_ = triangles[:, ~settled]
            settled[~settled] = self._good(source[:, open_], target[:, open_], tolerance)
            triangles, settled, (first, second) = _bisect(triangles, settled, source.shape[1])
            middles = (source[:, first] + source[:, second]) / 2
            source, target = np.hstack([source, middles]), np.hstack([target, self._map(middles)])
            if triangles.shape[1] > MOST_TRIANGLES:
                raise MlpmdsError(
                    f"a mesh that close needs over {MOST_TRIANGLES:,} triangles, more than PROJ "
                    "loads; give a larger `tolerance`, or use a default model, which is smooth"
                )
        return self._trimmed(source, target, triangles)

    def _map(self, source: Floats) -> Floats:
        """The model's positions. Past the rim, where the Earth ends, they carry straight on."""
        radii = np.hypot(*source)
        beyond = radii > _RIM
        positions = self._project(source * (_RIM / np.maximum(radii, _RIM)))
        if beyond.any():
            mirrored = source[:, beyond] * (2 * _RIM / radii[beyond] - 1)
            positions[:, beyond] = 2 * positions[:, beyond] - self._project(mirrored)
        return positions

    def _project(self, source: Floats) -> Floats:
        return self.forward(self._degrees(source))[0]

    def _degrees(self, source: Floats) -> Floats:
        return np.array(self._proj(source[0], source[1], inverse=True))[::-1]

    def _remoteness(self, corners: Floats) -> tuple[Floats, Floats, Bools]:
        """Of (2, 3, t) triangles: the least distance to the domain, the radius, and if on Earth."""
        centres = corners[:, 1:].mean(axis=1)
        radii = np.hypot(*(corners[:, 0] - centres))
        gaps = np.maximum(self._domain.query(centres.T)[0] - radii - 1.5 * self._cell, 0)
        return gaps, radii, np.hypot(*centres) - radii < _RIM

    def _good(self, source: Floats, target: Floats, tolerance: float) -> Bools:
        gaps, radii, on_earth = self._remoteness(source)
        probes = (_PROBES @ source).reshape(2, -1)
        errors = np.hypot(*(self._map(probes) - (_PROBES @ target).reshape(2, -1)))
        close = errors.reshape(len(_PROBES), -1).max(axis=0) <= np.maximum(tolerance, _LOOSE * gaps)
        # A few probes prove little about a large triangle.
        small = radii <= np.maximum(4 * self._cell, gaps)
        # A triangle that is turned over is too coarse, unless the model itself folds there.
        upright = (_areas(target) > 0) | (radii < np.maximum(self._cell, gaps) / 16)
        turned = source[..., ~upright]
        centres = turned.mean(axis=1, keepdims=True)
        specks = self._map((centres + (turned - centres) / 8).reshape(2, -1))
        upright[~upright] = _areas(specks.reshape(turned.shape)) < 0
        return ~on_earth | (close & small & upright) | (radii < gaps / 50)

    def _trimmed(self, source: Floats, target: Floats, triangles: Ints) -> Mesh:
        """Without the triangles off the Earth, and those outside the domain that cover part of it.

        PROJ takes any triangle that holds a position, so an overlap would spoil its inverse.
        """
        triangles = triangles[:, self._remoteness(source[:, triangles])[2]]
        outside = self._remoteness(source[:, triangles])[0] > 0
        flipped = _areas(target[:, triangles]) <= 0
        centres = source[:, triangles[:, flipped]].mean(axis=1)
        _, folded = self.forward(self._degrees(centres[:, np.hypot(*centres) < _RIM]))
        covers = np.zeros(len(outside), bool)
        if not folded.any():  # else no trimming can save the inverse
            probes = (_PROBES @ target[:, triangles[:, outside & ~flipped]]).reshape(2, -1)
            inside = self._inverse(probes)[1]
            covers[outside & ~flipped] = inside.reshape(len(_PROBES), -1).any(axis=0)
        used, kept = np.unique(triangles[:, ~(covers | (flipped & outside))], return_inverse=True)
        return Mesh(self._azimuthal, source[:, used], target[:, used], kept, int(folded.sum()))


def _areas(corners: Floats) -> Floats:
    (ax, bx), (ay, by) = corners[:, 1:] - corners[:, :1]
    return ax * by - ay * bx


def _bisect(triangles: Ints, settled: Bools, vertices: int) -> tuple[Ints, Bools, Ints]:
    """Split the unsettled triangles, and as many others as keeps the mesh free of cracks.

    Gives the new triangles, which of them are still settled, and the (2, m) ends of each side
    whose middle is a new vertex; those are numbered from `vertices`.
    """

    def side(first: Ints, second: Ints) -> Ints:
        return np.minimum(first, second) * vertices + np.maximum(first, second)

    apex, left, right = triangles
    sides, own = np.unique(
        [side(left, right), side(apex, left), side(right, apex)], return_inverse=True
    )
    cut = np.zeros(len(sides), bool)
    wanted = ~settled
    # A triangle can be cut on a short side only after it is cut on its long one.
    while (wanted & ~cut[own[0]]).any():
        cut[own[0, wanted]] = True
        wanted = cut[own].max(axis=0)
    middles = np.where(cut, vertices + np.cumsum(cut) - 1, -1)[own]
    whole = middles[0] < 0
    pieces = [triangles[:, whole]]
    halves = _halves(triangles[:, ~whole], middles[0, ~whole])
    for half, middle in zip(halves, middles[1:, ~whole], strict=True):
        pieces += [half[:, middle < 0], *_halves(half[:, middle >= 0], middle[middle >= 0])]
    triangles = np.hstack(pieces)
    settled = np.arange(triangles.shape[1]) < np.count_nonzero(whole)
    return triangles, settled, np.array(np.divmod(sides[cut], vertices))


def _halves(triangles: Ints, middles: Ints) -> tuple[Ints, Ints]:
    apex, left, right = triangles
    return np.array([middles, apex, left]), np.array([middles, right, apex])
