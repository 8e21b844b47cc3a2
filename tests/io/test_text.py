"""Delimited text, as people save it."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import text_column
from mlpmds_cli.io.formats.numbers import parse_numbers
from mlpmds_cli.io.formats.readers import Input, open_reader
from mlpmds_cli.io.formats.text.blocks import cut_blocks
from mlpmds_cli.io.formats.text.dialect import MAX_LINE_BYTES, Dialect
from mlpmds_cli.io.formats.text.reader import TextReader
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

CLEAN = "code,lat,lon,name\n007026,48.5,9.25,Tübingen\nNA,-22.5,17.125,Windhoek\n"
EXPECTED = [
    {"code": "007026", "lat": 48.5, "lon": 9.25, "name": "Tübingen"},
    {"code": "NA", "lat": -22.5, "lon": 17.125, "name": "Windhoek"},
]
GEONAMES = (
    "{}\t{}\tx\t\t37.5\t23.25\tP\tPPL\tNA\t\t08\t\t\t\t120\t\t{}\tEurope/Athens\t2016-03-18\n"
)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.txt", text)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        path = tmp_path / "points.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_points([path], ReadOptions(**options)).read()

    return read_content


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("48.5", '"48,5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "titles": "Stations,,,\nExported:,2024,by,hand\n\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# code, lat, lon, name\n" + CLEAN + "# the end\n",
    "empty rows": CLEAN.replace("\nNA", "\n\n,,,\n  \nNA") + ",,,\n\n",
    "spaces and signs": CLEAN.replace("48.5", " +048.5 ").replace("-22", "\N{MINUS SIGN}22"),
    "mark before a quote": CLEAN.replace("code", '"code"').encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip with notes": zipped(readme="About these places", places=CLEAN),
    "gtfs": zipped(agency="a,b\n1,2\n", stops=CLEAN),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(read, form):
    assert read(SAME_TABLE[form]).table.to_pylist() == EXPECTED


def test_other_encodings_need_the_flag(read):
    with pytest.raises(MlpmdsError, match=r"line 2.*`encoding`"):
        read(CLEAN.encode("cp1252"))
    late = CLEAN.replace("ü", "u") + "1,2,3,a\n" * 20_000 + "1,2,3,ü\n"
    with pytest.raises(MlpmdsError, match=r"line 20,004.*`encoding`"):
        read(late.encode("cp1252"))
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").table.to_pylist() == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,2,3\n", "line 4.* 3 cells and the table 4"),
        (CLEAN + "1,2,3,4,5\n", "line 4.* 5 cells"),
        (CLEAN + '1,2,3,"open\n1,2,3,4\n', "line 4.*never closed"),
        (CLEAN + '1,2,3,"open\n1,2,3,"other\n', "line 4.*a quote opens"),
        (CLEAN + '\n"a\nb",2,3,4\n5,6x,7,8\n', "line 7: lat is '6x'"),
        (CLEAN + "x" * (2 * MAX_LINE_BYTES), "line 4.*limit of 4 MB"),
        ("a," * 60_000 + "\n", "the limit is 50,000"),
        ("", "is empty"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (zipped(one=CLEAN, two=CLEAN), "holds 2 files"),
        (b"\x89PNG\r\n\x1a\n", "is a picture"),
    ],
    ids=range(11),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(MlpmdsError, match=message):
        read(content)


def test_lone_quotes_in_tab_files_swallow_no_row(read):
    names = ['"Big', 'the 5" stone', '"Old" Town', 'end"']
    lines = [f"{name}\t1\t2\n" for name in names]
    assert read("name\tlat\tlon\n" + "".join(lines)).table["name"].to_pylist() == names


def test_geonames_dump(read):
    rows = [(1, '"Big', 35), (2, "NA", -9999), (3, 'end"', 0)]
    table = read("".join(GEONAMES.format(*row) for row in rows)).table
    assert table["name"].to_pylist() == ['"Big', "NA", 'end"']
    assert table["dem"].to_pylist() == [35, None, 0]
    first = table.to_pylist()[0]
    assert (first["country_code"], first["admin1_code"], first["population"]) == ("NA", "08", 120)
    assert (first["latitude"], first["longitude"]) == (37.5, 23.25)


def test_a_table_of_coordinates_alone_keeps_its_blank_rows(read):
    assert read("lat,lon\n1,2\n,\n3,4\n").usable.tolist() == [True, False, True]


def test_a_header_alone_is_an_empty_table(read):
    for content in "lat,lon", "lat,lon\n\n\n", "lat,lon,name\r\n# none yet\r\n":
        assert read(content).coordinates.shape == (2, 0)


def test_tables_without_coordinates(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("Road distances;;\n\n;A;B\nA;0;1,5\nB;1,5;0\n")
    reader = open_reader(path)
    assert reader.read().to_pydict() == {
        "column_1": ["A", "B"],
        "A": ["0", "1,5"],
        "B": ["1,5", "0"],
    }
    assert reader.decimal_comma


def test_numbers_that_could_be_thousands_are_not_guessed():
    column = text_column(["1,234", "1.234", "2.5", "", "n/a", None, "12abc"])
    values, invalid = parse_numbers(column)
    np.testing.assert_equal(values[:3], [np.nan, 1.234, 2.5])
    assert np.flatnonzero(invalid).tolist() == [0, 6]
    values, invalid = parse_numbers(column, decimal_comma=True)
    np.testing.assert_equal(values[:3], [1.234, np.nan, 2.5])
    assert np.flatnonzero(invalid).tolist() == [1, 6]


def text_reader(dialect):
    return TextReader(
        Input("points"), pa.schema(dict.fromkeys(dialect.names, pa.string())), dialect
    )


cells = st.text(alphabet='a",\n é', max_size=6)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=12), st.integers(1, 20))
def test_rows_do_not_depend_on_where_the_text_is_cut(rows, size):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    data = b'5" nail,x\n' + buffer.getvalue().encode()
    file = text_reader(Dialect(",", True, ("a", "b")))
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    blocks = cut_blocks(chunks, file.dialect, size, file.name)
    found = [tuple(row.values()) for each in blocks for row in file.parse(each, "ab").to_pylist()]
    assert found == [('5" nail', "x"), *rows]


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3,a\n" * 100 + CLEAN,
        "".join(sorted(CLEAN.splitlines(keepends=True))),
        "a;48,5;9,25;b\n" + CLEAN.replace(",", ";"),
    ],
    ids=["appended", "sorted", "decimal commas"],
)
def test_rows_above_the_header_are_no_titles(read, content):
    with pytest.raises(MlpmdsError, match=r"line 1: the row .* is above the header"):
        read(content)


def test_every_line_is_a_row_or_is_counted(read):
    body = '1,2,3,"two\nlines"\n# 5 Main St,38.1,23.1\n\n,,,\n'
    counts = read("Stations\n\n" + CLEAN + body).counts
    assert counts.describe() == "3 rows (5 other lines skipped)"
    assert read(CLEAN).counts.lines_skipped == 0


def test_late_stray_quotes_in_a_tab_file_are_text(read):
    rows = [("x", "y")] * 9000 + [('"Big Rock', ""), ("a", "b"), ('depth 5"', "")]
    rows += [('"Old" Town', ""), ('"open', 'shut"'), ("c", '"last')]
    lines = [f"{name}\t{at % 90}\t2.5\t{note}\n" for at, (name, note) in enumerate(rows)]
    table = read('name\tlat\tlon\tnote\n"Mt Olympus"\t1\t2\t\n' + "".join(lines)).table
    assert list(zip(table["name"].to_pylist(), table["note"].to_pylist(), strict=True))[1:] == rows
    assert table["lat"].to_pylist()[1:] == [at % 90 for at in range(len(rows))]


def test_stray_quotes_that_join_rows_of_a_csv_are_refused(read):
    with pytest.raises(MlpmdsError, match=r"line 4: a quote opens a cell that ends on line 6"):
        read(CLEAN + 'a,1,2,"Big Rock\nb,3,4,x\nc,5,6,depth 5"\n')
    assert len(read(CLEAN + 'a,1,2,"Main St\nAthens, Attica, Greece, EU"\n').table) == 3


tab_cells = st.text(alphabet='a"\t', max_size=4) | st.text(alphabet='a"\n', max_size=4)


@given(st.lists(st.tuples(tab_cells, tab_cells), min_size=1, max_size=8), st.integers(1, 20))
def test_proper_quotes_in_a_tab_file_are_kept(rows, size):
    rows = [("1", "2", first, "3", second) for first, second in rows if "\t" not in first]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(rows)
    data = buffer.getvalue().encode()
    file = text_reader(Dialect("\t", True, tuple("abcde"), stray_quotes=True))
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    blocks = cut_blocks(chunks, file.dialect, size, file.name)
    tables = [file.parse(each, "abcde") for each in blocks]
    assert [tuple(row.values()) for table in tables for row in table.to_pylist()] == rows


@pytest.mark.parametrize("cell", ['The "Crown" Hotel', '"Crown"', "up\ndown", "a\tb"])
def test_a_tab_file_may_start_quoting_anywhere(read, cell):
    buffer = io.StringIO()
    rows = [("a", "lat", "lon", "b"), *[("plain", 1, 2, "text")] * 9000, (cell, 3, 4, cell)]
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(rows)
    table = read(buffer.getvalue() + '"Peak"\t5\t6\t"Big\n7" nail\t7\t8\tend"\n').table[9000:]
    assert table["a"].to_pylist() == [cell, '"Peak"', '7" nail']
    assert table["b"].to_pylist() == [cell, '"Big', 'end"']


def test_a_title_whose_numbers_are_no_place(read):
    assert read("Probe,8812,3.4,v2\n" + CLEAN).table.to_pylist() == EXPECTED
