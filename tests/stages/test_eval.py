"""`mlpmds eval`, as users run it."""

import csv
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from oracles import GEOD
from scipy.spatial.distance import pdist, squareform

from benchmarks.inputs import PLACES
from mlpmds_cli.earth.coordinates import spiral


def true_rmse(table, axes=("map_x", "map_y"), weights=None):
    first, second = np.triu_indices(len(table), 1)
    east, north = np.array(table["longitude"]), np.array(table["latitude"])
    true = GEOD.inv(east[first], north[first], east[second], north[second])[2]
    errors = pdist(np.transpose([table[axis] for axis in axes])) - true
    if weights is not None:
        weights = np.array(table[weights], dtype=float)
        weights = squareform(np.outer(weights, weights), checks=False)
    return np.sqrt(np.average(errors**2, weights=weights))


def written(path, table, **columns):
    pq.write_table(pa.table(table.to_pydict() | columns), path)
    return path


@pytest.fixture(scope="module")
def utm():
    """Greek places with their UTM positions: a map that another tool made."""
    table = pq.read_table(PLACES, filters=[("country", "=", "GR")])
    table = table.take(np.arange(0, len(table), 8))
    x, y = pyproj.Proj("EPSG:32634")(np.array(table["longitude"]), np.array(table["latitude"]))
    return table.append_column("map_x", [x]).append_column("map_y", [y])


@pytest.fixture(scope="module")
def learned(tmp_path_factory, mlpmds, utm):
    """A folder with a map weighted by population, under a prefix, and its model."""
    folder = tmp_path_factory.mktemp("learned")
    options = ("--weight-column", "population", "--prefix", "new_", "--save-model", "model.npz")
    mlpmds("run", written(folder / "in.parquet", utm), "-o", "map.parquet", *options, cwd=folder)
    return folder


def test_another_tools_spreadsheet_is_scored_without_its_unusable_rows(tmp_path, summary, utm):
    rows = zip(
        *utm.select(["latitude", "longitude", "map_x", "map_y"]).to_pydict().values(), strict=True
    )
    lines = [";".join(map(repr, row)).replace(".", ",") for row in rows]
    text = "\r\n".join(["Our survey", "", "Lat;Lon;E;N", "0;0;1;1", ";;;", ";;5;5", *lines])
    (tmp_path / "utm.csv").write_text(text, encoding="utf-16")
    score = summary("eval", tmp_path / "utm.csv", "--x-column", "E", "--y-column", "N")
    assert score["rmse_m"] == pytest.approx(true_rmse(utm))
    assert (score["scored_rows"], score["not_scored"]["at_zero"]) == (len(utm), 1)


def test_a_weighted_map_is_scored_with_its_weights_and_says_so(learned, mlpmds, summary):
    path, axes = learned / "map.parquet", ("new_map_x", "new_map_y")
    table = pq.read_table(path)
    assert summary("eval", path)["rmse_m"] == pytest.approx(true_rmse(table, axes, "population"))
    assert "weighted by population" in " ".join(mlpmds("eval", path).stdout.split())
    assert ", unweighted." in " ".join(mlpmds("eval", path, "--unweighted").stdout.split())
    even = summary("eval", path, "--unweighted")
    assert even["rmse_all_rows_m"] == pytest.approx(true_rmse(table, axes))


def test_the_gate_counts_rows_outside_the_domain(tmp_path, mlpmds, utm):
    x = utm["map_x"].to_numpy().copy()
    x[5] += 1e6
    path = written(tmp_path / "map.parquet", utm, map_x=x, in_domain=np.arange(len(x)) != 5)
    done = mlpmds("eval", path, "--max-rmse", 1000, "--json", code=1)
    score = json.loads(done.stdout)
    assert score["rmse_m"] == pytest.approx(true_rmse(utm.take(np.delete(range(len(x)), 5))))
    assert score["rmse_all_rows_m"] == pytest.approx(true_rmse(pq.read_table(path)))
    assert 6 in score["outside"]["worst_pairs"][0]["rows"]
    assert "outside the domain" in done.stderr
    quiet = mlpmds("eval", path, "--max-rmse", 1e6, "-q")
    assert quiet.stdout + quiet.stderr == ""


def test_a_map_wholly_outside_the_domain_is_still_scored(tmp_path, mlpmds, utm):
    path = written(tmp_path / "map.parquet", utm, in_domain=["FALSE"] * len(utm))
    score = json.loads(mlpmds("eval", path, "--max-rmse", 10, "--json", code=1).stdout)
    assert (score["scored"], score["rmse_m"]) == ("all", pytest.approx(true_rmse(utm)))


def test_the_gate_fails_on_a_row_that_was_not_placed(tmp_path, mlpmds, utm):
    path = written(tmp_path / "map.parquet", utm, map_x=[np.inf, *utm["map_x"].to_pylist()[1:]])
    assert "no position" in mlpmds("eval", path, "--max-rmse", 1e9, code=1).stderr


