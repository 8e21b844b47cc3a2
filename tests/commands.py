"""Ways to run the command, and small inputs for it."""

import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

from mlpmds_cli.cli.main import cli

TOWNS = "lat,lon\n37.98,23.73\n40.64,22.94\n38.25,21.73\n35.34,25.13\n39.64,22.42\n"


def call(*arguments, code=0):
    """In this process, where NumPy started too early for the command to limit its BLAS."""
    words = list(map(str, arguments))
    with threadpool_limits(1):
        result = CliRunner().invoke(cli, words, catch_exceptions=False, color=True)
    assert result.exit_code == code, result.output
    return result


def start(*arguments, module="mlpmds_cli", **options):
    return subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def write_points(path, rows, seed=0):
    """Generated places in Greece."""
    random = np.random.default_rng(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {"lat": random.uniform(37, 40, rows), "lon": random.uniform(21, 24, rows)}
    pq.write_table(pa.table(columns), path, row_group_size=100_000, use_dictionary=False)
    return path
