"""Distance matrices: text with or without labels, NPY and NPZ; square, triangular or condensed."""

import math
from collections import Counter

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.readers import sniff_format
from mlpmds_cli.io.formats.registry import load
from mlpmds_cli.io.matrices.grids import read_grid
from mlpmds_cli.io.matrices.labels import LabelledMatrix
from mlpmds_cli.io.matrices.no_route import false_zeros, no_route
from mlpmds_cli.mds.pairs import Pairs

MAX_MATRIX_POINTS = 10_000
_MAX_BYTES = 10 * MAX_MATRIX_POINTS**2  # float64 values, a mask and labels
# Of the largest distance. Rounding to float32 leaves a tenth of this.
_ROUNDING = 1e-6
_MASKS = ("mask", "masks", "visible", "visibility")


def only_matrix(matrices: dict[str, LabelledMatrix], file: str) -> LabelledMatrix:
    if len(matrices) > 1:
        raise MlpmdsError(f"{file} holds {len(matrices)} matrices; give one")
    return next(iter(matrices.values()))


def read_matrices(path: PathLike, encoding: str | None = None) -> dict[str, LabelledMatrix]:
    """The symmetric matrices of views, by their names. A blank cell is a hidden pair."""
    file, found = input_name(path), read_unchecked(path, encoding)
    return {
        name: _checked(matrix, f"{file}, matrix {name}" if len(found) > 1 else file)
        for name, matrix in found.items()
    }


def read_unchecked(path: PathLike, encoding: str | None) -> dict[str, LabelledMatrix]:
    """The matrices in a file, as they are. Only NPY and NPZ hold more than one."""
    file, file_format = input_name(path), sniff_format(path, encoding)
    if file_format.arrays:
        return _unpack(load(file_format.arrays)(path, _MAX_BYTES), file)
    if not file_format.text:
        raise MlpmdsError(
            f"{file} is {file_format.label}; give a distance matrix as CSV, NPY or NPZ"
        )
    grid = read_grid(path, encoding, MAX_MATRIX_POINTS)
    if not grid.destinations:
        grid = grid._replace(distances=_square(grid.distances, file))
    return {"distances": grid}


def _unpack(arrays: dict[str, np.ndarray], file: str) -> dict[str, LabelledMatrix]:
    """Each array is a matrix or a stack of them, except `labels`, `views` and the masks."""
    labels, views = (_texts(arrays.pop(key, None)) for key in ("labels", "views"))
    masks = {key: arrays.pop(key) for key in list(arrays) if key.split("_")[-1] in _MASKS}
    found: dict[str, Floats] = {}
    for name, array in arrays.items():
        if array.dtype.kind not in "iuf":
            raise MlpmdsError(
                f"{file}: the array {name!r} holds {array.dtype}, not distances; "
                "call the points' names `labels` and a visibility mask `mask`"
            )
        stack = [_square(each, file) for each in (array if array.ndim == 3 else [array])]
        for key in [key for key in masks if key in _MASKS or key.rpartition("_")[0] == name]:
            _hide(stack, masks[key] if array.ndim == 3 else masks[key][None], f"{file}: {key!r}")
        numbered = [f"{name}_{at}" if len(arrays) > 1 else str(at) for at in range(len(stack))]
        found |= zip(numbered if array.ndim == 3 else [name], stack, strict=True)
    if stray := [
        key for key in masks if key not in _MASKS and key.rpartition("_")[0] not in arrays
    ]:
        raise MlpmdsError(f"{file}: {stray[0]!r} masks no array; call it NAME_mask, or mask")
    if not found:
        raise MlpmdsError(f"{file} holds no distance matrix")
    if views is not None and not len(set(views)) == len(views) == len(found):
        raise MlpmdsError(f"{file}: `views` must hold {len(found)} names that differ")
    names = views or list(found)
    return {
        name: LabelledMatrix(labels, each) for name, each in zip(names, found.values(), strict=True)
    }


def _texts(array: np.ndarray | None) -> list[str] | None:
    return None if array is None else array.astype(str).ravel().tolist()


def _hide(stack: list[Floats], masks: np.ndarray, where: str) -> None:
    """Blank the pairs that a mask of points, (K, n), or of pairs, (K, n, n), does not show."""
    views, count = len(stack), len(stack[0]) if stack else 0
    if masks.shape not in ((views, count), (views, count, count)):
        raise MlpmdsError(
            f"{where} has the shape {masks.shape}; a mask needs a value for each of the "
            f"{count:,} points, or for each pair, in each matrix"
        )
    for distances, mask in zip(stack, masks.astype(bool), strict=True):
        distances[~(mask & mask.T if mask.ndim == 2 else np.outer(mask, mask))] = np.nan


