"""Models that fit a function to rows. Each states its loss, and takes any penalty and constraints."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from textwrap import shorten
from typing import TYPE_CHECKING, Self

import numpy as np

from novikov_opt.composite.form import Composite, Fit, Point
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace
from novikov_opt.composite.statement import Statement
from novikov_opt.composite.text import Notation, Text
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import Linear, as_kernel
from novikov_opt.models.base import require_dataset
from novikov_opt.models.composed import Composed
from novikov_opt.models.penalty import parts_of
from novikov_opt.models.solution import FunctionSolution, Outcome
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.certificate import Witness
from novikov_opt.terms.losses import CustomLoss
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import CustomPenalty, Penalty, Ridge

if TYPE_CHECKING:
    from novikov_opt.composite.reading.extension import Extension


class Convex[F: FunctionSolution](Composed[F]):
    """A function f, linear or in a kernel's space, fitted to rows under a convex loss and penalty."""

    data: Dataset
    kernel: Kernel | None
    penalty: Penalty | None = Ridge()
    constraints: Rules | None = None
    intercept = True
    shifts = True  # whether moving all the rows would change only the intercept

    @abstractmethod
    def _fit(self) -> tuple[Fit, Array]:
        """The term on the data, and the cost of each free variable."""

    @abstractmethod
    def _notation(self) -> Notation: ...

    @property
    def variables(self) -> tuple[str, ...]:
        """The fields of a `Candidate` that hold the free variables."""
        return ("intercept",) if self.intercept else ()

    def __post_init__(self) -> None:
        require_dataset(self.data)
        kernel = None if self.kernel in (None, Linear()) else as_kernel(self.kernel)
        if kernel and (self.penalty != Ridge() or self.constraints is not None):
            raise ValueError("with a kernel there are no coefficients to penalise otherwise, or to constrain")
        fitted = kernel and kernel.fitted(self.data).suited(self.data, self.intercept and self.shifts)
        object.__setattr__(self, "kernel", fitted)
        self.composite  # noqa: B018  (what it refuses is refused now)

    def __getstate__(self) -> dict[str, object]:
        """Only its arguments. What follows from them is worked out again."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in getattr(self, "__dataclass_fields__", ())
        }

    @cached_property
    def _built(self) -> tuple[Composite, Extension | None]:
        """The composite of the built-in terms, and the same with the user's own, if there are any."""
        fit, cost = self._fit()
        own = [(weight, term) for weight, term in self._penalties if isinstance(term, CustomPenalty)]
        if self.kernel:
            known = Composite(KernelSpace(self.data, self.kernel), np.empty(0), cost, fit)
        else:
            diagonal, blocks = parts_of(self.penalty, self.data)
            known = Composite(
                FeatureSpace(self.data, self.intercept and self.shifts), diagonal, cost, fit, tuple(blocks)
            )
        if not (own or self.constraints is not None or isinstance(fit.term, CustomLoss)):
            return known, None
        from novikov_opt.composite.reading.extension import extended

        extension = extended(known, own, self.constraints)
        if isinstance(known.space, FeatureSpace) and known.space.is_moved and extension.takes_intercept:
            extension = extended(
                replace(known, space=FeatureSpace(self.data, centred=False)), own, self.constraints
            )
        return known, extension

    @property
    def _penalties(self) -> tuple[tuple[float, Penalty], ...]:
        return self.penalty.terms if isinstance(self.penalty, Penalty) else ()

    @cached_property
    def composite(self) -> Composite:
        known, extension = self._built
        return extension.composite if extension else known

    @property
    def constant(self) -> float:  # type: ignore[override]
        return extension.constant if (extension := self._built[1]) else 0.0

    @property
    def rules(self) -> Sequence[str]:
        """The user's constraints, as text."""
        return extension.texts if (extension := self._built[1]) else ()

    def _prices(self, lower: Witness[Point]) -> list[Array] | None:
        """The multiplier of each of the user's constraints, as CVXPY would give it."""
        extension = self._built[1]
        if not (extension and self.rules and lower.point and lower.point.duals):
            return None
        return extension.multipliers(lower.point.duals)

    def on(self, data: Dataset, kernel: Kernel | None) -> Self:
        """The same model on other data, or with another kernel."""
        return replace(self, data=data, kernel=kernel)  # type: ignore[type-var]

    def _function(
        self, outcome: Outcome, upper: Witness[Point], classes: Array
    ) -> tuple[Decision | None, Array | None]:
        """What predicts, and its scores on the training rows."""
        if upper.point is None or upper.point.coef is None:
            return None, None
        decision = self.space.decision(upper.point.coef, outcome["point"].intercept or 0.0, classes)
        if upper.scores is None:
            return decision, None
        return decision, upper.scores + (upper.point.free[0] if self.intercept else 0.0)  # type: ignore[index]

    @property
    def text(self) -> Text:
        return Text(self._built[0], self._notation())

    def lagrangian(self) -> Statement:
        """The Lagrangian, as mathematics."""
        return self.text.lagrangian()

    def kkt(self) -> Statement:
        """The optimality conditions, as mathematics."""
        return self.text.kkt()

    def _symbols(
        self,
        name: str,
        margin: str,
        corner: str,
        balances: list[str],
        note: str,
        *,
        price: str = "",
        linear: str = "",
    ) -> Notation:
        """The notation, given what is the model's own. In `margin`, {} stands for the function's value."""
        terms, loss = self._penalties, self._built[0].fit.term
        notes = [note, *dict.fromkeys(term.note for _, term in terms if term.note)]
        notes += ["wⱼ is the weight of row j"] * bool(np.any(self.data.weights != 1))
        notes += [f"f is in the space of the kernel K(x, y) = {self.kernel}"] if self.kernel else []
        notes += [f"ℓ is the loss {loss.name!r}"] if isinstance(loss, CustomLoss) else []
        notes += [f"S requires {shorten(rule, 70, placeholder=' …')}" for rule in self.rules]
        signed = "λⱼ" if self._built[0].fit.signs is None else "gⱼλⱼ"
        score = "f(xⱼ)" if self.kernel else "a·xⱼ"
        return Notation(
            name,
            margin.format(score),
            corner,
            signed,
            price,
            linear,
            balances,
            terms,
            notes,
            bool(self.rules),
        )
