"""Finding, checking, filtering and counting the points of a table."""

import datetime
import json
import struct

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.points import open_points
from mlpmds_cli.settings import ReadOptions, Workers
from mlpmds_cli.stages.scan import scan

NAN = float("nan")


def read_files(*paths, **options):
    return open_points(paths, ReadOptions(**options)).read()


@pytest.fixture
def read(tmp_path):
    def read_columns(columns, metadata=None, **options):
        pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "points.parquet")
        return read_files(tmp_path / "points.parquet", **options)

    return read_columns


@pytest.mark.parametrize(
    "names",
    [
        "LAT LON",
        "Lat Lng",
        "location-lat location-long",
        "decimalLatitude decimalLongitude",
        "DECIMALLATITUDE DECIMALLONGITUDE",
        "stop_lat stop_lon",
        "latitude_deg longitude_deg dme_latitude_deg dme_longitude_deg",
        "Breite Länge",
        "latitud longitud x y",
        "breedtegraad lengtegraad",
        "Latitude(°N) Longitude(°E)",
        "pickup_latitude pickup_longitude latency",
    ],
)
def test_usual_names_in_any_order(read, names):
    columns = {name: [10.0 + index] for index, name in enumerate(names.split())}
    assert read(dict(reversed(columns.items()))).coordinates.tolist() == [[10], [11]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (
            "start_lat start_lon end_lat end_lon",
            "start_lat/start_lon, end_lat/end_lon.*--lat-column",
        ),
        ("lat lon latitude longitude", "more than one pair"),
        ("x y", "y/x and no CRS; give --crs"),
        ("north east", "it has north, east.*--lat-column"),
    ],
)
def test_unclear_names_are_listed(read, names, message):
    with pytest.raises(MlpmdsError, match=message):
        read({name: [1.0] for name in names.split()})


def test_flags_choose_a_pair(read):
    columns = {"start_lat": [1], "start_lon": [2], "end_lat": [3], "end_lon": [4]}
    assert read(columns, lat_column="END_LAT").coordinates.tolist() == [[3], [4]]


def test_each_kind_of_row_is_counted(read):
    columns = {"lat": [1, None, NAN, 0, 91, 2, 3], "lon": [359, 1, 1, 0, 181, -181, 4]}
    columns |= {"weight": [1, 1, None, 1, 1, 1, 0]}
    batch = read(columns, on_invalid="null", weight_column="weight")
    assert batch.counts.describe() == (
        "7 rows (2 without coordinates, 2 invalid, 1 at 0/0, 1 of zero weight)"
    )
    assert np.flatnonzero(batch.usable).tolist() == [0, 6]
    assert np.flatnonzero(~np.isnan(batch.coordinates).all(axis=0)).tolist() == [0, 3, 6]
    assert read(columns, on_invalid="null", include_zero=True).usable[3]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"lat": [1, 120], "lon": [1, 35]}, {}, "row 2: lat is 120.*swapped"),
        ({"lat": [1, 2], "lon": [1, 361]}, {}, "row 2: lon is 361"),
        ({"lat": [95, 1, 96], "lon": [0, 1, 2]}, {"where": ("lon>0",)}, "row 3: lat is 96"),
        ({"lat": [[1]], "lon": [1]}, {}, "holds list"),
        ({"lat": [1], "lon": [1], "w": [-2]}, {"weight_column": "w"}, "w is -2.*negative"),
        ({"lat": [1], "lon": [1], "w": ["?"]}, {"weight_column": "w"}, "must be a number"),
        ({"lat": [1], "lon": [1]}, {"where": ("kind=P",)}, "no column 'kind'; it has lat, lon"),
        ({"lat": [1], "lon": [1]}, {"where": ("lat",)}, "not COLUMN=VALUE"),
        ({"lat": [1], "lon": [1]}, {"where": ("lat=north",)}, "not a value of the column's type"),
        ({"lat": [1], "lon": [1], "n": ["few"]}, {"where": ("n>3",)}, "row 1.*needs a number"),
        ({"x": [1], "y": [1]}, {"crs": "EPSG:0"}, "PROJ cannot convert"),
    ],
)
def test_faults_are_named(read, columns, options, message):
    with pytest.raises(MlpmdsError, match=message):
        read(columns, **options)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("country=NA", [1]),
        ("country=GR,NA", [0, 1]),
        ("country!=NA", [0, 2]),
        ("country=", [2]),
        ("people>=1e3", [1]),
        ("people=5", [0]),
        ("written<100", [0, 2]),
        ("day>2020-01-01", [1, 2]),
        ("seen=true", [0]),
    ],
)
def test_filters(read, where, kept):
    columns = {
        "lat": [0, 1, 2],
        "lon": [5, 5, 5],
        "country": ["GR", "NA", None],
        "people": [5, 1000, None],
        "written": ["9", "1000", "020"],
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        "seen": [True, False, None],
    }
    batch = read(columns, where=(where,))
    assert batch.table["lat"].to_pylist() == batch.coordinates[0].tolist() == kept
    assert batch.counts.filtered_out == 3 - len(kept)


