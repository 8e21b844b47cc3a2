"""Outputs while they are being written, and other files that must not outlive the process."""

import atexit
import io
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pyarrow.fs import FileType

from mlpmds_cli.io.files.paths import PathLike, local_path, locate, split_query

_CACHED_BYTES, _BYTES_SENT_AT_ONCE = 1 << 28, 1 << 24
_temporaries: set[str] = set()


def temporary(path: str) -> str:
    """Mark a file or folder, made or to be made, for `remove_temporaries`."""
    _temporaries.add(path)
    return path


def hidden_sibling(path: PathLike) -> str:
    """A temporary name beside an absolute path, which no reader and no other run will take."""
    base, query = split_query(path)
    folder, _, name = base.rpartition("/")
    # An escape in a URI must not be cut in two.
    start = name.partition("%")[0][:40]
    return temporary(f"{folder}/.{start}.{os.urandom(6).hex()}.partial{query}")


def remove(path: str) -> None:
    """Delete a temporary file or folder, if it is there."""
    with suppress(OSError, ValueError):
        system, inner = locate(path)
        is_folder = system.get_file_info(inner).type == FileType.Directory
        (system.delete_dir if is_folder else system.delete_file)(inner)
    _temporaries.discard(path)


@atexit.register
def remove_temporaries() -> None:
    """Delete all that is unfinished, as the process ends."""
    for path in list(_temporaries):
        remove(path)


class Draft:
    """A file beside `path` that is to take its place, on any file system."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.system, self.target = locate(path)
        self.hidden = hidden_sibling(path)
        self.file = self._open()

    def _open(self) -> IO[bytes]:
        return self.system.open_output_stream(locate(self.hidden)[1], compression=None)

    def finish(self) -> None:
        """Do all that may fail for want of space."""
        self.file.close()

    def publish(self) -> None:
        self.system.move(locate(self.hidden)[1], self.target)

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        remove(self.hidden)


class _WrittenBehind(io.FileIO):
    """A long file goes to the disk as it grows. Past its start, its memory is used again."""

    _written = _sent = 0

    def write(self, data: Any) -> int:
        count = super().write(data)
        self._written += count
        if self._written - self._sent >= _BYTES_SENT_AT_ONCE:
            # Linux starts to write the pages that are dirty, and drops those that are clean.
            start = min(self._sent, _CACHED_BYTES)
            os.posix_fadvise(self.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
            self._sent = self._written
        return count


class LocalDraft(Draft):
    """On Linux it has no name until it is published, so not even SIGKILL leaves it behind."""

    def _open(self) -> IO[bytes]:
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with suppress(OSError):
                flags = os.O_TMPFILE | os.O_WRONLY
                number = os.open(os.path.dirname(self.target), flags, 0o666)
                return io.BufferedWriter(_WrittenBehind(number, "w"))
        return Path(self.hidden).open("xb")

    def finish(self) -> None:
        self.file.flush()
        # Or a power cut could leave the new name on an empty file.
        os.fsync(self.file.fileno())

    def publish(self) -> None:
        if not os.path.exists(self.hidden):
            # Only with a folder descriptor does Python call linkat, which follows the link.
            number = self.file.fileno()
            os.link(f"/proc/self/fd/{number}", self.hidden, src_dir_fd=number)
        self.file.close()
        with suppress(FileNotFoundError):
            shutil.copymode(self.target, self.hidden)
        os.replace(self.hidden, self.target)


def open_draft(path: PathLike) -> Draft:
    local = local_path(path)
    return Draft(path) if local is None else LocalDraft(local)


def publish_all(drafts: Sequence[Draft]) -> None:
    """Publish each draft, or put back what was replaced. All but the last should be small."""
    if len(drafts) < 2:
        for draft in drafts:
            draft.publish()
        return
    first, *rest = drafts
    system, target, backup = first.system, first.target, hidden_sibling(first.path)
    existed = system.get_file_info(target).is_file
    try:
        if existed:
            copy = shutil.copy2 if isinstance(first, LocalDraft) else system.copy_file
            copy(target, locate(backup)[1])
        first.publish()
        try:
            publish_all(rest)
        except BaseException:
            if existed:
                system.move(locate(backup)[1], target)
            else:
                system.delete_file(target)
            raise
    finally:
        remove(backup)
