"""The input of `mpse`: a table of keypoints, or one file a view with keypoints or distances."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.listing import list_inputs
from mlpmds_cli.io.files.paths import without_query
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import to_arrow, to_table
from mlpmds_cli.io.formats.numbers import FALSE, holds_numbers, matches, parse_numbers
from mlpmds_cli.io.formats.readers import open_reader, sniff_format
from mlpmds_cli.io.matrices.distances import MAX_MATRIX_POINTS, read_matrices
from mlpmds_cli.io.multiview.id_tables import (
    POINT,
    VIEW,
    IdTable,
    axis_columns,
    find,
    id_column,
    merge_ids,
    numbered,
    read_id_table,
)
from mlpmds_cli.io.multiview.trackers import Tracked, read_tracked
from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.mpse.settings import MAX_DIM, MAX_VIEWS, MIN_LIKELIHOOD
from mlpmds_cli.mpse.stress import distance_table
from mlpmds_cli.units import format_count

log = logging.getLogger(__name__)

# Not for clouds, where a label is often a class that many points share.
_POINT = (*POINT, "label", "name")
# COCO's x, y, v has the visibility in v.
_CONFIDENCE = (
    *("confidence", "conf", "score", "likelihood", "probability", "prob"),
    *("visibility", "visible", "vis", "v", "detected", "valid"),
)
IMAGE_AXES = ("u", "v", "w", *(f"u{axis}" for axis in range(4, MAX_DIM)))


class Keypoints(NamedTuple):
    """The ids of views and points; (O,) numbers into them, and (q, O) image coordinates."""

    view_ids: list[str]
    point_ids: list[str]
    view: Ints
    point: Ints
    image: Floats


class ViewMatrices(NamedTuple):
    """The ids of views and points; each view's (m, m) matrix, and its (m,) point numbers."""

    view_ids: list[str]
    point_ids: list[str]
    matrices: list[Floats]
    points: list[Ints]


class _View(NamedTuple):
    name: str
    labels: list[str] | None
    distances: Floats


def read_views(
    paths: Sequence[PathLike],
    view_dim: int = 2,
    encoding: str | None = None,
    min_likelihood: float = MIN_LIKELIHOOD,
) -> Keypoints | ViewMatrices:
    """All the views in these files. Keypoints given beside matrices become matrices too."""
    files = [file.path for file in list_inputs(paths)]
    _check_count(len(files), "files")
    parts: list[Keypoints | _View] = []
    row_counts: dict[str, int] = {}
    for file, name in zip(files, _view_names(files), strict=True):
        text = sniff_format(file, encoding).text
        if text and (tracked := read_tracked(file, view_dim, min_likelihood, encoding)):
            parts.append(_as_keypoints(tracked, name, input_name(file)))
            if tracked.ids is None:
                row_counts[file] = tracked.image.shape[1]
            continue
        if _holds_keypoints(file, encoding, alone=len(files) == 1):
            parts.append(_read_keypoints(file, name, view_dim, encoding))
            continue
        matrices = read_matrices(file, encoding)
        for inner, matrix in matrices.items():
            view = name if len(matrices) == 1 else inner if len(files) == 1 else f"{name}:{inner}"
            parts.append(_View(view, matrix.labels, matrix.distances))
        _check_size([len(part.distances) for part in parts if isinstance(part, _View)])
    _check_row_counts(row_counts, files)
    keypoints = [part for part in parts if isinstance(part, Keypoints)]
    if len(keypoints) == len(parts):
        return _join_keypoints(keypoints)
    return _join_matrices([each for part in parts for each in _as_matrices(part)])


def keypoint_table(keypoints: Keypoints) -> pa.Table:
    """The table that `read_views` reads back."""
    return to_table(
        {
            "view": id_column(keypoints.view_ids).take(to_arrow(keypoints.view)),
            "point": id_column(keypoints.point_ids).take(to_arrow(keypoints.point)),
            **dict(zip(IMAGE_AXES, keypoints.image, strict=False)),
        }
    )