def test_the_seed_decides_the_pairs_and_the_threads_do_not(tmp_path, summary, utm):
    command = ("eval", written(tmp_path / "map.parquet", utm), "--pairs", 20_000)
    one, two = summary(*command, "--jobs", 1), summary(*command, "--jobs", 3)
    assert one == two
    assert (one["pairs"], one["all_pairs"]) == (20_000, False)
    assert summary(*command, "--seed", 1)["rmse_m"] != one["rmse_m"]


def test_a_chord_map_of_the_globe_is_said_to_overlap(tmp_path, mlpmds):
    latitude, longitude = spiral(800)
    pq.write_table(pa.table({"lat": latitude, "lon": longitude}), tmp_path / "globe.parquet")
    mlpmds("mds", "globe.parquet", "--metric", "euclidean", "-o", "chords.parquet", cwd=tmp_path)
    text = mlpmds("eval", "chords.parquet", cwd=tmp_path).stdout
    assert "overlaps itself" in text
    assert "made for chords" in text


@pytest.mark.parametrize("dim", [1, 3])
def test_features_are_scored_by_euclidean_distance(tmp_path, mlpmds, summary, dim):
    features = np.random.default_rng(0).normal(size=(4, 80))
    pq.write_table(pa.table(list(features), list("abcd")), tmp_path / "in.parquet")
    path = tmp_path / "map.parquet"
    mlpmds("mds", tmp_path / "in.parquet", "--features", "a,b,c,d", "--dim", dim, "-o", path)
    positions = np.transpose(pq.read_table(path).columns[4 : 4 + dim])
    score = summary("eval", path)
    errors = pdist(positions) - pdist(features.T)
    assert score["rmse_m"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (score["dim"], score["unit"], score["rivals"][0]["name"]) == (dim, "", "PCA")


def test_a_reference_is_compared_and_scored_on_the_same_pairs(tmp_path, mlpmds, summary, utm):
    path = written(tmp_path / "map.parquet", utm)
    turned = written(tmp_path / "turned.parquet", utm, map_x=utm["map_y"], map_y=utm["map_x"])
    score = summary("eval", path, "--reference", turned, "--pairs", 1000)
    assert score["reference"]["rmse_d_m"] < 1e-6
    assert score["reference"]["rmse_dm_m"] < 1e-6
    assert score["rivals"][0]["name"] == "reference"
    assert score["rivals"][0]["rmse_m"] == pytest.approx(score["rmse_m"])
    backward = written(tmp_path / "backward.parquet", utm[::-1])
    assert "same order" in mlpmds("eval", path, "--reference", backward, code=1).stderr


def test_maps_without_coordinates_can_only_be_compared(tmp_path, mlpmds, summary):
    ours, theirs = tmp_path / "ours.csv", tmp_path / "theirs.csv"
    ours.write_text("label,map_x,map_y\na,0,0\nb,4,0\n")
    theirs.write_text("label,map_x,map_y\na,1,1\nb,1,7\n")
    compared = summary("eval", ours, "--reference", theirs)["reference"]
    assert (compared["rmse_d_m"], compared["rmse_dm_m"]) == pytest.approx((1, 2))
    assert "no coordinates" in mlpmds("eval", ours, code=1).stderr


def test_rows_at_one_place_have_no_error(tmp_path, mlpmds, summary):
    (tmp_path / "map.csv").write_text("lat,lon,map_x,map_y\n" + "5,350.1,0,0\n5,-9.9,0,0\n" * 2)
    assert summary("eval", tmp_path / "map.csv", "-o", tmp_path / "report.html")["rmse_m"] == 0


def test_the_report_table_holds_the_printed_figures(tmp_path, summary, utm):
    path = written(tmp_path / "map.parquet", utm)
    score = summary("eval", path, "-o", tmp_path / "report.csv")
    with (tmp_path / "report.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["scope"] == "all"]
    expected = {"this map": score["rmse_m"]} | {
        each["name"]: each["rmse_m"] for each in score["rivals"]
    }
    assert {row["method"]: float(row["rmse_m"]) for row in rows} == pytest.approx(expected)


def test_the_page_stands_alone_and_keeps_users_text_as_text(tmp_path, learned, summary):
    path = tmp_path / "<i>$x$.parquet"
    path.write_bytes((learned / "map.parquet").read_bytes())
    score = summary("eval", path, "--model", learned / "model.npz", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;$x$" in page
    assert "<i>" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 4
    assert score["distortion"]["folded_rows"] == 0
    assert score["distortion"]["scale_area"]["p50"] == pytest.approx(1, abs=1e-3)


def test_wrong_inputs_are_named(tmp_path, learned, mlpmds, utm):
    def refusal(*arguments):
        return mlpmds("eval", *arguments, code=1, cwd=learned).stderr

    assert "is a model" in refusal("model.npz")
    assert "--x-column" in refusal(PLACES)
    assert "needs two" in refusal(written(tmp_path / "one.parquet", utm[:1]))
    assert "must end in" in refusal("map.parquet", "-o", "report.png")
    assert "input" in refusal("map.parquet", "-o", "map.parquet")
    mlpmds(
        "run",
        written(tmp_path / "few.parquet", utm[:9].select([2, 3])),
        "-o",
        tmp_path / "few-map.parquet",
    )
    assert "another model" in refusal(tmp_path / "few-map.parquet", "--model", "model.npz")
