"""Loops that Numba compiles. Loading it takes longer than a small solve, so that waits until it pays."""

from collections.abc import Callable
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any, cast

import numpy as np

_LOADING = 0.3  # seconds, about
_PLAIN_STEP = 3e-7  # seconds for one turn of a loop in plain Python
_forgone = 0.0


def load_compiler() -> None:
    """Use compiled code from now on, as a process that has run for a while does."""
    global _forgone
    _forgone = _LOADING


def compiled[F: Callable[..., Any]](loop: F) -> F:
    """Compile a function on first use, with any compiled ones that it calls, and keep that on disk."""

    def calling(version: str) -> Callable[..., Any]:
        scope = loop.__globals__
        names = (name for name in loop.__code__.co_names if hasattr(scope.get(name), version))
        called = {name: getattr(scope[name], version)() for name in names}
        return update_wrapper(FunctionType(loop.__code__, scope | called), loop)

    @cache
    def machine_code() -> Callable[..., Any]:
        from numba import njit

        load_compiler()
        np.empty(30 << 17)  # once glibc has freed a large block, it reuses memory for smaller ones, unpaged
        options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
        try:
            return njit(calling("machine_code"), cache=True, **options)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            return njit(calling("machine_code"), **options)

    call = update_wrapper(lambda *arguments: machine_code()(*arguments), loop)
    vars(call).update(machine_code=machine_code, plain=cache(lambda: calling("plain")))
    return cast(F, call)


def or_in_numpy[F: Callable[..., Any]](same: Callable[..., object]) -> Callable[[F], F]:
    """Compile a loop that is one NumPy call, and use that call where its caller runs as plain Python."""

    def decorate(loop: F) -> F:
        vars(call := compiled(loop))["plain"] = lambda: same
        return call

    return decorate


def sooner[F: Callable[..., Any]](loop: F, steps: float) -> F:
    """A compiled loop, or the same loop in plain Python until the time lost that way would pay for loading."""
    global _forgone
    _forgone += _PLAIN_STEP * steps
    return loop if _forgone >= _LOADING else np.errstate(all="ignore")(vars(loop)["plain"]())


def prefetch(array: np.ndarray, index: int) -> None:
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


def ranked(value: Any, place: int, mask: int) -> Any:
    """An integer that sorts as this float does, is as wide, and has `place` in the last bits, those of the `mask`.

    The largest of these gives both a largest value and its place, in a loop that can be vectorised.
    """
    bits = value.view(f"i{value.itemsize}")
    return (bits ^ np.iinfo(bits).max if bits < 0 else bits) & ~mask | place


def _ranked_instructions() -> Any:
    """Numba's own operators would widen every integer to 64 bits, which halves a vector of float32."""
    from numba import config, extending, types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        bits = builder.bitcast(arguments[0], kind)
        place, mask = (builder.trunc(own, kind) for own in arguments[1:])
        flips = builder.lshr(builder.ashr(bits, kind(kind.width - 1)), kind(1))
        return builder.or_(builder.and_(builder.xor(bits, flips), builder.not_(mask)), place)

    def typed(_: Any, value: Any, place: Any, mask: Any) -> Any:
        return types.Integer.from_bitwidth(value.bitwidth)(value, types.int64, types.int64), emit

    return ranked if config.DISABLE_JIT else extending.intrinsic(typed)


vars(ranked).update(machine_code=_ranked_instructions)
