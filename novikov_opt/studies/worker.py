"""A second process to run solvers in, as only a process can be ended inside native code."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, Self


class Worker:
    """Runs one call at a time. After a timeout or a crash, the next call gets a new process."""

    def __init__(self) -> None:
        self._executor: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        """The call's result. Raises `TimeoutError` past `timeout` seconds, and `ChildProcessError` on a crash."""
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        if self._executor is None:
            self._executor = ProcessPoolExecutor(1)
            self._executor.submit(_ready).result()  # starting up is not part of anyone's time
        try:
            return self._executor.submit(function, *arguments).result(timeout)
        except TimeoutError:
            self.close()
            raise
        except BrokenProcessPool as error:
            self.close()
            raise ChildProcessError("the process crashed") from error

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()


def _ready() -> None:
    """Unpickling this imports the package."""
