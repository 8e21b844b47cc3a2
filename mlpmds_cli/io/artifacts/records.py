"""The record that says what an artifact is, and NPZ files that hold arrays but never code."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import (
    PathLike,
    atomic_output,
    input_name,
    open_input,
    reading,
)
from mlpmds_cli.io.formats.readers import sniff_format
from mlpmds_cli.io.formats.registry import load

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 256 << 20
MAX_NPZ_BYTES = 8 << 30
RECORD_KEY = "mlpmds"
_MAKERS = {
    "sample": "sample",
    "embedding": "mds",
    "model": "train",
    "map": "project",
    "report": "eval",
    "cloud": "mpse",
}


@dataclass(frozen=True)
class Record:
    """An artifact's kind, and the settings and seed that made it. All values fit in JSON."""

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(vars(self), default=lambda value: value.tolist())


def parse_record(text: str | bytes, path: PathLike) -> Record:
    """The record in this JSON, unless it is damaged or from a later release."""
    try:
        fields = json.loads(text)
        newer = fields["format_version"] > FORMAT_VERSION
        if not newer:
            settings, details = dict(fields["settings"]), dict(fields["details"])
            return Record(str(fields["kind"]), settings, fields["seed"], details)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise MlpmdsError(f"{input_name(path)} has a damaged mlpmds record") from error
    raise MlpmdsError(
        f"{input_name(path)} has format version {fields['format_version']}, and this release "
        f"reads up to {FORMAT_VERSION}; upgrade mlpmds"
    )


def record_of(schema: pa.Schema, path: PathLike) -> Record | None:
    """The record in a table's metadata."""
    text = (schema.metadata or {}).get(RECORD_KEY.encode())
    return None if text is None else parse_record(text, path)


def with_record(schema: pa.Schema, record: Record | None) -> pa.Schema:
    """The schema with this record in place of the one that it had."""
    metadata = dict(schema.metadata or {})
    metadata.pop(RECORD_KEY.encode(), None)
    if record is not None:
        metadata[RECORD_KEY.encode()] = record.to_json().encode()
    return schema.with_metadata(metadata)


def read_record(path: PathLike) -> Record | None:
    """The record of an artifact; None for any other file."""
    code = sniff_format(path).record
    return load(code)(path) if code else None


def require_kind(path: PathLike, record: Record | None, *kinds: str) -> Record:
    """The record, if it is of one of these kinds."""
    if record is not None and record.kind in kinds:
        return record
    found = "not an mlpmds artifact" if record is None else _with_article(record.kind)
    wanted = " or ".join(map(_with_article, kinds))
    maker = f", as `mlpmds {_MAKERS[kinds[0]]}` writes" if kinds[0] in _MAKERS else ""
    raise MlpmdsError(f"{input_name(path)} is {found}; give {wanted}{maker}")


def _with_article(kind: str) -> str:
    return f"{'an' if kind.startswith('e') else 'a'} {kind}"


def write_arrays(path: PathLike, arrays: Mapping[str, Any], record: Record | None) -> None:
    """Write an NPZ file. The same arrays and record give the same bytes."""
    with atomic_output(path) as file:
        write_npz(file, arrays, record)


def write_npz(file: IO[bytes], arrays: Mapping[str, Any], record: Record | None) -> None:
    members = {**arrays, RECORD_KEY: record.to_json().encode()} if record else arrays
    # np.savez would take a column called `file` for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(path: PathLike, kind: str) -> tuple[dict[str, np.ndarray], Record]:
    """The arrays and record of an NPZ artifact of this kind."""
    record = require_kind(path, read_record(path), kind)
    return read_npz(path, MAX_MODEL_BYTES if kind == "model" else MAX_NPZ_BYTES)[0], record


def read_npz(
    path: PathLike, max_bytes: int = MAX_NPZ_BYTES, only_record: bool = False
) -> tuple[dict[str, np.ndarray], Record | None]:
    """The arrays of any NPZ file that unpacks to at most `max_bytes`, and its record if any."""
    with reading(path), open_input(path) as file, zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if only_record:
            members = {name: info for name, info in members.items() if name == RECORD_KEY}
            max_bytes = MAX_MODEL_BYTES
        check_size(path, sum(info.file_size for info in members.values()), max_bytes)
        arrays = {
            name: read_array(partial(archive.open, info), f"{input_name(path)}: {info.filename}")
            for name, info in members.items()
        }
    text = arrays.pop(RECORD_KEY, None)
    return arrays, None if text is None else parse_record(text.tobytes(), path)


def check_size(path: PathLike, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise MlpmdsError(
            f"{input_name(path)} unpacks to {size >> 20:,} MB; the limit is {max_bytes >> 20:,} MB"
        )


def read_array(opener: Callable[[], IO[bytes]], name: str) -> np.ndarray:
    """The array in NPY that the opener gives, unless it holds code."""
    try:
        with opener() as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, RuntimeError, MemoryError) as error:
        raise MlpmdsError(f"{name} is not a plain array: {error}") from error
