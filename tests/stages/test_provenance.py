"""`eval` and `plot` judge a map by what it was made from."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyproj
import pytest
from oracles import geodesics, places, positions, rmse
from scipy.spatial.distance import pdist, squareform

from mlpmds_cli import MlpmdsError
from mlpmds_cli.stages.evaluate.compare_clouds import compare_clouds

TOWNS = places("GR")[:, ::100]
ELSEWHERE = places("JP")[:, : TOWNS.shape[1]]
PEOPLE = np.arange(1, TOWNS.shape[1] + 1) ** 3
X, Y = pyproj.Proj("EPSG:32634")(TOWNS[1], TOWNS[0])
PLAIN = {"lat": TOWNS[0], "lon": TOWNS[1]}
TRIPS = {"lat": ELSEWHERE[0], "lon": ELSEWHERE[1], "to_lat": TOWNS[0], "to_lon": TOWNS[1]}
TO = "--lat-column to_lat --lon-column to_lon"


@pytest.fixture
def command(mlpmds, tmp_path, monkeypatch):
    """Run a command line in a new folder. Gives its summary, or the message of its failure."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        done = mlpmds(*shlex.split(line), "--json", code=code)
        return done.stderr if code else json.loads(done.stdout)

    return run


def write(name, columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def true_error(path):
    return pytest.approx(rmse(positions(path), geodesics(TOWNS)), rel=1e-3)


def has_scale_bar(command, path):
    command(f"plot {path} -o figure.svg")
    return "m -->" in Path("figure.svg").read_text()


@pytest.mark.parametrize(
    ("columns", "options", "output"),
    [
        (TRIPS, TO, "map.parquet"),
        (TRIPS, TO, "map.npz"),
        ({"X": TOWNS[1], "Y": TOWNS[0]}, "--crs EPSG:4326", "map.parquet"),
        ({"grid_x": X, "grid_y": Y}, "--crs EPSG:32634", "map.parquet"),
    ],
)
def test_a_map_is_scored_on_its_own_columns_and_crs(command, columns, options, output):
    write("in.csv", columns)
    command(f"mds in.csv {options} -o exact.parquet")
    command(f"run in.csv {options} -o {output}")
    assert command("eval exact.parquet")["rmse_m"] == true_error("exact.parquet")
    score = command(f"eval {output}")
    assert score["rmse_m"] == pytest.approx(true_error("exact.parquet").expected, rel=0.02)
    assert set(score["coordinate_columns"]) == set(list(columns)[-2:])


def test_text_with_two_pairs_must_be_told_which(command):
    write("in.csv", TRIPS)
    printed = command(f"run in.csv {TO} -o map.csv")["rmse_m"]
    for line in "eval map.csv", "plot map.csv -o map.png":
        assert "lat/lon, to_lat/to_lon" in command(line, code=1)
    assert command(f"eval map.csv {TO}")["rmse_m"] == pytest.approx(printed, rel=0.05)


def test_minutes_and_errors_are_no_second_pair(command):
    minutes, degrees = np.modf(TOWNS)
    columns = {"lat_deg": degrees[0], "lat_min": minutes[0] * 60, "lat_err": 5}
    columns |= {"lon_deg": degrees[1], "lon_min": minutes[1] * 60, "lon_err": 5}
    write("map.csv", columns | {"map_x": X, "map_y": Y})
    expected = rmse(np.array([X, Y]), geodesics(TOWNS))
    assert command("eval map.csv")["rmse_m"] == pytest.approx(expected)


def test_marked_outliers_are_scored_only_if_the_map_was_learned_from_them(command):
    write("in.csv", PLAIN | {"manually-marked-outlier": PEOPLE < 10})
    for option, left_out in ("", 2), ("--include-outliers", 0):
        command(f"lmds in.csv {option} -o map.parquet")
        assert command("eval map.parquet")["not_scored"]["marked_as_outliers"] == left_out


def test_a_map_of_features_in_text_is_not_taken_for_one_of_its_places(command):
    write("in.csv", PLAIN | {"a": np.sin(PEOPLE), "b": np.cos(PEOPLE)})
    command("lmds in.csv --features a,b -o map.csv")
    assert "--features" in command("eval map.csv", code=1)
    assert command("eval map.csv --features a,b")["rmse_m"] < 1e-6


def test_the_chained_stages_record_the_weights_as_run_does(command, tmp_path):
    write("in.csv", PLAIN | {"people": PEOPLE})
    command("run in.csv --weight-column people -o run.parquet --save-model run.npz")
    command("sample in.csv --weight-column people -o s.parquet")
    command("mds s.parquet -o e.parquet")
    command("train e.parquet -o m.npz")
    command("project in.csv --model m.npz -o map.parquet")
    assert (tmp_path / "m.npz").read_bytes() == (tmp_path / "run.npz").read_bytes()
    score = command("eval map.parquet")
    assert score == command("eval run.parquet")
    errors = pdist(positions("map.parquet").T) - geodesics(TOWNS)
    products = squareform(np.outer(PEOPLE, PEOPLE), checks=False)
    assert score["rmse_m"] == pytest.approx(np.average(errors**2, weights=products) ** 0.5)
    write("new.csv", PLAIN)
    command("project new.csv --model m.npz -o new.parquet")
    assert command("eval new.parquet")["rmse_m"] == true_error("new.parquet")


def test_a_folder_is_read_by_each_files_record_and_holds_one_models_maps(command, tmp_path):
    (tmp_path / "maps").mkdir()
    write("a.csv", {name: values[:10] for name, values in PLAIN.items()})
    pd.DataFrame(TRIPS)[10:].to_parquet("b.parquet", index=False)
    write("all.csv", PLAIN)
    command("lmds all.csv -o all.parquet --save-model old.npz")
    command("project a.csv --model old.npz -o maps/a.parquet")
    command(f"project b.parquet {TO} --model old.npz -o maps/b.parquet")
    assert command("eval maps")["rmse_m"] == true_error("all.parquet")
    command(f"lmds b.parquet {TO} -o maps/b.parquet")
    for line in "eval maps", "plot maps -o map.png":
        assert "different models" in command(line, code=1)
    assert "another model" in command("project maps --inverse --model old.npz -o b.csv", code=1)


@pytest.mark.parametrize("name", ["joined.parquet", "joined.csv"])
def test_the_map_of_a_matrix_keeps_its_unit_beside_coordinates(command, name):
    np.savetxt("minutes.csv", squareform(geodesics(TOWNS)) / 1200, delimiter=",")
    command("mds minutes.csv --precomputed -o e.parquet")
    table = pq.read_table("e.parquet").append_column("lat", [TOWNS[0]])
    table = table.append_column("lon", [TOWNS[1]])
    pq.write_table(table, "joined.parquet")
    write("joined.csv", table.to_pydict())
    score = command(f"eval {name}")
    assert (score["unit"], score["metres_per_unit"]) == ("", pytest.approx(1200, rel=2e-3))
    expected = rmse(positions("e.parquet"), geodesics(TOWNS) / score["metres_per_unit"])
    assert score["rmse_m"] == pytest.approx(expected)
    assert score["rmse_m"] == pytest.approx(score["rmse_at_best_scale_m"], rel=0.01)
    assert not has_scale_bar(command, name)


def test_only_a_table_in_metres_gets_a_scale_bar(command):
    for metres in 1, 0.3048:
        write("map.csv", PLAIN | {"map_x": X / metres, "map_y": Y / metres})
        assert has_scale_bar(command, "map.csv") == (metres == 1)


def test_the_bands_count_the_pairs_of_the_data(command):
    rows = np.hstack([places("GR"), [[60, -30], [100, -60]]])
    x, y = pyproj.Proj("+proj=aeqd +lat_0=38 +lon_0=24")(rows[1], rows[0])
    write("map.csv", {"lat": rows[0], "lon": rows[1], "map_x": x, "map_y": y})
    true = geodesics(rows)
    for band in command("eval map.csv")["bands"]:
        count = np.count_nonzero((band["from_m"] <= true) & (true < band["to_m"]))
        assert band["pairs"] == pytest.approx(count, rel=0.1)


def test_a_reference_without_ids_must_be_in_the_clouds_order(command):
    random = np.random.default_rng(0)
    turns = np.linspace(0, 9, 300)
    truth = pd.DataFrame({"x": np.cos(turns), "y": np.sin(turns), "z": turns**2 / 30})
    cloud = truth + random.normal(0, 0.02, truth.shape)
    cloud.iloc[7] += 3  # a point that is truly wrong
    write("cloud.csv", cloud.assign(point=range(300)))
    write("truth.csv", truth)
    write("named.csv", truth.assign(point=range(300)).sample(frac=1, random_state=0))
    expected = compare_clouds("cloud.csv", "named.csv").mean_distance
    assert compare_clouds("cloud.csv", "truth.csv").mean_distance == pytest.approx(expected)
    write("from_one.csv", cloud.assign(point=range(1, 301)))
    write("shuffled.csv", truth.sample(frac=1, random_state=0))
    write("swapped.csv", truth.iloc[np.r_[290:300, 10:290, :10]])
    for files in ("from_one", "truth"), ("cloud", "shuffled"), ("cloud", "swapped"):
        with pytest.raises(MlpmdsError, match=f"{files[1]}.csv has no ids"):
            compare_clouds(*(f"{name}.csv" for name in files))
