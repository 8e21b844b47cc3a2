"""Designed CRSs, measured through pyproj from their text alone."""

from functools import cache

import geopandas
import numpy as np
import pytest
import shapely
from oracles import GEOD, REGIONS, geodesics, ground, places, polished, rmse, tissot_scales
from pyproj import CRS, Proj, Transformer

from mlpmds_cli import MlpmdsError, design_crs
from mlpmds_cli.design.bases import BASES
from mlpmds_cli.earth.coordinates import spiral
from mlpmds_cli.io.artifacts.models import load_model

ISLANDS = geopandas.read_file(REGIONS).set_index("name").geometry
SHAPES = {
    "japan": ISLANDS["Japan"],
    "antimeridian": shapely.MultiPolygon(
        [shapely.box(165, -25, 180, -10), shapely.box(-180, -16, -160, -12)]
    ),
    "pole": shapely.union(shapely.box(-180, -90, 180, -75), shapely.box(-70, -76, -55, -60)),
}
CASES = [
    *(("japan", keep, False) for keep in ("scale", "angles", "areas", "distances")),
    ("japan", "scale", True),
    ("antimeridian", "areas", False),
    ("pole", "scale", False),
]
each_case = pytest.mark.parametrize("case", CASES, ids=str)


@cache
def designed(name, keep, standard=False):
    return design_crs(SHAPES[name], keep, standard=standard)


@cache
def points_of(name):
    """Every vertex, and random points inside."""
    shape = SHAPES[name]
    trials = np.random.default_rng(1).uniform(shape.bounds[:2], shape.bounds[2:], (8000, 2))
    inside = trials[shapely.contains_xy(shape, *trials.T)]
    return np.vstack([shapely.get_coordinates(shape), inside]).T[::-1]


def transformer_of(design):
    return Transformer.from_crs(4326, CRS(design.crs.to_wkt(pretty=True)))


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("centre", [(40.0, -96.0), (0.0, 175.0), (-90.0, 0.0)])
def test_a_base_is_projs(name, centre):
    base, proj = (
        BASES[name](*centre),
        Proj(proj=name, lat_0=centre[0], lon_0=centre[1], ellps="WGS84"),
    )
    points = spiral(2000)
    points = points[:, ground(points, np.full(points.shape, np.c_[list(centre)])) < 1.2e7]
    assert np.abs(base.forward(points) - proj(*points[::-1])).max() < 1e-5
    assert ground(base.inverse(base.forward(points)), points).max() < 1e-6
    scales = np.linalg.svd(base.jacobian(points).T, compute_uv=False).T
    assert scales == pytest.approx(tissot_scales(proj.crs, points), rel=1e-7)


@pytest.mark.parametrize(
    ("keep", "limit"), [("scale", 0.00017), ("angles", 0.00027), ("areas", 0.0002)]
)
def test_japan_is_four_times_truer_than_on_any_standard_map(keep, limit):
    design = designed("japan", keep)
    largest, smallest = scales = tissot_scales(design.crs, points_of("japan"))
    assert np.abs(scales - 1).max() < min(limit, design.summary.standard.figures.scale_error / 4)
    defect = {"scale": 0, "angles": largest / smallest - 1, "areas": largest * smallest - 1}[keep]
    assert np.abs(defect).max() < 1e-7


def test_a_cap_gets_the_known_best_maps():
    """Milnor's theorem: the equidistant map. Chebyshev's: of conformal ones, the stereographic."""
    angle = np.radians(20)
    for keep, ratio in ("scale", angle / np.sin(angle)), ("angles", np.cos(angle / 2) ** -2):
        found = design_crs((-180, 70, 180, 90), keep).figures.scale_error
        assert found == pytest.approx((ratio - 1) / (ratio + 1), rel=0.025)


