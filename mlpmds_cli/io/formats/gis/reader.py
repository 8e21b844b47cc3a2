"""A layer of a GIS file as a table: its id, its fields, and its geometry as in GeoParquet."""

import functools
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import RECORD_KEY, Record, record_of
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.io.formats.columns import to_floats
from mlpmds_cli.io.formats.gis.datasets import Dataset, mapped
from mlpmds_cli.io.formats.gis.gdal import OTHER_GEOMETRY
from mlpmds_cli.io.formats.gis.layers import Layer, find_layer
from mlpmds_cli.io.formats.parquet.geoparquet import (
    geo_metadata,
    projjson,
    with_geometry_column,
)
from mlpmds_cli.io.formats.readers import Input, Piece, Reader, SeveralLayers, sniff_format
from mlpmds_cli.io.formats.registry import GEODATABASE, GEOJSON, GEOPACKAGE
from mlpmds_cli.units import format_count

logger = logging.getLogger(__name__)

# Features in a piece. A line or polygon is tens of times the size of a point.
_POINTS, _SHAPES = 1 << 16, 1 << 13
_OFFSET = r":[\d.]+[+-][0:]*[1-9]"
_TIMES = [pa.null(), *(pa.timestamp(unit, zone) for unit in ("ms", "us") for zone in ("UTC", None))]


@dataclass(frozen=True)
class LayerReader(Reader):
    """`stored` gives each column's place in GDAL's batches."""

    place: int
    number: int
    in_json: bool
    stored: dict[str, int]

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        row, with_ids = 0, 0 in self.stored.values()
        columns = geo_metadata(self.schema).get("columns", {}).values()
        points = all(about.get("geometry_types") == ["Point"] for about in columns)
        layer, size = Layer(self.source, self.place, self.number), _POINTS if points else _SHAPES
        with layer.stream(with_ids, batch_size=size) as stream:
            for batch in stream.batches:
                load = functools.partial(self._table, batch, names)
                yield Piece(load, functools.partial(_feature, row))
                row += len(batch)
        if self.row_count not in (None, row):
            raise MlpmdsError(
                f"{input_name(self.source.path)} is damaged or cut short: {row:,} of its "
                f"{self.row_count:,} features can be read"
            )

    def _table(self, batch: pa.RecordBatch, names: Sequence[str]) -> pa.Table:
        columns = [self._column(batch.column(self.stored[name]), name) for name in names]
        return pa.Table.from_arrays(columns, names=list(names))

    def _column(self, column: pa.Array, name: str) -> pa.Array:
        file, kind = input_name(self.source.path), self.schema.field(name).type
        column = column.storage if isinstance(column, pa.ExtensionArray) else column
        try:
            column.validate(full=column.type == pa.string())
        except pa.ArrowInvalid as error:
            raise MlpmdsError(
                f"{file}: the column {name} is not text in UTF-8; for a Shapefile give its "
                "`encoding`, such as cp1252"
            ) from error
        in_json = self.in_json and kind == pa.float64()
        if in_json and (large := int(np.count_nonzero(np.abs(to_floats(column)) >= 2**53))):
            count = format_count(large, "number")
            logger.warning("%s: %s of %s over 2^53, read to 16 digits.", file, count, name)
        return pa.nulls(len(column)) if kind == pa.null() else column.cast(kind)


def _feature(first: int, index: int) -> str:
    return f"feature {first + index + 1:,}"


def open_layer(source: Input) -> LayerReader:
    layer = find_layer(source)
    # GeoJSON states neither a count nor a record, and each look at it is a pass over it.
    in_json = layer.dataset.format == GEOJSON
    info = {} if in_json else layer.info()
    saved = info.get("layer_metadata") or {}
    saved = {key: saved[key] for key in (RECORD_KEY, "geo") if key in saved and RECORD_KEY in saved}
    with layer.stream() as stream:
        about, kinds = stream.about, [_storage(field.type) for field in stream.schema]
        names = ["" if saved else _id_name(layer, about), *stream.schema.names[1:]]
    for name, kind in _time_types(layer, about).items():
        kinds[names.index(name, 1)] = kind
    geo = _saved_geo(saved, source)
    renamed = {name + OTHER_GEOMETRY: name for name in geo.get("columns", {})}
    names = [renamed.get(name, name) for name in names]
    if about["geometry_type"]:
        names[-1] = geo.get("primary_column", "geometry")
        while names[-1] in names[:-1]:
            names[-1] += "_"
    stored = {name: index for index, name in enumerate(names) if name}
    if len(stored) < sum(map(bool, names)):
        raise MlpmdsError(f"{input_name(source.path)} has two columns of one name; rename one")
    schema = pa.schema([(name, kinds[index]) for name, index in stored.items()], saved)
    if about["geometry_type"]:
        schema = with_geometry_column(schema, names[-1], _describe(about, layer))
    count = layer.dataset.records if layer.dataset.records is not None else info.get("features", -1)
    return LayerReader(
        source,
        schema,
        layer.place,
        layer.number,
        in_json,
        stored,
        row_count=count if count >= 0 else None,
    )


