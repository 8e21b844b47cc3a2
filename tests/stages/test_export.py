"""The exported CRS, through programs that know nothing of mlpmds."""

import json
import os
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pytest
from oracles import ground, places, positions, write_points
from pyproj import CRS, Transformer

from mlpmds_cli.earth.coordinates import spiral

RANDOM = np.random.default_rng(0)
REGIONS = {
    "greece": (places("GR"), 1e-5),
    "antimeridian": (places("NZ", "FJ", "TO"), 1e-5),
    "polar": (np.array([RANDOM.uniform(-90, -65, 900), RANDOM.uniform(-180, 180, 900)]), 1e-5),
    "world": (places(most=5000), 1e-4),
}


def exported(summary, folder, coordinates, *options):
    points = write_points(folder / "p.parquet", coordinates)
    summary("run", points, "-o", folder / "map.parquet", "--save-model", folder / "m.npz")
    figures = summary("export", folder / "m.npz", "-o", folder / 'my "crs"', *options)
    return folder / 'my "crs"', positions(folder / "map.parquet"), figures


@pytest.mark.parametrize("region", REGIONS)
def test_pyproj_follows_the_model_both_ways(summary, tmp_path, region):
    coordinates, share = REGIONS[region]
    folder, layout, figures = exported(summary, tmp_path, coordinates)
    limit = share * np.ptp(layout, axis=1).max()
    assert figures["largest_error_m"] < limit
    for transformer in (
        Transformer.from_crs(4326, CRS((folder / "crs.wkt").read_text()), always_xy=True),
        Transformer.from_crs(4326, CRS((folder / "crs.json").read_text()), always_xy=True),
        Transformer.from_pipeline((folder / "pipeline.txt").read_text()),
    ):
        mapped = transformer.transform(*coordinates[::-1])
        assert np.hypot(*(mapped - layout)).max() < limit
        back = transformer.transform(*mapped, direction="INVERSE")
        assert ground(back[::-1], coordinates).max() < 1e-3
    assert np.isfinite(transformer.transform(*spiral(2000)[::-1])).all()


def test_geopandas_overlays_a_layer_on_geoparquet(mlpmds, summary, tmp_path):
    coordinates = places("GR")
    folder, layout, _ = exported(summary, tmp_path, coordinates, "--tolerance", 0.1)
    options = "--model", tmp_path / "m.npz", "--map-crs", folder / "crs.wkt"
    mlpmds("project", tmp_path / "p.parquet", *options, "-o", tmp_path / "geo.parquet")
    ours = geopandas.read_parquet(tmp_path / "geo.parquet")
    layer = geopandas.GeoSeries.from_xy(*coordinates[::-1], crs=4326).to_crs(2100)
    assert ours.geometry.x.to_numpy() == pytest.approx(layout[0])
    assert ours.distance(layer.to_crs(ours.crs)).max() < 0.1


def test_a_moved_folder_works_where_it_was_told_it_would_be(summary, tmp_path):
    folder, layout, _ = exported(summary, tmp_path, places("GR"), "--mesh-folder", "")
    moved = folder.rename(tmp_path / "proj")
    script = (
        "import pyproj, sys\n"
        "transformer = pyproj.Transformer.from_crs(4326, open(sys.argv[1]).read())\n"
        f"print(list(transformer.transform(*{places('GR')[:, 0].tolist()})))"
    )
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", script, moved / "crs.wkt"], env=environment
    )
    assert json.loads(output) == pytest.approx(layout[:, 0], abs=1)


@pytest.mark.skipif(not shutil.which("ogr2ogr"), reason="GDAL's programs are not installed")
def test_ogr2ogr(summary, tmp_path):
    folder, layout, _ = exported(summary, tmp_path, places("GR"))
    latitude, longitude = places("GR")[:, 0]
    (tmp_path / "p.json").write_text(
        json.dumps({"type": "Point", "coordinates": [longitude, latitude]})
    )
    command = ["ogr2ogr", "-t_srs", folder / "crs.wkt", "-f", "CSV", "-lco", "GEOMETRY=AS_XY"]
    text = subprocess.check_output([*command, "/vsistdout/", tmp_path / "p.json"], text=True)
    assert [*map(float, text.split()[1].split(",")[:2])] == pytest.approx(layout[:, 0], abs=1)
