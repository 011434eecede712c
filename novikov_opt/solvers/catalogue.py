"""The solvers that have names: ours, and those of other installed packages."""

from copy import copy
from importlib.metadata import entry_points

from novikov_opt.solvers.families import SMO, Coordinate, Newton, Proximal, SmoothNewton
from novikov_opt.solvers.methods.central_path import CentralPath
from novikov_opt.solvers.methods.gauss_seidel import GaussSeidel
from novikov_opt.solvers.methods.libsvm import LIBLINEAR, LIBSVM
from novikov_opt.solvers.methods.osqp import OSQP
from novikov_opt.solvers.methods.perceptron import FAMILY
from novikov_opt.solvers.methods.platt import Platt
from novikov_opt.solvers.methods.relevance import SimpleIteration
from novikov_opt.solvers.methods.textbook import ADMM, FrankWolfe, Pegasos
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
    Pegasos(),
    FrankWolfe(),
    ADMM(),
    Platt(),
    CentralPath(),
]
NAMED = {solver.name: solver for solver in _ALL}
ENTRY_POINTS = "novikov_opt.solvers"


def plugin_names() -> list[str]:
    return sorted({point.name.lower() for point in entry_points(group=ENTRY_POINTS)})


def plugged_in(name: str) -> Solver:
    """The solver, or the class of solver, that another package's entry point gives this name."""
    point = next(point for point in entry_points(group=ENTRY_POINTS) if point.name.lower() == name)
    try:
        solver = point.load()
        solver = copy(solver) if isinstance(solver, Solver) else solver()
    except Exception as error:
        raise ValueError(
            f"the solver {name!r} ({point.value}) cannot be loaded: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(solver, Solver):
        raise ValueError(f"the solver {name!r} ({point.value}) is no novikov_opt.solvers.Solver")
    vars(solver)["name"] = name
    return solver
