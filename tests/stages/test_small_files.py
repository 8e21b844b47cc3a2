"""Small files share their batches, and keep their rows, their order and their names in errors."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from commands import call

from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.threads import thread_count

WRITERS = {"parquet": pq.write_table, "csv": pyarrow.csv.write_csv}


def write_files(folder, kind, tables):
    folder.mkdir()
    for number, table in enumerate(tables):
        WRITERS[kind](table, folder / f"{number:02}.{kind}")
    return folder


def trips(rows, seed):
    random = np.random.default_rng(seed)
    columns = {"id": [f"{seed}-{row}" for row in range(rows)]}
    for end in "pickup", "dropoff":
        columns |= {f"{end}_lat": random.uniform(37, 40, rows)}
        columns |= {f"{end}_lon": random.uniform(21, 24, rows)}
    return pa.table(columns)


@pytest.mark.parametrize("kind", WRITERS)
def test_small_files_around_a_large_one_make_few_row_groups(model, tmp_path, kind):
    tables = [trips(10_000 if seed == 12 else 5, seed) for seed in range(24)]
    folder, output = write_files(tmp_path / "in", kind, tables), tmp_path / "map.parquet"
    call("project", folder, "--model", model, "-o", output)
    given, found = pa.concat_tables(tables), pq.read_table(output)
    assert found.select(given.column_names).equals(given)
    assert pq.read_metadata(output).num_row_groups == 3
    for end in "pickup", "dropoff":
        places = np.array([given[f"{end}_lat"], given[f"{end}_lon"]])
        positions = [found[f"{end}_map_x"], found[f"{end}_map_y"]]
        np.testing.assert_allclose(positions, load_model(model).project(places)[0], atol=0.05)


@pytest.mark.parametrize(("kind", "place"), [("parquet", "row 2"), ("csv", "line 3")])
def test_a_fault_in_one_of_many_names_its_file_and_row(model, tmp_path, kind, place):
    tables = [
        pa.table({"lat": [38.0, 99.0 if n == 13 else 39.0], "lon": [23.0] * 2}) for n in range(20)
    ]
    folder, output = write_files(tmp_path / "in", kind, tables), tmp_path / "map.parquet"
    done = call("project", folder, "--model", model, "-o", output, code=1)
    assert f"13.{kind}, {place}: lat is" in done.stderr
    assert not output.exists()


def test_categories_of_many_files_do_not_overflow_their_codes(model, tmp_path):
    names = [[f"{file}-{row}" for row in range(10)] for file in range(20)]
    kind = pa.dictionary(pa.int8(), pa.string())
    places = {"lat": [38.0] * 10, "lon": [23.0] * 10}
    tables = [pa.table(places | {"name": pa.array(each, kind)}) for each in names]
    folder, output = write_files(tmp_path / "in", "parquet", tables), tmp_path / "map.parquet"
    call("project", folder, "--model", model, "-o", output)
    assert pq.read_table(output)["name"].to_pylist() == np.ravel(names).tolist()


def test_many_cores_get_more_than_eight_threads_only_when_asked(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (thread_count(None), thread_count(64)) == (8, 64)
