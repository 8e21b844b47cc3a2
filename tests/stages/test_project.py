"""`mlpmds project`: rows, columns, formats and pipes."""

import csv
import datetime
import decimal
import io
import json
import subprocess
import sys

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.artifacts.records import read_record
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import Destination, ReadOptions, Workers
from mlpmds_cli.stages.project.stage import project, project_source

ADDED = ["map_x", "map_y", "in_domain"]
CITIES = "name,lat,lon\nAthens,+37.980,23.73\nNowhere,,\nPatras,38.25,21.73\nOslo,59.9,10.7\n"


@pytest.fixture
def cities(tmp_path):
    (tmp_path / "cities.csv").write_text(CITIES)
    return tmp_path / "cities.csv"


def scattered(rows):
    random = np.random.default_rng(0)
    return {"lat": random.uniform(37, 40, rows), "lon": random.uniform(21, 24, rows)}


def assert_positions(table, model):
    coordinates = np.stack([table["lat"].to_numpy(), table["lon"].to_numpy()])
    found = [table["map_x"].to_numpy(), table["map_y"].to_numpy()]
    np.testing.assert_allclose(found, load_model(model).project(coordinates)[0], atol=0.05, rtol=0)


def test_every_row_comes_out_with_true_distances(summary, model, cities, tmp_path):
    counts = summary("project", cities, "--model", model, "-o", tmp_path / "map.parquet")
    athens, nowhere, patras, oslo = pq.read_table(tmp_path / "map.parquet").to_pylist()
    distance = np.hypot(athens["map_x"] - patras["map_x"], athens["map_y"] - patras["map_y"])
    true = pyproj.Geod(ellps="WGS84").inv(23.73, 37.98, 21.73, 38.25)[2]
    assert distance == pytest.approx(true, abs=100)
    assert [nowhere[name] for name in ADDED] == [None] * 3
    assert (athens["in_domain"], oslo["in_domain"], athens["lat"]) == (True, False, 37.98)
    assert [counts[key] for key in ("rows", "rows_without_coordinates", "rows_outside")] == [
        4,
        1,
        1,
    ]
    assert read_record(tmp_path / "map.parquet").details["model"] == load_model(model).digest


