"""The scikit-learn estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracles import ground, places, positions, write_points
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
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


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
@pytest.mark.parametrize("estimator", [MLPMDS("features", epochs=5), LandmarkMDS("features")])
def test_checks_of_feature_names(estimator, check):
    check(type(estimator).__name__, estimator)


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


def test_order_is_that_of_every_array_whatever_the_order_of_the_fitted_frame():
    estimator = LandmarkMDS("latlon", landmarks=20).fit(FRAME[["Longitude", "Latitude"]])
    layout = estimator.transform([[35, 139]])
    assert estimator.inverse_transform(layout)[0] == pytest.approx([35, 139], abs=1e-4)
    named = pd.DataFrame({"map_y": layout[:, 1], "map_x": layout[:, 0]})
    assert estimator.inverse_transform(named)[0] == pytest.approx([35, 139], abs=1e-4)


@pytest.mark.parametrize("names", [("lat", "lon"), ("a", "b")])
@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, pa.record_batch])
def test_columns_go_by_their_names(table, names):
    greece = places("GR")[:, ::20]  # where swapped degrees are valid ones
    columns = dict(zip(names, greece, strict=True))
    estimator = LandmarkMDS("latlon").fit(table(columns))
    assert tuple(estimator.feature_names_in_) == names
    swapped = table(dict(reversed(columns.items())))
    np.testing.assert_array_equal(estimator.transform(swapped), estimator.transform(greece.T))
    with pytest.raises(MlpmdsError, match="X has x, y"):
        estimator.transform(table({"x": greece[1], "y": greece[0]}))
    assert not hasattr(estimator.fit(greece.T), "feature_names_in_")
    with pytest.raises(ValueError, match="feature names should match"):
        LandmarkMDS("features").fit(table(columns)).transform(swapped)


@pytest.mark.parametrize("state", [np.random.RandomState, np.random.default_rng, np.int64])
def test_any_random_state_is_saved_as_the_seed_that_repeats_the_fit(tmp_path, state):
    first = LandmarkMDS(landmarks=20, random_state=state(1)).fit(FRAME)
    first.save(tmp_path / "m.npz")
    again = LandmarkMDS.load(tmp_path / "m.npz").fit(FRAME)
    np.testing.assert_array_equal(again.transform(FRAME), first.transform(FRAME))


def test_weights_that_are_a_column_are_recorded_by_its_name():
    frame = FRAME.assign(people=np.arange(len(FRAME)))
    for weights, name in (frame["people"], "people"), (frame["people"] ** 2, None):
        estimator = LandmarkMDS(landmarks=20).fit(frame, sample_weight=weights)
        assert estimator.model_.facts.get("weighted_by") == name


def test_a_frame_means_what_its_header_says():
    south = places("CL")
    estimator = LandmarkMDS(landmarks=20).fit(pd.DataFrame({"lat": south[0], "lon": south[1]}))
    expected = estimator.transform(pa.table(list(south), ["lat", "lon"]))
    unsigned = pd.DataFrame({"lat": -south[0], "N/S": "S", "lon": -south[1], "E/W": "W"})
    radians = pd.DataFrame(np.radians(south.T), columns=["lat (rad)", "lon (rad)"])
    for frame in unsigned, radians:
        assert estimator.transform(frame) == pytest.approx(expected, abs=1e-3)


def test_marked_outliers_and_fill_values_shape_no_map():
    rows = {"location-lat": [*JAPAN[0], -40], "location-long": [*JAPAN[1], 10]}
    frame = pd.DataFrame(rows | {"visible": [True] * len(FRAME) + [False]})
    layout = LandmarkMDS(landmarks=20).fit_transform(frame)
    assert np.isfinite(layout[-1]).all()
    assert layout[:-1] == pytest.approx(LandmarkMDS(landmarks=20).fit_transform(FRAME), abs=1e-3)
    with pytest.raises(MlpmdsError, match=r"row 1 has 9.97e\+36"):
        LandmarkMDS("features").fit([[0, 1], [9.97e36, 2], [3, 4]])


def test_a_model_with_altitude_takes_it_by_its_name(mlpmds, tmp_path):
    frame = FRAME[:40].assign(height=np.arange(40) * 200.0)
    frame.to_parquet(tmp_path / "p.parquet")
    options = "--alt-column", "height", "--metric", "euclidean", "--save-model", "m.npz"
    mlpmds("lmds", "p.parquet", *options, "-o", "map.parquet", cwd=tmp_path)
    loaded = MLPMDS.load(tmp_path / "m.npz", "latlon")
    assert pytest.approx(positions(tmp_path / "map.parquet")) == loaded.transform(frame).T
    with pytest.raises(MlpmdsError, match="height"):
        loaded.transform(JAPAN.T)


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


def test_masked_values_are_missing():
    rows = np.ma.masked_equal([[35, 139], [34, 135], [43, 141], [33, 130], [-9, -9]], -9)
    estimator = LandmarkMDS("latlon")
    mapped = estimator.fit_transform(rows)
    np.testing.assert_allclose(mapped[:4], LandmarkMDS("latlon").fit_transform(rows.data[:4]))
    assert np.isnan(mapped[4]).all()
    with pytest.raises(ValueError, match="NaN"):
        LandmarkMDS("features").fit(rows)
