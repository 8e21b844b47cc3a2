"""Multi-perspective embedding of generated views, against the dense objective under SciPy."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.distance import pdist, squareform

from benchmarks.harness import WORK, Row, faster, measure, memory, mlpmds, once, peer
from benchmarks.inputs import cached
from mlpmds_cli.mpse.keypoints import embed_keypoints
from mlpmds_cli.mpse.settings import SimulationSettings
from mlpmds_cli.mpse.simulation import simulate_views
from mlpmds_cli.quality.cloud import align, diameter, transformed
from mlpmds_cli.quality.truth import euclidean
from mlpmds_cli.settings import Destination
from mlpmds_cli.stages.evaluate.compare_clouds import compare_clouds
from mlpmds_cli.stages.simulate import simulate

TITLE = "Multi-perspective embedding (generated views; errors are shares of the diameter)"
PEER = "dense stress, SciPy L-BFGS, 3 starts"
OURS, THEIRS = WORK / "cloud.parquet", WORK / "peer-cloud.csv"


def rows() -> Iterator[Row]:
    yield from _against_peer(512, seen_by=3, repeats=3)
    yield from _against_peer(2048, seen_by=4, repeats=1)
    yield from _matrices()
    yield _noise_free()
    yield from _hard_cases()
    yield from _photographs()
    yield from _large()


def _lumpy_shell(count: int, seed: int = 0) -> np.ndarray:
    """A generated closed surface of diameter 1."""
    random = np.random.default_rng(seed)
    points = random.standard_normal((3, count))
    points /= np.linalg.norm(points, axis=0)
    bumps = 1 + 0.3 * np.sin(random.normal(0, 3, 3) @ points)
    points *= bumps * random.uniform(0.4, 1, (3, 1))
    return points / diameter(points)


def _case(count: int, suffix: str = "csv", **settings):
    """The paths of a true cloud and of views of it."""
    truth = cached(
        f"shell-{count}.parquet",
        lambda path: pq.write_table(
            pa.table(dict(zip("xyz", _lumpy_shell(count), strict=True))), path
        ),
    )
    name = "-".join(f"{key}{value}" for key, value in settings.items())
    chosen = SimulationSettings(noise=0.005, **settings)
    return truth, cached(
        f"views-{count}-{name}.{suffix}",
        lambda path: simulate(truth, Destination(path), settings=chosen),
    )


def _stress_row(job: str, ours, theirs) -> Row:
    own, other = (json.loads(each.stdout)["stress"] for each in (ours, theirs))
    return Row(job, PEER, f"stress {own:.4f}, {other:.4f}", "at most 1.02x", own <= 1.02 * other)


def _against_peer(count: int, seen_by: int, repeats: int) -> Iterator[Row]:
    truth, views = _case(count, seen_by=seen_by)
    job = f"`mpse`, {count:,} points, each in {seen_by} of 5 views"
    command = mlpmds("mpse", views, "-o", OURS, "--json")
    once(command)  # compiles
    ours, theirs = measure(command, peer("mpse_dense", THEIRS, views), repeats=repeats)
    yield faster(job, PEER, ours, theirs, at_least=2)
    yield _stress_row(job, ours, theirs)
    own, other = (compare_clouds(cloud, truth).mean_distance for cloud in (OURS, THEIRS))
    yield Row(job, PEER, f"mean error {own:.4f}, {other:.4f}", "at most 1.02x", own <= 1.02 * other)


def _matrices() -> Iterator[Row]:
    """Three two-dimensional readings of five features, which no 3D cloud fits."""
    random = np.random.default_rng(0)
    features = random.standard_normal((250, 5)) * [1, 1, 1, 0.4, 0.4]
    matrices = [squareform(pdist(features @ random.standard_normal((5, 2)))) for _ in range(3)]
    files = [
        cached(f"dissimilarity-{view}.npy", lambda path, matrix=matrix: np.save(path, matrix))
        for view, matrix in enumerate(matrices)
    ]
    job = "`mpse`, three matrices of 250 points"
    ours, theirs = measure(
        mlpmds("mpse", *files, "-o", OURS, "--json"), peer("mpse_dense", THEIRS, *files), repeats=3
    )
    yield faster(job, PEER, ours, theirs, at_least=2)
    yield _stress_row(job, ours, theirs)


def _noise_free() -> Row:
    worst = 0.0
    for seed in range(100):
        cloud = _lumpy_shell(200, seed)
        views = simulate_views(cloud, SimulationSettings(seen_by=3), seed=seed)
        for projections in (None, views.projections):
            found = embed_keypoints(views.view, views.point, views.image, projections).cloud
            moved = transformed(align(found, cloud), found)
            worst = max(worst, euclidean(moved, cloud).mean())
    job = "noise-free views of 100 shapes, fixed and variable"
    return Row(job, "the truth", f"worst mean error {worst:.0e}", "under 1e-8", worst < 1e-8)


def _hard_cases() -> Iterator[Row]:
    truth, views = _case(512, seen_by=4, wrong=0.1)
    once(mlpmds("mpse", views, "-o", OURS))
    score = compare_clouds(OURS, truth)
    median, mean = score.median_distance, score.mean_distance
    measured, met = f"median error {median:.4f}, mean {mean:.4f}", median <= 0.008 and mean <= 0.02
    yield Row("`mpse`, 10% wrong matches", "the truth", measured, "at most 0.008 and 0.02", met)

    truth, views = _case(512, seen_by=4, zoom=0.2)
    once(mlpmds("mpse", views, "-o", OURS, "--fit-scales"))
    mean = compare_clouds(OURS, truth, "similarity").mean_distance
    job, against = "`mpse --fit-scales`, zoom of up to 20%", "the truth, at its best scale"
    yield Row(job, against, f"mean error {mean:.4f}", "at most 0.007", mean <= 0.007)


def _photographs() -> Iterator[Row]:
    for what, settings in {
        "a wide lens": {"distance": 1},
        "a long lens": {"distance": 6},
        "5% wrong matches": {"distance": 1.5, "wrong": 0.05},
    }.items():
        truth, views = _case(512, views=8, seen_by=5, **settings)
        run = once(mlpmds("mpse", views, "-o", OURS))
        own = compare_clouds(OURS, truth, "similarity").mean_distance
        once(mlpmds("mpse", views, "-o", OURS, "--plain"))
        plain = compare_clouds(OURS, truth, "similarity").mean_distance
        measured = f"mean error {own:.4f} in {run.seconds:.1f} s, {plain:.4f}"
        yield Row(
            f"`mpse`, 8 photographs, {what}", "`--plain`", measured, "at most 0.007", own <= 0.007
        )


def _large() -> Iterator[Row]:
    truth, views = _case(100_000, "parquet", views=10)
    job = "`mpse`, 100,000 points, each in all of 10 views"
    run = once(mlpmds("mpse", views, "-o", OURS, "--json"))
    share = json.loads(run.stdout)["share_of_pairs_fitted"]
    mean = compare_clouds(OURS, truth).mean_distance
    yield memory(job, run, 1000)
    measured = f"mean error {mean:.4f} in {run.seconds:.1f} s, on {share:.2%} of the pairs"
    yield Row(job, "the truth", measured)