def test_projected_columns_are_converted(read):
    x, y = pyproj.Proj("EPSG:32634")(23.7, 38.0)
    batch = read({"Easting": [x, None], "Northing": [y, None]}, crs="EPSG:32634")
    np.testing.assert_allclose(batch.coordinates, [[38.0, NAN], [23.7, NAN]])


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3035"])
@pytest.mark.parametrize(
    "options", [{}, {"geometry_encoding": "geoarrow"}, {"schema_version": "2.0.0"}]
)
def test_geoparquet_points(tmp_path, crs, options):
    points = [shapely.Point(12.45, 41.9), None, shapely.Point()]
    frame = geopandas.GeoDataFrame(geometry=points, crs="EPSG:4326").to_crs(crs)
    frame.to_parquet(tmp_path / "points.parquet", **options)
    coordinates = read_files(tmp_path / "points.parquet").coordinates
    np.testing.assert_allclose(coordinates, [[41.9, NAN, NAN], [12.45, NAN, NAN]])


def geo(**about):
    columns = {"shape": {"encoding": "WKB", "geometry_types": [], **about}}
    return {"geo": json.dumps({"primary_column": "shape", "columns": columns})}


def test_every_dialect_of_wkb(read):
    point = shapely.set_srid(shapely.Point(12.5, 41.75, 9), 4326)
    forms = [{"byte_order": 0}, {"flavor": "iso"}, {"include_srid": True}, {"output_dimension": 2}]
    batch = read({"shape": [shapely.to_wkb(point, **form) for form in forms]}, geo())
    assert batch.coordinates.tolist() == [[41.75] * 4, [12.5] * 4]


@pytest.mark.parametrize(
    ("shape", "about", "message"),
    [
        (shapely.box(0, 0, 1, 1).wkb, {}, "row 1.*holds Polygon"),
        (b"", {"geometry_types": ["MultiPolygon"]}, "holds MultiPolygon"),
        (struct.pack("<BId", 1, 1, 5.0), {}, "not a point in WKB"),
        (shapely.Point(1, 2).wkb, {"crs": None}, "unknown; give --crs"),
    ],
)
def test_geometry_that_cannot_be_mapped(read, shape, about, message):
    with pytest.raises(MlpmdsError, match=message):
        read({"shape": [shape]}, geo(**about))


def test_folders_patterns_and_partitions(tmp_path):
    for day, extra in (("007", {}), ("a%20b", {"note": ["x"]})):
        (tmp_path / f"day={day}").mkdir()
        table = pa.table({"lat": [len(day)], "lon": [1.5], **extra})
        pq.write_table(table, tmp_path / f"day={day}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = [
        {"lat": 3, "lon": 1.5, "day": "007", "note": None},
        {"lat": 5, "lon": 1.5, "day": "a b", "note": "x"},
    ]
    for path in tmp_path, tmp_path.as_uri(), tmp_path / "*/*.parquet", tmp_path / "**/p*":
        assert read_files(path).table.to_pylist() == expected
    assert read_files(tmp_path, where=("day=007",)).coordinates.tolist() == [[3], [1.5]]
    with pytest.raises(MlpmdsError, match="no file matches"):
        read_files(tmp_path / "*.csv")


def test_one_huge_row_group_is_scanned_in_order_and_in_pieces(tmp_path):
    latitude = np.linspace(-80, 80, 600_000)
    pq.write_table(pa.table({"lat": latitude, "lon": latitude}), tmp_path / "long.parquet")
    source = open_points([tmp_path / "long.parquet"], ReadOptions())
    pieces = list(scan(source, lambda batch: batch.coordinates[0], Workers(jobs=3)))
    assert max(map(len, pieces)) < 300_000
    np.testing.assert_array_equal(np.concatenate(pieces), latitude)
