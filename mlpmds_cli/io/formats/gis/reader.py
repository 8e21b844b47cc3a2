"""A layer of a GIS file as a table: its id, its fields, and its geometry as in GeoParquet."""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyogrio

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.paths import input_name
from mlpmds_cli.io.formats.gis.datasets import Dataset, datasets, mapped
from mlpmds_cli.io.formats.gis.gdal import complaints
from mlpmds_cli.io.formats.parquet.geoparquet import projjson, with_geometry_column
from mlpmds_cli.io.formats.readers import Input, Piece, Reader, choose_layer
from mlpmds_cli.io.formats.registry import GEODATABASE, GEOJSON, GEOPACKAGE, SHAPEFILE

_BATCH_ROWS = 1 << 16
# GDAL shows the points of a GPX file's tracks and routes a second time, joined into lines.
_GPX_LINES = ("tracks", "routes")


class Layer(NamedTuple):
    """The layer `name` of an input's dataset number `dataset`."""

    dataset: int
    name: str


def _guarded(source: Input) -> Any:
    name = input_name(source.path)
    return complaints(name, f"{name} is damaged, cut short or not {source.format.label}")


@contextmanager
def _stream(source: Input, layer: Layer, **options: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    """What pyogrio says of a layer, and its batches. Times come as text, with their zones."""
    if source.format == GEOJSON:
        options["DATE_AS_STRING"] = "YES"  # JSON has no dates, and GDAL would respell the text
    if source.format == SHAPEFILE:
        options["encoding"] = source.encoding
    with ExitStack() as stack:
        with _guarded(source):
            opened = pyogrio.open_arrow(
                datasets(source)[layer.dataset].address,
                layer=layer.name,
                batch_size=_BATCH_ROWS,
                use_pyarrow=True,
                datetime_as_string=True,
                return_fids=True,
                **options,
            )
            about, batches = stack.enter_context(opened)
        yield about, batches


@dataclass(frozen=True)
class LayerReader(Reader):
    """`stored` gives each column's place in GDAL's batches, which begin with the feature's id."""

    layer: Layer
    stored: dict[str, int]

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        row = 0
        with _stream(self.source, self.layer) as (_, batches):
            while True:
                with _guarded(self.source):
                    batch = next(batches, None)
                if batch is None:
                    break
                yield Piece(
                    functools.partial(self._table, batch, names),
                    lambda index, first=row: f"feature {first + index + 1:,}",  # type: ignore[misc]
                )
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
        if isinstance(column, pa.ExtensionArray):
            column = column.storage
        try:
            column.validate(full=column.type == pa.string())
        except pa.ArrowInvalid as error:
            raise MlpmdsError(
                f"{input_name(self.source.path)}: the column {name} is not text in UTF-8; for a "
                "Shapefile give its `encoding`, such as cp1252"
            ) from error
        kind = self.schema.field(name).type
        return column if column.type == kind else column.cast(kind)


def open_layer(source: Input) -> LayerReader:
    with _guarded(source):
        layer = _choose(source)
        dataset = datasets(source)[layer.dataset]
        count = dataset.records or _count(dataset, layer)
    with _stream(source, layer) as (about, batches):
        fields = [_plain(field) for field in batches.schema]
    names = [field.name for field in fields]
    names[0] = _id_name(dataset, about)
    if about["geometry_type"]:
        names[-1] = "geometry"
    stored: dict[str, int] = {}
    # The user's own fields keep their names, should one be taken.
    for index in sorted(range(len(names)), key=lambda index: names[index] not in about["fields"]):
        while names[index] in stored:
            names[index] += "_"
        stored[names[index]] = index
    stored.pop("", None)
    schema = pa.schema(f.with_name(name) for f, name in zip(fields, names, strict=True) if name)
    if about["geometry_type"]:
        schema = with_geometry_column(schema, names[-1], _describe(about, source))
    return LayerReader(source, schema, layer, stored, row_count=count)


def _choose(source: Input) -> Layer:
    """The layer that was asked for, or the only one that has geometry and features."""
    layers, plausible, found = {}, [], datasets(source)
    for index, dataset in enumerate(found):
        listed = pyogrio.list_layers(dataset.address)
        for name, geometry in listed:
            label = dataset.name if re.fullmatch(r"data\d*", name) and len(listed) == 1 else name
            label = f"{dataset.name}/{label}" if len(found) > 1 and label != dataset.name else label
            layers[label] = Layer(index, name)
            if geometry and not (source.format.name == "gpx" and name in _GPX_LINES):
                plausible.append(label)
    plausible = plausible or list(layers)
    if len(plausible) > 1 and not source.layer:
        filled = [n for n in plausible if _count(found[layers[n].dataset], layers[n], force=True)]
        plausible = filled or plausible[:1]
    return layers[choose_layer(source, list(layers), plausible)]


def _count(dataset: Dataset, layer: Layer, force: bool = False) -> int | None:
    """The number of features, if the file states it."""
    if dataset.format == GEOJSON and not force:
        return None
    count = pyogrio.read_info(dataset.address, layer.name, force_feature_count=force)["features"]
    return count if count >= 0 else None


def _plain(field: pa.Field) -> pa.Field:
    kind = field.type.storage_type if isinstance(field.type, pa.BaseExtensionType) else field.type
    return pa.field(field.name, kind)


def _id_name(dataset: Dataset, about: dict[str, Any]) -> str:
    """What the file calls its features' ids. Nothing if they are row numbers, or a field too."""
    name = about["fid_column"] if dataset.format in (GEOPACKAGE, GEODATABASE) else ""
    if dataset.format == GEOJSON:
        with mapped(dataset.path) as data:
            name = "id" if re.search(rb'"id"\s*:\s*\d', data) else ""
    return "" if name in about["fields"] else name


def _describe(about: dict[str, Any], source: Input) -> dict[str, Any]:
    """The geometry's entry in a `geo` record. A layer of lines or polygons may hold multiples."""
    kind, crs = about["geometry_type"].removeprefix("Multi"), about["crs"]
    kinds = [about["geometry_type"]] if kind.startswith("Point") else [kind, f"Multi{kind}"]
    known = kind.startswith(("Point", "LineString", "Polygon"))
    described: dict[str, Any] = {"geometry_types": kinds if known else []}
    if crs is None or re.match(r'\w+\["Undefined (geographic|Cartesian) SRS', crs):
        return described | {"crs": None}
    if crs in ("EPSG:4326", "EPSG:4979", "OGC:CRS84"):
        return described
    return described | {"crs": projjson(crs, f"the CRS of {input_name(source.path)}")}
