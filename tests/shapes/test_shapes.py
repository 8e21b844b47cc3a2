"""Lines and polygons on a map and back, against PROJ, GEOS and known answers."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from commands import call
from oracles import ROOT
from pyproj import Geod, Transformer
from shapely import LineString, Point, Polygon, box

from mlpmds_cli import MLPMDS
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.shapes.edges import Geodesics, Shapes
from mlpmds_cli.shapes.mapping import from_map, to_map
from mlpmds_cli.shapes.spreading import spread

COUNTRIES = ROOT / "data_samples" / "countries.parquet"
EARTH = Geod(ellps="WGS84")
MIXED = [
    "POLYGON ((21 38, 24 38, 24 40, 21 40, 21 38), (22 38.5, 23 38.5, 23 39, 22 38.5))",
    None,
    "POINT (23.7 38)",
    "POLYGON EMPTY",
    "LINESTRING Z (21 37 0, 26 40 100)",
    "MULTIPOINT (22 39, 23 40)",
    "GEOMETRYCOLLECTION (POINT EMPTY, MULTILINESTRING ((21 39, 22 39)), POINT (22 38))",
    "MULTIPOLYGON (((24 35, 26 35, 26 35.5, 24 35)))",
]


class Lambert:
    """PROJ's equal-area map of the whole Earth, as much of a projection as shapes need."""

    def __init__(self, latitude, longitude):
        crs = f"+proj=laea +lat_0={latitude} +lon_0={longitude} +datum=WGS84"
        self.proj, self.tear = Transformer.from_crs(4326, crs), None

    def forward(self, places):
        return np.array(self.proj.transform(*places)), np.ones(places.shape[1], bool)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    path = tmp_path_factory.mktemp("world") / "world.npz"
    call("run", ROOT / "data_samples" / "places.parquet", "--save-model", path)
    return path


@pytest.fixture(scope="module")
def projection(model):
    return load_model(model).projection


def shapes(*geometries):
    return Shapes(np.array(geometries, object))


def area(geometry):
    """Of edges that are straight in degrees."""
    return EARTH.geometry_area_perimeter(shapely.orient_polygons(geometry.segmentize(0.01)))[0]


def project(frame, model, folder, *flags):
    frame.to_parquet(folder / "in.parquet")
    call("project", folder / "in.parquet", "--model", model, "-o", folder / "map.parquet", *flags)
    return gpd.read_parquet(folder / "map.parquet")


def test_the_countries_are_all_there_valid_and_apart(world, tmp_path):
    countries = gpd.read_parquet(COUNTRIES)
    mapped = project(countries, world, tmp_path)
    assert mapped[countries.columns].equals(countries)
    assert mapped.is_valid.all() and (mapped.area > 0).all()
    first, second = mapped.sindex.query(mapped.geometry, "intersects")
    pairs = (
        mapped.geometry.values[first[first < second]],
        mapped.geometry.values[second[first < second]],
    )
    assert len(pairs[0]) > 300 and shapely.area(shapely.intersection(*pairs)).max() < 1
    back = tmp_path / "back.parquet"
    call("project", tmp_path / "map.parquet", "--inverse", "--model", world, "-o", back)
    found, given = gpd.read_parquet(back).geometry.values, countries.make_valid().values
    assert shapely.is_valid(found).all()
    assert (
        shapely.area(shapely.symmetric_difference(found, given)) < 1e-3 * shapely.area(given)
    ).all()


@pytest.mark.parametrize("ending", ["parquet", "gpkg", "fgb", "csv"])
def test_every_kind_of_geometry_comes_back(model, tmp_path, ending):
    given = gpd.GeoDataFrame({"n": range(len(MIXED))}, geometry=shapely.from_wkt(MIXED), crs=4326)
    if ending == "fgb":  # which has no empty member, and one number of dimensions
        given = given.drop([3, 4, 6])
    given.to_parquet(tmp_path / "in.parquet")
    mapped, back = tmp_path / f"map.{ending}", tmp_path / "back.parquet"
    call("project", tmp_path / "in.parquet", "--model", model, "-o", mapped, "--distortion")
    call("project", mapped, "--inverse", "--model", model, "-o", back)
    found = gpd.read_parquet(back)
    assert list(map(int, found["n"])) == list(given["n"])
    assert list(map(str, found.geom_type)) == list(map(str, given.geom_type))
    assert list(found.has_z) == list(given.has_z)
    gaps = shapely.hausdorff_distance(found.geometry.values, given.geometry.values)
    assert np.nanmax(gaps) < 1e-5


@pytest.mark.parametrize("tolerance", [10, 0.1])
def test_edges_follow_the_map(projection, tolerance):
    # The second bends like an S, and the last is a whole parallel.
    for ends in [(20, 35), (28, 42)], [(-7, -30), (53, 30)], [(-180, 60), (180, 60)]:
        line = to_map(shapes(LineString(ends)), projection, tolerance)[0][0]
        true = projection.forward(np.linspace(*ends, 1001).T[::-1])[0]
        shapely.prepare(line)
        assert shapely.dwithin(line, shapely.points(true.T), tolerance).all()


