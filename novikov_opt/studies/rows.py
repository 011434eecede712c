"""The plain facts of a study: its problems, and what each solver did on each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, nan

from novikov_opt.composite.statement import Statement
from novikov_opt.models.base import Model
from novikov_opt.models.composed import primal_of
from novikov_opt.models.regression import Regression
from novikov_opt.models.solution import Solution

REFUSED, TIMEOUT, FAILED = "refused", "timeout", "failed"
UNSEEDED = "its repeats differ, so it uses chance that the study cannot seed; draw from context.rng"


@dataclass(frozen=True)
class Problem:
    """What tables and pages say of a model, by form. It needs no data, so that a store can keep it."""

    statements: Mapping[str, Statement]
    maximises: Mapping[str, bool]
    is_regression: bool = False

    @staticmethod
    def of(forms: Mapping[str, Model]) -> Problem:
        return Problem(
            {form: model.statement() for form, model in forms.items()},
            {form: model.maximises == (model.sense > 0) for form, model in forms.items()},
            any(isinstance(primal_of(model), Regression) for model in forms.values()),
        )

    def joined(self, other: Problem) -> Problem:
        """With the forms of both."""
        return replace(
            self,
            statements={**self.statements, **other.statements},
            maximises={**self.maximises, **other.maximises},
        )


@dataclass(frozen=True, eq=False)
class Row:
    """What one solver did on one model at one tolerance.

    Attributes:
        model: The model's name. A primal and its dual share one.
        form: "primal" or "dual".
        solver: The solver's name, with any settings that tell it from another of that name.
        tol: The tolerance that was asked for.
        verdict: The certificate's status, or "refused", or "timeout" if it came back too late or not at all.
        reason: Why it ended.
        solution: The `Solution` at the first candidate that met the tolerance, or else the best; or None.
        seconds: The fastest run's building and solving up to there, without checking.
        runs: How many runs were timed.
        threads: How many threads it was allowed.
        options: The solver with its options, as text.
        correction_bound: For a perceptron on a separation, the most corrections that the theorems allow.
        seed: That of a solver which uses chance, or None.
        own_gap: The gap that the solver's own points prove, or NaN if they give only one bound.
        reference: The lower and the upper bound that the study's reference proved.
        training_error: That of the solution, if it predicts.
        peak_mb: How far the process's memory rose during the run, in megabytes.
        is_mishap: Whether it failed by a crash, or for want of memory, a file or a module. A store tries it again.
        machine: The processor, cores, memory and system that it ran on.
        versions: Those of Python and the libraries there.

    Examples:
        >>> row = no.compare(no.SVM(no.generate.blobs()), "pegasos", tol=1e-2, repeats=1).rows[0]
        >>> row.label, row.solved, row.solution.certificate.borrowed
        ('pegasos', True, 'lower')
    """

    model: str
    form: str
    solver: str
    tol: float
    verdict: str = FAILED
    reason: str = ""
    solution: Solution | None = field(default=None, repr=False)
    seconds: float = nan
    runs: int = 0
    threads: int | None = None
    options: str = ""
    correction_bound: float = nan
    seed: int | None = None
    own_gap: float = nan
    reference: tuple[float, float] = (-inf, inf)
    training_error: float = nan
    peak_mb: float = nan
    is_mishap: bool = False
    machine: str = ""
    versions: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def label(self) -> str:
        """The solver and its form."""
        return self.solver + (" (dual)" if self.form == "dual" else "")

    @property
    def solved(self) -> bool:
        """Whether it reached a verdict in time."""
        return self.solution is not None and bool(self.solution.status.settled) and self.verdict != TIMEOUT


def unused(name: str, taken: Mapping[str, object] | Sequence[str]) -> str:
    return next(n for n in (name, *(f"{name} #{k + 2}" for k in range(len(taken)))) if n not in taken)


def labels[K](entrants: Mapping[K, tuple[str, Mapping[str, str]]]) -> dict[K, str]:
    """A label for each name with its settings. Equal names get the settings in which they differ, or else a number."""
    found: dict[K, str] = {}
    for key, (name, settings) in entrants.items():
        rivals = [own for other, own in entrants.values() if other == name]
        differing = [
            f"{k}={value}" for k, value in settings.items() if any(own.get(k) != value for own in rivals)
        ]
        found[key] = unused(f"{name}({', '.join(differing)})" if differing else name, [*found.values()])
    return found


def name_and_settings(solver: object) -> tuple[str, dict[str, str]]:
    """A solver's name, and each of its attributes as short text."""
    from textwrap import shorten

    def text(value: object) -> str:
        words = f"{value:g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
        return type(value).__name__ if " at 0x" in words else shorten(words, 24, placeholder="…")

    settings = dict(getattr(solver, "__dict__", {}))
    settings |= settings.pop("options") if isinstance(settings.get("options"), Mapping) else {}
    shown = {
        str(name): text(value)
        for name, value in settings.items()
        if name != "name" and not str(name).startswith("_")
    }
    return getattr(solver, "name", str(solver)), shown


def by_machine(rows: Sequence[Row]) -> tuple[Row, ...]:
    """The rows, with the number of its machine after each solver's name if there are several."""
    if len(machines := [*dict.fromkeys(row.machine for row in rows)]) < 2:
        return tuple(rows)
    return tuple(replace(row, solver=f"{row.solver} @{machines.index(row.machine) + 1}") for row in rows)
