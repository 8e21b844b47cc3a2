"""Keypoints of one view in text that has no column of ids: DeepLabCut's CSV, and bare x,y rows."""

import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import text_column
from mlpmds_cli.io.formats.readers import Input
from mlpmds_cli.io.formats.text.dialect import Row, is_comment, numeric_cells
from mlpmds_cli.io.formats.text.reader import TextReader, open_text
from mlpmds_cli.io.multiview.id_tables import IdTable, axis_columns, read_id_table
from mlpmds_cli.units import format_count

log = logging.getLogger(__name__)

_ROWS_JUDGED = 8


class Tracked(NamedTuple):
    """(q, n) keypoints, NaN where hidden, and their ids, if they have more than their order."""

    image: Floats
    ids: list[str] | None


def read_tracked(
    path: str, view_dim: int, min_likelihood: float, encoding: str | None
) -> Tracked | None:
    """The keypoints of a text file, or None if it is of neither kind."""
    file = open_text(Input(path, encoding=encoding), header=False)
    head = [row.cells for row in itertools.islice(_rows(file), _ROWS_JUDGED)]
    levels = [cells[0].strip() for cells in head]
    if levels[:1] == ["scorer"] and "coords" in levels:
        return _read_deeplabcut(path, head[: levels.index("coords") + 1], min_likelihood, encoding)
    # A labelled matrix of this width would have no more rows than columns.
    if view_dim > 1 and len(head) > view_dim and {len(cells) for cells in head} == {view_dim}:
        named = len(axis_columns(head[0], "uvw", "xyz")) == view_dim
        if named or any(numeric_cells(head[0])) or not set("".join(head[0]).lower()) - set("na "):
            return _read_bare(file, view_dim, named)
    return None


def _rows(file: TextReader) -> Iterator[Row]:
    """Rows from the top, with those of blank cells. `np.savetxt` puts spaces between the cells."""
    file = replace(file, dialect=replace(file.dialect, skipped=0))
    for row in (row for block in file.blocks() for row in file.rows(block)):
        cells = row.cells[0].split() if len(row.cells) == 1 else row.cells
        if cells and not is_comment(row.cells):
            yield row._replace(cells=cells)


def _read_bare(file: TextReader, view_dim: int, named: bool) -> Tracked:
    rows = list(_rows(file))[named:]
    if odd := next((row for row in rows if len(row.cells) != view_dim), None):
        raise MlpmdsError(
            f"{file.name}, line {odd.line:,} has {format_count(len(odd.cells), 'cell')}; each "
            f"keypoint needs {view_dim}"
        )
    columns = zip(*(row.cells for row in rows), strict=True)
    table = pa.table({f"column {at}": text_column(each) for at, each in enumerate(columns, 1)})
    numbers = IdTable(file.name, table, file.decimal_comma)
    return Tracked(numbers.numbers(numbers.names, blank_rows=True), None)


def _read_deeplabcut(
    path: str, header: list[list[str]], min_likelihood: float, encoding: str | None
) -> Tracked:
    """A row is a frame. The header's rows are the scorer, any individual, body part and coords."""
    table = read_id_table(path, encoding, lambda names: names[:1] == ["coords"])
    parts: dict[str, dict[str, str]] = {}
    for column, _, *part, coordinate in zip(table.names, *header, strict=False):
        if coordinate in ("x", "y", "z", "likelihood"):
            parts.setdefault(":".join(part), {})[coordinate] = column
    if not parts or any({*each} - {"likelihood"} != {"x", "y"} for each in parts.values()):
        raise MlpmdsError(f"{table.file}: each body part needs an x and a y, and no z")
    # Labelled data name each frame's image, in a folder of the camera's own.
    index = next(at for at, coordinate in enumerate(header[-1]) if coordinate == "x") - 1
    names, codes = table.ids(table.names[index])
    frames = [re.split(r"[/\\]", names[code])[-1] for code in codes.tolist()]
    images, unlikely = [], 0
    for columns in parts.values():
        images.append(table.numbers([columns["x"], columns["y"]], blank_rows=True))
        if "likelihood" in columns:
            low = table.numbers([columns["likelihood"]], blank_rows=True)[0] < min_likelihood
            images[-1][:, low], unlikely = np.nan, unlikely + int(low.sum())
    if unlikely:
        hidden = format_count(unlikely, "keypoint")
        log.info("%s: %s hidden by `min_likelihood=%g`", table.file, hidden, min_likelihood)
    ids = [f"{frame}:{part}" for frame in frames for part in parts]
    return Tracked(np.stack(images, axis=2).reshape(2, -1), ids)
