"""The `mlpmds` group, and the one place where an exception becomes an exit code."""

import gc
import os
import signal
import sys
import threading
from typing import Any

import click

from mlpmds_cli.cli import COMMANDS, load_command
from mlpmds_cli.cli.reporting import fail
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.pipes import ReaderLeft
from mlpmds_cli.terminal import escape_lines
from mlpmds_cli.threads import keep_freed_memory


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ReaderLeft:
            ctx.exit(141)  # as after SIGPIPE: the rest of the feed was not judged
        except click.UsageError as error:
            raise click.UsageError(escape_lines(error.format_message()), error.ctx) from error
        except (MlpmdsError, OSError) as error:
            fail([str(error)])
        except MemoryError:
            fail(["there is not enough memory for this input"])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mlpmds")
def cli() -> None:
    """Learn the flat map on which your places have the truest distances.

    \b
    Example:
      mlpmds run places.csv -o map.parquet --save-model model.npz
      mlpmds project new.csv --model model.npz -o new-map.parquet
    """


def _clean_up_on_signals() -> None:
    """On SIGTERM or SIGHUP, delete what is unfinished and then die of the signal.

    A thread waits for them: a handler would not run while the main thread is in a read or a kernel.
    """
    # `nohup` has a hang-up ignored, and that must stay so.
    wanted = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]

    def wait() -> None:
        number = signal.sigwait(wanted)
        # The work goes on for a moment, and would complain of the files that it loses.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        # A command that has not finished importing that module has made no file.
        getattr(sys.modules.get("mlpmds_cli.io.files.drafts"), "remove_temporaries", lambda: None)()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, wanted)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process does not die of its own signals

    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    threading.Thread(target=wait, daemon=True).start()


class _WithoutPandas:
    """pyogrio imports pandas and GeoPandas if they are installed, which no command has a use for.

    That would take longer than most jobs, so while it starts they seem to be missing.
    """

    def find_spec(self, name: str, *_: object) -> None:
        starting = "pyogrio" in sys.modules and not hasattr(sys.modules["pyogrio"], "open_arrow")
        if starting and name in ("pandas", "geopandas"):
            raise ModuleNotFoundError(name)


def main() -> None:
    """Run the command line."""
    # Stages run their own threads; a library's would fight them and make sums depend on the cores.
    for library in "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM", "OMP_NUM":
        os.environ[f"{library}_THREADS"] = "1"
    # Imports make many objects and little garbage: collecting among them, and again at exit, is a
    # tenth of a short command's time.
    gc.set_threshold(200_000)
    keep_freed_memory()
    sys.meta_path.insert(0, _WithoutPandas())
    if os.name == "posix":
        _clean_up_on_signals()
    try:
        cli(prog_name="mlpmds")
    finally:
        gc.freeze()
