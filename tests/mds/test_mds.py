"""Exact MDS against SciPy, scikit-learn and known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import columns, geodesics, places, polished, positions, rmse, write_points
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import KernelPCA
from sklearn.manifold import smacof

from mlpmds_cli.earth.coordinates import spiral
from mlpmds_cli.mds.embed import embed_matrix, embed_points
from mlpmds_cli.mds.loss import StoredLoss, StreamedLoss
from mlpmds_cli.mds.metrics import Geodesic
from mlpmds_cli.mds.objectives import objective_named
from mlpmds_cli.mds.search import Search
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.settings import METRICS, OBJECTIVES, MdsSettings

EUROPE = places("FR", "ES", "NO", "GR", "PL", most=40)
# Generated road distances: the geodesic in km, with a detour of up to 30%.
ROADS = geodesics(EUROPE) / 1000 * np.random.default_rng(0).uniform(1, 1.3, len(geodesics(EUROPE)))


def embed(coordinates, weights=None, **settings):
    weights = np.ones(coordinates.shape[1]) if weights is None else weights
    metric = space_of((), "altitude", settings.get("metric")).metric
    return embed_points(
        np.array(coordinates, float), weights, metric, Search(MdsSettings(**settings))
    )


def loss(objective, layout, true):
    on_map = pdist(layout.T)
    return {
        "stress": np.sqrt(np.sum((on_map - true) ** 2) / np.sum(true**2)),
        "sammon": np.sum((on_map - true) ** 2 / true) / np.sum(true),
        "log": np.sqrt(np.mean(np.log(on_map / true) ** 2)),
        "relative": np.mean(np.abs(on_map / true - 1)),
    }[objective]


@pytest.mark.parametrize("countries", [("GR",), ("CL",), ("US",), ("AU", "BR", "IN", "NG", "CA")])
def test_scipy_cannot_lower_the_error(countries):
    coordinates = places(*countries, most=700)
    found, true = embed(coordinates), geodesics(coordinates)
    assert found.rmse == pytest.approx(rmse(found.positions, true), rel=1e-3)
    assert rmse(found.positions, true) <= 1.0002 * polished(found.positions, true)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_compiled_and_numpy_passes_agree(metric, objective):
    random = np.random.default_rng(0)
    points, shares = (
        space_of((), None, metric).metric.of(spiral(1500)),
        random.dirichlet(np.ones(1500)),
    )
    layout = random.normal(size=(1 + list(OBJECTIVES).index(objective), 1500))
    objective = objective_named(objective)
    stored = StoredLoss(points, shares, objective)(layout)
    streamed = StreamedLoss(points, shares, objective, 2)(layout)
    assert streamed[0] == pytest.approx(stored[0], rel=1e-4)
    assert np.median(np.abs(streamed[1] - stored[1])) < 1e-4 * np.median(np.abs(stored[1]))


def test_a_large_problem_is_the_same_on_any_threads_and_its_stress_is_true():
    coordinates = places("RU", most=6000)
    one, two = (
        embed_points(coordinates, np.ones(5309), Geodesic, Search(MdsSettings(), jobs=n))
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.positions, two.positions)
    some = slice(None, None, 5)
    assert one.rmse == pytest.approx(
        rmse(one.positions[:, some], geodesics(coordinates[:, some])), rel=0.1
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_is_reported_truly_and_wins_on_its_own_terms(objective):
    layouts = {
        name: embed_matrix(squareform(ROADS), Search(MdsSettings(objective=name)))
        for name in OBJECTIVES
    }
    losses = {name: loss(objective, each.positions, ROADS) for name, each in layouts.items()}
    assert min(losses, key=losses.get) == objective
    if objective != "relative":
        reported = layouts[objective].measure or layouts[objective].stress
        assert reported == pytest.approx(losses[objective])
    assert layouts[objective].stress == pytest.approx(
        loss("stress", layouts[objective].positions, ROADS)
    )


def test_log_objective_nears_the_record_for_the_whole_sphere():
    coordinates = spiral(800)
    layout = embed(coordinates, objective="log").positions
    assert loss("log", layout, geodesics(coordinates)) < 0.342


@pytest.mark.parametrize("solver", ["lbfgs", "smacof"])
def test_no_worse_than_scikit_learn(solver):
    theirs = smacof(squareform(ROADS), n_init=4, eps=1e-12, max_iter=3000, random_state=0)[0].T
    ours = embed_matrix(squareform(ROADS), Search(MdsSettings(solver=solver)))
    assert ours.stress <= loss("stress", theirs, ROADS) * (1 + 1e-6)


def test_smacof_never_rises_and_reports_the_last_layout():
    matrix = squareform(ROADS)
    runs = [
        embed_matrix(matrix, Search(MdsSettings(solver="smacof", max_passes=n)))
        for n in range(1, 8)
    ]
    stresses = [loss("stress", run.positions, ROADS) for run in runs]
    assert [run.stress for run in runs] == pytest.approx(stresses)
    assert stresses == sorted(stresses, reverse=True)


@pytest.mark.parametrize("count", [40, 1200])
def test_classical_matches_kernel_pca(count):
    coordinates = places("CN", "IN", most=count + count // 10)
    coordinates = np.unique(coordinates, axis=1)
    reference = KernelPCA(2, kernel="precomputed")
    expected = reference.fit_transform(-0.5 * squareform(geodesics(coordinates)) ** 2)
    found = embed(coordinates, solver="classical")
    assert found.eigenvalues == pytest.approx(reference.eigenvalues_, rel=1e-5)
    assert pdist(found.positions.T) == pytest.approx(pdist(expected), abs=20)


@pytest.mark.parametrize("factor", [1e-6, 1000])
def test_units_and_row_order_do_not_matter(factor):
    order = np.random.default_rng(1).permutation(EUROPE.shape[1])
    plain = embed_matrix(squareform(ROADS), Search(MdsSettings()))
    other = embed_matrix(squareform(ROADS)[np.ix_(order, order)] * factor, Search(MdsSettings()))
    assert other.stress == pytest.approx(plain.stress, rel=1e-7)
    assert other.positions / factor == pytest.approx(plain.positions[:, order], abs=0.05)


@given(st.integers(1, 3), st.integers(2, 30), st.integers(0, 99))
def test_flat_points_are_recovered(dim, count, seed):
    true = pdist(np.random.default_rng(seed).normal(size=(count, dim)))
    found = embed_matrix(squareform(true), Search(MdsSettings(dim=dim)))
    assert pdist(found.positions.T) == pytest.approx(true, abs=1e-6)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_twins_stay_together(objective):
    rows = [*range(20), 3, 3, 3, 3]
    by_place = embed(EUROPE[:, rows], objective=objective).positions
    matrix = squareform(ROADS)[np.ix_(rows, rows)]
    by_matrix = embed_matrix(matrix, Search(MdsSettings(objective=objective))).positions
    for layout in by_place, by_matrix:
        assert np.isfinite(layout).all()
        assert (layout[:, 20:] == layout[:, [3]]).all()
    assert embed(EUROPE[:, [3] * 5], objective=objective).positions == pytest.approx(0, abs=1e-8)


def test_a_weight_counts_as_that_many_rows_and_zero_as_none():
    weights = np.arange(EUROPE.shape[1]) % 3
    weighted = embed(EUROPE, weights.astype(float)).positions
    repeated = embed(np.repeat(EUROPE, weights, axis=1)).positions
    assert np.repeat(weighted, weights, axis=1) == pytest.approx(repeated, abs=1)
    assert rmse(weighted, geodesics(EUROPE)) < 1.5 * embed(EUROPE).rmse


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("solver", ["lbfgs", "smacof", "classical"])
def test_north_is_up_and_east_is_right(metric, solver):
    greece = places("GR", most=300)
    x, y = embed(greece, metric=metric, solver=solver).positions
    assert np.corrcoef(x, greece[1])[0, 1] > 0.999
    assert np.corrcoef(y, greece[0])[0, 1] > 0.999


def test_altitude_counts_in_three_dimensions(mlpmds, tmp_path):
    mast = np.array([[47, 47, 47.01, 47], [8, 8, 8, 8.01]])
    path = write_points(tmp_path / "p.parquet", mast, height=[0, 300, 0, 0])
    options = "--metric", "euclidean", "--alt-column", "height", "--dim", 3
    mlpmds("mds", path, *options, "-o", tmp_path / "e.parquet")
    layout = columns(tmp_path / "e.parquet", "map_x", "map_y", "map_z")
    assert layout[:, 1] - layout[:, 0] == pytest.approx([0, 0, 300], abs=0.1)


def test_command_keeps_every_row_and_prints_the_written_stress(summary, tmp_path):
    rows = np.hstack([EUROPE, [[np.nan, 0], [np.nan, 0]]])
    figures = summary(
        "mds", write_points(tmp_path / "p.parquet", rows), "-o", tmp_path / "e.parquet"
    )
    layout = positions(tmp_path / "e.parquet")
    assert np.isnan(layout[:, -2]).all()
    assert np.isfinite(layout[:, -1]).all()
    assert figures["stress"] == pytest.approx(
        loss("stress", layout[:, :-2], geodesics(EUROPE)), rel=1e-3
    )


def test_precomputed_keeps_labels_and_warns_of_a_missing_axis(mlpmds, tmp_path):
    (path := tmp_path / "d.csv").write_text(",a,b,c\na,0,.9,.1\nb,.9,0,.5\nc,.1,.5,0\n")
    done = mlpmds(
        "mds", path, "--precomputed", "--solver", "classical", "-o", tmp_path / "e.parquet"
    )
    assert "Only 1 of the 2" in done.stderr
    assert "0.415" in done.stdout
    assert columns(tmp_path / "e.parquet", "label").tolist() == [["a", "b", "c"]]
    assert not positions(tmp_path / "e.parquet")[1].any()
    refused = mlpmds("train", tmp_path / "e.parquet", "-o", tmp_path / "m.npz", code=1)
    assert "distance matrix" in refused.stderr


def test_the_pass_cap_is_announced(mlpmds, tmp_path):
    np.save(tmp_path / "d.npy", ROADS)
    done = mlpmds(
        "mds", tmp_path / "d.npy", "--precomputed", "--max-passes", 2, "-o", tmp_path / "e.csv"
    )
    assert "before it converged" in done.stderr
