"""One line on a terminal that says what a long command is doing."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlpmds_cli.progress import Step, current_step, progress, watchers

_QUIET_SECONDS, _REDRAW_SECONDS = 0.5, 0.2


class StatusLine:
    """Shows the current step on standard error, once a command has proved long."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shown: Step | None = None
        self._started, self._in_pipeline = 0.0, False

    @contextmanager
    def showing(self, in_pipeline: bool) -> Iterator[None]:
        """In a pipeline only counted work shows: a command that waits has nothing to say."""
        self._started, self._in_pipeline = time.monotonic(), in_pipeline
        ended = threading.Event()

        def redraw() -> None:
            while not ended.wait(_REDRAW_SECONDS):
                self._draw()

        (thread := threading.Thread(target=redraw, daemon=True)).start()
        watchers.append(self._draw_new)
        try:
            with progress("Working"):
                yield
        finally:
            watchers.remove(self._draw_new)
            ended.set()
            thread.join()
            self._show(None)

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """Keep the line empty, for a message."""
        with self._lock:
            self._show(None)
            yield

    def _draw_new(self) -> None:
        if self._shown and current_step() is not self._shown:
            self._draw()

    def _draw(self) -> None:
        if time.monotonic() - self._started > _QUIET_SECONDS:
            step = current_step()
            self._show(step if step and (step.done or not self._in_pipeline) else None)

    def _show(self, step: Step | None) -> None:
        with self._lock, suppress(OSError):  # the terminal may have been closed
            if step or self._shown:
                self._shown = step
                os.write(
                    sys.stderr.fileno(), f"\r{self._text(step) if step else ''}\x1b[K".encode()
                )

    def _text(self, step: Step) -> str:
        from tqdm import tqdm

        # With room for the ^C that the terminal echoes, which would otherwise start a new line.
        now, width = time.monotonic(), (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 3
        if step.total == 1 or not (step.total or step.done):
            return f"{step.what} [{tqdm.format_interval(now - self._started)}]"[:width]
        plain, unit = sys.stderr.encoding != "utf-8", f" {step.unit}"
        amounts = step.done, step.total, now - step.started
        return tqdm.format_meter(*amounts, width, step.what, plain, unit, step.unit != "files")


status_line = StatusLine()
