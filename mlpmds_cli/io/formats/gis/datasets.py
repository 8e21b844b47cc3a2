"""The datasets in an input, as GDAL may be shown them.

GDAL chooses a driver by a file's name and content, reads whatever lies beside it, and takes some
names for addresses. So it sees only checked files, under names of ours, in a folder of ours.
"""

import functools
import gzip
import json
import mmap
import re
import shutil
import sqlite3
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.drafts import temporary
from mlpmds_cli.io.files.listing import files_of
from mlpmds_cli.io.files.paths import extension, input_name, is_pipe, local_path, without_query
from mlpmds_cli.io.files.streams import GZIP_MARK, ZIP_MARK, file_version, open_input, reading
from mlpmds_cli.io.formats.readers import Input, sniff_format
from mlpmds_cli.io.formats.registry import (
    GEODATABASE,
    GEOJSON,
    GEOPACKAGE,
    GIS_FORMATS,
    SHAPEFILE,
    Format,
)

_BY_EXTENSION = {ending: each for each in GIS_FORMATS for ending in each.extensions + each.sidecars}
# GDAL takes a key in any case, with escapes, in either quotes and up to a NUL.
_CRS_MEMBER = re.compile(
    rb"""["'](?:c|\\u00[46]3)(?:r|\\u00[57]2)(?:s|\\u00[57]3)(?:\\u0000.*?)?["']\s*(?::\s*)?(?=[{/])""",
    re.IGNORECASE,
)
_NEXT_RECORD = re.compile(rb"\}[ \t\r]*\n[\s\x1e]*\{")
_OWN_INDEX = re.compile(r'(?i)CREATE VIRTUAL TABLE ("[^"]*"|\w+) USING (rtree|fts\d)\s*\(')


class Dataset(NamedTuple):
    """What GDAL opens as `address`. The input calls it `name`, and may list so many `records`."""

    path: Path
    name: str
    format: Format
    address: str
    records: int | None = None


def datasets(source: Input) -> list[Dataset]:
    """One dataset, or those in a zip file. Each process prepares them once."""
    return _prepared(source.path, source.format, local_path(source.path), file_version(source.path))


@functools.cache
def _prepared(path: str, kind: Format, *version: object) -> list[Dataset]:
    folder = Path(temporary(tempfile.mkdtemp(prefix="mlpmds-")))
    with reading(path):
        found = _gather(path, kind, folder)
        return [_checked(file, name, input_name(path)) for name, file in found.items()]


def _gather(path: str, kind: Format, folder: Path) -> dict[str, Path]:
    """Link, copy or unpack the input into the folder."""
    name = "data" if is_pipe(path) else PurePosixPath(without_query(path)).stem
    main, parts = folder / f"data{kind.extensions[0]}", files_of(path)
    if kind == GEODATABASE and parts != [path]:
        for part in parts:
            _link(part, main / PurePosixPath(without_query(part)).name)
        return {name: main}
    with open_input(path) as file:
        mark = file.read(4)
        file.seek(0)
        if mark.startswith(ZIP_MARK):
            return _unpack(zipfile.ZipFile(file), folder, input_name(path))
        if mark.startswith(GZIP_MARK):
            _copy(gzip.open(file), main)  # noqa: SIM115
        else:
            _link(path, main)
    for sidecar in parts[1:]:
        _link(sidecar, main.with_suffix(extension(sidecar)))
    return {name: main}


def _link(path: str, link: Path) -> None:
    link.parent.mkdir(exist_ok=True)
    if not is_pipe(path) and (local := local_path(path)):
        link.symlink_to(local)
    else:
        with open_input(path) as file:
            _copy(file, link)


