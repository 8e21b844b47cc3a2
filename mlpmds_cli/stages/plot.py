"""`plot`: the figure that suits an artifact."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, MapTable, end_to_end, open_map
from mlpmds_cli.io.artifacts.samples import WEIGHT
from mlpmds_cli.io.artifacts.shape_maps import ShapeMapFile, with_shapes
from mlpmds_cli.io.files.paths import extension
from mlpmds_cli.io.files.streams import atomic_output, check_outputs
from mlpmds_cli.io.points.names import find_column
from mlpmds_cli.io.points.source import open_points
from mlpmds_cli.quality.truth import could_be_metres
from mlpmds_cli.settings import EDGE_TOLERANCE, DistanceOptions, ReadOptions
from mlpmds_cli.stages.runtime.map_reader import MapReader

if TYPE_CHECKING:
    from mlpmds_cli.plots.colours import Colouring, Convert
    from mlpmds_cli.plots.maps import MapRows

IMAGE_FORMATS = ("png", "svg", "pdf")
_MOST_NAMED = 60

# From a title, and for a picture of the Earth any `overlays`, to a figure.
Drawing = Callable[..., Any]


@dataclass(frozen=True)
class PlotSettings:
    """What to show. `columns` are another tool's positions."""

    columns: tuple[str, ...] = ()
    color: str | None = None
    model_path: str | None = None
    distortion: bool = False
    title: str | None = None
    jobs: int | None = None
    measured: DistanceOptions = field(default_factory=DistanceOptions)
    overlays: tuple[str, ...] = ()
    overlay_layer: str | None = None


class Plotted(NamedTuple):
    kind: str
    output: str
    format: str
    bytes: int


def plot(
    path: str, output: str, image_format: str | None, read: ReadOptions, settings: PlotSettings
) -> Plotted:
    """Draw an artifact into a PNG, SVG or PDF file, and say what was drawn."""
    image_format = image_format or ("png" if output == "-" else extension(output)[1:])
    if image_format not in IMAGE_FORMATS:
        raise MlpmdsError(f"{output} must end in .png, .svg or .pdf; or give `format`")
    check_outputs(
        [output], [path, settings.model_path, settings.measured.distances, *settings.overlays]
    )
    file = with_shapes(open_map(path, read, settings.columns), settings.model_path)
    if file.kind not in _DRAWINGS:
        raise MlpmdsError(f"{file.name} is of the unknown kind {file.kind!r}; upgrade mlpmds")
    if settings.color and file.kind not in ("map", "embedding", "sample"):
        raise MlpmdsError(f"`color` is for maps and samples, and {file.name} is a {file.kind}")
    if settings.model_path and file.kind not in ("map", "embedding"):
        raise MlpmdsError(f"`model` is for maps, and {file.name} is a {file.kind}")
    draw = _measured if settings.measured.distances else _DRAWINGS[file.kind]
    read = file.options(read)
    if settings.overlays and (read.features or draw not in (_map, _sample, _model)):
        raise MlpmdsError(f"`overlay` is for pictures of the Earth, and {file.name} gives none")
    drawing = draw(file, read, settings)
    if settings.overlays:
        overlays = [_overlay(each, settings.overlay_layer) for each in settings.overlays]
        drawing = functools.partial(drawing, overlays=overlays)
    from mlpmds_cli.plots.style import label, render

    title = label(Path(file.name).name if settings.title is None else settings.title, 70)
    image = render(lambda: drawing(title), image_format)
    with atomic_output(output) as out:
        out.write(image)
    return Plotted(file.kind, output, image_format, len(image))


def _overlay(path: str, layer: str | None) -> Any:
    from mlpmds_cli.plots.shapes import as_overlay
    from mlpmds_cli.shapes.degrees import in_degrees

    try:
        batches = open_points(path, ReadOptions(layer=layer)).batches(None)
        found = [
            in_degrees(end.geometry(), EDGE_TOLERANCE) for each in batches for end in each.ends
        ]
    except MlpmdsError as error:  # the options that it names are for the artifact
        message = str(error).replace("`layer", "`overlay_layer")
        raise MlpmdsError(message.replace("give `crs`", "save it with its CRS")) from error
    return as_overlay(np.concatenate([np.empty(0, object), *found]))


