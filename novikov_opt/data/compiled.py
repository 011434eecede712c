"""Loops that Numba compiles. It is imported on the first call, as that takes longer than a small solve."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def compiled(loop: F) -> F:
    """Compile a self-contained function on first use, and keep the result on disk for later runs."""

    @cache
    def machine_code() -> Any:
        from numba import njit

        options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
        try:
            return njit(loop, cache=True, **options)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            return njit(loop, **options)

    return cast(F, wraps(loop)(lambda *arguments: machine_code()(*arguments)))
