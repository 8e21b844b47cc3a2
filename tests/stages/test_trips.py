"""Rows with two places."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pyproj
import pytest
from commands import call

from mlpmds_cli.io.points.ends import prefixes

NAMES = ["pickup_lat", "pickup_lon", "dropoff_lat", "dropoff_lon"]
ADDED = ["map_x", "map_y", "in_domain"]


def summary(*arguments):
    return json.loads(call(*arguments, "--json").stdout)


def positions(table, prefix=""):
    return np.array([table[f"{prefix}map_{axis}"].to_numpy() for axis in "xy"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Generated trips from Greece to Italy, and their map."""
    folder = tmp_path_factory.mktemp("trips")
    degrees = np.random.default_rng(0).uniform([37, 21, 42, 11], [40, 24, 45, 14], (40, 4)).T
    pq.write_table(pa.table(list(degrees), NAMES), folder / "trips.parquet")
    stacked = {"lat": degrees[::2].ravel(), "lon": degrees[1::2].ravel()}
    pq.write_table(pa.table(stacked), folder / "places.parquet")
    learn = ["-o", folder / "map.parquet", "--save-model", folder / "model.npz"]
    call("run", folder / "trips.parquet", *learn)
    return folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_map_is_that_of_both_ends_in_one_column():
    call("run", "places.parquet", "-o", "stacked.parquet")
    trips = pq.read_table("map.parquet")
    assert trips.column_names == NAMES + [
        end + name for end in ("pickup_", "dropoff_") for name in ADDED
    ]
    start, end = positions(trips, "pickup_"), positions(trips, "dropoff_")
    np.testing.assert_array_equal(
        np.hstack([start, end]), positions(pq.read_table("stacked.parquet"))
    )
    true = pyproj.Geod(ellps="WGS84").inv(*(trips[NAMES[at]].to_numpy() for at in (1, 0, 3, 2)))[2]
    np.testing.assert_allclose(np.hypot(*(start - end)), true, rtol=1e-3)
    assert summary("sample", "trips.parquet", "-o", "sample.parquet")["points"] == 80


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_eval_and_plot_take_both_ends_or_the_one_named(suffix):
    def error(path, *options):
        return summary("eval", path, *options)["rmse_m"]

    trips = f"again.{suffix}"
    for points, output in ("trips.parquet", trips), ("places.parquet", "both.parquet"):
        call("project", points, "--model", "model.npz", "-o", output)
    assert error(trips, "--reference", "map.parquet") == pytest.approx(error("both.parquet"))
    dropoffs = pytest.approx(error("both.parquet", "--where", "lon<15"))
    assert error(trips, "--lat-column", "dropoff_lat") == dropoffs
    assert error(trips, "--x-column", "dropoff_map_x", "--y-column", "dropoff_map_y") == dropoffs
    images = [
        call("plot", each, "-o", "-", "--title", "").stdout_bytes
        for each in (trips, "both.parquet")
    ]
    assert images[0] == images[1]


def test_one_end_may_be_missing_or_invalid(tmp_path):
    path = tmp_path / "gaps.csv"
    path.write_text(",".join(NAMES) + "\n38,22,,\n99,22,43,12\nNA,NA,,\n38,22,43,12\n")
    command = "project", path, "--model", "model.npz", "-o", tmp_path / "map.parquet"
    assert "line 3: pickup_lat is '99'" in call(*command, code=1).output
    counts = summary(*command, "--on-invalid", "null")
    assert [counts[key] for key in ("rows", "rows_without_coordinates", "rows_invalid")] == [
        4,
        2,
        1,
    ]
    table = pq.read_table(tmp_path / "map.parquet")
    start, end = (table[f"{end}_map_x"].to_pylist() for end in ("pickup", "dropoff"))
    assert (start, end) == ([start[3], None, None, start[3]], [None, end[3], None, end[3]])
    assert None not in (start[3], end[3])


def test_repeated_options_name_any_columns(tmp_path):
    path, output = tmp_path / "bare.csv", tmp_path / "map.parquet"
    pyarrow.csv.write_csv(
        pq.read_table("trips.parquet"), path, pa.csv.WriteOptions(include_header=False)
    )
    named = ["--lat-column", 1, "--lon-column", 2, "--lat-column", 3, "--lon-column", 4]
    call("project", path, "--model", "model.npz", "-o", output, "--prefix", "my_", *named)
    expected = positions(pq.read_table("map.parquet"), "dropoff_")
    np.testing.assert_array_equal(positions(pq.read_table(output), "my_place2_"), expected)
    assert summary("eval", output)["rmse_m"] == summary("eval", "map.parquet")["rmse_m"]
    assert "once for each place" in call("run", path, "-o", output, *named[:-2], code=2).output


def test_one_named_end_keeps_the_plain_names(tmp_path):
    output = tmp_path / "map.parquet"
    call("project", "trips.parquet", "--model", "model.npz", "-o", output, "--lat-column", NAMES[2])
    assert pq.read_schema(output).names == NAMES + ADDED


def test_no_end_is_dropped_in_silence(tmp_path):
    output = tmp_path / "out.parquet"
    assert "several places" in call("mds", "trips.parquet", "-o", output, code=1).output
    mixed = call("run", "trips.parquet", "places.parquet", "-o", output, code=1)
    assert "map them apart" in mixed.output


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("startLatitude startLongitude endLat endLng", "start_ end_"),
        ("lat1 lon1 lat2 lon2", "place1_ place2_"),
        ("lat_from lon_from tolat tolon", "from_ to_"),
        ("lat lon dme_latitude_deg dme_longitude_deg", " dme_"),
    ],
)
def test_prefixes(names, expected):
    columns = names.split()
    assert prefixes([columns[:2], columns[2:]]) == expected.split(" ")
