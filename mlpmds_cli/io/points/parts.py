"""The parts of files as batches to load. Small files share a batch, and those alike a parse."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.readers import SMALL_PIECE_BYTES, Piece
from mlpmds_cli.io.points.batches import PointBatch, join_rows
from mlpmds_cli.io.points.file import PointFile

Result = TypeVar("Result")
Loader = Callable[[], PointBatch]
_GATHERED_BYTES = 4 << 20


class Part(NamedTuple):
    """As much of a file as one worker reads by itself."""

    file: PointFile
    span: range


class Alike(NamedTuple):
    """Pieces that follow each other, of files that are all read in one way."""

    files: list[PointFile]
    pieces: list[Piece]

    def read(self, names: Sequence[str], use: Callable[[PointFile, Piece], Result]) -> list[Result]:
        """`use` of all the rows at once. After a fault, of each piece, to name its line."""
        if len(self.files) > 1:
            first = self.files[0]
            load = functools.partial(first.reader.load_together, self.pieces, names)
            with suppress(MlpmdsError):
                return [use(first, Piece(load, str))]
        return list(map(use, self.files, self.pieces))


def gather(pieces: Iterable[tuple[PointFile, Piece]], columns: int = 0) -> Iterator[list[Alike]]:
    """The pieces in order, a large one alone. Each will be widened to so many `columns`."""
    runs: list[Alike] = []
    size = 0.0
    for file, piece in pieces:
        small = piece.size < SMALL_PIECE_BYTES
        if runs and (size > _GATHERED_BYTES or not small):
            yield runs
            runs, size = [], 0.0
        if not small:
            yield [Alike([file], [piece])]
            continue
        if not (runs and runs[-1].files[0].is_like(file)):
            runs.append(Alike([], []))
        runs[-1].files.append(file)
        runs[-1].pieces.append(piece)
        size += piece.size * max(1, columns / len(file.reader.schema))
    if runs:
        yield runs


def loaders_of(parts: Sequence[Part], carry: pa.Schema | None = None) -> Iterator[Loader]:
    """A function for each batch, which any thread may call.

    Batches hold the columns of `carry`, though texts may be left in a dictionary.
    """
    pieces = (
        (file, piece)
        for file, span in parts
        for piece in file.reader.pieces(file.columns_to_read(carry), span)
    )
    if len(parts) == 1 or any(part.file.axes.has_shapes for part in parts):
        return (functools.partial(file.batch, piece, carry) for file, piece in pieces)
    return (functools.partial(_load, runs, carry) for runs in gather(pieces, len(carry or ())))


def batch_of_each(files: Sequence[PointFile], carry: pa.Schema) -> list[PointBatch]:
    """The rows of each small file, from one parse of all; none if they cannot be parted again."""
    first, names = files[0], files[0].columns_to_read(carry)
    if first.conditions or not all(map(first.is_like, files)):
        return []
    pieces, ends = [], [0]
    for file in files:
        own = list(itertools.islice(file.reader.all_pieces(names), 2))
        if len(own) != 1 or own[0].size >= SMALL_PIECE_BYTES:
            return []
        pieces += own
        ends.append(ends[-1] + own[0].most_rows)
    batch, *others = Alike([*files], pieces).read(
        names, functools.partial(PointFile.batch, carry=carry)
    )
    # No piece has more rows than its bound, so if the sums agree then so does each file.
    if others or batch.counts.rows != ends[-1]:
        return []
    return list(itertools.starmap(batch.rows, itertools.pairwise(ends)))


def _load(runs: Sequence[Alike], carry: pa.Schema | None) -> PointBatch:
    use = functools.partial(PointFile.batch, carry=carry)
    batches = [each for run in runs for each in run.read(run.files[0].columns_to_read(carry), use)]
    return batches[0] if len(batches) == 1 else join_rows(batches, carry)
