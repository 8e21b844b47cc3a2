"""The writer of GeoPackage and FlatGeobuf: one layer, with the primary geometry and its CRS."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import RECORD_KEY
from mlpmds_cli.io.formats.columns import Column, is_valid, to_arrow, to_numpy, whole
from mlpmds_cli.io.formats.flat import ChangedCells, flatten
from mlpmds_cli.io.formats.gis.gdal import OTHER_GEOMETRY, complaints
from mlpmds_cli.io.formats.parquet.geoparquet import WKB_TYPES, decode_points, geo_metadata
from mlpmds_cli.io.formats.registry import GEOPACKAGE
from mlpmds_cli.io.formats.writers import Writer
from mlpmds_cli.progress import progress

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEARS_1_TO_9999 = -62_135_596_800, 253_402_300_800  # seconds since 1970
_BATCH_ROWS = 16_384
_TO_MULTIPLE = 3  # from a type's code in WKB to that of several such


class LayerWriter(Writer):
    """GDAL pulls all rows in one call, and wants their geometry's type first: so they are spooled.

    A layer has one geometry. Any other stays as bytes, and the `geo` record says what it is.
    """

    def start(self) -> None:
        self.geo = geo_metadata(self.schema)
        self.geometry = self.geo.get("primary_column")
        others = self.geo.get("columns", {}).keys() - {self.geometry}
        self.names = [name + OTHER_GEOMETRY * (name in others) for name in self.schema.names]
        self._check_names()
        self.codes: set[int] = set()
        self.rows = 0
        self.spool = str(Path(self.file).with_name("rows.arrows"))
        empty = pa.Table.from_batches([], self.schema)
        self.spooler = pa.ipc.new_stream(self.spool, self.encode(empty)[0].schema)

    def _check_names(self) -> None:
        counts = Counter(name.encode().lower() for name in self.names)
        if alike := [name for name in self.names if counts[name.encode().lower()] > 1]:
            raise MlpmdsError(
                f"{self.format.label} cannot tell the columns {' and '.join(alike)} apart; rename "
                "one, give `prefix`, or write GeoParquet"
            )
        if self.format != GEOPACKAGE and "OGC_FID" in self.names:
            raise MlpmdsError(f"{self.format.label} would lose OGC_FID; rename it, or write .gpkg")

    def encode(self, table: pa.Table) -> tuple[pa.Table, int, set[int]]:
        """The cells as GDAL takes them, how many of them change, and the geometry's type codes."""
        columns, changed = zip(*map(self._cells, table.columns, self.schema), strict=True)
        table, codes = pa.Table.from_arrays(columns, names=self.names), set()
        if self.geometry:
            shapes = whole(table[self.geometry])
            codes = {*np.flatnonzero(np.bincount(decode_points(shapes)[1][is_valid(shapes)]))}
        return table, sum(changed), codes

    def _cells(self, column: Column, field: pa.Field) -> tuple[pa.Array, int]:
        """What has no type of field becomes text, with all its digits."""
        array = whole(column)
        kind, in_sqlite = array.type, self.format == GEOPACKAGE
        if kind in (pa.binary(), pa.large_binary()):
            return array.cast(pa.binary()), 0
        if pa.types.is_timestamp(kind):
            return _in_milliseconds(array)
        if pa.types.is_floating(kind):  # SQLite stores NaN as null
            array = array.cast(pa.float32()) if kind == pa.float16() else array
            return array, in_sqlite * int(np.count_nonzero(np.isnan(to_numpy(array, fill=0))))
        whole_number = pa.types.is_integer(kind) and kind != pa.uint64()
        if whole_number or kind == pa.bool_() or (kind == pa.date32() and in_sqlite):
            return array, 0
        texts = flatten(column, field).cast(pa.string())
        data = texts.buffers()[2]
        if data is None or np.frombuffer(data, np.uint8).all():
            return texts, 0
        changed = np.count_nonzero(to_numpy(pc.match_substring(texts, "\0")))
        return pc.replace_substring(texts, "\0", "\N{REPLACEMENT CHARACTER}"), int(changed)

    def append(self, piece: tuple[pa.Table, int, set[int]]) -> None:
        table, changed, codes = piece
        self.spooler.write_table(table, _BATCH_ROWS)
        self.rows += len(table)
        self.changed += ChangedCells(cells_changed=changed)
        self.codes |= codes

    def finish(self) -> None:
        self.spooler.close()
        target = Path(self.file)
        # GDAL reads meaning into some paths, and GeoPackage keeps some names for itself.
        path = target.with_name(f"data{target.suffix}")
        kept = target.stem.lower().startswith(("gpkg", "sqlite_", "rtree_", "-"))
        stored = {
            key.decode(): text.decode()
            for key, text in (self.schema.metadata or {}).items()
            if key.decode(errors="replace") in (RECORD_KEY, "geo")
        }
        with (
            complaints(target.name, f"cannot write {target.name}"),
            pa.OSFile(self.spool) as spool,
        ):
            rows, layer = pa.ipc.open_stream(spool), "map" if kept else target.stem
            options = self._geometry_options() if self.geometry else {}
            mixed = len(self.codes) > 1 and options["geometry_type"] != "Unknown"
            batches = map(self._as_multiples, rows) if mixed else rows
            options |= self._format_options()
            with _interruptible(rows.schema, batches, self.rows) as stream:
                pyogrio.write_arrow(stream, path, layer, layer_metadata=stored, **options)
        Path(self.spool).unlink()
        path.replace(target)

    def _geometry_options(self) -> dict[str, Any]:
        """Programs want one type in a layer, so polygons among multipolygons become such."""
        import pyproj

        about, last = self.geo["columns"][self.geometry], max(self.codes, default=1)
        uniform = self.codes <= {last, last - _TO_MULTIPLE * (last < 7)}
        crs = about.get("crs", "EPSG:4326")
        return {
            "geometry_name": self.geometry,
            "geometry_type": WKB_TYPES.get(last, "Point") if uniform else "Unknown",
            "crs": crs and pyproj.CRS(json.dumps(crs) if isinstance(crs, dict) else crs).to_wkt(),
        }

    def _as_multiples(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """In WKB a multiple of one is a byte order, a type code and a count, and then that one."""
        shapes, code = batch[self.geometry], int(max(self.codes))
        head = b"\1" + code.to_bytes(4, "little") + (1).to_bytes(4, "little")
        single = to_arrow(decode_points(shapes)[1] != code)
        shapes = pc.if_else(single, pc.binary_replace_slice(shapes, 0, 0, head), shapes)
        return batch.set_column(self.names.index(self.geometry), self.geometry, shapes)

    def _format_options(self) -> dict[str, Any]:
        if self.format != GEOPACKAGE:  # an index would sort the rows
            return {"driver": "FlatGeobuf", "layer_options": {"SPATIAL_INDEX": "NO"}}
        # A column of the input need not be unique or in order, so it is never the key.
        key = "fid"
        while key in map(str.lower, self.names):
            key += "_"
        return {
            "driver": "GPKG",
            "layer_options": {"FID": key, "GEOMETRY_NAME": self.geometry},
            "dataset_options": {"CRS_WKT_EXTENSION": "YES"},  # WKT1 cannot hold every CRS
        }


@contextmanager
def _interruptible(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], rows: int
) -> Iterator[pa.RecordBatchReader]:
    """A stream that shows progress and heeds signals. GDAL holds the GIL but while it pulls one."""
    interrupts: list[KeyboardInterrupt] = []

    def pulled() -> Iterator[pa.RecordBatch]:
        try:
            for batch in batches:
                yield batch
                advance(len(batch))
            stack.enter_context(progress("Writing the spatial index"))
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    with progress("Writing", rows) as advance, ExitStack() as stack:
        try:
            yield pa.RecordBatchReader.from_batches(schema, pulled())
        finally:
            if interrupts:  # GDAL has made an error of its own of it
                raise interrupts[0]


def _in_milliseconds(times: pa.Array) -> tuple[pa.Array, int]:
    """Times as GDAL holds them, in UTC if they have a zone, and how many of them that changes."""
    ticks, rate = to_numpy(times.view(pa.int64()), fill=0), _TICKS_A_SECOND[times.type.unit]
    seconds, part = np.divmod(ticks, rate)
    held = (seconds >= _YEARS_1_TO_9999[0]) & (seconds < _YEARS_1_TO_9999[1])
    milliseconds, rest = np.divmod(part * 1000, rate)
    array = to_arrow(np.where(held, seconds, 0) * 1000 + milliseconds, is_valid(times) & held)
    kind = pa.timestamp("ms", times.type.tz and "UTC")
    return array.view(kind), int(np.count_nonzero(~held | (rest > 0)))
