"""`eval` beside the user's own CRS and a tuned one, by group, and by the worst error."""

import json

import numpy as np
import pytest
from commands import call
from oracles import geodesics, places, rmse, write_points
from pyproj import Proj, Transformer
from scipy.spatial.distance import pdist

TOWNS = places("CL")[:, places("CL")[1] > -76][:, ::2]
ZONES = np.where(TOWNS[0] > -30, "north", np.where(TOWNS[0] > -40, "middle", "south"))
TRUE = geodesics(TOWNS)


def figures(*arguments, code=0):
    return json.loads(call("eval", *arguments, "--json", code=code).stdout)


def a_map(folder, layout, coordinates=TOWNS, zone=ZONES):
    return write_points(
        folder / "m.parquet", coordinates, map_x=layout[0], map_y=layout[1], zone=zone
    )


def on(crs, coordinates=TOWNS):
    return np.array(Transformer.from_crs(4326, crs, always_xy=True).transform(*coordinates[::-1]))


def worst(layout, true):
    return np.abs(pdist(layout.T)[true > 0] / true[true > 0] - 1).max()


def test_the_rival_is_scored_as_it_is_in_any_unit_and_the_tuned_one_is_the_best(tmp_path):
    feet = "+proj=utm +zone=18 +south +datum=WGS84 +units=ft"
    found = figures(a_map(tmp_path, on(32719)), "--rival", feet)
    *others, tuned, own = found["rivals"]
    assert (own["name"], own["scale"]) == ("your CRS", 1)
    assert own["rmse_m"] == pytest.approx(rmse(on(32718), TRUE))
    assert own["worst_relative_error"] == pytest.approx(worst(on(32718), TRUE))
    layout = tuned["scale"] * np.array(Proj(tuned["proj"])(*TOWNS[::-1]))
    assert tuned["rmse_m"] == pytest.approx(rmse(layout, TRUE))
    assert tuned["rmse_m"] < 0.9 * min(each["rmse_m"] for each in others)


def test_the_worst_relative_error_is_a_gate(tmp_path):
    path, error = a_map(tmp_path, on(32719)), worst(on(32719), TRUE)
    assert figures(path, "--max-relative-error", 1.01 * error)[
        "worst_relative_error"
    ] == pytest.approx(error)
    failed = call("eval", path, "--max-relative-error", 0.99 * error, "--max-rmse", 1, code=1)
    assert "worst relative error" in failed.stderr and "RMS distance error" in failed.stderr


def test_errors_by_group(tmp_path):
    layout = on(32719)
    groups = figures(a_map(tmp_path, layout), "--by", "ZONE")["groups"]
    assert sorted(each["group"] for each in groups) == ["middle", "north", "south"]
    for group in groups:
        rows = group["group"] == ZONES
        true = geodesics(TOWNS[:, rows])
        assert group["rows"] == rows.sum()
        assert group["rmse_m"] == pytest.approx(rmse(layout[:, rows], true))
        assert group["worst_relative_error"] == pytest.approx(worst(layout[:, rows], true))
        first, second = np.triu_indices(len(rows), 1)
        times = rows[first].astype(int) + rows[second]
        to_all = np.sqrt(np.average((pdist(layout.T) - TRUE) ** 2, weights=times))
        assert group["rmse_to_all_m"] == pytest.approx(to_all, rel=0.05)


def test_large_lone_and_too_many_groups(tmp_path):
    towns = places("GR")[:, :1500]
    layout, zone = on(32634, towns), ["<b>many"] * 1499 + [None]
    many, lone = figures(a_map(tmp_path, layout, towns, zone), "--by", "zone")["groups"]
    assert many["rmse_m"] == pytest.approx(rmse(layout, geodesics(towns)), rel=0.05)
    assert (lone["group"], lone["rows"], lone["rmse_m"]) == ("(none)", 1, None)
    assert (
        "different values" in call("eval", tmp_path / "m.parquet", "--by", "map_x", code=1).stderr
    )


def test_the_last_sentence_is_advice(tmp_path):
    def advice(*arguments):
        return " ".join(call("eval", *arguments).stdout.split("\nAdvice\n")[1].split())

    points = write_points(tmp_path / "p.parquet", TOWNS)
    call("run", points, "-o", tmp_path / "ours.parquet")
    assert advice(tmp_path / "ours.parquet").startswith("Keep this map: ")
    assert advice(a_map(tmp_path, on(3857))).startswith("Use tuned ")
    assert advice(tmp_path / "m.parquet", "--rival", "EPSG:32719").startswith("Use your CRS ")
    unfit = call("eval", tmp_path / "m.parquet", "--rival", "+proj=ortho +lon_0=100", code=1)
    assert "cannot place all of the rows" in unfit.stderr


def test_the_advice_keeps_a_map_that_was_designed_for_short_lengths(tmp_path):
    turn = np.linspace(0, np.pi, 200)
    bend = np.array([10 * np.sin(turn), 10 * np.cos(turn)])
    points, model = write_points(tmp_path / "p.parquet", bend), tmp_path / "m.npz"
    call("design", points, "--save-model", model)
    call("project", points, "--model", model, "-o", tmp_path / "m.parquet")
    assert "Keep this map for short lengths" in call("eval", tmp_path / "m.parquet").stdout
