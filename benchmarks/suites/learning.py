"""`run`, learning included, beside scripts that only project and the paper's recipe."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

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
from benchmarks.inputs import gazetteer, region, some_places, tenfold

TITLE = "Learning and projecting in one run"
OURS, THEIRS = WORK / "learning-a.parquet", WORK / "learning-b.parquet"
AEQD, POLARS = "read, pyproj aeqd, write", "Polars, spherical aeqd"


def run(points: Path) -> list[str]:
    return mlpmds("run", points, "-o", OURS)


def rows() -> Iterator[Row]:
    job = "`run`, 4.7M rows"
    peers = (peer(name, gazetteer(), THEIRS) for name in ("polars_aeqd", "aeqd"))
    ours, polars, aeqd = measure(run(gazetteer()), *peers)
    yield within(job, POLARS, ours, polars, at_most=1.2)
    yield faster(job, AEQD, ours, aeqd, at_least=3)
    recipe = once(peer("recipe", gazetteer(), THEIRS))
    yield faster(job, "the paper's recipe in scikit-learn", ours, recipe, at_least=15)
    yield memory(job, ours, under_mb=600)

    large, polars = measure(run(tenfold()), peer("polars_aeqd", tenfold(), THEIRS), repeats=3)
    yield faster("`run`, 47M rows", POLARS, large, polars, at_least=1.4)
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
