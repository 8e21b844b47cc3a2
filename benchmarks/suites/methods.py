"""The paper's DBSCAN sample beside scikit-learn's, and Landmark MDS beside plain NumPy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.linalg import orthogonal_procrustes

from benchmarks.harness import WORK, Row, faster, measure, memory, mlpmds, once, peer
from benchmarks.inputs import PLACES, cached, columns, gazetteer
from mlpmds_cli.sampling.dbscan import cluster_places
from mlpmds_cli.settings import SampleSettings

TITLE = "DBSCAN and Landmark MDS"
OURS, THEIRS, MODEL, LABELS = (
    WORK / f"methods-{name}" for name in ("a.parquet", "b.parquet", "model.npz", "labels.npy")
)


def one_spot() -> Path:
    """50,000 generated fixes within 20 m of one spot."""

    def write(path: Path) -> None:
        north, east = np.random.default_rng(0).uniform(-1.2e-4, 1.2e-4, (2, 50_000))
        pq.write_table(pa.table({"latitude": 38 + north, "longitude": 23.7 + east}), path)

    return cached("one-spot.parquet", write)


def dbscan(points: Path, *options) -> list[str]:
    return mlpmds("sample", points, "-o", OURS, "--method", "dbscan", *options)


def dbscan_rows() -> Iterator[Row]:
    job, steps = "`sample --method dbscan`, 234,908 places", SampleSettings.eps_km
    once(dbscan(PLACES))  # compiles
    timings = measure(dbscan(PLACES), peer("dbscan", PLACES, LABELS, *steps), repeats=1)
    yield faster(f"{job}, eps 7 to 14 km", "scikit-learn at each eps", *timings, 5)
    single = dbscan(PLACES, "--eps-km", 14), peer("dbscan", PLACES, LABELS, 14)
    yield faster(f"{job}, eps 14 km", "scikit-learn", *measure(*single, repeats=3), 5)

    ours, theirs = cluster_places(columns(PLACES, "latitude", "longitude"), 14), np.load(LABELS)
    counts = ours.max() + 1, theirs.max() + 1, np.unique([ours, theirs], axis=1).shape[1]
    same = len(set(counts)) == 1
    measured = f"{counts[0]:,} clusters, {'the same' if same else 'not the same'}"
    yield Row(f"{job}, eps 14 km", "scikit-learn's labels", measured, "the same clusters", same)

    large = once(dbscan(gazetteer()))
    yield memory(f"`sample --method dbscan`, 4.7M rows ({large.seconds:.1f} s)", large, 2000)
    crowd = once(dbscan(one_spot(), "--eps-km", 0.05))
    yield memory(f"the same, 50,000 fixes on one spot ({crowd.seconds:.1f} s)", crowd, 2000)


def lmds_rows() -> Iterator[Row]:
    def lmds(points: Path, *options) -> list[str]:
        return mlpmds("lmds", points, "-o", OURS, "--landmarks", 3000, *options)

    job = "`lmds --metric haversine`, 3,000 landmarks, 4.7M rows"
    for metric in "geodesic", "haversine":
        once(lmds(PLACES, "--metric", metric))  # compiles
    geodesic = once(lmds(gazetteer()))
    ours = once(lmds(gazetteer(), "--metric", "haversine", "--save-model", MODEL))
    theirs = once(peer("landmark_mds", gazetteer(), MODEL, THEIRS))
    yield faster(job, "chunked float64 NumPy", ours, theirs, 5)
    yield faster("the same with geodesics", "NumPy on the sphere", geodesic, theirs)
    yield memory(job, ours, 1000)

    first, second = (columns(path, "map_x", "map_y").T for path in (OURS, THEIRS))
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    largest = np.linalg.norm(first @ orthogonal_procrustes(first, second)[0] - second, axis=1).max()
    measured, close = f"at most {largest:.2g} m apart", largest < 1e-6 * np.ptp(first)
    yield Row(job, "NumPy's map, moved rigidly", measured, "within 1e-6 of the width", close)


def rows() -> Iterator[Row]:
    WORK.mkdir(parents=True, exist_ok=True)
    yield from dbscan_rows()
    yield from lmds_rows()