def _view_names(files: list[str]) -> list[str]:
    """A file's view is called by its name without the extension, or its path if that is shared."""
    if repeated := [file for file, times in Counter(files).items() if times > 1]:
        raise MlpmdsError(f"{input_name(repeated[0])} is given twice; give each view once")
    stems = [PurePath(without_query(file).removesuffix(".gz")).stem for file in files]
    return stems if len(set(stems)) == len(stems) else files


def _axes(names: Sequence[str]) -> list[str]:
    return axis_columns(names, IMAGE_AXES, "xyz")


def _is_header(names: list[str]) -> bool:
    return bool(_axes(names) and find(names, (*_POINT, *VIEW)))


def _holds_keypoints(file: str, encoding: str | None, alone: bool) -> bool:
    file_format = sniff_format(file, encoding)
    if alone or not file_format.text:
        return not file_format.arrays
    names = open_reader(file, encoding, _is_header).schema.names
    return _is_header(names) or names == _axes(names)


def _read_keypoints(path: str, name: str, view_dim: int, encoding: str | None) -> Keypoints:
    table = read_id_table(path, encoding, _is_header)
    view, point, axes = find(table.names, VIEW), find(table.names, _POINT), _axes(table.names)
    if point is None or len(axes) < view_dim:
        wanted = ", ".join(("view", "point", *IMAGE_AXES[:view_dim]))
        raise MlpmdsError(
            f"{table.file} has the columns {list_names(table.names[:8])}; give keypoints as "
            f"{wanted} (or one file a view), or distance matrices as one file a view"
        )
    if len(axes) > view_dim:
        log.warning("%s: the column %s is not used; see `view_dim`", table.file, axes[view_dim])
    image = table.numbers(axes[:view_dim], blank_rows=True)
    if not (shown := ~np.isnan(image[0]) & ~_undetected(table, axes)).any():
        raise MlpmdsError(f"{table.file} has no keypoints")
    view_ids, views = table.ids(view) if view else ([name], np.zeros(len(shown), np.int64))
    point_ids, points = table.ids(point)
    keypoints = Keypoints(view_ids, point_ids, views[shown], points[shown], image[:, shown])
    _check_repeats(keypoints, table.file)
    _check_dummies(keypoints, table.file)
    return keypoints


def _as_keypoints(tracked: Tracked, view: str, file: str) -> Keypoints:
    point_ids, (points,) = merge_ids([tracked.ids or numbered(tracked.image.shape[1])])
    if not (shown := ~np.isnan(tracked.image[0])).any():
        raise MlpmdsError(f"{file} has no keypoints{' of `min_likelihood`' * bool(tracked.ids)}")
    keypoints = Keypoints(
        [view], point_ids, 0 * points[shown], points[shown], tracked.image[:, shown]
    )
    _check_repeats(keypoints, file)
    _check_dummies(keypoints, file)
    return keypoints


def _check_row_counts(counts: dict[str, int], files: list[str]) -> None:
    """Files without ids are matched row by row."""
    for first, count in list(counts.items())[:1]:
        if other := next((file for file in files if counts.get(file) != count), None):
            has = f"{counts[other]:,}" if other in counts else "is of another kind"
            raise MlpmdsError(
                f"{input_name(first)} has {count:,} keypoints without ids, and {input_name(other)} "
                f"{has}; give each point the same row in every file (nan,nan where it is hidden), "
                "or give the columns point, x, y"
            )


def _undetected(table: IdTable, axes: list[str]) -> Bools:
    """(n,) true where a detector gives a keypoint no confidence. Its position is then a dummy."""
    hidden = np.zeros(len(table.table), bool)
    others = [name for name in table.names if name not in axes]
    for column in filter(None, (find(others, [spelling]) for spelling in _CONFIDENCE)):
        if holds_numbers(table.table[column].type):
            values = parse_numbers(table.table[column], table.decimal_comma)[0]
            none = (values == 0) | (values == -1) | matches(table.table[column], FALSE)
            if count := int(np.count_nonzero(none & ~hidden)):
                log.info("%s: %s hidden by %s", table.file, format_count(count, "keypoint"), column)
            hidden |= none
    return hidden


