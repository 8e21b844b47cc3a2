"""MDS of some pairs only, against known shapes and SciPy's optimiser."""

import json
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from commands import call
from scipy.optimize import least_squares
from scipy.spatial import KDTree, procrustes
from scipy.spatial.distance import pdist, squareform

from mlpmds_cli.mds.embed import embed_matrix
from mlpmds_cli.mds.measured import embed_pairs
from mlpmds_cli.mds.objectives import objective_named
from mlpmds_cli.mds.pair_loss import PairLoss
from mlpmds_cli.mds.pairs import Doubt, Pairs
from mlpmds_cli.mds.rigidity import find_doubts
from mlpmds_cli.mds.search import Search
from mlpmds_cli.settings import OBJECTIVES, MdsSettings

PLAIN = Search(MdsSettings())


def pairs_of(ends, points=None):
    first, second = np.sort(list(ends)).T.astype(np.int32).copy()
    values = ones = np.ones(len(first))
    if points is not None:
        values = np.linalg.norm(points[first] - points[second], axis=1)
    return Pairs(int(second.max()) + 1, first, second, values, ones)


def clique(start, stop):
    return list(combinations(range(start, stop), 2))


@pytest.mark.parametrize(("seed", "reach", "bay"), [(0, 0.15, 0), (4, 0.125, 0), (1, 0.12, 0.2)])
def test_sensors_are_recovered_from_their_near_ranges(seed, reach, bay):
    points = np.random.default_rng(seed).random((750, 2))
    points = points[(points[:, 0] < 0.3) | (abs(points[:, 1] - 0.5) >= bay)][:250]
    embedding, doubts, _ = embed_pairs(pairs_of(KDTree(points).query_pairs(reach), points), PLAIN)
    fixed = doubts == Doubt.NONE
    assert fixed.sum() > 240
    assert pdist(embedding.positions.T[fixed]) == pytest.approx(pdist(points[fixed]), abs=1e-6)


@pytest.mark.parametrize(
    ("more", "doubt"),
    [
        ([(0, 8), (1, 8), (2, 8)], Doubt.NONE),
        ([(0, 8), (1, 8)], Doubt.FEW_PAIRS),
        (clique(8, 13), Doubt.DISCONNECTED),
        (clique(8, 13) + list(product([0, 1], range(8, 13))), Doubt.WEAK_LINK),
        ([*clique(8, 13), (0, 8), (1, 9), (2, 10)], Doubt.WEAK_LINK),
        ([*clique(8, 13), (0, 8), (1, 9), (2, 10), (3, 11)], Doubt.NONE),
    ],
    ids=["three ranges", "two ranges", "island", "hinge", "three bars", "four bars"],
)
def test_what_is_added_to_a_fixed_part(more, doubt):
    doubts = find_doubts(pairs_of(clique(0, 8) + more), 2)
    assert not doubts[:8].any()
    assert set(doubts[8:]) == {doubt}


def test_graphs_without_triangles():
    assert not find_doubts(pairs_of(product(range(4), range(4, 30))), 2).any()
    # Connelly's example: K(5, 5) meets Hendrickson's conditions in space, but has other shapes.
    assert find_doubts(pairs_of(product(range(5), range(5, 10))), 3).all()
    assert find_doubts(pairs_of((at, (at + 1) % 9) for at in range(9)), 2).all()
    ends = np.random.default_rng(0).integers(300, size=(3000, 2))
    assert not find_doubts(pairs_of({(a, b) for a, b in np.sort(ends) if a < b}), 2).any()


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_gradient_is_that_of_the_loss(name):
    random = np.random.default_rng(0)
    loss = PairLoss(pairs_of(clique(0, 6), random.random((6, 2))), objective_named(name), 1e-3)
    at, step = random.random((3, 6)), 1e-6 * random.normal(size=(3, 6))
    rise = loss(at + step)[0] - loss(at - step)[0]
    assert rise == pytest.approx(2 * np.vdot(loss(at)[1], step), rel=1e-5)


