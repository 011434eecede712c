"""The two models whose margin ρ is a variable, priced so that about the share ν of the rows fall short of it."""

from dataclasses import dataclass, replace
from math import floor, fsum, log10

import numpy as np

from novikov_opt.composite.form import Fit, Point
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.composite.text import Notation
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.convex import Convex
from novikov_opt.models.solution import FunctionSolution, Outcome, classified
from novikov_opt.models.svm import SVMSolution, signs_note
from novikov_opt.numerics.arrays import EPS, Array, ones_column, positive
from novikov_opt.optimality.certificate import Witness
from novikov_opt.terms.piecewise import POSITIVE_PART

INSIDE_AND_OUTSIDE = np.array([-1, 1])
_FLOOR = 0.01  # where the optimum may be zero, the gap is relative to this share of one row's part of ‖f‖²
_ROUNDING_ONLY = 10  # a bound within this many times its allowance for rounding may be that alone
_ON_BOUNDARY = 1e-9  # a score this close to ρ, relative to it, counts as inside


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NuSVMSolution(SVMSolution):
    """A solved ν-SVM. Its scores are f(x) + b; LIBSVM's are these divided by `rho`.

    Examples:
        >>> solution = no.solve(no.NuSVM(no.generate.blobs(), nu=0.5))
        >>> bool((solution.margins < 0.999 * solution.rho).mean() <= 0.5)
        True
    """

    @property
    def rho(self) -> float:
        """The margin ρ. It is zero if ν is too small for any function but zero."""
        return self.margin

    def summary(self) -> dict[str, str]:
        trivial = "" if self.rho > 0 else "; ν is too small for these classes, and the function is zero"
        return super().summary() | ({"margin": f"ρ = {self.rho:.6g}{trivial}"} if self.decision else {})


