"""GIS files in, checked against what GeoPandas wrote."""

import bz2
import gzip
import http.server
import json
import os
import re
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from commands import call

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import file_version
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.shapes.degrees import in_degrees

NAMES = ["Αθήνα", "Salonica", "Patras"]
LAT, LON = [37.98, 40.64, 38.25], [23.73, 22.94, 21.73]
TOWNS = gpd.GeoDataFrame({"name": NAMES}, geometry=gpd.points_from_xy(LON, LAT), crs=4326)
ENDINGS = ["gpkg", "shp", "gdb", "fgb", "geojson", "geojsonl", "gpx", "kml", "kmz"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def save(path, frame=TOWNS, **options):
    drivers = {".kml": "KML", ".kmz": "LIBKML", ".gdb": "OpenFileGDB", ".geojsonl": "GeoJSONSeq"}
    options |= {"SPATIAL_INDEX": "NO"} if path.suffix == ".fgb" else {}
    if path.suffix == ".gpx":  # pyogrio 0.12 fills its fixed fields by position
        frame = frame.reindex(columns=["ele", "time", "magvar", "geoidheight", *frame.columns])
    path.parent.mkdir(exist_ok=True)
    frame.to_file(path, driver=drivers.get(path.suffix), **options)
    return path


def read(path, **options):
    return open_points(path, ReadOptions(**options)).read()


def assert_towns(path, copies=1, **options):
    batch = read(path, **options)
    np.testing.assert_allclose(batch.coordinates, [LAT * copies, LON * copies], atol=1e-7, rtol=0)
    return batch.table


@pytest.mark.parametrize("ending", ENDINGS)
def test_each_format_alone_in_a_folder_and_zipped(tmp_path, ending, caplog):
    path = save(tmp_path / "in" / f"towns.{ending}")
    table = assert_towns(path)
    assert table["Name" if "km" in ending else "name"].to_pylist() == NAMES
    assert_towns(path.parent)
    assert_towns(path.parent / f"*.{ending}")
    assert_towns(sorted(path.parent.iterdir()))
    assert_towns(path.as_uri())
    if ending != "kmz":
        assert_towns(shutil.make_archive(tmp_path / "a!b", "zip", tmp_path, "in"))
    assert not caplog.text


@pytest.mark.parametrize("ending", ["gpkg", "shp", "gdb", "fgb", "geojson"])
def test_a_declared_crs_is_converted(tmp_path, ending):
    assert_towns(save(tmp_path / f"towns.{ending}", TOWNS.to_crs(32634)))


@pytest.mark.parametrize("ending", ["gpkg", "shp", "fgb"])
def test_no_crs_asks_for_one(tmp_path, ending):
    bare = TOWNS.to_crs(32634).set_crs(None, allow_override=True)
    path = save(tmp_path / f"towns.{ending}", bare)
    with pytest.raises(MlpmdsError, match="give `crs`"):
        read(path)
    assert_towns(path, crs="EPSG:32634")


def test_several_layers_are_listed(tmp_path):
    path = save(tmp_path / "all.gpkg", layer="towns")
    save(path, TOWNS[:0], layer="empty")
    assert_towns(path)
    save(path, TOWNS[:1], layer="capital")
    with pytest.raises(MlpmdsError, match=r"2 layers \(towns, capital\); choose with `layer`"):
        read(path)
    with pytest.raises(MlpmdsError, match="no layer 'roads'; it has towns, empty, capital"):
        read(path, layer="roads")
    assert_towns(path, layer="Towns")


def test_shapes_come_in_degrees_after_the_filter(tmp_path):
    areas = TOWNS.set_geometry(
        [shapely.box(x, y, x + 1, y + 1) for x, y in zip(LON, LAT, strict=True)], crs=4326
    )
    areas.to_crs(32634).to_parquet(tmp_path / "a.parquet")
    for path in tmp_path / "a.parquet", save(tmp_path / "a.gpkg", areas.to_crs(32634)):
        (batch,) = open_points(path, ReadOptions(where=("name!=Salonica",))).batches(None)
        shapes = in_degrees(batch.geometry(), 1000).tolist()
        shapes = shapely.simplify(shapes, 0.01)
        assert shapely.equals_exact(shapes, areas.geometry.array[::2], 1e-8).all()


def feature(properties, **members):
    point = {"type": "Point", "coordinates": [23.73, 37.98]}
    return {"type": "Feature", "properties": properties, "geometry": point, **members}


def collection(path, *features, **members):
    lines = "\n".join(map(json.dumps, features))
    whole = json.dumps({"type": "FeatureCollection", **members, "features": features})
    path.write_text(lines if path.suffix == ".geojsonl" else whole)
    return path


@pytest.mark.parametrize("ending", ["geojson", "geojsonl"])
def test_json_keeps_ids_big_integers_and_the_spelling_of_dates(tmp_path, ending):
    rows = [{"n": 2**60 + 1, "day": "2020/01/02"}, {"n": None, "day": "2020-01-02T10:00:00+02:00"}]
    path = collection(tmp_path / f"a.{ending}", feature(rows[0], id=7), feature(rows[1], id=3))
    found = read(path).table.drop_columns("geometry").to_pylist()
    assert found == [{"id": 7, **rows[0]}, {"id": 3, **rows[1]}]


def test_a_crs_that_gdal_does_not_know_is_not_taken_for_wgs84(tmp_path):
    crs = {"type": "name", "properties": {"name": "our grid"}}
    with pytest.raises(MlpmdsError, match="is unknown; give `crs`"):
        read(collection(tmp_path / "a.geojson", feature({}), crs=crs))


def test_what_json_loses_is_counted(tmp_path, caplog):
    features = feature({"id": "a", "n": 2**60 + 1}, id="x"), feature({"id": "a", "n": 0.5}, id="y")
    read(collection(tmp_path / "a.geojson", *features))
    assert "the id of 2 features" in caplog.text
    assert "1 number of n over 2^53" in caplog.text


def test_a_geopackage_keeps_its_keys_and_times(tmp_path):
    noon = datetime(2020, 1, 2, 12)
    frame = TOWNS.assign(fid=[5, 9, 70], n=pd.array([2**60 + 1, None, 1], "Int64"), local=noon)
    frame = frame.assign(
        utc=noon.replace(tzinfo=UTC), offset=pd.Timestamp(noon, tz="Europe/Athens")
    )
    table = read(save(tmp_path / "a.gpkg", frame)).table
    assert table["fid"].to_pylist() == [5, 9, 70]
    assert table["n"].to_pylist() == [2**60 + 1, None, 1]
    assert table["local"][0].as_py() == noon
    assert table["utc"][0].as_py() == noon.replace(tzinfo=UTC)
    assert (
        datetime.fromisoformat(table["offset"][0].as_py()).isoformat()
        == "2020-01-02T12:00:00+02:00"
    )


def test_a_track_is_its_points(tmp_path):
    points = "".join(
        f'<trkpt lat="{y}" lon="{x}"><time>2020-01-02T03:04:05Z</time></trkpt>'
        for x, y in zip(LON, LAT, strict=True)
    )
    (tmp_path / "a").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')
    assert assert_towns(tmp_path / "a")["time"][0].as_py() == datetime(2020, 1, 2, 3, 4, 5, 0, UTC)


@pytest.mark.parametrize("ending", ["gpkg", "geojson", "geojsonl"])
def test_gzip_is_unpacked(tmp_path, ending):
    (tmp_path / "a.gz").write_bytes(gzip.compress(save(tmp_path / f"a.{ending}").read_bytes()))
    assert_towns(tmp_path / "a.gz")


def test_a_shapefile_may_need_its_encoding_and_have_deleted_records(tmp_path):
    path = save(tmp_path / "a.shp", encoding="cp1253")
    path.with_suffix(".cpg").unlink()
    with pytest.raises(MlpmdsError, match="give its `encoding`"):
        read(path)
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b" Salonica", b"*Salonica"))
    assert read(path, encoding="cp1253").table["name"].to_pylist() == NAMES[::2]
    table.unlink()
    with pytest.raises(MlpmdsError, match=r"without its \.dbf"):
        read(path)


