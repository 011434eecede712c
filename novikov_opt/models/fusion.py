"""Feature selection and kernel fusion: an SVM in which each part has a relevance of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.data.dataset import Dataset, column_groups
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.plane import Plane
from novikov_opt.kernels.algebra import Kernel, KernelSum, ScaledKernel
from novikov_opt.kernels.blocks import Blocks
from novikov_opt.kernels.standard import Precomputed, as_kernel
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
from novikov_opt.models.relevance import Relevance, penalty_formula, require_prior
from novikov_opt.models.spaces import KernelSpace
from novikov_opt.models.svm import SVM
from novikov_opt.models.svm_forms import scattered
from novikov_opt.numerics.arrays import Array, Matrix, positive
from novikov_opt.terms.coupling import Coupling
from novikov_opt.terms.losses import Hinge
from novikov_opt.terms.penalties import Quadratic
from novikov_opt.terms.priors import NormBall, Prior

TINY = 1e-100  # stands for a relevance of zero, by which the SVM block would divide
_HELD = 1.25e8  # kernel values that are computed once and kept: 1 GB


@dataclass(frozen=True, eq=False)
class _Fused(KernelSum):
    """A sum of fitted kernels, which reads its values on the training rows from `matrix` where there is one."""

    training: Matrix
    matrix: Array | None

    def fitted(self, data: Dataset) -> Kernel:
        return self

    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        if self.matrix is None or A is not self.training or not (B is A or self.precomputed):
            return super().blocks(A, B, dtype)
        return Precomputed().blocks(self.matrix, Precomputed().points(self.matrix))


@dataclass(frozen=True, eq=False, repr=False)
class Fusion(Model):
    """minimise ½[Σᵢ aᵢ²/rᵢ + prior(r)] + C Σⱼ wⱼ max(0, 1 − gⱼ(a·xⱼ + b)) over a, b and the relevances r.

    Args:
        data: Rows of two classes.
        C: The price of loss, as in the SVM.
        prior: `Selective`, `Ordered`, `LogPrior` or `NormBall`. Only the last makes the problem convex.
        kernels: A relevance for each of these kernels, and not for each feature. They fuse as Σ rᵢKᵢ.
        groups: A relevance for each of these lists of columns, which must hold every column once.
        intercept: Whether there is a b.
    """

    data: Dataset
    C: float = 1.0
    prior: Prior = field(default=NormBall(1.0))
    kernels: Sequence[Kernel] | None = None
    groups: Sequence[Sequence[Any]] | None = field(default=None, kw_only=True)
    intercept: bool = field(default=True, kw_only=True)
    names: tuple[str, ...] = field(init=False)  # of the parts that have a relevance
    part: Array = field(init=False)  # the part of each column

    def __post_init__(self) -> None:
        data = require_dataset(self.data)
        data.signs  # noqa: B018  (refuses all but two classes)
        names, part, kernels = data.names, np.arange(data.X.shape[1]), None
        if self.kernels is not None:
            if self.groups is not None or isinstance(self.kernels, Kernel) or not len(self.kernels):
                raise ValueError("kernels is a list of kernels, and takes the place of groups")
            kernels = KernelSum(tuple(as_kernel(kernel).fitted(data) for kernel in self.kernels)).parts
            names = tuple(f"kernel {number}: {kernel}" for number, kernel in enumerate(kernels))
        elif self.groups is not None:
            groups = column_groups(self.groups, data)
            vars(self).update(groups=[group.tolist() for group in groups])
            counts = np.bincount(np.concatenate(groups), minlength=len(part))
            if (odd := np.flatnonzero(counts != 1)).size:
                raise ValueError(
                    f"column {names[odd[0]]!r} is in {counts[odd[0]]} groups, and must be in one"
                )
            part[np.concatenate(groups)] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
            names = tuple(names[g[0]] + (f" … {names[g[-1]]}" if len(g) > 1 else "") for g in groups)
        vars(self).update(C=positive(self.C, "C"), kernels=kernels, names=names, part=part)
        require_prior(self.prior)
        self.links  # noqa: B018  (refuses a graph that does not fit)

    @property
    def size(self) -> int:
        """The number of relevances."""
        return len(self.names)

    @cached_property
    def positions(self) -> Array | None:
        """Where each part lies: a group at the mean position of its columns."""
        if self.kernels or self.data.positions is None:
            return None
        return np.bincount(self.part, self.data.positions) / np.bincount(self.part)

    @cached_property
    def links(self) -> Coupling:
        return Coupling(self.size, *self.prior.graph.edges(self.size, self.positions))

    @cached_property
    def _spaces(self) -> list[KernelSpace]:
        return [KernelSpace(self.data, kernel) for kernel in self.kernels or ()]

    @cached_property
    def _grams(self) -> Array | None:
        if self.size * len(self.data) ** 2 > _HELD:
            return None
        return np.array([space.gram() for space in self._spaces])

    def _terms(self, relevance: Array) -> tuple[Kernel, ...]:
        return tuple(
            ScaledKernel(float(r), K) for r, K in zip(relevance, self.kernels or (), strict=True) if r > TINY
        )

    def svm_block(self, relevance: Any = None) -> SVM:
        """The SVM for fixed relevances: Q = diag(1/r), or the kernel Σ rᵢKᵢ. By default all r are 1."""
        r = np.ones(self.size) if relevance is None else vector(relevance, self.size, "relevance")
        if r is None or r.min() < 0 or not r.any():
            raise ValueError("relevances are finite and not negative, and not all zero")
        if not self.kernels:
            return SVM(
                self.data,
                self.C,
                penalty=Quadratic(1 / np.maximum(r, TINY)[self.part]),
                intercept=self.intercept,
            )
        matrix = None if self._grams is None else np.tensordot(r, self._grams, 1)
        return SVM(
            self.data, self.C, kernel=_Fused(self._terms(r), self.data.X, matrix), intercept=self.intercept
        )

    def relevance_block(self, coef: Any, relevance: Any = None) -> Relevance:
        """The problem in r for fixed coefficients. With kernels, also give the r at which they were solved."""
        return Relevance(self.squares(coef, relevance), self.prior, self.positions)

    def squares(self, coef: Any, relevance: Any = None) -> Array:
        """The aᵢ² of each part; with kernels, rᵢ²·βᵀKᵢβ."""
        coef = np.asarray(coef, float)
        if not self.kernels:
            return np.bincount(self.part, coef**2)
        if self._grams is None:
            energies = np.array([2 * space.image(coef).penalty for space in self._spaces])
        else:
            energies = np.maximum(self._grams @ coef @ coef, 0)
        return energies if relevance is None else np.square(relevance) * energies

    def assess(self, candidate: Candidate) -> tuple[Witness, Witness]:
        r, repaired = vector(candidate.relevance, self.size, "relevance"), 0.0
        if r is not None and r.max() > 0:
            given, r = r, self.prior.feasible(np.maximum(r, 0))
            repaired = float(np.abs(r - given).max() / given.max())
        elif self.kernels or (coef := vector(candidate.coef, len(self.part), "coef")) is None:
            return NO_LOWER, NO_UPPER
        else:
            r = self.prior.best(self.squares(coef), self.links, self.prior.feasible(np.ones(self.size)))
        block = self.svm_block(r)
        lower, upper = block.assess(candidate)
        if upper.point is None:
            return NO_LOWER, NO_UPPER
        point = replace(upper.point, relevance=r)
        if isinstance(self.prior, NormBall):
            if lower.point is not None:
                signed = self.data.signs * lower.point.multipliers
                loads = self.squares(signed if self.kernels else signed @ block.space.rows)
                lower = replace(
                    lower, value=float(lower.point.multipliers.sum()) - self.prior.conjugate(loads) / 2
                )
            return lower, replace(upper, point=point, repaired=repaired)
        # The SVM's gap leaves the prior out, as its size would hide the gap.
        best = self.prior.best(self.squares(point.coef, r), self.links, r)
        gap = abs(upper.value - lower.value) / max(upper.value, abs(lower.value)) if lower.point else np.inf
        residuals = {"svm_gap": gap, "relevance": float(np.abs(np.log(best / r)).max())}
        point = replace(point, multipliers=lower.point and lower.point.multipliers)
        value = upper.value + self.prior.value(r, self.links) / 2
        return NO_LOWER, Witness(value, point, residuals, repaired, "stationarity", upper.work)

    def selected(self, point: Candidate) -> Array:
        """The parts that the prior's rule selects, less any that move no score."""
        effects = point.coef if self.kernels else point.coef * (self.data.high - self.data.low)
        return self.prior.selected(point.relevance) & (self.squares(effects, point.relevance) > 1e-24)

    def decision(self, point: Candidate) -> Decision:
        if not self.kernels:
            return Plane(point.coef, point.intercept or 0.0, self.data.classes)
        space = KernelSpace(self.data, KernelSum(self._terms(point.relevance)))
        return space.decision(point.coef, point.intercept or 0.0)

    def check_seconds(self) -> float:
        return 1e-3

    def no_cvxpy_form(self) -> str | None:
        return None if isinstance(self.prior, NormBall) else "only its two blocks are convex, each on its own"

    def formulate(self) -> Form:
        """In one piece: with its best r, the norm ball's penalty is ½‖a‖² in the 2p/(p + 1)-norm."""
        import cvxpy as cp

        prior: Any = self.prior
        X, part, live = self.data.X, self.part, np.flatnonzero(self.data.weights)
        if self.kernels:
            X = np.hstack([space.rows for space in self._spaces])
            part = np.repeat(np.arange(self.size), [space.rows.shape[1] for space in self._spaces])
        a, b = cp.Variable(len(part), name="a"), cp.Variable(name="b") if self.intercept else 0.0
        sizes = a if len(part) == self.size else cp.hstack([cp.norm(a[part == i]) for i in range(self.size)])
        losses, rules = Hinge().epigraph(cp.multiply(self.data.signs[live], X[live] @ a + b))
        norm = cp.pnorm(sizes, 2 * prior.p / (prior.p + 1), approx=False)

        def read() -> Candidate:
            if a.value is None:
                return Candidate()
            relevance = prior.best(np.bincount(part, a.value**2), self.links, np.ones(self.size))
            multipliers = scattered(rules[0].dual_value, live, len(self.data))
            return Candidate(
                coef=None if self.kernels else a.value, multipliers=multipliers, relevance=relevance
            )

        total = cp.square(norm) / 2 + self.C * self.data.weights[live] @ losses
        return Form(cp.Problem(cp.Minimize(total), rules), read)

    def _formulas(self) -> tuple[str, str, str]:
        square = "‖fᵢ‖²" if self.kernels else "‖aᵢ‖²" if self.groups else "aᵢ²"
        score = ("Σᵢ fᵢ(xⱼ)" if self.kernels else "a·xⱼ") + " + b" * self.intercept
        loss = "C Σⱼ δⱼ" if np.all(self.data.weights == 1) else "C Σⱼ wⱼδⱼ"
        return square, f"gⱼ({score})", f"{penalty_formula(self.prior, square)} + {loss}"

    def statement(self) -> Statement:
        _, margin, criterion = self._formulas()
        kind = "kernels" if self.kernels else "groups of features" if self.groups else "features"
        negative, positive = self.data.classes.tolist()
        notes = [f"C = {self.C:g}; gⱼ = +1 for {positive!r} and −1 for {negative!r}", self.prior.note()]
        notes += ["fᵢ is in the space of kernel i"] if self.kernels else []
        rules = labelled("subject to", [f"{margin} ≥ 1 − δⱼ,  δⱼ ≥ 0", self.prior.rule])
        return Statement(
            f"Fusion: {len(self.data)} rows, {self.size} {kind}", [("minimise", criterion), *rules], notes
        )

    def lagrangian(self) -> Statement:
        """The Lagrangian, as mathematics."""
        _, margin, criterion = self._formulas()
        total = f"{criterion} + Σⱼ λⱼ(1 − δⱼ − {margin}) − Σⱼ νⱼδⱼ"
        return Statement("Lagrangian", [("L =", total), ("for", f"λⱼ ≥ 0,  νⱼ ≥ 0,  {self.prior.rule}")])

    def kkt(self) -> Statement:
        """The conditions for a stationary point, as mathematics."""
        square, margin, _ = self._formulas()
        cost = "C" if np.all(self.data.weights == 1) else "C wⱼ"
        flat = [
            "fᵢ = rᵢ Σⱼ gⱼλⱼKᵢ(·, xⱼ)" if self.kernels else "aᵢ = rᵢ Σⱼ gⱼλⱼxⱼᵢ",
            *["Σⱼ gⱼλⱼ = 0"] * self.intercept,
        ]
        lines = [
            *labelled("stationarity", [*flat, f"r minimises {penalty_formula(self.prior, square)}"]),
            ("primal feasibility", f"mⱼ = {margin} ≥ 1 − δⱼ,  δⱼ ≥ 0,  {self.prior.rule}"),
            ("dual feasibility", f"0 ≤ λⱼ ≤ {cost}"),
            ("complementarity", f"λⱼ(mⱼ − 1 + δⱼ) = 0,  ({cost} − λⱼ) δⱼ = 0"),
        ]
        return Statement("KKT conditions", lines)
