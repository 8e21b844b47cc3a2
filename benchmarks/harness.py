"""Time whole processes in turn, and state the results as rows of one table."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
WORK = ROOT / "out" / "bench"

# A child starts with its parent's peak memory, so a small process stands between the two.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    stdout: str


class Row(NamedTuple):
    """One line of the table. `met` is None where there is no target."""

    job: str
    against: str
    measured: str
    target: str = ""
    met: bool | None = None


def mlpmds(*arguments) -> list[str]:
    """The installed command, as users call it."""
    return [str(Path(sys.executable).with_name("mlpmds")), *map(str, arguments)]


def python(*arguments) -> list[str]:
    return [sys.executable, *map(str, arguments)]


def peer(name: str, *arguments) -> list[str]:
    """A script in `benchmarks/peers`."""
    return python(ROOT / "benchmarks" / "peers" / f"{name}.py", *arguments)


def once(command: list[str]) -> Timing:
    """Run a command to its end."""
    with tempfile.NamedTemporaryFile("r") as record:
        done = subprocess.run(
            python("-S", "-c", _LAUNCHER, record.name, *command), capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        seconds, peak = map(float, record.read().split())
    return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def measure(*commands: list[str], repeats: int = 5) -> list[Timing]:
    """Each command's median time and largest memory. They take turns, so noise falls on all."""
    rounds = []
    for _ in range(repeats):
        os.sync()
        time.sleep(0.1)
        rounds.append([once(command) for command in commands])
    return [
        Timing(
            statistics.median(run.seconds for run in runs),
            max(run.peak_mb for run in runs),
            runs[-1].stdout,
        )
        for runs in zip(*rounds, strict=True)
    ]


def faster(job: str, against: str, ours: Timing, theirs: Timing, at_least=None) -> Row:
    """How many times as fast as the peer we are."""
    ratio = theirs.seconds / ours.seconds
    measured = f"{ratio:.1f}x as fast ({ours.seconds:.2f} s, {theirs.seconds:.2f} s)"
    if at_least is None:
        return Row(job, against, measured)
    return Row(job, against, measured, f"at least {at_least}x", ratio >= at_least)


def within(job: str, against: str, ours: Timing, limit: Timing, at_most=None) -> Row:
    """Our time as a multiple of a limit's."""
    ratio = ours.seconds / limit.seconds
    measured = f"{ratio:.2f}x the time ({ours.seconds:.2f} s, {limit.seconds:.2f} s)"
    if at_most is None:
        return Row(job, against, measured)
    return Row(job, against, measured, f"at most {at_most}x", ratio <= at_most)


def memory(job: str, ours: Timing, under_mb: int) -> Row:
    measured = f"{ours.peak_mb:.0f} MB"
    return Row(job, "peak memory", measured, f"under {under_mb:,} MB", ours.peak_mb < under_mb)
