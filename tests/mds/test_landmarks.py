"""`lmds`, against the formulas of de Silva and Tenenbaum in plain NumPy."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import GEOD, PLACES, columns
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import haversine_distances

from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.mds.landmarks import fit_landmarks
from mlpmds_cli.mds.loss import StoredLoss, StreamedLoss
from mlpmds_cli.mds.metrics import Euclidean, Haversine
from mlpmds_cli.mds.objectives import LOG
from mlpmds_cli.model.spaces import space_of

GREECE = PLACES, "--where", "country=GR"


def write(path, **values):
    pq.write_table(pa.table(values), path)
    return path


def on_sphere(first, second):
    return 6_371_008.7714 * haversine_distances(np.radians(first.T), np.radians(second.T))


def on_ellipsoid(first, second):
    ends = np.broadcast_arrays(first[1, :, None], first[0, :, None], second[1], second[0])
    return GEOD.inv(*ends)[2]


def textbook(distances, landmarks, points):
    squares = distances(landmarks, landmarks) ** 2
    means = squares.mean(axis=0)
    values, vectors = np.linalg.eigh(-0.5 * (squares - means - means[:, None] + means.mean()))
    factors = -0.5 * vectors[:, -2:] / np.sqrt(values[-2:])
    return ((distances(points, landmarks) ** 2 - means) @ factors).T


def largest_gap(first, second):
    first, second = (each.T - each.mean(axis=1) for each in (first, second))
    return np.abs(first @ orthogonal_procrustes(first, second)[0] - second).max()


@pytest.fixture(scope="module")
def world():
    places = columns(PLACES, "latitude", "longitude")
    return places[:, np.random.default_rng(0).permutation(places.shape[1])[:9000]]


@pytest.fixture(scope="module")
def greece(summary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("greece")
    files = "-o", folder / "map.parquet", "--save-model", folder / "model.npz"
    return folder, summary("lmds", *GREECE, *files, "--landmarks", 100)


@pytest.mark.parametrize("count", [30, 1460])
def test_the_world_is_placed_as_the_formulas_say(world, count):
    landmarks, _ = fit_landmarks(world[:, :count], Haversine, 2)
    expected = textbook(on_sphere, world[:, :count], world[:, -2000:])
    assert largest_gap(landmarks.place(world[:, -2000:]), expected) < 5


def test_the_command_places_by_geodesics(greece):
    folder, _ = greece
    landmarks = load_model(folder / "model.npz").projection.landmarks.coordinates
    points = columns(folder / "map.parquet", "latitude", "longitude")
    assert len(set(map(tuple, landmarks.T)) & set(map(tuple, points.T))) == 100
    positions = columns(folder / "map.parquet", "map_x", "map_y")
    assert largest_gap(positions, textbook(on_ellipsoid, landmarks, points)) < 0.5


@pytest.mark.parametrize("metric", ["geodesic", "haversine"])
def test_long_and_short_blocks_agree_and_keep_gaps(world, metric):
    landmarks, _ = fit_landmarks(world[:, :50], space_of((), None, metric).metric, 2)
    points = world.copy()
    points[:, 3], points[:, 4] = np.nan, (-world[0, 0], world[1, 0] + 180)
    long, short = landmarks.place(points), landmarks.place(points[:, :100])
    np.testing.assert_allclose(long[:, :4], short[:, :4], atol=1e-6)
    np.testing.assert_allclose(long[:, 5:100], short[:, 5:], atol=1e-6)
    assert np.flatnonzero(~np.isfinite(long).all(axis=0)).tolist() == [3]


@given(st.integers(0, 2**32 - 1), st.integers(1, 3), st.floats(-9, 9))
def test_flat_features_are_recovered_exactly_in_any_unit(seed, dim, power):
    random = np.random.default_rng(seed)
    features = (random.normal(size=(6, dim)) @ random.normal(size=(dim, 60)) + 100) * 10**power
    landmarks, _ = fit_landmarks(features[:, :10], Euclidean, dim)
    true = pdist(features.T)
    np.testing.assert_allclose(pdist(landmarks.place(features).T), true, atol=1e-9 * true.max())


def test_the_printed_error_is_that_of_the_map(greece):
    folder, said = greece
    points = columns(folder / "map.parquet", "latitude", "longitude")[:, ::3]
    on_map = pdist(columns(folder / "map.parquet", "map_x", "map_y").T[::3])
    true = on_ellipsoid(points, points)[np.triu_indices(points.shape[1], 1)]
    assert said["rmse_m"] == pytest.approx(np.sqrt(np.mean((on_map - true) ** 2)), rel=0.1)
    assert said["rows_outside"] == 0


@pytest.mark.parametrize(("seed", "choice"), [(1, "random"), (2, "random"), (3, "maxmin")])
def test_every_seed_gives_north_up_at_the_weighted_centre(mlpmds, tmp_path, seed, choice):
    options = "--seed", seed, "--choice", choice, "--weight-column", "population"
    mlpmds("lmds", *GREECE, "-o", tmp_path / "map.parquet", "--landmarks", 20, *options)
    names = "latitude", "longitude", "population", "map_x", "map_y"
    latitude, longitude, weights, *positions = columns(tmp_path / "map.parquet", *names)
    lat_0, lon_0 = np.average([latitude, longitude], axis=1, weights=weights)
    plain = pyproj.Proj(proj="aeqd", ellps="WGS84", lat_0=lat_0, lon_0=lon_0)(longitude, latitude)
    assert np.abs(np.subtract(positions, plain)).max() < 3000


def test_max_min_landmarks_leave_no_row_far_away(mlpmds, tmp_path):
    files = "-o", tmp_path / "map.parquet", "--save-model", tmp_path / "model.npz"
    mlpmds("lmds", *GREECE, *files, "--landmarks", 30, "--choice", "maxmin")
    landmarks = load_model(tmp_path / "model.npz").projection.landmarks.coordinates
    reach = on_sphere(columns(files[1], "latitude", "longitude"), landmarks).min(axis=1).max()
    assert reach < 1.01 * on_sphere(landmarks, landmarks)[np.triu_indices(30, 1)].min()


def test_a_second_run_and_a_saved_model_give_the_same_map(greece, mlpmds, tmp_path):
    folder, _ = greece
    mlpmds("lmds", *GREECE, "-o", tmp_path / "again.parquet", "--landmarks", 100, "--jobs", 1)
    command = "project", *GREECE, "--model", folder / "model.npz", "-o", tmp_path / "new.parquet"
    done = mlpmds(*command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "numpy" in done.stderr
    assert "numba" not in done.stderr
    for name in "again.parquet", "new.parquet":
        assert pq.read_table(tmp_path / name).equals(pq.read_table(folder / "map.parquet"))


@pytest.mark.parametrize("metric", ["geodesic", "haversine"])
def test_points_on_the_equator_get_a_second_axis_of_zeros(mlpmds, tmp_path, metric):
    points = write(tmp_path / "line.parquet", lat=np.zeros(50), lon=np.linspace(1, 31, 50))
    done = mlpmds("lmds", points, "-o", tmp_path / "map.parquet", "--metric", metric)
    assert "Only 1 of the 2 leading eigenvalues" in done.stderr
    x, y = columns(tmp_path / "map.parquet", "map_x", "map_y")
    np.testing.assert_allclose(np.diff(x), 111_300 * 30 / 49, rtol=2e-3)
    assert np.abs(y).max() < 1e-6


def test_a_few_places_among_many_repeats_are_all_landmarks(summary, tmp_path):
    latitude, longitude = np.full((2, 200_000), 40.0)
    latitude[[7, 99_000]], longitude[[99_000, 150_000]] = 41, 41
    points = write(tmp_path / "repeats.parquet", lat=latitude, lon=longitude)
    said = summary("lmds", points, "-o", tmp_path / "map.parquet")
    assert (said["landmarks"], said["rmse_m"] < 1) == (4, True)
    positions = columns(tmp_path / "map.parquet", "map_x", "map_y")
    assert np.ptp(positions[:, 8:99_000], axis=1).max() < 1e-6


def test_identical_rows_are_all_at_the_origin(mlpmds, tmp_path):
    points = write(tmp_path / "same.parquet", lat=[10.0] * 5, lon=[20.0] * 5)
    mlpmds("lmds", points, "-o", tmp_path / "map.parquet")
    assert np.abs(columns(tmp_path / "map.parquet", "map_x", "map_y")).max() < 1e-6


def test_straight_lines_with_altitude_are_exact_in_three_dimensions(mlpmds, tmp_path):
    latitude, longitude, height = np.random.default_rng(0).uniform(40, 41, (3, 80))
    height = (height - 40) * 8000
    points = write(tmp_path / "peaks.parquet", lat=latitude, lon=longitude, h=height)
    options = "--metric", "euclidean", "--alt-column", "h", "--dim", 3, "--landmarks", 10
    mlpmds("lmds", points, "-o", tmp_path / "map.parquet", *options)
    true = pyproj.Transformer.from_crs(4979, 4978).transform(latitude, longitude, height)
    positions = columns(tmp_path / "map.parquet", "map_x", "map_y", "map_z")
    np.testing.assert_allclose(pdist(positions.T), pdist(np.transpose(true)), atol=1e-5)
    assert np.corrcoef(positions[2], height)[0, 1] > 0.9


def test_features_with_every_row_a_landmark_are_principal_components(mlpmds, tmp_path):
    features = np.random.default_rng(0).normal(size=(4, 100)) * [[1], [5], [3], [2]]
    points = write(tmp_path / "table.parquet", **dict(zip("abcd", features, strict=True)))
    mlpmds("lmds", points, "-o", tmp_path / "map.parquet", "--features", "a,b,c,d")
    _, sizes, axes = np.linalg.svd(features - features.mean(axis=1, keepdims=True))
    positions = columns(tmp_path / "map.parquet", "map_x", "map_y")
    np.testing.assert_allclose(np.abs(positions), np.abs(sizes[:2, None] * axes[:2]), atol=1e-9)


@pytest.mark.parametrize(("count", "message"), [(2, "--landmarks 3 or more"), (20_001, "20000")])
def test_too_few_or_too_many_landmarks_are_refused(mlpmds, tmp_path, count, message):
    done = mlpmds("lmds", PLACES, "-o", tmp_path / "map.parquet", "--landmarks", count, code=2)
    assert message in done.stderr


def test_the_compiled_logarithm_agrees_with_numpys(world):
    space, shares = Haversine.of(world[:, :700]), np.full(700, 1 / 700)
    positions = space.vectors[:2] * np.geomspace(1e-4, 1e4, 700)
    plain, _ = StoredLoss(space, shares, LOG)(positions)
    compiled, _ = StreamedLoss(space, shares, LOG, 1)(positions)
    assert compiled == pytest.approx(plain, rel=1e-5)
