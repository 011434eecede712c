"""What every two-class decision does."""

from abc import ABC, abstractmethod
from typing import Any

from novikov_opt.data.arrays import Array


class Decision(ABC):
    """A score for each row, positive for the last of the two `classes`."""

    classes: Array

    @abstractmethod
    def decision_function(self, X: Any) -> Array:
        """The score of each row."""

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        return self.classes[(self.decision_function(X) > 0).astype(int)]
