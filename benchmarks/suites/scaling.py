"""Exact MDS beside scikit-learn's, and the other objectives and spaces beside their records."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from benchmarks.harness import WORK, Row, faster, measure, memory, mlpmds, once, peer, within
from benchmarks.inputs import even_globe, some_places

TITLE = "Exact MDS, objectives and features"
OUT, MODEL = WORK / "scaling.parquet", WORK / "scaling.npz"
SKLEARN = "scikit-learn's `MDS`"


def mds(rows: int, *flags: str) -> list[str]:
    return mlpmds("mds", some_places(rows), "-o", OUT, "--json", *flags)


def exact_rows() -> Iterator[Row]:
    once(mds(10_693))  # compiles the kernel
    for rows, at_least in (100, None), (3000, None), (10_693, 50):
        job = f"`mds --metric haversine`, {rows:,} places"
        theirs = once(peer("sklearn_mds", some_places(rows)))
        (ours,) = measure(mds(rows, "--metric", "haversine"), repeats=3)
        yield faster(job, SKLEARN, ours, theirs, at_least)
    ratio = json.loads(ours.stdout)["stress"] / float(theirs.stdout)
    yield Row(job, SKLEARN, f"{ratio:.4f}x the stress", "at most 1x", ratio <= 1)
    for flags in (
        *("--metric geodesic", "--metric euclidean", "--solver smacof", "--solver classical"),
        *("--objective sammon", "--objective log"),
    ):
        ours = once(mds(10_693, *flags.split()))
        yield faster(f"`mds {flags}`, 10,693 places", f"{SKLEARN}, as above", ours, theirs)
    ours = once(mds(66_863))
    yield within("`mds`, 66,863 places", f"{SKLEARN} on 10,693", ours, theirs, at_most=0.25)
    yield memory("`mds`, 66,863 places", ours, under_mb=1000)


def log_row() -> Row:
    once(mlpmds("run", even_globe(20_000), "--objective", "log", "-o", OUT, "--save-model", MODEL))
    once(mlpmds("project", even_globe(200_000, seed=1), "--model", MODEL, "-o", OUT))
    scored = once(mlpmds("eval", OUT, "--pairs", 4_000_000, "--json"))
    error = json.loads(scored.stdout)["rms_log_error"]
    job = "`run --objective log`, a generated even globe, scored on fresh points"
    return Row(
        job, "the record, 0.341", f"RMS log error {error:.4f}", "at most 0.342", error <= 0.342
    )


def digits_rows() -> Iterator[Row]:
    digits = np.random.default_rng(0).permutation(load_digits().data)
    seen, unseen, names = digits[:1400], digits[1400:], [f"p{index}" for index in range(64)]
    paths = WORK / "digits-seen.parquet", WORK / "digits-unseen.parquet"
    for path, rows in zip(paths, (seen, unseen), strict=True):
        pq.write_table(pa.table(dict(zip(names, rows.T, strict=True))), path)

    def error(layout: np.ndarray) -> float:
        return np.sqrt(np.mean((pdist(layout) - pdist(unseen)) ** 2))

    def learned(command: str) -> float:
        once(
            mlpmds(
                command, paths[0], "--features", ",".join(names), "-o", OUT, "--save-model", MODEL
            )
        )
        once(mlpmds("project", paths[1], "--model", MODEL, "-o", OUT))
        return error(np.transpose(pq.read_table(OUT, columns=["map_x", "map_y"]).columns))

    ours, job = learned("run"), "`run --features`, digits not trained on"
    rivals = {"PCA": error(PCA(2).fit(seen).transform(unseen)), "`lmds`": learned("lmds")}
    for name, theirs in rivals.items():
        yield Row(job, name, f"{ours / theirs:.2f}x the RMS error", "under 1x", ours < theirs)


def rows() -> Iterator[Row]:
    yield from exact_rows()
    yield log_row()
    yield from digits_rows()
