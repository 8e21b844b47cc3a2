"""What cron and a cluster rely on: whole outputs, resumed folders, gates and lost workers."""

import json
import os
import resource
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from commands import start, wait_until, write_points
from oracles import DUMP

from mlpmds_cli.io.artifacts.models import load_model, save_model

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_twenty_kills_leave_the_old_output_or_the_new(mlpmds, model, tmp_path):
    output = tmp_path / "map.parquet"
    points = write_points(tmp_path / "points.parquet", 1_000_000)
    command = ["project", points, "--model", model, "-o", output, "-q"]
    began = time.monotonic()
    mlpmds(*command)
    lifetime, new = time.monotonic() - began, output.read_bytes()
    for share in np.random.default_rng(0).uniform(0.3, 1.1, 20):
        output.write_bytes(b"old")
        with start(*command) as process:
            time.sleep(share * lifetime)
            process.kill()
        assert output.read_bytes() in (b"old", new)
    assert [process.wait() for process in [start(*command), start(*command)]] == [0, 0]
    assert output.read_bytes() == new


def test_a_write_that_fails_keeps_the_old_output(mlpmds, model, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    points, output = write_points(tmp_path / "points.parquet", 100_000), tmp_path / "map.csv"
    output.write_text("old")
    command = ["project", points, "--model", model, "-o", output]
    assert "cannot write" in mlpmds(*command, code=1, preexec_fn=limit_file_size).stderr
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [output, points]


def test_a_redirection_cannot_feed_an_input_its_own_map(model, tmp_path):
    points = tmp_path / "points.csv"
    points.write_text("lat,lon\n38,23\n")
    with points.open("a") as appending:
        assert start("project", points, "--model", model, "-o", "-", stdout=appending).wait() == 1
    assert points.read_text() == "lat,lon\n38,23\n"


def test_the_gate_and_silence_in_an_empty_environment(mlpmds, model, tmp_path):
    (tmp_path / "new.csv").write_text("lat,lon\n37.98,23.73\n,\n59.9,10.7\n")
    command = ["project", tmp_path / "new.csv", "--model", model, "-o", tmp_path / "map.csv", "-q"]
    assert "1 (50.00%)" in mlpmds(*command, "--max-outside", 0.49, code=1).stderr
    assert (tmp_path / "map.csv").exists()
    done = mlpmds(*command, "--max-outside", 0.5, env={}, cwd="/")
    assert (done.stdout, done.stderr) == ("", "")


def test_a_folder_is_brought_up_to_date(mlpmds, summary, model, tmp_path):
    incoming, maps = tmp_path / "incoming", tmp_path / "maps"

    def projected(*flags, model=model):
        return summary("project", incoming, "--model", model, "-o", maps, *flags)["files_projected"]

    incoming.mkdir()
    assert projected() == 0
    for day in range(9):
        write_points(incoming / f"day={day}" / "part.parquet", 10, day)
    assert (projected(), projected()) == (9, 0)
    assert pq.read_table(maps).column_names == ["lat", "lon", "map_x", "map_y", "in_domain", "day"]
    write_points(incoming / "day=0" / "part.parquet", 11)
    (maps / "day=1" / "part.parquet").unlink()
    assert (projected(), len(pq.read_table(maps))) == (2, 91)
    assert projected("--prefix", "a_") == 9
    moved = load_model(model).projection.moved(np.eye(2), np.ones((2, 1)))
    save_model(tmp_path / "other.npz", replace(load_model(model), projection=moved))
    assert projected("--prefix", "a_", model=tmp_path / "other.npz") == 9
    inside = mlpmds("project", incoming, "--model", model, "-o", incoming / "maps", code=1)
    assert "within the input" in inside.stderr


def test_a_bad_file_holds_up_no_other(mlpmds, model, tmp_path):
    write_points(tmp_path / "in" / "b.parquet", 10)
    (tmp_path / "in" / "a.csv").write_text("lat,lon\n95,1\n")
    done = mlpmds("project", tmp_path / "in", "--model", model, "-o", tmp_path / "out", code=1)
    assert "a.csv, line 2" in done.stderr
    assert [path.name for path in (tmp_path / "out").glob("*.parquet")] == ["b.parquet"]


def test_a_killed_folder_run_resumes(summary, model, tmp_path):
    for index in range(30):
        write_points(tmp_path / "in" / f"{index}.parquet", 50_000, index)
    command = ["project", tmp_path / "in", "--model", model, "-o", tmp_path / "out"]
    with start(*command) as process:
        wait_until(
            lambda: any(path.stat().st_size for path in tmp_path.glob("out/.mlpmds/*.stamp"))
        )
        process.kill()
    assert summary(*command)["files_unchanged"] > 0
    assert len(pq.read_table(tmp_path / "out")) == 30 * 50_000


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler, and its processes: the scheduler first, then two workers."""
    distributed = pytest.importorskip("distributed")
    contact = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def launch(*arguments):
            quiet = {"stderr": subprocess.DEVNULL, "cwd": os.sep}
            process = stack.enter_context(start(*arguments, *LOOPBACK, module="dask", **quiet))
            stack.callback(process.kill)
            return process

        processes = [launch("scheduler", "--port", 0, "--scheduler-file", contact)]
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = ["worker", address, "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path]
        processes += [launch(*worker), launch(*worker)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes


def test_a_cluster_gives_the_local_result_even_when_a_worker_dies(mlpmds, model, cluster, tmp_path):
    address, (_, victim, _) = cluster
    for index in range(24):
        write_points(tmp_path / "in" / f"{index:02}.parquet", 40_000, index)
    projecting = ["project", "in", "--model", model]
    for command, output in (["sample", "in"], "sample.parquet"), (projecting, "map.csv"):
        mlpmds(*command, "-o", f"local-{output}", cwd=tmp_path)
        mlpmds(*command, "-o", output, "--scheduler", address, cwd=tmp_path)
        assert (tmp_path / output).read_bytes() == (tmp_path / f"local-{output}").read_bytes()
    mlpmds(*projecting, "-o", "maps/", "--scheduler", address, cwd=tmp_path)
    mlpmds(*projecting, "-o", "local.parquet", cwd=tmp_path)
    assert pq.read_table(tmp_path / "maps").equals(pq.read_table(tmp_path / "local.parquet"))

    with start(*projecting, "-o", "map.parquet", "--scheduler", address, cwd=tmp_path) as process:
        wait_until(lambda: any(tmp_path.glob(".map.parquet.*/*")))
        victim.kill()
        assert process.poll() is None
        assert process.wait(60) == 0
    assert (tmp_path / "map.parquet").read_bytes() == (tmp_path / "local.parquet").read_bytes()
    assert not any(tmp_path.glob(".*"))


def test_an_unreachable_scheduler_is_an_error(mlpmds, model, tmp_path):
    pytest.importorskip("distributed")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        command = ["project", DUMP, "--model", model, "-o", tmp_path / "map.parquet"]
        done = mlpmds(*command, "--scheduler", address, code=1)
    assert done.stderr.startswith("Error: cannot reach a Dask scheduler")
    assert not any(tmp_path.iterdir())