def every_type(rows):
    def cycled(values, kind=None):
        return pa.array(values, kind).take(np.arange(rows) % len(values))

    return pa.table(
        scattered(rows)
        | {
            "few": cycled(["NA", "007", None]),
            "many": pa.array(np.arange(rows)).cast(pa.large_string()),
            "a.b": cycled([1, None], pa.uint8()),
            "category": cycled(["x", "y", None]).dictionary_encode(),
            "moment": cycled([datetime.datetime(2020, 1, 2)], pa.timestamp("ns", "Europe/Athens")),
            "span": cycled([5, None], pa.duration("s")),
            "money": cycled([decimal.Decimal("1.10"), None]),
            "bytes": cycled([b"\xff\x00", None]),
            "nested": cycled([{"tags": ["a", None]}, None]),
            "pairs": cycled([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
            "nothing": pa.nulls(rows),
        }
    )


@pytest.mark.parametrize("where", [(), ("lat>0",)], ids=["copied", "decoded"])
@pytest.mark.parametrize(
    ("rows", "storage"),
    [
        (0, {}),
        (1, {}),
        (300_000, {"row_group_size": 200_000}),
        (1000, {"row_group_size": 10}),
        (5000, {"use_dictionary": False, "column_encoding": {"few": "DELTA_BYTE_ARRAY"}}),
        (5000, {"compression": "zstd", "data_page_version": "2.0", "write_page_index": True}),
        (5000, {"use_deprecated_int96_timestamps": True, "store_schema": False, "version": "1.0"}),
    ],
)
def test_columns_of_any_type_come_through_intact(model, tmp_path, rows, storage, where):
    source, output = tmp_path / "points.parquet", tmp_path / "map.parquet"
    pq.write_table(every_type(rows).replace_schema_metadata({"owner": "me"}), source, **storage)
    project([source], model, Destination(output), ReadOptions(where=where), Workers())
    before, after = (
        pq.read_table(path, coerce_int96_timestamp_unit="us") for path in (source, output)
    )
    assert after.column_names == before.column_names + ADDED
    assert after.drop_columns(ADDED).equals(before)
    assert after.schema.metadata.items() >= (before.schema.metadata or {}).items()
    assert_positions(after, model)


def test_the_bytes_do_not_depend_on_the_threads(model, tmp_path):
    pq.write_table(pa.table(scattered(400_000)), tmp_path / "points.parquet")
    for jobs in 1, 3:
        output = tmp_path / f"{jobs}.parquet"
        project(
            [tmp_path / "points.parquet"], model, Destination(output), ReadOptions(), Workers(jobs)
        )
    assert (tmp_path / "1.parquet").read_bytes() == (tmp_path / "3.parquet").read_bytes()


def test_a_file_that_is_replaced_midway_is_noticed(model, tmp_path):
    pq.write_table(pa.table(scattered(2)), tmp_path / "points.parquet")
    source = open_points([tmp_path / "points.parquet"], ReadOptions())
    pq.write_table(pa.table(scattered(3)), tmp_path / "points.parquet")
    with pytest.raises(MlpmdsError, match="changed while it was being read"):
        project_source(source, load_model(model), Destination(tmp_path / "map.parquet"), Workers())


def test_partitions_become_columns(model, tmp_path):
    for day in "01", "02":
        (tmp_path / "in" / f"day={day}").mkdir(parents=True)
        pq.write_table(pa.table(scattered(2)), tmp_path / "in" / f"day={day}" / "part.parquet")
    project(
        [tmp_path / "in"], model, Destination(tmp_path / "map.parquet"), ReadOptions(), Workers()
    )
    table = pq.read_table(tmp_path / "map.parquet")
    assert table["day"].to_pylist() == ["01", "01", "02", "02"]
    assert_positions(table, model)


def test_any_table_can_be_written_as_text_or_npz(model, tmp_path):
    pq.write_table(every_type(2000), tmp_path / "points.parquet")
    for name in "map.tsv", "map.npz":
        project(
            [tmp_path / "points.parquet"],
            model,
            Destination(tmp_path / name),
            ReadOptions(),
            Workers(),
        )
    with (tmp_path / "map.tsv").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert (rows[0]["bytes"], json.loads(rows[0]["nested"])) == ("ff00", {"tags": ["a", None]})
    arrays = np.load(tmp_path / "map.npz")
    assert arrays["map_x"].tolist() == [float(row["map_x"]) for row in rows]
    assert arrays["few"].tolist() == [row["few"] for row in rows]


def test_pipes_keep_their_format(mlpmds, model, cities, tmp_path):
    assert "--output" in mlpmds("project", cities, "--model", model, code=2).stderr
    text = mlpmds("project", "-", "--model", model, stdin=CITIES).stdout
    assert [row[:3] for row in csv.reader(io.StringIO(text))] == list(
        csv.reader(io.StringIO(CITIES))
    )
    pq.write_table(pa.table(scattered(5)), tmp_path / "points.parquet")
    given = (tmp_path / "points.parquet").read_bytes()
    answer = mlpmds("project", "-", "--model", model, "-o", "-", stdin=given, text=False).stdout
    assert_positions(pq.read_table(pa.BufferReader(answer)), model)


def test_a_live_feed_is_answered_line_by_line_until_the_reader_leaves(model):
    command = [sys.executable, "-m", "mlpmds_cli", "project", "-", "--model", model]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        for line in CITIES.splitlines(keepends=True):
            process.stdin.write(line)
            assert line.split(",")[0] in process.stdout.readline()
        process.stdout.close()
        process.stdin.write("Volos,39.36,22.94\n")
        assert (process.wait(30), process.stderr.read()) == (141, "")


def test_a_clash_of_names_needs_a_prefix(mlpmds, model, tmp_path):
    again = ["project", model.with_name("map.parquet"), "--model", model, "-o", tmp_path / "m.pq"]
    assert "--prefix" in mlpmds(*again, code=1).stderr
    mlpmds(*again, "--prefix", "new_")
    table = pq.read_table(tmp_path / "m.pq")
    np.testing.assert_allclose(table["new_map_x"], table["map_x"], atol=0.05, rtol=0)


def test_inverse_and_distortion(mlpmds, model, cities, tmp_path):
    forward, back = tmp_path / "map.parquet", tmp_path / "back.parquet"
    mlpmds("project", cities, "--model", model, "-o", forward, "--distortion", "--prefix", "a_")
    mlpmds("project", forward, "--model", model, "-o", back, "--inverse")
    athens, nowhere, *_ = pq.read_table(back).to_pylist()
    assert (athens["map_latitude"], athens["map_longitude"]) == pytest.approx((37.98, 23.73))
    assert athens["a_scale_max"] == pytest.approx(1, abs=0.001)
    assert (nowhere["map_latitude"], nowhere["a_scale_max"]) == (None, None)


def test_geopandas_opens_the_geometry(mlpmds, model, tmp_path):
    athens = geopandas.points_from_xy([23.73], [37.98], crs=4326).to_crs(3857)[0]
    geopandas.GeoDataFrame(geometry=[athens, None], crs=3857).to_parquet(tmp_path / "in.parquet")
    command = ["project", tmp_path / "in.parquet", "--model", model, "-o", tmp_path / "m.pq"]
    mlpmds(*command, "--geometry")
    frame = geopandas.read_parquet(tmp_path / "m.pq")
    assert frame.crs.is_engineering
    assert frame.geometry[0].coords[0] == (frame.map_x[0], frame.map_y[0])
    assert frame.geometry[1] is None
    assert frame["geometry"].crs == "EPSG:3857"

    mlpmds("export", model, "-o", tmp_path / "crs")
    mlpmds(*command, "--geometry", "--map-crs", tmp_path / "crs" / "crs.wkt")
    back = geopandas.read_parquet(tmp_path / "m.pq").to_crs(4326).geometry[0]
    assert (back.x, back.y) == pytest.approx((23.73, 37.98), abs=2e-4)
    (tmp_path / "other.wkt").write_text(pyproj.CRS(2100).to_wkt())
    refusal = mlpmds(*command, "--map-crs", tmp_path / "other.wkt", code=1).stderr
    assert "not this model's CRS" in refusal


def test_a_model_of_features_finds_its_own_columns(mlpmds, tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 60))
    pq.write_table(pa.table(dict(zip("abc", values, strict=True))), tmp_path / "in.parquet")
    source, saved = tmp_path / "in.parquet", tmp_path / "model.npz"
    mlpmds("run", source, "--features", "c,a", "-o", tmp_path / "1.pq", "--save-model", saved)
    mlpmds("project", source, "--model", saved, "-o", tmp_path / "2.pq")
    assert pq.read_table(tmp_path / "1.pq").equals(pq.read_table(tmp_path / "2.pq"))


def test_a_small_parquet_file_loads_no_heavy_library(model, tmp_path):
    pq.write_table(pa.table(scattered(1) | {"name": ["x"]}), tmp_path / "in.parquet")
    arguments = ["project", tmp_path / "in.parquet", "--model", model, "-o", tmp_path / "m.pq"]
    command = [sys.executable, "-X", "importtime", "-m", "mlpmds_cli", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"pandas", "scipy", "numba", "pyproj", "tqdm", "pyarrow.compute"}
