"""Solvers. Give `solve` a name, or one of these objects to set its options."""

from novikov_opt.solvers.families import SMO, Coordinate, Newton, Proximal, SmoothNewton
from novikov_opt.solvers.methods.central_path import CentralPath
from novikov_opt.solvers.methods.cvxpy import CVXPY
from novikov_opt.solvers.methods.enumeration import Exact
from novikov_opt.solvers.methods.farthest_pair import FarthestPair
from novikov_opt.solvers.methods.fitted import candidate_of
from novikov_opt.solvers.methods.gauss_seidel import GaussSeidel
from novikov_opt.solvers.methods.hull import Hull
from novikov_opt.solvers.methods.libsvm import LIBLINEAR, LIBSVM
from novikov_opt.solvers.methods.osqp import OSQP
from novikov_opt.solvers.methods.perceptron import Perceptron
from novikov_opt.solvers.methods.platt import Platt
from novikov_opt.solvers.methods.textbook import ADMM, FrankWolfe, Pegasos
from novikov_opt.solvers.protocol import Context, Solver, SolverError
from novikov_opt.solvers.registry import available

__all__ = [
    "ADMM",
    "CVXPY",
    "LIBLINEAR",
    "LIBSVM",
    "OSQP",
    "SMO",
    "CentralPath",
    "Context",
    "Coordinate",
    "Exact",
    "FarthestPair",
    "FrankWolfe",
    "GaussSeidel",
    "Hull",
    "Newton",
    "Pegasos",
    "Perceptron",
    "Platt",
    "Proximal",
    "SmoothNewton",
    "Solver",
    "SolverError",
    "available",
    "candidate_of",
]
