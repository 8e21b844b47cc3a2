"""Run tasks on a Dask cluster, through joblib. Workers must see the same files as the client."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from mlpmds_cli.errors import MlpmdsError

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 5
WORKER_SECONDS = 15


def cluster_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], scheduler: str
) -> Iterator[Result]:
    """`map` on the cluster, in order. A task whose worker dies runs again on another."""
    import joblib

    with _connect(scheduler):
        parallel = joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator")
        results = parallel(joblib.delayed(function)(task) for task in tasks)
        yield from results


@contextmanager
def _connect(scheduler: str) -> Iterator[None]:
    import joblib

    try:
        import distributed
    except ImportError as error:
        raise MlpmdsError("--scheduler needs Dask: pip install 'mlpmds[cluster]'") from error
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise MlpmdsError(f"cannot reach a Dask scheduler at {scheduler}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield
