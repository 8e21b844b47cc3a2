"""The default map's error beside the floor and PROJ's, all scored on the same pairs."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyproj import Geod, Proj

from benchmarks.harness import WORK, Row, mlpmds, once
from benchmarks.inputs import PLACES, cached, even_globe, region
from mlpmds_cli import MLPMDS
from mlpmds_cli.design.tuning import tune_to_places

TITLE = "Accuracy"
PAIRS = 3_000_000
MODEL = WORK / "accuracy.npz"
GEOD = Geod(ellps="WGS84")
COUNTRIES = {
    "Chile (long and thin)": ["CL"],
    "Norway and Svalbard": ["NO", "SJ"],
    "the Arctic (Greenland, Iceland, Svalbard, Canada)": ["GL", "IS", "SJ", "CA"],
    "New Zealand, Fiji, Tonga and Samoa (antimeridian)": ["NZ", "FJ", "TO", "WS"],
    "the Netherlands and its Caribbean islands (strays)": ["NL", "AW", "CW", "BQ", "SX"],
}
ROTTERDAM_TO_SINGAPORE = [
    *((51.9, 4.0), (48.5, -5.5), (43.0, -9.7), (36.8, -9.2), (36.0, -5.5), (37.5, 11.0)),
    *((31.3, 32.3), (12.5, 43.5), (12.5, 52.0), (5.8, 80.5), (6.0, 95.0), (1.2, 103.8)),
]


def countries(codes: list[str]) -> Path:
    def write(path: Path) -> None:
        pq.write_table(pq.read_table(PLACES).filter(pc.field("country").isin(codes)), path)

    return cached(f"places-{'-'.join(codes)}.parquet", write)


def voyage() -> Path:
    """A generated track, drifting about the geodesics between waypoints."""

    def write(path: Path) -> None:
        legs = [GEOD.npts(*a[::-1], *b[::-1], 600) for a, b in pairwise(ROTTERDAM_TO_SINGAPORE)]
        track = np.vstack(legs)
        track += np.random.default_rng(0).normal(0, 0.002, track.shape).cumsum(axis=0)
        pq.write_table(pa.table({"longitude": track[:, 0], "latitude": track[:, 1]}), path)

    return cached("voyage.parquet", write)


def antipodes() -> Path:
    def write(path: Path) -> None:
        rows = np.random.default_rng(0).normal([[40, -4], [-40, 176]], 0.1, (1000, 2, 2))
        latitude, longitude = rows.reshape(-1, 2).T
        pq.write_table(pa.table({"latitude": latitude, "longitude": longitude}), path)

    return cached("antipodes.parquet", write)


def written(command: str, points: Path) -> np.ndarray:
    saving = ["--save-model", MODEL] if command == "run" else []
    once(mlpmds(command, points, "-o", WORK / "accuracy.parquet", *saving))
    return np.array(pq.read_table(WORK / "accuracy.parquet", columns=["map_x", "map_y"]).columns)


def compare(name: str, points: Path, target: float | None = 1.001) -> Row:
    latitude, longitude = np.array(pq.read_table(points, columns=["latitude", "longitude"]).columns)
    if len(latitude) ** 2 <= 2 * PAIRS:
        first, second = np.triu_indices(len(latitude), 1)
    else:
        first, second = np.random.default_rng(0).integers(len(latitude), size=(2, PAIRS))
    true = GEOD.inv(longitude[first], latitude[first], longitude[second], latitude[second])[2]

    def error(layout: np.ndarray, rescale: bool = False) -> float:
        on_map = np.hypot(*(layout[:, first] - layout[:, second]))
        scale = on_map @ true / (on_map @ on_map) if rescale else 1
        return np.sqrt(np.mean((scale * on_map - true) ** 2))

    north, east = np.radians([latitude, longitude])
    x, y = np.mean(np.cos(north) * [np.cos(east), np.sin(east)], axis=1)
    lat_0, lon_0 = np.degrees([np.arctan2(np.sin(north).mean(), np.hypot(x, y)), np.arctan2(y, x)])
    aeqd = Proj(proj="aeqd", ellps="WGS84", lat_0=lat_0, lon_0=lon_0)(longitude, latitude)
    places = np.array([latitude, longitude])
    floor = error(written("mds", points))
    ours, theirs = error(written("run", points)) / floor, error(np.array(aeqd), True) / floor
    tuned = error(tune_to_places(places, np.ones(len(latitude))).forward(places), True) / floor
    least = MLPMDS.load(MODEL, "latlon").distortion(np.c_[latitude, longitude])["scale_min"].min()
    return Row(
        f"`run`, {name}, {len(latitude):,} rows",
        f"the floor, {floor:,.1f} m",
        f"{ours:.4f}x (aeqd {theirs:.2f}x, tuned standard {tuned:.2f}x), least scale {least:.3f}",
        f"at most {target}x, scale 0.6" if target else "scale 0.6",
        ours <= (target or np.inf) and least >= 0.6,
    )


def nearest_depots(name: str) -> Row:
    """How often the nearest of 200 random places on the map is not the nearest on the Earth."""
    points = region(name.lower())
    latitude, longitude = np.array(pq.read_table(points, columns=["latitude", "longitude"]).columns)
    x, y = written("run", points)
    drawn = np.random.default_rng(0).permutation(len(x))
    depots, rows = np.meshgrid(drawn[:200], drawn[200:5200])
    true = GEOD.inv(longitude[rows], latitude[rows], longitude[depots], latitude[depots])[2]
    on_map = np.hypot(x[rows] - x[depots], y[rows] - y[depots])
    wrong = np.mean(true.argmin(axis=1) != on_map.argmin(axis=1))
    return Row(f"the nearest of 200 depots, {name}", "geodesics", f"{wrong:.1%} are another depot")


def rows() -> Iterator[Row]:
    for name in "world", "Americas", "Europe", "USA", "Greece":
        yield compare(name, region(name.lower()), 1.005 if name == "world" else 1.001)
    yield from map(nearest_depots, ("world", "USA"))
    for name, codes in COUNTRIES.items():
        yield compare(name, countries(codes))
    yield compare("a generated ship's track", voyage())
    yield compare("two generated clusters at antipodes", antipodes(), None)
    yield compare(
        "a generated even globe (its floor is a map doubled over)", even_globe(6000), None
    )
