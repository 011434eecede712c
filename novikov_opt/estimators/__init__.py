"""scikit-learn estimators that build models, solve them and keep the results; and spectral preprocessing."""

from novikov_opt.estimators.cv import SVMClassifierCV, SVMRegressorCV
from novikov_opt.estimators.fusion import KernelFusionClassifier, OrderedSelectionClassifier
from novikov_opt.estimators.hierarchical import HierarchicalNormalClassifier
from novikov_opt.estimators.perceptron import PerceptronClassifier
from novikov_opt.estimators.regression import OneClassDetector, SVMRegressor
from novikov_opt.estimators.spectra import SNV, SavitzkyGolay
from novikov_opt.estimators.spectral import SpectralClassifier
from novikov_opt.estimators.svm import NuSVMClassifier, SVMClassifier
from novikov_opt.estimators.tables import Spelling, table_encoder

__all__ = [
    "SNV",
    "HierarchicalNormalClassifier",
    "KernelFusionClassifier",
    "NuSVMClassifier",
    "OneClassDetector",
    "OrderedSelectionClassifier",
    "PerceptronClassifier",
    "SVMClassifier",
    "SVMClassifierCV",
    "SVMRegressor",
    "SVMRegressorCV",
    "SavitzkyGolay",
    "SpectralClassifier",
    "Spelling",
    "table_encoder",
]
