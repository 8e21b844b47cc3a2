"""`where`: which rows to keep."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import (
    Column,
    is_number,
    is_text,
    text_column,
    to_arrow,
    to_numpy,
    whole,
)
from mlpmds_cli.io.formats.numbers import parse_numbers
from mlpmds_cli.io.points.names import find_column

_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(!=|<=|>=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_ORDERS = {
    "<": ("less", operator.lt),
    "<=": ("less_equal", operator.le),
    ">": ("greater", operator.gt),
    ">=": ("greater_equal", operator.ge),
}


@dataclass(frozen=True)
class Condition:
    """A column, a comparison and the text of a value."""

    column: str
    comparison: str
    value: str

    def __str__(self) -> str:
        return f"`where={self.column}{self.comparison}{self.value}`"

    def test(
        self, column: Column, among: Bools, decimal_comma: bool, place: Callable[[int], str]
    ) -> Bools:
        """(n,) true for the rows `among` these that pass. A null passes only `!=`."""
        array = whole(column)
        try:
            if self.comparison not in _ORDERS:
                return among & (self._is_listed(array) != (self.comparison == "!="))
            bound = parse_numbers(text_column([self.value]))[0][0]
            if np.isnan(bound) or not (is_number(array.type) or is_text(array.type)):
                return among & self._is_in_order(array)
        except pa.ArrowException as error:
            raise MlpmdsError(
                f"{self}: {self.value!r} is not a value of the column's type, {array.type}"
            ) from error
        values, invalid = parse_numbers(array, decimal_comma)
        if (invalid & among).any():
            row = int(np.argmax(invalid & among))
            raise MlpmdsError(
                f"{place(row)}: {self} needs a number, and the row has {array[row].as_py()!r}"
            )
        if array.type == pa.float32():
            bound = np.float32(bound)
        passed = _ORDERS[self.comparison][1](values, bound)
        if not pa.types.is_floating(array.type) and np.isfinite(bound):
            # Floats cannot tell long integers or decimals from their neighbours.
            close = np.abs(values - bound) <= 1e-14 * abs(bound)
            passed[close] = self._is_exactly_in_order(array.filter(to_arrow(close)))
        return among & passed

    def _is_exactly_in_order(self, array: pa.Array) -> Bools:
        coded = array.cast(pa.large_string()).dictionary_encode()
        compare, bound = _ORDERS[self.comparison][1], _exact(self.value)
        passed = [compare(_exact(value), bound) for value in coded.dictionary.to_pylist()]
        return np.array(passed, bool)[to_numpy(coded.indices)]

    def _is_listed(self, array: pa.Array) -> Bools:
        import pyarrow.compute as pc

        if pa.types.is_null(array.type):
            return np.zeros(len(array), bool)
        # A value with a comma in it may also be meant whole.
        texts = [text.strip() for text in self.value.split(",")]
        if is_text(array.type):
            array = pc.ascii_trim_whitespace(array.cast(pa.large_string()))
            texts.append(self.value)
        listed = text_column([text for text in texts if text or is_text(array.type)])
        found = to_numpy(pc.is_in(array, listed.cast(array.type)))
        return found | to_numpy(array.is_null()) if "" in texts else found

    def _is_in_order(self, array: pa.Array) -> Bools:
        import pyarrow.compute as pc

        bound = text_column([self.value])
        if pa.types.is_timestamp(array.type) and array.type.tz:
            with suppress(pa.ArrowInvalid):  # a time with no offset is in UTC
                bound = bound.cast(pa.timestamp(array.type.unit))
        arguments = [array, bound.cast(array.type)[0]]
        ordered = to_numpy(pc.call_function(_ORDERS[self.comparison][0], arguments))
        if is_text(array.type):
            ordered &= to_numpy(pc.binary_length(array).cast(pa.bool_()))
        return ordered


def _exact(number: str) -> Decimal:
    """A text that `parse_numbers` takes for a number, with all its digits."""
    return Decimal(number.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def parse_condition(text: str, names: Sequence[str], file: str) -> Condition:
    """The condition in `COLUMN=VALUE`, on one of these columns."""
    match = _CONDITION.fullmatch(text)
    if match is None:
        raise MlpmdsError(f"`where` {text!r} is not COLUMN=VALUE, or the like with != < <= > >=")
    return Condition(find_column(match[1], names, file), match[2], match[3])
