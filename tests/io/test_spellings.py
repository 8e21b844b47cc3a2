"""Coordinates as people write them."""

import csv
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest
from commands import TOWNS, call
from hypothesis import given
from hypothesis import strategies as st

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import text_column
from mlpmds_cli.io.points.sexagesimal import parse_angles, parse_pairs
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

PLACES = [[51.5, -33.25], [-2.75, 18.5]]
POSITIONS = {"lat_column": "2", "lon_column": "3"}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "points.csv").write_text(text, encoding="utf-8")
        return open_points(tmp_path / "points.csv", ReadOptions(**options)).read()

    return read_text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("n,lat,lon\n#loc+name,#geo+lat,#geo+lon\na,51.5,-2.75\nb,-33.25,18.5\n", {}),
        ("t,lat,lon\nUTC,degrees_north,degrees_east\na,51.5,-2.75\nb,-33.25,18.5\n", {}),
        ("a,51.5,-2.75\nb,-33.25,18.5\n", POSITIONS),
        ("a,51.5,-2.75\nb,-33.25,18.5\n", {"lat_column": "column_2", "lon_column": "column_3"}),
        ("Towns,,\nV1,V2,V3\na,51.5,-2.75\nb,-33.25,18.5\n", POSITIONS),
        ("0,1,2\na,51.5,-2.75\nb,-33.25,18.5\n", {"lat_column": "1", "lon_column": "2"}),
        ("a 51.5 -2.75\nb -33.25 18.5\n", POSITIONS),
        ("1,2,3\na,51.5,-2.75\nb,-33.25,18.5\n", POSITIONS | {"skip_rows": 1}),
        ("lat,lon\n1,2\nlat,lon\n51.5,-2.75\n-33.25,18.5\n", {"skip_rows": 2}),
        ("lat:lon\n51.5:-2.75\n-33.25:18.5\n", {"delimiter": ":"}),
        ('n lat lon\r\n "a  b"   51.5  -2.75 \r\n# a note\r\nb \t-33.25 18.5\r\n', {}),
        ("n lat lon\n- --- ---\na 51.5 -2.75\nb -33.25 18.5\n", {}),
        ("# lat lon\n5.15e+01 -2.75\n-33.25 18.5\n", {}),
        ("n lat lon\na 51,5 -2,75\nb -33,25 18,5\n", {}),
        ("lat,lon,\n51.5,-2.75\n-33.25,18.5\n", {}),
        ("lat,lon\n51.5,-2.75,\n-33.25,18.5,\n", {}),
        ("x_lon,y_lat\n-2.75,51.5\n18.5,-33.25\n", {}),
        ("XLAT,XLONG\n51.5,-2.75\n-33.25,18.5\n", {}),
        ("lat,lon\n51°30'N,2°45'W\n33.25 S,18.5\n", {}),
        ('n,loc\na,"51.5,-2.75"\nb,"(-33.25, 18.5)"\n', {}),
        ('n,lnglat\na,"[-2.75, 51.5]"\nb,"[18.5, -33.25]"\n', {}),
        ("n,position\na,2°45'W 51°30'N\nb,18.5E 33.25S\n", {}),
        ("n,at\na,-2.75 51.5\nb,18.5 -33.25\n", {"lon_column": "at"}),
        ("WKT\nPOINT (-2.75 51.5)\npoint z(18.5 -33.25 4)\n", {}),
        ("a,POINT (-2.75 51.5)\nb,SRID=4326;POINT(18.5 -33.25)\n", {"lat_column": "2"}),
    ],
)
def test_spellings_give_the_same_points(read, text, options):
    assert read(text, **options).coordinates.tolist() == PLACES


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,51.5,-2.75\nb,1.5,2.5\n", {}, "as numbers from 1.*`delimiter` or `skip_rows`"),
        ("a,POINT (1 2)\nb,POINT (3 4)\n", {}, "no header; give `lat_column=2`"),
        ("n lat lon\nRome 41.9 12.5\nNew York 40.7 -74\nOslo 60 11\n", {}, "line 3.*4 cells"),
        ("n,lat,lon\na,#N/A,#N/A\nb,1,2\n", {}, "line 2: lat is '#N/A'"),
        ("lat,lon\ndeg,degrees_west\n1,2\n", {}, "line 2"),
        ("lat,lon,z\ndeg,deg,ft\n1,2,3\n", {"alt_column": "z"}, "line 2"),
        ("lat,lon\n2°45'W,51°30'N\n", {}, "line 2: lat is"),
        ("lat,lon (°W)\n1,2.5E\n", {}, "line 2: lon"),
        ("latE7,lonE7\n515000000,-27500000\n", {}, "1e-7 degrees"),
        ("lat,ns,lon,ew\n5130.00,N,00245.00,W\n", {}, "ddmm.mm"),
        ("lat,lon\n5712345,512399\n", {}, "if these are metres"),
        ('n,loc\na,"[51.5, -2.75]"\n', {}, "`lat_column=loc` if it is the first"),
        ('n,loc\na,"151.2,-33.9"\n', {}, "swapped, say so with `lon_column=loc`"),
        ('n,loc\na,"1.5,2.5"\nb,"2.5,1.5"\nc,7\n', {}, "line 4: loc is '7'"),
        ('n,range\na,"1.5,2.5"\n', {}, "no columns named like"),
        ("n,g\na,POINT (1 2)\nb,POINT (1 2)\nc,POINT (1\n", {}, r"line 4.*POINT \(1"),
        ("n,g\na,SRID=4326;POINT (1 2)\nb,SRID=3857;POINT (1 2)\n", {}, "line 3"),
        ("lat,lon\n1,2\n", {"delimiter": "::"}, "one ASCII character"),
        ("lat,lon\n1,2\n", {"skip_rows": 5}, "leaves no row"),
    ],
)
def test_causes_are_named(read, text, options, message):
    with pytest.raises(MlpmdsError, match=message):
        read(text, **options)


