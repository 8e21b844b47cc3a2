"""The mathematics of `eval`, against figures worked out over every pair."""

import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import GEOD
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.decomposition import PCA

from benchmarks.inputs import PLACES
from mlpmds_cli.earth.coordinates import cartesian, spiral
from mlpmds_cli.earth.standard import standard_projections
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.quality import drawing, reference
from mlpmds_cli.quality.drawing import WeightDraw, draw_by_error
from mlpmds_cli.quality.figures import rmse_interval
from mlpmds_cli.quality.neighbours import NeighbourSearch
from mlpmds_cli.quality.pairs import Anchors, choose_pairs
from mlpmds_cli.quality.rows import RowBatch
from mlpmds_cli.quality.score import score_map
from mlpmds_cli.quality.truth import EuclideanTruth, GeodesicTruth
from mlpmds_cli.results import as_json
from mlpmds_cli.sampling.priority import take_rows
from mlpmds_cli.settings import METRICS


def places_in(country):
    table = pq.read_table(PLACES, filters=[("country", "=", country)])
    return np.array([table["latitude"], table["longitude"]])


def projected(places, definition):
    return np.array(pyproj.Proj(definition)(places[1], places[0]))


def geodesics(places):
    first, second = np.triu_indices(places.shape[1], 1)
    return GEOD.inv(*places[::-1, first], *places[::-1, second])[2]


def products(weights):
    return squareform(np.outer(weights, weights), checks=False)


def rms(values, weights=None):
    return np.sqrt(np.average(values**2, weights=weights))


def stream_of(batch, size=1500):
    count = len(batch.weights)
    pieces = [
        take_rows(batch, rows) for rows in np.split(np.arange(count), range(size, count, size))
    ]
    return lambda: pieces


def drawn(ground, positions, weights=None, in_domain=None, seed=0, size=1500):
    batch = RowBatch.plain(ground.coordinates, positions)
    batch = batch if weights is None else batch._replace(weights=weights)
    batch = batch if in_domain is None else batch._replace(in_domain=in_domain)
    draw, stream = WeightDraw(None, seed), stream_of(batch, size)
    for each in stream():
        draw.add(each)
    return draw.rows(ground.of(draw.kept().coordinates), stream)


def score(ground, positions, weights=None, in_domain=None, pairs=None):
    return as_json(score_map(drawn(ground, positions, weights, in_domain), pairs, seed=0)[0])


def neighbours(points, size):
    """Indices of the rows that were asked about, and the distances to their neighbours."""
    rows, random = drawn(EuclideanTruth(points), points, size=size), np.random.default_rng(0)
    search = NeighbourSearch(rows, random)
    rows, pairs = search.pairs(draw_by_error(rows, random, search))
    return rows.batch.numbers[pairs.first] - 1, pairs.true


@pytest.fixture(scope="module")
def greece():
    places = places_in("GR")[:, ::5]
    return places, projected(places, "+proj=laea +lat_0=38 +lon_0=24 +ellps=WGS84")


def test_every_figure_of_a_small_map_is_exact(greece):
    places, positions = greece
    true, mapped = geodesics(places), pdist(positions.T)
    summary = score(GeodesicTruth(places), positions)
    assert (summary["all_pairs"], summary["pairs"]) == (True, len(true))
    assert summary["rmse_interval_m"] == pytest.approx([rms(mapped - true)] * 2)
    assert summary["normalized_stress"] == pytest.approx(rms(mapped - true) / rms(true))
    assert summary["rms_log_error"] == pytest.approx(rms(np.log(mapped / true)))
    relative = np.percentile(np.abs(mapped / true - 1), [50, 90, 99])
    assert list(summary["relative_error"].values()) == pytest.approx(relative, rel=1e-3)
    assert sum(band["pairs"] for band in summary["bands"]) == len(true)
    for band in summary["bands"]:
        chosen = (band["from_m"] <= true) & (true < band["to_m"])
        assert band["rmse_m"] == pytest.approx(rms((mapped - true)[chosen]))
    worst = np.sort(np.abs(mapped - true))[::-1][:5]
    assert [abs(pair["error_m"]) for pair in summary["worst_pairs"]] == pytest.approx(worst)
    matrix = squareform(true) + np.diag(np.full(places.shape[1], np.inf))
    near = np.arange(len(matrix)), matrix.argmin(axis=1)
    assert summary["neighbours"]["rmse_m"] == pytest.approx(rms(squareform(mapped - true)[near]))


def test_every_metric_is_known_and_no_other_passes(greece):
    known = {metric: GeodesicTruth(greece[0], metric=metric).made_for for metric in METRICS}
    assert [metric for metric, own in known.items() if own is None] == ["geodesic"]
    with pytest.raises(MlpmdsError, match="unknown metric 'taxicab'"):
        GeodesicTruth(greece[0], metric="taxicab")


