"""A progress bar on standard error, for solves that take more than a moment."""

from math import inf, log
from time import perf_counter
from typing import Any

from novikov_opt.solvers.driver import Run

_DELAY = 1.0


class Bar:
    def __init__(self) -> None:
        self.display: Any = None
        self.done = 0.0

    def show(self, run: Run) -> None:
        if perf_counter() - run.began < _DELAY:
            return
        if self.display is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
            self.display = Progress(*columns, console=Console(stderr=True), transient=True)
            self.display.add_task("", total=1)
            self.display.start()
        error, fraction = run.certificate.error, run.latest.progress
        if fraction is None:
            fraction = log(error) / log(run.context.tol) if 0 < error < 1 else 0.0
        self.done = max(self.done, min(fraction, 0.99))
        text = f"{run.solver.name}: {run.iterations} iterations" + (
            f", gap {error:.0e}" if error < inf else ""
        )
        self.display.update(self.display.task_ids[0], completed=self.done, description=text)

    def close(self) -> None:
        if self.display is not None:
            self.display.stop()
