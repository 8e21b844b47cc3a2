"""Learned maps: on the floor, one-to-one, and sane everywhere."""

import functools

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import GEOD, PLACES, columns, geodesics, ground, places, polished, rmse, voyage
from scipy.spatial.distance import pdist

from mlpmds_cli import MLPMDS
from mlpmds_cli.earth.coordinates import spiral
from mlpmds_cli.model.projection import tissot

RANDOM = np.random.default_rng(0)
REGIONS = {
    "greece": places("GR", most=600),
    "chile": places("CL"),
    "antimeridian": places("NZ", "FJ", "TO", "WS", most=500),
    "strays": np.hstack([places("NL", most=500), [[12.1, 18.0, -21.1], [-68.9, -63, 55.5]]]),
    "two islands": places("MT", "SG"),
    "ship": voyage((51.9, 4), (43, -9.7), (36, -5.5), (31.3, 32.3), (12.5, 43.5)),
    "polar": np.array([RANDOM.uniform(-90, -65, 500), RANDOM.uniform(-180, 180, 500)]),
    "world": places(most=700),
}


def learn(coordinates, **options):
    return MLPMDS("latlon", **options).fit(np.transpose(coordinates)).model_


@functools.cache
def model_of(region):
    return learn(REGIONS[region])


def across_domain(model, count=20_000):
    """Random places all over a model's domain, between and round the training points."""
    random, rim = np.random.default_rng(1), np.pi * model.projection.base.chart.radius
    plane = random.choice(model.projection.base.domain.lattice(1, rim), count, axis=1)
    plane += random.uniform(-1, 1, plane.shape) * model.projection.base.domain.cell
    coordinates = model.projection.base.chart.inverse(plane[:, np.hypot(*plane) < 0.999 * rim])
    return coordinates[:, model.project(coordinates)[1]]


@pytest.mark.parametrize("region", REGIONS)
def test_error_is_on_the_floor(region):
    layout, inside = model_of(region).project(REGIONS[region])
    true = geodesics(REGIONS[region])
    assert inside.all()
    allowed = 1.005 if region == "world" else 1.002
    assert rmse(layout, true) <= max(allowed * polished(layout, true), 2e-6 * true.max())


@pytest.mark.parametrize("region", REGIONS)
def test_no_fold_and_every_place_comes_back(region):
    model = model_of(region)
    assert tissot(model.projection, across_domain(model)).scale_area.min() > 0
    coordinates = np.hstack([REGIONS[region], across_domain(model, 2000)])
    back, _ = model.projection.inverse(model.project(coordinates)[0])
    assert ground(back, coordinates).max() < 1e-6 * model.facts["width"]


def test_new_points_are_in_the_domain_and_as_accurate():
    everywhere = places("IT")
    model, unseen = learn(everywhere[:, ::8]), everywhere[:, 3::16]
    layout, inside = model.project(unseen)
    assert inside.all()
    assert rmse(layout, geodesics(unseen)) <= 1.02 * polished(layout, geodesics(unseen))


@pytest.mark.parametrize("region", ["greece", "strays", "world"])
def test_a_position_depends_on_its_row_alone(region):
    model, coordinates = model_of(region), across_domain(model_of(region))
    together = model.project(coordinates)[0][:, :50]
    alone = np.hstack([model.project(coordinates[:, [row]])[0] for row in range(50)])
    assert np.abs(together - alone).max() < 1e-7 * model.facts["width"]


@given(st.floats(-90, 90), st.floats(-180, 360))
def test_any_point_is_about_its_true_distance_from_the_origin(latitude, longitude):
    model, point = model_of("greece"), np.array([[latitude], [longitude]])
    centre = np.transpose([list(model.facts["centre"].values())])
    position, inside = model.project(point)
    assert np.hypot(*position) == pytest.approx(ground(centre, point), rel=0.01, abs=100)
    assert not inside[0] or ground(centre, point)[0] < 800e3


def test_the_correction_fades_without_a_jump():
    model = model_of("chile")
    line = np.array([np.full(4000, -33.0), np.linspace(-71, -20, 4000)])
    layout, inside = model.project(line)
    assert inside[0] and not inside[-1]
    assert np.abs(np.diff(layout, 2)).max() < 1e-3 * np.abs(np.diff(layout)).max()


@pytest.mark.parametrize("region", ["greece", "antimeridian", "world"])
def test_origin_and_north_are_at_the_centre(region):
    latitude, longitude = np.radians(REGIONS[region])
    x, y = np.mean(np.cos(latitude) * [np.cos(longitude), np.sin(longitude)], axis=1)
    centre = np.degrees([np.arctan2(np.sin(latitude).mean(), np.hypot(x, y)), np.arctan2(y, x)])
    probes = centre[:, None] + np.array([[0, 0.01, 0], [0, 0, 0.01]])
    origin, north, east = model_of(region).project(probes)[0].T
    assert origin == pytest.approx([0, 0], abs=5)
    assert abs(north[0]) < 0.005 * north[1]
    assert east[0] > 0


