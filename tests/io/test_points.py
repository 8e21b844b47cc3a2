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
from click.testing import CliRunner

from mlpmds_cli.cli.main import cli
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions, Workers
from mlpmds_cli.stages.runtime.scan import scan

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
            "start_lat/start_lon, end_lat/end_lon.*`lat_column`",
        ),
        ("min_lat min_lon max_lat max_lon", "more than one pair.*repeat them"),
        ("lat lon latitude longitude", "more than one pair"),
        ("x y", "y/x and no CRS; give `crs`"),
        ("north east", "it has north, east.*`lat_column`"),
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
    assert batch.counts.rows_filtered_out == 3 - len(kept)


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
        (shapely.box(0, 0, 1, 1).wkb, {"geometry_types": ["Point"]}, "row 1.*is a Polygon"),
        (b"", {"geometry_types": ["MultiPolygon"]}, "has lines or polygons"),
        (struct.pack("<BId", 1, 1, 5.0), {}, "not a point in WKB"),
        (shapely.Point(1, 2).wkb, {"crs": None}, "unknown; give `crs`"),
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


def read_csv(tmp_path, text, **options):
    (tmp_path / "points.csv").write_text(text, encoding="utf-8")
    return read_files(tmp_path / "points.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "LATITUDE,N/S,LONGITUDE,E/W\n12.5,S,0.25,W",
        "ns,lat,ew,lon\ns,-12.5,West,0.25",
        "GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef\n12.5,South,0.25,West",
        "lat,lon,lat_dir,lon_dir\n12.5,-0.25,S,",
        "lat,H1,lon,H2\n12.5,S,0.25,W",
        "lat,lon,hemisphere\n12.5,-0.25,Southern",
        "lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec\n-12,29,60,-0,15,",
        "Latitude,Lat Minutes,Longitude,Long Minutes\n-12,-30,0,-15",
        "Lat (°),Lat ('),N/S,Lon (°),Lon ('),E/W\n12,30,S,0,15,W",
        "lat,min,sec,NS,lon,min,sec,EW\n12,30,0,S,0,14,60,W",
        f"Latitude (rad),Longitude (rad)\n{np.radians(-12.5)},{np.radians(-0.25)}",
        "lat_arcsec,lon_arcsec\n-45000,-900",
        "Latitude (°S),Longitude (degrees west)\n12.5,0.25",
        "lat_S,lon_W\n12.5,0.25",
        "lat,lon,hemisphere\n12.5,0.25,SW",
        "latitud,longitud,hemisferio_lat,hemisferio_lon\n12.5,0.25,S,W",
        "Lat (S+ N-),Lon (+W -E)\n12.5,0.25",
        # These only look as if they said something.
        "lat,lon,lat_min,lat_max,lon_min,lon_max\n-12.5,-0.25,-13,-12,-1,0",
        "lat,lon,min,sec,ns\n-12.5,-0.25,30,10,7",
        "lat,lon,direction\n-12.5,-0.25,N",
        "lat,lat_error,lon,lon_error\n-12.5,3,-0.25,3",
        "s_lat,s_lon\n-12.5,-0.25",
        "Lat (deg N/S),Lon (deg; west is negative)\n-12.5,-0.25",
        "Breite (Grad),Länge (Grad)\n-12.5,-0.25",
    ],
)
def test_coordinates_mean_what_the_header_says(tmp_path, text):
    batch = read_csv(tmp_path, text)
    np.testing.assert_allclose(batch.coordinates, [[-12.5], [-0.25]], rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "pair"),
    [
        ("LatD,LatM,LatS,NS,LonD,LonM,LonS,EW\n12,30,0,N,0,15,0,E", "LatD LonD"),
        ("lat,lon,lat_deg,lat_min,lon_deg,lon_min\n12.5,0.25,12,30,0,15", "lat lon"),
        ("south_lat,north_lat,west_lon,east_lon\n12.5,13,0.25,1", "south_lat west_lon"),
        ("a_lat,NS,a_lon,EW,b_lat,NS,b_lon,EW\n1,S,2,W,12.5,N,0.25,E", "b_lat b_lon"),
    ],
)
def test_a_named_pair_takes_only_its_own_columns(tmp_path, text, pair):
    north, east = pair.split()
    batch = read_csv(tmp_path, text, lat_column=north, lon_column=east)
    assert batch.coordinates.tolist() == [[12.5], [0.25]]


