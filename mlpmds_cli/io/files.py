"""Paths: local files, pyarrow's file systems and `-`. Outputs appear whole or not at all."""

import atexit
import functools
import os
import shutil
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.fs

from mlpmds_cli.errors import MlpmdsError

PathLike = str | os.PathLike[str]
PARQUET_MARK = b"PAR1"
ZIP_MARK = b"PK\x03\x04"


def is_uri(path: PathLike) -> bool:
    return "://" in str(path)


def is_pipe(path: PathLike) -> bool:
    """Whether the path is `-`, a named pipe or a device: something that cannot be read twice."""
    return str(path) == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def input_name(path: PathLike) -> str:
    """What messages call this input."""
    return "standard input" if str(path) == "-" else str(path)


def locate(path: PathLike) -> tuple[pyarrow.fs.FileSystem, str]:
    """The file system that holds a path or URI, and the absolute path within it."""
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
        raise MlpmdsError(f"the name {str(path)!a} is not in UTF-8; rename the file")
    if not is_uri(path):
        return pyarrow.fs.LocalFileSystem(), str(Path(path).absolute())
    try:
        return pyarrow.fs.FileSystem.from_uri(str(path))
    except pa.ArrowException as error:
        raise MlpmdsError(f"{path} is not an address that pyarrow opens: {error}") from error


def absolute(path: PathLike) -> str:
    """The path as a process in any other folder must name it."""
    return str(path if is_uri(path) else Path(path).absolute())


def local_path(path: PathLike) -> Path | None:
    """Where a path or URI leads on this machine, links followed; None if it is elsewhere."""
    system, inner = locate(path)
    return Path(os.path.realpath(inner)) if system.type_name == "local" else None


@functools.cache
def open_pipe(path: str) -> Any:
    """The one buffered reader of a pipe, so that a look at its first bytes loses none."""
    return sys.stdin.buffer if path == "-" else Path(path).open("rb")


@functools.cache
def _spooled(path: str) -> str:
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="mlpmds-", delete=False) as spool:
        atexit.register(os.unlink, spool.name)
        shutil.copyfileobj(open_pipe(path), spool, 1 << 20)
    return spool.name


def open_input(path: PathLike) -> pa.NativeFile:
    """A file to read at any position. A pipe is first copied to a temporary file, once."""
    system, inner = locate(_spooled(str(path)) if is_pipe(path) else path)
    kind = system.get_file_info(inner).type
    if kind == pyarrow.fs.FileType.NotFound:
        raise MlpmdsError(f"{path} does not exist")
    if kind == pyarrow.fs.FileType.Directory:
        raise MlpmdsError(f"{path} is a folder; give a file")
    return system.open_input_file(inner)


def file_version(path: PathLike) -> tuple[int, int]:
    """A file's size and the time of its last change."""
    if is_pipe(path):
        return 0, 0
    system, inner = locate(path)
    info = system.get_file_info(inner)
    return info.size, info.mtime_ns


def sniff_format(path: PathLike) -> str:
    """`parquet`, `npz` or `text`, by the file's content. Text may be in gzip or zip."""
    with reading(path), open_input(path) as file:
        mark = file.read(4)
        if mark == ZIP_MARK:
            names = zipfile.ZipFile(file).namelist()
            return "npz" if all(name.endswith(".npy") for name in names) else "text"
    return "parquet" if mark == PARQUET_MARK else "text"


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn the complaints of the libraries that decode a file into one line that names it."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        reason = " ".join(str(error).split())[:200]
        raise MlpmdsError(f"{input_name(path)} is damaged or cut short: {reason}") from error


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, an output that is an input, is given twice or cannot be written.

    Inputs may be folders or patterns. None stands for a file that was not asked for.
    """
    from mlpmds_cli.io.listing import list_inputs

    sources = [path for path in inputs if path is not None]
    read = {_identity(file.path) for file in list_inputs(sources)}
    written = set()
    for output in outputs:
        if output is None:
            continue
        identity = _identity(output, stream=1)
        if identity in read and identity != "-" and not Path(output).is_char_device():
            raise MlpmdsError(f"{output} is also an input; give the output another name")
        if identity in written:
            raise MlpmdsError(f"two outputs would both go to {output}; give each its own name")
        written.add(identity)
        if not is_pipe(output) and (target := local_path(output)):
            _check_writable(output, target)


def _identity(path: PathLike, stream: int = 0) -> object:
    """A value that is equal for all names of one file. `-` may be redirected to a file."""
    local = None if str(path) == "-" else local_path(path)
    with suppress(OSError):
        status = os.fstat(stream) if str(path) == "-" else local and local.stat()
        if status and stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return local or str(path)


def _check_writable(output: PathLike, target: Path) -> None:
    if target.is_dir():
        raise MlpmdsError(f"{output} is a folder; give a file name")
    if not target.parent.is_dir():
        raise MlpmdsError(f"cannot write {output}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise MlpmdsError(f"cannot write {output}: the folder {target.parent} is read-only")


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` when the block ends without an error."""
    try:
        if str(path) == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_pipe(path):
            with Path(path).open("wb") as pipe:
                yield pipe
        elif target := local_path(path):
            yield from _replace_local(target)
        else:
            yield from _replace_remote(*locate(path))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MlpmdsError(f"cannot write {path}: {error.strerror or error}") from error


def hidden_sibling(path: str) -> str:
    """A new name beside `path` that neither a reader of the folder nor another run will take."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name[:40]}.{os.urandom(6).hex()}.partial"


@contextmanager
def scratch_folder(output: PathLike) -> Iterator[str]:
    """A hidden folder beside an output, by a name that other machines can use too."""
    beside = Path("mlpmds") if is_pipe(output) else output
    folder = hidden_sibling(absolute(beside))
    system, inner = locate(folder)
    system.create_dir(inner)
    try:
        yield folder
    finally:
        with suppress(OSError):
            system.delete_dir(inner)


def _replace_local(target: Path) -> Iterator[IO[bytes]]:
    partial = Path(hidden_sibling(target.as_posix()))
    unnamed = _open_unnamed(target.parent)
    try:
        with unnamed or partial.open("xb") as file:
            yield file
            file.flush()
            if unnamed:
                # Only with a folder descriptor does Python call linkat, which follows the link.
                os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> IO[bytes] | None:
    """A file with no name yet, so that a killed run leaves nothing behind. Linux has them."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _replace_remote(system: pyarrow.fs.FileSystem, target: str) -> Iterator[IO[bytes]]:
    partial = hidden_sibling(target)
    try:
        with system.open_output_stream(partial, compression=None) as file:
            yield file
        system.move(partial, target)
    finally:
        with suppress(OSError):
            system.delete_file(partial)