def _saved_geo(saved: dict[str, str], source: Input) -> dict[str, Any]:
    """What a map that was written here says of its geometry columns."""
    try:
        geo = json.loads(saved.get("geo", '{"columns": {}}'))
        return geo_metadata(pa.schema([(name, pa.binary()) for name in geo["columns"]], saved))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise MlpmdsError(f"{input_name(source.path)} has damaged metadata: {error}") from error


def read_record(path: PathLike) -> Record | None:
    """A map has one layer, so a file of several has no record."""
    try:
        reader = open_layer(Input(str(path), sniff_format(path)))
    except SeveralLayers:
        return None
    return record_of(reader.schema, path)


def _storage(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _time_types(layer: Layer, about: dict[str, Any]) -> dict[str, pa.DataType]:
    """For each field of times, the first type that holds them all. Offsets from UTC need text."""
    fields = zip(about["fields"], about["ogr_types"], strict=True)
    fitting = {name: _TIMES for name, kind in fields if kind == "OFTDateTime"}
    if fitting:
        with layer.stream(columns=list(fitting), read_geometry=False) as stream:
            for batch in stream.batches:
                for name, kinds in fitting.items():
                    fitting[name] = [kind for kind in kinds if _holds(kind, batch[name])]
    return {name: kinds[0] for name, kinds in fitting.items() if kinds}


def _holds(kind: pa.DataType, texts: pa.Array) -> bool:
    if texts.null_count == len(texts):
        return True
    import pyarrow.compute as pc

    try:
        texts[:64].cast(kind)  # a failure is slow, so find most among a few
        texts.cast(kind)
    except pa.ArrowException:
        return False
    return not kind.tz or not pc.any(pc.match_substring_regex(texts, _OFFSET)).as_py()


def _id_name(layer: Layer, about: dict[str, Any]) -> str:
    """What the file calls its features' ids. Nothing if they are row numbers, or a field too."""
    dataset, fields = layer.dataset, list(about["fields"])
    name = about["fid_column"] if dataset.format in (GEOPACKAGE, GEODATABASE) else ""
    if dataset.format == GEOJSON:
        with mapped(dataset.path) as data:
            found = Counter(each[0][-1:] for each in re.finditer(rb'"Feature"|"id"\s*:', data))
            name = "id" if re.search(rb'"id"\s*:\s*\d', data) else ""
        if "id" in fields and (hidden := min(found[b":"] - found[b'"'], found[b'"'])) > 0:
            file, count = input_name(layer.source.path), format_count(hidden, "feature")
            logger.warning("%s: the property id takes the place of the id of %s.", file, count)
    return "" if name in fields else name


def _describe(about: dict[str, Any], layer: Layer) -> dict[str, Any]:
    """The geometry's entry in a `geo` record. A layer of lines or polygons may hold multiples."""
    kind, crs = about["geometry_type"].removeprefix("Multi"), about["crs"]
    kinds = [about["geometry_type"]] if kind.startswith("Point") else [kind, f"Multi{kind}"]
    known = kind.startswith(("Point", "LineString", "Polygon"))
    described: dict[str, Any] = {"geometry_types": kinds if known else []}
    if crs is None or re.match(r'\w+\["Undefined (geographic|Cartesian) SRS', crs):
        return described | {"crs": None}
    if crs in ("EPSG:4326", "EPSG:4979", "OGC:CRS84"):
        return described | ({"crs": None} if _names_other_crs(layer.dataset) else {})
    return described | {"crs": projjson(crs, f"the CRS of {input_name(layer.source.path)}")}


def _names_other_crs(dataset: Dataset) -> bool:
    """GDAL takes GeoJSON for WGS84 if it does not know the CRS that the file names."""
    if dataset.format != GEOJSON:
        return False
    with mapped(dataset.path) as data:
        named = re.search(rb'"crs"\s*:\s*\{[^{}]*"properties"\s*:\s*\{([^}]*)', data)
        return named is not None and not re.search(rb"(?i)4326|4979|(CRS|WGS)\W?84", named[1])
