"""Measured distances for an estimator, joined to the rows that it is fitted on."""

from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.api.inputs import column_names
from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.matrices.directed import DistanceTable, from_matrix
from mlpmds_cli.io.matrices.labels import LabelledMatrix, match_labels
from mlpmds_cli.io.matrices.tables import from_long, is_long, read_distances
from mlpmds_cli.io.multiview.id_tables import IdTable
from mlpmds_cli.io.points.ids import IdIndex
from mlpmds_cli.io.points.names import find_column, match_column
from mlpmds_cli.mds.pairs import Pairs


def join_distances(
    X: Any, coordinates: Floats, distances: Any, id_column: str | None, include_zero: bool
) -> tuple[Floats, Pairs]:
    """The (2, m) degrees of the rows that `distances` names, and their pairs."""
    table, names = _table(distances), column_names(X)
    rows: Ints = np.arange(coordinates.shape[1])
    if not table.labelled:
        table.check_rows(len(rows), "X")
    else:
        column = find_column(id_column, names, "X") if id_column else match_column("id", names)
        ids = X[column] if column else X.index if hasattr(X, "iloc") else rows
        index = IdIndex(table.ids, table.name)
        rows = index.first_rows(index.find(pa.table({"id": ids})["id"]), coordinates, "X")
    places = coordinates[:, rows]
    known = table.known(np.isfinite(places[0] + places[1]) & (include_zero | places.any(axis=0)))
    return places[:, known], table.pairs.among(known)


def _table(distances: Any) -> DistanceTable:
    if isinstance(distances, str | PathLike):
        return read_distances(distances)
    if hasattr(distances, "iloc") and _is_pivoted(distances):
        rows, columns = (list(map(str, each)) for each in distances.axes)
        labelled = match_labels(rows, columns, np.array(distances, float), "distances")
        return from_matrix(labelled, "distances")
    if names := column_names(distances):
        return from_long(IdTable("distances", pa.table({name: distances[name] for name in names})))
    matrix = np.array(distances, float, ndmin=2)
    if matrix.shape != (len(matrix),) * 2:
        raise MlpmdsError("distances must be a square matrix, or a table of from, to and value")
    return from_matrix(LabelledMatrix(None, matrix), "distances")


def _is_pivoted(frame: Any) -> bool:
    """Whether a data frame has origins for its index and destinations for its columns."""
    if hasattr(frame.index, "step") and hasattr(frame.columns, "step"):  # it has no labels
        return False
    if frame.columns.name or set(frame.index) == set(frame.columns):
        return True
    names = column_names(frame)
    return not (hasattr(frame.index, "step") or (names and is_long(names)))
