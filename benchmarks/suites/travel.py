"""Measured distances, all generated: travel times beside scikit-learn, and sensors' ranges."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree

from benchmarks.harness import WORK, Row, faster, measure, memory, mlpmds, once, peer
from benchmarks.inputs import cached, columns
from data_samples.travel.generate import Town

TITLE = "Measured distances"
OURS, THEIRS, RANGES = (WORK / f"travel-{name}.parquet" for name in ("a", "b", "ranges"))
JUNCTIONS = 20_000


def town_files(rows: int) -> list[Path]:
    """Addresses at and near the junctions, the routes among 1,000, and those among 500 others."""
    town, random = Town(JUNCTIONS), np.random.default_rng(0)

    def addresses() -> pa.Table:
        near = town.km[random.integers(JUNCTIONS, size=rows - JUNCTIONS)]
        return town.addresses(np.vstack([town.km, near + random.normal(0, 0.03, near.shape)]))

    tables = {
        f"town-{rows}": addresses,
        "town-routes": lambda: town.routes(np.arange(1000)),
        "town-other-routes": lambda: town.routes(np.arange(1000, 1500)),
    }
    return [
        cached(f"{name}.parquet", lambda path, make=make: pq.write_table(make(), path))
        for name, make in tables.items()
    ]


def town_rows(rows: int = 4_700_000) -> Iterator[Row]:
    addresses, routes, others = town_files(rows)
    job = f"`run --distances --dim 8`, a million routes, {rows / 1e6:g}M addresses"
    command = mlpmds("run", addresses, "--distances", routes, "--dim", 8, "-o", OURS)
    once(command)  # compiles
    (ours,), theirs = (
        measure(command, repeats=3),
        once(peer("sklearn_travel", addresses, routes, 8, THEIRS)),
    )
    yield faster(job, "scikit-learn's `MDS` and `MLPRegressor`", ours, theirs, 5)
    yield memory(job, ours, 1000)
    first, second = (
        json.loads(once(mlpmds("eval", path, "--distances", others, "--json")).stdout)
        for path in (OURS, THEIRS)
    )
    error, job = first["relative_error"], "its mean relative error between unseen places"
    rivals = {
        "scikit-learn": second["relative_error"],
        "straight lines times their best factor": first["straight_relative_error"],
    }
    for name, other in rivals.items():
        yield Row(job, name, f"{error:.1%}, against {other:.1%}", "lower", error < other)


def sensor_row() -> Row:
    sensors = np.random.default_rng(0).random((250, 2))
    first, second = KDTree(sensors).query_pairs(0.16, output_type="ndarray").T.copy()
    ranges = np.linalg.norm(sensors[first] - sensors[second], axis=1)
    pq.write_table(pa.table({"from": first, "to": second, "range": ranges}), RANGES)
    once(mlpmds("mds", RANGES, "--precomputed", "-o", OURS))
    found, true = columns(OURS, "map_x", "map_y").T, sensors - sensors.mean(axis=0)
    largest = np.linalg.norm(found @ orthogonal_procrustes(found, true)[0] - true, axis=1).max()
    job = f"`mds --precomputed`, 250 sensors with their {len(ranges):,} near, exact ranges"
    measured = f"at most {largest:.1g} of the width apart"
    return Row(job, "the true places", measured, "within 1e-4", largest < 1e-4)


def rows() -> Iterator[Row]:
    WORK.mkdir(parents=True, exist_ok=True)
    yield from town_rows()
    yield sensor_row()
