"""How far one point cloud is from another. Clouds are (d, n)."""

from dataclasses import dataclass

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.orientation import fit_rigid
from mlpmds_cli.quality.truth import euclidean
from mlpmds_cli.results import optional

ALIGNMENTS = ("rigid", "similarity", "affine")
_MOST_CANDIDATES = 4096


@dataclass(frozen=True)
class CloudComparison:
    """A cloud after its best alignment with a reference, in the reference's unit."""

    alignment: str
    points: int
    unmatched_in_cloud: int
    unmatched_in_reference: int
    mean_distance: float
    median_distance: float
    max_distance: float
    chamfer_distance: float
    diameter: float
    mean_distance_over_diameter: float | None
    mirrored: bool
    transform: Floats
    determined: int | None = optional()
    mean_distance_of_determined: float | None = optional()


def align(cloud: Floats, reference: Floats, alignment: str = "rigid") -> Floats:
    """The (d + 1, d + 1) transform with the least mean distance between matching points.

    A rigid or similarity transform may mirror. The start is the least-squares fit, and weights of
    one over each distance then lower the mean itself at every step (Weiszfeld's method).
    """
    if alignment not in ALIGNMENTS:
        raise MlpmdsError(f"the alignment {alignment!r} is none of {', '.join(ALIGNMENTS)}")
    best: Floats = np.eye(len(cloud) + 1)
    weights: Floats = np.ones(cloud.shape[1])
    least = np.inf
    for _ in range(500):
        transform = _least_squares(cloud, reference, weights / weights.sum(), alignment)
        distances = euclidean(transformed(transform, cloud), reference)
        if (mean := float(distances.mean())) > least * (1 - 1e-10):
            break
        best, least = transform, mean
        if mean == 0:
            break
        weights = mean / np.maximum(distances, 1e-9 * mean)
    return best


def _least_squares(cloud: Floats, reference: Floats, shares: Floats, alignment: str) -> Floats:
    centre, goal = cloud @ shares, reference @ shares
    source, target = cloud - centre[:, None], reference - goal[:, None]
    if alignment == "affine":
        roots = np.sqrt(shares)
        linear: Floats = np.linalg.lstsq((source * roots).T, (target * roots).T)[0].T
    else:
        linear = fit_rigid(source, target, shares, mirror=True)[0]
    if alignment == "similarity" and (spread := np.vdot(source * shares, source)) > 0:
        linear = linear * np.vdot(linear @ source * shares, target) / spread
    transform = np.eye(len(cloud) + 1)
    transform[:-1, :-1], transform[:-1, -1] = linear, goal - linear @ centre
    return transform


def transformed(transform: Floats, cloud: Floats) -> Floats:
    return transform[:-1, :-1] @ cloud + transform[:-1, -1:]


def in_same_order(cloud: Floats, reference: Floats, alignment: str) -> bool:
    """Whether row i of each is the same point, as far as their shapes tell.

    Shuffled rows leave points about as far from their partners as from the centre. A few rows
    out of order stand out from the rest, and lie beside one another's partners.
    """
    from scipy.spatial import KDTree

    transform = align(cloud, reference, "affine" if alignment == "affine" else "similarity")
    moved = transformed(transform, cloud)
    distances = euclidean(moved, reference)
    radius = euclidean(reference, reference.mean(axis=1, keepdims=True)).mean()
    if distances.mean() > radius / 4:
        return False
    far = distances > 5 * np.median(distances) + 1e-6 * radius
    if not far.any():
        return True
    nearest = KDTree(reference[:, far].T).query(moved[:, far].T)[0]
    return bool(nearest.mean() > distances[far].mean() / 3)


def chamfer_distance(cloud: Floats, reference: Floats) -> float:
    """The distance to the nearest point of the other cloud: the mean of the two clouds' means."""
    from scipy.spatial import KDTree

    there = KDTree(reference.T).query(cloud.T)[0].mean()
    back = KDTree(cloud.T).query(reference.T)[0].mean()
    return float(there + back) / 2


def diameter(cloud: Floats) -> float:
    """The largest distance in the cloud; a little short for a large one that is nearly a ball."""
    centred = cloud - (cloud.min(axis=1, keepdims=True) + cloud.max(axis=1, keepdims=True)) / 2
    radii = np.linalg.norm(centred, axis=0)
    known = euclidean(centred, centred[:, [radii.argmax()]]).max()
    # Only points far from the middle can be further apart than a pair that is known.
    outer = np.argsort(-radii)[: np.count_nonzero(radii + radii.max() >= known)]
    ends, squares = centred[:, outer], np.square(radii[outer])
    step = max(1, 2**20 // max(len(outer), 1))
    for start in range(0, min(len(outer), _MOST_CANDIDATES, 2**28 // max(len(outer), 1)), step):
        rows = slice(start, start + step)
        gaps = squares[rows, None] + squares - 2 * ends[:, rows].T @ ends
        known = max(known, np.sqrt(gaps.max().clip(0)))
    return float(known)
