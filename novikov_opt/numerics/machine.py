"""The machine's memory and cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_inside = threading.local()


def free_memory() -> float:
    """Bytes that this process may still take, under its own limit and its container's."""
    import psutil

    process = psutil.Process()
    free = psutil.virtual_memory().available
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, cap - process.memory_info().vms)
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - process.memory_info().rss)
    return float(free)


def require_memory(floats: float, purpose: str) -> None:
    """Refuse work that needs more float64 values than memory holds, before it is allocated."""
    if floats > 4e6 and 8 * floats > (free := free_memory()):
        raise MemoryError(f"{purpose} needs {8e-9 * floats:.3g} GB, and {1e-9 * free:.3g} GB are free")


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be seen)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Lease:
    """BLAS's cores, lent to our own threads. Its thread count is global, so the last user restores it."""

    lock = threading.Lock()
    users = 0
    counts: Sequence[int] = ()


@contextmanager
def own_threads() -> Iterator[int]:
    """Run BLAS on one thread, and give the number that it had, so that thread limits hold for us too."""
    with _Lease.lock:
        if _Lease.users == 0:
            _Lease.counts = [library.num_threads for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _Lease.users += 1
    try:
        yield min(_Lease.counts or [os.cpu_count() or 1])
    finally:
        with _Lease.lock:
            _Lease.users -= 1
            if _Lease.users == 0:
                for library, count in zip(_blas(), _Lease.counts, strict=True):
                    library.set_num_threads(count)


@cache
def _pool(process: int) -> ThreadPoolExecutor:  # keyed by process: threads do not survive a fork
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="novikov_opt")


def in_parallel(work: Callable[[T], None], pieces: Sequence[T]) -> None:
    """Call `work` on every piece, on all cores. The work must release the GIL to gain from it."""
    queue = iter(pieces)

    def drain() -> None:
        _inside.busy = True
        try:
            for piece in queue:
                work(piece)
        finally:
            _inside.busy = False

    if len(pieces) < 2 or getattr(_inside, "busy", False):  # work within work already has every core
        for piece in queue:
            work(piece)
        return
    with own_threads() as cores:
        helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(cores, len(pieces)) - 1)]
        try:
            drain()
        finally:
            list(queue)  # on Ctrl-C, leave the helpers nothing more to do
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