def _copy(file: IO[bytes] | gzip.GzipFile, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    with target.open("wb") as copy:
        shutil.copyfileobj(file, copy, 1 << 20)


def _unpack(archive: zipfile.ZipFile, folder: Path, name: str) -> dict[str, Path]:
    """Each dataset by its name in the archive, with its extension only if formats are mixed."""
    found: dict[PurePosixPath, Path] = {}
    for stored in archive.infolist():
        member = PurePosixPath(stored.filename)
        inside = member.parent.suffix.lower() in GEODATABASE.extensions
        owner = member.parent if inside else member
        kind = _BY_EXTENSION.get(ending := owner.suffix.lower())
        if kind is None or stored.is_dir() or member.name.startswith("."):
            continue
        key = owner.with_suffix(kind.extensions[0])
        main = found.setdefault(key, folder / f"data{len(found)}{key.suffix}")
        target = main.with_suffix(ending) if ending in kind.sidecars else main
        try:
            with archive.open(stored) as file:
                _copy(file, main / member.name if inside else target)
        except RuntimeError as error:  # a password, or a compression method that Python lacks
            raise MlpmdsError(f"cannot unpack {name}: {error}; unpack it first") from error
    found = {key: main for key, main in found.items() if main.exists()}
    mixed = len({key.suffix for key in found}) > 1
    return {str(key if mixed else key.with_suffix("")): main for key, main in found.items()}


def _checked(path: Path, name: str, file: str) -> Dataset:
    kind = _BY_EXTENSION[path.suffix]
    if kind != GEODATABASE:
        with path.open("rb") as opened:
            packed = opened.read(4).startswith((ZIP_MARK, GZIP_MARK))
        if packed or sniff_format(path) != kind:
            raise MlpmdsError(f"{file}: {name} is not {kind.label}, though it is named so")
    if kind == GEOJSON:
        return _json_dataset(path, name, file)
    if kind == GEOPACKAGE:
        _refuse_virtual_tables(path, file)
    if kind == GEODATABASE and any(map(_is_short, path.glob("*.gdbtable"))):
        raise EOFError("one of its tables is shorter than it says")
    records = _shapefile_records(path, file) if kind == SHAPEFILE else None
    return Dataset(path, name, kind, str(path), records)


@contextmanager
def mapped(path: Path) -> Iterator[Any]:
    """A file's bytes, to be searched without holding them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _is_short(table: Path) -> bool:
    """GDAL takes a geodatabase's table that is cut short for an empty one."""
    with table.open("rb") as file:
        return table.stat().st_size < max(int.from_bytes(file.read(32)[24:], "little"), 32)


def _shapefile_records(path: Path, file: str) -> int:
    """The records that are not deleted. GDAL takes a file that is cut short for empty cells."""
    if missing := [end for end in (".shx", ".dbf") if not path.with_suffix(end).exists()]:
        raise MlpmdsError(
            f"{file} is a Shapefile without its {' and '.join(missing)}; keep all its files side "
            "by side under one name, or in one zip file"
        )
    with mapped(path) as shapes:
        if len(shapes) < 2 * int.from_bytes(shapes[24:28], "big"):
            raise EOFError("its .shp is shorter than it says")
    if path.with_suffix(".dbf").stat().st_size >= 32:
        with mapped(path.with_suffix(".dbf")) as table:
            count, start, width = struct.unpack("<IHH", table[4:12])
            indexed = path.with_suffix(".shx").stat().st_size == 100 + 8 * count
            if indexed and len(table) >= (end := start + count * width):
                return count - table[start : end : width or 1].count(b"*")
    raise EOFError("its .shx and .dbf do not hold the same number of records")


def _json_dataset(path: Path, name: str, file: str) -> Dataset:
    """The address names the driver, since GDAL has others that take JSON for instructions."""
    with mapped(path) as data:
        starts = [found.end() for found in _CRS_MEMBER.finditer(data)]
        if any(_may_be_link(data[start : start + 20_000]) for start in starts):
            raise MlpmdsError(
                f'{file} gives its CRS as a link, which is never fetched; delete its "crs" member '
                "and give `crs`"
            )
        if not re.search(rb'"(Feature|FeatureCollection|coordinates)"', data):
            raise MlpmdsError(f"{file} is JSON, and not GeoJSON; save its table as CSV")
        records = None
        if data[:1] == b"\x1e" or _NEXT_RECORD.search(data):
            path = path.with_name(f"{path.stem}.json")
            records = _collect(data, path)
    return Dataset(path, name, GEOJSON, f"GeoJSON:{path}", records)


def _collect(lines: Any, target: Path) -> int:
    """Join features into a collection, and count them.

    GDAL's own driver for the line form passes over damaged lines, and respells dates.
    """
    start, count = lines.find(b"{"), 1
    with target.open("wb") as file:
        file.write(b'{"type": "FeatureCollection", "features": [')
        for gap in _NEXT_RECORD.finditer(lines):
            file.write(lines[start : gap.start()] + b"},\n")
            start, count = gap.end() - 1, count + 1
        file.write(lines[start:] + b"]}")
    return count


def _may_be_link(text: bytes) -> bool:
    try:
        members = json.JSONDecoder(object_pairs_hook=list).raw_decode(text.decode("latin-1"))[0]
    except (ValueError, RecursionError):
        return True
    kinds = (str(value).lower() for key, value in members if key.lower().startswith("type"))
    return any(kind.startswith(("link", "url")) for kind in kinds)


def _refuse_virtual_tables(path: Path, file: str) -> None:
    """A virtual table, other than an index, takes its rows from some other file or address."""
    real = path.resolve()
    # Unless edits are pending in a log, SQLite need not make one beside the user's file.
    mode = "mode=ro" if Path(f"{real}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{real.as_uri()}?{mode}", uri=True)) as database:
            tables = database.execute("SELECT name, sql FROM sqlite_master").fetchall()
    except sqlite3.Error as error:
        raise MlpmdsError(f"{file} is damaged or cut short: {error}") from error
    for name, sql in tables:
        if re.search(r"(?is)\bvirtual\b.*\busing\b", str(sql)) and not _OWN_INDEX.match(str(sql)):
            raise MlpmdsError(
                f"{file} has the virtual table {name}, which refers to other data and is never "
                "followed; export the layer to a GeoPackage of its own"
            )
