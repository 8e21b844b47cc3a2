"""The stages through the real command: chained, configured, aligned and inspected."""

import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracles import DUMP, PLACES, ROOT, columns, geodesics, places, positions, rmse, write_points
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from mlpmds_cli.cli import COMMANDS

SPAIN = PLACES, "--where", "country=ES"


@pytest.fixture(scope="module")
def spain(tmp_path_factory, summary):
    folder = tmp_path_factory.mktemp("spain")
    options = "--seed", 3, "--jobs", 2, "--save-model", folder / "model.npz"
    return folder, summary("run", *SPAIN, *options, "-o", folder / "map.parquet")


def test_the_chain_gives_the_model_and_map_of_run(mlpmds, spain, tmp_path):
    sample = mlpmds("sample", *SPAIN, "--seed", 3, "--jobs", 1, text=False).stdout
    embedding = mlpmds("mds", "-", "--jobs", 1, stdin=sample, text=False).stdout
    mlpmds("train", "-", "-o", tmp_path / "model.npz", stdin=embedding, text=False)
    assert (tmp_path / "model.npz").read_bytes() == (spain[0] / "model.npz").read_bytes()
    mlpmds("project", *SPAIN, "--model", tmp_path / "model.npz", "-o", tmp_path / "map.parquet")
    assert pq.read_table(tmp_path / "map.parquet").equals(pq.read_table(spain[0] / "map.parquet"))


def test_a_sample_saved_as_text_keeps_its_weights(summary, tmp_path):
    errors = []
    for name in "s.parquet", "s.csv":
        summary("sample", *SPAIN, "--size", 200, "-o", tmp_path / name)
        errors.append(summary("mds", tmp_path / name, "-o", tmp_path / "e.parquet")["rmse_m"])
    assert errors[0] == errors[1]


def test_run_reports_its_true_error(mlpmds, tmp_path):
    done = mlpmds("run", PLACES, "--where", "country=GR", "-o", tmp_path / "m.parquet")
    error = rmse(positions(tmp_path / "m.parquet"), geodesics(places("GR")))
    assert error < 1.002 * 19.97
    printed = re.match(r"Distance error: (\S+) m RMS overall", done.stdout.splitlines()[-1])
    assert float(printed[1]) == pytest.approx(error, rel=0.005)


def test_run_reports_its_weighted_error(summary, tmp_path):
    options = "--where", "country=GR", "--weight-column", "population"
    figures = summary("run", PLACES, *options, "-o", tmp_path / "m.parquet")
    (people,), (first, second) = (
        columns(tmp_path / "m.parquet", "population"),
        np.triu_indices(1986, 1),
    )
    misses = pdist(positions(tmp_path / "m.parquet").T) - geodesics(places("GR"))
    error = np.sqrt(np.average(misses**2, weights=1.0 * people[first] * people[second]))
    assert figures["rmse_m"] == pytest.approx(error, rel=1e-3)


def test_limits_and_failed_fits_are_plain_errors(mlpmds, tmp_path):
    many = write_points(tmp_path / "p.parquet", np.ones((2, 300_001)))
    assert "over 300,000 rows" in mlpmds("mds", many, "-o", tmp_path / "e.csv", code=1).stderr
    wild = "--optimizer", "adam", "--learning-rate", 1e12, "-o", tmp_path / "m.csv"
    assert "--learning-rate" in mlpmds("run", DUMP, *wild, code=1).stderr


def test_a_place_without_altitude_is_at_sea_level(mlpmds, tmp_path):
    (path := tmp_path / "p.csv").write_text("lat,lon,height\n47,8,\n47,8,300\n47.01,8,0\n")
    options = "--metric", "euclidean", "--alt-column", "height", "--dim", 3
    mlpmds("run", path, *options, "-o", tmp_path / "m.parquet")
    layout = columns(tmp_path / "m.parquet", "map_x", "map_y", "map_z")
    assert pdist(layout.T)[0] == pytest.approx(300, abs=1)


def test_rows_at_zero_and_of_zero_weight_are_placed_but_pull_on_nothing(summary, tmp_path):
    greece = places("GR", most=400)
    rows = np.hstack([greece, [[0] * 9 + [48.8], [0] * 9 + [2.3]]])
    path = write_points(tmp_path / "p.parquet", rows, w=[1] * (rows.shape[1] - 1) + [0])
    errors = []
    for more in (), ("--include-zero",):
        figures = summary("run", path, "--weight-column", "w", *more, "-o", tmp_path / "m.parquet")
        assert (figures["rows_at_zero"], figures["rows_zero_weight"]) == (9, 1)
        layout = positions(tmp_path / "m.parquet")
        assert np.isfinite(layout).all()
        errors.append(rmse(layout[:, :-10], geodesics(greece)))
    assert errors[0] < 21 < errors[1]


def test_align_to_keeps_the_frame_and_reports_the_shift(summary, spain, tmp_path):
    iberia = PLACES, "--where", "country=ES,PT,FR"
    old = positions(spain[0] / "map.parquet")
    shifts = []
    for more in (), ("--align-to", spain[0] / "model.npz"):
        figures = summary("run", *iberia, *more, "-o", tmp_path / "m.parquet")
        spanish = columns(tmp_path / "m.parquet", "country")[0] == "ES"
        moves = positions(tmp_path / "m.parquet")[:, spanish] - old
        shifts.append(np.sqrt(np.mean(np.sum(moves**2, axis=0))))
    assert shifts[1] < 1e3 < 1e5 < shifts[0]
    assert figures["shift"]["rms_m"] == pytest.approx(shifts[1], rel=0.25)


