"""A map of travel times, on the generated town."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import call
from oracles import ROOT
from pyproj import Geod
from scipy.interpolate import RBFInterpolator
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import pdist, squareform

from mlpmds_cli import MLPMDS
from mlpmds_cli.model.gridded import Grid
from mlpmds_cli.travel.spline import Spline

TOWN = ROOT / "data_samples" / "travel"
ADDRESSES, ROUTES, OTHERS = (
    TOWN / name for name in ("addresses.csv", "routes.parquet", "other-routes.parquet")
)
AXES = ["map_x", "map_y", "map_z", "map_4", "map_5"]


def figures(*arguments):
    return json.loads(call(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def town(tmp_path_factory, summary):
    folder = tmp_path_factory.mktemp("town")
    outputs = "-o", folder / "map.parquet", "--save-model", folder / "model.npz"
    return folder, summary("run", ADDRESSES, "--distances", ROUTES, "--dim", 5, *outputs)


def test_unseen_places_beat_straight_lines_as_eval_and_run_say(town):
    folder, learned = town
    rows = pd.read_parquet(folder / "map.parquet")[250:350]
    matrix = pd.read_parquet(OTHERS).minutes.to_numpy().reshape(100, 100)
    true = squareform((matrix + matrix.T) / 2)
    first, second = (rows.iloc[end] for end in np.triu_indices(100, 1))
    ends = first.longitude, first.latitude, second.longitude, second.latitude
    lines = Geod(ellps="WGS84").inv(*(each.to_numpy() for each in ends))[2]
    straight = minimize_scalar(lambda k: np.mean(abs(k * lines / 1000 / true - 1)), (1, 2)).fun
    ours = np.mean(abs(pdist(rows[AXES]) / true - 1))
    score = figures("eval", folder / "map.parquet", "--distances", OTHERS)
    assert score["relative_error"] == pytest.approx(ours)
    assert score["straight_relative_error"] == pytest.approx(straight, rel=1e-4)
    assert ours < 0.65 * straight
    assert learned["held_out"]["relative_error"] == pytest.approx(ours, rel=0.3)
    assert sum(band["pairs"] for band in score["by_length"]) == len(true)
    assert '_m"' not in json.dumps([learned, score])


def test_the_stages_and_the_estimator_make_the_same_model(town, tmp_path, summary):
    folder, learned = town
    embedding, model = tmp_path / "e.parquet", tmp_path / "m.npz"
    summary("mds", ADDRESSES, "--distances", ROUTES, "--dim", 5, "-o", embedding)
    assert summary("train", embedding, "-o", model)["model"] == learned["model"]
    rows = pd.read_csv(ADDRESSES)
    fitted = MLPMDS(dim=5).fit(rows, distances=pd.read_parquet(ROUTES))
    expected = pd.read_parquet(folder / "map.parquet")[AXES].to_numpy()
    assert fitted.transform(rows) == pytest.approx(expected, abs=1e-3)
    assert MLPMDS.load(model).transform(rows) == pytest.approx(expected)


def test_the_estimator_takes_matrices_and_an_index():
    rows = pd.read_csv(ADDRESSES, index_col="id")[250:350]
    routes = pd.read_parquet(OTHERS)
    square = routes.pivot(index="from_id", columns="to_id", values="minutes")
    expected = MLPMDS("latlon").fit_transform(rows.to_numpy(), distances=square.to_numpy())
    for distances in routes, square:
        found = MLPMDS().fit(rows[::-1], distances=distances).transform(rows)
        assert found == pytest.approx(expected, abs=1e-3)


def test_new_rows_are_placed_and_far_ones_marked(town, tmp_path):
    (new := tmp_path / "new.csv").write_text("lat,lon\n45,5\n45.01,5\n46,5\n,\n")
    call("project", new, "--model", town[0] / "model.npz", "-o", out := tmp_path / "o.parquet")
    rows = pd.read_parquet(out)
    assert rows.in_domain.tolist()[:3] == [True, True, False]
    assert rows.map_y[0] < rows.map_y[1] < 60 < rows.map_y[2]
    assert rows.map_5.isna().tolist() == [False, False, False, True]


def test_it_is_no_map_of_the_earth(tmp_path):
    out, model = tmp_path / "map.parquet", tmp_path / "m.npz"
    call("run", ADDRESSES, "--distances", OTHERS, "-o", out, "--save-model", model)
    for command in (
        ("export", model, "-o", tmp_path / "crs"),
        ("project", out, "--model", model, "--inverse", "-o", tmp_path / "o.csv"),
        ("plot", model, "-o", tmp_path / "f.png"),
        ("eval", out),
    ):
        assert "measured distances" in call(*command, code=1).stderr


def test_a_sparse_table_is_smoothed(tmp_path):
    pd.read_parquet(ROUTES).sample(1200, random_state=0).to_csv(few := tmp_path / "few.csv")
    call("run", ADDRESSES, "--distances", few, "--dim", 8, "-o", out := tmp_path / "o.parquet")
    score = figures("eval", out, "--distances", OTHERS)
    assert score["relative_error"] < 0.85 * score["straight_relative_error"]


@pytest.mark.parametrize("method", ["cells", "uniform", "dbscan"])
def test_a_sample_has_its_rows_ids(tmp_path, method):
    rows = pd.read_csv(ADDRESSES).rename(columns={"id": "stop"})
    rows = rows.assign(stop=rows.stop.map("{:05}".format), longitude=rows.longitude + 200)
    rows.to_csv(points := tmp_path / "p.csv", index=False)
    options = "--size", 40, "--method", method, "--id-column", "stop"
    call("sample", points, *options, "-o", out := tmp_path / "s.csv")
    chosen = pd.read_csv(out, dtype={"stop": str}, index_col="stop")
    assert rows.set_index("stop").latitude[chosen.index].tolist() == chosen.latitude.tolist()
    call("mds", out, "-o", tmp_path / "e.parquet")
    assert figures("info", tmp_path / "e.parquet")["weight_column"] == "weight"


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ("id,lat,lon\n1,45,5\n2,45.1,5\n", [], "names '3', which no row"),
        ("id,lat,lon\n1,45,5\n2,45.1,5\n3,45,5.1\n3,46,5\n", [], "'3' at two places"),
        ("stop,lat,lon\n1,45,5\n", [], "--id-column"),
        ("id,lat,lon\n1,45,5\n", ["--layers", 8], "--layers does not apply"),
    ],
)
def test_errors_name_the_cause(tmp_path, points, options, message):
    (tmp_path / "p.csv").write_text(points)
    (tmp_path / "d.csv").write_text("from,to,min\n1,2,5\n2,3,6\n1,3,7\n")
    files = tmp_path / "p.csv", "--distances", tmp_path / "d.csv", "-o", tmp_path / "o.csv"
    assert message in call("run", *files, *options, code=1).stderr


def test_a_few_places_on_a_line_with_untidy_ids(tmp_path):
    (tmp_path / "p.csv").write_text("ID,lat,lon\n1.0,45,5\n 2,45.1,5\n3,45.2,5\n4,,\n,45.05,5\n")
    (tmp_path / "d.csv").write_text("from,to,min\n1,2,4\n2,3,6\n1,3,10\n1,4,3\n")
    files = tmp_path / "p.csv", "--distances", tmp_path / "d.csv", "-o", tmp_path / "o.csv"
    assert "'4', with no coordinates" in call("run", *files).stderr
    rows = pd.read_csv(tmp_path / "o.csv")[AXES[:2]].dropna()
    assert pdist(rows) == pytest.approx([4, 10, 2, 6, 2, 8], rel=0.02)


def test_the_spline_is_scipys_and_the_grid_follows_it():
    random = np.random.default_rng(0)
    knots, points = random.normal(size=(2, 60)), random.uniform(-1, 1, (2, 200))
    spline = Spline.through(knots, np.sin(knots))
    expected = RBFInterpolator(knots.T, np.sin(knots).T, kernel="linear", degree=1)(points.T).T
    assert spline(points) == pytest.approx(expected, abs=1e-3)
    assert Grid.of(spline, knots, 128)(points) == pytest.approx(expected, abs=3e-3)


def test_a_matrix_without_labels_goes_by_position(tmp_path):
    (points := tmp_path / "p.csv").write_text("id,lat,lon\n2,45,5\n0,45.1,5\n1,45.2,5\n")
    (matrix := tmp_path / "d.csv").write_text("0,4,10\n4,0,6\n10,6,0\n")
    call("run", points, "--distances", matrix, "-o", out := tmp_path / "o.csv")
    assert pdist(pd.read_csv(out)[AXES[:2]]) == pytest.approx([4, 10, 6], rel=0.02)
    assert figures("eval", out, "--distances", matrix)["relative_error"] < 0.02
    points.write_text(points.read_text() + "3,45.3,5\n")
    assert "without labels" in call("run", points, "--distances", matrix, "-o", out, code=1).stderr


def test_a_table_of_depots_is_no_worse_than_straight_lines(tmp_path):
    routes = pd.read_parquet(ROUTES)
    routes[routes.from_id.isin(routes.from_id.unique()[:5])].to_csv(few := tmp_path / "few.csv")
    out = tmp_path / "o.parquet"
    assert figures("run", ADDRESSES, "--distances", few, "--dim", 8, "-o", out)["ties"]["pairs"]
    score = figures("eval", out, "--distances", OTHERS)
    assert score["relative_error"] < score["straight_relative_error"]


@pytest.mark.parametrize("command", ["run", "mds"])
def test_groups_are_reported_and_follow_straight_lines(tmp_path, command):
    places = np.random.default_rng(0).uniform(0, 0.1, (30, 2))
    pd.DataFrame(places, columns=["lat", "lon"]).to_csv(tmp_path / "p.csv", index_label="id")
    true = squareform(pdist(100 * places))
    west = np.arange(30) < 26
    np.savetxt(tmp_path / "d.csv", np.where(west == west[:, None], true, np.inf), delimiter=",")
    files = tmp_path / "p.csv", "--distances", tmp_path / "d.csv", "-o", tmp_path / "o.csv"
    assert "guesses" in call(command, *files, "--dim", 5).output
    found = figures(command, *files, "--dim", 5)
    assert (found["groups"], found["undetermined"]) == (2, {"disconnected": 4})
    assert pdist(pd.read_csv(tmp_path / "o.csv")[AXES]) == pytest.approx(squareform(true), abs=0.2)


def test_the_estimator_joins_padded_ids_to_numbers(tmp_path):
    (table := tmp_path / "d.csv").write_text("from,to,min\n000,001,4\n001,002,6\n000,002,10\n")
    rows = pd.DataFrame({"id": [2, 1, 0], "lat": [45.2, 45.1, 45], "lon": 5})
    assert pdist(MLPMDS().fit_transform(rows, distances=table)) == pytest.approx([6, 10, 4], 0.02)
