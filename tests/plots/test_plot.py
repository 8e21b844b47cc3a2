"""`mlpmds plot`, and the geometry under its figures."""

import io
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from benchmarks.inputs import PLACES
from mlpmds_cli import MLPMDS
from mlpmds_cli.earth.coordinates import cartesian, spiral
from mlpmds_cli.io.formats.columns import as_categories
from mlpmds_cli.plots.colours import Categories, as_dates, as_numbers, colour_by
from mlpmds_cli.plots.graticule import infer_graticule
from mlpmds_cli.plots.inferred import Inferred
from mlpmds_cli.plots.maps import MapRows, draw_map
from mlpmds_cli.plots.style import PALETTE, render
from mlpmds_cli.plots.viewport import Viewport


def places_in(country):
    table = pq.read_table(PLACES, filters=[("country", "=", country)])
    return np.array([table["latitude"], table["longitude"]])


def texts_of(svg):
    """matplotlib draws letters as shapes, and writes each text beside them as a comment."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    nodes = ElementTree.fromstring(svg, parser).iter(ElementTree.Comment)
    return [node.text.strip() for node in nodes]


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory, mlpmds):
    folder, greece = tmp_path_factory.mktemp("artifacts"), (PLACES, "--where", "country=GR")
    mlpmds("run", *greece, "-o", "map.parquet", "--save-model", "model.npz", cwd=folder)
    mlpmds("sample", *greece, "--size", 200, "-o", "sample.parquet", cwd=folder)
    mlpmds("mds", "sample.parquet", "-o", "embedding.parquet", cwd=folder)
    mlpmds("eval", "map.parquet", "--pairs", 5000, "-o", "report.parquet", cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("arguments", "texts"),
    [
        ("map.parquet --model model.npz --color population", {"38°N", "24°E", "200 km", "1,000"}),
        ("embedding.parquet", {"38°N", "24°E"}),
        ("sample.parquet", {"38°N", "weight"}),
        ("model.npz", {"38°N", "0.01%"}),
        ("report.parquet", {"Shepard diagram", "UTM zone 34N", "nearest neighbours"}),
    ],
)
def test_each_artifact_gets_its_figure(artifacts, mlpmds, arguments, texts):
    svg = mlpmds("plot", *arguments.split(), "-o", "-", "--format", "svg", cwd=artifacts).stdout
    assert texts <= set(texts_of(svg))


def test_a_report_with_figures_that_are_no_numbers_is_drawn(tmp_path, mlpmds, summary):
    (tmp_path / "map.csv").write_text("lat,lon,map_x,map_y\n38,24,0,0\n38,24,3,4\n")
    score = summary("eval", tmp_path / "map.csv", "-o", tmp_path / "report.parquet")
    assert score["mean_relative_error"] is None
    svg = mlpmds("plot", tmp_path / "report.parquet", "-o", "-", "--format", "svg").stdout
    assert "RMS 5 m" in texts_of(svg)


def test_a_cloud_is_compared_and_drawn(tmp_path, mlpmds, summary):
    samples, cloud = PLACES.parent / "mpse", tmp_path / "cloud.parquet"
    mlpmds("mpse", samples / "knot_views.csv", "-o", cloud)
    compared = summary("eval", cloud, "--reference", samples / "knot.csv", "--alignment", "affine")
    assert (compared["alignment"], compared["points"]) == ("affine", len(pq.read_table(cloud)))
    assert "--reference" in mlpmds("eval", cloud, code=1).stderr
    svg = mlpmds("plot", cloud, "--title", "A knot", "-o", "-", "--format", "svg").stdout
    assert "A knot" in texts_of(svg)


def test_a_figure_needs_no_home_and_repeats_exactly(artifacts, mlpmds, tmp_path):
    homeless = {name: value for name, value in os.environ.items() if name[:3] not in ("XDG", "MPL")}
    homeless["HOME"] = str(artifacts / "map.parquet" / "nowhere")
    done = mlpmds("plot", artifacts / "map.parquet", "-o", tmp_path / "a.pdf", "-q", env=homeless)
    mlpmds("plot", artifacts / "map.parquet", "-o", tmp_path / "b.pdf")
    assert done.stdout + done.stderr == ""
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes()


def test_scoring_loads_no_matplotlib(artifacts):
    command = [sys.executable, "-X", "importtime", "-m", "mlpmds_cli", "eval", "map.parquet"]
    imports = subprocess.run(command, capture_output=True, text=True, cwd=artifacts, check=True)
    assert "pyproj" in imports.stderr
    assert "matplotlib" not in imports.stderr


def test_users_text_stays_text(tmp_path, mlpmds):
    kinds = [r"$\frac{$", "_hidden", "東京", "bell\a"]
    table = pa.table({"map_x": [0, 1, 2, 3], "map_y": [0, 2, 1, 3], "kind": kinds})
    pq.write_table(table, tmp_path / "map.parquet")
    done = mlpmds("plot", "map.parquet", "--color", "kind", "-o", "map.svg", "-q", cwd=tmp_path)
    assert done.stderr == ""
    assert {*kinds[:3], "bell"} <= set(texts_of((tmp_path / "map.svg").read_bytes()))


def test_wrong_requests_are_named(artifacts, mlpmds):
    def refusal(*arguments):
        return mlpmds("plot", *arguments, code=1, cwd=artifacts).stderr

    assert ".png" in refusal("map.parquet", "-o", "map.bmp")
    assert "population" in refusal("map.parquet", "--color", "people", "-o", "map.png")
    assert "is a model" in refusal("model.npz", "--color", "name", "-o", "map.png")
    assert not (artifacts / "map.png").exists()


def test_a_raster_puts_each_category_where_its_rows_are():
    positions = np.random.default_rng(0).random((2, 300_000)) * [[2], [1]]
    corner = (positions[0] > 1.5) & (positions[1] > 0.5)
    parts = Categories("part", corner.astype(np.uint8), ["a", "b"], np.bincount(corner))
    rows = MapRows(positions, colouring=parts)
    image = imread(io.BytesIO(render(lambda: draw_map(rows, ""), "png")))[:, :-300, :3]
    darkening = 1 - np.array([to_rgb(colour) for colour in PALETTE[:2]])
    cosines = (1 - image) @ (darkening / np.linalg.norm(darkening, axis=1)[:, None]).T
    matches = cosines > 0.995 * np.linalg.norm(1 - image, axis=2, keepdims=True) + 1e-6
    (top, left), (bottom, right) = np.percentile(np.argwhere(matches[..., 0]), [0, 100], axis=0)
    row, column = np.median(np.argwhere(matches[..., 1]), axis=0)
    assert (right - left) / (bottom - top) == pytest.approx(2, rel=0.01)
    assert (column - left) / (right - left) == pytest.approx(0.875, abs=0.01)
    assert (row - top) / (bottom - top) == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("places", "crs"),
    [
        (lambda: places_in("GR"), "EPSG:32634"),
        (lambda: places_in("FJ"), "EPSG:32760"),
        (lambda: spiral(20_000)[:, :1500], "EPSG:3031"),
        (lambda: spiral(3000), "+proj=robin +ellps=WGS84"),
        (lambda: np.random.default_rng(0).normal([[52], [13]], 1e-3, (2, 300)), "EPSG:32633"),
        (lambda: np.linspace([40, 14], [43, 17], 500).T, "EPSG:32633"),
        (lambda: places_in("GR"), "+proj=utm +zone=34 +ellps=WGS84 +axis=wnu"),
    ],
    ids=["country", "antimeridian", "pole", "world", "site", "track", "mirrored"],
)
def test_an_inferred_graticule_lies_on_the_true_one(places, crs):
    places, project = places(), pyproj.Proj(crs)
    positions = np.array(project(places[1], places[0]))
    viewport = Viewport.around(positions)
    lines = infer_graticule(Inferred.of(places, positions, viewport), places)
    assert min(sum(line.axis == axis for line in lines) for axis in (0, 1)) >= 2
    for line in lines:
        found = np.array(project(*line.positions, inverse=True))[::-1]
        found = found[:, np.isfinite(found).all(axis=0)]
        wanted = found.copy()
        wanted[line.axis] = line.degrees
        gaps = np.linalg.norm(cartesian(found) - cartesian(wanted), axis=0)
        assert np.all(gaps < 0.006 * viewport.width)


def test_no_line_is_inferred_where_a_learned_map_leaves_the_trend_of_its_rows():
    places = places_in("RU")
    estimator = MLPMDS("latlon", size=300).fit(places.T)
    positions = estimator.transform(places.T).T
    viewport = Viewport.around(positions)
    lines = infer_graticule(Inferred.of(places, positions, viewport), places)
    assert len(lines) > 4
    for line in lines:
        found = estimator.inverse_transform(line.positions.T).T
        wanted = found.copy()
        wanted[line.axis] = line.degrees
        gaps = np.linalg.norm(cartesian(found) - cartesian(wanted), axis=0)
        assert np.nanmax(gaps) < 0.006 * viewport.width


def test_a_map_that_overlaps_itself_gets_no_graticule():
    places = spiral(3000)
    positions = cartesian(places)[1:]
    assert Inferred.of(places, positions, Viewport.around(positions)) is None


def test_a_stray_row_is_left_outside_the_frame_and_counted():
    positions = np.random.default_rng(0).normal(size=(2, 2000))
    positions[0, 0] = 1e4
    svg = render(lambda: draw_map(MapRows(positions), ""), "svg")
    assert "2,000 points; 1 far away, outside the frame" in texts_of(svg)


def test_a_column_is_taken_for_what_it_holds():
    def column(*values):
        return pa.chunked_array([pa.array(values)])

    assert as_numbers(column("1,5", "", "2.25")) == pytest.approx([1.5, np.nan, 2.25], nan_ok=True)
    few = colour_by(pa.table({"n": [1, 2, 2, 3]}), "n", np.ones(4, bool))
    assert few.names == ["1", "2", "3"]
    assert as_dates(column("1970-01-03T12:00:00Z")) == [2.5]
    assert as_dates(column("EU", "NA")) is None
    codes, names = as_categories(column("NA", None, "EU", "NA"), "continent")
    assert [names[code] for code in codes] == ["NA", "(none)", "EU", "NA"]
