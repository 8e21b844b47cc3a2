"""NumPy's files: NPZ as a table of one array a column, and NPZ and NPY as plain arrays."""

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts import records
from mlpmds_cli.io.artifacts.records import MAX_NPZ_BYTES, RECORD_KEY, Record, read_npz
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.io.files.streams import open_input, reading
from mlpmds_cli.io.formats.columns import Column, concatenate, is_text, to_numpy, to_table
from mlpmds_cli.io.formats.flat import ChangedCells, flatten
from mlpmds_cli.io.formats.readers import HeldReader, Input
from mlpmds_cli.io.formats.writers import Writer


def open_npz(source: Input) -> HeldReader:
    name, (arrays, record) = input_name(source.path), read_npz(source.path)
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        what = f"an mlpmds {record.kind}" if record else "an NPZ file of unequal arrays"
        raise MlpmdsError(f"{name} is {what}; give a table, with one array a column")
    with reading(source.path):
        table = to_table(arrays)
    metadata = records.with_record(table.schema, record).metadata
    return HeldReader.of(source, table.replace_schema_metadata(metadata))


def read_record(path: PathLike) -> Record | None:
    return read_npz(path, only_record=True)[1]


def read_arrays(path: PathLike, max_bytes: int) -> dict[str, np.ndarray]:
    return read_npz(path, max_bytes)[0]


def read_npy(path: PathLike, max_bytes: int) -> dict[str, np.ndarray]:
    """The one array, by the name that NumPy gives an unnamed one in NPZ."""
    with open_input(path) as file:
        records.check_size(path, file.size(), max_bytes)
        return {"arr_0": records.read_array(lambda: file, input_name(path))}


class NpzWriter(Writer):
    """NPZ cannot be written in pieces, so they are held until the end."""

    def start(self) -> None:
        self.pieces: list[pa.Table] = []
        for name in self.schema.names:
            # NumPy takes `a.npy` for the array `a`, and a zip file ends a name at NUL.
            if name == RECORD_KEY or name.endswith(".npy") or "\0" in name:
                raise MlpmdsError(
                    f"NPZ cannot hold a column named {name!r}; rename it, or write Parquet or CSV"
                )

    def append(self, piece: pa.Table) -> None:
        self.pieces.append(piece)

    def finish(self) -> None:
        table = concatenate(self.pieces, self.schema)
        arrays = {}
        for name in table.column_names:
            arrays[name], nulls = numpy_cells(table[name], name)
            self.changed += ChangedCells(nulls_filled=nulls)
        records.write_npz(self.file, arrays, records.record_of(self.schema, "the output"))


def numpy_cells(column: Column, name: str) -> tuple[np.ndarray, int]:
    """The column for an NPZ file, and how many of its nulls became false or empty text."""
    import pyarrow.compute as pc

    array = flatten(column)
    if pa.types.is_integer(array.type) and array.null_count:
        values = to_numpy(array, fill=0)
        if ((values > 2**53) | (values < -(2**53))).any():
            raise MlpmdsError(
                f"{name} has nulls, which NPZ holds only among floats, and integers that floats "
                "would round; write Parquet or CSV instead"
            )
    if pa.types.is_time(array.type) or pa.types.is_decimal(array.type):
        array = array.cast(pa.string())
    if is_text(array.type):
        # NumPy gives every text the room of the longest, at four bytes a letter, padded with NUL.
        if 4 * (pc.max(pc.utf8_length(array)).as_py() or 0) * len(array) > MAX_NPZ_BYTES // 4:
            raise MlpmdsError(f"the texts of {name} would take over 2 GB in NPZ; write Parquet")
        if pc.any(pc.ends_with(array, "\0")).as_py():
            raise MlpmdsError(f"a text of {name} ends in NUL, which NPZ drops; write Parquet")
    filled = is_text(array.type) or pa.types.is_boolean(array.type)
    return to_numpy(array), array.null_count if filled else 0
