"""The `mlpmds` group, and the one place where an exception becomes an exit code."""

import gc
import importlib
import os
import sys
from typing import Any

import click

from mlpmds_cli.errors import MlpmdsError

# In the order of `--help`. Each is the `command` of the module of the same name.
COMMANDS = (
    "run",
    "sample",
    "mds",
    "train",
    "project",
    "lmds",
    "eval",
    "plot",
    "export",
    "info",
    "mpse",
    "simulate",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"mlpmds_cli.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader has all it wants. Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except (MlpmdsError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("there is not enough memory for this input") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mlpmds")
def cli() -> None:
    """Learn the flat map on which your places have the truest distances.

    \b
    Example:
      mlpmds run places.csv -o map.parquet --save-model model.npz
      mlpmds project new.csv --model model.npz -o new-map.parquet
    """


def main() -> None:
    """Run the command line."""
    # Stages run their own threads; BLAS threads would fight them and make sums depend on the cores.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    # Imports make many objects and little garbage: collecting among them, and again at exit, is a
    # tenth of a short command's time.
    gc.set_threshold(200_000)
    try:
        cli(prog_name="mlpmds")
    finally:
        gc.freeze()