@pytest.mark.parametrize("inputs", ["cartesian", "polar"])
def test_the_papers_network_learns_the_whole_map(summary, tmp_path, inputs):
    options = "--layers", "300,300", "--inputs", inputs, "--holdout", 0.2, "--epochs", 40
    model = tmp_path / "m.npz"
    figures = summary("run", *SPAIN, *options, "--save-model", model, "-o", tmp_path / "m.parquet")
    assert figures["holdout"]["points"] == 400
    assert 0 < figures["holdout"]["rmse_d_m"] < 30e3
    assert figures["rmse_m"] < 20e3
    assert summary("info", model)["network"]["layers"] == [300, 300]


def test_features_beat_pca_on_new_rows(mlpmds, tmp_path):
    digits = load_digits().data
    seen, unseen, names = digits[::2], digits[1::2], [f"p{index}" for index in range(64)]
    for name, rows in ("seen", seen), ("unseen", unseen):
        pq.write_table(
            pa.table(dict(zip(names, rows.T, strict=True))), tmp_path / f"{name}.parquet"
        )
    model, out = tmp_path / "m.npz", tmp_path / "map.parquet"
    features = "--features", ",".join(names)
    mlpmds("run", tmp_path / "seen.parquet", *features, "--save-model", model, "-o", out)
    mlpmds("project", tmp_path / "unseen.parquet", "--model", model, "-o", out)
    rival = PCA(2).fit(seen).transform(unseen).T
    assert rmse(positions(out), pdist(unseen)) < 0.7 * rmse(rival, pdist(unseen))
    assert "features" in mlpmds("export", model, "-o", tmp_path / "crs", code=1).stderr


@pytest.mark.parametrize("dim", [1, 3])
def test_other_dimensions(summary, tmp_path, dim):
    summary("run", PLACES, "--where", "country=CL", "--dim", dim, "-o", tmp_path / "m.parquet")
    layout = columns(tmp_path / "m.parquet", *("map_x", "map_y", "map_z")[:dim])
    assert rmse(layout, geodesics(places("CL"))) < {1: 250e3, 3: 700}[dim]


def test_info_describes_each_artifact(mlpmds, summary, spain):
    model, table = (summary("info", spain[0] / name) for name in ("model.npz", "map.parquet"))
    assert (model["kind"], model["format_version"], model["seed"]) == ("model", 1, 3)
    assert table["model"] == model["model"] == spain[1]["model"]
    assert table["rows"] == places("ES").shape[1]
    assert "not an mlpmds artifact" in mlpmds("info", PLACES, code=1).stderr


def test_the_wrong_artifact_and_an_edited_model_are_refused(mlpmds, spain, tmp_path):
    done = mlpmds("train", spain[0] / "map.parquet", "-o", tmp_path / "m.npz", code=1)
    assert "is a map; give an embedding" in done.stderr
    arrays = dict(np.load(spain[0] / "model.npz"))
    np.savez(tmp_path / "m.npz", **arrays | {"layer_0": arrays["layer_0"][:3]})
    assert "damaged model" in mlpmds("info", tmp_path / "m.npz", code=1).stderr


def test_config_sets_defaults_and_flags_win(summary, tmp_path):
    (config := tmp_path / "c.toml").write_text('where = "country_code=NA"\n[sample]\nsize = 5\n')
    command = "sample", DUMP, "--config", config, "-o", tmp_path / "s.parquet"
    assert (summary(*command)["rows"], summary(*command)["points"]) == (13, 5)
    assert summary(*command, "--size", 7)["points"] == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sise = 3", "did you mean 'size'"),
        ("[mds]\nsize = 3", "unknown [mds] key 'size'"),
        ("[smaple]", "unknown table"),
        ("size = ", "not TOML"),
        ('size = "many"', "--size"),
        ("size = [1, 2]", "size"),
    ],
)
def test_a_bad_config_is_a_usage_error(mlpmds, tmp_path, text, message):
    (config := tmp_path / "c.toml").write_text(text)
    assert (
        message in mlpmds("run", DUMP, "--config", config, "-o", tmp_path / "m.csv", code=2).stderr
    )


@pytest.mark.parametrize("preset", ["default", "geonames", "tracks"])
def test_presets_run(summary, tmp_path, preset):
    config = ROOT / "configs" / f"{preset}.toml"
    figures = summary("run", DUMP, "--config", config, "-o", tmp_path / "m.parquet")
    assert figures["rows"] == len(DUMP.read_bytes().splitlines())


def imports(*arguments):
    """The top-level modules that a command loads."""
    script = (
        "import atexit, json, sys\n"
        "atexit.register(lambda: print(json.dumps([m.split('.')[0] for m in sys.modules])))\n"
        "from mlpmds_cli.cli.main import cli\ncli()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    return set(json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["run", "--dim", "7"]])
def test_help_and_usage_errors_load_no_numpy(arguments):
    assert "numpy" not in imports(*arguments)


def test_the_default_run_loads_no_slow_library(tmp_path):
    loaded = imports("run", *SPAIN, "-o", tmp_path / "m.parquet")
    assert "numpy" in loaded
    assert not loaded & {"numba", "scipy", "sklearn", "pandas", "matplotlib", "pyproj", "joblib"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(mlpmds, command):
    assert f"  mlpmds {command} " in mlpmds(command, "--help").stdout


def test_shell_completion(mlpmds):
    words = {
        "_MLPMDS_COMPLETE": "bash_complete",
        "COMP_WORDS": "mlpmds run --obj",
        "COMP_CWORD": "2",
    }
    assert mlpmds(env=words).stdout.strip() == "plain,--objective"
