"""Passes over a map's rows, with a progress bar."""

from collections.abc import Iterable, Iterator

import numpy as np

from mlpmds_cli.io.artifacts.maps import MapFile, MapTable
from mlpmds_cli.io.points.batches import RowCounts
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.threads import thread_count

# One thread decodes the file, and cannot feed more than these. Each holds batches of its own.
_MOST_THREADS = 3


class MapReader:
    """After a pass it has the `counts`, the rows `unplaced`, and the `axes` that were read."""

    def __init__(
        self, file: MapFile, read: ReadOptions, carry: Iterable[str | None], jobs: int | None
    ) -> None:
        self.file, self.read, self.jobs = file, read, min(thread_count(jobs), _MOST_THREADS)
        self._passes = 0
        self._carry = list(dict.fromkeys(filter(None, carry)))
        self.counts, self.unplaced, self.axes = RowCounts(), 0, list[str]()

    def tables(self) -> Iterator[MapTable]:
        tables, total = self.file.scan(self.read, self._carry, self.jobs)
        self.counts, self.unplaced = RowCounts(), 0
        self._passes += 1
        what = "Reading" if self._passes == 1 else f"Reading, pass {self._passes}"
        with progress(what, total) as advance:
            for table in tables:
                self.counts += table.counts
                self.unplaced += int(np.count_nonzero(table.usable & ~table.shown))
                self.axes = list(dict.fromkeys([*self.axes, *table.axes]))
                advance(table.counts.rows_read)
                yield table
