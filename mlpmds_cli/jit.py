"""numba, set up the one way that every kernel uses. Import this late: it takes half a second."""

from collections.abc import Callable
from typing import Any

import numba

# Every fast-math flag but those that assume no NaN or infinity.
_FLAGS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, to run without the interpreter lock; cache on disk where possible.

    The cache notices edits to the function's own file only, so keep its callees in that file.
    """
    try:
        return numba.njit(cache=True, nogil=True, **_FLAGS)(function)
    except RuntimeError:  # no folder for the cache is writable
        return numba.njit(nogil=True, **_FLAGS)(function)


def allow_in_kernels(*functions: Callable[..., Any]) -> None:
    """Let kernels call these plain functions, which NumPy code can still call on whole arrays."""
    for function in functions:
        numba.extending.register_jitable(forceinline=True, **_FLAGS)(function)
