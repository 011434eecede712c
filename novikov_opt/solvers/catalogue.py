"""The solvers that have names."""

from novikov_opt.solvers.families import SMO, Coordinate, Newton, Proximal, SmoothNewton
from novikov_opt.solvers.methods.gauss_seidel import GaussSeidel
from novikov_opt.solvers.methods.libsvm import LIBLINEAR, LIBSVM
from novikov_opt.solvers.methods.osqp import OSQP
from novikov_opt.solvers.methods.perceptron import FAMILY
from novikov_opt.solvers.methods.relevance import SimpleIteration
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.routes import ROUTES

_ALL: list[Solver] = [
    Newton(),
    SmoothNewton(),
    Proximal(),
    SMO(),
    Coordinate(),
    *(route.solver for route in ROUTES if route.applies is None),
    OSQP(),
    LIBSVM(),
    LIBLINEAR(),
    SimpleIteration(),
    GaussSeidel(accelerated=False),
    *FAMILY,
]
NAMED = {solver.name: solver for solver in _ALL}