def _shapes(file: ShapeMapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    import shapely

    from mlpmds_cli.plots.colours import colour_by
    from mlpmds_cli.plots.maps import draw_map
    from mlpmds_cli.plots.shapes import ShapeRows, as_overlay, some_vertices

    model, color = file.model(), _color_column(file, settings) or file.column("continent")
    names = file.column("label") or file.column("name")
    geometries, carried, _ = file.shapes(read, sorted(filter(None, {color, names})), settings.jobs)
    shown = shapely.get_num_coordinates(geometries) > 0
    if model is not None and settings.distortion:
        from mlpmds_cli.plots.tissot import draw_distortion
        from mlpmds_cli.shapes.mapping import from_map

        outlines = as_overlay(from_map(geometries, model.projection)[0])
        return lambda title, overlays=(): draw_distortion(model, title, None, [outlines, *overlays])
    positions = some_vertices(geometries)
    places = model.projection.inverse(positions)[0] if model else None
    rows: MapRows = ShapeRows(positions, places, geometries=geometries[shown])
    rows = _coloured(rows, colour_by(carried, color, shown) if color else None, settings)
    rows = replace(rows, names=_names(carried, shown, names))
    return functools.partial(draw_map, rows, project=model.project if model else None)


def _coloured(rows: "MapRows", colouring: "Colouring | None", settings: PlotSettings) -> "MapRows":
    """The rows with their colours, unless a default one is the same for all."""
    wanted = colouring and (settings.color or colouring.varies)
    return replace(rows, colouring=colouring) if wanted else rows


def _names(carried: pa.Table, shown: Bools, column: str | None) -> list[str] | None:
    if not column or len(shown) > _MOST_NAMED:
        return None
    return [str(text or "") for text in np.array(carried[column].to_pylist(), dtype=object)[shown]]


def _map(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    if isinstance(file, ShapeMapFile):
        return _shapes(file, read, settings)
    file.position_columns()  # refuses what is no map before any other complaint
    model = file.own_model(settings.model_path, "A graticule") if settings.model_path else None
    distortion = model is not None and settings.distortion
    color = None if distortion else _color_column(file, settings) or file.column("continent")
    reader = MapReader(file, read, [color], settings.jobs)
    rows, colouring = _survey(reader, color)
    if model is not None and distortion:
        from mlpmds_cli.plots.tissot import draw_distortion

        return functools.partial(draw_distortion, model, points=rows)
    from mlpmds_cli.plots.maps import draw_map

    rows = _coloured(replace(rows, places=_places(reader, rows)), colouring, settings)
    names = file.column("label") or (file.column("name") if _is_short(file) else None)
    if names and reader.counts.rows <= _MOST_NAMED:
        table = end_to_end(list(MapReader(file, read, [names], settings.jobs).tables()))
        rows = replace(rows, names=_names(table.carried, table.shown, names))
    return functools.partial(draw_map, rows, project=model.project if model else None)


def _survey(reader: MapReader, color: str | None) -> tuple["MapRows", "Colouring | None"]:
    from mlpmds_cli.plots.colours import colour_column
    from mlpmds_cli.plots.maps import survey
    from mlpmds_cli.plots.points import Dots

    def dots(convert: "Convert | None") -> Iterator[Dots]:
        for table in _tables_to_draw(reader):
            positions = table.of_shown(table.positions)
            known = table.coordinates is not None
            places = table.of_shown(table.coordinates)[:2] if known else positions[:0]
            values = convert(table.carried[color], table.shown) if convert else positions[0]
            yield Dots(positions, places, values)

    if color is None:
        return survey(lambda: dots(None))[0], None
    return colour_column(color, lambda convert: survey(lambda: dots(convert)))


def _places(reader: MapReader, rows: "MapRows") -> Floats | None:
    """The rows' degrees, if the map is in metres, as a scale bar would say."""
    if rows.places is None or reader.read.features or reader.file.in_metres is False:
        return None
    metres = reader.file.in_metres or could_be_metres(rows.places, rows.positions)
    return rows.places if metres else None


def _tables_to_draw(reader: MapReader) -> Iterator[MapTable]:
    shown = False
    for table in reader.tables():
        shown |= bool(table.shown.any())
        yield table
    if not shown:
        raise MlpmdsError(f"{reader.file.name} has {reader.counts.describe()}, and none to draw")


def _is_short(file: MapFile) -> bool:
    """Whether names cost little to read. A file this small may have few enough rows to name."""
    return Path(file.path).is_file() and Path(file.path).stat().st_size < 1 << 20


def _measured(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.plots.shepard import draw_measured
    from mlpmds_cli.stages.evaluate.measured import read_measured

    items, _ = read_measured(file, read, settings.measured, settings.jobs)
    return functools.partial(draw_measured, items)


def _sample(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    color = _color_column(file, settings)
    read = replace(read, weight_column=WEIGHT, include_zero=True)
    table = end_to_end(list(_tables_to_draw(MapReader(file, read, [color], settings.jobs))))
    if table.coordinates is None:
        raise MlpmdsError(f"{file.name} has no latitude and longitude; give its `features`")
    from mlpmds_cli.plots.colours import colour_by
    from mlpmds_cli.plots.maps import draw_sample

    points = table.of_shown(table.coordinates), table.of_shown(table.weights)
    colouring = colour_by(table.carried, color, table.shown) if color else None
    return functools.partial(draw_sample, *points, read.features, colouring=colouring)


def _model(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.io.artifacts.models import load_model
    from mlpmds_cli.plots.rivalry import draw_rivalry
    from mlpmds_cli.plots.tissot import draw_distortion

    model = load_model(file.path)
    return functools.partial(draw_rivalry if "rival" in model.facts else draw_distortion, model)


def _report(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.io.artifacts.reports import read_report
    from mlpmds_cli.plots.report import draw_report

    return functools.partial(draw_report, read_report(file.path))


def _cloud(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.io.multiview.clouds import read_cloud
    from mlpmds_cli.plots.cloud import draw_cloud

    if (record := file.record) is None:
        raise MlpmdsError("this cloud holds no projections to draw; write it as Parquet")
    cloud = read_cloud(file.path)
    return lambda title: draw_cloud(cloud, record, None if settings.title is None else title)


def _color_column(file: MapFile, settings: PlotSettings) -> str | None:
    return settings.color and find_column(settings.color, file.schema.names, file.name)


_DRAWINGS: dict[str, Callable[[MapFile, ReadOptions, PlotSettings], Drawing]] = {
    "map": _map,
    "embedding": _map,
    "sample": _sample,
    "model": _model,
    "report": _report,
    "cloud": _cloud,
}
