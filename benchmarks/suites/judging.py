"""`eval` and `plot`, on maps of the real places and of the generated gazetteer."""

import json
from collections.abc import Iterator

from benchmarks.harness import WORK, Row, faster, measure, memory, mlpmds, once, peer
from benchmarks.inputs import gazetteer, region, tenfold

TITLE = "Judging and drawing a map"

_SCRIPT = "pyproj and SciPy on as many pairs"


def rows() -> Iterator[Row]:
    large, small = WORK / "judged-gazetteer.parquet", WORK / "judged-usa.parquet"
    for points, path in (gazetteer(), large), (region("usa"), small):
        once(mlpmds("run", points, "-o", path))
    yield from _scoring(large, small)
    yield from _drawing(large)
    yield from _streaming()


def _scoring(large, small) -> Iterator[Row]:
    ours, theirs = measure(mlpmds("eval", large, "--json"), peer("geod_score", large), repeats=3)
    yield faster("`eval`, 4.7M rows", _SCRIPT, ours, theirs, at_least=3)
    yield memory("`eval`, 4.7M rows", ours, 600)
    summary = json.loads(ours.stdout)
    reach = summary["rmse_interval_m"][1] / summary["rmse_m"] - 1
    yield Row("`eval`, 4.7M rows", "95% interval of the RMS error", f"within {reach:.2%}")
    ours, theirs = measure(mlpmds("eval", small), peer("geod_score", small), repeats=3)
    yield faster("`eval`, 21,783 rows", _SCRIPT, ours, theirs)


def _drawing(large) -> Iterator[Row]:
    picture, job = WORK / "judged.png", "`plot` by continent, 4.7M rows"
    ours, plain, tuned = measure(
        mlpmds("plot", large, "--color", "continent", "-o", picture),
        peer("scatter", large, picture, "plain"),
        peer("scatter", large, picture, "tuned"),
        repeats=3,
    )
    coloured = once(peer("scatter", large, picture, "coloured"))
    yield faster(job, "matplotlib's scatter, a colour for each row", ours, coloured, at_least=5)
    yield faster(job, "matplotlib's scatter in one colour", ours, plain, at_least=5)
    yield faster(job, "matplotlib's scatter, tuned: edgeless dots, a call a continent", ours, tuned)
    yield memory(job, ours, 600)


def _streaming() -> Iterator[Row]:
    path = WORK / "judged-tenfold.parquet"
    once(mlpmds("run", tenfold(), "-o", path))
    for name, *output in ("eval",), ("plot", "-o", WORK / "judged.png"):
        for jobs in (), ("--jobs", "64"):
            job = f"`{' '.join([name, *jobs])}`, 47M rows"
            yield memory(job, once(mlpmds(name, path, *output, *jobs)), 600)
    path.unlink()
