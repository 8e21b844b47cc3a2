"""How a command ends: all its outputs or none, closed pipes, signals, and text on a terminal."""

import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from commands import TOWNS, call, start, wait_until, write_points

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.files import drafts
from mlpmds_cli.io.files.streams import all_or_none, atomic_output


def unread(*arguments, **options):
    """The exit code of a command whose output and messages go to a pipe that nobody reads."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return start(*arguments, stdout=pipe, stderr=pipe, **options).wait(60)


def test_a_closed_pipe_does_not_cost_the_model(tmp_path):
    (tmp_path / "a.csv").write_text(TOWNS)
    assert unread("run", "a.csv", "-o", "-", "--save-model", "m.npz", "-v", cwd=tmp_path) == 0
    assert load_model(tmp_path / "m.npz").dim == 2


@pytest.mark.parametrize(
    ("last_row", "arguments", "code"),
    [
        ("38,23", ["a.csv", "-o", "-", "--max-outside", 0], 0),
        ("60,10", ["a.csv", "-o", "-", "--max-outside", 0], 1),
        ("60,10", ["-", "--max-outside", 0], 1),
        ("60,10", ["a.csv", "-o", "map.csv", "--max-outside", 0, "--json"], 1),
        ("95,23", ["a.csv", "-o", "-"], 1),
        ("95,23", ["-"], 1),
        ("38,23", ["-"], 0),
    ],
)
def test_a_closed_pipe_does_not_change_the_verdict(model, tmp_path, last_row, arguments, code):
    (tmp_path / "a.csv").write_text("lat,lon\n" + "37.98,23.73\n" * 20_000 + last_row + "\n")
    with (tmp_path / "a.csv").open() as rows:
        assert unread("project", *arguments, "--model", model, cwd=tmp_path, stdin=rows) == code


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is full")
@pytest.mark.parametrize("command", ["run", "lmds", "simulate", "mpse"])
@pytest.mark.parametrize("failing", [0, 1])
def test_both_outputs_or_neither(tmp_path, command, failing):
    source, second = tmp_path / "in.csv", "--save-model"
    source.write_text(TOWNS)
    if command in ("simulate", "mpse"):
        cloud, second = np.random.default_rng(0).normal(size=(12, 3)), "--save-projections"
        np.savetxt(source, cloud, delimiter=",", header="x,y,z", comments="")
    if command == "mpse":
        call("simulate", source, "-o", source := tmp_path / "views.csv")
    outputs = [tmp_path / "first.csv", tmp_path / "second.npz"]
    outputs[failing].symlink_to("/dev/full")
    outputs[1 - failing].write_text("old")
    result = call(command, source, "-o", outputs[0], second, outputs[1], code=1)
    assert "No space left" in result.stderr
    assert outputs[1 - failing].read_text() == "old"
    assert not any(tmp_path.glob(".*"))


def test_a_rename_that_fails_puts_the_other_outputs_back(tmp_path):
    (tmp_path / "old").write_text("old")
    with pytest.raises(MlpmdsError, match="cannot write"), all_or_none():
        for name in "old", "new", "blocked":
            with atomic_output(tmp_path / name) as file:
                file.write(b"new")
        (tmp_path / "blocked").mkdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blocked", "old"]
    assert (tmp_path / "old").read_text() == "old"


def test_an_output_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    seen, path = [], tmp_path / "map"
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd).st_size, path.exists())))
    with atomic_output(path) as file:
        file.write(b"whole")
    assert seen == [(5, False)]


def test_a_model_on_standard_output_is_not_followed_by_the_summary(tmp_path):
    (tmp_path / "a.csv").write_text(TOWNS)
    command = ["lmds", tmp_path / "a.csv", "-o", tmp_path / "map.csv", "--save-model", "-"]
    assert call(*command).stdout_bytes == call(*command, "-q").stdout_bytes


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_spool(tmp_path, number):
    options = {"stdin": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    options["preexec_fn"] = lambda: signal.signal(number, signal.SIG_DFL)
    with start("run", "-", "-o", tmp_path / "map.csv", **options) as process:
        process.stdin.write(TOWNS.encode() * 50_000)
        wait_until(lambda: any(tmp_path.glob("mlpmds-*")))
        process.send_signal(number)
        assert process.wait(60) == -number
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGINT, 1)]
)
def test_a_signal_stops_gdal(model, tmp_path, number, code):
    points, scratch = write_points(tmp_path / "a.parquet", 400_000), tmp_path / "scratch"
    scratch.mkdir()
    options = {"stderr": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(scratch)}}
    options["preexec_fn"] = lambda: signal.signal(number, signal.SIG_DFL)
    with start("project", points, "--model", model, "-o", scratch / "m.gpkg", **options) as process:
        wait_until(lambda: any(each.stat().st_size > 1e6 for each in scratch.glob("*/data.gpkg")))
        process.send_signal(number)
        assert process.wait(60) == code
        assert b"Error" not in process.stderr.read()
    assert not any(scratch.iterdir())


def test_escape_codes_are_shown_escaped(model, tmp_path):
    odd = tmp_path / "a\x1b[2J\nb.csv"
    odd.write_text("Zürich\x1b]0;title\x07,\x9b31m\u202e\n1,2\n")
    said = call("project", odd, "--model", model, "-o", tmp_path / "map.csv", code=1).stderr
    assert r"a\x1b[2J\nb.csv" in said
    assert said.removesuffix("\n").isprintable()
    assert r"\x1b[2J" in call("info", model, "\x1b[2J", code=2).stderr
    points = write_points(tmp_path / "b\x1b[2J.parquet", 5)
    said = call("project", points, "--model", model, "-o", tmp_path / "map.csv", "-v").stderr
    assert r"b\x1b[2J.parquet" in said


def test_cells_are_escaped_on_a_terminal_only(model, tmp_path):
    (tmp_path / "a.csv").write_text("name,lat,lon\nZürich\x1b[2J,38,23\n")
    command = ["project", tmp_path / "a.csv", "--model", model, "-o", "-", "-q"]
    assert "Zürich\x1b[2J" in call(*command).stdout
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as out:
        assert start(*command, stdout=out).wait(60) == 0
        assert r"Zürich\x1b[2J" in shown.read(4096).decode()


def test_a_long_file_is_whole_though_it_leaves_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "_CACHED_BYTES", 1 << 20)
    blocks = [bytes([number]) * 9_000_001 for number in range(8)]
    with atomic_output(tmp_path / "long.bin") as file:
        file.writelines(blocks)
    assert (tmp_path / "long.bin").read_bytes() == b"".join(blocks)
