"""Local threads. NumPy, Arrow and the compiled kernels all release the interpreter lock."""

import importlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Each thread holds a batch of rows, so memory would otherwise grow with the machine's cores.
MOST_DEFAULT_THREADS = 8


def keep_freed_memory() -> None:
    """Spare loops over blocks the page faults of their temporaries.

    glibc gives large freed blocks back to the system. Once it has freed one of this size, which is
    never touched, it keeps all smaller ones for reuse.
    """
    bytes(30 << 20)


def thread_count(jobs: int | None, most: int = MOST_DEFAULT_THREADS) -> int:
    """`jobs`, or else the number of cores that this process may use, up to `most`."""
    if jobs:
        return jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, most)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """`map` on threads. Results keep their order, and only a few items are in flight at once."""
    threads = thread_count(jobs)
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def importing(module: str) -> Iterator[None]:
    """Load a module meanwhile. Some take as long to load as millions of rows take to read."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(importlib.import_module, module)
        yield
