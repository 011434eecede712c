"""A second process to run solvers in, as only a process can be ended inside native code.

It is a plain subprocess: a cluster's workers are daemons, to which `multiprocessing` allows no children.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from types import TracebackType
from typing import Any, Self

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")


def packed(value: Any) -> bytes:
    """A pickle that also holds lambdas, and classes defined in a script or a notebook."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


class Worker:
    """Runs one call at a time. After a timeout or a crash, the next call gets a new process.

    Attributes:
        threads: The most threads for each numerical library there; by default, what the environment allows.
        warmed: Whatever the caller wants to remember of the present process. It is emptied when that ends.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads
        self.warmed: set[Any] = set()
        self._process: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        """The result. Past `timeout` seconds it raises `TimeoutError`; on a crash, `ChildProcessError`."""
        request = packed((function, arguments))
        if self._process is None:
            self._start()
        with ThreadPoolExecutor(1) as waiter:  # a pipe has no timeout of its own
            try:
                reply = waiter.submit(self._exchange, request).result(timeout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise ChildProcessError(f"the process crashed with exit code {self.close()}") from None
            except BaseException:  # the time is up, or Ctrl-C
                self.close()
                raise
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def _start(self) -> None:
        limits = {f"{pool}_NUM_THREADS": str(self.threads) for pool in _POOLS if self.threads}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the caller alone
        )
        self.call(int)  # starting up is not part of anyone's time

    def _exchange(self, request: bytes) -> Any:
        process = self._process
        _send(request, process.stdin)
        return pickle.load(process.stdout)

    def close(self) -> int | None:
        """End the process, and give its exit code."""
        process, self._process, self.warmed = self._process, None, set()
        if process is None:
            return None
        process.kill()
        for pipe in (process.stdin, process.stdout):
            with suppress(BrokenPipeError):
                pipe.close()
        return process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()


def _send(message: bytes, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    """The other end: answer calls for as long as the caller lives."""
    replies, requests = os.fdopen(os.dup(1), "wb"), SimpleQueue[bytes]()
    os.dup2(2, 1)  # what a solver prints must not enter the replies

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, arguments = pickle.loads(requests.get())
            reply = packed((function(*arguments), None))
        except Exception as error:
            try:
                pickle.loads(reply := packed((None, error)))
            except Exception:  # not every exception survives a pickle
                reply = packed((None, RuntimeError(f"{type(error).__name__}: {error}")))
        _send(reply, replies)
