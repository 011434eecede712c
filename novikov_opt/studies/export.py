"""A quadratic program as matrices, or as an MPS file, for a solver outside this package."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from novikov_opt.composite.cvxpy_form import Form
from novikov_opt.data.writing import atomically
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate, vector
from novikov_opt.numerics.arrays import Array, Matrix

if TYPE_CHECKING:
    from cvxpy.reductions.solvers.solving_chain import SolvingChain


@dataclass(frozen=True, eq=False)
class QP:
    """minimise ½ xᵀPx + q·x + offset subject to lower ≤ Ax ≤ upper. A maximised model is negated.

    Attributes:
        P: The matrix of the quadratic part.
        q: The linear part.
        A: The matrix of the constraints.
        lower: Their lower ends.
        upper: Their upper ends.
        offset: The constant part.

    Examples:
        >>> qp = no.export_qp(no.SVM(no.generate.blobs()))
        >>> qp.P.shape == (len(qp.q), len(qp.q))
        True
    """

    P: Matrix
    q: Array
    A: Matrix
    lower: Array
    upper: Array
    offset: float
    _form: Form[Candidate] = field(repr=False)
    _chain: SolvingChain = field(repr=False)
    _inverse: list[Any] = field(repr=False)  # each reduction has its own kind

    def candidate(self, x: ArrayLike) -> Candidate:
        """An outside solver's x as a candidate for the model, to give to `certify`."""
        from cvxpy.reductions.solution import Solution

        if (point := vector(x, len(self.q), "x")) is None:
            raise ValueError("x holds a value that is not finite")
        found = Solution("optimal", 0.0, {self._inverse[-1][self._chain.solver.VAR_ID]: point}, None, {})
        for reduction, inverse in zip(self._chain.reductions[-2::-1], self._inverse[-2::-1], strict=True):
            found = reduction.invert(found, inverse)
        self._form.problem.unpack(found)
        return self._form.read()

    def write_mps(self, path: str | PathLike[str]) -> None:
        """Write it in free MPS format, with every digit of every value. The columns are in the order of x."""
        if Path(path).suffix != ".mps":  # readers pick the format by the suffix
            raise ValueError(f"an MPS file's name ends in .mps, and {str(path)!r} does not")
        with atomically(path) as file:
            file.writelines(f"{line}\n".encode() for line in self._mps_lines())

    def _mps_lines(self) -> Iterator[str]:
        """HiGHS's writer is not used, as it drops values under 1e-12, of which a narrow kernel has many."""
        A, P = sparse.csc_array(self.A), sparse.csc_array(sparse.tril(self.P))
        yield from ("NAME qp", "ROWS", " N cost")
        # A row is an equality, or has only an upper bound.
        yield from (f" {kind} r{i}" for i, kind in enumerate(np.where(self.lower == self.upper, "E", "L")))
        yield "COLUMNS"
        for j, cost in enumerate(self.q.tolist()):
            yield f" c{j} cost {cost}"
            yield from (f" c{j} r{i} {value}" for i, value in _column(A, j))
        yield from ("RHS", f" rhs cost {-self.offset}")  # the format holds the constant negated
        yield from (f" rhs r{i} {bound}" for i, bound in enumerate(self.upper.tolist()))
        yield "BOUNDS"
        yield from (f" FR bounds c{j}" for j in range(len(self.q)))
        if P.nnz:
            yield "QUADOBJ"
            yield from (f" c{j} c{i} {value}" for j in range(len(self.q)) for i, value in _column(P, j))
        yield "ENDATA"


def _column(matrix: sparse.csc_array, j: int) -> Iterator[tuple[int, float]]:
    """The rows and the values that a column stores."""
    own = slice(*matrix.indptr[j : j + 2])
    return zip(matrix.indices[own].tolist(), matrix.data[own].tolist(), strict=True)


def export_qp(model: Model) -> QP:
    """The model as a quadratic program. One with a cone, such as a logistic loss, is refused.

    Args:
        model: A model whose terms are all linear, quadratic or piecewise so.

    Returns:
        A `QP`.

    Examples:
        >>> no.export_qp(no.SVM(no.generate.blobs())).write_mps("svm.mps")
    """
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
