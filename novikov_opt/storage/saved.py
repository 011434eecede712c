"""What is kept of a fitted classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import by_name
from novikov_opt.data.display import Tabular
from novikov_opt.estimators.base import Estimator
from novikov_opt.estimators.hierarchical import HierarchicalNormalClassifier
from novikov_opt.estimators.rule import Rule
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix
from novikov_opt.optimality.certificate import Certificate
from novikov_opt.storage.calibrated import Calibrated, calibration_of
from novikov_opt.storage.steps import stages_of, step_of
from novikov_opt.storage.tables import Cells, OnCells, Step, through


@dataclass(frozen=True, eq=False, repr=False)
class SavedClassifier(Tabular):
    """A classifier that predicts as the fitted one did, and cannot be fitted again.

    Attributes:
        method: The name of the estimator that it came from.
        columns: The number of features.
        feature_names: Their names, or None.
        steps: The preprocessing, in order.
        rule: What decides, after the preprocessing.
        certificates: That of each two-class problem.
        notes: Whatever was saved with it.

    Examples:
        >>> saved = no.SavedClassifier.of(no.fitted(no.estimators.SVMClassifier(probability=True), no.generate.rings()))
        >>> saved.classes.tolist(), saved.predict_proba([[1.0, 0.0]]).shape
        ([0, 1], (1, 2))
    """

    method: str
    columns: int
    feature_names: tuple[str, ...] | None
    steps: tuple[Step, ...]
    rule: Rule | Calibrated
    certificates: tuple[Certificate, ...]
    notes: Mapping[str, Any]  # JSON

    @staticmethod
    def of(fitted: BaseEstimator | SavedClassifier) -> SavedClassifier:
        """From one of our estimators, or from pipelines, searches and calibrations around one."""
        if isinstance(fitted, SavedClassifier):
            return fitted
        *steps, last = stages = stages_of(fitted)
        if not isinstance(last, Estimator | HierarchicalNormalClassifier | CalibratedClassifierCV):
            raise ValueError(
                f"only the estimators of novikov_opt.estimators can be saved, not {type(last).__name__}"
            )
        check_is_fitted(last)
        if getattr(last, "_objects", None):
            raise ValueError("a kernel on objects is your own code, and a saved classifier holds none")
        kept, names = tuple(map(step_of, steps)), getattr(stages[0], "feature_names_in_", None)
        # scikit-learn keeps names only if they are strings.
        if names is None and getattr(last, "solutions_", None) and not steps:
            names = last.solutions_[0].feature_names
        rule: Rule | Calibrated
        if isinstance(last, CalibratedClassifierCV):
            rule, proofs = _calibrated(last)
        else:
            rule, proofs = last.rule_, tuple(getattr(last, "certificates_", ()))
        names = None if names is None else tuple(names)
        return SavedClassifier(type(last).__name__, stages[0].n_features_in_, names, kept, rule, proofs, {})

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict_proba` works."""
        return isinstance(self.rule, Calibrated) or self.rule.sigmoids is not None

    @property
    def first_steps(self) -> Sequence[Step]:
        """The steps that a row meets, which under a calibration go on with those of its first member."""
        return (*self.steps, *self.rule.members[0].steps) if isinstance(self.rule, Calibrated) else self.steps

    @property
    def takes_cells(self) -> bool:
        """Whether its rows may have gaps or categories."""
        return any(isinstance(step, OnCells) for step in self.first_steps[:1])

    @property
    def classes(self) -> Array:
        """The labels, sorted. A regression has none, and a one-class detector has −1 and 1."""
        return self.rule.classes

    def decision_function(self, X: Matrix) -> Array:
        """A score for each row, positive for the last class; with more than two, a column for each class."""
        return self.rule.decision_function(self._prepared(X))

    def predict(self, X: Matrix) -> Array:
        """The label of each row. A data frame's columns are matched by name."""
        return self.rule.predict(self._prepared(X))

    def predict_proba(self, X: Matrix) -> Array:
        """The probability of each class, if the classifier was calibrated or has the logistic loss."""
        return self.rule.predict_proba(self._prepared(X))

    def _prepared(self, X: Matrix) -> Cells:
        names = list(getattr(X, "columns", ()))
        if (
            not self.feature_names
            and all(isinstance(name, Real) for name in names)
            and names != sorted(names)
        ):
            raise ValueError(
                "X has numbered columns that are out of order, and the classifier has no names to match "
                "them with; save it with feature_names=, or pass X.to_numpy() in the training's order"
            )
        X = by_name(X, self.feature_names)
        if not self.takes_cells:
            return through(self.steps, checked_matrix(X, self.columns))
        cells = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "shape") else np.array(X, object)
        if cells.ndim != 2 or cells.shape[1] != self.columns or not cells.shape[0]:
            raise ValueError(
                f"X has the shape {cells.shape}, but the training data had rows of {self.columns} columns"
            )
        return through(self.steps, cells)

    def summary(self) -> dict[str, str]:
        return {
            "method": self.method,
            "features": str(self.columns),
            "classes": ", ".join(map(str, self.classes.tolist())) or "none; it predicts numbers",
            "preprocessing": ", ".join(type(step).__name__ for step in self.steps) or "none",
            "certificates": ", ".join(sorted({proof.status for proof in self.certificates})) or "none",
        }


def _calibrated(fitted: CalibratedClassifierCV) -> tuple[Calibrated, tuple[Certificate, ...]]:
    """Its rule, and the certificates of all its members."""
    parts = fitted.calibrated_classifiers_
    members = [SavedClassifier.of(part.estimator) for part in parts]
    if any(len(member.classes) != len(fitted.classes_) for member in members):
        raise ValueError(
            "a CalibratedClassifierCV can be saved only if each of its folds trained on every class"
        )
    if (
        len(fitted.classes_) > 2
        and getattr(stages_of(parts[0].estimator)[-1], "decision_function_shape", "") == "ovo"
    ):
        raise ValueError(
            "scores of pairs cannot be calibrated class by class; leave decision_function_shape as 'ovr'"
        )
    rule = Calibrated(
        fitted.classes_, members, [calibration_of(part.method, part.calibrators) for part in parts]
    )
    return rule, tuple(proof for member in members for proof in member.certificates)
