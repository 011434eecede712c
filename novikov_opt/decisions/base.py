"""What every two-class decision does."""

from abc import ABC, abstractmethod
from typing import Any

from novikov_opt.numerics.arrays import Array


class Decision(ABC):
    """A score for each row, positive for the last of the two `classes`."""

    classes: Array

    @abstractmethod
    def decision_function(self, X: Any) -> Array:
        """The score of each row."""

    def is_positive(self, X: Any) -> Array:
        """Whether each row's score is over zero."""
        return self.decision_function(X) > 0

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        return self.classes[self.is_positive(X).astype(int)]
