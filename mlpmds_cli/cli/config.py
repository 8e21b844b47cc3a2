"""`--config FILE.toml`: defaults for a command's options."""

from pathlib import Path
from typing import Any

import click

from mlpmds_cli.cli import COMMANDS, load_command
from mlpmds_cli.cli.options import ListOf, Single

# `run` is these commands in one, so it reads their tables too.
_RUN_TABLES = ("sample", "mds", "train", "project", "run")


def load_config(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    """Make the file's top-level keys, then the command's own table, the command's defaults."""
    if path is None:
        return
    import tomllib

    try:
        config = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise click.BadParameter(f"{path} is not TOML in UTF-8: {error}") from error
    options = _options_by_command()
    shared = {key: value for key, value in config.items() if not isinstance(value, dict)}
    tables = {key: value for key, value in config.items() if isinstance(value, dict)}
    _check_keys(path, "table", tables, set(options))
    _check_keys(path, "key", shared, {key for known in options.values() for key in known})
    for name, table in tables.items():
        _check_keys(path, f"[{name}] key", table, set(options[name]))

    command = str(ctx.info_name)
    for name in _RUN_TABLES if command == "run" else (command,):
        shared |= tables.get(name, {})
    ctx.default_map = {
        str(option.name): _as_typed(value, option)
        for key, value in shared.items()
        if (option := options[command].get(_flag(key)))
    }


def _as_typed(value: Any, option: click.Parameter) -> Any:
    """A value as it would be typed after its flag, so that the flag's own checks apply."""
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(option, Single) and isinstance(option.type, ListOf):
        items = [",".join(items)]
    if isinstance(option, Single):
        return list(filter(None, items))
    return items if option.multiple else ",".join(items) or None


def _flag(key: str) -> str:
    return key.replace("_", "-")


def _options_by_command() -> dict[str, dict[str, click.Parameter]]:
    return {
        name: {
            flag[2:]: option
            for option in load_command(name).params
            for flag in option.opts
            if flag.startswith("--") and flag != "--config"
        }
        for name in COMMANDS
    }


def _check_keys(path: str, what: str, given: dict[str, Any], known: set[str]) -> None:
    for key in given:
        if _flag(key) not in known:
            import difflib

            close = difflib.get_close_matches(_flag(key), known, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise click.BadParameter(f"{path} has the unknown {what} {key!r}{hint}")