@pytest.mark.parametrize(
    "text",
    [
        "lat_grad,lon_grad,lat_minuten,lon_minuten\n12,-0,30,15",
        "Lat (+N -S),Lon (east positive; west negative)\n12.5,-0.25",
        "Lat (+/- N),Lon (E; -180 to 180)\n12.5,-0.25",
        "Lat (north positive),Lon (E/W; positive west)\n12.5,0.25",
    ],
)
def test_a_named_pair_means_what_its_header_says(tmp_path, text):
    north, east = text.partition("\n")[0].split(",")[:2]
    batch = read_csv(tmp_path, text, lat_column=north, lon_column=east)
    assert batch.coordinates.tolist() == [[12.5], [-0.25]]


def test_a_converted_cell_is_carried_as_it_was(read):
    columns = {"lat": [1.0, 2.0], "Longitude (+W)": [3.0, -4.0], "alt_ft": [1000.0, 0.0]}
    batch = read(columns, alt_column="alt_ft")
    assert batch.coordinates.tolist() == [[1, 2], [-3, 4], [304.8, 0]]
    assert batch.table.to_pydict() == columns


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lat,NS,lon,EW\n1,N,2,E\n-1,N,2,E", {}, "line 3: NS is 'N', but lat is negative"),
        ("lat,NS,lon,EW\n1,N,2,E\n1,N,2,O", {}, "line 3: EW is 'O', which is no hemisphere"),
        ("lat,NS,lon,EW\n1,S,2,E\n1,,2,E", {}, "line 3: NS is '', which is no hemisphere"),
        ("lat,lat_min,lon,lon_min\n1,2,3,4\n1,75,3,4", {}, "line 3: lat_min is '75'"),
        ("lat,lat_min,lon,lon_min\n1,2,3,4\n1.5,30,3,4", {}, "line 3: lat is '1.5'.*fraction"),
        ("lat_rad,lon_rad\n1,1\n38,1", {}, "line 3: lat_rad is '38'.* 2177.24 degrees"),
        ("a,b\n1,2\n9.96921e36,3", {"features": ("a", "b")}, "line 3: a is .*fill value"),
        ("a,b\n1,2\n3,-1e200", {"features": ("a", "b")}, "line 3: b is .*fill value"),
        ("lat,lon,h\n1,2,-30\n1,2,-9999", {"alt_column": "h"}, "line 3: h is .*fill value"),
        ("x,y\n582510,6061949\n6061949,582510", {"crs": "EPSG:3346"}, "line 3.*`lat_column=x`"),
        ("x,y\n582510,6061949\n-9999,-9999", {"crs": "EPSG:3346"}, "line 3.*fill value"),
        ("lat,lon,hemisferio\n1,2,SW\n1,2,SO", {}, "line 3: hemisferio is 'SO'"),
    ],
)
def test_a_row_that_contradicts_its_table_is_invalid(tmp_path, text, options, message):
    with pytest.raises(MlpmdsError, match=message):
        read_csv(tmp_path, text, **options)
    batch = read_csv(tmp_path, text, on_invalid="null", **options)
    assert (batch.counts.rows_invalid, batch.usable.tolist()) == (1, [True, False])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lat,Longitude (W)\n38.9,-77", {}, "may or may not reverse"),
        ("lat,Longitude (W)\n51,0.5\n51,-0.5", {}, "line 3.*may or may not reverse"),
        (
            "lat,lon,lat_minuutit,lon_minuutit\n4,5,30,15",
            {},
            "lat_minuutit is '30', and may be the minutes",
        ),
        ("lat,lat_x,lon,lon_x\n4,30,5,15", {}, "lat_x is '30', and may be the minutes"),
        ("x,y\n200000,600000", {"crs": "EPSG:21781"}, "swapped it is inside"),
        ("x,y,z\n4e6,2e6,4e6", {"crs": "EPSG:4978"}, "Geocentric"),
        ("lat,lon\n1,2", {"crs": "EPSG:5703"}, "Vertical"),
        ("lat,lon,w\n1,2,1e308", {"weight_column": "w"}, "line 2: w is '1e308'"),
    ],
)
def test_what_cannot_be_known_is_refused(tmp_path, text, options, message):
    with pytest.raises(MlpmdsError, match=message):
        read_csv(tmp_path, text, **options)


