"""`design`, and its model in the other commands."""

import json
import shutil
import subprocess

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
from commands import call
from oracles import GEOD, REGIONS, columns, ground, places, positions, tissot_scales, write_points
from PIL import Image
from pyproj import CRS, Transformer

from mlpmds_cli import MLPMDS

TOWNS = places("JP")[:, places("JP")[0] > 31][:, ::5]


def figures(*arguments, code=0):
    return json.loads(call(*arguments, "--json", code=code).stdout)


@pytest.fixture(scope="module")
def japan(mlpmds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("japan")
    outputs = "-o", folder / "crs.wkt", "--save-model", folder / "m.npz"
    done = mlpmds("design", REGIONS, "--where", "name=Japan", "--rival", "EPSG:32653", *outputs)
    write_points(folder / "p.parquet", TOWNS)
    return folder, done.stdout


def test_the_summary_states_a_true_bound_beside_the_rivals(japan):
    folder, text = japan
    bound = float(text.split("true to ")[1].split("%")[0]) / 100
    shape = geopandas.read_file(REGIONS).geometry[:1]
    vertices = shape.get_coordinates().to_numpy().T[::-1]
    worst = np.abs(tissot_scales(CRS((folder / "crs.wkt").read_text()), vertices) - 1).max()
    assert 0.85 * bound < worst <= bound
    assert "EPSG:32653 WGS 84 / UTM zone 53N" in text and "tuned oblique Mercator" in text


def test_project_is_the_crs_and_has_an_inverse_and_distortion(japan, tmp_path):
    folder, out, back = japan[0], tmp_path / "map.parquet", tmp_path / "back.parquet"
    crs, model = CRS((folder / "crs.wkt").read_text()), ("--model", folder / "m.npz")
    call(
        "project",
        folder / "p.parquet",
        *model,
        "--distortion",
        "--map-crs",
        folder / "crs.wkt",
        "-o",
        out,
    )
    expected = np.array(Transformer.from_crs(4326, crs).transform(*TOWNS))
    assert np.abs(positions(out) - expected).max() < 1e-3
    assert columns(out, "scale_max", "scale_min") == pytest.approx(
        tissot_scales(crs, TOWNS), abs=1e-7
    )
    in_degrees = geopandas.read_parquet(out).to_crs(4326).get_coordinates().to_numpy().T[::-1]
    assert ground(in_degrees, TOWNS).max() < 1e-3
    call("project", out, *model, "--inverse", "-o", back)
    assert ground(columns(back, "map_latitude", "map_longitude"), TOWNS).max() < 1e-3
    loaded = MLPMDS.load(folder / "m.npz", "latlon")
    assert loaded.transform(TOWNS.T) == pytest.approx(expected.T, abs=1e-3)


def test_a_row_beyond_the_range_is_null_counted_and_gated(japan, tmp_path):
    (tmp_path / "p.csv").write_text("lat,lon\n35.7,139.7\n37.6,127.0\n48.9,2.3\n,\n")
    options = "--model", japan[0] / "m.npz", "--max-outside", 0.5, "-o", tmp_path / "m.parquet"
    found = figures("project", tmp_path / "p.csv", *options, code=1)
    assert (found["rows_outside"], found["rows_beyond_range"]) == (2, 1)
    table = pq.read_table(tmp_path / "m.parquet").to_pydict()
    assert table["in_domain"] == [True, False, False, None]
    assert [x is None for x in table["map_x"]] == [False, False, True, True]


def test_export_info_plot_eval_and_alignment(japan, tmp_path):
    folder, model, out = japan[0], japan[0] / "m.npz", tmp_path / "map.parquet"
    assert figures("export", model, "-o", tmp_path / "crs")["largest_error_m"] < 1e-4
    assert (tmp_path / "crs" / "crs.wkt").read_text() == (folder / "crs.wkt").read_text()
    assert figures("info", model)["rival"]["name"] == "tuned oblique Mercator"
    call("project", folder / "p.parquet", "--model", model, "-o", out)
    pipeline = Transformer.from_pipeline((tmp_path / "crs" / "pipeline.txt").read_text())
    assert np.abs(pipeline.transform(*TOWNS[::-1]) - positions(out)).max() < 1e-3
    scored = figures("eval", out, "--model", model, "-o", tmp_path / "report.html")
    assert abs(scored["distortion"]["scale_max"]["max"] - 1) < 0.0003
    call("plot", model, "-o", tmp_path / "m.png")
    pixels = np.array(Image.open(tmp_path / "m.png").convert("RGB"), float)
    ours, theirs = np.array_split((pixels[..., 0] - pixels[..., 2])[:, :-300], 2, axis=1)
    assert 0 < 1.3 * ours.sum() < theirs.sum()  # the rival's panel is the redder
    aligned = figures("run", folder / "p.parquet", "--align-to", model, "-o", out)
    assert aligned["shift"]["rms_m"] < 500


def test_points_weights_and_the_other_texts(tmp_path):
    weights = np.where(TOWNS[0] > 40, 1000.0, 1.0)
    points = write_points(tmp_path / "p.parquet", TOWNS, people=weights)
    options = "design", points, "--keep", "distances", "--standard"
    plain = figures(*options, "-o", tmp_path / "crs.prj")
    heavy = figures(*options, "--weight-column", "people", "-o", tmp_path / "crs.json")
    assert heavy["rmse_m"] < plain["rmse_m"] / 3
    for name, found in ("crs.prj", plain), ("crs.json", heavy):
        written, printed = (
            Transformer.from_crs(4326, text).transform(*TOWNS)
            for text in ((tmp_path / name).read_text(), found["proj"])
        )
        assert np.abs(np.subtract(written, printed)).max() < 1e-3
    again = figures(*options, "--rival", tmp_path / "crs.prj")
    assert again["rival"]["rmse_m"] == pytest.approx(plain["rmse_m"])


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([], 2, "either REGION or --bbox"),
        (["--bbox", "1,2,3"], 2, "four numbers"),
        (["--bbox", "-180,-90,180,90"], 1, "too wide"),
        (["--bbox", "1,2,3,4", "-o", "crs.prj"], 1, "add --standard"),
        (["--bbox", "1,2,3,4", "-o", "crs.txt"], 1, "must end in .wkt"),
        (["--bbox", "1,2,3,4", "--crs", "EPSG:2100"], 1, "degrees on WGS84"),
        (["--bbox", "1,2,3,4", "--rival", "EPSG:1"], 1, "is no CRS"),
        ([REGIONS, "--where", "name=Atlantis"], 1, "name=Atlantis"),
        ([REGIONS, "--weight-column", "name"], 1, "is for points"),
    ],
)
def test_refusals_write_nothing(tmp_path, monkeypatch, options, code, message):
    monkeypatch.chdir(tmp_path)
    text = call("design", *options, "--save-model", "m.npz", code=code).stderr
    assert message in text
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("ogr2ogr"), reason="GDAL's programs are not installed")
def test_ogr2ogr(japan, tmp_path):
    point = {"type": "Point", "coordinates": TOWNS[::-1, 0].tolist()}
    (tmp_path / "p.json").write_text(json.dumps(point))
    command = ["ogr2ogr", "-t_srs", japan[0] / "crs.wkt", "-f", "CSV", "-lco", "GEOMETRY=AS_XY"]
    text = subprocess.check_output([*command, "/vsistdout/", tmp_path / "p.json"], text=True)
    expected = MLPMDS.load(japan[0] / "m.npz", "latlon").transform(TOWNS.T[:1])[0]
    assert [*map(float, text.split()[1].split(",")[:2])] == pytest.approx(expected, abs=1e-3)


def test_polygons_go_on_the_map_or_are_counted_as_beyond_it(japan, tmp_path):
    options = "--model", japan[0] / "m.npz", "--map-crs", japan[0] / "crs.wkt"
    found = figures("project", REGIONS, *options, "-o", tmp_path / "m.parquet")
    assert (found["rows_outside"], found["rows_beyond_range"]) == (1, 1)
    mapped = geopandas.read_parquet(tmp_path / "m.parquet")["map_geometry"]
    true = abs(GEOD.geometry_area_perimeter(geopandas.read_file(REGIONS).geometry[0])[0])
    assert mapped[0].area == pytest.approx(true, rel=3e-4) and mapped[1] is None
