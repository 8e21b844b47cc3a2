"""How far one map is from another of the same rows: the MLP-MDS paper's RMSE-D and RMSE-DM."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, row_blocks
from mlpmds_cli.mds.orientation import fit_rigid
from mlpmds_cli.quality.figures import rms, rmse_interval
from mlpmds_cli.quality.pairs import choose_pairs, row_errors
from mlpmds_cli.quality.rows import WeightedRows
from mlpmds_cli.quality.truth import EuclideanTruth, pair_distances
from mlpmds_cli.threads import ordered_map

# Distances on two flat maps are cheap, so every pair is used up to here.
EXACT_ROWS = 25_000
_TILE_COLUMNS = 256


class MapComparison(NamedTuple):
    """RMS differences of positions after the best rigid move (D), and of distances (DM)."""

    rows: int
    rmse_d_m: float
    rmse_dm_m: float
    rmse_dm_interval_m: list[float]
    all_pairs: bool
    mirrored: bool


def compare_maps(
    positions: Floats, reference: Floats, pairs: int | None, seed: int, jobs: int | None = None
) -> MapComparison:
    """Two (dim, n) maps, unweighted. Past `EXACT_ROWS` rows, RMSE-DM is estimated on `pairs`."""
    count, dim = positions.shape[1], max(len(positions), len(reference))
    source, target = (_padded(points, dim) for points in (positions, reference))
    linear, offset = fit_rigid(source, target, mirror=True)
    squares = sum(
        np.sum((linear @ source[:, block] + offset - target[:, block]) ** 2)
        for block in row_blocks(count)
    )
    if count <= EXACT_ROWS:
        rmse = _exact_rmse(positions, reference, jobs)
        interval = [rmse, rmse]
    else:
        truth, rows = EuclideanTruth(reference, jobs), WeightedRows(np.ones(count))
        random = np.random.default_rng(seed)
        drawn = choose_pairs(truth, rows, row_errors(truth, positions, rows, random), pairs, random)
        mapped = pair_distances(positions, drawn.first, drawn.second, jobs)
        rmse, interval = rms(mapped - drawn.true, drawn.weights), rmse_interval(drawn, mapped)
    mirrored = bool(dim > 1 and len(positions) == len(reference) and np.linalg.det(linear) < 0)
    rmse_d = float(np.sqrt(squares / count))
    return MapComparison(count, rmse_d, rmse, interval, interval[0] == interval[1], mirrored)


def _padded(points: Floats, dim: int) -> Floats:
    return points if len(points) == dim else np.pad(points, ((0, dim - len(points)), (0, 0)))


def _exact_rmse(positions: Floats, reference: Floats, jobs: int | None) -> float:
    from scipy.spatial.distance import cdist, pdist

    ours, theirs = np.ascontiguousarray(positions.T), np.ascontiguousarray(reference.T)
    tiles = row_blocks(len(ours), _TILE_COLUMNS)

    def band_total(index: int) -> float:
        rows = tiles[index]
        total = np.sum((pdist(ours[rows]) - pdist(theirs[rows])) ** 2)
        for columns in tiles[:index]:
            gaps = cdist(ours[rows], ours[columns])
            gaps -= cdist(theirs[rows], theirs[columns])
            total += np.vdot(gaps, gaps)
        return float(total)

    total = sum(ordered_map(band_total, range(len(tiles)), jobs))
    return float(np.sqrt(total / (len(ours) * (len(ours) - 1) / 2)))
