"""The cells of some rows, read as numbers or words, and the rows that are invalid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.numbers import matches, parse_numbers
from mlpmds_cli.io.points.sexagesimal import parse_angles

OR_SKIP = "or give `on_invalid=null` to leave such rows off the map"


@dataclass(frozen=True)
class TableCells:
    """Rows to take numbers from. `place` names the file and line of a row, for messages.

    An invalid row is an error if the cells are `strict`, and is otherwise marked in `invalid`.
    """

    table: pa.Table
    place: Callable[[int], str]
    decimal_comma: bool
    strict: bool
    invalid: Bools

    def numbers(self, column: str, degrees: bool = False) -> tuple[Floats, Bools]:
        return parse_numbers(self.table[column], self.decimal_comma, degrees)

    def finite(self, column: str, degrees: bool = False) -> Floats:
        """(n,) numbers, NaN for an empty cell. Any other cell makes its row invalid."""
        values, faulty = self.numbers(column, degrees)
        self.reject(faulty | np.isinf(values), column, "which is not a plain number; mend it")
        return values

    def angles(self, column: str, letters: str, degrees: bool) -> Floats:
        """`finite`, but a cell may hold minutes, seconds and one of these hemisphere letters."""
        values, faulty = parse_angles(self.table[column], letters, self.decimal_comma, degrees)
        rule = f"which is not a plain number or an angle like 51°27'16.2\"{letters[:1]}; mend it"
        self.reject(faulty | np.isinf(values), column, rule)
        return values

    def say(self, column: str, pattern: str) -> Bools:
        """(n,) true where the whole cell matches the pattern."""
        return matches(self.table[column], pattern)

    def reject(self, faulty: Bools, column: str, rule: str) -> None:
        """These rows are invalid."""
        if self.strict and faulty.any():
            self.refuse(faulty, column, f"{rule}, {OR_SKIP}")
        self.invalid[faulty] = True

    def refuse(self, faulty: Bools, column: str, rule: str) -> NoReturn:
        """Stop at the first of these rows."""
        row = int(np.argmax(faulty))
        value = repr(self.table[column][row].as_py())[:60]
        raise MlpmdsError(f"{self.place(row)}: {column} is {value}, {rule}")
