"""The solvers that have names, and the choice that `auto` makes among them."""

import numpy as np
from scipy import sparse

from novikov_opt.models.base import Model
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.svm import primal_of
from novikov_opt.solvers.methods.coordinate import Coordinate
from novikov_opt.solvers.methods.cvxpy import CVXPY
from novikov_opt.solvers.methods.enumeration import Exact
from novikov_opt.solvers.methods.farthest_pair import FarthestPair
from novikov_opt.solvers.methods.gauss_seidel import GaussSeidel
from novikov_opt.solvers.methods.hull import Hull
from novikov_opt.solvers.methods.l1_search import L1Search
from novikov_opt.solvers.methods.libsvm import LIBLINEAR, LIBSVM
from novikov_opt.solvers.methods.newton import Newton
from novikov_opt.solvers.methods.osqp import OSQP
from novikov_opt.solvers.methods.perceptron import FAMILY
from novikov_opt.solvers.methods.relevance import ClosedForm, RelevanceNewton, SimpleIteration
from novikov_opt.solvers.methods.smo import SMO
from novikov_opt.solvers.methods.smooth_newton import SmoothNewton
from novikov_opt.solvers.protocol import Solver

_TUNED: list[Solver] = [
    Newton(),
    SmoothNewton(),
    SMO(),
    Coordinate(),
    Hull(),
    L1Search(),
    GaussSeidel(),
    ClosedForm(),
    RelevanceNewton(),
    Exact(),
    FarthestPair(),
]
_OTHERS: list[Solver] = [
    OSQP(),
    LIBSVM(),
    LIBLINEAR(),
    SimpleIteration(),
    GaussSeidel(accelerated=False),
    *FAMILY,
]
NAMED = {solver.name: solver for solver in _TUNED + _OTHERS}


def automatic(model: Model) -> list[Solver]:
    """The fastest solver that takes the model, then any that should take over if it falls short."""
    able = [solver for solver in _TUNED if not solver.refusal(model)]
    if able == [Newton(), Coordinate()]:
        svm = primal_of(model)
        if not sparse.issparse(X := svm.data.X):
            return [Newton()]
        if min(X.shape) <= 400:  # under a small C·‖x‖², one visit takes most rows to their bounds
            easy = X.nnz > 3e4 and np.square(X.data).sum() < 0.1 * X.shape[0] / (svm.costs.mean() + 1e-100)
            return [Coordinate(passes=50), Newton()] if easy else [Newton()]
        newtons_time = min(X.shape) ** 3 // (20 * (X.nnz + 2 * X.shape[0]))  # in passes over the data
        return [Coordinate(passes=max(100, newtons_time)), Newton()]
    backed = isinstance(model, Fusion) and len(model.data) <= 2000  # few enough to solve in one piece
    return able + [CVXPY()] * ((backed or not able) and not model.no_cvxpy_form())
