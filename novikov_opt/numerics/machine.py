"""The machine's memory and cores, and what our threads and processes must leave as they found it."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from itertools import chain, dropwhile, repeat, takewhile
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import LibController

from novikov_opt.numerics.deadline import in_time

_FEW_FLOATS = 4e6  # up to this, asking how much memory is free costs more than it guards
_WATCH_SECONDS = 0.2  # between looks at whether a worker's caller still lives
_FORK_SECONDS = 30.0  # the longest that a fork waits for other threads, which might be waiting for it
_FORK_POLL_SECONDS = 0.005
_OURS = __name__.partition(".")[0] + "."
_ONLY_WAITING = (".machine", ".worker")  # our modules in which a thread waits, and computes nothing
_PROCESS = Path("/proc/self")
# By file system: a control group's files for its limit and its use, and the prefix of its totals in memory.stat.
_GROUP_FILES = {
    "cgroup2": ("memory.max", "memory.current", ""),
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}

_inside = threading.local()


def free_memory() -> float:
    """Bytes that this process may still take, under its own limits and those of its control groups."""
    import psutil

    process = psutil.Process()
    free = [psutil.virtual_memory().available]
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(resource)[0]) > 0:
                free.append(cap - taken)
    with suppress(OSError):  # only Linux has control groups
        for folder, system in _control_groups():
            with suppress(OSError, ValueError):  # a group with no limit has no such file, or "max" in it
                free.append(_free_in_group(folder, *_GROUP_FILES[system]))
    return float(max(0, min(free)))


def _control_groups() -> Iterator[tuple[Path, str]]:
    """The folder and the file system of this process's memory group, and of each ancestor that it can see."""
    own = {}
    for line in os.fsdecode((_PROCESS / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in os.fsdecode((_PROCESS / "mountinfo").read_bytes()).splitlines():
        mount, _, source = line.partition(" - ")
        if (system := source.partition(" ")[0]) in own:
            root, place = mount.split()[3:5]  # a container mounts only its own branch of the tree
            if own[system].is_relative_to(root):
                branch = own[system].relative_to(root)
                yield from ((place / part, system) for part in (branch, *branch.parents))


def _free_in_group(folder: Path, limit: str, usage: str, prefix: str) -> int:
    """The limit less what all the group's processes use. Cached files give way, so they count as free."""
    free = int((folder / limit).read_text()) - int((folder / usage).read_text())
    with suppress(OSError):
        totals = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        free += sum(int(totals.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return free


def require_memory(floats: float, purpose: str) -> None:
    """Refuse work that needs more float64 values than memory holds, before it is allocated."""
    if floats > _FEW_FLOATS and 8 * floats > (free := free_memory()):
        raise MemoryError(f"{purpose} needs {8e-9 * floats:.3g} GB, and {1e-9 * free:.3g} GB are free")


@cache
def _blas() -> tuple[list[LibController], AbstractContextManager[object]]:
    """The BLAS libraries, and a context in which to set their threads.

    From threadpoolctl 3.8, a thread that sets OpenBLAS's count shuts out all others until it leaves a limit's
    context. This one limits no library, so it does only that, and costs next to nothing.
    """
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be seen)
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController()
    libraries = loaded.select(user_api="blas").lib_controllers
    # SCS may bring a BLAS built without threads, whose count of one is nobody's limit.
    threaded = [library for library in libraries if getattr(library, "threading_layer", "") != "disabled"]
    return threaded or libraries, loaded.select(user_api=[]).limit()


class _Lease:
    """BLAS's cores, lent to our own threads. The thread that took them gives them back, as no other can."""

    lock = threading.RLock()
    holder: int | None = None
    counts: Sequence[int] = ()


def _set_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_blas()[0], counts, strict=False):
        library.set_num_threads(count)


@contextmanager
def own_threads() -> Iterator[int]:
    """Run BLAS on one thread, and give the number that it had, so that thread limits hold for us too.

    Of calls that overlap, the first holds BLAS until it ends, and the others only learn the number.
    """
    control = None
    try:
        with _Lease.lock:
            if _Lease.holder is None:
                _Lease.counts = [library.num_threads for library in _blas()[0]]
                _Lease.holder, control = threading.get_ident(), _blas()[1]
                control.__enter__()  # not `with`: it takes a lock, which ours keeps apart from a fork
                _set_threads(repeat(1))
            cores = min(_Lease.counts or [os.cpu_count() or 1])
        yield cores
    finally:
        if control is not None:
            with _Lease.lock:
                _Lease.holder = None
                _set_threads(_Lease.counts)
                control.__exit__(None, None, None)


def _before_fork() -> None:
    """Let other threads' solves leave whatever would hang the fork or the child, and keep them out of it."""
    deadline = time.monotonic() + _FORK_SECONDS
    while True:
        _inside.held = held = ExitStack()
        compiler = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
        for lock in filter(None, (compiler, _Lease.lock)):
            held.enter_context(lock)
        # OpenBLAS hangs a fork that comes during a call on several threads. Begin no more, and wait for those.
        if any(name.startswith(_OURS) for frame in _other_threads() for name in _modules(frame)):
            held.enter_context(own_threads())
            calls = _native_calls()
            while calls and time.monotonic() < deadline:
                time.sleep(_FORK_POLL_SECONDS)
                calls &= _native_calls()
        if not any(map(_imports_for_us, _other_threads())) or time.monotonic() > deadline:
            return
        held.close()  # the import may need these locks
        time.sleep(_FORK_POLL_SECONDS)


def _other_threads() -> list[FrameType]:
    """The innermost frame of each."""
    return [frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()]


def _modules(frame: FrameType) -> list[str]:
    """The module of a frame, and then those of its callers."""
    return [str(caller.f_globals.get("__name__")) for caller, _ in walk_stack(frame)]


def _native_calls() -> set[tuple[FrameType, int]]:
    """The place of each other thread that may be in BLAS."""
    places = ((frame, _modules(frame)[0]) for frame in _other_threads())
    return {
        (frame, frame.f_lasti)
        for frame, module in places
        if module.startswith((_OURS, "numpy.", "scipy.")) and not module.endswith(_ONLY_WAITING)
    }


def _imports_for_us(frame: FrameType) -> bool:
    """Whether a thread is within an import that this package's code began, and so holds a module's lock."""
    importers = dropwhile(lambda name: name != "importlib._bootstrap", _modules(frame))
    return any(name.startswith(_OURS) for name in importers)


def _after_fork() -> None:
    _inside.held.close()


def _in_child() -> None:
    """Undo what the threads that a fork left behind were in the middle of."""
    _after_fork()
    _pool.cache_clear()
    if _Lease.holder not in (None, threading.get_ident()):
        _Lease.holder = None
        with _blas()[1]:
            _set_threads(_Lease.counts)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)


@cache
def _pool(cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores, thread_name_prefix="novikov_opt")


def in_parallel[T](work: Callable[[T], None], pieces: Sequence[T]) -> None:
    """Call `work` on every piece, on all cores. The work must release the GIL to gain from it."""
    queue, dropped = iter(pieces), getattr(_inside, "dropped", None)

    def drain() -> None:
        _inside.busy = True
        try:
            for piece in in_time(queue):  # only the caller's thread has a cutoff, and the helpers end with it
                if dropped and dropped.is_set():
                    raise CancelledError
                work(piece)
        finally:
            _inside.busy = False

    if len(pieces) < 2 or getattr(_inside, "busy", False):  # work within work already has every core
        for piece in queue:
            work(piece)
        return
    with own_threads() as cores:
        helpers = [_pool(cores).submit(drain) for _ in range(min(cores, len(pieces)) - 1)]
        try:
            drain()
        finally:
            list(queue)  # on Ctrl-C, leave the helpers nothing more to do
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


def concurrently[T](jobs: Iterable[Iterable[T]], allowed: bool) -> Generator[T]:
    """The jobs' items, in order. If `allowed`, threads take whole jobs, and then help the others' `in_parallel`."""
    is_inside = getattr(_inside, "busy", False) or getattr(_inside, "dropped", None)
    if not allowed or is_inside or len(jobs := list(jobs)) < 2:
        yield from chain.from_iterable(jobs)
        return
    dropped = threading.Event()

    def run(job: Iterable[T]) -> list[T]:
        _inside.dropped = dropped
        try:
            return list(takewhile(lambda _: not dropped.is_set(), job))
        finally:
            _inside.dropped = None

    with own_threads() as cores:
        futures = [_pool(cores).submit(run, job) for job in jobs]
        try:
            for future in futures:
                yield from future.result()
        finally:
            dropped.set()
            wait([future for future in futures if not future.cancel()])


def end_with(caller: int) -> None:
    """End this process soon after the process `caller` ends, even if that is killed with no time to tidy up."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(caller)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def tied_workers() -> dict[str, object]:
    """Arguments for joblib's `Parallel` by which the processes that it starts end with this one.

    Threads and clusters ignore them. A caller who has configured an initializer keeps it.
    """
    from joblib.parallel import get_active_backend

    if "initializer" in getattr(get_active_backend()[0], "backend_kwargs", {}):
        return {}
    return {"initializer": end_with, "initargs": (os.getpid(),)}
