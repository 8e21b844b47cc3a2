"""The options that name another tool's map columns, for `eval` and `plot`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from mlpmds_cli.cli.options import single


def position_columns(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--x-column`, `--y-column` and `--z-column`, which the command gets as `columns`."""

    @single("--x-column", metavar="NAME", help="First axis of the map.  [default: map_x]")
    @single("--y-column", metavar="NAME", help="Its second axis, if it has one.")
    @single("--z-column", metavar="NAME", help="Its third axis, if it has one.")
    @functools.wraps(command)
    def wrapper(x_column: str, y_column: str, z_column: str, **others: object) -> object:
        named = x_column, y_column, z_column
        columns = tuple(filter(None, named))
        if not all(named[: len(columns)]):
            raise click.UsageError("--y-column needs --x-column, and --z-column needs both")
        if len(set(columns)) < len(columns):
            raise click.UsageError("--x-column, --y-column and --z-column must differ")
        return command(**others, columns=columns)

    return wrapper
