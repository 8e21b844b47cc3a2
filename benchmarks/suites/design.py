"""Designed CRSs beside the standard and registered ones, and the time that designing takes."""

import json
from collections.abc import Iterator

import numpy as np
import shapely
from pyproj import CRS, Geod, Transformer

from benchmarks.harness import ROOT, WORK, Row, measure, mlpmds, once, within
from benchmarks.inputs import columns, gazetteer, region, some_places

TITLE = "Designing a CRS"
REGIONS = ROOT / "data_samples" / "regions.geojson"
GEOD = Geod(ellps="WGS84")
WKT, MODEL, MAP = WORK / "design.wkt", WORK / "design.npz", WORK / "design.parquet"
# The most worst scale error, in percent.
TARGETS = {
    "Japan": {"scale": 0.022, "angles": 0.029, "areas": 0.029},
    "New Zealand": {"scale": 0.011, "angles": 0.0145, "areas": 0.015},
}


def designed(*arguments) -> tuple[dict, Transformer]:
    summary = json.loads(once(mlpmds("design", *arguments, "-o", WKT, "--json")).stdout)
    return summary, Transformer.from_crs(4326, CRS(WKT.read_text()), always_xy=True)


def worst_percent(transformer: Transformer, shape) -> float:
    """From short geodesics at every vertex, and at random points inside."""
    trials = np.random.default_rng(0).uniform(shape.bounds[:2], shape.bounds[2:], (30_000, 2))
    points = np.vstack([shapely.get_coordinates(shape), trials[shapely.contains_xy(shape, trials)]])
    ones = np.ones(len(points))
    east, north, west, south = (
        np.array(transformer.transform(*GEOD.fwd(*points.T, azimuth * ones, 20 * ones)[:2]))
        for azimuth in (90, 0, 270, 180)
    )
    slopes = np.array([east - west, north - south]).T / 40
    return 100 * np.abs(np.linalg.svd(slopes, compute_uv=False) - 1).max()


def scale_rows() -> Iterator[Row]:
    for feature in json.loads(REGIONS.read_text())["features"]:
        name, shape = feature["properties"]["name"], shapely.geometry.shape(feature["geometry"])
        for keep, target in TARGETS[name].items():
            summary, transformer = designed(REGIONS, "--where", f"name={name}", "--keep", keep)
            rivals = summary["standard"], summary["registered"][0]
            against = "; ".join(f"{x['name']}, {100 * x['scale_error']:.3g}%" for x in rivals)
            worst = worst_percent(transformer, shape)
            job, measured = f"`design --keep {keep}`, {name}", f"worst scale error {worst:.4f}%"
            yield Row(job, against, measured, f"at most {target}%", worst <= target)


def distance_row(name: str) -> Row:
    points = region(name.lower())
    once(mlpmds("mds", points, "-o", MAP))
    places, best = np.split(columns(MAP, "longitude", "latitude", "map_x", "map_y"), 2)
    first, second = np.random.default_rng(0).integers(places.shape[1], size=(2, 2_000_000))
    true = GEOD.inv(*places[:, first], *places[:, second])[2]
    ours = np.array(designed(points, "--keep", "distances")[1].transform(*places))
    floor, error = (
        np.sqrt(np.mean((np.hypot(*(layout[:, first] - layout[:, second])) - true) ** 2))
        for layout in (best, ours)
    )
    job, ratio = f"`design --keep distances`, {name}", error / floor
    return Row(job, f"the floor, {floor:,.1f} m", f"{ratio:.4f}x", "at most 1.003x", ratio <= 1.003)


def rows() -> Iterator[Row]:
    yield from scale_rows()
    yield from map(distance_row, ("Greece", "Europe", "USA", "Americas"))
    ours, theirs = measure(
        mlpmds("design", REGIONS, "--where", "name=Japan", "-o", WKT),
        mlpmds("run", some_places(20_000), "-o", MAP),
    )
    yield within("`design`, Japan", "`run`, 20,000 world places", ours, theirs, 3)
    once(mlpmds("design", "--bbox", "-25,34,45,71", "--save-model", MODEL))
    once(mlpmds("run", region("europe"), "--save-model", learned := WORK / "design-learned.npz"))
    ours, theirs = measure(
        *(mlpmds("project", gazetteer(), "--model", each, "-o", MAP) for each in (MODEL, learned))
    )
    yield within("`project` with a designed model, generated rows", "a learned one", ours, theirs)
