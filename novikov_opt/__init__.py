"""Pattern recognition as explicit optimization models, solved fast and certified."""

from novikov_opt import solvers
from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.svm import SVM, SVMDual
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.optimality.solution import Solution
from novikov_opt.optimality.svm_solution import SVMSolution
from novikov_opt.solvers.registry import NotCertifiedWarning, certify, iterate, solve
from novikov_opt.terms.graphs import Chain, Graph, Grid
from novikov_opt.terms.kernels import (
    RBF,
    CustomKernel,
    Kernel,
    Laplacian,
    Linear,
    Polynomial,
    Potential,
    Precomputed,
)
from novikov_opt.terms.losses import CustomLoss, Hinge, HuberHinge, Logistic, Pinball, SquaredHinge
from novikov_opt.terms.penalties import (
    L1,
    CustomPenalty,
    GroupLasso,
    Quadratic,
    Ridge,
    Smoothness,
    TotalVariation,
)
from novikov_opt.data.files import read_dataset
from novikov_opt.data import generate
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.relevance import Relevance
from novikov_opt.models.separation import Separation, lift
from novikov_opt.optimality.fusion_solution import FusionSolution
from novikov_opt.optimality.separation_solution import SeparationSolution
from novikov_opt.solvers.stream import PerceptronStream
from novikov_opt.solvers.units import unit_free_prior
from novikov_opt.studies import theorems
from novikov_opt.studies.export import export_qp
from novikov_opt.studies.paths import path
from novikov_opt.studies.stability import band_stability
from novikov_opt.terms.priors import LogPrior, NormBall, Ordered, Selective
