"""The support vector machine, and every variant of it that a loss, a penalty and constraints can state."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import STATELESS, Linear, as_kernel
from novikov_opt.models import conic, svm_text
from novikov_opt.models.base import (
    NO_LOWER,
    NO_UPPER,
    Candidate,
    Form,
    Model,
    Witness,
    require_dataset,
    vector,
)
from novikov_opt.models.repair import balanced, best_intercept, orthogonal
from novikov_opt.models.spaces import FeatureSpace, Image, KernelSpace
from novikov_opt.models.svm_forms import dual_form, primal_form
from novikov_opt.numerics.arrays import EPS, Array, positive
from novikov_opt.terms.losses import CustomLoss, Hinge, Loss, PiecewiseLoss
from novikov_opt.terms.penalties import Penalty, PenaltySum, Ridge


@dataclass(frozen=True, eq=False, repr=False)
class SVM(Model):
    """minimise penalty(a) + C Σⱼ wⱼ ℓ(gⱼ(a·xⱼ + b)).

    Args:
        data: Rows xⱼ of two classes, with signs gⱼ and weights wⱼ. They are used as they are, unscaled.
        C: The price of loss, as in LIBSVM. `math.inf` asks for a hard margin.
        loss: ℓ, a function of the margin.
        penalty: Any sum of positive multiples of penalties, or None. The intercept is never penalised.
        kernel: A kernel, or a function of two matrices. The penalty is then ½‖f‖² in its space.
        intercept: Whether there is a b.
        constraints: A function from the CVXPY variables a and b to a list of convex constraints.
    """

    data: Dataset
    C: float = 1.0
    loss: Loss = field(default=Hinge(), kw_only=True)
    penalty: Penalty | None = field(default=Ridge(), kw_only=True)
    kernel: Kernel | None = field(default=None, kw_only=True)
    intercept: bool = field(default=True, kw_only=True)
    constraints: Callable[[Any, Any], Any] | None = field(default=None, kw_only=True)
    space: FeatureSpace | KernelSpace = field(init=False)

    def __post_init__(self) -> None:
        data = require_dataset(self.data)
        data.signs  # noqa: B018  (refuses all but two classes)
        C = positive(self.C, "C", infinite=True)
        penalty = PenaltySum(()) if self.penalty is None else self.penalty
        if not isinstance(self.loss, Loss):
            raise TypeError(f"the loss is a term such as Hinge() or CustomLoss(function), not {self.loss!r}")
        if not isinstance(penalty, Penalty):
            raise TypeError(f"the penalty is a term such as L1() or CustomPenalty(function), not {penalty!r}")
        if np.inf == C and self.loss != Hinge():
            raise ValueError("a hard margin (C = ∞) allows no loss at all, so leave `loss` as Hinge()")
        kernel = None if self.kernel in (None, Linear()) else as_kernel(self.kernel)
        if kernel is None:
            space: Any = FeatureSpace(data, penalty, self.intercept)
        elif penalty != Ridge() or self.constraints is not None:
            raise ValueError("with a kernel there are no coefficients to penalise otherwise, or to constrain")
        else:
            kernel = kernel.fitted(data).suited(data, self.intercept)
            space = KernelSpace(data, kernel, self.intercept)
        custom = isinstance(self.loss, CustomLoss) or (kernel is None and bool(space.regulariser.custom))
        vars(self).update(C=C, kernel=kernel, space=space, custom=custom)
        vars(self).update(needs_conic=custom or self.constraints is not None)
        if self.needs_conic and kernel is None:
            self.formulate()  # refuses what is not convex

    custom = False  # whether a term is the user's own

    @property
    def hard(self) -> bool:
        return np.inf == self.C

    @cached_property
    def costs(self) -> Array:
        """C·w for each row."""
        return np.where(self.data.weights > 0, np.inf, 0.0) if self.hard else self.C * self.data.weights

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The bounds on the signed multipliers gλ."""
        lower, upper, is_positive = self.loss.lower, self.loss.upper, self.data.signs > 0
        least, most = (
            np.where(self.costs > 0, end, 0) * self.costs if end else 0.0 for end in (lower, upper)
        )
        return np.where(is_positive, least, -most), np.where(is_positive, most, -least)

    @cached_property
    def live(self) -> Any:
        """The rows whose weight is not zero."""
        return slice(None) if self.data.weights.all() else np.flatnonzero(self.data.weights)

    def following(self, previous: Model | None) -> "SVM":
        if not (isinstance(self.space, KernelSpace) and type(self.kernel) in STATELESS):
            return self
        step, same = copy(self), ("data", "kernel", "intercept")
        if isinstance(previous, SVM) and all(getattr(self, name) == getattr(previous, name) for name in same):
            vars(step).update(space=previous.space)
        else:
            vars(step).update(space=(space := copy(self.space)))
            space.last = space.image(np.zeros(space.size))
        return step

    def dual(self, form: str = "auto") -> "SVMDual":
        """The dual, as a model. `form` is "gram", "factored", or "auto" for the one that suits the shape."""
        return SVMDual(self, form)

    def statement(self) -> Statement:
        return svm_text.primal(self)

    def lagrangian(self) -> Statement:
        """The Lagrangian, as mathematics."""
        return svm_text.lagrangian(self)

    def kkt(self) -> Statement:
        """The optimality conditions, as mathematics."""
        return svm_text.kkt(self)

    def formulate(self) -> Form:
        return primal_form(self)

    def assess(self, candidate: Candidate) -> tuple[Witness, Witness]:
        coef = vector(candidate.coef, self.space.size, "coef")
        multipliers = vector(candidate.multipliers, len(self.data), "multipliers")
        lower, image, descent = NO_LOWER, None, None
        if self.needs_conic:
            if candidate.conic is not None:
                lower, descent = conic.assess(self._conic, candidate)
            if coef is None and multipliers is not None and self.kernel is not None:
                coef = self.data.signs * multipliers
        elif multipliers is not None:
            lower, image = self._lower(multipliers, coef, candidate.shares)
            if coef is None and lower.work is not None:
                coef = lower.work
        if coef is None:
            return lower, NO_UPPER
        if image is None or not np.array_equal(image.coef, coef):
            image = self.space.image(coef)
        upper = self._upper(image, candidate.intercept, polish=candidate.conic is not None)
        return (
            lower,
            descent if descent and upper.value < np.inf else upper,
        )  # a ray needs a point to start from

    @cached_property
    def _conic(self) -> conic.Conic:
        return conic.Conic.of(self.to_cvxpy())

    def _lower(self, multipliers: Array, coef: Array | None, shares: Any) -> tuple[Witness, Image | None]:
        """Weak duality: any feasible λ has a dual value no greater than the optimum."""
        signs, (low, high) = self.data.signs, self.box
        signed = np.clip(signs * multipliers, low, high)
        if (free := self.space.unpenalised).shape[1]:
            free = np.column_stack([free, np.full(len(signs), float(self.intercept))])
            moved = orthogonal(signed, low, high, free)
            signed = np.zeros(len(signs)) if moved is None else moved
        elif self.intercept:
            signed = balanced(signed)
        if isinstance(self.space, FeatureSpace):
            shares = vector(shares, len(self.space.regulariser.piece), "shares")
        split, image = self.space.split(signed, coef, shares)
        feasible = signs * signed + 0.0
        repaired = float(np.abs(feasible - multipliers).max() / (np.abs(multipliers).max() or 1.0))
        if (
            self.hard
            and feasible.any()
            and (ray := self.space.cancelling(signed, split, self.box)) is not None
        ):
            # The same mixture of each class's rows is one point, so λ can grow without end.
            ray = np.abs(ray) / np.abs(ray).sum() * (2 if self.intercept else 1)
            return Witness(np.inf, Candidate(multipliers=ray), repaired=repaired), image
        value = self._dual_loss(split.shrink * feasible) - split.conjugate
        # To scale by nearly 1 would round λ, which on large columns can move u by more than it mends.
        scale = split.shrink if split.shrink < 1 - 1e-6 else 1.0
        point = Candidate(multipliers=scale * feasible, shares=scale * split.shares)
        residuals = {"dual_feasibility": max(split.unexplained, scale - split.shrink)}
        return Witness(value, point, residuals, repaired, work=split.coef), image

    def _dual_loss(self, multipliers: Array) -> float:
        if self.hard or self.loss.dual_formula == "s":
            return float(multipliers.sum())
        costs = self.costs[self.live]
        slopes = np.clip(multipliers[self.live] / costs, self.loss.lower, self.loss.upper)
        return float(costs @ self.loss.dual_value(slopes))

    def loss_at(self, margins: Array) -> float:
        """C Σ wℓ at these margins."""
        return (
            0.0 if self.hard else float((self.costs[self.live] * self.loss.value(margins[self.live])).sum())
        )

    def _upper(self, image: Image, given: float | None, *, polish: bool) -> Witness:
        """The objective at a feasible point, with each margin taken at the worse end of its rounding."""
        signs, live = self.data.signs, self.live
        if given is not None and not np.isfinite(given := float(np.ravel(given)[0])):
            return NO_UPPER
        if given and not self.intercept:
            raise ValueError(f"the model has no intercept, but the candidate's is {given:g}")
        b = self._intercept(image.scores) if given is None and self.intercept else given or 0.0
        margins = signs * (image.scores + b)
        rounding = image.rounding + 2 * EPS * abs(b)
        safe = margins - rounding
        value, stretch, short = image.penalty + self.loss_at(safe), 1.0, 0.0
        if self.hard:
            short = max(0.0, 1 - (least := float(safe[live].min())))
            stretch = (1 + rounding) / least if least > 0 and (given is None or least < 1) else 1.0
        elif (given is None or polish) and isinstance(self.loss, PiecewiseLoss):
            # Under a large C, rows a hair inside the margin cost more than stretching the plane past them.
            hair = (safe < 1) & (safe > 1 - 1e-5)
            if self.costs[hair] @ (1 - safe[hair]) > 1e-8 * abs(value):
                trial = (1 + 4 * EPS + rounding) / float(safe[hair].min())
                if self.penalty_at(image, trial) + self.loss_at(trial * safe) < value:
                    stretch = trial
        if stretch != 1:
            value = self.penalty_at(image, stretch) + self.loss_at(stretch * safe)
        if self.loss.lower:  # a loss that can also rise with the margin
            value = max(value, self.penalty_at(image, stretch) + self.loss_at(stretch * (margins + rounding)))
        point = Candidate(coef=stretch * image.coef, intercept=stretch * b)
        violation = conic.violation(self.constraints, point, self.data) if self.constraints else 0.0
        violation = max(violation, short if short >= 1 else 0.0)
        value = np.inf if violation > conic.FEASIBLE else value
        return Witness(value, point, {"primal_feasibility": violation}, short, work=stretch * margins)

    def penalty_at(self, image: Image, stretch: float) -> float:
        """The penalty at a multiple of the coefficients."""
        if isinstance(self.space, KernelSpace):
            return stretch**2 * image.penalty
        return self.space.regulariser.value(stretch * image.coef)

    def _intercept(self, scores: Array) -> float:
        scores, signs = scores[self.live], self.data.signs[self.live]
        if self.hard:
            return -float(scores[signs > 0].min() + scores[signs < 0].max()) / 2
        return best_intercept(self.loss, scores, signs, self.data.weights[self.live])

    def mismatch(self, lower: Witness, upper: Witness) -> dict[str, float]:
        """The gap is the sum of two Fenchel–Young gaps: the loss's, and the penalty's."""
        if self.needs_conic or lower.point is None:
            return {}
        multipliers, margins = lower.point.multipliers, upper.work
        slackness = self.loss_at(margins) + float(multipliers @ margins) - self._dual_loss(multipliers)
        return {"stationarity": upper.value - lower.value - slackness, "complementarity": slackness}

    def floor(self, lower: Witness, upper: Witness) -> float:
        free = isinstance(self.space, FeatureSpace) and self.space.regulariser.null.shape[1]
        return 0.01 * min(1.0, float(self.costs[self.live].mean())) if free or self.custom else 0.0

    def check_seconds(self) -> float:
        return (1e-2 if self.needs_conic else 1e-4) + 3e-8 * len(self.data) + self.space.seconds()


