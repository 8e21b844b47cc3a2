"""How far one map is from another of the same rows: the MLP-MDS paper's RMSE-D and RMSE-DM."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from mlpmds_cli.arrays import Floats, row_blocks
from mlpmds_cli.mds.procrustes import fit_rigid
from mlpmds_cli.quality.figures import rms, rmse_interval
from mlpmds_cli.quality.lottery import Lottery
from mlpmds_cli.quality.pairs import choose_pairs, row_errors
from mlpmds_cli.quality.spaces import Space
from mlpmds_cli.threads import ordered_map

# Distances on two flat maps are cheap, so every pair is used up to here.
EXACT_ROWS = 25_000
_TILE_COLUMNS = 256


def compare_maps(
    positions: Floats, reference: Floats, pairs: int | None, seed: int, jobs: int | None = None
) -> dict[str, Any]:
    """RMS differences of two (dim, n) maps, every row counting the same.

    `rmse_d_m` is of positions after the best rigid move, a mirror allowed; `rmse_dm_m` is of the
    distances between different rows, estimated on `pairs` pairs past `EXACT_ROWS` rows.
    """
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
        rmse, interval = _estimated_rmse(positions, Space(reference, jobs), pairs, seed)
    return {
        "rows": count,
        "rmse_d_m": float(np.sqrt(squares / count)),
        "rmse_dm_m": rmse,
        "rmse_dm_interval_m": interval,
        "all_pairs": interval[0] == interval[1],
        "mirrored": bool(dim > 1 and len(positions) == len(reference) and _mirrors(linear)),
    }


def _mirrors(linear: Floats) -> bool:
    return bool(np.linalg.det(linear) < 0)


def _padded(points: Floats, dim: int) -> Floats:
    return points if len(points) == dim else np.pad(points, ((0, dim - len(points)), (0, 0)))


def _exact_rmse(positions: Floats, reference: Floats, jobs: int | None) -> float:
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


def _estimated_rmse(
    positions: Floats, reference: Space, count: int | None, seed: int
) -> tuple[float, list[float]]:
    random = np.random.default_rng(seed)
    rows = Lottery(np.ones(positions.shape[1]))
    pairs = choose_pairs(
        reference, rows, row_errors(reference, positions, rows, random), count, random
    )
    mapped = Space(positions, reference.jobs).distances(pairs.first, pairs.second)
    return rms(mapped - pairs.true, pairs.weights), rmse_interval(pairs, mapped)
