"""Feature selection and kernel fusion: an SVM in which each part has a relevance of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from novikov_opt.composite.cvxpy_form import Form
from novikov_opt.composite.form import Point
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace
from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.data.dataset import Dataset, column_groups
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.plane import Plane
from novikov_opt.kernels.algebra import Bounded, Kernel, KernelSum, ScaledKernel
from novikov_opt.kernels.blocks import Blocks
from novikov_opt.kernels.standard import Precomputed, as_kernel
from novikov_opt.models.bands import FusionSolution
from novikov_opt.models.base import Bounds, RoundingModel, require_dataset
from novikov_opt.models.candidate import Candidate, vector
from novikov_opt.models.relevance import Relevance, penalty_formula, require_prior
from novikov_opt.models.solution import Outcome, classified
from novikov_opt.models.svm import SVM, signs_note
from novikov_opt.numerics.arrays import Array, Matrix, positive, scattered
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Witness, relative_gap
from novikov_opt.optimality.multipliers import levelled
from novikov_opt.terms.coupling import Coupling
from novikov_opt.terms.graphs import Chain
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

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        if self.matrix is None or A is not self.training or not (B is A or self.precomputed):
            return super().blocks(A, B, dtype)
        return Precomputed().blocks(self.matrix, Precomputed().points(self.matrix))

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        computed = super().bounded(X, precise)
        return computed if precise else Bounded(self.blocks(X, self.points(X)), 2 * computed.error)

    def diagonal(self, X: Matrix) -> Array:
        return (
            super().diagonal(X) if self.matrix is None or X is not self.training else self.matrix.diagonal()
        )


@dataclass(frozen=True, eq=False, repr=False)
class Fusion(RoundingModel[FusionSolution]):
    """minimise ½[Σᵢ aᵢ²/rᵢ + prior(r)] + C Σⱼ wⱼ max(0, 1 − gⱼ(a·xⱼ + b)) over a, b and the relevances r.

    Args:
        data: Rows of two classes.
        C: The price of loss, as in the SVM.
        prior: `Selective`, `Ordered`, `LogPrior` or `NormBall`. Only the last makes the problem convex.
        kernels: A relevance for each of these kernels, and not for each feature. They fuse as Σ rᵢKᵢ.
        groups: A relevance for each of these lists of columns, which must hold every column once.
        intercept: Whether there is a b.

    Examples:
        >>> rings = no.generate.rings()
        >>> solution = no.solve(no.Fusion(rings, kernels=[no.Linear(), no.RBF()]))
        >>> int(solution.relevance.argmax())  # no plane parts two rings
        1
    """

    data: Dataset
    C: float = 1.0
    prior: Prior = field(default=NormBall(1.0))
    kernels: Sequence[Kernel] | None = None
    groups: Sequence[Sequence[int | str]] | None = field(default=None, kw_only=True)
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
            object.__setattr__(self, "groups", [group.tolist() for group in groups])
            counts = np.bincount(np.concatenate(groups), minlength=len(part))
            if (odd := np.flatnonzero(counts != 1)).size:
                raise ValueError(
                    f"column {names[odd[0]]!r} is in {counts[odd[0]]} groups, and must be in one"
                )
            part[np.concatenate(groups)] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
            names = tuple(names[g[0]] + (f" … {names[g[-1]]}" if len(g) > 1 else "") for g in groups)
        for name, value in {
            "C": positive(self.C, "C"),
            "kernels": kernels,
            "names": names,
            "part": part,
        }.items():
            object.__setattr__(self, name, value)
        require_prior(self.prior)
        self.links  # noqa: B018  (refuses a graph that does not fit)

    @property
    def provable(self) -> bool:
        return isinstance(self.prior, NormBall)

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

    def svm_block(self, relevance: ArrayLike | None = None) -> SVM:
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

    def relevance_block(self, coef: ArrayLike, relevance: ArrayLike | None = None) -> Relevance:
        """The problem in r for fixed coefficients. With kernels, also give the r at which they were solved."""
        return Relevance(self.squares(coef, relevance), self.prior, self.positions)

    def squares(self, coef: ArrayLike, relevance: ArrayLike | None = None) -> Array:
        """The aᵢ² of each part; with kernels, rᵢ²·βᵀKᵢβ."""
        coef = np.asarray(coef, float)
        if not self.kernels:
            return np.bincount(self.part, coef**2)
        if self._grams is None:
            energies = np.array([sum(space.image(coef).square) / 2 for space in self._spaces])
        else:
            energies = np.maximum(self._grams @ coef @ coef, 0)
        return energies if relevance is None else np.square(relevance) * energies

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        r, repaired = vector(candidate.relevance, self.size, "relevance"), 0.0
        if r is not None and r.max() > 0:
            given, r = r, self.prior.feasible(np.maximum(r, 0))
            repaired = float(np.abs(r - given).max() / given.max())
        elif self.kernels or (coef := vector(candidate.coef, len(self.part), "coef")) is None:
            return NO_LOWER, NO_UPPER
        else:
            r = self.prior.best(self.squares(coef), self.links, self.prior.feasible(np.ones(self.size)))
        block = self.svm_block(r)
        lower, upper = block.assess(candidate, precise)
        if upper.point is None or upper.scores is None:
            return NO_LOWER, NO_UPPER
        point, coef = replace(block.answer(lower, upper), relevance=r), upper.point.coef
        upper = replace(upper, scores=upper.scores + upper.point.free.sum(), repaired=repaired)
        if isinstance(self.prior, NormBall):  # r is in the ball but for the rounding of its norm
            upper = replace(
                upper,
                value=(1 + roundoff(self.size + 8)) * upper.value,
                point=replace(point, multipliers=None),
            )
            return self._lower(self.prior, block, lower, precise) if lower.point else NO_LOWER, upper
        # The SVM's gap leaves the prior out, as its size would hide the gap.
        best = self.prior.best(self.squares(coef, r), self.links, r)
        prior = self.prior.value(r, self.links) / 2
        residuals = {
            "svm_gap": relative_gap(lower.value, upper.value),
            "relevance": float(np.abs(np.log(best / r)).max()),
        }
        upper = replace(upper, value=upper.value + prior, estimate=upper.estimate + prior)
        return NO_LOWER, replace(upper, point=point, residuals=residuals, basis="stationarity")

    def _lower(self, ball: NormBall, block: SVM, svm: Witness[Point], precise: bool) -> Witness[Candidate]:
        """Σλ − ½‖q‖ in the ball's dual norm, where qᵢ is the square of part i of Σ gλx."""
        composite, space = block.composite, block.space
        assert svm.point and svm.point.duals and composite.levels
        if (
            even := levelled(composite.fit, composite.levels, np.asarray(svm.point.duals[0]), precise)
        ) is None:
            return NO_LOWER
        alpha = composite.alpha(even)
        if isinstance(space, FeatureSpace):
            squares = self.squares(space.load(alpha, precise).size)
        else:
            squares = np.array([self._norm(k, alpha, precise) ** 2 for k in range(self.size)])
        gain = composite.fit.term.dual_total(even, composite.fit.weights)
        value = gain - (1 + roundoff(len(self.part) + 16)) * ball.conjugate(squares) / 2
        estimate = (
            gain - ball.conjugate(self.squares(alpha.value if self.kernels else alpha.value @ space.rows)) / 2
        )
        multipliers = scattered(even.value, composite.fit.rows, len(self.data))
        return Witness(value, Candidate(multipliers=multipliers), repaired=svm.repaired, estimate=estimate)

    def _norm(self, k: int, alpha: Rounded, precise: bool) -> float:
        """A bound on the norm of Σ αⱼxⱼ in the space of kernel k."""
        space = self._spaces[k]
        if self._grams is None or precise:
            return space.norm_of_load(alpha, space.image(alpha.value, precise), precise)
        errors = space.bounded.error + roundoff(2 * len(self.data)) * space.lengths**2
        square = max(0.0, alpha.value @ self._grams[k] @ alpha.value) + (np.sqrt(errors) @ alpha.size) ** 2
        return float(np.sqrt(square) + np.sum(alpha.error * space.lengths))

    def check(self, candidate: Candidate, tol: float) -> Bounds:
        if self.provable:
            return super().check(candidate, tol)
        lower, upper = self.assess(candidate)
        residuals = upper.residuals  # only the SVM's gap is left, which rounding may be keeping open
        in_doubt = residuals and residuals["relevance"] ** 2 <= tol < residuals["svm_gap"] < np.inf
        return self.assess(candidate, precise=True) if in_doubt else (lower, upper)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> FusionSolution:
        decision, support = None, np.zeros(self.size, bool)
        if (point := upper.point) is not None:
            decision = self._decision(point.coef, point.intercept or 0.0, point.relevance)
            # A part that moves no score is not selected, whatever its relevance.
            effects = point.coef if self.kernels else point.coef * (self.data.high - self.data.low)
            support = self.prior.selected(point.relevance)
            if not self.kernels or self._grams is not None:  # on more rows this would cost another check
                support &= self.squares(effects, point.relevance) > 1e-24
        return FusionSolution(
            **outcome,
            **classified(self.data, decision, upper.scores),
            names=self.names,
            support=support,
            rule=self.prior.selection,
            links=self.links,
            order=Chain().layout(self.size, self.positions),
        )

    def _decision(self, coef: Array, intercept: float, relevance: Array) -> Decision:
        if not self.kernels:
            return Plane(coef, intercept, self.data.classes)
        return KernelSpace(self.data, KernelSum(self._terms(relevance))).decision(
            coef, intercept, self.data.classes
        )

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        return 1e-3

    def unchecked(self, candidate: Candidate) -> Bounds:
        is_whole = all(
            part is not None for part in (candidate.coef, candidate.intercept, candidate.relevance)
        )
        return NO_LOWER, Witness(np.inf, candidate) if is_whole else NO_UPPER

    def no_cvxpy_form(self) -> str | None:
        return None if isinstance(self.prior, NormBall) else "only its two blocks are convex, each on its own"

    def formulate(self) -> Form[Candidate]:
        """In one piece: with its best r, the norm ball's penalty is ½‖a‖² in the 2p/(p + 1)-norm."""
        import cvxpy as cp

        prior = self.prior
        assert isinstance(prior, NormBall)
        X, part, live = self.data.X, self.part, np.flatnonzero(self.data.weights)
        if self.kernels:
            X = np.hstack([space.rows for space in self._spaces])
            part = np.repeat(np.arange(self.size), [space.rows.shape[1] for space in self._spaces])
        a, b = cp.Variable(len(part), name="a"), cp.Variable(name="b") if self.intercept else 0.0
        sizes = a if len(part) == self.size else cp.hstack([cp.norm(a[part == i]) for i in range(self.size)])
        margins = cp.multiply(self.data.signs[live], X[live] @ a + b)
        loss, rules = Hinge().primal_form(margins, self.C * self.data.weights[live])
        norm = cp.pnorm(sizes, 2 * prior.p / (prior.p + 1), approx=False)

        def read() -> Candidate:
            if a.value is None:
                return Candidate()
            relevance = prior.best(np.bincount(part, a.value**2), self.links, np.ones(self.size))
            multipliers = (
                None if (own := rules[0].dual_value) is None else scattered(own, live, len(self.data))
            )
            return Candidate(
                coef=None if self.kernels else a.value, multipliers=multipliers, relevance=relevance
            )

        total = cp.square(norm) / 2 + loss
        return Form(cp.Problem(cp.Minimize(total), rules), read)

    def _formulas(self) -> tuple[str, str, str]:
        square = "‖fᵢ‖²" if self.kernels else "‖aᵢ‖²" if self.groups else "aᵢ²"
        score = ("Σᵢ fᵢ(xⱼ)" if self.kernels else "a·xⱼ") + " + b" * self.intercept
        loss = "C Σⱼ δⱼ" if np.all(self.data.weights == 1) else "C Σⱼ wⱼδⱼ"
        return square, f"gⱼ({score})", f"{penalty_formula(self.prior, square)} + {loss}"

    def statement(self) -> Statement:
        _, margin, criterion = self._formulas()
        kind = "kernels" if self.kernels else "groups of features" if self.groups else "features"
        notes = [f"C = {self.C:g}; {signs_note(self.data)}", self.prior.note()]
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
