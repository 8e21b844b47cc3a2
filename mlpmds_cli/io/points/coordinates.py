"""The kinds of axes that a table can have, and how each reads and checks a row's coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.parquet.geoparquet import WKB_TYPES, decode_points
from mlpmds_cli.io.points.cells import OR_SKIP, TableCells
from mlpmds_cli.io.points.datum import convert, looks_swapped, source_crs
from mlpmds_cli.io.points.marks import OutlierMarks, fill_values, filled_pair
from mlpmds_cli.io.points.notation import Notation
from mlpmds_cli.io.points.one_cell import PairColumn
from mlpmds_cli.io.points.sexagesimal import parse_pairs

if TYPE_CHECKING:
    from mlpmds_cli.shapes.edges import Shapes

_SWAPPED = "and with x and y swapped it is inside"


class Located(NamedTuple):
    """(P, n) coordinates, NaN in a row that is not `known`, and the columns `parsed` for them."""

    parsed: dict[str, Floats]
    coordinates: Floats
    known: Bools
    at_zero: Bools
    outlier: Bools
    shapes: "Shapes | None" = None


@dataclass(frozen=True)
class Axes(ABC):
    """The columns that say where a row is. Each number has a notation, which may take in others."""

    notations: tuple[Notation, ...]
    marks: OutlierMarks

    has_shapes: ClassVar[bool] = False

    @property
    def columns(self) -> tuple[str, ...]:
        """The first column of each number."""
        return tuple(notation.columns[0] for notation in self.notations)

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that is read."""
        written = (name for notation in self.notations for name in notation.columns)
        return (*written, *self.marks.columns)

    @property
    def pair(self) -> tuple[str, ...]:
        """The columns of latitude (or y) and longitude (or x), if it has such."""
        return ()

    @property
    def choice(self) -> tuple[str | None, str | None]:
        """The `lat_column` and `lon_column` that pick these axes."""
        return (self.pair[0], self.pair[1]) if self.pair else (None, None)

    @property
    def in_degrees(self) -> tuple[str, ...]:
        return ()

    @property
    def by_row(self) -> bool:
        """Whether no row's reading depends on the others, as fill values and hemispheres do."""
        return bool(self.in_degrees) and self.names == (*self.in_degrees, *self.marks.columns)

    def read(self, cells: TableCells, unchecked: Collection[str] = ()) -> Located:
        """Each row's coordinates. The `unchecked` columns may hold fill values."""
        parsed = {
            name: notation.parse(cells, name in self.in_degrees)
            for name, notation in zip(self.columns, self.notations, strict=True)
        }
        for column in self.columns[len(self.pair) :]:  # these have no range to keep a fill out
            if column not in unchecked:
                rule = "which is a fill value or too large to measure with; empty the cell"
                cells.reject(fill_values(parsed[column]), column, rule)
        if self.pair and not self.in_degrees:
            rule = f"as is {self.pair[1]}, which is a fill value; empty the cells"
            cells.reject(filled_pair(*(parsed[name] for name in self.pair)), self.pair[0], rule)
        # A row that is invalid already may overflow.
        with np.errstate(over="ignore", invalid="ignore"):
            numbers = [each.read(parsed[each.columns[0]], cells) for each in self.notations]
        coordinates, at_zero = self._coordinates(numbers, cells)
        known = ~(cells.invalid | np.isnan(coordinates).any(axis=0))
        if not known.all():
            coordinates[:, ~known] = np.nan
        outlier = self.marks.read(cells) & known & ~at_zero
        return Located(parsed, coordinates, known, at_zero & known, outlier)

    @abstractmethod
    def _coordinates(self, numbers: list[Floats], cells: TableCells) -> tuple[Floats, Bools]:
        """(P, n) coordinates, and (n,) true at 0/0, which a receiver writes when it has no fix."""


class FeatureAxes(Axes):
    """Plain numbers, one a feature."""

    def _coordinates(self, numbers: list[Floats], cells: TableCells) -> tuple[Floats, Bools]:
        return np.stack(numbers), np.zeros_like(cells.invalid)


@dataclass(frozen=True)
class EarthAxes(Axes):
    """Places, as y, x and any altitude. No `crs` means degrees on WGS84."""

    crs: str | None

    def _coordinates(self, numbers: list[Floats], cells: TableCells) -> tuple[Floats, Bools]:
        places = np.stack(numbers)
        np.nan_to_num(places[2:], copy=False)  # a place with no altitude is at sea level
        at_zero = (places[0] == 0) & (places[1] == 0)
        if self.crs is not None:
            converted = convert(places[:2], self.crs)
            swapped = looks_swapped(places[:2], converted, self.crs)
            places[:2] = converted
            outside = f"far outside the area of {source_crs(self.crs).name[:80]}"
            self._reject_swapped(swapped, places, cells, outside)
        latitude, longitude = places[:2]
        faulty = (latitude < -90) | (latitude > 90) | (longitude < -180) | (longitude > 360)
        if faulty.any():
            self._reject_out_of_range(faulty, places, cells)
        return places, at_zero

    @abstractmethod
    def _reject_swapped(
        self, swapped: Bools, places: Floats, cells: TableCells, outside: str
    ) -> None: ...

    def _reject_out_of_range(self, faulty: Bools, places: Floats, cells: TableCells) -> None:
        _reject_places(faulty, places, cells, self._range_rule(places, int(np.argmax(faulty))))

    @property
    def _swap(self) -> str:
        return "`lat_column` and `lon_column`"

    def _range_rule(self, places: Floats, row: int) -> str:
        if self.crs is not None:
            return "which its CRS puts nowhere on the Earth; check `crs`"
        latitude, rule = abs(places[0, row]), "and a latitude is from -90 to 90"
        if cause := _packed(places[:2]):
            return cause
        if not latitude > 90:
            return "and a longitude is from -180 to 360; mend it"
        if latitude <= 360 and not (np.abs(places[1]) > 90).any():
            return f"{rule}; if the two are swapped, say so with {self._swap}"
        return (
            f"{rule}; {'if these are metres, give their `crs`' if latitude > 1000 else 'mend it'}"
        )


