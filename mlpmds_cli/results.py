"""How the typed summary of a command becomes its `json` object.

A summary is a frozen dataclass or a named tuple, and each field is a key of that name.
"""

import math
import operator
from dataclasses import field, fields, is_dataclass
from typing import Any, NamedTuple, Self

from mlpmds_cli.units import format_length


class Length(NamedTuple):
    """In metres, and then its key ends in `_m`, or else in the unit of the input."""

    value: float
    in_metres: bool

    def __str__(self) -> str:
        return format_length(self.value) if self.in_metres else f"{self.value:,.4g}"


class Counts:
    """For a dataclass of counts, which add field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, vars(self).values(), vars(other).values()))


def inline(**options: Any) -> Any:
    """A field whose own keys, if it is not None, stand among those of its summary."""
    return field(metadata={"inline": True}, **options)


def optional() -> Any:
    """A field that has no key when it is None."""
    return field(default=None, metadata={"optional": True})


def as_json(value: Any) -> Any:
    """Plain dicts, lists and numbers, with null for the numbers that JSON lacks."""
    if is_dataclass(value):
        items: dict[str, Any] = {}
        for each in fields(value):
            member = getattr(value, each.name)
            if member is not None or not each.metadata:
                items |= as_json(member) if "inline" in each.metadata else {each.name: member}
        value = items
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return dict(_entry(key, member) for key, member in value.items())
    if isinstance(value, list | tuple):
        return [as_json(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _entry(key: str, member: Any) -> tuple[str, Any]:
    if isinstance(member, Length):
        return key + "_m" * member.in_metres, as_json(member.value)
    return key, as_json(member)
