"""What is kept of a fitted classifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import by_name
from novikov_opt.estimators.base import Estimator
from novikov_opt.estimators.hierarchical import HierarchicalNormalClassifier
from novikov_opt.estimators.rule import Rule
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix
from novikov_opt.optimality.certificate import Certificate
from novikov_opt.optimality.display import Tabular
from novikov_opt.storage.steps import step_of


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
    """

    method: str
    columns: int
    feature_names: tuple[str, ...] | None
    steps: tuple[Callable[[Matrix], Matrix], ...]
    rule: Rule
    certificates: tuple[Certificate, ...]
    notes: Mapping[str, Any]  # JSON

    @staticmethod
    def of(fitted: "BaseEstimator | SavedClassifier") -> "SavedClassifier":
        """From one of our classifiers, a pipeline that ends in one, or a search over either."""
        if isinstance(fitted, SavedClassifier):
            return fitted
        *steps, last = stages = _stages(fitted)
        if not isinstance(last, Estimator | HierarchicalNormalClassifier):
            raise ValueError(
                f"only the estimators of novikov_opt.estimators can be saved, not {type(last).__name__}"
            )
        check_is_fitted(last)
        kept, names = tuple(map(step_of, steps)), getattr(stages[0], "feature_names_in_", None)
        solved = isinstance(last, Estimator)
        # scikit-learn keeps names only if they are strings.
        if names is None and solved and last.solutions_ and not steps:
            names = last.solutions_[0].feature_names
        return SavedClassifier(
            type(last).__name__,
            stages[0].n_features_in_,
            None if names is None else tuple(names),
            kept,
            last.rule_ if solved else Rule(last.classes_, tuple(last.hierarchies_)),
            tuple(last.certificates_) if solved else (),
            {},
        )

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

    def _prepared(self, X: Matrix) -> Matrix:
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
        rows = checked_matrix(by_name(X, self.feature_names), self.columns)
        for step in self.steps:
            rows = step(rows)
        return rows

    def summary(self) -> dict[str, str]:
        return {
            "method": self.method,
            "features": str(self.columns),
            "classes": ", ".join(map(str, self.classes.tolist())) or "none; it predicts numbers",
            "preprocessing": ", ".join(type(step).__name__ for step in self.steps) or "none",
            "certificates": ", ".join(sorted({proof.status for proof in self.certificates})) or "none",
        }


def _stages(fitted: BaseEstimator) -> list[BaseEstimator]:
    fitted = getattr(fitted, "best_estimator_", fitted)
    if not isinstance(fitted, Pipeline):
        return [fitted]
    return [stage for _, step in fitted.steps if step not in (None, "passthrough") for stage in _stages(step)]
