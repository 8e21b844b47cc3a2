"""The vertices of PLY files, the format of MeshLab and CloudCompare."""

import io
import re

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, atomic_output, input_name, open_input
from mlpmds_cli.io.formats.columns import to_table
from mlpmds_cli.io.formats.readers import HeldReader, Input

_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"},
    **{"int": "i4", "uint": "u4", "float": "f4", "double": "f8"},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


def write_ply(path: PathLike, columns: dict[str, np.ndarray]) -> None:
    """Write (n,) columns as the properties of n vertices, in binary."""
    fields = [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
    vertices = np.rec.fromarrays(list(columns.values()), dtype=fields)
    words = {code: word for word, code in _TYPES.items()}
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    lines += [f"property {words[kind.str[1:]]} {name}" for name, kind in fields]
    with atomic_output(path) as file:
        file.write("\n".join([*lines, "end_header\n"]).encode() + vertices.tobytes())


def open_ply(source: Input) -> HeldReader:
    """The vertices, a column a property. They must come first in the file, as they usually do."""
    with open_input(source.path) as file:
        data = file.read()
    try:
        header, body = re.split(rb"end_header\r?\n", data, maxsplit=1)
        vertices = _vertices(header.decode("latin-1"), body)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise MlpmdsError(
            f"{input_name(source.path)} is not a PLY file that starts with whole vertices: {error}"
        ) from error
    columns = {name: vertices[name] for name in vertices.dtype.names or ()}
    return HeldReader.of(source, to_table(columns))


def _vertices(header: str, body: bytes) -> np.ndarray:
    form = re.findall(r"^format (\w+)", header, re.MULTILINE)[0]
    first = re.split(r"^element ", header, flags=re.MULTILINE)[1]
    element, count = first.split()[:2]
    if element != "vertex":
        raise ValueError(f"its first element is {element}")
    fields = [
        (name, _BYTE_ORDERS[form] + np.dtype(_TYPES.get(word, word)).str[1:])
        for word, name in re.findall(r"^property (\w+) (\S+)", first, re.MULTILINE)
    ]
    if not 0 < int(count) <= len(body):
        raise ValueError(f"it claims {count} of them")
    if form != "ascii":
        return np.frombuffer(body, fields, int(count))
    vertices = np.loadtxt(io.BytesIO(body), fields, max_rows=int(count), ndmin=1)
    if len(vertices) < int(count):
        raise ValueError(f"it has {len(vertices)} of {count}")
    return vertices
