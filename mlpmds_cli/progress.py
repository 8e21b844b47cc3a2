"""A progress bar for long work, where a command's messages go to a terminal."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 0.5
_terminal = threading.Lock()


@contextmanager
def progress(what: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """Give a function to call with each amount done. The bar shows once the work proves long.

    Work that is part of other work with a bar gets none of its own.
    """
    wanted = sys.stderr.isatty() and logging.getLogger(__name__).isEnabledFor(logging.INFO)
    wanted = wanted and _terminal.acquire(blocking=False)
    start, done = time.monotonic(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is not None:
            bar.update(amount)
        elif wanted and time.monotonic() - start > _QUIET_SECONDS:
            from tqdm import tqdm

            style: Any = {"unit": f" {unit}", "unit_scale": unit != "files", "leave": False}
            bar = stack.enter_context(tqdm(desc=what, total=total, initial=done, **style))

    with ExitStack() as stack:
        if wanted:
            stack.callback(_terminal.release)
        yield advance
