"""Open inputs and outputs. Outputs appear whole or not at all."""

import functools
import os
import shutil
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa
import pyarrow.fs

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.drafts import (
    Draft,
    hidden_sibling,
    open_draft,
    publish_all,
    remove,
    temporary,
)
from mlpmds_cli.io.files.listing import files_of, list_inputs
from mlpmds_cli.io.files.paths import (
    PathLike,
    absolute,
    file_info,
    input_name,
    is_pipe,
    is_uri,
    local_path,
    locate,
    without_query,
)
from mlpmds_cli.io.files.pipes import PipeWriter

GZIP_MARK = b"\x1f\x8b"
ZIP_MARK = b"PK\x03\x04"

_held: ContextVar[list[Draft]] = ContextVar("held")


@functools.cache
def open_pipe(path: str) -> Any:
    """The one buffered reader of a pipe, so that a look at its first bytes loses none."""
    return sys.stdin.buffer if path == "-" else Path(path).open("rb")


@functools.cache
def _spooled(path: str) -> str:
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="mlpmds-", delete=False) as spool:
        temporary(spool.name)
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
    """A file's size and the time of its last change, its sidecars included."""
    if is_pipe(path):
        return 0, 0
    parts = [file_info(part) for part in files_of(path)] or [file_info(path)]
    return sum(each.size or 0 for each in parts), max(each.mtime_ns or 0 for each in parts)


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
    sources = [path for path in inputs if path is not None]
    read = {_identity(part) for file in list_inputs(sources) for part in files_of(file.path)}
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
    with suppress(OSError):
        local = local_path(path) if is_uri(path) else path
        status = os.fstat(stream) if str(path) == "-" else local and os.stat(local)
        if status and stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return (str(path) != "-" and local_path(path)) or without_query(path)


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
    with _writing(path), ExitStack() as stack:
        if is_pipe(path):
            named = str(path) != "-"
            pipe = stack.enter_context(Path(path).open("wb")) if named else sys.stdout.buffer
            yield cast(IO[bytes], PipeWriter(pipe))
            return
        draft = open_draft(path)
        stack.callback(draft.discard)
        yield draft.file
        if (held := _held.get(None)) is None:
            draft.finish()
            draft.publish()
        else:
            held.append(draft)
            stack.pop_all()


@contextmanager
def through_path(file: IO[bytes], name: str) -> Iterator[str]:
    """A local path for a library to write, which is copied to the file when the block ends well."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="mlpmds-") as folder:
        path = Path(temporary(folder), name)
        yield str(path)
        with path.open("rb") as written:
            shutil.copyfileobj(written, file, 1 << 20)


@contextmanager
def holding_outputs(stack: ExitStack) -> Iterator[list[Draft]]:
    """Hold back the outputs that this thread writes in the block, to `finish` and `publish`.

    Those that are not published by the time that the stack closes are discarded.
    """
    drafts: list[Draft] = []
    token = _held.set(drafts)
    try:
        yield drafts
    finally:
        _held.reset(token)
        for draft in drafts:
            stack.callback(draft.discard)


@contextmanager
def all_or_none() -> Iterator[None]:
    """Publish the outputs that this thread writes in the block when it ends without an error.

    Write the largest last: the files that the others replace are copied, to be put back.
    """
    with ExitStack() as stack:
        with holding_outputs(stack) as drafts:
            yield
        finish(drafts)
        publish(drafts)


def finish(drafts: Sequence[Draft]) -> None:
    """Wait until these outputs are on the disk."""
    for draft in drafts:
        with _writing(draft.path):
            draft.finish()


def publish(drafts: Sequence[Draft]) -> None:
    """Give all these finished outputs their names, or none."""
    with _writing(" and ".join(str(draft.path) for draft in drafts)):
        publish_all(drafts)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MlpmdsError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def scratch_folder(output: PathLike) -> Iterator[str]:
    """A hidden folder beside an output, by a name that other machines can use too."""
    folder = hidden_sibling(absolute("mlpmds" if is_pipe(output) else output))
    system, inner = locate(folder)
    system.create_dir(inner)
    try:
        yield folder
    finally:
        remove(folder)
