"""Numbers from columns that may hold them as text."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.formats.columns import (
    Column,
    is_number,
    is_text,
    is_valid,
    text_lengths,
    to_arrow,
    to_floats,
    to_numpy,
    whole,
)

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
NO_VALUE = r"|na|n/a|nan|null|none|\\N"
TRUE, FALSE = r"t|true|yes|1(\.0*)?", r"f|false|no|0(\.0*)?"
_THOUSANDS = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether `parse_numbers` takes a column of this type."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return is_number(kind) or is_text(kind) or kind in (pa.null(), pa.bool_())


def matches(column: Column, pattern: str) -> Bools:
    """(n,) true where a cell's text, in any case, is all of the pattern. Null is an empty text."""
    import pyarrow.compute as pc

    texts = whole(column).cast(pa.string()).dictionary_encode(null_encoding="encode")
    found = pc.match_substring_regex(texts.dictionary, rf"(?i)^\s*({pattern})\s*$")
    null = ~is_valid(texts.dictionary) & bool(re.fullmatch(pattern, ""))
    return np.asarray((to_numpy(found) | null)[to_numpy(texts.indices)])


def parse_numbers(
    column: Column, decimal_comma: bool = False, degrees: bool = False
) -> tuple[Floats, Bools]:
    """(n,) float64 values, and (n,) true where a cell holds something that is not a number.

    Such cells are NaN, as are empty ones and those that say NA, N/A, NaN or null. Beside decimal
    commas, 1.234 could be a thousand and is no number. `degrees` have no thousands, so either
    mark is their decimal mark.
    """
    array = whole(column)
    if not is_text(array.type):
        return to_floats(array), np.zeros(len(array), bool)
    import pyarrow.compute as pc

    texts = array if array.type == pa.string() else array.cast(pa.string())
    unclear = np.zeros(len(array), bool)
    if decimal_comma and not degrees:
        unclear = to_numpy(pc.match_substring_regex(texts, _THOUSANDS))
    if decimal_comma:
        texts = pc.replace_substring(texts, ",", ".")
    values, invalid = _parse_texts(texts, degrees)
    return (np.where(unclear, np.nan, values) if unclear.any() else values), invalid | unclear


def _parse_texts(texts: pa.Array, degrees: bool) -> tuple[Floats, Bools]:
    import pyarrow.compute as pc

    # Most columns are plain numbers and blanks, which need no regular expression.
    with suppress(pa.ArrowInvalid):
        return _cast(texts, text_lengths(texts) > 0), np.zeros(len(texts), bool)
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")
    if degrees:
        texts = pc.replace_substring(texts, ",", ".")
    number = to_numpy(pc.match_substring_regex(texts, _NUMBER))
    something = to_numpy(pc.invert(pc.match_substring_regex(texts, f"(?i)^({NO_VALUE})$")))
    return _cast(texts, number), something & ~number


def _cast(texts: pa.Array, chosen: Bools) -> Floats:
    if chosen.all():
        return to_floats(texts.cast(pa.float64()))
    values = np.full(len(texts), np.nan)
    values[chosen] = to_floats(texts.filter(to_arrow(chosen)).cast(pa.float64()))
    return values
