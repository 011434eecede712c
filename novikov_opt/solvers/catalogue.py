"""The solvers that have names, and the choice that `auto` makes among them."""

import numpy as np
from scipy import sparse

from novikov_opt.models.base import Model
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.svm import SVM, primal_of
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
        passes = _trial_passes(primal_of(model))
        return [Coordinate(passes=passes), Newton()] if passes else [Newton()]
    backed = isinstance(model, Fusion) and len(model.data) <= 2000  # few enough to solve in one piece
    return able + [CVXPY()] * ((backed or not able) and not model.no_cvxpy_form())


def _trial_passes(svm: SVM) -> int:
    """How many passes over the data coordinate descent gets before Newton's method takes over."""
    if not sparse.issparse(X := svm.data.X):
        return 0
    hardness = float(svm.costs.mean()) * float(np.square(X.data).sum()) / X.shape[0]  # C·‖x‖²
    if min(X.shape) <= 400:  # it wins only if one visit takes most rows to their bounds
        return 50 if X.nnz > 3e4 and hardness < 0.1 else 0
    newtons_time = 50 + min(X.shape) ** 3 // (8 * (X.nnz + 2 * X.shape[0]))
    # Overlapping classes take about 30·C·‖x‖² passes. Separable ones can take far fewer, so it always gets a try.
    return 2 * newtons_time if 30 * hardness < newtons_time else newtons_time // 5
