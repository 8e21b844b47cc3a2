"""Parquet from every common writer, through every path, read back by every common reader."""

import base64
import csv
import datetime
import decimal
import json
import subprocess
import sys

import duckdb
import fastparquet
import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pyproj
import pytest

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.artifacts.records import read_record
from mlpmds_cli.io.formats.parquet import thrift
from mlpmds_cli.io.formats.readers import read_table
from mlpmds_cli.settings import Destination, ProjectSettings, ReadOptions, Workers
from mlpmds_cli.stages.project.stage import project

ROWS = 408
ATHENS = {"lat": [37.98], "lon": [23.73]}
END_OF_TIME = datetime.datetime(9999, 12, 31)


def cycled(*values):
    return [values[row % len(values)] for row in range(ROWS)]


# Places repeat, so that the new columns are stored in a dictionary of 8-bit codes.
PLACES = np.random.default_rng(0).uniform([37, 21], [40, 24], (150, 2)).round(4).tolist()
CELLS = {
    "lat": cycled(*(place[0] for place in PLACES)),
    "lon": cycled(*(place[1] for place in PLACES)),
    "id": [1_700_000_000_000_000_001 + row for row in range(ROWS)],
    "name": cycled("007", "NA", 'Αθήνα, "GR"', None),
    "count": cycled(-3, None, 7),
    "open": cycled(True, False),
    "until": cycled(END_OF_TIME, datetime.datetime(2020, 1, 2, 3, 4, 5, 6), None),
}


def by_duckdb(table, path):
    with duckdb.connect() as database:
        database.from_arrow(table).write_parquet(str(path))


def by_fastparquet(table, path):
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    fastparquet.write(str(path), frame, write_index=False)


def like_spark(table, path):
    pq.write_table(table, path, flavor="spark", store_schema=False, data_page_version="1.0")


