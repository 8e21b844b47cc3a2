"""The steps of work that are under way. The command line shows them on a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Step:
    """Some work, and how many of its `unit` are `done`, of a `total` that may be unknown."""

    what: str
    total: int | None
    unit: str
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, amount: int) -> None:
        self.done += amount


_steps: list[Step] = []
# Each is called as a step begins, which may then hold the interpreter lock to its end.
watchers: list[Callable[[], None]] = []


@contextmanager
def progress(
    what: str, total: int | None = None, unit: str = "rows"
) -> Iterator[Callable[[int], None]]:
    """Name the work of a block. It gives a function to call with each amount that is done."""
    _steps.append(step := Step(what, total, unit))
    try:
        for watcher in watchers:
            watcher()
        yield step.advance
    finally:
        _steps.remove(step)


def current_step() -> Step | None:
    """The outermost step that has a known amount left, or else the innermost."""
    steps = _steps.copy()
    counted = (step for step in steps if step.done < (step.total or 0))
    return next(counted, steps[-1] if steps else None)
