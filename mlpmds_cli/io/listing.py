"""The files that a path, a folder or a pattern stands for."""

import fnmatch
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from pyarrow.fs import FileSelector, FileType

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.paths import PathLike, is_pipe, join, locate

TABLE_SUFFIXES = (".parquet", ".parq", ".pq", ".geoparquet", ".csv", ".tsv", ".txt", ".gz", ".zip")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class InputFile(NamedTuple):
    """A file, and its path below the folder or pattern that found it."""

    path: str
    relative: str

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Hive's `name=value` folders give to each of the file's rows."""
        pairs = [part.split("=", 1) for part in self.relative.split("/")[:-1] if "=" in part]
        return {unquote(key): None if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def list_inputs(paths: PathLike | Iterable[PathLike]) -> list[InputFile]:
    """The files of each path in turn; those of a folder or pattern in the order of their names."""
    listed = [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else paths
    return [file for path in listed for file in _expand(str(path))]


def is_folder(path: PathLike) -> bool:
    return _file_type(str(path)) == FileType.Directory


def list_tables(folder: PathLike) -> list[InputFile]:
    """The tables at any depth in a folder, without notes and what writers leave beside them."""
    return [
        file
        for file in _walk(str(folder), recursive=True)
        if file.relative.lower().endswith(TABLE_SUFFIXES)
        and not PurePosixPath(file.relative).name.lower().startswith("readme")
    ]


def _file_type(path: str) -> FileType:
    if is_pipe(path):
        return FileType.File
    system, inner = locate(path)
    return system.get_file_info(inner).type


def _expand(path: str) -> list[InputFile]:
    kind = _file_type(path)
    if kind == FileType.Directory:
        if found := list_tables(path):
            return found
        raise MlpmdsError(f"the folder {path} holds no Parquet, CSV, TSV or text file")
    if kind != FileType.NotFound:
        return [InputFile(path, PurePosixPath(path).name)]
    if wildcard := re.search(r"[^/]*[*?\[].*", path):
        if found := _match(path[: wildcard.start()] or ".", wildcard[0].split("/")):
            return found
        raise MlpmdsError(f"no file matches {path}")
    raise MlpmdsError(f"{path} does not exist")


def _match(folder: str, pattern: list[str]) -> list[InputFile]:
    files = _walk(folder, recursive=len(pattern) > 1)
    return [file for file in files if _matches(file.relative.split("/"), pattern)]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _walk(folder: str, recursive: bool) -> list[InputFile]:
    system, inner = locate(folder)
    found = system.get_file_info(FileSelector(inner, allow_not_found=True, recursive=recursive))
    names = [PurePosixPath(info.path).relative_to(inner) for info in found if info.is_file]
    return [
        InputFile(join(folder, str(name)), str(name))
        for name in sorted(names)
        if not any(part.startswith((".", "_")) and "=" not in part for part in name.parts)
    ]
