"""Shapes, designs and travel times from Python: the whole program, and the call within it."""

from collections.abc import Iterator
from pathlib import Path

import geopandas
import numpy as np
import shapely

from benchmarks.harness import ROOT, WORK, Row, Timing, faster, measure, mlpmds, once, peer, within
from benchmarks.inputs import PLACES, cached, generate_gazetteer
from benchmarks.suites.travel import town_files

TITLE = "Shapes, designs and travel times from Python"
MODEL, OUT, CRS = (WORK / f"library-{name}" for name in ("model.npz", "out.parquet", "crs.wkt"))
COUNTRIES, TOWN = ROOT / "data_samples" / "countries.parquet", ROOT / "data_samples" / "travel"
EQUAL_EARTH = "+proj=eqearth +datum=WGS84"


def layer(name: str, count: int, shapes) -> Path:
    """GeoParquet of the generated `shapes(middles, random)`, whose x and y are a complex number."""

    def write(path: Path) -> None:
        places = generate_gazetteer(count, seed=1).to_pandas()
        middles = (places["longitude"].clip(-179, 179) + 1j * places["latitude"]).to_numpy()
        geometry = shapes(middles[:, None], np.random.default_rng(1))
        geopandas.GeoDataFrame(places[["name"]], geometry=geometry, crs=4326).to_parquet(path)

    return cached(f"layer-{name}-{count}.parquet", write)


def xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def points(middles, random):
    return shapely.points(xy(middles[:, 0]))


def fields(middles, random):
    """Twenty corners, about 300 m from the middle."""
    radii = random.uniform(2e-3, 4e-3, (len(middles), 20))
    return shapely.polygons(xy(middles + radii * np.exp(2j * np.pi * np.arange(20) / 20)))


def tracks(middles, random):
    """A thousand fixes, about 50 m apart."""
    headings = random.normal(0, 0.2, (len(middles), 1000)).cumsum(axis=1)
    return shapely.linestrings(xy(middles + (5e-4 * np.exp(1j * headings)).cumsum(axis=1)))


def program(*arguments) -> list[str]:
    return peer("in_python", *arguments)


def call_of(timing: Timing) -> Timing:
    return timing._replace(seconds=float(timing.stdout))


def geometry_rows() -> Iterator[Row]:
    once(mlpmds("run", PLACES, "--save-model", MODEL))
    layers = {
        "177 countries": COUNTRIES,
        "1M points": layer("points", 1_000_000, points),
        "100,000 fields": layer("fields", 100_000, fields),
        "2,000 tracks of 1,000 fixes": layer("tracks", 2000, tracks),
    }
    for name, path in layers.items():
        programs = program("transform_geometry", path, MODEL), program("to_crs", path, EQUAL_EARTH)
        timings = measure(*programs, repeats=3)
        yield within(f"`transform_geometry`, {name}", "GeoPandas' `to_crs`", *timings)
        yield within("the call alone", "the call alone", *map(call_of, timings))


def design_rows() -> Iterator[Row]:
    for name in "Belgium", "Indonesia":
        command = mlpmds("design", COUNTRIES, "--where", f"name={name}", "-o", CRS)
        ours, theirs = measure(program("design_crs", COUNTRIES, name), command, repeats=3)
        yield within(f"`design_crs`, {name}", "the command", ours, theirs)
        yield within("the call alone", "the command", call_of(ours), theirs)
    path, systems = layer("points", 1_000_000, points), (CRS.read_text(), "EPSG:32750")
    timings = measure(*(program("to_crs", path, each) for each in systems), repeats=3)
    yield within(
        "`to_crs` to that CRS, 1M points, the call alone", "to UTM", *map(call_of, timings)
    )


def travel_rows() -> Iterator[Row]:
    for name, count in ("20,000 addresses", 20_001), ("1M addresses", 1_000_000):
        arguments = *town_files(count)[:2], 8, OUT
        (ours,) = measure(program("travel_times", *arguments), repeats=3)
        theirs = once(peer("sklearn_travel", *arguments))
        job = f"`MLPMDS(dim=8)` on a million routes, {name}"
        yield faster(job, "scikit-learn's `MDS` and `MLPRegressor`", ours, theirs, at_least=2)


def rows() -> Iterator[Row]:
    yield from geometry_rows()
    yield from design_rows()
    yield from travel_rows()
