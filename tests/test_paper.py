"""The paper's configs, and the tables that its experiments start from."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.harness import ROOT
from benchmarks.inputs import PLACES
from benchmarks.paper.places import copy_gazetteer, greek_rows, split
from benchmarks.paper.world import PARTS, SAMPLE
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.settings import ReadOptions


@pytest.mark.parametrize(
    ("config", "metric", "inputs"),
    [("paper.toml", "haversine", "polar"), ("paper-euclidean.toml", "euclidean", "cartesian")],
)
def test_a_config_runs_the_papers_method(summary, tmp_path, config, metric, inputs):
    options = "--config", ROOT / "configs" / config, "--where", "country=GR", "--size", 200
    files = "-o", tmp_path / "map.parquet", "--save-model", tmp_path / "model.npz"
    said, model = summary("run", PLACES, *files, *options), load_model(tmp_path / "model.npz")
    assert (said["points"], said["holdout"]["points"], said["layers"]) == (200, 40, [300, 300])
    assert (
        model.space.metric.name,
        model.projection.inputs,
        model.projection.network.activation,
    ) == (
        metric,
        inputs,
        "relu",
    )
    assert said["rmse_m"] < 10_000


def test_the_parts_have_the_papers_sizes_and_no_row_in_common():
    parts = split(pa.table({"row": np.arange(SAMPLE)}), PARTS)
    assert {name: len(rows) for name, rows in parts.items()} == {
        "test": 13_372,
        "A": 10_693,
        "B": 42_793,
    }
    assert len(pa.concat_tables(parts.values())["row"].unique()) == 13_372 + 10_693 + 42_793


def test_greece_is_found_in_a_dump_and_leaves_out_the_sample(tmp_path):
    dump, copy = ROOT / "data_samples" / "geonames_GR_NA.txt", tmp_path / "copy.parquet"
    lines = [line.split("\t") for line in dump.read_text(encoding="utf-8").splitlines()]
    greek = [float(cells[4]) for cells in lines if cells[8] == "GR"]
    assert copy_gazetteer(dump, ReadOptions(), copy) == len(lines)
    sample = pq.read_table(copy, filters=[("latitude", "=", greek[0])])
    pq.write_table(sample, tmp_path / "sample.parquet")
    found = greek_rows(copy, tmp_path / "sample.parquet", 1000)
    assert found["latitude"].to_pylist() == [each for each in greek if each != greek[0]]
