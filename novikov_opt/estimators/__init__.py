"""scikit-learn classifiers that build models, solve them and keep the results; and spectral preprocessing."""

from novikov_opt.estimators.fusion import KernelFusionClassifier, OrderedSelectionClassifier
from novikov_opt.estimators.hierarchical import HierarchicalNormalClassifier
from novikov_opt.estimators.perceptron import PerceptronClassifier
from novikov_opt.estimators.spectra import SNV, SavitzkyGolay
from novikov_opt.estimators.svm import SVMClassifier

__all__ = [
    "SNV",
    "HierarchicalNormalClassifier",
    "KernelFusionClassifier",
    "OrderedSelectionClassifier",
    "PerceptronClassifier",
    "SVMClassifier",
    "SavitzkyGolay",
]
