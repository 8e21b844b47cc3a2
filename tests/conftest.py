"""Fixtures that run the real command."""

import json
import subprocess
import sys

import pytest
from hypothesis import settings
from oracles import DUMP

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def run_command(*arguments, code=0, stdin=None, text=True, **options):
    """Run `mlpmds` as a process, and check its exit code and that it shows no traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "mlpmds_cli", *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=text,
        **options,
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in str(done.stderr)
    return done


@pytest.fixture(scope="session")
def mlpmds():
    return run_command


@pytest.fixture(scope="session")
def summary():
    """Run a command with `--json` and give its summary."""
    return lambda *arguments: json.loads(run_command(*arguments, "--json").stdout)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The path of a model of Greece's larger towns."""
    folder = tmp_path_factory.mktemp("model")
    learn = ["--where", "country_code=GR", "--save-model", folder / "model.npz"]
    run_command("run", DUMP, "-o", folder / "map.parquet", *learn)
    return folder / "model.npz"
