"""Workbooks in and out."""

import re
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import call, write_points

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.readers import read_table
from mlpmds_cli.io.formats.writers import write_table
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

TABLE = [["lat", "lon"], [37.98, 23.73], [40, 22.94]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["B5"].number_format = "00000"
    book.save(path)
    return path


def read(path, **options):
    return open_points(path, ReadOptions(**options)).read()


def test_titles_margins_and_notes_are_left_out_and_cells_keep_their_kinds(tmp_path):
    rows = [["Towns of 2020"], [], [None, "code", "lat", "lon", "day", "mixed", "n"], []]
    rows += [[None, 726, 37.98, 23.73, date(2020, 1, 2), 1.5, 7], []]
    rows += [[None, "x", 40, "22,94", None, "#N/A", None]]
    batch = read(workbook(tmp_path / "a.xlsx", notes=[["Read me", "first"]], towns=rows))
    assert batch.coordinates.tolist() == [[37.98, 40], [23.73, 22.94]]
    assert batch.counts.lines_skipped == 4
    assert batch.table.drop_columns(["lat", "lon"]).to_pydict() == {
        "code": ["00726", "x"],
        "day": [date(2020, 1, 2), None],
        "mixed": ["1.5", "#N/A"],
        "n": [7, None],
    }


def test_several_sheets_are_listed_and_a_fault_names_its_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", a=TABLE, b=[["Title"], *TABLE, [], [99, 20]])
    with pytest.raises(MlpmdsError, match=r"\(a, b\); choose with `layer`"):
        read(path)
    assert read(path, layer="a").counts.rows == 2
    with pytest.raises(MlpmdsError, match="sheet b, row 6"):
        read(path, layer="b")


def test_a_sorted_header_is_no_title(tmp_path):
    path = workbook(tmp_path / "a.xlsx", a=[TABLE[1], TABLE[0], TABLE[2]])
    with pytest.raises(MlpmdsError, match="row 1 has data and is above the header"):
        read(path)
    assert read(path, skip_rows=1).counts.rows == 1


def test_a_damaged_sheet_is_one_line(tmp_path):
    whole = zipfile.ZipFile(workbook(tmp_path / "a.xlsx", a=TABLE))
    with whole, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -150 if "sheet2" in name else None])
    with pytest.raises(MlpmdsError, match="damaged or cut short"):
        read(tmp_path / "b.xlsx")


def test_text_stays_text_and_numbers_keep_their_digits(tmp_path):
    kept = {"=A1": ["=1+1", "007", "#N/A"], "odd": ["a\x07\r\n", "_x0041_", " b "]}
    kept |= {"x": [0.1 + 0.2, None, -1e-300], "n": [1, None, 3], "ok": [True, False, None]}
    kept |= {"day": [date(2020, 1, 2)] * 3, "time": [datetime(2020, 1, 2, 3, 4, 5, 6000)] * 3}
    texts = {"big": [2**60 + 1] * 3, "old": [date(1850, 1, 2)] * 3}
    texts |= {"zoned": [datetime(2020, 1, 2, tzinfo=UTC)] * 3}
    write_table(path := tmp_path / "a.xlsx", pa.table(kept | texts), None)
    table = read_table(path)
    assert table.select(list(kept)).to_pydict() == kept
    expected = ["1152921504606846977", "1850-01-02", "2020-01-02 00:00:00.000000Z"]
    assert [table[name][0].as_py() for name in texts] == expected
    with zipfile.ZipFile(path) as archive:
        assert not re.search(rb'<f>|t="e"', archive.read("xl/worksheets/sheet1.xml"))


@pytest.mark.parametrize("command", ["run", "project"])
def test_too_many_rows_are_refused_before_any_is_read(tmp_path, model, command):
    nowhere = pa.repeat(99.0, 2**20)
    pq.write_table(pa.table({"lat": nowhere, "lon": nowhere}), points := tmp_path / "a.parquet")
    flags = ["-o", tmp_path / "a.xlsx", *["--model", model] * (command == "project")]
    assert "holds 1,048,575 rows" in call(command, points, *flags, code=1).output
    call(command, write_points(points, 9), *flags)
    assert openpyxl.load_workbook(tmp_path / "a.xlsx")["map"].max_row == 10
