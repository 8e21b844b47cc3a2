"""`run`, learning included, beside scripts that only project and the paper's recipe."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness import (
    WORK,
    Row,
    faster,
    measure,
    memory,
    mlpmds,
    once,
    peer,
    python,
    within,
)
from benchmarks.inputs import (
    GAZETTEER_ROWS,
    cached,
    gazetteer,
    generate_gazetteer,
    region,
    some_places,
)

TITLE = "Learning and projecting in one run"
OURS, THEIRS = WORK / "learning-a.parquet", WORK / "learning-b.parquet"
AEQD = "read, pyproj aeqd, write"


def tenfold() -> Path:
    def write(path: Path) -> None:
        with pq.ParquetWriter(path, pq.read_schema(gazetteer())) as writer:
            for seed in range(10):
                writer.write_table(generate_gazetteer(GAZETTEER_ROWS, seed))

    return cached("gazetteer-tenfold.parquet", write)


def run(points: Path) -> list[str]:
    return mlpmds("run", points, "-o", OURS)


def rows() -> Iterator[Row]:
    job = "`run`, 4.7M rows"
    ours, aeqd = measure(run(gazetteer()), peer("aeqd", gazetteer(), THEIRS))
    yield faster(job, AEQD, ours, aeqd, at_least=3)
    recipe = once(peer("recipe", gazetteer(), THEIRS))
    yield faster(job, "the paper's recipe in scikit-learn", ours, recipe, at_least=15)
    yield memory(job, ours, under_mb=600)

    (large,) = measure(run(tenfold()), repeats=2)
    yield within("`run`, 47M rows", "4.7M rows", large, ours, at_most=11)
    ratio = large.peak_mb / ours.peak_mb
    yield Row(
        "`run`, 47M rows", "4.7M rows", f"{ratio:.2f}x the memory", "at most 1.25x", ratio <= 1.25
    )

    imports = "import sklearn.manifold"
    small = {"20,000 world places": some_places(20_000), "21,783 US places": region("usa")}
    for name, points in (small | {"100 world places": some_places(100)}).items():
        ours, limit = measure(run(points), python("-c", imports))
        yield within(f"`run`, {name}", f"`{imports}`", ours, limit, at_most=1.5)
    with tempfile.TemporaryDirectory() as empty:
        command = ["/usr/bin/env", f"NUMBA_CACHE_DIR={empty}", *run(some_places(20_000))]
        first, later = once(command), once(command)
    yield within("the first `run`, with no kernel compiled", "a later one", first, later, at_most=3)
