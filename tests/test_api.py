"""The scikit-learn estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from oracles import ground, places, positions, write_points
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlpmds_cli import MLPMDS, LandmarkMDS, MlpmdsError

JAPAN = places("JP")
FRAME = pd.DataFrame({"name": "place", "Longitude": JAPAN[1], "Latitude": JAPAN[0]})


@pytest.fixture(scope="module")
def fitted():
    return MLPMDS().fit(FRAME)


@parametrize_with_checks(
    [MLPMDS("features", epochs=5), LandmarkMDS("features")],
    expected_failed_checks=lambda estimator: (
        {"check_sample_weight_equivalence_on_dense_data": "rows of zero weight widen the domain"}
        if isinstance(estimator, MLPMDS)
        else {}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_the_model_of_the_command(mlpmds, fitted, tmp_path):
    points = write_points(tmp_path / "p.parquet", JAPAN)
    mlpmds("run", points, "-o", tmp_path / "map.parquet", "--save-model", tmp_path / "theirs.npz")
    fitted.save(tmp_path / "ours.npz")
    assert (tmp_path / "ours.npz").read_bytes() == (tmp_path / "theirs.npz").read_bytes()
    loaded = MLPMDS.load(tmp_path / "theirs.npz", order="latlon")
    np.testing.assert_array_equal(loaded.transform(JAPAN.T).T, positions(tmp_path / "map.parquet"))


def test_landmarks_are_those_of_the_command(mlpmds, tmp_path):
    points = write_points(tmp_path / "p.parquet", JAPAN)
    mlpmds("lmds", points, "--landmarks", 50, "-o", tmp_path / "map.parquet")
    estimator = LandmarkMDS(landmarks=50)
    layout = estimator.fit_transform(FRAME)
    assert pytest.approx(positions(tmp_path / "map.parquet"), abs=1e-3) == layout.T
    assert ground(estimator.inverse_transform(layout).T[::-1], JAPAN).max() < 2


def test_each_order_gives_the_same_map_and_comes_back_in_that_order(fitted):
    expected = fitted.transform(FRAME)
    assert ground(fitted.inverse_transform(expected).T[::-1], JAPAN).max() < 1
    for order, rows in ("latlon", JAPAN.T), ("lonlat", JAPAN[::-1].T):
        estimator = MLPMDS(order).fit(rows)
        np.testing.assert_array_equal(estimator.transform(rows), expected)
        assert estimator.inverse_transform(expected) == pytest.approx(rows, abs=1e-5)


@pytest.mark.parametrize(
    ("estimator", "rows", "message"),
    [
        (MLPMDS(), JAPAN.T, "say which column is which"),
        (MLPMDS(), pd.DataFrame({"x": [1.0], "y": [2.0]}), "none of x, y"),
        (MLPMDS("lonlat"), JAPAN.T, "swapped"),
        (MLPMDS("latlon"), np.ones((4, 3)), "two columns"),
        (MLPMDS("latlon", objective="least"), JAPAN.T, "one of stress, sammon, log"),
    ],
)
def test_doubt_is_an_error(estimator, rows, message):
    with pytest.raises(MlpmdsError, match=message):
        estimator.fit(rows)


def test_missing_rows_far_rows_and_many_rows(fitted):
    rows = pd.DataFrame({"lat": [35, np.nan, 48] * 100_000, "lon": [139, 139, 2] * 100_000})
    layout = fitted.transform(rows)
    assert np.isnan(layout[1::3]).all()
    assert np.ptp(layout[::3], axis=0).max() < 0.01
    assert fitted.in_domain(rows)[-3:].tolist() == [True, False, False]
    assert fitted.distortion(rows[:1])["scale_max"] == pytest.approx(1, abs=0.005)


def test_pipeline_frames_and_pickle(fitted):
    pipeline = make_pipeline(MLPMDS(), KMeans(3, random_state=0)).set_output(transform="pandas")
    assert len(set(pipeline.fit_predict(FRAME))) == 3
    assert list(pipeline[0].transform(FRAME).columns) == ["map_x", "map_y"]
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.transform(FRAME), fitted.transform(FRAME))


def test_importing_the_package_is_light():
    script = "import sys, mlpmds_cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"
