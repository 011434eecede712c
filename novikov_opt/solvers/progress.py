"""Progress bars on standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf, log
from time import perf_counter
from typing import TYPE_CHECKING

from novikov_opt.solvers.driver import Run

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY = 1.0


def wanted(progress: bool | None) -> bool:
    """The caller's choice, or without one, whether standard error is a terminal."""
    return bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress


def bars(progress: bool | None) -> Progress:
    """A display that vanishes at its end, and leaves standard output alone. It is silent unless `wanted`."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True, quiet=not wanted(progress))
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=console.quiet)


@contextmanager
def counter(progress: bool | None, name: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that is told how many more pieces of work are planned, and how many more are done."""
    if not wanted(progress):
        yield lambda planned, done: None
        return
    with bars(True) as display:
        task = display.add_task(name, total=0)
        yield lambda planned, done: display.update(
            task, total=(display.tasks[0].total or 0) + planned, advance=done
        )


class Bar:
    """The bar of one solve, which appears once it has taken more than a moment."""

    def __init__(self) -> None:
        self.display: Progress | None = None
        self.done = 0.0

    def show(self, run: Run) -> None:
        if perf_counter() - run.began < _DELAY:
            return
        if self.display is None:
            self.display = bars(True)
            self.display.add_task("", total=1)
            self.display.start()
        error, fraction = run.certificate.error, run.latest.progress
        if fraction is None:
            fraction = log(error) / log(run.tol) if 0 < error < 1 else 0.0
        self.done = max(self.done, min(fraction, 0.99))
        text = f"{run.solver.name}: {run.iterations} iterations" + (
            f", gap {error:.0e}" if error < inf else ""
        )
        self.display.update(self.display.task_ids[0], completed=self.done, description=text)

    def close(self) -> None:
        if self.display is not None:
            self.display.stop()
