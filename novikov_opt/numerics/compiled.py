"""Loops that Numba compiles. Loading it takes longer than a small solve, so that waits until it pays."""

from collections.abc import Callable
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

_LOADING = 0.25  # seconds, about
_forgone = 0.0


def pays(seconds: float) -> bool:
    """Whether to use compiled code that would save this long: yes, once such savings add up to its loading."""
    global _forgone
    _forgone += seconds
    return _forgone >= _LOADING


def compiled(loop: F) -> F:
    """Compile a function on first use, with any compiled ones that it calls, and keep that on disk."""

    @cache
    def machine_code() -> Any:
        from numba import njit

        pays(_LOADING)
        np.empty(30 << 17)  # once glibc has freed a large block, it reuses memory for smaller ones, unpaged
        scope = loop.__globals__
        called = {
            name: scope[name].machine_code()
            for name in loop.__code__.co_names
            if hasattr(scope.get(name), "machine_code")
        }
        function = update_wrapper(FunctionType(loop.__code__, scope | called), loop)
        options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
        try:
            return njit(function, cache=True, **options)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            return njit(function, **options)

    call: Any = update_wrapper(lambda *arguments: machine_code()(*arguments), loop)
    call.machine_code = machine_code
    return cast(F, call)


def sooner(loop: F, steps: int) -> F:
    """A compiled loop, or its plain Python while that would finish sooner."""
    return loop if pays(3e-7 * steps) else loop.__wrapped__  # type: ignore[attr-defined]


def prefetch(array: Any, index: int) -> None:
    """In compiled code, ask memory for the entry at a flat index, which may lie past the end."""


def _prefetch_instruction() -> Any:
    from llvmlite import ir
    from numba import config, extending, types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte)
        # To read, into every cache, as data.
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [byte], kind), [address, *map(flag, (0, 3, 1))]
        )

    instruction = extending.intrinsic(lambda _, array, index: (types.void(array, index), emit))
    return prefetch if config.DISABLE_JIT else instruction


vars(prefetch).update(machine_code=_prefetch_instruction)
