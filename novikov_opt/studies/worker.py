"""A second process to run solvers in, as only a process can be ended inside native code.

It is a plain subprocess: a cluster's workers are daemons, to which `multiprocessing` allows no children.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from math import inf
from threading import Event
from time import perf_counter
from types import TracebackType
from typing import IO, Self

from novikov_opt.numerics.machine import end_with

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
_LOOK = 0.005  # seconds between two looks at the process's memory
_ASK = 0.1  # and at whether to stop
_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>


def packed(value: object) -> bytes:
    """A pickle that also holds lambdas, and classes defined in a script or a notebook."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


class Worker:
    """Runs one call at a time. After a timeout or a crash, the next call gets a new process.

    Use it from one thread: on Linux the process ends with the thread that started it.

    Attributes:
        threads: The most threads for each numerical library there; by default, what the environment allows.
        warmed: Whatever the caller wants to remember of the present process. It is emptied when that ends.
        stop: Set from another thread, it ends a call as Ctrl-C would.
        peak: The most bytes of memory that the process was seen to hold, since `reset_peak`.
    """

    def __init__(self, threads: int | None = None, stop: Event | None = None) -> None:
        self.threads, self.stop = threads, stop or Event()
        self.peak, self._is_watched, self._next_ask = 0, False, 0.0
        self.warmed: set[Hashable] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def call[T](self, function: Callable[..., T], *arguments: object, timeout: float = inf) -> T:
        """The result. Past `timeout` seconds it raises `TimeoutError`; on a crash, `ChildProcessError`."""
        request = packed((function, arguments))
        if self._process is None:
            self._start()
        with ThreadPoolExecutor(1) as waiter:  # a pipe has no timeout of its own
            try:
                exchange, deadline = waiter.submit(self._exchange, request), perf_counter() + timeout
                while not wait([exchange], _LOOK if self._is_watched else _ASK).done:
                    self._look()
                    if perf_counter() > deadline:
                        raise TimeoutError
                reply = exchange.result()
                self._look()
            except EOFError, BrokenPipeError, pickle.UnpicklingError:
                raise ChildProcessError(f"the process crashed with exit code {self.close()}") from None
            except BaseException:  # the time is up, or Ctrl-C
                self.close()
                raise
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def reset_peak(self) -> int:
        """Begin to watch the process's memory, and give its present size."""
        self.peak, self._is_watched = 0, True
        self._look()
        return self.peak

    def _look(self) -> None:
        import psutil

        if perf_counter() > self._next_ask:  # on a cluster, asking takes a message
            self._next_ask = perf_counter() + _ASK
            if self.stop.is_set():
                raise KeyboardInterrupt
        if self._is_watched and self._process is not None:
            with suppress(psutil.Error):  # it has just ended
                self.peak = max(self.peak, psutil.Process(self._process.pid).memory_info().rss)

    def _start(self) -> None:
        limits = {f"{pool}_NUM_THREADS": str(self.threads) for pool in _POOLS if self.threads}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the caller alone
        )
        self.call(int)  # starting up is not part of anyone's time

    def _exchange(self, request: bytes) -> bytes:
        process = self._process
        if process is None or process.stdin is None or process.stdout is None:
            raise BrokenPipeError  # it was closed before this thread began
        _send(request, process.stdin)
        return pickle.load(process.stdout)

    def close(self) -> int | None:
        """End the process, and give its exit code."""
        process, self._process, self.warmed = self._process, None, set()
        if process is None:
            return None
        process.kill()
        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()
        return process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve(caller: int) -> None:
    """The other end: answer calls for as long as the process `caller` lives.

    No thread reads the pipe while a call runs, as on Windows that can deadlock the call's imports.
    """
    end_with(caller)
    if sys.platform == "linux":  # the kernel can also end native code that keeps the interpreter's lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a solver must not read the requests
    os.dup2(2, 1)  # what it prints must not enter the replies
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the caller has gone
        while True:
            _send(_answer(pickle.load(requests)), replies)


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return packed((function(*arguments), None))
    except Exception as error:
        try:
            pickle.loads(reply := packed((None, error)))
        except Exception:  # not every exception survives a pickle
            reply = packed((None, RuntimeError(f"{type(error).__name__}: {error}")))
        return reply