@dataclass(frozen=True, eq=False, repr=False)
class NuSVM(Convex[NuSVMSolution]):
    """minimise ½‖a‖² − νWρ + Σⱼ wⱼ max(0, ρ − gⱼ(a·xⱼ + b)), where W = Σⱼ wⱼ.

    Args:
        data: Rows xⱼ of two classes, with signs gⱼ and weights wⱼ.
        nu: At most this share of the weight falls short of the margin, and at least this share is on it or short.
            It can be no more than twice the share of the smaller class.
        kernel: A kernel, or a function of two matrices.

    Examples:
        >>> solution = no.solve(no.NuSVM(no.generate.rings(), nu=0.3, kernel=no.RBF()))
        >>> bool((solution.multipliers > 0).mean() >= 0.3)  # at least the share ν are support vectors
        True
    """

    data: Dataset
    nu: float = 0.5
    kernel: Kernel | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return "intercept", "rho"

    def _fit(self) -> tuple[Fit, Array]:
        live = self.data.live
        signs, weights = self.data.signs[live], self.data.weights[live]
        most = 2 * min(fsum(weights[signs > 0]), fsum(weights[signs < 0]))
        mass = _mass(self.nu, fsum(weights), most, ", which is twice the share of the smaller class")
        columns = np.column_stack([np.ones(len(signs)), -signs])
        return Fit(POSITIVE_PART, weights, live, columns, signs), np.array([0.0, -mass])

    def point(self, candidate: Candidate) -> Point:
        if candidate.rho is not None or candidate.intercept is None:
            return super().point(candidate)
        # The given b stands, and the best ρ for it is the ν-quantile of the margins.
        point, fit = super().point(replace(candidate, rho=0.0)), self.composite.fit
        if point.coef is not None and point.free is not None:
            margins = fit.argument(self.space.image(point.coef).scores, point.free).value
            point.free[1] = np.quantile(margins, self.nu, weights=fit.weights, method="inverted_cdf")
        return point

    def _notation(self) -> Notation:
        note = f"{_nu_note(self.nu, self.data)}; {signs_note(self.data)}"
        return self._symbols("ν-SVM", "gⱼ({} + b)", "ρ", ["Σⱼ gⱼλⱼ = 0", "Σⱼ λⱼ = νW"], note, linear="− νWρ")

    def floor(self, lower: Witness, upper: Witness) -> float:
        """Under a small ν the optimum can be zero, and the rounding of a kernel's values hides whether it is."""
        is_rounding = lower.value >= _ROUNDING_ONLY * (lower.value - lower.estimate)
        if not (isinstance(space := self.space, KernelSpace) and upper.value >= 0 and is_rounding):
            return 0.0
        return _FLOOR * float(self.composite.fit.weights.mean() ** 2 * np.median(space.diagonal))

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> NuSVMSolution:
        fields = classified(self.data, *self._function(outcome, upper, self.data.classes))
        return NuSVMSolution(**outcome, **fields, margin=outcome["point"].rho or 0.0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OneClassSolution(FunctionSolution):
    """A solved one-class SVM. It scores by f(x) − ρ, as LIBSVM does, and predicts 1 inside and −1 outside.

    Its `training_error` is the weighted share of the training rows that are outside.

    Examples:
        >>> solution = no.solve(no.OneClassSVM(no.Dataset(no.generate.blobs().X), nu=0.2, kernel=no.RBF()))
        >>> solution.training_error <= 0.2  # the share of the rows that are outside
        True
    """

    @property
    def rho(self) -> float:
        """The level ρ of the boundary."""
        return -self.intercept

    def summary(self) -> dict[str, str]:
        trivial = (
            "" if self.objective else "; the function is zero, as no plane parts these rows from the origin"
        )
        return super().summary() | (
            {"rows outside": f"{self.training_error:.2%}{trivial}"} if self.decision else {}
        )


@dataclass(frozen=True, eq=False, repr=False)
class OneClassSVM(Convex[OneClassSolution]):
    """minimise ½‖a‖² − νWρ + Σⱼ wⱼ max(0, ρ − a·xⱼ), where W = Σⱼ wⱼ.

    Args:
        data: Rows xⱼ with weights wⱼ. Any labels are ignored.
        nu: At most this share of the weight is outside, and at least this share is on the boundary or outside.
        kernel: A kernel, or a function of two matrices. Without one, a plane parts the rows from the origin.

    Examples:
        >>> usual = no.Dataset(no.generate.blobs().X)
        >>> no.solve(no.OneClassSVM(usual, nu=0.1, kernel=no.RBF())).predict([[50.0, 50.0]]).tolist()
        [-1]
    """

    data: Dataset
    nu: float = 0.5
    kernel: Kernel | None = None
    shifts = False

    def _fit(self) -> tuple[Fit, Array]:
        weights = self.data.weights[self.data.live]
        mass = _mass(self.nu, total := fsum(weights), total, "")
        # b is −ρ.
        return Fit(POSITIVE_PART, weights, self.data.live, ones_column(len(weights))), np.array([mass])

    def point(self, candidate: Candidate) -> Point:
        return super().point(
            candidate if candidate.rho is None else replace(candidate, intercept=-candidate.rho)
        )

    def _notation(self) -> Notation:
        return self._symbols(
            "one-class SVM", "{}", "ρ", ["Σⱼ λⱼ = νW"], _nu_note(self.nu, self.data), linear="− νWρ"
        )

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> OneClassSolution:
        # Rows on the boundary would otherwise fall on either side by rounding alone.
        b, data = outcome["point"].intercept or 0.0, self.data
        nudge = _ON_BOUNDARY * abs(b) + np.finfo(float).tiny
        nudged: Outcome = {**outcome, "point": Candidate(intercept=b + nudge)}
        decision, scores = self._function(nudged, upper, INSIDE_AND_OUTSIDE)
        outside = (
            np.nan if scores is None else float(data.weights[scores + nudge <= 0].sum() / data.weights.sum())
        )
        return OneClassSolution(
            **outcome, decision=decision, training_error=outside, feature_names=data.feature_names
        )


def _mass(nu: float, total: float, most: float, why: str) -> float:
    """νW, which the multipliers sum to. At the largest ν it is a hair less, so that they surely can."""
    if positive(nu, "nu") * total > (1 + 8 * EPS) * most:
        digits = 10 ** (5 - floor(log10(most / total)))
        largest = floor((1 + 4 * EPS) * most / total * digits) / digits
        raise ValueError(f"nu = {nu:g} is impossible for this data; the largest possible is {largest:g}{why}")
    return min(nu * total, (1 - 16 * EPS) * most)


def _nu_note(nu: float, data: Dataset) -> str:
    return f"ν = {nu:g}; W = {data.weights.sum():g}, the rows' total weight"
