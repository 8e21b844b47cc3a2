"""Regions, from shapes, boxes and points."""

import numpy as np
import pytest
import shapely
from oracles import GEOD, ground, places
from shapely import LineString, Point, Polygon, box

from mlpmds_cli.design.region import Region
from mlpmds_cli.design.thinning import representatives, thinned
from mlpmds_cli.errors import MlpmdsError

RING = [(east, -70) for east in range(-175, 180, 10)]


@pytest.mark.parametrize(
    ("shapes", "bounds"),
    [
        ([box(170, 50, 180, 60), box(-180, 50, -170, 60)], (170, 50, -170, 60)),
        (Polygon([(170, 50), (-170, 50), (-170, 60), (170, 60)]), (170, 50, -170, 60)),
        (box(170, 50, 190, 60), (170, 50, -170, 60)),
        (box(-180, -90, 180, -70), (-180, -90, 180, -70)),
        (Polygon(RING), (-180, -90, 180, -70)),
        (box(-180, 60, 180, 70), (-180, 60, 180, 70)),
        (box(-100, 70, 100, 80), (-100, 70, 100, 80)),
        (box(0, 60, 90, 90), (0, 60, 90, 90)),
        (
            [box(0, 40, 5, 45), Point(-20, 30), LineString([(5, 45), (20, 55)]), None],
            (-20, 30, 20, 55),
        ),
    ],
)
def test_the_area_of_use_and_every_point_in_it(shapes, bounds):
    region = Region.from_geometries(shapes)
    assert region.bounds == bounds
    latitudes, longitudes = np.hstack([region.fit_points, region.check_points])
    assert bounds[1] - 1e-3 <= latitudes.min() and latitudes.max() <= bounds[3] + 1e-3
    assert ((longitudes - bounds[0] + 1e-3) % 360 <= region.bounds.width + 2e-3).all()


@pytest.mark.parametrize("bbox", [(170, -25, -170, -10), (200, 10, 220, 20), (-180, 60, 180, 90)])
def test_a_box_runs_east(bbox):
    west, _, east, _ = Region.from_bbox(*bbox).bounds
    assert (west - bbox[0]) % 360 == (east - bbox[2]) % 360 == 0


def test_a_long_edge_is_followed_along_its_parallel():
    latitudes, longitudes = Region.from_geometries(LineString([(-123, 49), (-95, 49)])).check_points
    assert (latitudes == 49).all()
    assert np.diff(np.sort(longitudes)).max() < 0.2


def test_holes_are_left_out_and_overlaps_count_once():
    frame = box(0, 30, 30, 60).difference(box(5, 35, 25, 55))
    region = Region.from_geometries([frame, frame, box(0, 30, 5, 60)])
    assert not shapely.contains_xy(box(5.01, 35.01, 24.99, 54.99), *region.check_points[::-1]).any()
    north, whole = (
        GEOD.geometry_area_perimeter(shapely.orient_polygons(part.segmentize(0.1)))[0]
        for part in (frame.intersection(box(0, 45, 30, 60)), frame)
    )
    assert region.weights @ (region.places[0] > 45) == pytest.approx(north / whole, abs=0.015)


def test_the_fit_and_the_check_have_different_points_inside():
    region = Region.from_bbox(20, 35, 28, 42)
    fit, check = (
        {*map(tuple, points.T[shapely.contains_xy(box(20.1, 35.1, 27.9, 41.9), *points[::-1])])}
        for points in (region.fit_points, region.check_points)
    )
    assert len(fit) > 1000 and len(check) > 1000 and not fit & check


def test_points_take_in_the_ground_between_neighbours_but_not_an_ocean():
    towns = places("CL")
    checked = Region.from_points(towns).check_points
    assert checked[1].min() == pytest.approx(towns[1].min())  # Easter Island
    assert not ((checked[1] > -108) & (checked[1] < -85)).any()
    corners = Region.from_points(np.array([[38.0, 52, 60], [23, 0, 25]])).check_points
    assert ground(corners, np.full(corners.shape, [[50], [16]])).min() < 30_000


def test_thinning_keeps_the_hull_a_stray_and_the_weight():
    many = np.random.default_rng(0).uniform([[35], [20]], [[42], [28]], (2, 300_000))
    many[:, 123_456] = 45, 30
    few, weights = thinned(many, None)
    assert few.shape[1] < 70_000 and weights.sum() == pytest.approx(300_000)
    hulls = [shapely.convex_hull(shapely.linestrings(each.T)) for each in (many, few)]
    assert shapely.hausdorff_distance(*hulls) < 0.005
    assert few @ weights / 300_000 == pytest.approx(many.mean(axis=1), abs=0.03)


def test_repeated_places_have_one_representative_each():
    centres, shares = representatives(np.tile([[10.0, 20], [30, 40]], 50), np.ones(100), 20)
    assert np.sort(centres) == pytest.approx(np.array([[10, 20], [30, 40]]))
    assert shares == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (box(-180, -90, 180, 90), "too wide"),
        (box(-180, -60, 180, 90), "too wide"),
        ([Point(0, 0), Point(0, 1), Point(179, 0)], "too wide.*longitude 179"),
        (Point(1, 2), "single place"),
        ([Polygon(), None], "empty"),
        (box(4e5, 42e5, 5e5, 43e5), "not degrees"),
    ],
)
def test_refusals(shapes, message):
    with pytest.raises(MlpmdsError, match=message):
        Region.from_geometries(shapes)