@dataclass(frozen=True, eq=False, repr=False)
class SVMDual(Model):
    """maximise Σⱼ λⱼ − ½ Σⱼₖ gⱼgₖλⱼλₖKⱼₖ over 0 ≤ λ ≤ Cw with Σ gλ = 0, or its like for other terms.

    It shares the primal's certificate. Its objective is the lower bound.
    """

    primal: SVM
    form: str = "auto"
    maximises = True

    def __post_init__(self) -> None:
        space = self.primal.space
        has_gram = isinstance(space, KernelSpace) or (
            space.regulariser.definite and space.regulariser.D is None
        )
        if self.form not in ("auto", "gram", "factored"):
            raise ValueError(f"the dual's form is 'auto', 'gram' or 'factored', not {self.form!r}")
        if self.form == "gram" and not has_gram:
            raise ValueError("only a positive definite quadratic penalty has a Gram matrix; use 'factored'")
        if self.form == "auto":
            wide = space.size >= len(self.data) and len(self.data) <= 5000
            vars(self).update(
                form="gram" if isinstance(space, KernelSpace) or (has_gram and wide) else "factored"
            )
        vars(self).update(needs_conic=self.primal.needs_conic)

    @property
    def data(self) -> Dataset:
        return self.primal.data

    def dual(self) -> SVM:
        return self.primal

    def statement(self) -> Statement:
        return svm_text.dual(self.primal, self.form)

    def no_cvxpy_form(self) -> str | None:
        return (
            "with constraints or your own terms, only the primal has a closed form"
            if self.needs_conic
            else None
        )

    def formulate(self) -> Form:
        return dual_form(self.primal, self.form)

    def assess(self, candidate: Candidate) -> tuple[Witness, Witness]:
        return self.primal.assess(candidate)

    def mismatch(self, lower: Witness, upper: Witness) -> dict[str, float]:
        return self.primal.mismatch(lower, upper)

    def floor(self, lower: Witness, upper: Witness) -> float:
        return self.primal.floor(lower, upper)

    def check_seconds(self) -> float:
        return self.primal.check_seconds()


def primal_of(model: Model) -> Any:
    """The SVM that a model is, or is the dual of; None for any other model."""
    return model if isinstance(model, SVM) else model.primal if isinstance(model, SVMDual) else None
