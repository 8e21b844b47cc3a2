"""Colouring rows by a column: categories with a legend, or numbers with a colour bar."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.dates import AutoDateFormatter, AutoDateLocator
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.io.formats.columns import (
    CategoryCodes,
    is_number,
    is_text,
    to_floats,
)
from mlpmds_cli.io.formats.numbers import parse_numbers
from mlpmds_cli.plots.style import ABSENT, PALETTE, SEQUENTIAL, label
from mlpmds_cli.plots.viewport import key_title

_PALE = ("#8fbfe6", "#f3c171", "#86d3a9", "#f09a94", "#bfa8e0")
_COLOURS = (*PALETTE, *_PALE)
# GeoNames' continents keep their colours from figure to figure, with unlike ones side by side.
_CONTINENTS = ("EU", "AS", "NA", "AF", "SA", "OC", "AN")
_MEASURED_ROWS = 100_000
# Numbers get a log scale when the largest are this many times the median.
_SKEW = 20
_FEW_VALUES = 10
_MOST_CATEGORIES = 500_000
_UNITS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


Result = TypeVar("Result")


class LastByPixel:
    """For each pixel, the value of one of its rows: a blend would match no legend entry."""

    def __init__(self, count: int) -> None:
        self.values = np.zeros(count, np.uint32)

    def add(self, pixels: Ints, values: Ints) -> None:
        self.values[pixels] = values


class MeanByPixel:
    """For each pixel, the mean of its rows' known values."""

    def __init__(self, count: int) -> None:
        self._totals, self._counts = np.zeros((2, count))

    def add(self, pixels: Ints, values: Floats) -> None:
        known = np.isfinite(values)
        np.add.at(self._totals, pixels[known], values[known])
        np.add.at(self._counts, pixels[known], 1.0)

    @property
    def values(self) -> Floats:
        return self._totals / np.where(self._counts > 0, self._counts, np.nan)


@dataclass(frozen=True)
class Categories:
    """Some rows' indices into `names`, and the `counts` of all rows.

    The commonest get a colour, and the rest share grey, as does the index past the last.
    """

    title: str
    values: Ints
    names: list[str]
    counts: Ints
    shows_density = True
    by_pixel = LastByPixel

    @property
    def varies(self) -> bool:
        return bool(np.count_nonzero(self.counts) > 1)

    @cached_property
    def _shown(self) -> dict[int, str]:
        """The colour of each index that has one, in order of name."""
        commonest = np.argsort(-self.counts[: len(self.names)], kind="stable")[: len(_COLOURS)]
        names = {code: self.names[code] for code in commonest.tolist() if self.counts[code]}
        codes = sorted(names, key=lambda code: names[code].zfill(20 * names[code].isdigit()))
        if set(names.values()) <= set(_CONTINENTS):
            return {code: _COLOURS[_CONTINENTS.index(names[code])] for code in codes}
        return dict(zip(codes, _COLOURS, strict=False))

    def colours(self, values: Any) -> Floats:
        """RGBA, (n, 4), of some of the values."""
        table = np.repeat(to_rgba_array(ABSENT), len(self.names) + 1, axis=0)
        table[list(self._shown)] = to_rgba_array(list(self._shown.values()))
        return table[values]

    def draw_key(self, strip: Any) -> None:
        """A legend in the strip beside the map."""
        entries = [(label(self.names[code], 22), colour) for code, colour in self._shown.items()]
        if rest := np.count_nonzero(self.counts[: len(self.names)]) - len(entries):
            unnamed = self.counts[len(self.names) :].any()
            entries.append((f"{'over ' * bool(unnamed)}{rest:,} more", ABSENT))
        dots = [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries]
        strip.set_axis_off()
        legend = strip.legend(
            dots, [""] * len(dots), loc="upper left", bbox_to_anchor=(0, 1.06),
            borderpad=0, borderaxespad=0, handlelength=0.8, labelspacing=0.45,
        )  # fmt: skip
        # Given as labels, names that start with an underscore are dropped by matplotlib 3.9.
        for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(name)
        key_title(strip, label(self.title, 20))