def test_distances_are_at_the_floor():
    towns = places("US", "MX", most=3000)[:, :500]
    design = design_crs(shapely.points(*towns[::-1]), "distances")
    layout, true = np.array(transformer_of(design).transform(*towns)), geodesics(towns)
    assert rmse(layout, true) < 1.003 * polished(layout, true)
    assert design.figures.rmse_m == pytest.approx(rmse(layout, true), rel=0.05)


@each_case
def test_the_stated_bound_holds(case):
    worst = np.abs(tissot_scales(designed(*case).crs, points_of(case[0])) - 1).max()
    assert 0.95 < worst / designed(*case).figures.scale_error < 1.01


@each_case
def test_the_text_is_the_model_both_ways(case):
    design, points = designed(*case), points_of(case[0])
    projection, transformer = design.model.projection, transformer_of(design)
    positions, inside = projection.forward(points)
    assert inside.all()
    assert np.hypot(*(transformer.transform(*points) - positions)).max() < 1e-4
    assert ground(transformer.transform(*positions, direction="INVERSE"), points).max() < 1e-3
    assert ground(projection.inverse(positions)[0], points).max() < 1e-3
    scales = np.linalg.svd(projection.jacobian(points).T, compute_uv=False).T
    assert scales == pytest.approx(tissot_scales(design.crs, points), abs=1e-6)
    assert design.crs.area_of_use.bounds == design.summary.area_of_use
    assert len(design.crs.to_wkt(pretty=True)) < 9500  # GDAL's limit is 10,000


@pytest.mark.parametrize("case", [case for case in CASES if not case[2]], ids=str)
def test_a_margin_has_no_fold_and_past_it_is_an_error(case):
    design, points = designed(*case), spiral(100_000)
    projection, transformer = design.model.projection, transformer_of(design)
    positions, theirs = projection.forward(points)[0], np.array(transformer.transform(*points))
    placed = np.isfinite(positions[0])
    assert (placed == np.isfinite(theirs[0])).all() and 0 < placed.mean() < 0.15
    assert np.linalg.det(projection.jacobian(points[:, placed]).T).min() > 0.4
    back = transformer.transform(*positions[:, placed], direction="INVERSE")
    assert ground(back, points[:, placed]).max() < 0.002
    edge = points_of(case[0])[:, :300]
    for azimuth in range(0, 360, 45):
        beyond = GEOD.fwd(*edge[::-1], azimuth + 0 * edge[0], 120_000 + 0 * edge[0])
        assert np.isfinite(transformer.transform(beyond[1], beyond[0])).all()
    plane = np.random.default_rng(0).uniform(-1e7, 1e7, (2, 20_000))
    ours, theirs = projection.inverse(plane)[0], transformer.transform(*plane, direction="INVERSE")
    assert (np.isfinite(ours[0]) == np.isfinite(theirs[0])).all()


@pytest.mark.parametrize("standard", [False, True])
def test_north_is_up_in_the_middle(standard):
    x, y = transformer_of(designed("japan", "scale", standard)).transform([37.2, 37.3], [138.3] * 2)
    assert abs(x[1] - x[0]) < 0.02 * (y[1] - y[0])


@pytest.mark.parametrize("case", [CASES[1], CASES[2], CASES[4]], ids=str)
def test_a_moved_and_stored_map_is_the_same(case, tmp_path):
    points, mirror = points_of("japan"), np.array([[0.6, 0.8], [0.8, -0.6]])
    designed(*case).save(tmp_path / "model.npz")
    moved = load_model(tmp_path / "model.npz").projection.moved(mirror, np.array([[5e5], [-7.0]]))
    expected = mirror @ transformer_of(designed(*case)).transform(*points) + [[5e5], [-7]]
    assert np.abs(moved.forward(points)[0] - expected).max() < 1e-4
    through = Transformer.from_crs(4326, moved.named_crs("moved")).transform(*points)
    assert np.abs(through - expected).max() < 1e-4
    assert ground(moved.inverse(expected)[0], points).max() < 1e-3


