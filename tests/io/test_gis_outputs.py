"""Maps as GIS files, read back by GeoPandas."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from commands import TOWNS, call, write_points
from oracles import ROOT

from mlpmds_cli.io.formats.readers import read_table
from mlpmds_cli.io.formats.writers import write_table
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

SPATIAL = ["gpkg", "fgb", "geoparquet"]


def open_map(path):
    return (gpd.read_parquet if "parquet" in path.suffix else gpd.read_file)(path)


@pytest.mark.parametrize("ending", SPATIAL)
def test_rows_stay_in_order_with_the_maps_geometry(tmp_path, model, ending):
    points, output = write_points(tmp_path / "a.parquet", 500), tmp_path / f"a!b.{ending}"
    call("project", points, "--model", model, "-o", output)
    frame = open_map(output.rename(tmp_path / f"map.{ending}"))
    assert frame["lat"].tolist() == pq.read_table(points)["lat"].to_pylist()
    assert (frame.get_coordinates().to_numpy() == frame[["map_x", "map_y"]].to_numpy()).all()
    assert frame.crs.axis_info[0].unit_name == "metre"


@pytest.mark.parametrize("ending", SPATIAL)
def test_a_map_of_a_layer_keeps_its_geometry_and_can_be_judged(tmp_path, ending):
    table = pq.read_table(write_points(tmp_path / "a.parquet", 40))
    places = gpd.GeoSeries.from_xy(table["lon"], table["lat"], crs=4326).to_crs(32634)
    places.to_file(tmp_path / "a.gpkg")
    output = tmp_path / f"map.{ending}"
    call("run", tmp_path / "a.gpkg", "-o", output)
    call("run", tmp_path / "a.parquet", "-o", tmp_path / "plain.parquet")
    assert read_table(output)["geometry"].to_pylist() == places.to_wkb().tolist()
    plain = pq.read_table(tmp_path / "plain.parquet")
    np.testing.assert_allclose(open_map(output).geometry.x, plain["map_x"], atol=1)
    assert "40" in call("eval", output).output


@pytest.mark.parametrize("ending", ["gpkg", "fgb"])
def test_every_cell_is_kept_or_counted(tmp_path, model, ending):
    noon = datetime(2020, 1, 2, 12)
    kept = {"lat": [38.0, None], "lon": [23.0, None], "fid": [5, 5], "n": [2**60 + 1, None]}
    kept |= {"geom": ["007", ""], "raw": [b"\0", None], "local": [noon, None]}
    kept |= {"zoned": pa.array([noon.replace(tzinfo=UTC), None], pa.timestamp("ns", "Asia/Tokyo"))}
    texts = {"u": pa.array([2**64 - 1, None], pa.uint64()), "d": [Decimal("1.10"), None]}
    texts |= {"s": [{"a": [1]}, None], "none": [None, None], "day": [date(1850, 1, 1), None]}
    changed = {"fine": [noon.replace(microsecond=1500), noon], "nul": ["a\0b", "c"]}
    pq.write_table(pa.table(kept | texts | changed), tmp_path / "a.parquet")
    output = tmp_path / f"map.{ending}"
    done = call("project", tmp_path / "a.parquet", "--model", model, "-o", output, "--json")
    assert json.loads(done.stdout)["cells_changed"] == 2
    table = read_table(output)
    assert table.select(list(kept)).to_pylist() == pa.table(kept).to_pylist()
    expected = ["18446744073709551615", "1.10", '{"a": [1]}', "None", "1850-01-01"]
    assert [str(table[name][0].as_py()) for name in texts] == expected
    assert table["fine"][0].as_py() == noon.replace(microsecond=1000)
    assert open_map(output).geometry.isna().tolist() == [False, True]


SQUARE, LINE = shapely.box(0, 0, 1, 1), shapely.LineString([(0, 0), (1, 1)])


@pytest.mark.parametrize("ending", ["gpkg", "fgb"])
@pytest.mark.parametrize(
    ("shapes", "kind"),
    [
        ([LINE, None], "LineString"),
        ([SQUARE, None, SQUARE.union(shapely.box(2, 2, 3, 3))], "MultiPolygon"),
        ([SQUARE, LINE, shapely.GeometryCollection([LINE])], "Unknown"),
        ([shapely.Point(1, 2), shapely.MultiPoint([(1, 2), (3, 4)])], "MultiPoint"),
        ([], "Point"),
    ],
)
def test_any_geometry_is_written(tmp_path, ending, shapes, kind):
    gpd.GeoDataFrame(geometry=shapes, crs=2100).to_parquet(tmp_path / "a.parquet")
    write_table(path := tmp_path / f"a.{ending}", read_table(tmp_path / "a.parquet"), None)
    assert pyogrio.read_info(path)["geometry_type"] == kind
    frame = open_map(path)
    assert frame.crs.to_epsg() == 2100
    assert all(a is b or a.equals(b) for a, b in zip(frame.geometry, shapes, strict=True))


@pytest.mark.parametrize(
    ("output", "flags", "words"),
    [
        ("map.shp", [], "cuts names to ten letters"),
        ("map.geojson", [], "CRS would be lost; write .gpkg"),
        ("map.gpkg", ["--dim", "3"], "two-dimensional map of places"),
        ("map.gpkg", [], "cannot tell the columns MAP_X and map_x apart"),
    ],
)
def test_what_would_be_lost_is_refused(tmp_path, output, flags, words):
    (tmp_path / "a.csv").write_text(TOWNS.replace("\n", ",MAP_X\n"))
    assert words in call("run", tmp_path / "a.csv", "-o", tmp_path / output, *flags, code=1).output
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize("command", ["run", "lmds"])
def test_a_model_can_be_saved_without_a_map(tmp_path, command):
    (points := tmp_path / "a.csv").write_text(TOWNS)
    assert "Learned from 5 rows" in call(command, points, "--save-model", tmp_path / "a.npz").output
    call(command, points, "--save-model", tmp_path / "b.npz", "-o", tmp_path / "b.csv")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    assert "--output" in call(command, points, code=2).output


@pytest.mark.parametrize("ending", SPATIAL)
@pytest.mark.parametrize("kind", ["polynomial", "standard"])
def test_a_designed_map_reprojects_by_itself_and_is_read_back(tmp_path, kind, ending):
    stored = ROOT / "tests" / "artifacts" / "1"
    model, output = stored / f"{kind}.npz", tmp_path / f"map.{ending}"
    (points := tmp_path / "a.csv").write_text(TOWNS)
    call("project", points, "--model", model, "-o", output)
    places = open_points(points, ReadOptions()).read().coordinates
    frame = open_map(output)
    np.testing.assert_allclose(frame.to_crs(4326).get_coordinates().T, places[::-1], atol=1e-8)
    gpd.GeoDataFrame(geometry=frame.geometry.array).to_parquet(tmp_path / "other.parquet")
    again = open_points(tmp_path / "other.parquet", ReadOptions()).read().coordinates
    np.testing.assert_allclose(again, places, atol=1e-8)
    call("project", output, "--model", model, "--inverse", "-o", tmp_path / f"back.{ending}")
    back = open_map(tmp_path / f"back.{ending}")
    assert back.crs.is_geographic
    np.testing.assert_allclose(back.get_coordinates().T, places[::-1], atol=1e-8)


@pytest.mark.parametrize("ending", ["gpkg", "parquet"])
def test_mixed_geometry_comes_out_in_a_designed_models_crs(tmp_path, ending):
    shapes = [shapely.Point(23, 38), None, shapely.box(22, 38, 23, 39)]
    gpd.GeoSeries(shapes, crs=4326).to_file(tmp_path / "a.geojson")
    model, output = (
        ROOT / "tests" / "artifacts" / "1" / "polynomial.npz",
        tmp_path / f"map.{ending}",
    )
    call("project", tmp_path / "a.geojson", "--model", model, "-o", output)
    point, nothing, box = open_map(output).to_crs(4326).geometry
    assert nothing is None
    assert point.distance(shapes[0]) < 1e-8
    assert box.hausdorff_distance(shapes[2]) < 1e-8