@dataclass(frozen=True)
class Numbers:
    """The numbers of some rows, NaN where one has none; `dates` are days since 1970."""

    title: str
    values: Floats
    dates: bool = False
    shows_density = False  # shading would be read as another number
    by_pixel = MeanByPixel

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.values))

    @cached_property
    def _scale(self) -> Normalize:
        known = self.values[np.isfinite(self.values)]
        known = known[:: len(known) // _MEASURED_ROWS + 1] if len(known) else np.zeros(1)
        low, high = np.quantile(known, [0.01, 0.99])
        positive = known[known > 0]
        if not self.dates and low >= 0 and high > 0 and high > _SKEW * np.median(positive):
            return LogNorm(float(np.quantile(positive, 0.05)), high, clip=True)
        if low == high:
            low, high = known.min(), known.max()
        return Normalize(low, high if high > low else low + 1)

    def colours(self, values: Any) -> Floats:
        """RGBA, (n, 4), of some of the values."""
        known = np.isfinite(values)
        colours = np.repeat(to_rgba_array(ABSENT), len(values), axis=0)
        colours[known] = SEQUENTIAL(self._scale(values[known]))
        return colours

    def draw_key(self, strip: Any) -> None:
        """A colour bar in the strip beside the map."""
        colours = ScalarMappable(self._scale, SEQUENTIAL)
        strip.figure.colorbar(colours, cax=strip, extend="both").outline.set_visible(False)
        strip.yaxis.set_minor_locator(NullLocator())
        if self.dates:
            strip.yaxis.set_major_locator(locator := AutoDateLocator())
            strip.yaxis.set_major_formatter(AutoDateFormatter(locator))
        else:
            strip.yaxis.set_major_formatter(lambda value, _: f"{value:,.9g}")
        key_title(strip, label(self.title, 20))


Colouring = Categories | Numbers


# From a batch of a column, and which of its rows are shown, to their values.
Convert = Callable[[pa.ChunkedArray, Bools], Any]


class _OtherKindError(Exception):
    """A column is not of the kind that it was taken for."""


def colour_column(
    name: str, gather: Callable[[Convert], tuple[Result, Any]]
) -> tuple[Result, Colouring]:
    """Take a column for numbers, or else dates, or else categories, and `gather` its values.

    `gather` converts every batch once, and returns its own result and some of the values.
    """
    with suppress(_OtherKindError):
        result, values = gather(_strictly(as_numbers))
        if not _are_few_and_whole(values):
            return result, Numbers(name, values)
    with suppress(_OtherKindError):
        result, values = gather(_strictly(as_dates))
        return result, Numbers(name, values, dates=True)
    codes, counts = CategoryCodes(name, _MOST_CATEGORIES), np.zeros(_MOST_CATEGORIES + 1, np.intp)

    def counted(column: pa.ChunkedArray, shown: Bools) -> Ints:
        np.add.at(counts, values := codes.of(column, shown), 1)
        return values

    result, values = gather(counted)
    return result, Categories(name, values, codes.names, counts.copy())


def colour_by(table: pa.Table, name: str, shown: Bools) -> Colouring:
    """The colouring of the shown rows by a column of any type."""
    return colour_column(name, lambda convert: (None, convert(table[name], shown)))[1]


def _strictly(parse: Callable[[pa.ChunkedArray], Floats | None]) -> Convert:
    def convert(column: pa.ChunkedArray, shown: Bools) -> Floats:
        if (values := parse(column)) is None:
            raise _OtherKindError
        return values[shown]

    return convert


def _are_few_and_whole(values: Floats) -> bool:
    some = np.unique(values[~np.isnan(values)])
    return len(some) <= _FEW_VALUES and np.array_equal(some, np.round(some))


def as_dates(column: pa.ChunkedArray) -> Floats | None:
    """Days since 1970, if the column holds dates or times, or texts of them in ISO 8601."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    for zone in (None, "UTC") if is_text(column.type) else ():
        with suppress(pa.ArrowInvalid):
            column.slice(0, 10).cast(pa.timestamp("us", zone))
            column = column.cast(pa.timestamp("us", zone))
            break
    if not pa.types.is_timestamp(column.type):
        return None
    return to_floats(column.cast(pa.int64())) / _UNITS_A_DAY[column.type.unit]


def as_numbers(column: pa.ChunkedArray) -> Floats | None:
    """The column's numbers, unless it holds anything else."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (is_number(kind) or is_text(kind)):
        return None
    if is_text(kind) and not all(map(_may_be_number, column.slice(0, 20).to_pylist())):
        return None
    values, faulty = parse_numbers(column, degrees=True)  # either decimal mark
    return None if faulty.any() else values


def _may_be_number(text: str | None) -> bool:
    """A look that spares most columns of names from being parsed."""
    return not text or text.strip().lower() in ("na", "nan", "null") or any(map(str.isdigit, text))
