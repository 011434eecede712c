"""The solvers that have names, and the choice that `auto` makes among them."""

from scipy import sparse

from novikov_opt.models.base import Model
from novikov_opt.models.svm import primal_of
from novikov_opt.solvers.methods.coordinate import Coordinate
from novikov_opt.solvers.methods.cvxpy import CVXPY
from novikov_opt.solvers.methods.libsvm import LIBLINEAR, LIBSVM
from novikov_opt.solvers.methods.newton import Newton
from novikov_opt.solvers.methods.osqp import OSQP
from novikov_opt.solvers.methods.smo import SMO
from novikov_opt.solvers.protocol import Solver

NAMED: dict[str, Solver] = {
    solver.name: solver for solver in (Newton(), Coordinate(), SMO(), OSQP(), LIBSVM(), LIBLINEAR())
}


def automatic(model: Model) -> list[Solver]:
    """The fastest solver that takes the model, then any that should take over if it falls short."""
    if (svm := primal_of(model)) is None:
        return [CVXPY()]
    X = svm.data.X
    order: list[Solver] = [Newton(), SMO()]
    if Newton().refusal(model):
        order.append(Coordinate())
    elif sparse.issparse(X) and min(X.shape) > 1000:
        # It gets about the time that Newton's method would need.
        order.insert(0, Coordinate(passes=max(100, int(min(X.shape) ** 3 / (20 * X.nnz + 1)))))
    return [solver for solver in order if not solver.refusal(model)] or ([] if CVXPY().refusal(model) else [CVXPY()])