def test_a_changed_sidecar_is_a_changed_input(tmp_path, model):
    path = save(tmp_path / "in" / "a.shp")

    def project():
        arguments = path.parent, "--model", model, "-o", tmp_path / "maps", "--format", "gpkg"
        summary = json.loads(call("project", *arguments, "--json").stdout)
        return summary["files_projected"], summary["files_skipped"]

    assert [project(), project()] == [(1, 0), (0, 0)]
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b"Patras", b"Patrai"))
    assert project() == (1, 0)
    assert gpd.read_file(tmp_path / "maps" / "a.gpkg")["name"][2] == "Patrai"


@pytest.mark.parametrize("ending", [*ENDINGS, "dbf", "shx"])
@pytest.mark.parametrize("kept", [0, 0.7, 0.98])
def test_a_file_cut_short_is_one_line_and_spares_the_old_map(tmp_path, model, ending, kept):
    path = save(tmp_path / f"a.{ending if ending in ENDINGS else 'shp'}")
    cut = path.with_suffix(f".{ending}")
    if ending == "gdb":
        cut = max(path.glob("*.gdbtable"))
    cut.write_bytes(cut.read_bytes()[: int(kept * cut.stat().st_size)])
    (tmp_path / "map.gpkg").write_text("old")
    result = call("project", path, "--model", model, "-o", tmp_path / "map.gpkg", code=1)
    assert re.fullmatch(r"Error: .*a\.\w+ is (empty|damaged).*\n", result.output)
    assert (tmp_path / "map.gpkg").read_text() == "old"


