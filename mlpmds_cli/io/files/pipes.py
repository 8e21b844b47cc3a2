"""Output to a pipe or a terminal. A reader that leaves does not change how a command ends."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any

from mlpmds_cli.terminal import escape_lines

_stopping = ContextVar("stopping", default=False)


class ReaderLeft(Exception):
    """The output pipe was closed within `stop_with_reader`."""


@contextmanager
def stop_with_reader() -> Iterator[None]:
    """For a feed, which may have no end: a pipe opened in the block raises when it is closed."""
    token = _stopping.set(True)
    try:
        yield
    finally:
        _stopping.reset(token)


class PipeWriter(io.RawIOBase):
    """Passes bytes on at once, and drops them when nobody reads. A terminal gets them escaped."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.pipe, self.on_terminal, self.stopping = pipe, pipe.isatty(), _stopping.get()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        if self.on_terminal:
            data = escape_lines(bytes(data).decode(errors="surrogateescape")).encode()
        try:
            self.pipe.write(data)
            self.pipe.flush()
        except BrokenPipeError:
            # What is still in the buffer, and all that follows, needs somewhere to go.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.pipe.fileno())
            if self.stopping:
                raise ReaderLeft from None
        return size
