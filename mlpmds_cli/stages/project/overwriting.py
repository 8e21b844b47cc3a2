"""Which files in a folder of maps may be written over: an input's own map, and no other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import read_record
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.paths import join
from mlpmds_cli.io.files.streams import file_version, scratch_folder
from mlpmds_cli.io.formats.columns import conform, to_floats
from mlpmds_cli.io.formats.readers import sniff_format
from mlpmds_cli.io.formats.writers import output_format
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.project.jobs import Job
from mlpmds_cli.stages.project.stamps import Stamp


def check_replaceable(job: Job, file: InputFile, path: str, stamp: Stamp | None) -> None:
    """Refuse to replace a file that is not this input's map. Where no stamp tells, the rows do."""
    known = stamp and (stamp.matches(path) or _is_damaged(path, job.table_format))
    if not known and not _is_map_of(job, file, path):
        raise MlpmdsError(
            f"{file.path} would become {path}, which holds other rows or columns; "
            "move or delete that file"
        )


def _is_damaged(path: str, table_format: str | None) -> bool:
    """Whether a file is empty, or no longer opens in the binary format that it had."""
    try:
        read_record(path)
    except MlpmdsError:
        return True
    written = output_format(path, table_format)
    return file_version(path)[0] == 0 or not (
        written.text or sniff_format(path).label == written.label
    )


def _is_map_of(job: Job, file: InputFile, path: str) -> bool:
    """Whether the input's map would have the columns of the table at `path`, and its rows first.

    The added columns may differ, since the model may be another.
    """
    with scratch_folder(path) as scratch:
        trial = join(scratch, f"map.{job.table_format}")
        job.run([file], trial, Workers(jobs=1), partitions=False)
        read = replace(job.read, encoding=None, layer=None)
        try:
            old, new = (
                job.addition.open([file._replace(path=each)], read).without_partitions()
                for each in (path, trial)
            )
            added = job.addition.extend(pa.schema([])).names
            carried = pa.schema([field for field in new.schema if field.name not in added])
            alike = old.schema.names == new.schema.names
            return alike and _starts_with(_tables(new, carried), _tables(old, carried))
        except MlpmdsError:
            return False


def _tables(source: PointSource, schema: pa.Schema) -> Iterator[pa.Table]:
    for batch in source.batches(schema, jobs=1):
        if table := batch.table:
            yield conform(table, schema, exactly=True)


def _starts_with(whole: Iterator[pa.Table], start: Iterator[pa.Table]) -> bool:
    """Compare rows that come in pieces of any lengths."""
    held = None
    for table in start:
        while table:
            if not (held := held or next(whole, None)):
                return False
            rows = min(len(table), len(held))
            if not all(map(_equal, table[:rows].columns, held[:rows].columns)):
                return False
            table, held = table[rows:], held[rows:]
    return True


def _equal(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(first.type):
        return np.array_equal(to_floats(first), to_floats(second), equal_nan=True)
    return first.equals(second)
