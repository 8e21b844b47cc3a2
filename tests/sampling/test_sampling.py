"""Samples stand for all rows, however those arrive."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import PLACES, columns, places, write_points
from scipy.spatial.distance import cdist

from mlpmds_cli.earth.coordinates import cartesian
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.settings import SampleSettings

WORLD = places(most=40_000)


def draw(batches, weights=None, on_earth=True, **settings):
    sampler = space_of("" if on_earth else "x", None, None).sampler(SampleSettings(**settings), 0)
    return sampler.finish(sampler.reduce(batch, weights) for batch in batches).sample


def test_sample_is_real_rows_whose_weights_count_all(mlpmds, tmp_path):
    mlpmds("sample", PLACES, "-o", tmp_path / "s.parquet")
    table = pq.read_table(tmp_path / "s.parquet")
    assert table.column_names == ["latitude", "longitude", "weight", "cell_radius"]
    assert len(table) == 2000
    assert table["weight"].to_numpy().sum() == 234_908
    assert set(zip(*columns(table, "latitude", "longitude"), strict=True)) <= set(
        zip(*places(), strict=True)
    )


@pytest.mark.parametrize("pieces", [2, 7, 40])
def test_order_and_batches_do_not_matter(pieces):
    shuffled = np.random.default_rng(pieces).permutation(WORLD, axis=1)
    for whole, cut in zip(
        draw([WORLD]), draw(np.array_split(shuffled, pieces, axis=1)), strict=True
    ):
        np.testing.assert_array_equal(whole, cut)


def test_longitudes_to_360_give_the_same_sample():
    turned = np.array([WORLD[0], np.round(WORLD[1] % 360, 5)])
    np.testing.assert_array_equal(draw([WORLD]).coordinates, draw([turned]).coordinates)


@given(st.sampled_from([-90, -60, 0, 89.99]), st.sampled_from([0, 180]), st.floats(-3, 1))
def test_radii_hold_every_row(latitude, longitude, exponent):
    scatter = np.random.default_rng(0).normal(0, 10**exponent, (2, 20_000))
    rows = np.array([np.clip(latitude + scatter[0], -90, 90), longitude + scatter[1]])
    sample = draw([rows], size=50)
    gaps = cdist(cartesian(rows).T, cartesian(sample.coordinates).T) - sample.radii
    assert gaps.min(axis=1).max() <= 1e-6


def test_a_stray_point_gets_its_own_cell():
    sample = draw([np.hstack([places("DE"), [[-33.9], [151.2]]])], size=100)
    assert sample.weights[sample.coordinates[0] < 0].tolist() == [1]


def test_uniform_sample_is_even_over_the_rows_and_ignores_batches():
    rows = np.array([np.linspace(0, 60, 50_000), np.ones(50_000)])
    sample = draw(np.array_split(rows, 9, axis=1), method="uniform", size=3000)
    assert np.histogram(sample.coordinates[0], 3, (0, 60))[0] == pytest.approx([1000] * 3, abs=90)
    assert sample.weights.sum() == pytest.approx(50_000)
    np.testing.assert_array_equal(sample.coordinates, draw([rows], method="uniform", size=3000)[0])


def test_feature_sample_finds_the_clusters():
    random, centres = np.random.default_rng(0), 100 * np.eye(4)
    rows = centres[:, np.repeat(range(4), [100, 200, 300, 400])] + random.normal(size=(4, 1000))
    sample = draw([rows], on_earth=False, size=4)
    assert sample.weights[np.argmax(sample.coordinates, axis=1)].tolist() == [100, 200, 300, 400]


def test_weights_are_summed_or_turned_off(mlpmds, tmp_path):
    greece = places("GR")
    people = np.arange(greece.shape[1]) % 7
    path, out = write_points(tmp_path / "p.parquet", greece, people=people), tmp_path / "s.parquet"
    mlpmds("sample", path, "--weight-column", "people", "--size", 100, "-o", out)
    assert columns(out, "weight").sum() == people.sum()
    mlpmds("sample", path, "--no-weights", "--size", 100, "-o", out)
    assert columns(out, "weight").tolist() == [[1] * 100]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("0,0,1", "no point to learn from"), ("5,5,0", "every weight is zero"), ("5,5,-1", "line 2")],
)
def test_nothing_to_learn_from(mlpmds, tmp_path, rows, message):
    (path := tmp_path / "p.csv").write_text(f"lat,lon,w\n{rows}\n")
    done = mlpmds("sample", path, "--weight-column", "w", "-o", tmp_path / "s.parquet", code=1)
    assert message in done.stderr
