"""A learned map in use: from Python, backwards, with its distortion, and as a CRS."""

import json
from collections.abc import Iterator

import numpy as np
from pyproj import CRS, Geod, Transformer

from benchmarks.harness import WORK, Row, Timing, faster, measure, mlpmds, once, peer, within
from benchmarks.inputs import columns, gazetteer, region

TITLE = "Python, the inverse and the CRS"
MODEL, MAP, OUT = (WORK / f"using-{name}" for name in ("model.npz", "map.parquet", "out.parquet"))


def share_row(job: str, against: str, errors: np.ndarray, at_most: float) -> Row:
    share = errors.max() / np.ptp(columns(MAP, "map_x", "map_y"), axis=1).max()
    measured = f"within {share:.1e} of the map's width"
    return Row(job, against, measured, f"at most {at_most:.0e}", bool(share <= at_most))


def rows() -> Iterator[Row]:
    once(mlpmds("run", gazetteer(), "-o", MAP, "--save-model", MODEL))
    seconds = json.loads(once(peer("transforms", gazetteer(), MODEL)).stdout)
    ours, aeqd, laea = (Timing(seconds[name], 0, "") for name in ("ours", "aeqd", "laea"))
    job = "`MLPMDS.transform`, 4.7M rows, in process"
    yield faster(job, "pyproj aeqd on WGS84", ours, aeqd, at_least=10)
    yield faster(job, "pyproj laea", ours, laea, at_least=1)

    project = mlpmds("project", "--model", MODEL, "-o", OUT)
    forward, distortion, inverse = measure(
        [*project, str(gazetteer())],
        [*project, str(gazetteer()), "--distortion"],
        [*project, str(MAP), "--inverse"],
        repeats=3,
    )
    yield within("`project --distortion`, 4.7M rows", "`project`", distortion, forward)
    yield within("`project --inverse`, 4.7M rows", "`project`", inverse, forward, at_most=3)
    ends = columns(OUT, "longitude", "latitude", "map_longitude", "map_latitude")
    errors = Geod(ellps="WGS84").inv(*ends)[2]
    yield share_row("forward then inverse, 4.7M rows", "the input", errors, 1e-6)

    for name, at_most in ("greece", 1e-5), ("usa", 1e-5), ("world", 1e-4):
        once(mlpmds("run", region(name), "-o", MAP, "--save-model", MODEL))
        once(mlpmds("export", MODEL, "-o", WORK / "crs"))
        system = CRS((WORK / "crs" / "crs.wkt").read_text())
        mapped = Transformer.from_crs(4326, system).transform(
            *columns(MAP, "latitude", "longitude")
        )
        errors = np.hypot(*(mapped - columns(MAP, "map_x", "map_y")))
        yield share_row(f"the exported CRS through pyproj, {name}", "`project`", errors, at_most)
