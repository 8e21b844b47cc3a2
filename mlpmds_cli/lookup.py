"""From a name in a table to the object that it stands for, whose module is only then imported."""

import importlib
from collections.abc import Mapping
from typing import Any

from mlpmds_cli.errors import MlpmdsError


def lookup(table: Mapping[str, str], name: str, what: str) -> Any:
    """The object that `table` gives for a name, as "module:attribute" within the package."""
    if name not in table:
        raise MlpmdsError(f"{what} is {name!r}; it must be one of {', '.join(table)}")
    module, attribute = table[name].split(":")
    return getattr(importlib.import_module(f"mlpmds_cli.{module}"), attribute)