def test_a_customary_fill_value_among_its_like_is_a_number(read):
    assert read({"a": [-9999, -9000, 5]}, features=("a",)).usable.all()


@pytest.mark.parametrize(
    ("crs", "names", "unit", "place"),
    [
        ("EPSG:32634", ("x_km", "y_km"), 1000, (38, 23.7)),
        ("EPSG:2263", ("x (ft)", "y (ft)"), 1, (40.7, -74)),
        ("EPSG:2263", ("x_m", "y_m"), 3937 / 1200, (40.7, -74)),
        ("EPSG:25833", ("x", "y"), 1, (70.4, 31.1)),
        ("EPSG:3413", ("x", "y"), 1, (35, 170)),
        ("EPSG:5070", ("x", "y"), 1, (19.7, -155.1)),
        ("EPSG:3035", ("x", "y"), 1, (-12.8, 45.2)),
        ("EPSG:3460", ("x", "y"), 1, (-17, -179)),
        ("EPSG:7405", ("x", "y"), 1, (52, -1)),
        ("EPSG:4807", ("lon_gon", "lat_gon"), 1, (48, 3)),
    ],
)
def test_units_and_far_corners_of_a_crs(read, crs, names, unit, place):
    written = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*place[::-1])
    batch = read({name: [each / unit] for name, each in zip(names, written, strict=True)}, crs=crs)
    np.testing.assert_allclose(batch.coordinates[:, 0], place, atol=1e-7)


def test_movebank_outliers_are_placed_but_not_used(tmp_path):
    header = "visible,location-lat,location-long,algorithm-marked-outlier,manually-marked-valid\n"
    text = header + "true,1,2,,\nFALSE,3,4,,\n,5,6,true,\ntrue,7,8,true,true\n"
    batch = read_csv(tmp_path, text)
    assert batch.usable.tolist() == [True, False, False, True]
    assert batch.coordinates[0].tolist() == [1, 3, 5, 7]
    assert batch.counts.describe() == "4 rows (2 marked outliers)"
    assert read_csv(tmp_path, text, include_outliers=True).usable.all()
    assert read_csv(tmp_path, "visible,lat,lon\nfalse,1,2\n").usable.all()


def test_outliers_do_not_shape_the_map(summary, tmp_path):
    places = np.random.default_rng(3).uniform([52, 6], [53, 7], (60, 2))
    maps = []
    for far in ([], [[-30, 100]]):
        latitude, longitude = np.array([*places, *far]).T
        columns = {"location_lat": latitude, "location_long": longitude, "visible": latitude > 0}
        pq.write_table(pa.table(columns), tmp_path / "in.parquet")
        figures = summary("run", tmp_path / "in.parquet", "-o", tmp_path / "map.parquet")
        assert figures["rows_marked_outlier"] == len(far)
        maps.append(pq.read_table(tmp_path / "map.parquet")["map_x"].to_numpy())
    np.testing.assert_allclose(maps[1][:-1], maps[0], atol=1e-3)
    assert np.isfinite(maps[1][-1])


@pytest.mark.parametrize("flag", ["--alt-column", "--weight-column", "--features", "--crs"])
def test_a_column_option_is_given_once(flag):
    done = CliRunner().invoke(cli, ["run", "in.csv", "-o", "out.csv", flag, "a", flag, "b"])
    assert done.exit_code == 2
    assert f"'{flag}': it is given 2 times" in done.output


def test_seconds_without_minutes_are_no_place(tmp_path):
    batch = read_csv(tmp_path, "lat,lat_min,lat_sec,lon\n1,30,,2\n1,,30,2\n")
    np.testing.assert_equal(batch.coordinates, [[1.5, NAN], [2, NAN]])


def test_weights_that_vanish_when_squared_are_refused(tmp_path):
    (tmp_path / "in.csv").write_text("lat,lon,w\n1,2,1e-200\n3,4,1e-200\n5,1,1e-200\n")
    arguments = ["run", str(tmp_path / "in.csv"), "-o", str(tmp_path / "map.csv")]
    done = CliRunner().invoke(cli, [*arguments, "--weight-column", "w"])
    assert done.exit_code == 1
    assert "too small to square" in done.output
