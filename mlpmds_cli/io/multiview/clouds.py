"""Point clouds, as tables or PLY, and the projections of their views."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import read_record, require_kind
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import to_numpy, to_table
from mlpmds_cli.io.multiview.id_tables import (
    POINT,
    VIEW,
    IdTable,
    axis_columns,
    find,
    id_column,
    numbered,
    read_id_table,
)
from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.mpse.result import Cameras
from mlpmds_cli.mpse.settings import MAX_DIM

CLOUD_AXES = ("x", "y", "z", *(f"x{axis}" for axis in range(4, MAX_DIM + 1)))


class Cloud(NamedTuple):
    """Each point's id, (d, N) positions (NaN for a point that no view saw), and (N,) marks.

    The ids of a cloud that is not `named` are its row numbers.
    """

    ids: list[str]
    positions: Floats
    determined: Bools | None
    named: bool


def read_cloud(path: PathLike, encoding: str | None = None) -> Cloud:
    """A table or PLY file with x, y and perhaps z. Without ids, points are numbered from 0."""
    table = read_id_table(path, encoding, lambda names: len(axis_columns(names, CLOUD_AXES)) > 1)
    axes, point = axis_columns(table.names, CLOUD_AXES), find(table.names, POINT)
    if len(axes) < 2:
        raise MlpmdsError(
            f"{table.file} has the columns {list_names(table.names)}; a cloud needs x, y and z"
        )
    positions = table.numbers(axes, blank_rows=True)
    if np.isnan(positions).all():
        raise MlpmdsError(f"{table.file} has no points")
    determined = None
    if "determined" in table.names:
        marks = to_numpy(table.table["determined"]).astype(str)
        determined = np.isin(marks, ("True", "true", "TRUE", "1"))
    ids = table.unique_ids(point) if point else numbered(positions.shape[1])
    return Cloud(ids, positions, determined, bool(point))


def projection_table(view_ids: Sequence[str], projections: Floats) -> pa.Table:
    """(K, q, d) projections as the columns view, p11, p12 and so on, row before column."""
    entries = projections.reshape(len(projections), -1).T
    columns = zip(_entry_names(*projections.shape[1:]), entries, strict=True)
    return to_table({"view": id_column(view_ids), **dict(columns)})


def camera_table(view_ids: Sequence[str], cameras: Cameras) -> pa.Table:
    """Pinhole cameras as the columns view, focal_length, cu, cv, k1, r11 to r33 and t1 to t3."""
    poses, (cu, cv) = cameras.poses, cameras.principal_points.T
    columns = {"focal_length": cameras.focal_lengths, "cu": cu, "cv": cv, "k1": cameras.radial}
    columns |= {f"r{i + 1}{j + 1}": poses[:, i, j] for i, j in np.ndindex(3, 3)}
    columns |= {f"t{i + 1}": poses[:, i, 3] for i in range(3)}
    return to_table({"view": id_column(view_ids), **columns})


def read_projections(
    path: PathLike, view_dim: int, dim: int, encoding: str | None = None
) -> tuple[list[str], Floats]:
    """The views' ids and (K, q, d) projections, from a table of them or from a cloud's record."""
    file = input_name(path)
    if (record := read_record(path)) is not None:
        details = require_kind(path, record, "cloud").details
        if "cameras" in details:
            raise MlpmdsError(f"{file} has pinhole cameras, and `projections` must be orthographic")
        table = IdTable(file, projection_table(details["views"], np.array(details["projections"])))
    else:
        table = read_id_table(path, encoding, lambda names: find(names, ["p11"]) is not None)
    wanted = _entry_names(view_dim, dim)
    entries = [found for name in wanted if (found := find(table.names, [name]))]
    others = [name for name in table.names if re.fullmatch(r"[pP]\d\d", name)]
    if len(entries) < len(wanted) or len(others) > len(wanted):
        raise MlpmdsError(
            f"{file} has the columns {list_names(table.names)}; projections from {dim} dimensions "
            f"to {view_dim} need view, {', '.join(wanted)} (see `dim` and `view_dim`)"
        )
    projections = table.numbers(entries).T.reshape(-1, view_dim, dim)
    if not len(projections):
        raise MlpmdsError(f"{file} has no projections")
    view = find(table.names, VIEW)
    ids = table.unique_ids(view) if view else numbered(len(projections))
    if (flat := np.linalg.matrix_rank(projections) < view_dim).any():
        raise MlpmdsError(
            f"{file}: the projection of view {ids[flat.argmax()]!r} has a row that is zero or "
            "follows from the others"
        )
    return ids, projections


def match_projections(ids: list[str], view_ids: list[str], file: str) -> list[int]:
    """Each view's place among the projections: by its id, or by order if they count from 0."""
    if ids == numbered(len(view_ids)) and not set(ids) & set(view_ids):
        return list(range(len(ids)))
    if unknown := [name for name in ids if name not in view_ids]:
        raise MlpmdsError(
            f"{file} has a projection for the unknown view {unknown[0]!r}; "
            f"the views are {list_names(view_ids)}"
        )
    if missing := [name for name in view_ids if name not in ids]:
        raise MlpmdsError(f"{file} has no projection for view {missing[0]!r}; each view needs one")
    return [ids.index(name) for name in view_ids]


def _entry_names(view_dim: int, dim: int) -> list[str]:
    return [f"p{row + 1}{column + 1}" for row in range(view_dim) for column in range(dim)]
