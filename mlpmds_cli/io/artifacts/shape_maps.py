"""Read a map of lines and polygons: as its geometry, or as weighted points all over that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, MapPass, MapTable, joined_tables
from mlpmds_cli.io.artifacts.models import MODEL_FILE, unpacked_model
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.points.axes import MAP_GEOMETRY, geometry_column
from mlpmds_cli.io.points.batches import PointBatch, RowCounts
from mlpmds_cli.io.points.source import open_files
from mlpmds_cli.model.model import Model
from mlpmds_cli.settings import ReadOptions

if TYPE_CHECKING:
    from mlpmds_cli.shapes.paths import Geometries


class MapShapes(NamedTuple):
    """The rows that pass the filter: their geometry on the map, or None, and some columns."""

    geometries: "Geometries"
    carried: pa.Table
    counts: RowCounts


@dataclass(frozen=True)
class ShapeMapFile(MapFile):
    """A map with geometry in place of positions. Its model is at `model_path`, or in its record."""

    model_path: str | None = None

    def model(self) -> Model | None:
        if self.model_path:
            return self.own_model(self.model_path, "A map of shapes")
        packed = self.detail(MODEL_FILE)
        return unpacked_model(packed, self.name) if packed else None

    @property
    def in_metres(self) -> bool:
        return True

    def position_columns(self) -> tuple[str, ...]:
        return (str(self.added_column(MAP_GEOMETRY)),)

    def has_coordinates(self, read: ReadOptions) -> bool:
        return True

    def shapes(self, read: ReadOptions, carry: Sequence[str], jobs: int | None) -> MapShapes:
        batches = self._batches(self._on_map(read), carry, jobs)
        return MapShapes(
            np.concatenate([batch.shapes.geometries for batch in batches if batch.shapes]),
            joined_tables([batch.table for batch in batches]),
            sum((batch.counts for batch in batches), RowCounts()),
        )

    def scan(self, read: ReadOptions, carry: Sequence[str], jobs: int | None) -> MapPass:
        """Points that count by area and length, each with the columns of its row."""
        from mlpmds_cli.shapes.edges import Shapes
        from mlpmds_cli.shapes.mapping import from_map
        from mlpmds_cli.shapes.spreading import spread

        if (model := self.model()) is None:
            raise MlpmdsError(
                f"{self.name} has lines or polygons and no record of their model; give `model`"
            )
        on_earth = geometry_column(self.schema) is not None
        batches = self._batches(read if on_earth else self._on_map(read), carry, jobs)
        found, first = [], 0
        for batch in batches:
            rows, shapes = np.flatnonzero(batch.usable), batch.geometry()
            if not on_earth:
                shapes = Shapes(from_map(shapes.geometries, model.projection)[0])
            each = spread(shapes.take(rows), None if batch.weights is None else batch.weights[rows])
            found.append(each._replace(rows=first + rows[each.rows]))
            first += len(batch.usable)
        places, weights, rows = map(np.hstack, zip(*found, strict=True))
        places, weights, rows = places[:, weights > 0], weights[weights > 0], rows[weights > 0]
        positions, inside = model.project(places)
        carried = joined_tables([batch.table for batch in batches]).take(to_arrow(rows))
        if (flags := self.added_column("in_domain")) in carry:
            carried = carried.set_column(carry.index(flags), flags, to_arrow(inside))
        counts = sum((batch.counts for batch in batches), RowCounts())
        axes = (geometry_column(self.schema) or self.position_columns()[0],)
        usable = np.ones(len(rows), bool)
        table = MapTable(positions, places, weights, usable, carried, counts, axes, rows + 1)
        return MapPass(iter([table]), None)

    def _on_map(self, read: ReadOptions) -> ReadOptions:
        unnamed = replace(read, lat_column=None, lon_column=None, crs=None)
        return replace(unnamed, features=self.position_columns())

    def _batches(
        self, read: ReadOptions, carry: Sequence[str], jobs: int | None
    ) -> list[PointBatch]:
        source = open_files(self.files, read)
        batches = list(source.batches(pa.schema(map(source.schema.field, carry)), jobs))
        if not any(batch.usable.any() for batch in batches):
            raise MlpmdsError(
                f"{self.name} has no shapes" + " that pass `where`" * bool(read.where)
            )
        return batches


def with_shapes(file: MapFile, model_path: str | None = None) -> MapFile:
    """The file, as a map of shapes if it is one."""
    if file.columns or file.added_column("map_x") or not file.added_column(MAP_GEOMETRY):
        return file
    return ShapeMapFile(file.path, file.files, file.records, file.schema, (), model_path=model_path)