class ColumnAxes(EarthAxes):
    """Places in columns of numbers."""

    @property
    def pair(self) -> tuple[str, ...]:
        return self.columns[:2]

    @property
    def in_degrees(self) -> tuple[str, ...]:
        return self.pair if self.crs is None else ()

    def _reject_swapped(
        self, swapped: Bools, places: Floats, cells: TableCells, outside: str
    ) -> None:
        north, east = self.pair
        mend = f"if {east} is the northing, give `lat_column={east}` `lon_column={north}`"
        _reject_places(swapped, places, cells, f"{outside}, {_SWAPPED}; {mend}")

    def _reject_out_of_range(self, faulty: Bools, places: Floats, cells: TableCells) -> None:
        row = int(np.argmax(faulty))
        axis, rule = 0 if abs(places[0, row]) > 90 else 1, self._range_rule(places, row)
        column, degrees = self.pair[axis], places[axis, row]
        if self.crs is None and abs(degrees - cells.numbers(column, degrees=True)[0][row]) > 0:
            rule = f"which by the header is {degrees:g} degrees, {rule}"
        cells.reject(faulty, column, rule)


@dataclass(frozen=True)
class CellAxes(EarthAxes):
    """Places in a column whose cells hold both angles. The only notation is that of an altitude."""

    column: PairColumn

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column.name, *super().names)

    @property
    def choice(self) -> tuple[str | None, str | None]:
        return (None, self.column.name) if self.column.longitude_first else (self.column.name, None)

    @property
    def _swap(self) -> str:
        return f"`{'lat' if self.column.longitude_first else 'lon'}_column={self.column.name}`"

    def _coordinates(self, numbers: list[Floats], cells: TableCells) -> tuple[Floats, Bools]:
        name, longitude_first, _ = self.column
        places, faulty = parse_pairs(cells.table[name], longitude_first)
        order = "a longitude and a latitude" if longitude_first else "a latitude and a longitude"
        cells.reject(faulty, name, f"which is not {order}; mend it")
        return super()._coordinates([*places, *numbers], cells)

    def _reject_swapped(
        self, swapped: Bools, places: Floats, cells: TableCells, outside: str
    ) -> None:
        _reject_places(swapped, places, cells, f"{outside}, {_SWAPPED}; give {self._swap}")


@dataclass(frozen=True)
class GeometryAxes(EarthAxes):
    """Places in a column of points. The only notation is that of an altitude."""

    geometry: str

    @property
    def names(self) -> tuple[str, ...]:
        return (self.geometry, *super().names)

    def _coordinates(self, numbers: list[Floats], cells: TableCells) -> tuple[Floats, Bools]:
        (x, y), codes = decode_points(cells.table[self.geometry])
        faulty = codes != 1
        if cells.strict and faulty.any() and codes[row := int(np.argmax(faulty))] in WKB_TYPES:
            raise MlpmdsError(
                f"{cells.place(row)}: {self.geometry} is a {WKB_TYPES[codes[row]]}, where points "
                "are declared or came first; save it as a file that declares its geometry's types"
            )
        cells.reject(faulty, self.geometry, "which is not a point in WKB or WKT; mend it")
        return super()._coordinates([y, x, *numbers], cells)

    def _reject_swapped(
        self, swapped: Bools, places: Floats, cells: TableCells, outside: str
    ) -> None:
        """A geometry's CRS is seldom a guess, and a program may project the world into it."""
        most = 2 * swapped.sum() > len(swapped)
        _reject_places(swapped & most, places, cells, f"{outside}, {_SWAPPED}; swap them")


def _packed(places: Floats) -> str | None:
    """The cause, if these (2, n) numbers look like degrees as receivers log them."""
    sizes = np.abs(places[:, np.isfinite(places).all(axis=0)])
    latitude, longitude = sizes.max(axis=1, initial=0)
    # No northing in metres is over 2.1e7.
    if 2.1e7 < latitude <= 9e8 and longitude <= 18e8 and not (sizes % 1).any():
        return "which looks like an integer of 1e-7 degrees (E7), or 1e-6; divide to get degrees"
    run_together = np.median(sizes[0]) > 100 if latitude else False
    if (
        run_together
        and latitude <= 9000
        and 360 < max(latitude, longitude) <= 18000
        and (sizes % 100 < 60).all()
    ):
        return "which looks like degrees and minutes run together (NMEA's ddmm.mm); convert them"
    return None


def _reject_places(faulty: Bools, places: Floats, cells: TableCells, rule: str) -> None:
    if cells.strict and faulty.any():
        row = int(np.argmax(faulty))
        point = f"latitude {places[0, row]:g}, longitude {places[1, row]:g}"
        raise MlpmdsError(f"{cells.place(row)}: the point is at {point}, {rule}, {OR_SKIP}")
    cells.invalid[faulty] = True