@pytest.mark.parametrize(
    ("bbox", "keep", "proj"),
    [
        ((10, 0, 11, 50), "angles", "tmerc"),
        ((-40, -3, 40, 3), "angles", "merc"),
        ((-120, 40, -70, 48), "angles", "lcc"),
        ((-120, 40, -70, 48), "areas", "aea"),
        ((-180, -90, 180, -70), "angles", "stere"),
        ((-180, 70, 180, 90), "areas", "laea"),
    ],
)
def test_a_standard_projection_is_the_textbooks_and_survives_a_prj(bbox, keep, proj):
    design = design_crs(bbox, keep, standard=True)
    assert design.crs.is_projected and design.summary.designed.proj.startswith(f"+proj={proj} ")
    points = np.random.default_rng(0).uniform(bbox[1::-1], bbox[:1:-1], (50, 2)).T
    for text in design.crs.to_wkt("WKT1_ESRI"), design.summary.designed.proj:
        found = Transformer.from_crs(4326, text, always_xy=True).transform(*points[::-1])
        assert np.abs(found - design.model.project(points)[0]).max() < 1e-3


def test_the_national_grid_is_found_and_a_projected_frame_is_read():
    frame = geopandas.GeoDataFrame(geometry=ISLANDS[["New Zealand"]]).to_crs(2193)
    design = design_crs(frame, "angles")
    grid = design.summary.registered[0]
    assert grid.code == "EPSG:27200"
    assert grid.figures.scale_error == pytest.approx(0.000223, rel=0.02)
    assert design.figures.scale_error < 0.000145 and design.summary.use is None


def test_the_edges_of_a_projected_square_are_followed():
    square = geopandas.GeoSeries([shapely.box(-1e6, 1e6, 1e6, 3e6)], crs=3031)
    nearest = Transformer.from_crs(3031, 4326).transform(0, 1e6)[0]
    assert design_crs(square, standard=True).summary.area_of_use.south == pytest.approx(
        nearest, abs=0.011
    )


@pytest.mark.parametrize(
    ("bbox", "code"),
    [
        ((-74.2, 40.5, -71.9, 41.2), 2263),  # US survey feet
        ((12.5, 48.8, 18.5, 50.8), 5513),  # southing and westing
        ((12.5, 48.8, 18.5, 50.8), 3035),  # northing first
        ((-1, 45, 6, 49), 27572),  # grads from Paris
        ((-5, 50.5, 1, 57), 7405),  # with heights
    ],
)
def test_a_rival_may_have_any_unit_axes_and_datum(bbox, code):
    points = np.mgrid[bbox[1] : bbox[3] : 30j, bbox[0] : bbox[2] : 30j].reshape(2, -1)
    crs = CRS(code).to_2d()
    expected = np.abs(
        tissot_scales(crs, points) * crs.axis_info[0].unit_conversion_factor - 1
    ).max()
    found = design_crs(bbox, standard=True, rival=code).summary.rival.figures.scale_error
    assert found == pytest.approx(expected, rel=0.02)


def test_a_crs_that_is_nearly_as_good_is_advised():
    assert "Use EPSG:3031 " in str(design_crs((-180, -90, 180, -63), "angles"))
    assert "Keep EPSG:32632 " in str(design_crs((6.6, 10, 11.4, 50), "angles", rival=32632))
    assert design_crs((23, 38, 23.01, 38.01)).crs.is_projected  # a site needs no polynomial


@pytest.mark.parametrize(
    ("region", "options", "message"),
    [
        ((170, -20, -170, -10), {"rival": 3857}, "cuts the region"),
        ((20, 35, 28, 42), {"rival": "+proj=ortho +lon_0=-66"}, "cannot place"),
        ((20, 35, 28, 42), {"rival": 4326}, "no flat map"),
        ((20, 35, 28, 42), {"keep": "shapes"}, "must be one of"),
        ((20, 42, 28, 35), {}, "bound no area"),
        ("Greece", {}, "must be a GeoDataFrame"),
    ],
)
def test_refusals(region, options, message):
    with pytest.raises(MlpmdsError, match=message):
        design_crs(region, **options)
