"""What a command says: messages on standard error, its result on standard output."""

import functools
import json
import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import click

from mlpmds_cli import results
from mlpmds_cli.cli import COMMANDS, load_command
from mlpmds_cli.cli.config import load_config
from mlpmds_cli.cli.status import status_line
from mlpmds_cli.terminal import escape_line

_OUTPUT_FLAGS = {"--output", "--save-model", "--save-projections"}
_URI_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+@")


class Outcome(NamedTuple):
    """What a command returns: the `--json` summary, the readable result, and what failed."""

    summary: object
    text: str = ""
    failure: str | list[str] | None = None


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
        ctx = click.get_current_context()
        outputs = (each.name for each in ctx.command.params if _OUTPUT_FLAGS & {*each.opts})
        data_on_stdout = any(ctx.params[str(name)] in ("-", "/dev/stdout") for name in outputs)
        # Rows that go to the terminal would be written over.
        unwanted = quiet or (data_on_stdout and sys.stdout.isatty())
        watched = not unwanted and sys.stderr is not None and sys.stderr.isatty()
        piped = "-" in chain(*(v if isinstance(v, tuple) else [v] for v in ctx.params.values()))
        with status_line.showing(piped) if watched else nullcontext():
            outcome = command(**arguments)
        if as_json:
            say(_json_lines(outcome.summary), err=data_on_stdout)
        elif outcome.text and not quiet:
            say(as_flags(outcome.text).split("\n"), err=data_on_stdout)
        if failure := outcome.failure:
            fail([failure] if isinstance(failure, str) else failure)

    return wrapper


def _json_lines(summary: object) -> list[str]:
    """Only messages get their flags: any other text may be the user's own."""
    found = results.as_json(summary)
    for key in {"failures", "warnings"} & {*found}:
        found[key] = list(map(as_flags, found[key]))
    return json.dumps(found, indent=2).split("\n")


def as_flags(message: str) -> str:
    """The library writes a parameter as `name` or `name=value`; here it is that option's flag."""

    def flag(found: re.Match[str]) -> str:
        name = "--" + found[1].replace("_", "-")
        return " ".join(filter(None, [name, found[2]])) if name in _every_flag() else found[0]

    return re.sub(r"`([a-z_]+)(?:=([^`]+))?`", flag, message)


@functools.cache
def _every_flag() -> set[str]:
    options = (option for name in COMMANDS for option in load_command(name).params)
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def say(lines: list[str], err: bool) -> None:
    """Print all that a command says: escaped, without passwords, and whether or not it is read."""
    text = _URI_PASSWORD.sub(r"\1***@", "\n".join(map(escape_line, lines)))
    try:
        with status_line.cleared():
            click.echo(text, err=err)
    except BrokenPipeError:
        # Python would complain, and change the exit code, when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def fail(messages: list[str]) -> NoReturn:
    """End the command with exit code 1 and a line for each message."""
    say([f"Error: {as_flags(message)}" for message in messages], err=True)
    raise click.exceptions.Exit(1)


class _Messages(logging.Handler):
    """Gives each warning once, though an input may be opened several times."""

    def __init__(self) -> None:
        super().__init__()
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = as_flags(record.getMessage())
        if record.levelno != logging.WARNING:
            say([message], err=True)
        elif message not in self.warned:
            self.warned.add(message)
            say([f"Warning: {message}"], err=True)


def _start_logging(level: int) -> None:
    logger = logging.getLogger("mlpmds_cli")
    logger.handlers = [_Messages()]
    logger.setLevel(level)
    # Without a home folder matplotlib works from a temporary one, and would say so on every run.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