@pytest.fixture
def server():
    """The address of a server on loopback, and the list of the requests that it got."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{mock.server_port}/a.geojson", asked
        mock.shutdown()


def test_no_reference_is_followed(tmp_path, server, mlpmds, model):
    url, asked = server
    folder = tmp_path / "in"
    with closing(sqlite3.connect(save(folder / "table.gpkg"))) as database, database:
        database.execute("PRAGMA writable_schema = ON")
        sql = f"CREATE VIRTUAL TABLE far USING VirtualOGR('{url}')"
        database.execute("INSERT INTO sqlite_master VALUES ('table', 'far', 'far', 0, ?)", [sql])
    source = f"<OGRVRTLayer name='a'><SrcDataSource>{url}</SrcDataSource></OGRVRTLayer>"
    (folder / "vrt.kml").write_text(f"<!-- <kml> --><OGRVRTDataSource>{source}</OGRVRTDataSource>")
    for name in "a.shp", "a.kml":
        with zipfile.ZipFile(folder / f"zipped-{name[2:]}.zip", "w") as archive:
            archive.write(folder / "vrt.kml", name)
    link = {"type": "link", "properties": {"href": url}}
    text = collection(folder / "crs.geojson", feature({}), crs=link).read_text()
    (folder / "escaped.geojson").write_text(text.replace('"crs"', r'"\u0043rs"'))
    inner = feature({})
    inner["geometry"]["crs"] = link
    collection(folder / "inner.geojsonl", feature({}), inner)
    collection(
        folder / "named.geojson", feature({}), crs={"type": "name", "properties": {"name": url}}
    )
    network = f"<NetworkLink><Link><href>{url}</href></Link></NetworkLink>"
    place = f"<styleUrl>{url}#a</styleUrl><Point><coordinates>23,38</coordinates></Point>"
    (folder / "network.kml").write_text(
        f"<kml><Document>{network}<Placemark>{place}</Placemark></Document></kml>"
    )
    errors = mlpmds("project", folder, "--model", model, "-o", tmp_path / "maps", code=1).stderr
    assert asked == []
    assert errors.count("its CRS as a link") == 3
    assert "virtual table far" in errors
    assert "vrt.kml is a GDAL virtual file (VRT)" in errors
    assert {path.stem for path in (tmp_path / "maps").glob("*.parquet")} == {"network"}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"SQLite format 3\0" + bytes(200), "an SQLite database"),
        (b"\xd0\xcf\x11\xe0" + bytes(200), r"\.xls"),
        (b"II*\0" + bytes(200), "TIFF"),
        (b'<?xml version="1.0"?>\n<ogr:FeatureCollection xmlns:ogr="a">', "GML"),
        (b'{"type": "Topology", "objects": {}}', "TopoJSON"),
        (b'[{"lat": 1, "lon": 2}]', "JSON, and not GeoJSON"),
        (b'{"lat": 1, "lon": 2}\n{"lat": 1, "lon": 2}\n', "JSON, and not GeoJSON"),
        (bz2.compress(b"lat,lon\n1,2\n"), "an archive other than zip or gzip"),
    ],
    ids=range(8),
)
def test_other_formats_are_named(tmp_path, content, name):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(MlpmdsError, match=name):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("ending", "absent"),
    [("parquet", "pyogrio|shapely|openpyxl"), ("gpkg", r"pandas\.core|geopandas\.")],
)
def test_a_piped_job_imports_only_what_it_needs(tmp_path, mlpmds, model, ending, absent):
    path = tmp_path / f"a.{ending}"
    save(path) if ending == "gpkg" else TOWNS.to_parquet(path)
    watched = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    arguments = "project", "-", "--model", model, "--format", ending
    done = mlpmds(*arguments, stdin=path.read_bytes(), text=False, env=watched)
    assert b"pyarrow" in done.stderr
    assert not re.search(rf"\| +({absent})", done.stderr.decode())
    (tmp_path / "map").write_bytes(done.stdout)
    assert assert_towns(tmp_path / "map")["in_domain"].to_pylist() == [True] * 3


def test_a_zip_of_several_formats_lists_them_all(tmp_path):
    save(tmp_path / "in" / "a.shp")
    save(tmp_path / "in" / "b.geojson")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "in")
    with pytest.raises(MlpmdsError, match=r"2 layers \((a\.shp|b\.geojson|, )+\)"):
        read(archive)
    assert_towns(archive, layer="b.geojson")


def test_edits_that_wait_in_a_geopackages_log_are_read(tmp_path, caplog):
    path = save(tmp_path / "in" / "a.gpkg", SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path, isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")
        before = file_version(path)
        editor.execute("UPDATE a SET name = 'new'")
        assert file_version(path) != before
        assert assert_towns(path.parent)["name"].to_pylist() == ["new"] * 3
    assert not caplog.text