def test_weighted_stress_is_scipys_minimum():
    random = np.random.default_rng(0)
    points = random.random((10, 2))
    true, weights = pdist(points) * random.uniform(0.9, 1.1, 45), random.uniform(0.1, 5, 45)
    whole = pairs_of(clique(0, 10))
    found = embed_pairs(Pairs(10, whole.first, whole.second, true, weights), PLAIN).embedding
    best = least_squares(lambda x: weights**0.5 * (pdist(x.reshape(-1, 2)) - true), points.ravel())
    assert found.stress == pytest.approx((2 * best.cost / (weights @ true**2)) ** 0.5, rel=1e-5)


def test_small_matrices_reach_one_minimum_from_any_seed():
    matrix = squareform(np.random.default_rng(3).uniform(1, 4, 66))
    stresses = [embed_matrix(matrix, Search(MdsSettings(), seed)).stress for seed in range(3)]
    assert np.ptp(stresses) < 1e-7


def test_an_interval_fit_finds_the_shape_behind_a_fixed_cost(tmp_path):
    points, out = np.random.default_rng(0).random((15, 2)), tmp_path / "e.parquet"
    np.save(table := tmp_path / "d.npy", 7 + 20 * pdist(points))
    found = json.loads(
        call("mds", table, "--precomputed", "--interval", "-o", out, "--json").stdout
    )
    assert -found["alpha"] / found["beta"] == pytest.approx(7)
    assert procrustes(points, pd.read_parquet(out)[["map_x", "map_y"]])[2] < 1e-12
    assert json.loads(call("eval", out, "--distances", table, "--json").stdout)["rmse"] < 1e-6
    as_text = call("mds", table, "--precomputed", "--interval", "-o", tmp_path / "e.csv")
    assert "write .parquet" in as_text.stderr


def test_the_command_marks_items_and_eval_finds_the_wrong_one(tmp_path):
    points = np.random.default_rng(0).random((12, 2))
    rows = [(f"p{i}", f"p{j}", np.linalg.norm(points[i] - points[j])) for i, j in clique(0, 12)]
    rows += [("p0", "spur", 1), ("p0", "island", np.inf)]
    pd.DataFrame(rows, columns=["from", "to", "hours"]).to_csv(table := tmp_path / "d.csv")
    said = call("mds", table, "--precomputed", "-o", out := tmp_path / "e.csv").stdout
    assert "1 mark for no route" in said
    assert "1 few pairs, 1 no pairs" in said
    layout = pd.read_csv(out)
    assert layout.determined.tolist() == [True] * 12 + [False] * 2
    assert layout.map_x.isna().tolist() == [False] * 13 + [True]

    layout.loc[5, "map_x"] += 0.3
    layout.to_csv(out, index=False)
    said = call("eval", out, "--distances", table, "-o", tmp_path / "items.csv").stdout
    assert "(hours)" in said
    assert " m" not in said.replace(" ma", "").replace(" mi", "")
    errors = squareform(pdist(layout[["map_x", "map_y"]][:12]) - pdist(points))
    items = pd.read_csv(tmp_path / "items.csv", index_col="id")
    assert items.rmse.idxmax() == "p5"
    assert items.rmse["p5"] == pytest.approx(np.sqrt(errors[5] @ errors[5] / 11))
    assert "no position" in call("eval", out, "--distances", table, "--max-rmse", 9, code=1).stderr
    call("plot", out, "--distances", table, "-o", tmp_path / "f.svg")
    assert "measured (hours)" in (tmp_path / "f.svg").read_text("utf-8")


def test_sixteen_axes(tmp_path):
    np.save(table := tmp_path / "d.npy", pdist(np.random.default_rng(0).random((25, 16))))
    call("mds", table, "--precomputed", "--dim", 16, "-o", out := tmp_path / "e.parquet")
    assert list(pd.read_parquet(out))[3:5] == ["map_z", "map_4"]
    score = json.loads(call("eval", out, "--distances", table, "--json").stdout)
    assert (score["dim"], score["stress"]) == (16, pytest.approx(0, abs=1e-9))
