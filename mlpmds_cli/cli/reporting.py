"""What a command says: messages on standard error, its result on standard output."""

import functools
import json
import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from mlpmds_cli.cli.config import load_config


class Outcome(NamedTuple):
    """What a command returns: the `--json` summary, the readable result, and a failed gate."""

    summary: dict[str, Any]
    text: str = ""
    failure: str | None = None


def reported(command: Callable[..., Outcome]) -> Callable[..., None]:
    """Give a command `--config`, `--json`, `-q` and `-v`, and print the outcome it returns."""

    @click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False),
        is_eager=True,
        expose_value=False,
        callback=load_config,
        help="TOML file of defaults for these options; flags win.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
    @click.option("-q", "--quiet", is_flag=True, help="Print nothing on success.")
    @click.option("-v", "--verbose", is_flag=True, help="Say what each step does.")
    @functools.wraps(command)
    def wrapper(as_json: bool, quiet: bool, verbose: bool, **arguments: Any) -> None:
        _start_logging(logging.ERROR if quiet else logging.DEBUG if verbose else logging.INFO)
        outcome = command(**arguments)
        data_on_stdout = arguments.get("output") == "-"
        if as_json:
            click.echo(json.dumps(_plain(outcome.summary), indent=2), err=data_on_stdout)
        elif outcome.text and not quiet:
            click.echo(outcome.text, err=data_on_stdout)
        if outcome.failure:
            raise click.ClickException(outcome.failure)

    return wrapper


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


def _start_logging(level: int) -> None:
    logger = logging.getLogger("mlpmds_cli")
    logger.handlers = [_Messages()]
    logger.setLevel(level)


def _plain(value: Any) -> Any:
    """NumPy values as Python's, and null for the numbers that JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
