"""A quadratic program as matrices, or as an MPS file, for a solver outside this package."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from novikov_opt.models.base import Candidate, Form, Model, vector
from novikov_opt.numerics.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class QP:
    """minimise ½ xᵀPx + q·x + offset subject to lower ≤ Ax ≤ upper. A maximised model is negated."""

    P: Matrix
    q: Array
    A: Matrix
    lower: Array
    upper: Array
    offset: float
    _form: Form = field(repr=False)
    _chain: Any = field(repr=False)
    _inverse: Any = field(repr=False)

    def candidate(self, x: Any) -> Candidate:
        """An outside solver's x as a candidate for the model, to give to `certify`."""
        from cvxpy.reductions.solution import Solution

        if (x := vector(x, len(self.q), "x")) is None:
            raise ValueError("x holds a value that is not finite")
        found = Solution("optimal", 0.0, {self._inverse[-1][self._chain.solver.VAR_ID]: x}, {}, {})
        for reduction, inverse in zip(self._chain.reductions[-2::-1], self._inverse[-2::-1], strict=True):
            found = reduction.invert(found, inverse)
        self._form.problem.unpack(found)
        return self._form.read()

    def write_mps(self, path: str | PathLike[str]) -> None:
        """Write it through HiGHS. The columns are in the order of x."""
        import highspy

        if Path(path).suffix != ".mps":  # HiGHS picks the format by the suffix
            raise ValueError(f"an MPS file's name ends in .mps, and {str(path)!r} does not")
        highs, size = highspy.Highs(), len(self.q)
        A, P = sparse.csr_array(self.A), sparse.csc_array(sparse.tril(self.P))
        for option, value in {
            "output_flag": False,
            "small_matrix_value": 1e-12,
            "large_matrix_value": 1e100,
        }.items():
            highs.setOptionValue(option, value)
        highs.addVars(size, np.full(size, -np.inf), np.full(size, np.inf))
        highs.changeColsCost(size, np.arange(size), self.q)
        highs.changeObjectiveOffset(self.offset)
        statuses = [
            highs.addRows(len(self.lower), self.lower, self.upper, A.nnz, A.indptr[:-1], A.indices, A.data)
        ]
        if P.nnz:
            statuses.append(
                highs.passHessian(
                    size, P.nnz, highspy.HessianFormat.kTriangular, P.indptr[:-1], P.indices, P.data
                )
            )
        if any(status != highspy.HighsStatus.kOk for status in statuses):
            raise ValueError("HiGHS would drop values under 1e-12 from this problem; scale the data first")
        if highs.writeModel(str(path)) == highspy.HighsStatus.kError:
            raise OSError(f"{str(path)!r} could not be written")


def export_qp(model: Model) -> QP:
    """The model as a quadratic program. One with a cone, such as a logistic loss, is refused."""
    import cvxpy as cp

    if reason := model.no_cvxpy_form():
        raise ValueError(f"the model is no quadratic program: {reason}")
    form = model.formulate()
    try:
        data, chain, inverse = form.problem.get_problem_data("OSQP")
    except cp.SolverError:
        raise ValueError("the model is no quadratic program: it needs a cone") from None
    A = sparse.vstack([data["A"], data["F"]], format="csc")
    lower, upper = np.append(data["b"], np.full(len(data["G"]), -np.inf)), np.append(data["b"], data["G"])
    return QP(
        sparse.csc_array(data["P"]),
        data["q"],
        A,
        lower,
        upper,
        float(inverse[-1]["offset"]),
        form,
        chain,
        inverse,
    )
