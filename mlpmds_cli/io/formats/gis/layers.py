"""Which layer of an input to read, and its stream of batches."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyogrio

from mlpmds_cli.io.files.paths import input_name
from mlpmds_cli.io.formats.gis.datasets import Dataset, datasets
from mlpmds_cli.io.formats.gis.gdal import complaints
from mlpmds_cli.io.formats.readers import Input, choose_layer
from mlpmds_cli.io.formats.registry import GEOJSON, SHAPEFILE

# GDAL shows the points of a GPX file's tracks and routes a second time, joined into lines.
_GPX_LINES = ("tracks", "routes")
# GDAL's quick Arrow reader of FlatGeobuf overwrites the geometries before a null one.
pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES"})


class Stream(NamedTuple):
    """What pyogrio says of a layer, and its batches: the id, the fields and then any geometry."""

    about: dict[str, Any]
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]


class Layer(NamedTuple):
    """The layer `number` of the dataset `place` in an input."""

    source: Input
    place: int
    number: int

    @property
    def dataset(self) -> Dataset:
        return datasets(self.source)[self.place]

    def info(self, counted: bool = False) -> dict[str, Any]:
        with _guarded(self.source):
            return pyogrio.read_info(self.dataset.address, self.number, force_feature_count=counted)

    @contextmanager
    def stream(self, with_ids: bool = False, **options: Any) -> Iterator[Stream]:
        """Times come as text, with their zones. Only `with_ids` is it of note if ids repeat."""
        if self.dataset.format == GEOJSON:
            options["DATE_AS_STRING"] = "YES"  # JSON has no dates, and GDAL would respell the text
        if self.dataset.format == SHAPEFILE:
            options["encoding"] = self.source.encoding
        options |= {"use_pyarrow": True, "datetime_as_string": True, "return_fids": True}
        harmless = () if with_ids else ("Several features with id",)

        def next_batch() -> pa.RecordBatch | None:
            with _guarded(self.source, *harmless):
                return next(reader, None)

        with ExitStack() as stack:
            with _guarded(self.source, *harmless):
                opened = pyogrio.open_arrow(self.dataset.address, self.number, **options)
                about, reader = stack.enter_context(opened)
            yield Stream(about, reader.schema, _until_none(next_batch))


def _until_none(next_batch: Any) -> Iterator[pa.RecordBatch]:
    while (batch := next_batch()) is not None:
        yield batch


def _guarded(source: Input, *harmless: str) -> Any:
    name = input_name(source.path)
    return complaints(name, f"{name} is damaged, cut short or not {source.format.label}", *harmless)


def find_layer(source: Input) -> Layer:
    """The layer that was asked for, or the only one that has geometry and features."""
    layers, plausible, found = {}, [], datasets(source)
    for place, dataset in enumerate(found):
        with _guarded(source):
            # To list the one layer of GeoJSON, GDAL would parse it all.
            single = dataset.format == GEOJSON
            listed = [("data", "Unknown")] if single else pyogrio.list_layers(dataset.address)
        for number, (name, geometry) in enumerate(listed):
            label = dataset.name if re.fullmatch(r"data\d*", name) and len(listed) == 1 else name
            label = f"{dataset.name}/{label}" if len(found) > 1 and label != dataset.name else label
            while label in layers:
                label += "_"
            layers[label] = Layer(source, place, number)
            if geometry and not (dataset.format.name == "gpx" and name in _GPX_LINES):
                plausible.append(label)
    plausible = plausible or list(layers)
    if len(plausible) > 1 and not source.layer:
        filled = [name for name in plausible if layers[name].info(counted=True)["features"]]
        plausible = filled or plausible[:1]
    return layers[choose_layer(source, list(layers), plausible)]
