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
from novikov_opt.models.bands import Band, FusionSolution
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import Dual
from novikov_opt.models.composed import Dual as SVMDual
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.nu import NuSVM, NuSVMSolution, OneClassSolution, OneClassSVM
from novikov_opt.models.regression import Regression, RegressionSolution
from novikov_opt.models.relevance import Relevance, RelevanceSolution
from novikov_opt.models.separation import Separation, SeparationSolution, lift
from novikov_opt.models.solution import DecisionSolution, FunctionSolution, Solution
from novikov_opt.models.svm import SVM, SVMSolution
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.selection.paths import path
from novikov_opt.solvers.registry import NotCertifiedWarning, certify, iterate, solve
from novikov_opt.solvers.stream import PerceptronStream
from novikov_opt.solvers.units import unit_free_prior
from novikov_opt.studies import theorems
from novikov_opt.studies.export import QP, export_qp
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
    from novikov_opt import estimators
    from novikov_opt.composite.reading.function import Function
    from novikov_opt.data.files import Reading, read_dataset, read_file
    from novikov_opt.estimators.pipelines import fitted
    from novikov_opt.models.bisection import Bisection, BisectionSolution
    from novikov_opt.models.stated import ProblemSolution, from_cvxpy
    from novikov_opt.storage import SavedClassifier, load_classifier, save_classifier
    from novikov_opt.studies import plot
    from novikov_opt.studies.comparison import Comparison, compare
    from novikov_opt.studies.loading import load_study
    from novikov_opt.studies.rows import Row
    from novikov_opt.studies.validation import Validation, tune, validate

__all__ = [
    "L1",
    "QP",
    "RBF",
    "SVM",
    "Band",
    "Bisection",
    "BisectionSolution",
    "Candidate",
    "Certificate",
    "Chain",
    "Comparison",
    "CustomKernel",
    "CustomLoss",
    "CustomPenalty",
    "Dataset",
    "DecisionSolution",
    "Dual",
    "EpsilonInsensitive",
    "Function",
    "FunctionSolution",
    "Fusion",
    "FusionSolution",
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
    "NuSVMSolution",
    "OneClassSVM",
    "OneClassSolution",
    "Ordered",
    "PerceptronStream",
    "Pinball",
    "Polynomial",
    "Potential",
    "Precomputed",
    "ProblemSolution",
    "ProximalPenalty",
    "Quadratic",
    "Quantile",
    "Reading",
    "Records",
    "Regression",
    "RegressionSolution",
    "Relevance",
    "RelevanceSolution",
    "Ridge",
    "Row",
    "SVMDual",
    "SVMSolution",
    "SavedClassifier",
    "Selective",
    "Separation",
    "SeparationSolution",
    "Smoothness",
    "Solution",
    "SquaredError",
    "SquaredHinge",
    "Status",
    "TotalVariation",
    "Validation",
    "band_stability",
    "certify",
    "compare",
    "estimators",
    "export_qp",
    "fitted",
    "from_cvxpy",
    "generate",
    "iterate",
    "lift",
    "load_classifier",
    "load_study",
    "path",
    "plot",
    "read_dataset",
    "read_file",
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
    "composite.reading.function": ["Function"],
    "data.files": ["Reading", "read_dataset", "read_file"],
    "estimators.pipelines": ["fitted"],
    "models.bisection": ["Bisection", "BisectionSolution"],
    "models.stated": ["ProblemSolution", "from_cvxpy"],
    "storage": ["SavedClassifier", "load_classifier", "save_classifier"],
    "studies.comparison": ["Comparison", "compare"],
    "studies.loading": ["load_study"],
    "studies.rows": ["Row"],
    "studies.validation": ["Validation", "tune", "validate"],
}
_LAZY_MODULES = {"estimators": "estimators", "plot": "studies.plot"}

__version__: str


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("novikov-opt")
    if name in _LAZY_MODULES:
        return import_module(f"novikov_opt.{_LAZY_MODULES[name]}")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"novikov_opt.{module}"), name)
    raise AttributeError(f"module 'novikov_opt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
