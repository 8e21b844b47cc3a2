"""Small files share their batches, and keep their rows, their order and their names in errors."""

import itertools
import json
import os
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from commands import call

from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.formats.readers import read_table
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


def varied_texts(seed):
    """Small generated files, most of them alike, some with a title, a gap, an angle or a mark."""
    random = np.random.default_rng(seed)
    oddities = [
        lambda text: f"Logger export\n{text}",
        lambda text: f"{text}\n# the end\n",
        lambda text: text + "x,38°30'N,22.5\n",
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text + '"two\nlines",,\n',
        lambda text: text + "far,-33.9,151.2",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "name,lat,lon\n",
    ]
    for number in range(12):
        places = random.uniform((37, 21), (40, 24), (random.integers(1, 9), 2))
        text = "name,lat,lon\n" + "".join(f"{number},{y:.4f},{x:.4f}\n" for y, x in places)
        yield oddities[seed](text) if number in (3, 4, 9) and seed < len(oddities) else text


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_read_together_give_what_each_gives_alone(model, tmp_path, seed, kind):
    (folder := tmp_path / "in").mkdir()

    def project(points, output):
        flags = "--model", model, "--format", kind, "--json"
        found = json.loads(call("project", points, "-o", output, *flags).stdout)
        return Counter({key: found[key] for key in found if key.startswith(("rows", "lines"))})

    alone = Counter()
    for number, text in enumerate(varied_texts(seed)):
        (folder / f"{number:02}.csv").write_text(text, encoding="utf-8", newline="")
        alone += project(folder / f"{number:02}.csv", tmp_path / f"{number:02}.{kind}")
    assert (
        +project(folder, f"{tmp_path}/maps/") == +project(folder, tmp_path / f"all.{kind}") == alone
    )
    maps = sorted(tmp_path.glob(f"??.{kind}"))
    assert [(tmp_path / "maps" / each.name).read_bytes() for each in maps] == [
        each.read_bytes() for each in maps
    ]
    names = (read_table(each)["name"].to_pylist() for each in maps)
    assert read_table(tmp_path / f"all.{kind}")["name"].to_pylist() == list(itertools.chain(*names))


@pytest.mark.parametrize("kind", WRITERS)
def test_a_map_has_the_same_bytes_among_many_as_alone(model, tmp_path, kind):
    folder = write_files(tmp_path / "in", kind, [trips(400, seed) for seed in range(20)])
    call("project", folder, "--model", model, "-o", f"{tmp_path}/maps/")
    call("project", folder / f"07.{kind}", "--model", model, "-o", alone := tmp_path / "7.parquet")
    assert (tmp_path / "maps/07.parquet").read_bytes() == alone.read_bytes()


def test_a_lone_return_in_one_file_does_not_cancel_an_empty_line_in_another(model, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number in range(9):
        between = {2: "\r", 5: "\n\n"}.get(number, "\n")
        text = f"name,lat,lon\n{number},38,22{between}{number},39,23\n"
        (folder / f"{number}.csv").write_bytes(text.encode())
    call("project", folder, "--model", model, "-o", f"{tmp_path}/maps/")
    for number in range(9):
        names = pq.read_table(tmp_path / f"maps/{number}.parquet")["name"]
        assert names.to_pylist() == [str(number)] * 2


def test_a_fault_in_one_of_many_costs_only_its_own_map(model, tmp_path):
    tables = [pa.table({"lat": [99.0 if n == 13 else 39.0], "lon": [23.0]}) for n in range(20)]
    folder = write_files(tmp_path / "in", "csv", tables)
    done = call("project", folder, "--model", model, "-o", f"{tmp_path}/maps/", code=1)
    assert "13.csv, line 2: lat is" in done.stderr
    assert {int(each.stem) for each in tmp_path.glob("maps/*.parquet")} == {*range(20)} - {13}


def test_a_name_that_cannot_be_opened_holds_up_no_other_file(model, tmp_path):
    folder = write_files(tmp_path / "in", "csv", [trips(2, seed) for seed in range(9)])
    (folder / os.fsdecode(b"caf\xe9.csv")).write_text("lat,lon\n38,23\n")
    done = call("project", folder, "--model", model, "-o", f"{tmp_path}/maps/", code=1)
    assert "not in UTF-8" in done.stderr
    assert len(list(tmp_path.glob("maps/*.parquet"))) == 9


def test_a_column_that_is_judged_as_a_whole_is_judged_in_each_file(model, tmp_path):
    """Beside other files' fractions, whole degrees would no longer show that minutes follow."""
    tables = [
        pa.table({"lat": [38 + part], "lat_b": [30], "lon": [23 + part], "lon_b": [15]})
        for part in (0.5, 0.0, 0.25)
    ]
    folder = write_files(tmp_path / "in", "csv", tables)
    flags = "--lat-column", "lat", "--lon-column", "lon", "--model", model
    done = call("project", folder, *flags, "-o", tmp_path / "map.parquet", code=1)
    assert "01.csv, line 2: lat_b is '30', and may be the minutes" in done.stderr


def test_columns_that_are_text_in_some_files_are_text_in_all(model, tmp_path):
    (folder := tmp_path / "in").mkdir()
    typed = {"id": pd.array([2**60 + 1], "Int64"), "ok": pd.array([True], "boolean")}
    typed |= {"day": pd.to_datetime(["2024-05-01T10:00Z"]), "lat": [38.1], "lon": [23.0]}
    pd.DataFrame(typed).to_parquet(folder / "0.parquet")
    (folder / "1.csv").write_text("id,ok,day,lat,lon\n007,no,May,38.1N,23\n")
    done = call("project", folder, "--model", model, "-o", output := tmp_path / "map.parquet")
    assert "and so in all: day, id, lat" in done.stderr
    found = pd.read_parquet(output)
    assert found[["id", "ok", "lat"]].to_numpy().tolist() == [
        ["1152921504606846977", "true", "38.1"],
        ["007", "no", "38.1N"],
    ]
    assert pd.Timestamp(found["day"][0]) == typed["day"][0]
    assert found["map_y"][0] == pytest.approx(found["map_y"][1])


def test_a_day_without_rows_changes_no_type(model, tmp_path):
    table = pa.table({"count": [3], "lat": [38.0], "lon": [23.0]})
    (write_files(tmp_path / "in", "parquet", [table]) / "1.csv").write_text("count,lat,lon\n\n")
    done = call("project", tmp_path / "in", "--model", model, "-o", tmp_path / "map.parquet")
    assert pq.read_table(tmp_path / "map.parquet", columns=table.column_names).equals(table)
    assert not done.stderr


def test_a_column_that_clashes_is_named_with_its_own_file(model, tmp_path):
    tables = [pa.table({"lat": [38.0], "lon": [23.0], name: [1]}) for name in ("a", "map_x")]
    folder = write_files(tmp_path / "in", "csv", tables)
    done = call("project", folder, "--model", model, "-o", tmp_path / "map.csv", code=1)
    assert "01.csv already has map_x" in done.stderr


def test_many_cores_get_more_than_eight_threads_only_when_asked(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (thread_count(None), thread_count(64)) == (8, 64)