def test_rivals_get_their_best_scale_on_the_same_pairs(greece):
    places, positions = greece
    true = geodesics(places)
    rivals = {rival["name"]: rival for rival in score(GeodesicTruth(places), positions)["rivals"]}
    assert len(rivals) == 5
    for name, crs in ("UTM zone 34N", "EPSG:32634"), ("Web Mercator", "EPSG:3857"):
        mapped = pdist(projected(places, crs).T)
        scale = np.linalg.lstsq(mapped[:, None], true)[0][0]
        assert rivals[name]["rmse_m"] == pytest.approx(rms(scale * mapped - true))


@pytest.mark.parametrize(
    ("country", "zones"), [("NZ", ["UTM zone 59S"]), ("FJ", ["UTM zone 60S"]), ("US", [])]
)
def test_utm_is_a_rival_only_where_one_zone_fits(country, zones):
    places = places_in(country)
    names = standard_projections(places, np.ones(places.shape[1]))
    assert [name for name in names if "UTM" in name] == zones


def test_lamberts_map_of_the_sphere_has_its_published_log_error():
    places = spiral(3000)
    summary = score(
        GeodesicTruth(places), projected(places, "+proj=eqc +ellps=WGS84"), pairs=100_000
    )
    assert summary["rivals"][1]["rms_log_error"] == pytest.approx(0.343, abs=0.004)


def test_features_are_scored_beside_pca():
    features = np.random.default_rng(0).normal(size=(200, 5)) * [1, 9, 2, 5, 1]
    summary = score(EuclideanTruth(features.T), features.T[:2])
    true, mapped = pdist(features), pdist(PCA(2).fit_transform(features))
    assert summary["rmse_m"] == pytest.approx(rms(pdist(features[:, :2]) - true))
    best = rms(mapped * (mapped @ true) / (mapped @ mapped) - true)
    assert [(rival["name"], rival["rmse_m"]) for rival in summary["rivals"]] == [
        ("PCA", pytest.approx(best))
    ]


@given(st.integers(0, 1000), st.integers(3, 40), st.integers(1, 3))
def test_weights_and_the_domain_split_the_pairs_exactly(seed, count, dim):
    random = np.random.default_rng(seed)
    points, positions = random.normal(size=(3, count)), random.normal(size=(dim, count))
    weights, inside = random.integers(0, 4, count).astype(float), random.random(count) < 0.7
    weights[:3], inside[:3] = 1, [True, True, False]
    errors = pdist(positions.T) - pdist(points.T)
    summary = score(EuclideanTruth(points), positions, weights, inside)
    every, within = products(weights), products(weights * inside)
    assert summary["rmse_m"] == pytest.approx(rms(errors, within))
    assert summary["outside"]["rmse_m"] == pytest.approx(rms(errors, every - within))
    assert summary["rmse_all_rows_m"] == pytest.approx(rms(errors, every))


def heavy_tailed(case):
    """Generated points, a map of them whose error lies in few pairs, and the rows' weights."""
    random = np.random.default_rng(1)
    points, weights = random.normal(size=(2, 4000)), np.ones(4000)
    positions = points + random.normal(0, 1e-3, points.shape)
    if case == "one stray row":
        positions[:, 1234] += 50
    elif case == "errors without a variance":
        positions += 1e-3 * random.standard_cauchy(points.shape)
    elif case == "torn edge":
        positions[0] += (points[0] > 2.8) * np.sign(points[1])
    else:
        positions += 1e-3 * random.standard_t(2, points.shape)
        weights = random.pareto(0.7, 4000)
    return points, positions, weights


@pytest.mark.parametrize(
    "case", ["one stray row", "errors without a variance", "torn edge", "skewed weights"]
)
@pytest.mark.parametrize("kept", [4000, 1000])
def test_the_interval_holds_the_truth_95_times_in_100(case, kept, monkeypatch):
    monkeypatch.setattr(drawing, "KEPT_ROWS", kept)
    points, positions, weights = heavy_tailed(case)
    truth = rms(pdist(positions.T) - pdist(points.T), products(weights))
    ground, intervals = EuclideanTruth(points, jobs=1), []
    for seed in range(400):
        random = np.random.default_rng(seed)
        rows = draw_by_error(drawn(ground, positions, weights, seed=seed), random)
        errors = Anchors(rows, random).own_errors
        pairs = choose_pairs(rows.truth, rows.main, errors, 2000, random)
        intervals.append(rmse_interval(pairs, rows.distances(pairs.first, pairs.second)))
    low, high = np.transpose(intervals)
    assert 0.92 <= np.mean((low <= truth) & (truth <= high)) <= 0.98


