"""The files that a path, a folder or a pattern stands for."""

import fnmatch
import functools
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from pyarrow.fs import FileSelector, FileType

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.paths import (
    PathLike,
    extension,
    file_info,
    is_pipe,
    is_uri,
    join,
    local_path,
    locate,
    split_query,
    without_query,
)
from mlpmds_cli.io.formats.registry import (
    ARCHIVES,
    GEODATABASE,
    GEOPACKAGE,
    SHAPEFILE,
    alternatives,
    readable,
)
from mlpmds_cli.units import format_count, format_names

logger = logging.getLogger(__name__)

# Notes, and what Excel and SQLite keep beside an open file.
_NOTES = re.compile(r"readme(\.\w+)?|~\$.*|.*\.gpkg-(wal|shm)", re.IGNORECASE)
# Those that are read, and the indexes and notes that GIS programs add.
_SIDECAR = re.compile(r"(?i)(.*?)\.(shx|dbf|prj|cpg|sbn|sbx|qix|qpj|qmd|qml|shp\.xml)")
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

    @property
    def stem(self) -> str:
        """The relative path without the extensions of a format. A date after a dot is none."""
        stem = self.relative
        for suffixes in ARCHIVES, [end for each in readable() for end in each.extensions]:
            if extension(stem) in suffixes:
                stem = stem.rpartition(".")[0]
        return stem


class Listing(NamedTuple):
    """The files to read, and the paths of those in the same folders that are not read."""

    files: list[InputFile]
    skipped: list[str]


def list_inputs(paths: PathLike | Iterable[PathLike]) -> list[InputFile]:
    """The files of each path in turn; those of a folder or pattern in the order of their names."""
    return find_inputs(paths).files


