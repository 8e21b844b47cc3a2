"""Cells in CSV and NPZ, and under `--where`: exact, counted or refused."""

import csv
import decimal
import json

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import call

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.writers import write_table
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

FORMULAS = [
    *("=1+1", "@SUM(A1)", "=A1", "+A1", "-A1", "-2+3", "+1-A1", "-1*B2", "\t=1", " =1", "\r@F(1)"),
    *('=HYPERLINK("x")', "-2-LOG10(5)", "+1|' /C x'!A0", "@a+SUM (1)", "-SUM(1)", "- item"),
]
PLAIN = [
    *("-5", "+3.5e+10", "-1,5", "-.5", "-12%", "-inf", "-", "--", "=", "", "a=b", "'=1", " a"),
    *("+30 210 123 4567", "+1 (555) 010-9999", "+44 (0)20 7946 0000 ext. 12", "+30 21; +30 22"),
    *("@alice", "@bob_1@example.org", "@Νίκος", "-2°35'16\"", "-3.5 m", "-33.9,+18.4", "-$5"),
]
BIG = 1_700_000_000_000_000_001


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("name", ["table.csv", "table.tsv"])
def test_formulas_stay_text_and_nothing_else_changes(tmp_path, name):
    texts = pa.array([*PLAIN, None, *FORMULAS])
    table = pa.table({"=head": texts, "coded": texts.dictionary_encode()})
    write_table(tmp_path / name, table.slice(1), None)
    expected = [*PLAIN[1:], "", *(f"'{text}" for text in FORMULAS)]
    assert read_rows(tmp_path / name) == [["'=head", "coded"], *([text] * 2 for text in expected)]


def test_changed_cells_are_counted(mlpmds, model, tmp_path):
    columns = {"lat": [38.0, 38.1], "lon": [23.0, 23.1], "=note": ["=1+1", None]}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    for output, note in ("map.csv", "apostrophe before 2 cells"), ("map.npz", "Wrote 1 null as"):
        done = mlpmds("project", tmp_path / "in.parquet", "--model", model, "-o", tmp_path / output)
        assert note in done.stdout + done.stderr


@pytest.mark.skipif(pa.cpp_version_info.major < 22, reason="pyarrow 21 cannot write decimal32")
def test_where_takes_the_narrowest_decimals(tmp_path):
    prices = pa.array([decimal.Decimal("0.29"), decimal.Decimal("0.30")], pa.decimal32(3, 2))
    pq.write_table(pa.table({"lat": [1, 2], "lon": [3, 4], "price": prices}), tmp_path / "in.pq")
    source = open_points(tmp_path / "in.pq", ReadOptions(where=("price>=0.3",)))
    assert source.read().table["lat"].to_pylist() == [2]


def test_times_within_lists_keep_their_nanoseconds(tmp_path):
    times = pa.array([[1, None]], pa.list_(pa.timestamp("ns")))
    write_table(tmp_path / "table.csv", pa.table({"times": times}), None)
    cell = read_rows(tmp_path / "table.csv")[1][0]
    assert json.loads(cell) == ["1970-01-01 00:00:00.000000001", None]


def test_npz_holds_integers_exactly(tmp_path):
    write_table(tmp_path / "t.npz", pa.table({"id": [BIG, 1], "count": [2**53, None]}), None)
    arrays = np.load(tmp_path / "t.npz")
    assert arrays["id"].tolist() == [BIG, 1]
    np.testing.assert_array_equal(arrays["count"], [2**53, np.nan])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [BIG, None]}, "id has nulls"),
        ({"id": [-BIG, None]}, "id has nulls"),
        ({"mlpmds": [1]}, "named 'mlpmds'"),
        ({"a": [1], "a.npy": [2]}, "named 'a.npy'"),
        ({"code": ["a\0"]}, "code ends in NUL"),
    ],
)
def test_npz_refuses_what_it_would_lose(tmp_path, columns, message):
    with pytest.raises(MlpmdsError, match=message):
        write_table(tmp_path / "t.npz", pa.table(columns), None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(22, 2), pa.string()])
@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        (f">{BIG}", [2]),
        (f">={BIG}", [1, 2]),
        (f"<{BIG}", [0]),
        (f"<={BIG}.5", [0, 1]),
        (f"={BIG}", [1]),
        (f"!={BIG}", [0, 2, 3]),
        (">1.7e18", [1, 2]),
        (">0", [0, 1, 2]),
        ("<1e999", [0, 1, 2]),
    ],
)
def test_where_compares_every_digit(tmp_path, kind, condition, rows):
    ids = pa.array([*(decimal.Decimal(BIG + step) for step in (-1, 0, 1)), None]).cast(kind)
    table = pa.table({"lat": [0.0, 1.0, 2.0, 3.0], "lon": [23.0] * 4, "id": ids})
    pq.write_table(table, tmp_path / "in.parquet")
    source = open_points(tmp_path / "in.parquet", ReadOptions(where=(f"id{condition}",)))
    assert source.read().table["lat"].to_pylist() == rows


def test_durations_are_iso_8601_in_text(tmp_path):
    spans = pa.array([90_000_000_000, -500_000_001, 0, None], pa.duration("ns"))
    nested = pa.array([[("k", 60)]] * 4, pa.map_(pa.string(), pa.duration("s")))
    write_table(tmp_path / "table.csv", pa.table({"span": spans, "nested": nested}), None)
    expected = [[text, '[["k", "PT60S"]]'] for text in ("PT90S", "PT-0.500000001S", "PT0S", "")]
    assert read_rows(tmp_path / "table.csv")[1:] == expected


def test_a_parquet_interval_is_iso_8601_in_text(model, tmp_path):
    duckdb.sql(
        "select 38.0 lat, 23.0 lon, interval '1 year 2 days 1.5 seconds' stay, [stay] stays"
    ).write_parquet(str(tmp_path / "in.parquet"))
    call("project", tmp_path / "in.parquet", "--model", model, "-o", tmp_path / "map.csv")
    assert read_rows(tmp_path / "map.csv")[1][2:4] == ["P12M2DT1.5S", '["P12M2DT1.5S"]']
