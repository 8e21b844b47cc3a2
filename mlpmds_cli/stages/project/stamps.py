"""What a folder of maps remembers: in `.mlpmds/`, a stamp for each map that says whose it is."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.listing import files_of, is_folder, matches_pattern, walk
from mlpmds_cli.io.files.paths import (
    PathLike,
    absolute,
    file_info,
    is_uri,
    join,
    local_path,
    locate,
    make_parent,
    without_query,
)
from mlpmds_cli.io.files.streams import file_version, open_input

STATE = ".mlpmds"
_LONGEST_NAME = 255


class Stamp(NamedTuple):
    """The map `name` in `folder` was made from `input` by `job`, with these counts of points.

    A stamp that is cut short, or is from release 0.1.0, has only its name. `input` is written
    with its links, and read as the `address` that they lead to now.
    """

    name: str
    folder: str = ""
    input: str = ""
    job: str = ""
    input_version: Sequence[int] = ()
    map_version: Sequence[int] = ()
    placed: int = 0
    outside: int = 0

    def matches(self, path: str) -> bool:
        """Whether the map at `path` is as it was when it was stamped."""
        return self.map_version == [*file_version(path)]

    def write(self, folder: PathLike) -> None:
        make_parent(path := stamp_path(folder, self.name))
        system, inner = locate(path)
        # Not worth a flush or a rename: without its stamp, a map is recognised by its rows.
        with system.open_output_stream(inner, compression=None) as file:
            file.write(json.dumps(self._asdict()).encode())


def stamp_path(folder: PathLike, name: str) -> str:
    if len(os.fsencode(f"{name.rpartition('/')[2]}.stamp")) > _LONGEST_NAME:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return join(folder, f"{STATE}/{name}.stamp")


def read_stamps(folder: PathLike) -> dict[str, Stamp]:
    """The stamps by their maps' names."""
    stamps: dict[str, Stamp] = {}
    for file in walk(join(folder, STATE)):
        if file.relative.endswith(".stamp"):
            with open_input(file.path) as text:
                try:
                    stamp = Stamp(**json.loads(text.read()))
                except (ValueError, TypeError):
                    stamp = Stamp(file.relative.removesuffix(".stamp"))
            # Stamps lead to deletions, so none may name a file outside its folder.
            if not {"..", ""} & {*stamp.name.split("/")}:
                stamps[stamp.name] = stamp
    inputs = addresses(stamp.input for stamp in stamps.values())
    return {name: stamp._replace(input=next(inputs)) for name, stamp in stamps.items()}


def address(path: PathLike, resolve: Callable[[str], str] = os.path.realpath) -> str:
    """One name for an input from any working folder, without a URI's keys and options."""
    if is_uri(path) and local_path(path) is None:
        return re.sub(r"(?<=://)([^/:@]*:[^/@]*@)", "", without_query(path)).rstrip("/")
    # A link that is pointed at a newer file is the same input, changed.
    file = Path(file_info(path).path if is_uri(path) else path)
    return str(Path(resolve(str(file.parent)), file.name))


def addresses(paths: Iterable[str]) -> Iterator[str]:
    """The `address` of each, with one look at each folder."""
    resolve = functools.cache(os.path.realpath)
    return (path and address(path, resolve) for path in paths)


def linked_address(path: PathLike) -> str:
    """`address` with its links kept, so that `current/` is one input wherever it points."""
    return address(path) if is_uri(path) else absolute(path)


def covers(given: PathLike, source: str) -> bool:
    """Whether an address is that of this input, or within this folder or pattern."""
    if is_folder(given):
        return source.startswith(address(join(given, "_"))[:-1])
    return source == address(given) or matches_pattern(source.split("/"), address(given).split("/"))


def input_version(path: PathLike) -> list[int]:
    """Size and times. A copy with another's size and time of change still has its own ctime."""
    parts = (local_path(part) if is_uri(part) else Path(part) for part in files_of(path))
    return [*file_version(path), *(part.stat().st_ctime_ns for part in parts if part)]


def is_gone(stamp: Stamp, given: Sequence[PathLike]) -> bool:
    """Whether the input is known to be no more. A URI takes the keys of one given for its host."""
    if not is_uri(stamp.input):
        return not os.path.lexists(stamp.input)
    for path in filter(is_uri, given):
        if urlsplit(address(path))[:2] == urlsplit(stamp.input)[:2]:
            uri = urlsplit(str(path))._replace(path=urlsplit(stamp.input).path).geturl()
            with suppress(MlpmdsError, OSError):
                return not file_info(uri).is_file
    return False