def test_at_a_pole_greenwich_is_up_and_the_pole_is_one_place():
    ring = np.array([np.full(36, -80.0), np.arange(-180, 180, 10)])
    probes = np.array([[-90, -90, -80, -80], [0, 120, 0, 90]])
    pole, twin, greenwich, east = learn(np.hstack([ring, probes[:, :2]])).project(probes)[0].T
    assert np.hypot(*(pole - twin)) < 1e-3
    assert greenwich / 1.1e6 == pytest.approx([0, 1], abs=0.02)
    assert east / 1.1e6 == pytest.approx([1, 0], abs=0.02)


@pytest.mark.parametrize(
    "coordinates",
    [
        [[38.0], [23.0]],
        [[38.0] * 3, [23.0] * 3],
        [[38, 40], [23, 22]],
        [[38, 40, 35], [23, 22, 25]],
        [np.zeros(50), np.linspace(1, 30, 50)],
        [np.linspace(-20, 40, 600), np.full(600, 10)],
        [np.linspace(-1, 1, 80), np.linspace(178, 182, 80)],
        RANDOM.normal([[60], [10]], 0.001, (2, 300)),
    ],
    ids=["one", "twins", "two", "three", "equator", "meridian", "antimeridian", "site"],
)
def test_nearly_flat_sets_are_nearly_exact(coordinates):
    coordinates = np.array(coordinates, float)
    model = learn(coordinates)
    layout, inside = model.project(coordinates)
    true = geodesics(coordinates)
    assert inside.all()
    assert pdist(layout.T) == pytest.approx(true, rel=1e-3, abs=1e-6)
    assert not len(true) or rmse(layout, true) <= 2e-6 * true.max() + 1e-6
    assert tissot(model.projection, coordinates).scale_area == pytest.approx(1, abs=0.01)


def test_a_layout_with_mirrored_clusters_still_gives_a_good_map():
    """The least stress of these far-flung clusters turns one of them over."""
    table = pq.read_table(PLACES, filters=[("country", "in", ["SM", "GT", "TG", "NC"])])
    coordinates, weights = columns(table, "latitude", "longitude"), columns(table, "population")[0]
    estimator = MLPMDS("latlon").fit(coordinates.T, sample_weight=weights)
    assert tissot(estimator.model_.projection, across_domain(estimator.model_)).scale_area.min() > 0
    true, pair_weights = geodesics(coordinates), pdist(weights[:, None], lambda a, b: a[0] * b[0])
    squares = pair_weights @ (pdist(estimator.transform(coordinates.T)) - true) ** 2
    assert np.sqrt(squares / (pair_weights @ true**2)) < 1.3 * estimator.stress_


def test_an_even_globe_gets_a_map_that_does_not_fold():
    """Its least stress is that of a map doubled over; the azimuthal equidistant has 3,690 km."""
    model = learn(spiral(400))
    assert tissot(model.projection, spiral(400)).scale_min.min() >= 0.6
    assert tissot(model.projection, spiral(20_000)).scale_area.min() > 0
    assert model.facts["tear"]["in_domain"]
    assert rmse(model.project(spiral(300))[0], geodesics(spiral(300))) < 3.6e6


@pytest.mark.parametrize("region", ["chile", "world"])
def test_jacobian_matches_steps_on_the_ground(region):
    model, points = model_of(region), spiral(300)[:, 40:]
    for axis, azimuth in enumerate((90, 0)):
        ends = [
            GEOD.fwd(*points[::-1], [azimuth] * 260, [step] * 260)[1::-1] for step in (2e3, -2e3)
        ]
        ahead, behind = (model.project(np.array(end))[0] for end in ends)
        misses = np.abs((ahead - behind) / 4e3 - model.projection.jacobian(points)[:, axis])
        assert np.quantile(misses, 0.98) < 2e-3


def test_tissot_is_the_singular_values():
    model, points = model_of("world"), REGIONS["world"]
    largest, smallest = np.linalg.svd(model.projection.jacobian(points).T, compute_uv=False).T
    measures = tissot(model.projection, points)
    assert measures.scale_max == pytest.approx(largest)
    assert measures.scale_min == pytest.approx(smallest)
    assert measures.scale_area == pytest.approx(largest * smallest)


@pytest.mark.parametrize("region", ["greece", "world"])
def test_positions_off_the_map_have_no_place(region):
    off = np.array([[3e7, -1e9, np.nan, np.inf], [0, 1e9, 0, 0]])
    coordinates, inside = model_of(region).projection.inverse(off)
    assert np.isnan(coordinates).all()
    assert not inside.any()


def test_a_far_place_comes_back_too():
    model, far = model_of("greece"), spiral(200)
    back, inside = model.projection.inverse(model.project(far)[0])
    assert ground(back, far).max() < 1
    assert inside.sum() <= 1


@pytest.mark.parametrize(
    ("options", "ratio"),
    [
        ({"layers": (16, 16), "activation": "tanh"}, 1.005),
        ({"layers": (8,)}, 1.05),
        ({"layers": (32, 32), "optimizer": "adam"}, 1.1),
        ({"metric": "haversine"}, 1.5),
    ],
)
def test_other_networks_learn_too(options, ratio):
    usa = places("US", most=500)
    true = geodesics(usa)
    error, best = (rmse(learn(usa, **each).project(usa)[0], true) for each in (options, {}))
    assert error <= ratio * best
