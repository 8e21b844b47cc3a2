"""`sample --method dbscan`: clusters, medoids, extremes and thinning."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import PLACES
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

from mlpmds_cli.sampling.dbscan import cluster_places, sample_medoids
from mlpmds_cli.sampling.maxmin import spread_out
from mlpmds_cli.sampling.medoids import medoids

RADIUS_KM = 6371.0087714
seeds = st.integers(0, 2**32 - 1)


def places_of(*countries):
    table = pq.read_table(PLACES, filters=[("country", "in", countries)])
    return np.array([table["latitude"], table["longitude"]])


def unit_vectors(coordinates):
    north, east = np.radians(coordinates)
    return np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


def scikit_learn(coordinates, eps_km):
    scan = DBSCAN(eps_km / RADIUS_KM, min_samples=1, metric="haversine")
    return scan.fit_predict(np.radians(coordinates.T))


def assert_same_clusters(ours, theirs):
    assert len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))


@pytest.mark.parametrize("eps_km", [0.5, 7, 14, 300])
def test_clusters_of_real_places_are_scikit_learns(eps_km):
    coordinates = places_of("GR", "FJ", "NZ", "NO", "AQ")
    assert_same_clusters(cluster_places(coordinates, eps_km), scikit_learn(coordinates, eps_km))


@given(seeds, st.sampled_from([(0, 180), (90, 0), (45, 0)]), st.floats(-5, 1.5))
def test_clusters_agree_at_any_scale_across_seams_and_with_repeats(seed, centre, power):
    random, width = np.random.default_rng(seed), 10.0**power
    coordinates = np.array(centre)[:, None] + width * random.normal(size=(2, 300))
    coordinates = coordinates[:, (random.random(600) ** 4 * 300).astype(int)]
    coordinates[0] = 90 - np.abs(90 - coordinates[0].clip(-90))
    eps_km = 111 * width * random.uniform(0.02, 0.5)
    assert_same_clusters(cluster_places(coordinates, eps_km), scikit_learn(coordinates, eps_km))


def test_eps_is_in_kilometres():
    sweden = np.array([[57.7, 57.71, 57.69, 57.63, 57.64, 57.62], [11.95] * 3 + [16.28] * 3])
    assert cluster_places(sweden, 50).max() == 1
    assert cluster_places(sweden, 400).max() == 0


def test_antipodes_and_near_twins():
    antipodes = np.array([[-15.625, 15.625], [1, -179]])
    assert [cluster_places(antipodes, eps).max() for eps in (20_000, 20_016, 1e9)] == [1, 0, 0]
    twins = np.array([[40, 40 + 0.005 / 111_195], [20, 20]])
    assert [cluster_places(twins, eps).max() for eps in (4.9e-6, 5.1e-6)] == [1, 0]


def test_two_crowds_just_out_of_reach_stay_apart():
    random = np.random.default_rng(0)
    coordinates = random.uniform(0, 1e-4, (2, 400_000))
    coordinates[0, 200_000:] += 1e-4 + 0.0501 / 111.195
    assert np.bincount(cluster_places(coordinates, 0.05)).tolist() == [200_000] * 2


@given(seeds, st.integers(1, 8))
def test_a_medoid_has_the_least_summed_distance(seed, count):
    random = np.random.default_rng(seed)
    vectors = unit_vectors(random.standard_cauchy((2, 500)).clip(-80, 80))
    weights, clusters = random.integers(0, 5, 500).astype(float), np.arange(500) % count
    for cluster, medoid in enumerate(medoids(vectors, weights, clusters)):
        members = clusters == cluster
        sums = cdist(vectors.T, vectors.T[members]) @ weights[members]
        assert members[medoid]
        assert sums[medoid] == pytest.approx(sums[members].min(), rel=1e-9)


@given(seeds, st.integers(1, 5), st.integers(2, 60))
def test_max_min_takes_the_furthest_each_time(seed, axes, size):
    vectors = np.random.default_rng(seed).normal(size=(axes, 700))
    distances, expected = cdist(vectors.T, vectors.T), [5, 9]
    while len(expected) < size:
        expected.append(distances[expected].min(axis=0).argmax())
    chosen, nearest = spread_out(vectors, size, [5, 9])
    assert chosen.tolist() == expected
    assert np.array_equal(nearest, distances[expected].argmin(axis=0))


def test_max_min_takes_no_point_twice():
    chosen, _ = spread_out(np.array([[0.0, 1, 1, 0, 2]]), 5, [0])
    assert len(chosen) == 3


@pytest.mark.parametrize("size", [3, 40, 300, 5000])
def test_the_sample_is_real_rows_that_stand_for_all(size):
    coordinates = places_of("GR")
    weights = np.random.default_rng(0).random(coordinates.shape[1])
    sample = sample_medoids(coordinates, weights, size, range(7, 15))
    at_first_eps = scikit_learn(coordinates, 7).max() + 1
    assert min(size, at_first_eps) <= len(sample.weights) <= min(size, at_first_eps + 6)
    assert sample.weights.sum() == pytest.approx(weights.sum())
    gaps = cdist(sample.coordinates.T, coordinates.T).min(axis=1)
    assert not gaps.any()

    geocentric = pyproj.Transformer.from_crs("EPSG:4979", "EPSG:4978")
    kept, rows = (
        np.array(geocentric.transform(*each, 0 * each[0])).T
        for each in (sample.coordinates, coordinates)
    )
    assert ((cdist(rows, kept) - sample.radii).min(axis=1) < 1e-6).all()
    if size >= 6:
        ours, every = unit_vectors(sample.coordinates), unit_vectors(coordinates)
        assert np.array_equal(np.ptp(ours, axis=1), np.ptp(every, axis=1))


def test_a_clusters_weight_goes_to_its_own_points():
    coordinates = places_of("GR")
    sample = sample_medoids(coordinates, np.ones(coordinates.shape[1]), 2000, [10])
    labels = scikit_learn(coordinates, 10)
    own = labels[cdist(sample.coordinates.T, coordinates.T).argmin(axis=1)]
    assert np.array_equal(np.bincount(own, sample.weights), np.bincount(labels))


def test_a_step_that_would_merge_everything_is_not_taken():
    grid = np.mgrid[0:30, 0:30].reshape(2, -1) * 7.5 / 111.195
    sample = sample_medoids(grid, np.ones(900), 100, [8, 7, 9])
    assert len(sample.weights) == 100


def test_the_order_of_the_rows_does_not_matter():
    coordinates = places_of("GR")
    ones = np.ones(coordinates.shape[1])
    shuffled = coordinates[:, np.random.default_rng(0).permutation(len(ones))]
    samples = [sample_medoids(each, ones, 200, [7, 8]) for each in (coordinates, shuffled)]
    for first, second in zip(*samples, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-12)


@pytest.mark.parametrize("text", ["lat,lon\n60,0\n60,1\n", "lon,lat\n0,60\n1,60\n"])
def test_columns_are_found_by_name(mlpmds, text):
    done = mlpmds(
        "sample", "-", "--method", "dbscan", "--eps-km", 80, "--format", "csv", stdin=text
    )
    assert "eps 80 km leaves 1 cluster," in done.stderr


def test_a_crowd_on_one_spot_is_one_cluster_and_its_extremes(mlpmds, tmp_path):
    north, east = np.random.default_rng(0).uniform(-1.2e-4, 1.2e-4, (2, 50_000))
    pq.write_table(pa.table({"lat": 38 + north, "lon": 23 + east}), tmp_path / "fixes.parquet")
    options = "--method", "dbscan", "--eps-km", 0.05
    mlpmds("sample", tmp_path / "fixes.parquet", "-o", tmp_path / "sample.parquet", *options)
    weights = sorted(pq.read_table(tmp_path / "sample.parquet")["weight"].to_pylist())
    assert len(weights) <= 7
    assert weights == [1] * (len(weights) - 1) + [50_001 - len(weights)]


def test_identical_rows_give_one_point():
    sample = sample_medoids(np.full((2, 100), 10.0), np.ones(100), 5, [7])
    assert (sample.weights.tolist(), sample.radii.tolist()) == ([100], [0])


def test_a_radius_that_is_no_number_is_refused(mlpmds):
    done = mlpmds("sample", PLACES, "--method", "dbscan", "--eps-km", "7,nan", code=2)
    assert "not a finite number" in done.stderr
