"""`plot`: the figure that suits an artifact."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.colours import as_categories, as_dates, as_numbers
from mlpmds_cli.io.columns import to_numpy
from mlpmds_cli.io.files import atomic_output, check_outputs
from mlpmds_cli.io.maps import MapFile, open_map
from mlpmds_cli.io.names import find_column
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.stages.own_model import model_of

if TYPE_CHECKING:
    from mlpmds_cli.plots.colours import Colouring

IMAGE_FORMATS = ("png", "svg", "pdf")
_MOST_NAMED = 60

Drawing = Callable[[str], Any]


@dataclass(frozen=True)
class PlotSettings:
    """What to show. `columns` are another tool's positions."""

    columns: tuple[str, ...] = ()
    color: str | None = None
    model_path: str | None = None
    distortion: bool = False
    title: str | None = None
    jobs: int | None = None


def plot(
    path: str, output: str, image_format: str | None, read: ReadOptions, settings: PlotSettings
) -> dict[str, Any]:
    """Draw an artifact into a PNG, SVG or PDF file, and say what was drawn."""
    image_format = image_format or ("png" if output == "-" else Path(output).suffix[1:].lower())
    if image_format not in IMAGE_FORMATS:
        raise MlpmdsError(f"{output} must end in .png, .svg or .pdf; or give --format")
    check_outputs([output], [path, settings.model_path])
    file = open_map(path, read, settings.columns)
    if file.kind not in _DRAWINGS:
        raise MlpmdsError(f"{file.name} is of the unknown kind {file.kind!r}; upgrade mlpmds")
    if settings.color and file.kind not in ("map", "embedding", "sample"):
        raise MlpmdsError(f"--color is for maps and samples, and {file.name} is a {file.kind}")
    if settings.model_path and file.kind not in ("map", "embedding"):
        raise MlpmdsError(f"--model is for maps, and {file.name} is a {file.kind}")
    drawing = _DRAWINGS[file.kind](file, file.options(read), settings)
    from mlpmds_cli.plots.style import label, render

    title = label(Path(file.name).name if settings.title is None else settings.title, 70)
    image = render(lambda: drawing(title), image_format)
    with atomic_output(output) as out:
        out.write(image)
    return {"kind": file.kind, "output": output, "format": image_format, "bytes": len(image)}


def _map(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    file.position_columns()
    model = model_of(file, settings.model_path, "A graticule") if settings.model_path else None
    color = _color_column(file, settings) or file.column("continent")
    names = file.column("label") or (file.column("name") if _is_short(file) else None)
    # matplotlib takes as long to load as millions of rows to read, so the two overlap.
    loading = Thread(target=importlib.import_module, args=["mlpmds_cli.plots.maps"])
    loading.start()
    try:
        table = file.read(read, list(dict.fromkeys(filter(None, (color, names)))), settings.jobs)
    finally:
        loading.join()
    from mlpmds_cli.plots.maps import MapRows, draw_map

    keep = table.usable & table.placed
    if not keep.any():
        raise MlpmdsError(f"{file.name} has {table.counts.describe()}, and none to draw")
    shown: Any = slice(None) if keep.all() else keep
    if model is not None and settings.distortion:
        from mlpmds_cli.plots.tissot import draw_distortion

        return functools.partial(draw_distortion, model, points=table.positions[:2, shown])
    colouring = _colouring(table.carried[color], color, keep) if color else None
    rows = MapRows(
        table.positions[:, shown],
        None if table.coordinates is None or read.features else table.coordinates[:2, shown],
        colouring if settings.color or (colouring and np.ptp(colouring.values)) else None,
        to_numpy(table.carried[names])[keep].tolist()
        if names and keep.sum() <= _MOST_NAMED
        else [],
    )
    return functools.partial(draw_map, rows, project=model and model.project)


def _is_short(file: MapFile) -> bool:
    """Whether names cost little to read. A file this small may have few enough rows to name."""
    return Path(file.path).is_file() and Path(file.path).stat().st_size < 1 << 20


def _sample(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.plots.maps import draw_sample

    color = _color_column(file, settings)
    read = replace(read, weight_column="weight", include_zero=True)
    table = file.read(read, [color] if color else [], settings.jobs)
    if table.coordinates is None or table.weights is None or not table.weights.any():
        raise MlpmdsError(f"{file.name} is a sample without coordinates; give --features")
    keep = table.usable
    colouring = _colouring(table.carried[color], color, keep) if color else None
    return functools.partial(
        draw_sample,
        table.coordinates[:, keep],
        table.weights[keep],
        read.features,
        colouring=colouring,
    )


def _model(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.io.models import load_model
    from mlpmds_cli.plots.tissot import draw_distortion

    return functools.partial(draw_distortion, load_model(file.path))


def _report(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.io.reports import read_report
    from mlpmds_cli.plots.report import draw_report

    return functools.partial(draw_report, *read_report(file.path))


def _cloud(file: MapFile, read: ReadOptions, settings: PlotSettings) -> Drawing:
    from mlpmds_cli.io.tables import read_table
    from mlpmds_cli.plots.cloud import draw_cloud

    table = read_table(file.path, read.encoding)

    def draw(title: str) -> Any:
        figure = draw_cloud(table, file.record)
        if settings.title is not None:
            figure.texts[0].set_text(title)
        return figure

    return draw


def _color_column(file: MapFile, settings: PlotSettings) -> str | None:
    return settings.color and find_column(settings.color, file.schema.names, file.name)


def _colouring(column: pa.ChunkedArray, name: str, keep: Bools) -> "Colouring":
    from mlpmds_cli.plots.colours import Categories, Numbers

    if (numbers := as_numbers(column)) is not None:
        return Numbers(name, numbers[keep])
    if (days := as_dates(column)) is not None:
        return Numbers(name, days[keep], dates=True)
    codes, names = as_categories(column, name)
    return Categories(name, codes[keep], names)


_DRAWINGS: dict[str, Callable[[MapFile, ReadOptions, PlotSettings], Drawing]] = {
    "map": _map,
    "embedding": _map,
    "sample": _sample,
    "model": _model,
    "report": _report,
    "cloud": _cloud,
}