def test_a_first_row_without_coordinates_is_no_header(read):
    assert read("a,,\nb,1.5,2\n", **POSITIONS).table["column_1"].to_pylist() == ["a", "b"]


def test_numbers_count_the_empty_margin_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in [None, "51°30'N", -2.75, 7], [None, "33°15'S", 18.5, 8]:
        book.active.append(row)
    book.save(tmp_path / "points.xlsx")
    batch = open_points(tmp_path / "points.xlsx", ReadOptions(**POSITIONS)).read()
    assert batch.coordinates.tolist() == PLACES


def test_wkt_may_have_no_rows(read):
    assert read("n,WKT\n").table.column_names == ["n", "WKT"]


def test_wkt_is_converted_from_its_srid(read):
    batch = read("n,g\na,SRID=3857;POINT (111319.49079327 0)\nb,\n")
    np.testing.assert_allclose(batch.coordinates, [[0, np.nan], [1, np.nan]], atol=1e-9)


@pytest.mark.parametrize(
    "form",
    [
        "{d}°{m}'{s}\"{h}",
        "{h} {d}º {m}\N{PRIME} {s}\N{DOUBLE PRIME}",
        "{d} deg {m}' {s}'' {h}",
        "{d}-{m:02}-{s}{h}",
        "{sign}{d}:{m}:{s}",
        "{sign}{d} {m} {s}",
        "{sign}{d}d{m}m{s}s",
    ],
)
@given(st.integers(0, 89), st.integers(0, 59), st.integers(0, 5999), st.booleans())
def test_degrees_minutes_and_seconds(form, d, m, hundredths, south):
    text = form.format(d=d, m=m, s=hundredths / 100, h="NS"[south], sign="-" * south)
    expected = (d * 360000 + m * 6000 + hundredths) / 360000 * (-1) ** south
    assert parse_angles(text_column([text]), "NS")[0] == pytest.approx([expected], abs=1e-11)


def test_what_is_no_angle():
    texts = ["51°61'", "51.5°30'", "-51N", "N51S", "51E", "51O", "12-05-20", "1 23", "5130.0N", "N"]
    values, faulty = parse_angles(text_column(texts), "NS")
    assert faulty.all() and np.isnan(values).all()


def test_gaps_between_two_angles():
    texts = [
        "1,5; 2,5",
        "1,5, 2,5",
        "1,5 2,5",
        "1.5/2.5",
        "N1 30 E2 30",
        "1°30'N, 2°30'E",
        "",
        "N/A",
    ]
    places, faulty = parse_pairs(text_column([*texts, None]), longitude_first=False)
    np.testing.assert_array_equal(places.T, [[1.5, 2.5]] * 6 + [[np.nan] * 2] * 3)
    assert not faulty.any()


def test_a_darwin_core_archive_opens_at_its_core(tmp_path):
    with zipfile.ZipFile(tmp_path / "dwca.zip", "w") as archive:
        archive.writestr("verbatim.txt", "decimalLatitude\tdecimalLongitude\n9\t9\n")
        archive.writestr("event.txt", "decimalLatitude\tdecimalLongitude\n1\t2\n")
        files = "<core><files><location>event.txt</location></files></core>"
        archive.writestr(
            "meta.xml", f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{files}</archive>'
        )
    batch = open_points(tmp_path / "dwca.zip", ReadOptions()).read()
    assert batch.coordinates.tolist() == [[1], [2]]


def sexagesimal(text, letter):
    minutes, seconds = divmod(round(float(text) * 3600), 60)
    return f"{minutes // 60}°{minutes % 60}'{seconds}\"{letter}"


@pytest.mark.parametrize(
    ("names", "spell"),
    [
        (["lat", "lon"], lambda lat, lon: [sexagesimal(lat, "N"), sexagesimal(lon, "E")]),
        (["location"], lambda lat, lon: [f"{lat}, {lon}"]),
        (["WKT"], lambda lat, lon: [f"POINT ({lon} {lat})"]),
    ],
)
def test_the_map_is_the_same_and_the_cells_stay(tmp_path, monkeypatch, names, spell):
    monkeypatch.chdir(tmp_path)
    rows = [spell(*line.split(",")) for line in TOWNS.split()[1:]]
    (tmp_path / "clean.csv").write_text(TOWNS)
    with (tmp_path / "written.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *rows])
    call("run", "clean.csv", "-o", "clean.parquet", "--save-model", "model.npz")
    call("run", "written.csv", "-o", "map.parquet")
    call("project", "written.csv", "--model", "model.npz", "-o", "map.csv")
    clean, table = pq.read_table("clean.parquet"), pq.read_table("map.parquet")
    assert table.drop_columns(names).equals(clean.drop_columns(["lat", "lon"]))
    assert [list(row.values()) for row in table.select(names).to_pylist()] == rows
    assert b"geo" not in table.schema.metadata
    maps = "clean.parquet", "map.parquet", "map.csv"
    errors = [json.loads(call("eval", each, "--json").stdout)["rmse_m"] for each in maps]
    assert errors == pytest.approx([errors[0]] * 3)