def test_an_edge_is_straight_in_its_crs_or_geodesic_if_declared(model, projection, tmp_path):
    line = LineString([(100e3, 3900e3), (900e3, 4600e3)])
    mapped = project(gpd.GeoDataFrame(geometry=[line], crs=2100), model, tmp_path).geometry[0]
    middle = Transformer.from_crs(2100, 4326).transform(500e3, 4250e3)
    assert mapped.distance(Point(projection.forward(np.array([middle]).T)[0])) < 10
    flight = Shapes(np.array([LineString([(23.7, 38), (-74, 40.7)])]), Geodesics())
    true = projection.forward(np.array(EARTH.npts(23.7, 38, -74, 40.7, 50)).T[::-1])[0]
    assert shapely.distance(to_map(flight, projection)[0], shapely.points(true.T)).max() < 10


def test_areas_on_an_equal_area_map():
    random = np.random.default_rng(0)
    corners = np.array([[0, 0], [1, 0], [0.3, 1]]) * np.geomspace(1e-4, 10, 40)[:, None, None]
    polygons = shapely.polygons(corners + random.uniform((-20, 30), (40, 70), (40, 1, 2)))
    cap, fiji = box(-180, 80, 180, 90), Polygon([(179, -17), (-179, -17), (-179, -16), (179, -16)])
    found = shapely.area(to_map(shapes(*polygons, cap, fiji), Lambert(50, 10))[0])
    true = list(map(area, [*polygons, cap, box(0, -17, 2, -16)]))
    np.testing.assert_allclose(found, true, rtol=2e-4)


def test_shapes_at_the_tear_are_cut_and_come_back(projection):
    (latitude,), (longitude,) = projection.tear
    around = box(longitude - 5, latitude - 5, longitude + 5, latitude + 5)
    beside = box(longitude, latitude - 5, longitude + 5, latitude + 5)
    through = LineString([(longitude - 1, latitude), (longitude + 1, latitude)])
    given = shapes(around, beside, box(-180, -90, 180, 90), through)
    ring, half, disc, line = found = to_map(given, projection)[0]
    assert shapely.is_valid(found).all() and len(line.geoms) == 2 and line.length < 300e3
    assert list(shapely.contains_xy([ring, half, disc], 0, 0)) == [False, False, True]
    assert disc.area == pytest.approx(np.pi * 20_015e3**2, rel=0.01)
    assert half.area == pytest.approx(ring.area / 2, rel=0.02)
    back = from_map(found, projection)[0]
    assert shapely.area(shapely.symmetric_difference(back, given.geometries)).max() < 0.01
    assert not back[0].interiors


def test_a_shape_across_a_cut_is_not_drawn_across_the_map():
    conic = Lambert(0, 0)
    conic.proj = Transformer.from_crs(4326, "+proj=aea +lat_1=30 +lat_2=50 +lon_0=10")
    across, beside = to_map(shapes(box(-175, 0, -160, 9), box(-165, 0, -160, 9)), conic)[0]
    assert across is None and beside.is_valid


@pytest.mark.parametrize("kind", ["stere", "laea", "aeqd"])
def test_a_shape_that_holds_the_antipode_has_no_geometry(kind):
    polar = Lambert(0, 0)
    polar.proj = Transformer.from_crs(4326, f"+proj={kind} +lat_0=90 +datum=WGS84")
    polar.named_crs = lambda name: polar.proj.target_crs
    ring = Polygon([(0, -70), (120, -70), (-120, -70)])
    cap, band = box(-180, -90, 180, -70), box(-180, -70, 180, 80)
    assert to_map(shapes(cap), polar)[0][0] is None
    assert to_map(Shapes(np.array([ring]), Geodesics()), polar)[0][0] is None
    radii = np.hypot(*polar.proj.transform([-70, 80], [0, 0]))
    ground = np.pi * (radii[0] ** 2 - radii[1] ** 2)
    assert to_map(shapes(band), polar)[0][0].area == pytest.approx(ground, rel=1e-4)


def test_the_antimeridian_is_crossed_and_cut_again(projection):
    track = LineString([(178, 50), (179.5, 51), (-179, 52)])
    halves = shapely.MultiPolygon([box(175, 60, 180, 65), box(-180, 60, -175, 65)])
    found = to_map(shapes(track, halves, box(-180, 80, 180, 90)), projection)[0]
    assert found[0].length < 500e3 and len(found[1].geoms) == 1 and not found[2].interiors
    line, both, cap = from_map(found, projection)[0]
    assert len(line.geoms) == 2 and line.length == pytest.approx(2 * np.hypot(1.5, 1), 1e-4)
    assert both.symmetric_difference(halves).area < 1e-2 and len(both.geoms) == 2
    assert cap.symmetric_difference(box(-180, 80, 180, 90)).area < 0.05


def test_a_polar_square_in_its_own_crs(model, tmp_path):
    square = gpd.GeoDataFrame(geometry=[box(-1e6, -1e6, 1e6, 1e6)], crs=6931)  # of equal area
    square.to_parquet(tmp_path / "in.parquet")
    call("sample", tmp_path / "in.parquet", "-o", tmp_path / "sample.parquet")
    assert pd.read_parquet(tmp_path / "sample.parquet")["weight"].sum() == pytest.approx(4e12, 1e-3)


