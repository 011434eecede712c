"""Saved classifiers: decisions, preprocessing and certificates, never models or code."""

from novikov_opt.storage.archive import load_classifier, save_classifier
from novikov_opt.storage.saved import SavedClassifier

__all__ = ["SavedClassifier", "load_classifier", "save_classifier"]