def test_sampled_pairs_outside_the_domain_stand_for_all_of_them():
    points, positions, weights = heavy_tailed("errors without a variance")
    inside = points[0] < 0.5
    errors = pdist(positions.T) - pdist(points.T)
    summary = score(EuclideanTruth(points), positions, weights, inside, pairs=200_000)
    assert summary["outside"]["rmse_m"] == pytest.approx(rms(errors[products(inside) == 0]), 0.02)
    assert summary["rmse_all_rows_m"] == pytest.approx(rms(errors), 0.02)


def test_a_draw_keeps_the_few_rows_on_either_side_of_the_domain(monkeypatch):
    monkeypatch.setattr(drawing, "KEPT_ROWS", 1000)
    points, positions, weights = heavy_tailed("one stray row")
    errors, rest = pdist(positions.T) - pdist(points.T), np.arange(4000) % 400
    for inside in rest == 0, rest != 34:
        summary = score(EuclideanTruth(points), positions, weights, inside, pairs=50_000)
        assert (summary["scored_rows"], summary["outside_rows"]) == (sum(inside), sum(~inside))
        assert summary["all_pairs"] == (sum(inside) == 10)
        assert summary["rmse_m"] == pytest.approx(rms(errors, products(inside)), 0.05)
        assert summary["rmse_all_rows_m"] == pytest.approx(rms(errors), 0.05)
        assert 1235 in summary["outside"]["worst_pairs"][0]["rows"]


@pytest.mark.parametrize("kept", [1000, 100_000])
def test_neighbours_are_the_true_nearest_among_many_rows_of_any_density(kept, monkeypatch):
    monkeypatch.setattr(drawing, "KEPT_ROWS", kept)
    random = np.random.default_rng(0)
    table = pq.read_table(PLACES, columns=["latitude", "longitude"])
    harbour = random.normal([[54], [10]], 1e-5, (2, 50_000))
    distinct = np.unique(cartesian(np.hstack([np.array(table.columns), harbour])), axis=1)
    points = random.permutation(np.hstack([distinct, distinct[:, [7] * 20_000]]), axis=1)
    rows, found = neighbours(points, size=50_000)
    assert len(rows) == min(kept, 10_000)
    assert found == pytest.approx(KDTree(distinct.T).query(points[:, rows].T, k=2)[0][:, 1])


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(2, 60), st.sampled_from([2, 9, 60]))
def test_a_neighbour_is_never_a_duplicate(seed, dim, count, kept):
    points = np.random.default_rng(seed).integers(-1, 2, (dim, count)).astype(float)
    matrix = cdist(points.T, points.T)
    matrix[matrix == 0] = np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "KEPT_ROWS", kept)
        rows, found = neighbours(points, size=7)
    assert len(rows) == min(kept, count) * np.isfinite(matrix).any()
    assert np.array_equal(found, matrix.min(axis=1)[rows])


def test_a_globe_pressed_flat_overlaps_and_a_projection_does_not():
    places = spiral(5000)
    flat = score(GeodesicTruth(places), cartesian(places)[:2], pairs=5000)["overlap"]
    assert flat["share"] > 0.8
    assert flat["worst_pair"]["true_m"] > 19e6
    kilometres = projected(places, "+proj=moll +ellps=WGS84 +units=km")
    assert score(GeodesicTruth(places), kilometres, pairs=5000)["overlap"]["share"] == 0


def test_rmse_d_ignores_a_rigid_move_and_rmse_dm_is_the_matrices(monkeypatch):
    random = np.random.default_rng(0)
    theirs, noise = random.normal(0, 100, (2, 900)), random.normal(0, 0.1, (2, 900))
    ours = np.array([[0.6, 0.8], [0.8, -0.6]]) @ (theirs + noise) + 55
    truth = rms(pdist(ours.T) - pdist(theirs.T))
    stream = stream_of(RowBatch.plain(ours[:0], ours)._replace(reference=theirs), size=250)
    exact = reference.compare_maps(stream, None, seed=0)
    assert exact.mirrored
    assert exact.rmse_d_m == pytest.approx(rms(np.hypot(*noise)), rel=0.01)
    assert exact.rmse_dm_m == pytest.approx(truth, rel=1e-9)
    monkeypatch.setattr(reference, "EXACT_ROWS", 100)
    estimate = reference.compare_maps(stream, 50_000, seed=0)
    assert not estimate.all_pairs
    assert estimate.rmse_dm_m == pytest.approx(truth, rel=0.02)
    monkeypatch.setattr(drawing, "KEPT_ROWS", 400)
    streamed = reference.compare_maps(stream, None, seed=0)
    assert (streamed.rows, streamed.rmse_d_m) == (900, exact.rmse_d_m)
    assert streamed.rmse_dm_interval_m[0] < truth < streamed.rmse_dm_interval_m[1]
