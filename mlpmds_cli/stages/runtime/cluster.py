"""Run tasks on a Dask cluster, through joblib. Workers must see the same files as the client."""

import functools
import importlib.metadata
import logging
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from mlpmds_cli.errors import MlpmdsError

logger = logging.getLogger(__name__)

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 3
WORKER_SECONDS = 30
_CHECK_SECONDS = 1


def cluster_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], scheduler: str
) -> Iterator[Result]:
    """`map` on the cluster, in order. A task whose worker dies runs again on another."""
    # joblib would scatter a large argument to one worker, and it would be lost with that worker.
    calls = [functools.partial(function, task) for task in tasks]
    outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _connect(scheduler) as client:
        # joblib waits for ever on a cluster that has broken, so this thread keeps watch instead.
        threading.Thread(target=_dispatch, args=(client, calls, outcomes), daemon=True).start()
        for _ in calls:
            outcome = _next_outcome(client, outcomes, scheduler)
            if isinstance(outcome, BaseException):
                _check_cluster(client, scheduler)
                raise outcome
            yield outcome


def _dispatch(client: Any, calls: list[Any], outcomes: queue.SimpleQueue[Any]) -> None:
    import joblib

    try:
        with joblib.parallel_config(backend="dask", client=client):
            parallel = joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator")
            for result in parallel(joblib.delayed(call)() for call in calls):
                outcomes.put(result)
    except BaseException as error:
        outcomes.put(error)


def _next_outcome(client: Any, outcomes: queue.SimpleQueue[Any], scheduler: str) -> Any:
    while True:
        try:
            return outcomes.get(timeout=_CHECK_SECONDS)
        except queue.Empty:
            _check_cluster(client, scheduler)


def _check_cluster(client: Any, scheduler: str) -> None:
    """Raise if the scheduler is gone, it has had no worker for long, or it has given up a task."""
    try:
        if client.status != "running":
            raise ConnectionError(client.status)
        if not client.nthreads():
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        raise MlpmdsError(
            f"the cluster at {scheduler} has had no worker for {WORKER_SECONDS} s; "
            f"start one with `dask worker {scheduler}`"
        ) from error
    except (OSError, RuntimeError) as error:
        raise MlpmdsError(f"lost the Dask scheduler at {scheduler}") from error
    for state in list(client.futures.values()):
        if state.status == "error":
            reason = " ".join(str(state.exception).split())[:300]
            raise MlpmdsError(f"the cluster at {scheduler} gave up a task: {reason}")


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError as error:
        raise MlpmdsError(
            "`scheduler` needs Dask: install mlpmds with its cluster extra"
        ) from error
    if not logger.isEnabledFor(logging.DEBUG):
        # Dask logs pages of tracebacks for the faults that this module reports in one line.
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise MlpmdsError(
            f"cannot reach a Dask scheduler at {scheduler!r}; give the address that "
            "`dask scheduler` prints"
        ) from error
    with client:
        _check_cluster(client, scheduler)
        _check_release(client)
        yield client


def _check_release(client: Any) -> None:
    """Tasks name functions of this package, so every worker needs the same release of it."""
    ours = importlib.metadata.version("mlpmds")
    for worker, theirs in client.run(
        importlib.metadata.version, "mlpmds", on_error="return"
    ).items():
        if theirs != ours and not isinstance(theirs, OSError):
            raise MlpmdsError(f"the worker at {worker} lacks mlpmds {ours}; install it there")
