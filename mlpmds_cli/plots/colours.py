"""Colouring rows by a column: categories with a legend, or numbers with a colour bar."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.dates import AutoDateFormatter, AutoDateLocator
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.io.formats.columns import (
    as_categories,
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
_UNITS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


@dataclass(frozen=True)
class Categories:
    """Each row's index into `names`. The commonest get a colour, and the rest share grey."""

    title: str
    values: Ints
    names: list[str]
    shows_density = True

    @cached_property
    def _counts(self) -> Ints:
        pieces = np.array_split(self.values, 32)  # bincount copies what it counts, at eight bytes
        return np.sum([np.bincount(piece, minlength=len(self.names)) for piece in pieces], axis=0)

    @cached_property
    def _shown(self) -> dict[int, str]:
        """The colour of each index that has one, in order of name."""
        commonest = np.argsort(-self._counts, kind="stable")[: len(_COLOURS)]
        names = {code: self.names[code] for code in commonest.tolist() if self._counts[code]}
        codes = sorted(names, key=lambda code: names[code].zfill(20 * names[code].isdigit()))
        if set(names.values()) <= set(_CONTINENTS):
            return {code: _COLOURS[_CONTINENTS.index(names[code])] for code in codes}
        return dict(zip(codes, _COLOURS, strict=False))

    def colours(self, values: Any) -> Floats:
        """RGBA, (n, 4), of some of the values."""
        table = np.repeat(to_rgba_array(ABSENT), len(self.names), axis=0)
        table[list(self._shown)] = to_rgba_array(list(self._shown.values()))
        return table[values]

    def by_pixel(self, pixels: Ints, counts: Ints) -> Any:
        """A value for each pixel: one of its rows', since a blend would match no legend entry."""
        values = np.zeros(len(counts), self.values.dtype)
        values[pixels] = self.values
        return values

    def draw_key(self, strip: Any) -> None:
        """A legend in the strip beside the map."""
        entries = [(label(self.names[code], 22), colour) for code, colour in self._shown.items()]
        if rest := np.count_nonzero(self._counts) - len(entries):
            entries.append((f"{rest:,} more", ABSENT))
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
    """A number for each row, NaN where it has none; `dates` are days since 1970."""

    title: str
    values: Floats
    dates: bool = False
    shows_density = False  # shading would be read as another number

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

    def by_pixel(self, pixels: Ints, counts: Ints) -> Any:
        """The mean of each pixel's rows."""
        known = np.isfinite(self.values)
        if not known.all():
            counts = np.bincount(pixels[known], minlength=len(counts))
        totals = np.bincount(pixels, np.where(known, self.values, 0), len(counts))
        return np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)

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


def colour_by(table: pa.Table, name: str, shown: Bools) -> Colouring:
    """The colouring of the shown rows by a column of any type."""
    if (numbers := as_numbers(table[name])) is not None:
        return Numbers(name, numbers[shown])
    if (days := as_dates(table[name])) is not None:
        return Numbers(name, days[shown], dates=True)
    codes, names = as_categories(table[name], name)
    return Categories(name, codes[shown], names)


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
    """The column's numbers, unless it holds anything else, or just a few whole ones."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (is_number(kind) or is_text(kind)):
        return None
    if is_text(kind) and not all(map(_may_be_number, column.slice(0, 20).to_pylist())):
        return None
    values, faulty = parse_numbers(column, degrees=True)  # either decimal mark
    some = np.unique(values[:: len(values) // 100_000 + 1])
    some = some[~np.isnan(some)]
    few = len(some) <= _FEW_VALUES and np.array_equal(some, np.round(some))
    return None if few or faulty.any() else values


def _may_be_number(text: str | None) -> bool:
    """A look that spares most columns of names from being parsed."""
    return not text or text.strip().lower() in ("na", "nan", "null") or any(map(str.isdigit, text))
