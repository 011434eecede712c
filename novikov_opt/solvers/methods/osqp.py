"""OSQP, called directly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from novikov_opt.engines.program import Program, candidate_at, program_of, refusal, start_of
from novikov_opt.models.base import Candidate, Model, vector
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import SVM, SVMDual, primal_of
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.solvers.protocol import Context, Solver, SolverError


@dataclass(frozen=True)
class OSQP(Solver):
    """ADMM on the primal or the dual QP. It uses a start, and each tighter run starts from the last.

    Attributes:
        max_iter: The most iterations in all.
        options: OSQP's own settings, over ours.
    """

    max_iter: int = 50_000
    options: Mapping[str, Any] = field(default_factory=dict)

    def refusal(self, model: Model) -> str | None:
        return refusal(model)

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        import osqp

        svm = primal_of(model)
        # Polishing can print although `verbose` is off.
        options = {"verbose": False, "polishing": False, "eps_abs": 1e-4, "eps_rel": 1e-4, **self.options}
        with context.building():
            program = program_of(svm, None)
            form = _Dual(svm, program, model.form) if isinstance(model, SVMDual) else _Primal(svm, program)
            solver = osqp.OSQP()
            P, A = sparse.csc_matrix(sparse.triu(form.P)), sparse.csc_matrix(form.A)
            try:
                solver.setup(P, form.q, A, form.lower, form.upper, **options)
            except osqp.OSQPException as error:
                raise SolverError(f"OSQP refused the matrices, with code {error}") from error
        if (alpha := start_of(svm, program, context.start)) is not None:
            solver.warm_start(*form.start(alpha, context.start))
        iterations, chunk = 0, 200
        while iterations < self.max_iter and options["eps_abs"] > 1e-13:
            began = perf_counter()
            solver.update_settings(max_iter=chunk, eps_abs=options["eps_abs"], eps_rel=options["eps_rel"])
            result = solver.solve(raise_error=False)
            iterations, claim = iterations + result.info.iter, result.info.status
            if claim == "solved" and result.info.iter == chunk:  # a run cut short keeps the last one's status
                claim = "maximum iterations reached"
            if claim == "interrupted":  # OSQP catches Ctrl-C itself
                raise KeyboardInterrupt
            report = {"iterations": iterations, "claim": claim, "details": {"options": dict(options)}}
            if "infeasible" in claim:  # then x is no point, and the ray is the proof
                yield candidate_at(
                    svm, None, form.read(result.dual_inf_cert, result.prim_inf_cert)[1], **report
                )
                return
            yield candidate_at(svm, *form.read(result.x, result.y), **report)
            if claim == "solved":
                options["eps_abs"] = options["eps_rel"] = options["eps_abs"] / 10
            elif perf_counter() - began < 0.05:
                chunk *= 2


def _rows(svm: SVM) -> tuple[Matrix, Matrix, Array]:
    """The program's rows V, the penalty's matrix, and the column that multiplies the intercept."""
    V = sparse.csr_array(svm.space.rows[svm.live])
    ones, Q = np.full(V.shape[0], float(svm.intercept)), np.ones(V.shape[1])
    if isinstance(svm.space, FeatureSpace):
        terms, Q = svm.space.regulariser, svm.space.regulariser.Q
        if terms.D is not None:
            V, ones = sparse.vstack([V, terms.D]), np.append(ones, np.zeros(len(terms.piece)))
    return V, sparse.diags_array(Q) if Q.ndim == 1 else sparse.csr_array(Q), ones


class _Primal:
    """In (a, b, slacks), with scores + slacks = target. A slack ≥ 0 costs the end of the box on its side."""

    def __init__(self, svm: SVM, program: Program) -> None:
        self.svm, self.program = svm, program
        self.V, Q, self.ones = _rows(svm)
        low, high, curvature = program.low, program.high, program.curvature
        self.kinds = [(high > 0) & (high < np.inf), (-np.inf < low) & (low < 0), curvature > 0]
        above, below, smooth = (sparse.eye_array(len(low), format="csc")[:, kind] for kind in self.kinds)
        linear, size = above.shape[1] + below.shape[1], Q.shape[0] + 1
        bends = np.concatenate([[float(not svm.intercept)], np.zeros(linear), 1 / curvature[self.kinds[2]]])
        self.P = sparse.block_diag([Q, sparse.diags_array(bends)])
        self.q = np.concatenate([np.zeros(size), high @ above, -low @ below, np.zeros(smooth.shape[1])])
        rows = sparse.hstack([self.V, self.ones[:, None], above, -below, smooth])
        self.A = sparse.vstack([rows, sparse.eye_array(linear, rows.shape[1], k=size)])
        self.lower = np.append(np.where(high > 0, program.target, -np.inf), np.zeros(linear))
        self.upper = np.append(np.where(low < 0, program.target, np.inf), np.full(linear, np.inf))

    def read(self, x: Array, y: Array) -> tuple[Array | None, Array]:
        return None if self.svm.kernel else x[: self.V.shape[1]], -y[: len(self.program)]

    def start(self, alpha: Array, start: Any) -> tuple[Array, Array]:
        coef, b = _start_plane(self.svm, self.V, alpha, start)
        program, (above, below, smooth) = self.program, self.kinds
        slack = program.target - self.V @ coef - b * self.ones - program.curvature * alpha
        slacks = [
            np.maximum(slack, 0)[above],
            np.maximum(-slack, 0)[below],
            (program.curvature * alpha)[smooth],
        ]
        prices = [-alpha, (alpha - program.high)[above], (program.low - alpha)[below]]
        return np.concatenate([coef, [b], *slacks]), np.concatenate(prices)


class _Dual:
    """In α on the Gram matrix, or in (α, p) with Vᵀα = Qp."""

    def __init__(self, svm: SVM, program: Program, form: str) -> None:
        self.svm, self.program, count = svm, program, len(program)
        self.V, bends = None, sparse.diags_array(program.curvature)
        if form == "gram":
            self.ones = np.full(count, float(svm.intercept))
            self.P = svm.space.gram()[svm.live][:, svm.live] + bends
            self.A = sparse.vstack([sparse.eye_array(count), self.ones[None]])
        else:
            self.V, Q, self.ones = _rows(svm)
            self.P = sparse.block_diag([bends, Q])
            self.A = sparse.block_array(
                [[sparse.eye_array(count), None], [self.ones[None], None], [self.V.T, -Q]]
            )
        self.q = np.append(-program.target, np.zeros(self.A.shape[1] - count))
        zeros = np.zeros(self.A.shape[0] - count)
        self.lower, self.upper = np.append(program.low, zeros), np.append(program.high, zeros)

    def read(self, x: Array, y: Array) -> tuple[Array | None, Array]:
        count = len(self.program)
        return None if self.svm.kernel or self.V is None else y[count + 1 :], x[:count]

    def start(self, alpha: Array, start: Any) -> tuple[Array, Array]:
        coef, b = _start_plane(self.svm, self.V, alpha, start)
        if self.V is None:
            return alpha, np.append(self.program.target - self.P @ alpha - b, b)
        slopes = self.program.target - self.V @ coef - b * self.ones - self.program.curvature * alpha
        return np.append(alpha, coef), np.concatenate([slopes, [b], coef])


def _start_plane(svm: SVM, V: Matrix, alpha: Array, start: Candidate) -> tuple[Array, float]:
    b = (start.intercept or 0.0) * svm.intercept
    if not isinstance(svm.space, FeatureSpace):
        return alpha if V is None else alpha @ V, b
    coef = vector(start.coef, svm.space.size, "coef")
    coef = np.zeros(svm.space.size) if coef is None else coef
    return coef, b + svm.space.centre @ coef