def from_pandas(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def in_fastparquet(path):
    with path.open("rb") as file:
        return from_pandas(fastparquet.ParquetFile(file).to_pandas())


WRITERS = {
    "pyarrow": pq.write_table,
    "spark": like_spark,
    "duckdb": by_duckdb,
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "fastparquet": by_fastparquet,
}
READERS = {
    "pyarrow": lambda path: pq.read_table(path, coerce_int96_timestamp_unit="us"),
    "duckdb": lambda path: duckdb.read_parquet(str(path)).to_arrow_table(),
    "polars": lambda path: pl.read_parquet(path).to_arrow(),
    "fastparquet": in_fastparquet,
}


def copy_small_files(monkeypatch):
    monkeypatch.setattr("mlpmds_cli.io.formats.parquet.writer._FEWEST_BYTES_COPIED", 0)


@pytest.fixture(params=["as small files", "as large files"])
def mapped(model, tmp_path, monkeypatch, request):
    """Project the Parquet files in the test's folder, and give the path of the map."""
    if request.param == "as large files":
        copy_small_files(monkeypatch)

    def run(output="map.pq", *where, **options):
        inputs = sorted(tmp_path.glob("*.parquet"))
        destination, read = Destination(tmp_path / output), ReadOptions(where=where)
        project(inputs, model, destination, read, Workers(), ProjectSettings(**options))
        return tmp_path / output

    return run


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def positions(model, cells):
    return load_model(model).project(np.array([cells["lat"], cells["lon"]]))[0]


@pytest.mark.parametrize("path", ["whole", "filtered", "many files"])
@pytest.mark.parametrize("writer", WRITERS)
def test_every_reader_sees_every_cell_unchanged(model, mapped, tmp_path, writer, path):
    table = pa.table(CELLS)
    for start in range(0, ROWS, rows := ROWS // 24 if path == "many files" else ROWS):
        WRITERS[writer](table.slice(start, rows), tmp_path / f"{start:03}.parquet")
    skipped = 5 if path == "filtered" else 0
    output = mapped("map.pq", *[f"id>={CELLS['id'][skipped]}"] * bool(skipped))
    expected = table.slice(skipped).to_pydict()
    for reader, read in READERS.items():
        found, wanted = read(output), dict(expected)
        if (writer, path, reader) == ("spark", "whole", "fastparquet"):
            # It overflows on INT96 itself, and must do so alike in the input and the map.
            assert found["until"].equals(read(tmp_path / "000.parquet")["until"])
            del wanted["until"]
        assert found.select(list(wanted)).to_pydict() == wanted, reader
        places = [found["map_x"], found["map_y"]]
        np.testing.assert_allclose(places, positions(model, wanted), atol=0.05, err_msg=reader)


@pytest.mark.parametrize("writer", WRITERS)
def test_every_cell_reaches_csv_unchanged(mapped, tmp_path, writer):
    WRITERS[writer](pa.table(CELLS), tmp_path / "in.parquet")
    output = mapped("map.csv")
    parsers = {"lat": float, "lon": float, "name": str, "open": json.loads}
    parsers["until"] = datetime.datetime.fromisoformat
    rows = read_csv(output)
    for name, values in CELLS.items():
        assert [parsers.get(name, int)(row[name]) if row[name] else None for row in rows] == values
    for found in duckdb.read_csv(str(output)).pl(), pl.read_csv(output, try_parse_dates=True):
        assert found.select(list(CELLS)).to_dict(as_series=False) == CELLS


def edit_footer(path, change):
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = thrift.encode(change(thrift.decode(data[start:-8])))
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


@pytest.mark.parametrize(
    ("name", "copied"),
    [
        ("parquet-cpp-arrow version 21.0.0", True),
        ("parquet-mr version 1.13.1 (build db41831)", True),
        ("DuckDB version v1.1.3 (build 19864453f7)", True),
        ("Polars", True),
        ("parquet-cpp version 1.5.1-SNAPSHOT", False),
        ("parquet-mr version 1.6.0", False),
        ("fastparquet-python version 2024.11.0 (build 0)", False),
        ("", False),
    ],
)
def test_only_known_writers_are_copied_and_none_lends_its_name(
    mapped, tmp_path, monkeypatch, name, copied
):
    copy_small_files(monkeypatch)
    source = tmp_path / "in.parquet"
    pq.write_table(pa.table(CELLS), source, compression="gzip", data_page_version="1.0")
    ours = pq.read_metadata(source).created_by
    edit_footer(source, lambda footer: footer | {6: (footer[6][0], name.encode())})
    after = pq.ParquetFile(mapped())
    assert after.read(list(CELLS)).to_pydict() == CELLS
    assert (after.metadata.row_group(0).column(0).compression == "GZIP") == copied
    assert after.metadata.created_by == ours


def test_int96_keeps_nanoseconds_and_far_years_or_refuses(mapped, tmp_path):
    fine = {"seen": pa.array([1_600_000_000_123_456_789], pa.timestamp("ns"))}
    far = {"until": [END_OF_TIME], "history": [[{"from": datetime.datetime(1, 1, 1)}]]}
    for columns in fine, far:
        like_spark(table := pa.table(ATHENS | columns), tmp_path / "in.parquet")
        assert pq.read_table(mapped("map.pq", "lat>0"), columns=table.column_names).equals(table)
        assert read_table(tmp_path / "in.parquet").equals(table)
    assert len(read_csv(mapped("map.csv", "until>9000-01-01"))) == 1
    like_spark(pa.table(ATHENS | fine | far), tmp_path / "in.parquet")
    assert pq.read_table(mapped())["seen"][0] == fine["seen"][0]
    with pytest.raises(MlpmdsError, match="nanoseconds in seen"):
        mapped("map.csv")


def test_duckdbs_own_types_survive_a_filter(mapped, tmp_path):
    source = tmp_path / "in.parquet"
    duckdb.sql("""
        select 38.0 lat, 23.0 lon, uuid() id, interval 3 day stay, '{"a": 1}'::json extra,
        '12:00:00+00'::timetz opens, 'infinity'::timestamp until, '-infinity'::date since,
        [interval 1 month] stays, 18446744073709551615::ubigint big, map {'k': 1.5} pairs
    """).write_parquet(str(source))
    before = duckdb.read_parquet(str(source))
    after = duckdb.read_parquet(str(mapped("map.pq", "lat>0"))).select(*before.columns)
    assert (after.types, after.fetchall()) == (before.types, before.fetchall())
    (row,) = read_csv(mapped("map.csv"))
    assert (row["until"], row["since"]) == ("infinity", "-infinity")
    assert row["id"] == str(before.select("id").fetchall()[0][0])


def test_polars_own_types_and_keys_survive_a_filter(mapped, tmp_path):
    frame = pl.DataFrame(ATHENS | {"tags": [["a"]], "at": [datetime.time(1)], "raw": [b"\0"]})
    frame = frame.with_columns(
        kind=pl.lit("b", pl.Categorical), size=pl.lit("S", pl.Enum(["L", "S"]))
    )
    frame.write_parquet(tmp_path / "in.parquet", metadata={"owner": "me"})
    for where in (), ("kind=b",):
        output = mapped("map.pq", *where)
        found = pl.read_parquet(output, columns=frame.columns)
        assert (found.schema, found.rows()) == (frame.schema, frame.rows())
        assert pl.read_parquet_metadata(output)["owner"] == "me"


@pytest.mark.parametrize("where", [(), ("lat>38",)])
@pytest.mark.parametrize("write", [fastparquet.write, lambda path, frame: frame.to_parquet(path)])
def test_an_index_that_pandas_keeps_in_the_footer_is_a_column(mapped, tmp_path, write, where):
    frame = pd.DataFrame({"lat": [38.0, 39.0], "lon": 23.0}, pd.RangeIndex(70, 90, 10, name="id"))
    write(str(tmp_path / "in.parquet"), frame)
    expected = [70, 80][len(where) :]
    assert pd.read_parquet(mapped("map.pq", *where)).index.tolist() == expected
    assert [int(row["id"]) for row in read_csv(mapped("map.csv", *where))] == expected


def test_fastparquet_reads_its_categories_integers_and_durations_back(mapped, tmp_path):
    frames = []
    for name, kinds, count in ("a", "xy", pd.array([1], "Int8")), ("b", "yz", pd.array([1000])):
        frame = pd.DataFrame({"lat": 38.0, "lon": 23.0, "kind": pd.Categorical([*kinds] * 600)})
        stays = pd.to_timedelta([50, -1] * 600, "h").as_unit("us")
        frames.append(frame.assign(n=count.repeat(1200), stay=stays))
        fastparquet.write(str(tmp_path / f"{name}.parquet"), frames[-1])
    expected = pd.concat(frames).to_dict("list")
    assert in_fastparquet(mapped()).select(list(expected)).to_pydict() == expected
    stays = [row["stay"] for row in read_csv(mapped("map.csv"))[:2]]
    assert stays == ["50:00:00.000000", "-01:00:00.000000"]


def test_geo_and_our_record_are_seen_outside_the_arrow_schema(mapped, tmp_path):
    geo = {"version": "1.1.0", "columns": {"spot": {"encoding": "WKB", "geometry_types": []}}}
    frame = pl.DataFrame({"spot": [geopandas.points_from_xy([23.73], [37.98])[0].wkb]})
    frame.write_parquet(tmp_path / "in.parquet", metadata={"geo": json.dumps(geo)})
    output = mapped()
    assert geopandas.read_parquet(output).geometry[0].x == 23.73
    keys = {"mlpmds": pl.read_parquet_metadata(output)["mlpmds"]}
    pl.read_parquet(output).write_parquet(tmp_path / "again.pq", metadata=keys)
    assert read_record(tmp_path / "again.pq").kind == "map"


def test_views_can_be_filtered(mapped, tmp_path):
    table = pa.table(
        {
            "lat": [38.0, 39.0],
            "lon": [23.0, 23.0],
            "name": pa.array(["a", "b"], pa.string_view()),
            "raw": pa.array([b"a", None], pa.binary_view()),
            "tags": pa.array([["x"], []], pa.list_(pa.string_view())),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    for where in "name=a", "name<b":
        found = pq.read_table(mapped("map.pq", where), columns=table.column_names)
        assert found.equals(pq.read_table(tmp_path / "in.parquet")[:1])


def test_files_of_different_writers_are_one_table(mapped, tmp_path):
    table = pa.table(CELLS)
    for name, write in WRITERS.items():
        write(table, tmp_path / f"{name}.parquet")
    coded = table.set_column(3, "name", table["name"].dictionary_encode())
    pq.write_table(coded, tmp_path / "coded.parquet")
    found = pq.read_table(mapped(), columns=list(CELLS)).to_pydict()
    assert found == {name: values * 6 for name, values in CELLS.items()}


@pytest.mark.parametrize("exact", [2**53 + 1, decimal.Decimal("0.12345678901234567891")])
def test_a_float_in_one_file_rounds_no_cell_of_another(mapped, tmp_path, exact):
    for name, value in ("a", exact), ("b", 0.5):
        pq.write_table(pa.table(ATHENS | {"amount": [value]}), tmp_path / f"{name}.parquet")
    with pytest.raises(MlpmdsError, match="amount"):
        mapped()


def geo_of(path):
    return json.loads(pq.read_metadata(path).metadata[b"geo"])


def points_in_duckdb(path, version):
    rows = "select n, 'POINT (23.73 37.98)'::geometry geometry from range(2) rows(n)"
    duckdb.sql(f"copy ({rows}) to '{path}' (geoparquet_version '{version}')")


def test_geoparquet_2_has_parquets_own_type_or_says_1(mapped, tmp_path):
    def stored(path):
        kind = pq.read_metadata(path).schema.column(1).logical_type.to_json()
        return geo_of(path)["version"], json.loads(kind)["Type"]

    points_in_duckdb(tmp_path / "a.parquet", "V2")
    output = mapped("some.pq", "n=1")
    assert stored(mapped()) == stored(output) == ("2.0.0", "Geometry")
    assert geopandas.read_parquet(output).geometry[0].y == 37.98
    points_in_duckdb(tmp_path / "b.parquet", "V1")
    assert stored(mapped()) == ("1.1.0", "None")


def test_one_crs_in_any_wording_is_one_table(mapped, tmp_path):
    points = geopandas.points_from_xy([23.73], [37.98])
    frame = geopandas.GeoDataFrame({"n": [9]}, geometry=points, crs=4326)
    frame.to_parquet(tmp_path / "a.parquet", write_covering_bbox=True)
    frame.to_crs("OGC:CRS84").to_parquet(tmp_path / "b.parquet")
    points_in_duckdb(tmp_path / "c.parquet", "V1")  # with no CRS, as GDAL also writes WGS 84
    found = geopandas.read_parquet(output := mapped())
    assert (len(found), found.crs) == (4, pyproj.CRS(4326))
    assert np.ptp(found.map_x) < 0.05
    assert "covering" not in geo_of(output)["columns"]["geometry"]
    frame.to_crs(2100).to_parquet(tmp_path / "d.parquet")
    with pytest.raises(MlpmdsError, match="differ in the CRS of geometry"):
        mapped()


def test_a_page_whose_checksum_fails_is_an_error(mapped, tmp_path):
    source = tmp_path / "in.parquet"
    plain = {"compression": "none", "write_statistics": False}
    pq.write_table(pa.table(ATHENS), source, write_page_checksum=True, **plain)
    source.write_bytes(source.read_bytes().replace(*(np.float64(x).tobytes() for x in (37.98, 38))))
    for read in mapped, lambda: read_table(source):
        with pytest.raises(MlpmdsError, match=r"in\.parquet is damaged.*checksum"):
            read()


class KeysInTheOpen(encryption.KmsClient):
    def wrap_key(self, key, master):
        return base64.b64encode(key)


@pytest.mark.parametrize("plain_footer", [True, False])
def test_encryption_is_named(mlpmds, model, tmp_path, plain_footer):
    secret = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": ["name"]}, plaintext_footer=plain_footer
    )
    keys = encryption.CryptoFactory(lambda _: KeysInTheOpen())
    properties = keys.file_encryption_properties(encryption.KmsConnectionConfig(), secret)
    pq.write_table(pa.table(CELLS), tmp_path / "in.parquet", encryption_properties=properties)
    arguments = [tmp_path / "in.parquet", "--model", model, "-o", tmp_path / "map.pq"]
    assert "give a decrypted copy" in mlpmds("project", *arguments, code=1).stderr


PEAK = """
import sys, pyarrow
from mlpmds_cli.settings import Destination, ProjectSettings, ReadOptions, Workers
from mlpmds_cli.stages.project.stage import project
project([sys.argv[1]], sys.argv[2], Destination("-", "csv"), ReadOptions(), Workers(1))
print(pyarrow.default_memory_pool().max_memory(), file=sys.stderr)
"""


@pytest.mark.parametrize("storage", ["dictionary", "category", "delta"])
def test_a_long_repeated_text_needs_little_memory(model, tmp_path, storage):
    rows = 22_000  # 400 MB of text, after a start that gives no hint of it
    codes = (np.arange(rows) >= 2000).astype(np.int32)
    note = pa.DictionaryArray.from_arrays(codes, ["short", "x" * 20_000])
    table = pa.table({"lat": np.full(rows, 38.0), "lon": np.full(rows, 23.0), "note": note})
    options = {"store_schema": storage == "category"}
    if storage == "delta":
        table = table.set_column(2, "note", note.dictionary_decode())
        options |= {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}
    pq.write_table(table, tmp_path / "in.parquet", **options)
    command = [sys.executable, "-c", PEAK, tmp_path / "in.parquet", model]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    assert int(done.stderr) < 300 << 20
