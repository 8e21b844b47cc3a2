"""How far one map is from another of the same rows: the MLP-MDS paper's RMSE-D and RMSE-DM."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, row_blocks
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.orientation import fit_rigid
from mlpmds_cli.quality.drawing import WeightDraw, draw_by_error
from mlpmds_cli.quality.figures import rms, rmse_interval
from mlpmds_cli.quality.pairs import Anchors, choose_pairs
from mlpmds_cli.quality.rows import RowBatch, RowStream
from mlpmds_cli.quality.truth import EuclideanTruth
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
    stream: RowStream, pairs: int | None, seed: int, jobs: int | None = None
) -> MapComparison:
    """A map and its reference, unweighted, on the rows that both place.

    Past `EXACT_ROWS` rows, RMSE-DM is estimated on `pairs`.
    """

    def placed() -> Iterator[RowBatch]:
        for batch in stream():
            both = np.isfinite(batch.reference).all(axis=0)
            maps = batch.reference, batch.positions
            yield RowBatch.plain(*(each.compress(both, axis=1) for each in maps))

    draw, factors = WeightDraw(pairs, seed), list[Floats]()
    for batch in placed():
        draw.add(batch)
        columns = np.vstack([batch.weights, batch.positions, batch.coordinates]).T
        factors = [np.asarray(np.linalg.qr(np.vstack([*factors, columns]), mode="r"))]
    if (count := draw.seen) < 2:
        raise MlpmdsError("fewer than two rows have a position in both the map and the reference")
    rows = draw.rows(EuclideanTruth(draw.kept().coordinates, jobs), placed)
    if count <= EXACT_ROWS and not rows.stream:
        rmse = _exact_rmse(rows.positions, rows.truth.points, jobs)
        interval = [rmse, rmse]
    else:
        random = np.random.default_rng(seed)
        rows = draw_by_error(rows, random)
        errors = Anchors(rows, random).own_errors
        drawn = choose_pairs(rows.truth, rows.every, errors, pairs, random)
        mapped = rows.distances(drawn.first, drawn.second)
        rmse, interval = rms(mapped - drawn.true, drawn.weights), rmse_interval(drawn, mapped)
    squares, mirrored = _rigid_misfit(factors[0], len(rows.positions))
    rmse_d = float(np.sqrt(squares / count))
    return MapComparison(count, rmse_d, rmse, interval, interval[0] == interval[1], mirrored)


def _rigid_misfit(factor: Floats, dim: int) -> tuple[float, bool]:
    """The sum of squared gaps after the best rigid move, and whether that mirrors the map.

    `factor` is R in the QR decomposition of the columns [1, positions, reference]. Less its first
    row and column, it has the sums of products of the centred rows; so have its rows with their
    opposites, twice over, and those are centred.
    """
    ours, theirs = np.split(np.vstack([factor[1:, 1:], -factor[1:, 1:]]).T, [dim])
    source, target = (_padded(points, max(dim, len(theirs))) for points in (ours, theirs))
    linear, _ = fit_rigid(source, target, mirror=True)
    mirrored = bool(1 < dim == len(theirs) and np.linalg.det(linear) < 0)
    return float(np.sum((linear @ source - target) ** 2) / 2), mirrored


def _padded(points: Floats, dim: int) -> Floats:
    return points if len(points) == dim else np.pad(points, ((0, dim - len(points)), (0, 0)))


def _exact_rmse(positions: Floats, reference: Floats, jobs: int | None) -> float:
    # By its package, which another thread may be loading: to ask for the submodule would deadlock.
    from scipy.spatial import distance

    cdist, pdist = distance.cdist, distance.pdist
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
