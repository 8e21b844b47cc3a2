"""`project` on generated points in a GeoPackage, beside GeoPandas on its faster, Arrow, path."""

from collections.abc import Iterator
from pathlib import Path

import geopandas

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


def project(source: Path, ending: str) -> list[str]:
    return mlpmds("project", source, "--model", MODEL, "-o", WORK / f"gis-a.{ending}", "-q")


def rows() -> Iterator[Row]:
    once(mlpmds("run", PLACES, "--save-model", MODEL))
    source = points(1_000_000)
    for label, ending, target in ("GeoParquet", "geoparquet", 2), ("GeoPackage", "gpkg", 1):
        job, output = f"`project`, 1M points, GeoPackage to {label}", WORK / f"gis-b.{ending}"
        ours, theirs = measure(
            project(source, ending), peer("geopandas_to_crs", source, output), repeats=3
        )
        yield faster(job, PEER, ours, theirs, at_least=target)
        yield memory(job, ours, under_mb=600)
    larger = once(project(points(4_000_000), "geoparquet"))
    yield memory("`project`, 4M points, GeoPackage to GeoParquet", larger, under_mb=600)