def test_neighbours_with_different_vertices_do_not_overlap(projection):
    bricks = shapes(box(20, 38, 26, 39), box(21.3, 39, 27, 40), box(21.7, 37, 23, 38))
    first, *others = to_map(bricks, projection)[0]
    assert shapely.touches(first, others).all()
    across = Polygon([(179, 39), (-179, 39), (-179, 40)])  # in line only the long way round
    assert to_map(shapes(across, *bricks.geometries), projection)[0][0].length < 1e6


def test_polygons_count_by_area_and_lines_by_length():
    holed = box(0, 0, 10, 60).difference(box(2, 10, 8, 20))
    found = spread(shapes(holed, box(20, 0, 20.001, 0.001), None))
    assert np.bincount(found.rows, found.weights) == pytest.approx(
        [area(holed), area(box(20, 0, 20.001, 0.001))], 1e-3
    )
    north = found.weights[found.coordinates[0] > 30].sum()
    assert north == pytest.approx(area(box(0, 30, 10, 60)), 0.01)
    counted = found.coordinates[::-1, (found.rows == 0) & (found.weights > 0)]
    assert shapely.contains_xy(holed, *counted).all()
    lines = shapes(LineString([(0, 60), (10, 60)]), LineString([(179, 0), (-179, 0)]))
    found = spread(lines)
    assert np.bincount(found.rows, found.weights) == pytest.approx([558e3, 222.6e3], 0.005)
    assert np.bincount(found.rows, spread(lines, np.array([3.0, 5])).weights) == pytest.approx(
        [3, 5]
    )


def test_a_country_needs_no_point_list(summary, tmp_path):
    """France has a far part in South America."""
    mapped = tmp_path / "map.gpkg"
    learned = summary("run", COUNTRIES, "--where", "name=France", "-o", mapped)
    assert learned["rows"] == 1 and gpd.read_file(mapped)["in_domain"].all()
    scored = summary("eval", mapped)
    assert scored["rmse_m"] == pytest.approx(learned["rmse_m"], 0.2)


def test_geoarrow_and_undeclared_types_give_the_same_map(model, tmp_path):
    frame = gpd.GeoDataFrame(geometry=[box(21, 38, 24, 40), None, box(22, 35, 23, 36)], crs=4326)
    wanted = project(frame, model, tmp_path).geometry
    frame.to_parquet(tmp_path / "a.parquet", geometry_encoding="geoarrow")
    frame.to_wkt().assign(n=1).to_csv(tmp_path / "b.csv", index=False)
    for name in "a.parquet", "b.csv":
        call("project", tmp_path / name, "--model", model, "-o", tmp_path / "other.parquet")
        assert gpd.read_parquet(tmp_path / "other.parquet").geometry.equals(wanted)


def test_refusals_name_the_cause(model, tmp_path):
    metres, out = tmp_path / "metres.parquet", tmp_path / "out.parquet"
    gpd.GeoDataFrame(geometry=[box(0, 0, 1, 1), box(0, 0, 5e5, 4e6)], crs=4326).to_parquet(metres)
    done = call("project", metres, "--model", model, "-o", out, code=1)
    assert "row 2" in done.output and "--crs" in done.output
    assert "mlpmds sample" in call("mds", COUNTRIES, "-o", out, code=1).output
    assert "--dim" in call("run", COUNTRIES, "--dim", 3, "-o", out, code=1).output


def test_the_inverse_takes_only_what_is_in_the_models_crs(tmp_path):
    model, wkt = tmp_path / "m.npz", tmp_path / "m.wkt"
    call("design", "--bbox", "-9,37,-6,42", "--standard", "-o", wkt, "--save-model", model)
    field = gpd.GeoSeries([box(-8, 38, -7.99, 38.01)], crs=4326)
    own = field.to_crs(wkt.read_text())
    unnamed = own.to_crs(load_model(model).projection.parts()["proj"])
    other = field.to_crs(field.to_crs(3763).crs.to_wkt().replace("ETRS89 / ", "mlpmds map "))
    estimator = MLPMDS.load(model)

    def back(layer, name, code=0):
        layer.to_file(tmp_path / name)
        flags = "--inverse", "--features", "geometry", "-o", tmp_path / "back.parquet"
        return call("project", tmp_path / name, "--model", model, *flags, code=code)

    lost = own.set_crs(4326, allow_override=True)
    for layer, name in (own, "a.gpkg"), (own, "b.shp"), (unnamed, "c.fgb"), (lost, "d.geojson"):
        back(layer, name)
        for found in (
            gpd.read_parquet(tmp_path / "back.parquet"),
            estimator.inverse_transform_geometry(layer),
        ):
            assert found.total_bounds == pytest.approx(field.total_bounds)
    for layer in field, field.to_crs(3763), other:
        assert "this model's is" in back(layer, "e.fgb", code=1).stderr
        with pytest.raises(MlpmdsError, match="this model's is"):
            estimator.inverse_transform_geometry(layer)