def _square(values: np.ndarray, file: str) -> Floats:
    """A float64 matrix from a square one, or from SciPy's condensed form."""
    condensed = values.ndim == 1
    count = (1 + math.isqrt(1 + 8 * values.size)) // 2 if condensed else math.isqrt(values.size)
    if count > MAX_MATRIX_POINTS:
        raise MlpmdsError(f"{file} has {count:,} points; the limit is {MAX_MATRIX_POINTS:,}")
    if values.shape != ((math.comb(count, 2),) if condensed else (count, count)):
        raise MlpmdsError(
            f"{file} has {' x '.join(map(str, values.shape)) or 1} values; a distance matrix is "
            "square, or condensed to its n(n-1)/2 pairs"
        )
    if not condensed:
        return np.require(values, np.float64, "W")
    upper = np.zeros((count, count))
    upper[~np.tri(count, dtype=bool)] = values
    return upper + upper.T


def _checked(matrix: LabelledMatrix, where: str) -> LabelledMatrix:
    labels, distances, destinations = matrix
    if destinations:
        odd = min(set(destinations) ^ set(labels or ()), default=destinations[0])
        raise MlpmdsError(
            f"{where}: its rows and columns have different labels, such as {odd!r}; a view's "
            "matrix has the same points on both sides"
        )
    check_labels(labels, len(distances), where)

    def refuse(bad: np.ndarray, rule: str, both: bool = False, worst: bool = False) -> None:
        """Name the first bad cell, or with `worst` the first of the point that has the most."""
        if bad.any():
            row = int((bad.sum(axis=1) if worst else bad.any(axis=1)).argmax())
            column = int(bad[row].argmax())
            cells = [(row, column), (column, row)][: 1 + both]
            named = " but ".join(_cell(matrix, *cell) for cell in cells)
            raise MlpmdsError(f"{where}: {named}; {rule}")

    refuse(np.isinf(distances) | (distances < 0), "a distance is finite and not negative")
    tolerance = _ROUNDING * np.nanmax(distances, initial=0)
    refuse(np.diag(distances.diagonal() > tolerance), "a point's distance to itself must be 0")
    np.fill_diagonal(distances, 0)
    complete_triangle(distances)
    drop = "leave such cells blank"
    refuse(no_route(distances), f"that is a mark for no route, not a distance; {drop}", worst=True)
    gap = distances - distances.T
    refuse(
        np.abs(gap, out=gap) > tolerance,
        "the matrix must be symmetric, so mend one or average it with its transpose",
        both=True,
    )
    np.add(distances, distances.T, out=gap)
    np.multiply(gap, 0.5, out=gap)
    rule = "yet the two are not equally far from the other points; if 0 marks no route, "
    refuse(_false_cells(gap), f"{rule}{drop}; if not, write a small distance", worst=True)
    return LabelledMatrix(labels, gap)


def _false_cells(distances: Floats) -> Bools:
    false = distances == 0
    np.fill_diagonal(false, False)
    if false.any():
        first, second = np.nonzero(np.triu(distances >= 0, 1))
        values = distances[first, second]
        false[first, second] = false_zeros(Pairs(len(distances), first, second, values, values))
        false[second, first] = false[first, second]
    return false


def check_labels(labels: list[str] | None, count: int, where: str) -> None:
    if count < 2:
        raise MlpmdsError(f"{where} has fewer than two points")
    if labels is not None and len(labels) != count:
        raise MlpmdsError(f"{where} has {len(labels):,} labels for {count:,} points")
    if repeated := [label for label, times in Counter(labels or ()).items() if times > 1]:
        raise MlpmdsError(f"{where} has the label {repeated[0]!r} twice; give each point its own")


def complete_triangle(distances: Floats) -> None:
    """Where one whole side of the diagonal is blank, copy the other side to it."""
    blank = np.isnan(distances)
    below = np.tri(len(distances), k=-1, dtype=bool)
    if blank[below].all() or blank.T[below].all():
        np.fmax(distances, distances.T, out=distances)


def _cell(matrix: LabelledMatrix, row: int, column: int) -> str:
    labels, value = matrix.labels, matrix.distances[row, column]
    name = f"row {row + 1}, column {column + 1}"
    if labels is not None:
        name = f"{labels[row]!r} to {labels[column]!r}"
    return f"{name} is {'missing' if np.isnan(value) else f'{value:.10g}'}"
