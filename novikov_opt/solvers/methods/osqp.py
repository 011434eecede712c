"""OSQP, called directly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from novikov_opt.composite.cvxpy_form import gram
from novikov_opt.composite.form import Point
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.reduction import Reduction
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import Dual, primal_of
from novikov_opt.numerics.arrays import Array, Matrix, stored, whole
from novikov_opt.numerics.machine import require_memory
from novikov_opt.solvers.methods.cvxpy import FLOATS_PER_VALUE
from novikov_opt.solvers.methods.tuned import Job
from novikov_opt.solvers.protocol import Context, Solver, SolverError

_FIRST_RUN = 200  # iterations. Each run that is cut short doubles them,
_RUN_WORK = 3e7  # until one takes about this many multiplications.


@dataclass(frozen=True)
class OSQP(Solver):
    """ADMM on the primal or the dual QP. It uses a start, and each tighter run starts from the last.

    Attributes:
        max_iter: The most iterations in all.
        options: OSQP's own settings, over ours.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> print(no.solve(model, no.solvers.OSQP(options={"rho": 1.0})).status)
        optimal
    """

    max_iter: int = 50_000
    options: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        whole(self.max_iter, "max_iter")

    def refusal(self, model: Model) -> str | None:
        if (primal := primal_of(model)) is None:
            return "it solves SVMs and their kin only"
        if primal.kernel and not primal.composite.is_plain:
            return "under a kernel it takes one loss and nothing else; cvxpy-osqp takes more"
        return None if primal.composite.is_piecewise else "it needs piecewise linear or quadratic terms"

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        import osqp

        job = Job.of(model, context)
        # Polishing can print although `verbose` is off.
        options = {"verbose": False, "polishing": False, "eps_abs": 1e-4, "eps_rel": 1e-4, **self.options}
        most = whole(options.pop("max_iter", self.max_iter), "max_iter")
        with context.building():
            require_memory(FLOATS_PER_VALUE * stored(job.model.data.X), "giving this model to OSQP")
            form = (
                _Dual(job.reduction, model.form == "gram")
                if isinstance(model, Dual)
                else _Primal(job.reduction)
            )
            solver = osqp.OSQP()
            P, A = sparse.csc_matrix(sparse.triu(form.P)), sparse.csc_matrix(form.A)
            try:
                solver.setup(P, form.q, A, form.lower, form.upper, **options)
            except osqp.OSQPException as error:
                raise SolverError(f"OSQP refused the matrices or the settings, with code {error}") from error
        if job.start and (alpha := job.reduction.start_alpha(job.reduction.program, job.start)) is not None:
            solver.warm_start(*form.start(alpha, job.start))
        iterations, run = 0, _FIRST_RUN
        accuracy = {name: float(str(options[name])) for name in ("eps_abs", "eps_rel")}
        while iterations < most and max(accuracy.values()) > 1e-13:
            solver.update_settings(max_iter=(allowed := min(run, most - iterations)), **accuracy)
            result = solver.solve(raise_error=False)
            iterations, claim = iterations + result.info.iter, result.info.status
            if result.info.iter == allowed and "infeasible" not in claim:  # we cut it short, to have a look
                claim = "iteration limit" if iterations >= most else ""
            if claim == "interrupted":  # OSQP catches Ctrl-C itself
                raise KeyboardInterrupt
            is_ray = "infeasible" in claim  # then x is no point, and the ray is the proof
            point = form.read(
                *((result.dual_inf_cert, result.prim_inf_cert) if is_ray else (result.x, result.y))
            )
            point = point._replace(coef=None, free=None) if is_ray else point
            yield job.model.candidate(
                point,
                iterations=iterations,
                work=allowed,
                claim=claim,
                details={"options": options | accuracy},
            )
            if is_ray:
                return
            if claim == "solved":
                accuracy = {name: value / 10 for name, value in accuracy.items()}
            elif run * (P.nnz + A.nnz) < _RUN_WORK:
                run *= 2


class _Matrices:
    """The program's rows V over z = (a, free), and the objective ½ zᵀQz + cost·z, in the program's units."""

    def __init__(self, reduction: Reduction, with_rows: bool = True) -> None:
        self.reduction, self.program, composite = reduction, reduction.program, reduction.composite
        fit, self.size = composite.fit, len(composite.cost)
        self.has_kernel = isinstance(composite.space, KernelSpace)
        parts = [
            (composite.live_rows() if with_rows else np.empty((len(fit.weights), 0)), fit.E)
        ] * reduction.copies
        for block in composite.others:
            E = np.zeros((block.A.shape[0], self.size)) if block.E is None else block.E
            parts += [(block.A, E)] * (len(block.pieces.target) // len(block.weights))
        self.V = sparse.vstack(
            [sparse.hstack([sparse.csr_array(A), sparse.csr_array(E)]) for A, E in parts], "csr"
        )
        self.features = self.V.shape[1] - self.size
        Q = composite.quadratic.matrix if with_rows and not self.has_kernel else np.ones(self.features)
        self.Q: Matrix = sparse.diags_array(Q) if Q.ndim == 1 else sparse.csr_array(Q)
        tilt = np.zeros(self.features) if composite.tilt is None else composite.tilt
        self.cost = np.append(tilt, composite.cost) / reduction.unit

    def point(self, z: Array, alpha: Array) -> Point:
        point = self.reduction.point(None, alpha)
        if self.has_kernel or not self.features:
            return point
        z = self.reduction.unit * z
        return point._replace(
            coef=z[: self.features], free=None if self.reduction.levels else z[self.features :]
        )

    def start_z(self, alpha: Array, start: Point) -> Array:
        reduction = self.reduction
        free = np.zeros(self.size) if start.free is None else (start.free - reduction.shift) / reduction.unit
        if self.has_kernel or start.coef is None or not self.features:
            return np.append((alpha @ self.V)[: self.features] * self.has_kernel, free)
        return np.append(start.coef / reduction.unit, free)


class _Primal(_Matrices):
    """In (z, slacks), with scores + slacks = target. A slack ≥ 0 costs the end of the box on its side."""

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        target, low, high, curvature = (
            getattr(self.program, name) for name in ("target", "low", "high", "curvature")
        )
        self.kinds = [(high > 0) & (high < np.inf), (-np.inf < low) & (low < 0), curvature > 0]
        above, below, smooth = (sparse.eye_array(len(low), format="csc")[:, kind] for kind in self.kinds)
        linear = above.shape[1] + below.shape[1]
        curvatures = np.append(np.zeros(self.size + linear), 1 / curvature[self.kinds[2]])
        self.P = sparse.block_diag([self.Q, sparse.diags_array(curvatures)])
        self.q = np.concatenate(
            [self.cost, high[self.kinds[0]], -low[self.kinds[1]], np.zeros(smooth.shape[1])]
        )
        rows = sparse.hstack([self.V, above, -below, smooth])
        self.A = sparse.vstack([rows, sparse.eye_array(linear, rows.shape[1], k=self.V.shape[1])])
        self.lower = np.append(np.where(high > 0, target, -np.inf), np.zeros(linear))
        self.upper = np.append(np.where(low < 0, target, np.inf), np.full(linear, np.inf))

    def read(self, x: Array, y: Array) -> Point:
        return self.point(x[: self.V.shape[1]], -y[: len(self.program)])

    def start(self, alpha: Array, start: Point) -> tuple[Array, Array]:
        z, program, (above, below, smooth) = self.start_z(alpha, start), self.program, self.kinds
        slack = program.target - self.V @ z - program.curvature * alpha
        slacks = [
            np.maximum(slack, 0)[above],
            np.maximum(-slack, 0)[below],
            (program.curvature * alpha)[smooth],
        ]
        prices = [-alpha, (alpha - program.high)[above], (program.low - alpha)[below]]
        return np.concatenate([z, *slacks]), np.concatenate(prices)


class _Dual(_Matrices):
    """In α on the Gram matrix, or in (α, p) with Vᵀα − cost = Qp."""

    def __init__(self, reduction: Reduction, on_gram: bool) -> None:
        super().__init__(reduction, with_rows=not on_gram)
        program, count = self.program, len(self.program)
        self.curved = sparse.diags_array(program.curvature)
        if on_gram:
            require_memory(FLOATS_PER_VALUE * count**2 / 4, "giving this Gram matrix to OSQP")
            self.curved = np.tile(gram(reduction.composite), (reduction.copies,) * 2) + self.curved
        self.P = sparse.block_diag([self.curved, self.Q])
        links = sparse.vstack([-self.Q, sparse.csr_array((self.size, self.features))])
        self.A = sparse.vstack(
            [sparse.eye_array(count, count + self.features), sparse.hstack([self.V.T, links])]
        )
        self.q = np.append(-program.target, np.zeros(self.features))
        self.lower, self.upper = np.append(program.low, self.cost), np.append(program.high, self.cost)

    def read(self, x: Array, y: Array) -> Point:
        return self.point(y[len(self.program) :], x[: len(self.program)])

    def start(self, alpha: Array, start: Point) -> tuple[Array, Array]:
        z = self.start_z(alpha, start)
        gradient = self.program.target - self.V @ z - self.curved @ alpha
        return np.append(alpha, z[: self.features]), np.append(gradient, z)
