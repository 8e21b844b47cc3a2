"""`project` on generated GeoPackages, beside GeoPandas on its faster, Arrow, path."""

from collections.abc import Iterator
from pathlib import Path

import geopandas
import numpy as np
import shapely

from benchmarks.harness import WORK, Row, faster, measure, memory, mlpmds, once, peer
from benchmarks.inputs import PLACES, cached, generate_gazetteer

TITLE = "GIS files"
MODEL = WORK / "gis-model.npz"
PEER = "GeoPandas: read, `to_crs` to Equal Earth, write"


def points(count: int) -> Path:
    def write(path: Path) -> None:
        frame = generate_gazetteer(count).to_pandas()
        places = geopandas.points_from_xy(frame.pop("longitude"), frame.pop("latitude"), crs=4326)
        geopandas.GeoDataFrame(frame, geometry=places).to_file(path, use_arrow=True)

    return cached(f"gazetteer-{count}.gpkg", write)


def polygons(count: int) -> Path:
    """Eight corners within about 30 m of each place, as a building has."""

    def write(path: Path) -> None:
        frame = generate_gazetteer(count).to_pandas()
        middles = (frame.pop("longitude").clip(-179, 179) + 1j * frame.pop("latitude")).to_numpy()
        radii = np.random.default_rng(0).uniform(2e-4, 3e-4, (count, 8))
        corners = middles[:, None] + radii * np.exp(2j * np.pi * np.arange(8) / 8)
        shapes = shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))
        geopandas.GeoDataFrame(frame, geometry=shapes, crs=4326).to_file(path, use_arrow=True)

    return cached(f"buildings-{count}.gpkg", write)


def project(source: Path, ending: str) -> list[str]:
    return mlpmds("project", source, "--model", MODEL, "-o", WORK / f"gis-a.{ending}", "-q")


def rows() -> Iterator[Row]:
    once(mlpmds("run", PLACES, "--save-model", MODEL))
    yield from rows_of("1M points", points(1_000_000), "4M points", points(4_000_000))
    yield from rows_of("100,000 polygons", polygons(100_000), "1M polygons", polygons(1_000_000))


def rows_of(name: str, source: Path, larger_name: str, larger: Path) -> Iterator[Row]:
    for label, ending, target in ("GeoParquet", "geoparquet", 2), ("GeoPackage", "gpkg", 1):
        job, output = f"`project`, {name}, GeoPackage to {label}", WORK / f"gis-b.{ending}"
        ours, theirs = measure(
            project(source, ending), peer("geopandas_to_crs", source, output), repeats=3
        )
        yield faster(job, PEER, ours, theirs, at_least=target)
        yield memory(job, ours, under_mb=600)
    job = f"`project`, {larger_name}, GeoPackage to GeoParquet"
    yield memory(job, once(project(larger, "geoparquet")), under_mb=600)
