"""Distances and the azimuthal base, against pyproj."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import GEOD, ground
from pyproj import Proj, Transformer

from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import cartesian
from mlpmds_cli.model.spaces import space_of

place = st.tuples(st.floats(-90, 90), st.floats(-180, 360))


def distance(first, second, metric="geodesic"):
    points = space_of((), None, metric).metric.of(np.transpose([first, second]).astype(float))
    return points.block(slice(1), slice(1, 2), np.float64)[0, 0] * points.unit


@pytest.mark.parametrize(
    ("metres", "relative"), [(1, 5e-8), (1e3, 5e-8), (1e6, 1e-7), (1e7, 2e-6), (1.9e7, 2e-4)]
)
def test_geodesic_matches_geod(metres, relative):
    random = np.random.default_rng(0)
    for latitude, azimuth in zip(np.linspace(-90, 90, 41), random.uniform(0, 360, 41), strict=True):
        lon, lat, _ = GEOD.fwd(170, latitude, azimuth, metres)
        assert distance((latitude, 170), (lat, lon)) == pytest.approx(metres, rel=relative)


def test_antipodes_and_near_twins_are_finite():
    assert distance((-15.625, 1), (15.625, -179), "haversine") == pytest.approx(20_015_114, abs=2)
    assert distance((-15.625, 1), (15.625, -179)) == pytest.approx(20_003_931, rel=2e-3)
    assert distance((50, 8), (50 + 4.495e-8, 8)) == pytest.approx(0.005, rel=1e-3)
    assert distance((50, 8), (50, 8)) == 0


@given(place, st.floats(-500, 9000))
def test_cartesian_matches_proj(point, altitude):
    expected = Transformer.from_crs(4979, 4978).transform(*point, altitude)
    assert cartesian(np.array([*point, altitude])) == pytest.approx(expected, abs=1e-6)


@given(place, place)
def test_azimuthal_comes_back(centre, point):
    chart, point = Azimuthal(*centre), np.transpose([point])
    assert ground(chart.inverse(chart.forward(point)), point)[0] < 1e-3


@given(place)
def test_azimuthal_is_the_geodesic_one_near_its_centre(centre):
    lon, lat, _ = GEOD.fwd([centre[1]] * 8, [centre[0]] * 8, np.arange(8) * 45, [50e3] * 8)
    expected = Proj(proj="aeqd", lat_0=centre[0], lon_0=centre[1], ellps="WGS84")(lon, lat)
    assert np.abs(Azimuthal(*centre).forward(np.array([lat, lon])) - expected).max() < 0.02
