"""Names of files: local paths, URIs of pyarrow's file systems, and `-`."""

import os
import re
import stat
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.fs

from mlpmds_cli.errors import MlpmdsError

PathLike = str | os.PathLike[str]
_LOCAL = pyarrow.fs.LocalFileSystem()
# What pathlib would drop from a path: a last or doubled slash, or a dot as a folder.
_UNTIDY = re.compile(r"/\.?(/|$)")


def is_uri(path: PathLike) -> bool:
    return "://" in str(path)


def is_pipe(path: PathLike) -> bool:
    """Whether the path is `-`, a named pipe or a device: something that cannot be read twice."""
    if is_uri(path):
        return False
    if str(path) == "-":
        return True
    try:
        return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)
    except (OSError, ValueError):
        return False


def input_name(path: PathLike) -> str:
    """What messages call this input."""
    return "standard input" if str(path) == "-" else str(path)


def split_query(path: PathLike) -> tuple[str, str]:
    """The path without a URI's `?name=value`, and that query. Any other `?` is a wildcard."""
    query = re.search(r"\?[\w-]+=.*", str(path)) if is_uri(path) else None
    return (str(path)[: query.start()], query[0]) if query else (str(path), "")


def without_query(path: PathLike) -> str:
    """The part of a path or URI that ends in its name and extension."""
    return split_query(path)[0]


def extension(path: PathLike) -> str:
    """The last suffix of a file's name, in lower case and with its dot."""
    return os.path.splitext(without_query(path).rstrip("/"))[1].lower()


def join(folder: PathLike, relative: str) -> str:
    """A path or URI below a folder."""
    if not is_uri(folder):
        return str(Path(folder, relative))
    base, query = split_query(folder)
    return f"{base.removesuffix('/')}/{quote(os.fsencode(relative))}{query}"


def locate(path: PathLike) -> tuple[pyarrow.fs.FileSystem, str]:
    """The file system that holds a path or URI, and the absolute path within it."""
    if not (name := absolute(path)).isascii() and re.search("[\ud800-\udfff]", name):
        raise MlpmdsError(f"the name {name} is not in UTF-8; rename the file")
    if not is_uri(path):
        return _LOCAL, name
    base, query = split_query(path)
    try:
        return pyarrow.fs.FileSystem.from_uri(base.replace("?", "%3F") + query)
    except (pa.ArrowException, UnicodeError) as error:
        raise MlpmdsError(f"{path} is not an address that pyarrow opens: {error}") from error


def file_info(path: PathLike) -> pyarrow.fs.FileInfo:
    system, inner = locate(path)
    return system.get_file_info(inner)


def make_parent(path: PathLike) -> None:
    """Make the folder that is to hold a file, and those above it."""
    system, inner = locate(path)
    system.create_dir(inner.rpartition("/")[0] or "/")


def absolute(path: PathLike) -> str:
    """The path as a process in any other folder must name it."""
    name = str(path)
    if is_uri(name):
        return name
    name = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
    return str(Path(name)) if _UNTIDY.search(name) else name


def local_path(path: PathLike) -> Path | None:
    """Where a path or URI leads on this machine, links followed; None if it is elsewhere."""
    if not is_uri(path):
        return Path(os.path.realpath(path))
    if not str(path).lower().startswith(("file:", "local:")):
        return None
    return Path(os.path.realpath(locate(path)[1]))
