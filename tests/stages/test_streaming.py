"""`eval` and `plot` of a map in many batches, with more rows than they keep."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import call
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from mlpmds_cli.plots import maps, points
from mlpmds_cli.quality import drawing

ROWS, STRAY = 4000, 2717
FEATURES = ("--features", "a,b")


def write_parts(folder, table, size):
    folder.mkdir()
    for start in range(0, len(table), size):
        pq.write_table(table[start : start + size], folder / f"{start:05}.parquet")
    return folder


@pytest.fixture
def table():
    """Generated rows in order of `a`, with one stray and one group of three."""
    random = np.random.default_rng(0)
    a, b = np.sort(random.normal(size=ROWS)), random.normal(size=ROWS)
    x, y = random.normal([a, b], 1e-3)
    x[STRAY] += 50
    kind = np.where(a < 0, "west", "east")
    kind[-3:] = "rare"
    return pa.table({"a": a, "b": b, "map_x": x, "map_y": y, "kind": kind})


def test_a_draw_gives_exact_counts_and_finds_one_stray(tmp_path, table, monkeypatch):
    monkeypatch.setattr(drawing, "KEPT_ROWS", 600)
    ours = write_parts(tmp_path / "map", table, 700)
    theirs = pa.table({"map_x": table["a"], "map_y": table["b"]})
    command = ["eval", ours, *FEATURES, "--by", "kind", "--pairs", 1200, "--json"]
    command += ["--reference", write_parts(tmp_path / "other", theirs, 450)]
    one, many = (call(*command, "--jobs", jobs).stdout for jobs in (1, 64))
    assert one == many
    summary, columns = json.loads(one), np.array(table.columns[:4]).T
    true = np.sqrt(np.mean((pdist(columns[:, 2:]) - pdist(columns[:, :2])) ** 2))
    assert (summary["rows"], summary["scored_rows"]) == (ROWS, ROWS)
    for low, high in summary["rmse_interval_m"], summary["reference"]["rmse_dm_interval_m"]:
        assert 0.8 * true < low < true < high < 1.2 * true
    assert STRAY + 1 in summary["worst_pairs"][0]["rows"]
    assert summary["reference"]["rmse_d_m"] == pytest.approx(50 / np.sqrt(ROWS), 1e-3)
    assert sum(band["pairs"] for band in summary["bands"]) == pytest.approx(ROWS * 3999 / 2, abs=9)
    spacing = np.median(KDTree(columns[:, :2]).query(columns[:, :2], k=2)[0][:, 1])
    assert summary["neighbours"]["median_distance_m"] == pytest.approx(spacing, 0.1)
    groups = {each["group"]: each for each in summary["groups"]}
    assert groups["rare"]["pairs"] == 3
    counts = dict(zip(*np.unique(table["kind"], return_counts=True), strict=True))
    assert {name: each["rows"] for name, each in groups.items()} == counts


def test_a_reference_is_checked_to_its_last_row(tmp_path, table):
    def refusal(name, theirs):
        other = write_parts(tmp_path / name, theirs, 450)
        return call("eval", ours, *FEATURES, "--reference", other, code=1).stderr

    ours = write_parts(tmp_path / "map", table, 700)
    assert "has 3,999 rows and the map 4,000" in refusal("short", table[1:])
    assert "has 8,000 rows and the map 4,000" in refusal("long", pa.concat_tables([table] * 2))
    assert "row 4,000 of" in refusal("wrong", table.take([*range(ROWS - 1), 0]))


@pytest.mark.parametrize("color", [(), ("--color", "kind"), ("--color", "late")])
def test_a_picture_shows_every_row_however_few_are_kept(tmp_path, table, monkeypatch, color):
    """The column `late` is of numbers up to its last row."""
    late = [*(f"{row % 12}.5" for row in range(ROWS - 1)), "none of these"]
    table = table.append_column("late", [late]).take(np.delete(np.arange(ROWS), STRAY))
    monkeypatch.setattr(maps, "MOST_DOTS", points.MOST_DOTS // 400)
    command = ["plot", "--title", "", "--format", "png", "-o", "-", *color]
    whole = call(*command, write_parts(tmp_path / "whole", table, ROWS)).stdout_bytes
    monkeypatch.setattr(maps, "KEPT_ROWS", 300)
    assert call(*command, write_parts(tmp_path / "parts", table, 700)).stdout_bytes == whole
