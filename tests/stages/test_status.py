"""The line that says what a long command is doing."""

import os
import pty
import re
import select
import subprocess

import pytest
from commands import TOWNS, start

from mlpmds_cli.progress import current_step, progress


def read_screen(screen, until, seconds=60):
    """What the terminal gets, up to a text or until it is closed."""
    shown = b""
    while until not in shown and select.select([screen], [], [], seconds)[0]:
        try:
            shown += os.read(screen, 4096)
        except OSError:
            break
    return shown


@pytest.mark.parametrize("flags", [[], ["-q"]])
def test_a_command_that_waits_says_so_and_leaves_only_its_messages(model, tmp_path, flags):
    os.mkfifo(feed := tmp_path / "feed.csv")
    screen, terminal = pty.openpty()
    command = "project", feed, "--model", model, "-o", tmp_path / "map.csv", *flags
    process = start(*command, stdout=terminal, stderr=terminal, stdin=subprocess.DEVNULL)
    os.close(terminal)
    with feed.open("w") as rows:
        waiting = read_screen(screen, b"]", 1 if flags else 60)
        rows.write(TOWNS)
    rest = read_screen(screen, b"never")
    assert process.wait(60) == 0
    if flags:
        assert waiting + rest == b""
    else:
        assert re.search(rb"\rOpening \[00:\d\d]", waiting)
        assert rest.rpartition(b"\r\x1b[K")[2] == b"Projected 5 rows.\r\n"


def test_the_step_shown_is_the_outermost_with_work_left():
    with progress("all", 2, "files") as advance, progress("one", 9), progress("part"):
        assert current_step().what == "all"
        advance(2)
        assert current_step().what == "one"
    assert current_step() is None