def find_inputs(paths: PathLike | Iterable[PathLike], allow_empty: bool = False) -> Listing:
    """`list_inputs`, and what it skips. A folder or pattern adds no file that is there already."""
    listed = [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else paths
    found = [(path, _expand(path, allow_empty)) for path in map(str, listed)]
    seen = {_real(path) for path, listing in found if listing is None}
    files, skipped = [], []
    for path, listing in found:
        if listing is None:
            name = PurePosixPath(without_query(path)).name
            files.append(InputFile(path, unquote(name) if is_uri(path) else name))
        else:
            files += _unseen(listing.files, seen)
            skipped += listing.skipped
    if skipped:
        count, names = format_count(len(skipped), "file"), format_names(skipped)
        logger.warning("Skipped %s, not named as a table: %s.", count, names)
    if shapefiles := _shapefiles(files):  # the shell's `*` names the sidecars too
        files = [file for file in files if not _is_sidecar(file, shapefiles)]
    return Listing(files, skipped)


def is_folder(path: PathLike) -> bool:
    return _file_type(str(path)) == FileType.Directory


def is_geodatabase(path: PathLike) -> bool:
    """Whether this is the kind of folder that is one input."""
    return extension(path) in GEODATABASE.extensions and is_folder(path)


def files_of(path: PathLike) -> list[str]:
    """The files that make up one input: a file and its sidecars, or those of a geodatabase."""
    if is_geodatabase(path):
        return [file.path for file in walk(str(path), 1) if not file.relative.endswith(".lock")]
    if extension(path) in GEOPACKAGE.extensions:  # edits wait in a log while a program has it open
        log = "-wal".join(split_query(path))
        pending = _file_type(log) == FileType.File and file_info(log).size
        return [str(path), log] if pending else [str(path)]
    if extension(path) not in SHAPEFILE.extensions:
        return [str(path)]
    base, query = split_query(path)
    found = [str(path)]
    for ending in SHAPEFILE.sidecars:
        spellings = (base[:-4] + each + query for each in (ending, ending.upper()))
        found += [each for each in spellings if _file_type(each) == FileType.File][:1]
    return found


def walk(folder: str, depth: float = math.inf) -> list[InputFile]:
    """The files in a folder, down to this many levels, in the order of their names."""
    if local := local_path(folder):
        names = list(_walk_local(local, depth, (local,))) if local.is_dir() else []
    else:
        system, inner = locate(folder)
        found = system.get_file_info(FileSelector(inner, allow_not_found=True, recursive=depth > 1))
        names = [
            PurePosixPath(info.path).relative_to(inner).parts for info in found if info.is_file
        ]
    shown = ("/".join(parts) for parts in sorted(names) if not any(map(_is_hidden, parts[:-1])))
    return [InputFile(join(folder, name), name) for name in shown]


def _walk_local(folder: Path, depth: float, above: tuple[Path, ...]) -> Iterator[tuple[str, ...]]:
    """pyarrow's own walk goes round a loop of links, and stops at a name that is not UTF-8."""
    for entry in list(os.scandir(folder)):
        name = entry.name
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
            yield (name,)
        elif depth > 1 and not _is_hidden(name):
            real = Path(entry).resolve()
            if not any(passed.is_relative_to(real) for passed in above):
                yield from ((name, *rest) for rest in _walk_local(real, depth - 1, (*above, real)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _real(path: str) -> str:
    return str(local_path(path) or without_query(path)) if is_uri(path) else os.path.realpath(path)


def _unseen(files: list[InputFile], seen: set[str]) -> list[InputFile]:
    """Each file once, by its own name sooner than by a link's. Adds them to `seen`."""
    real_folder = functools.cache(_real)

    def real_file(path: str) -> str:
        folder, name = os.path.split(path)
        own = not (is_uri(path) or os.path.islink(path))
        return os.path.join(real_folder(folder), name) if own else _real(path)

    real = {file: real_file(file.path) for file in files}
    chosen = set()
    for file in sorted(files, key=lambda file: not real[file].endswith(f"/{file.relative}")):
        if real[file] not in seen:
            seen.add(real[file])
            chosen.add(file)
    return [file for file in files if file in chosen]


def _file_type(path: str) -> FileType:
    if is_pipe(path):
        return FileType.File
    if (local := local_path(path)) is None:
        return file_info(path).type
    if not local.exists():
        return FileType.NotFound
    return FileType.Directory if local.is_dir() else FileType.File


def _expand(path: str, allow_empty: bool) -> Listing | None:
    """What a folder or a pattern holds; None for a file."""
    kind = _file_type(path)
    if kind == FileType.Directory and not is_geodatabase(path):
        listing = _tables(path)
        if listing.files or allow_empty:
            return listing
        others = f", only {format_names(listing.skipped)}" if listing.skipped else ""
        formats = alternatives(each.label for each in readable() if each.listed)
        raise MlpmdsError(f"the folder {path} holds no {formats} file{others}")
    if kind != FileType.NotFound:
        return None
    base, query = split_query(path)
    if wildcard := re.search(r"[^/]*[*?\[].*", base):
        if found := _match((base[: wildcard.start()] or ".") + query, wildcard[0].split("/")):
            return Listing(found, [])
        raise MlpmdsError(f"no file matches {path}")
    raise MlpmdsError(f"{path} does not exist")


def _tables(folder: str) -> Listing:
    """Notes, and what writers leave beside their tables, are not even counted as skipped."""
    listing = Listing([], [])
    endings = tuple(end for each in readable() if each.listed for end in each.extensions)
    for file in _datasets(walk(folder)):
        name = os.path.basename(file.relative)
        is_table = name.lower().endswith(endings + ARCHIVES) and not is_pipe(file.path)
        if name.startswith(".") or _NOTES.fullmatch(name) or (_is_hidden(name) and not is_table):
            continue
        if is_table and not _is_hidden(name) and not name.lower().startswith("readme"):
            listing.files.append(file)
        else:
            listing.skipped.append(file.path)
    return listing


def _datasets(files: list[InputFile]) -> list[InputFile]:
    """The files without the sidecars of Shapefiles, and each geodatabase in place of its files."""
    found, shapefiles = [], _shapefiles(files)
    for file in files:
        if extension(folder := file.relative.rpartition("/")[0]) in GEODATABASE.extensions:
            base, query = split_query(file.path)
            found.append(InputFile(base.rpartition("/")[0] + query, folder))
        elif not (shapefiles and _is_sidecar(file, shapefiles)):
            found.append(file)
    return list(dict.fromkeys(found))


def _shapefiles(files: list[InputFile]) -> set[str]:
    paths = (without_query(file.path) for file in files)
    return {path[:-4] for path in paths if path.lower().endswith(SHAPEFILE.extensions)}


def _is_sidecar(file: InputFile, shapefiles: set[str]) -> bool:
    sidecar = _SIDECAR.fullmatch(without_query(file.path))
    return sidecar is not None and sidecar[1] in shapefiles


def _match(folder: str, pattern: list[str]) -> list[InputFile]:
    deeper = pattern[-1].lower().endswith(GEODATABASE.extensions)
    files = _datasets(walk(folder, math.inf if "**" in pattern else len(pattern) + deeper))
    named = ((file, file.relative.split("/")) for file in files)
    found = [file for file, parts in named if matches_pattern(parts, pattern)]
    # A named pipe that nobody writes to would hold the run for ever.
    return [f for f in found if not (_is_hidden(PurePosixPath(f.relative).name) or is_pipe(f.path))]


def matches_pattern(parts: list[str], pattern: list[str]) -> bool:
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return matches_pattern(parts, pattern[1:]) or matches_pattern(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and matches_pattern(parts[1:], pattern[1:])
