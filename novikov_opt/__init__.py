"""Pattern recognition as explicit optimization models, solved fast and certified."""

from importlib import import_module
from typing import TYPE_CHECKING

from novikov_opt import solvers
from novikov_opt.data import generate
from novikov_opt.data.dataset import Dataset
from novikov_opt.data.records import Records
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import (
    RBF,
    CustomKernel,
    Laplacian,
    Linear,
    Polynomial,
    Potential,
    Precomputed,
)
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import Dual
from novikov_opt.models.composed import Dual as SVMDual
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.nu import NuSVM, OneClassSVM
from novikov_opt.models.regression import Regression
from novikov_opt.models.relevance import Relevance
from novikov_opt.models.separation import Separation, lift
from novikov_opt.models.solution import Solution
from novikov_opt.models.svm import SVM
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.selection.paths import path
from novikov_opt.solvers.registry import NotCertifiedWarning, certify, iterate, solve
from novikov_opt.solvers.stream import PerceptronStream
from novikov_opt.solvers.units import unit_free_prior
from novikov_opt.studies import theorems
from novikov_opt.studies.export import export_qp
from novikov_opt.studies.stability import band_stability
from novikov_opt.terms.graphs import Chain, Graph, Grid
from novikov_opt.terms.losses import (
    CustomLoss,
    EpsilonInsensitive,
    Hinge,
    Huber,
    HuberHinge,
    LeastSquares,
    Logistic,
    Pinball,
    Quantile,
    SquaredError,
    SquaredHinge,
)
from novikov_opt.terms.penalties import (
    L1,
    CustomPenalty,
    GroupLasso,
    Quadratic,
    Ridge,
    Smoothness,
    TotalVariation,
)
from novikov_opt.terms.priors import LogPrior, NormBall, Ordered, Selective
from novikov_opt.terms.proximable import ProximalPenalty

if TYPE_CHECKING:
    from novikov_opt import estimators as estimators
    from novikov_opt.composite.reading.function import Function
    from novikov_opt.data.files import read_dataset
    from novikov_opt.models.bisection import Bisection
    from novikov_opt.models.stated import from_cvxpy
    from novikov_opt.storage import load_classifier, save_classifier
    from novikov_opt.studies import plot as plot
    from novikov_opt.studies.comparison import compare, load_study
    from novikov_opt.studies.validation import tune, validate

__all__ = [
    "L1",
    "RBF",
    "SVM",
    "Bisection",
    "Candidate",
    "Certificate",
    "Chain",
    "CustomKernel",
    "CustomLoss",
    "CustomPenalty",
    "Dataset",
    "Dual",
    "EpsilonInsensitive",
    "Function",
    "Fusion",
    "Graph",
    "Grid",
    "GroupLasso",
    "Hinge",
    "Huber",
    "HuberHinge",
    "Kernel",
    "Laplacian",
    "LeastSquares",
    "Linear",
    "LogPrior",
    "Logistic",
    "Model",
    "NormBall",
    "NotCertifiedWarning",
    "NuSVM",
    "OneClassSVM",
    "Ordered",
    "PerceptronStream",
    "Pinball",
    "Polynomial",
    "Potential",
    "Precomputed",
    "ProximalPenalty",
    "Quadratic",
    "Quantile",
    "Records",
    "Regression",
    "Relevance",
    "Ridge",
    "SVMDual",
    "Selective",
    "Separation",
    "Smoothness",
    "Solution",
    "SquaredError",
    "SquaredHinge",
    "Status",
    "TotalVariation",
    "band_stability",
    "certify",
    "compare",
    "export_qp",
    "from_cvxpy",
    "generate",
    "iterate",
    "lift",
    "load_classifier",
    "load_study",
    "path",
    "read_dataset",
    "save_classifier",
    "solve",
    "solvers",
    "theorems",
    "tune",
    "unit_free_prior",
    "validate",
]

# These bring in libraries that are slow to import, so they wait until they are used.
_LAZY = {
    "Function": "composite.reading.function",
    "from_cvxpy": "models.stated",
    "read_dataset": "data.files",
    "Bisection": "models.bisection",
    "load_classifier": "storage",
    "save_classifier": "storage",
    "compare": "studies.comparison",
    "load_study": "studies.comparison",
    "tune": "studies.validation",
    "validate": "studies.validation",
}


def __getattr__(name: str) -> object:
    if name in ("plot", "estimators"):
        return import_module(f"novikov_opt.{'studies.plot' if name == 'plot' else name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'novikov_opt' has no attribute {name!r}")
    return getattr(import_module(f"novikov_opt.{_LAZY[name]}"), name)
