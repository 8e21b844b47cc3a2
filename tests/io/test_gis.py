"""GIS files in, checked against what GeoPandas wrote."""

import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.points.shapes import read_shapes
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.settings import ReadOptions

NAMES = ["Αθήνα", "Salonica", "Patras"]
LAT, LON = [37.98, 40.64, 38.25], [23.73, 22.94, 21.73]
TOWNS = gpd.GeoDataFrame({"name": NAMES}, geometry=gpd.points_from_xy(LON, LAT), crs=4326)
ENDINGS = ["gpkg", "shp", "gdb", "fgb", "geojson", "geojsonl", "gpx", "kml", "kmz"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def save(path, frame=TOWNS, **options):
    drivers = {".kml": "KML", ".kmz": "LIBKML", ".gdb": "OpenFileGDB", ".geojsonl": "GeoJSONSeq"}
    options |= {"SPATIAL_INDEX": "NO"} if path.suffix == ".fgb" else {}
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
        shapes = read_shapes(path, ReadOptions(where=("name!=Salonica",)))
        assert shapely.equals_exact(shapes, areas.geometry.array[::2], 1e-8).all()
    (tmp_path / "a.csv").write_text("lat,lon\n1,2\n")
    assert read_shapes(tmp_path / "a.csv", ReadOptions()) is None