def _check_dummies(keypoints: Keypoints, where: str) -> None:
    """Refuse several points of a view at 0, 0 or -1, -1, if all others are positive, as pixels."""
    image = keypoints.image
    dummy = (image == 0).all(axis=0) | (image == -1).all(axis=0)
    counts = np.bincount(keypoints.view[dummy], minlength=1)
    if len(image) > 1 and counts.max() > 1 and (image[:, ~dummy] > 0).all():
        raise MlpmdsError(
            f"{where}: view {keypoints.view_ids[counts.argmax()]!r} has {counts.max():,} points at "
            "0, 0 or -1, -1, as detectors write those that they miss; leave such rows blank, or "
            "give a column `confidence` that is 0 in them"
        )


def _check_repeats(keypoints: Keypoints, where: str) -> None:
    pairs = np.sort(keypoints.view * len(keypoints.point_ids) + keypoints.point)
    if (repeated := pairs[1:][pairs[1:] == pairs[:-1]]).size:
        view, point = divmod(int(repeated[0]), len(keypoints.point_ids))
        raise MlpmdsError(
            f"{where}: view {keypoints.view_ids[view]!r} has point {keypoints.point_ids[point]!r} "
            "twice; keep one row of it"
        )


def _join_keypoints(parts: list[Keypoints]) -> Keypoints:
    joined = parts[0]
    if len(parts) > 1:
        view_ids = list(dict.fromkeys(name for part in parts for name in part.view_ids))
        places = {name: place for place, name in enumerate(view_ids)}
        views = [np.array([places[name] for name in part.view_ids])[part.view] for part in parts]
        point_ids, numbers = merge_ids([part.point_ids for part in parts])
        points = [own[part.point] for own, part in zip(numbers, parts, strict=True)]
        image = np.hstack([part.image for part in parts])
        joined = Keypoints(view_ids, point_ids, np.hstack(views), np.hstack(points), image)
        _check_repeats(joined, "in two files")
    _check_count(len(joined.view_ids), "views")
    return _without_unseen(joined)


def _without_unseen(keypoints: Keypoints) -> Keypoints:
    """Drop the ids that only rows without coordinates have: a hidden point needs no row."""
    views, view = np.unique(keypoints.view, return_inverse=True)
    seen = np.bincount(keypoints.point) > 0
    return Keypoints(
        [keypoints.view_ids[number] for number in views],
        [keypoints.point_ids[number] for number in np.flatnonzero(seen).tolist()],
        view,
        (seen.cumsum() - 1)[keypoints.point],
        keypoints.image,
    )


def _as_matrices(part: Keypoints | _View) -> list[_View]:
    if isinstance(part, _View):
        return [part]
    _check_size(np.bincount(part.view).tolist())
    matrices = []
    for number, view in enumerate(part.view_ids):
        own = part.view == number
        labels = [part.point_ids[point] for point in part.point[own]]
        image = part.image[:, own]
        matrices.append(_View(view, labels, distance_table(image, image)))
    return matrices


def _join_matrices(parts: list[_View]) -> ViewMatrices:
    _check_size([len(part.distances) for part in parts])
    view_ids = [part.name for part in parts]
    if repeated := [view for view, times in Counter(view_ids).items() if times > 1]:
        raise MlpmdsError(f"two views are called {repeated[0]!r}; rename one")
    if bare := next((part for part in parts if part.labels is None), None):
        for other in parts:
            if other.labels is not None or len(other.distances) != len(bare.distances):
                has = "has them" if other.labels else f"has {len(other.distances):,}"
                raise MlpmdsError(
                    f"view {bare.name!r} has {len(bare.distances):,} points without labels and "
                    f"view {other.name!r} {has}; label the points of every view"
                )
    point_ids, points = merge_ids([part.labels or numbered(len(part.distances)) for part in parts])
    return ViewMatrices(view_ids, point_ids, [part.distances for part in parts], points)


def _check_count(count: int, what: str) -> None:
    if count > MAX_VIEWS:
        raise MlpmdsError(f"the input has {count:,} {what}; the limit is {MAX_VIEWS}")


def _check_size(counts: list[int]) -> None:
    if (cells := sum(count**2 for count in counts)) > MAX_MATRIX_POINTS**2:
        raise MlpmdsError(
            f"the matrices have {cells:,} cells in all, and the limit is {MAX_MATRIX_POINTS**2:,}; "
            "keypoints have no such limit"
        )
