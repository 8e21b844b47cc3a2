"""A folder of maps: each belongs to one input, and nothing is destroyed, doubled or hidden."""

import gzip
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import call

from mlpmds_cli.io.files.listing import list_inputs


@pytest.fixture
def project(model, tmp_path, monkeypatch):
    """Project into `maps/` in an empty working folder, and give the summary."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        done = call("project", *arguments, "--model", model, "-o", "maps/", "--json", code=code)
        return json.loads(done.stdout) | {"said": done.stderr}

    return run


def write(name, *ids, place="37.98,23.73"):
    text = "id,lat,lon\n" + "".join(f"{each},{place}\n" for each in ids)
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    os.utime(path, (1e9, 1e9))
    return path


def maps():
    """The ids in each map."""
    found = Path("maps").glob("*.parquet")
    return {path.stem: "".join(pq.read_table(path)["id"].to_pylist()) for path in found}


def forget_inputs():
    """Stamps as release 0.1.0 wrote them: a hash, which names no input."""
    for stamp in Path("maps/.mlpmds").glob("*.stamp"):
        stamp.write_text("5e" * 32)


def test_a_date_is_not_an_extension(project):
    first = write("in/fixes.2024-05-01.gz", "a")
    project("in")
    first.unlink()
    write("in/fixes.2024-05-02.gz", "b")
    assert project("in")["maps_without_input"] == 1
    assert maps() == {"fixes.2024-05-01": "a", "fixes.2024-05-02": "b"}


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda: None,
        lambda: shutil.rmtree("s1"),
        lambda: shutil.rmtree("maps/.mlpmds"),
        forget_inputs,
    ],
)
def test_another_inputs_map_is_never_replaced(project, meanwhile):
    project(write("s1/day.csv", "a"))
    meanwhile()
    for _ in range(2):
        assert "maps/day.parquet" in project(write("s2/day.csv", "b"), code=1)["said"]
    assert maps() == {"day": "a"}
    Path("maps/day.parquet").unlink()
    project("s2")
    assert maps() == {"day": "b"}


def test_a_file_replaced_by_one_of_its_size_and_time_has_changed(project):
    project(write("in/day.csv", "a"))
    project(write("in/day.csv", "b"))
    assert maps() == {"day": "b"}


def test_a_damaged_map_is_made_again_but_an_edited_one_is_kept(project):
    project(write("in/day.csv", "a"))
    path = Path("maps/day.parquet")
    for damage in b"", b"junk", path.read_bytes()[:-9]:
        path.write_bytes(damage)
        assert (project("in")["files_projected"], maps()) == (1, {"day": "a"})
    pq.write_table(pq.read_table(path).append_column("note", [["mine"]]), path)
    project("in", code=1)
    Path("in/day.csv").rename("in/other.csv")
    assert project("in", "--prune")["maps_without_input"] == 1
    assert pq.read_table(path)["note"].to_pylist() == ["mine"]


@pytest.mark.parametrize("table_format", ["parquet", "csv", "npz"])
def test_a_map_without_a_stamp_is_known_by_its_rows(project, table_format):
    def write_rows(count, last=0):
        values = np.r_[np.nan, np.arange(count - 2), last]
        table = pa.table({"lat": np.full(count, 38.0), "lon": np.full(count, 23.0), "v": values})
        pq.write_table(table, "day.parquet", row_group_size=count // 3)

    command = "day.parquet", "--format", table_format
    write_rows(10, last=8)
    project(*command)
    forget_inputs()
    for count in 10, 9:
        write_rows(count, last=7)
        project(*command, code=1)
    write_rows(20)
    assert project(*command)["rows"] == 20
    assert project(*command)["files_unchanged"] == 1
    assert [path.name for path in Path("maps").glob(".*")] == [".mlpmds"]


def test_inputs_and_maps_may_move_or_be_packed(project, tmp_path, monkeypatch):
    project(write("in/day.csv", "a", "b"))
    Path("in/day.csv").unlink()
    write("in/day.csv.gz", "a", "b")
    assert project("in")["maps_without_input"] == 0
    for name in "in", "maps":
        shutil.copytree(name, tmp_path / "copy" / name)
    monkeypatch.chdir(tmp_path / "copy")
    assert (project("in")["files_projected"], maps()) == (1, {"day": "ab"})


@pytest.mark.parametrize("given", ["in", "in/*.csv"])
def test_maps_without_an_input_are_counted_and_pruned(project, given):
    project(write("in/old.csv", "a"), write("in/same.csv", "b"))
    project(write("elsewhere/other.csv", "c"))
    pq.write_table(pa.table({"id": ["d"]}), "maps/mine.parquet")
    Path("in/old.csv").rename("in/new.csv")
    summary = project("in")
    assert summary["maps_without_input"] == 1
    assert "1 map without an input: maps/old.parquet; --prune" in summary["said"]
    summary = project(given, "--prune")
    assert (summary["maps_without_input"], summary["maps_pruned"]) == (0, 1)
    assert maps() == {"new": "a", "same": "b", "other": "c", "mine": "d"}


def test_an_input_reached_from_another_folder_is_not_mapped_twice(project):
    project(write("in/sub/day.csv", "a"))
    assert project("in", "--prune")["maps_pruned"] == 1
    assert len(pq.read_table("maps")) == 1


def test_a_gate_fails_until_its_cause_is_gone(project):
    far = write("in/far.csv", "a", place="60,10")
    gate = "in", "--max-outside", 0.05
    verdict = project(*gate, code=1)["failures"]
    assert "1 (100.00%) of the points in maps/far.parquet" in verdict[0]
    assert "over --max-outside 0.05;" in verdict[0]
    assert project(*gate, code=1)["failures"] == verdict
    write("in/near.csv", *range(100))
    assert project(*gate, code=1)["failures"] == verdict
    far.unlink()
    project(*gate)


def test_what_is_not_read_is_counted(project, model):
    for name in "a.tab", "b.csv.bz2", "part-00000", "_c.csv", "README.md", "_SUCCESS", ".a.crc":
        write(f"in/{name}", "a")
    os.mkfifo("in/queue.csv")
    summary = project("in")
    assert (summary["rows"], summary["files_skipped"]) == (1, 4)
    said = call("project", "in", "--model", model, "-o", "map.csv").stderr
    assert said.count("Skipped 4 files") == 1
    assert "in/_c.csv, in/b.csv.bz2, in/part-00000 and 1 more" in said


def test_each_file_is_listed_once(project):
    write("in/real/day.csv", "a")
    write("outside/more.csv", "b")
    links = {"loop": ".", "up": "..", "alias": "real", "latest.csv": "real/day.csv"}
    for name, target in (links | {"out": "../outside"}).items():
        Path("in", name).symlink_to(target)
    for paths in ["in"], ["in/**/*.csv"], ["in", "in/real", "in/*/*.csv"]:
        assert [file.relative for file in list_inputs(paths)] == ["out/more.csv", "real/day.csv"]
    assert project("in", "in/real/day.csv", "in/real/day.csv")["rows"] == 2


def test_a_name_that_cannot_be_used_fails_alone(project):
    write("in/day.csv.gz", "a")
    project("in")
    long, longer = "x" * 245, "y" * 250
    for name in "day", os.fsdecode(b"caf\xe9"), long, longer, "good":
        write(f"in/{name}.csv", "b")
    Path("in/lost.csv").symlink_to("nowhere")
    for unchanged in 1, 3:
        summary = project("in", code=1)
        assert (len(summary["failures"]), summary["files_unchanged"]) == (4, unchanged)
    assert r"caf\xe9.csv is not in UTF-8" in summary["said"]
    assert maps() == {"day": "a", long: "b", "good": "b"}


@pytest.mark.parametrize("meanwhile", [lambda: Path("in2").rename("away"), forget_inputs])
def test_only_the_given_inputs_are_pruned(project, meanwhile):
    project(write("in/a.csv", "a"), write("in2/b.csv", "b"))
    meanwhile()
    assert project("in", "--prune")["maps_pruned"] == 0
    assert maps() == {"a": "a", "b": "b"}


def test_an_empty_input_prunes_nothing(project, model):
    project(path := write("in/a.csv", "a"))
    path.unlink()
    done = call("project", "in", "--model", model, "-o", "maps/", "--prune", code=1)
    assert "in holds no table" in done.stderr
    assert maps() == {"a": "a"}


def test_a_link_to_a_folder_may_be_repointed(project):
    write("v1/day.csv", "a"), write("v1/old.csv", "b"), write("v2/day.csv", "cd")
    for version in "v1", "v2":
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to(version)
        project("current", "--prune")
    assert maps() == {"day": "cd"}
    assert project("v2")["files_unchanged"] == 1
