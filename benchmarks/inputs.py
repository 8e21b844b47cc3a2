"""The benchmarks' inputs: cuts of the real places, and tables generated around them."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import ROOT, WORK

PLACES = ROOT / "data_samples" / "places.parquet"
GAZETTEER_ROWS = 4_708_904
_FEATURE_CODES = pa.array(["PPL", "PPLA", "PPLA2", "PPLA3", "PPLL", "PPLX"])


def columns(path: Path, *names: str) -> np.ndarray:
    return np.array(pq.read_table(path, columns=list(names)).columns)


def cached(name: str, write) -> Path:
    """The path of a generated input; `write(path)` makes it the first time."""
    path = WORK / name
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{os.getpid()}-{name}")
        write(partial)
        partial.rename(path)
    return path


def generate_gazetteer(rows: int, seed: int = 0) -> pa.Table:
    """Generated rows with the paper's seven columns, scattered 0.15 degrees around real places."""
    random = np.random.default_rng(seed)
    places = pq.read_table(PLACES)
    near = places.take(np.sort(random.integers(len(places), size=rows)))
    latitude = near["latitude"].to_numpy() + random.normal(0, 0.15, rows)
    longitude = near["longitude"].to_numpy() + random.normal(0, 0.15, rows)
    table = pa.table(
        {
            "latitude": latitude.clip(-90, 90).round(5),
            "longitude": ((longitude + 180) % 360 - 180).round(5),
            "continent": near["continent"],
            "name": near["name"],
            "type": _FEATURE_CODES.take(random.integers(len(_FEATURE_CODES), size=rows)),
            "population": near["population"],
            "altitude": random.gamma(1.0, 400.0, rows).round(),
        }
    )
    return table.take(random.permutation(rows))


def gazetteer(rows: int = GAZETTEER_ROWS) -> Path:
    """The stand-in for the paper's gazetteer, as Parquet with pyarrow's defaults."""
    return cached(
        f"gazetteer-{rows}.parquet", lambda path: pq.write_table(generate_gazetteer(rows), path)
    )


def tenfold() -> Path:
    def write(path: Path) -> None:
        with pq.ParquetWriter(path, pq.read_schema(gazetteer())) as writer:
            for seed in range(10):
                writer.write_table(generate_gazetteer(GAZETTEER_ROWS, seed))

    return cached("gazetteer-tenfold.parquet", write)


def region(name: str) -> Path:
    """One of five cuts of the real places."""
    places = pq.read_table(PLACES)
    country, continent = pc.field("country"), pc.field("continent")

    def every(step: int) -> pc.Expression:
        return pc.bit_wise_and(pc.field("geonameid"), pc.scalar(step - 1)) == 0

    keep = {
        "world": every(16),
        "americas": continent.isin(["NA", "SA"]) & every(4),
        "europe": (continent == "EU") & (country != "RU") & every(8),
        "usa": country == "US",
        "greece": country == "GR",
    }[name]
    return cached(f"{name}.parquet", lambda path: pq.write_table(places.filter(keep), path))


def even_globe(rows: int, seed: int = 0) -> Path:
    """Generated points, uniform over the sphere."""

    def write(path: Path) -> None:
        heights, turns = np.random.default_rng(seed).uniform(-1, 1, (2, rows))
        table = pa.table({"latitude": np.degrees(np.arcsin(heights)), "longitude": 180 * turns})
        pq.write_table(table, path)

    return cached(f"globe-{rows}-{seed}.parquet", write)


def some_places(rows: int) -> Path:
    """So many of the real places, drawn at random."""

    def write(path: Path) -> None:
        places = pq.read_table(PLACES)
        chosen = np.random.default_rng(0).choice(len(places), rows, replace=False)
        pq.write_table(places.take(chosen), path)

    return cached(f"places-{rows}.parquet", write)
