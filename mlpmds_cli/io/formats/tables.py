"""Whole tables, in any of the formats."""

import logging

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, read_npz, with_record
from mlpmds_cli.io.files.streams import PathLike, input_name, open_input, reading, sniff_format
from mlpmds_cli.io.formats.columns import to_table
from mlpmds_cli.io.formats.parquet.decoding import read_whole
from mlpmds_cli.io.formats.text.reader import read_text
from mlpmds_cli.io.formats.writers import open_writer

logger = logging.getLogger(__name__)

_ROW_GROUP_ROWS = 1 << 20


def read_table(path: PathLike, encoding: str | None = None) -> pa.Table:
    """A Parquet, NPZ or text table. Columns of a text file are text: see `parse_numbers`."""
    file_format = sniff_format(path)
    if file_format == "text":
        return read_text(path, encoding).table
    if file_format == "npz":
        return _read_npz_table(path)
    with reading(path), open_input(path) as file:
        return read_whole(file, path)


def _read_npz_table(path: PathLike) -> pa.Table:
    arrays, record = read_npz(path)
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        what = f"an mlpmds {record.kind}" if record else "an NPZ file of unequal arrays"
        raise MlpmdsError(f"{input_name(path)} is {what}; give a table, with one array a column")
    with reading(path):
        table = to_table(arrays)
    return table.replace_schema_metadata(with_record(table.schema, record).metadata)


def write_table(
    path: PathLike, table: pa.Table, record: Record | None, table_format: str | None = None
) -> None:
    """Write a table in the format of the path's extension. Text cannot hold the record."""
    with open_writer(path, with_record(table.schema, record), table_format) as writer:
        for start in range(0, len(table), _ROW_GROUP_ROWS):
            writer.append(writer.encode(table.slice(start, _ROW_GROUP_ROWS)))
    if note := writer.changed.describe():
        logger.info(note)
