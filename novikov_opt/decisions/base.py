"""What every decision does."""

from abc import ABC, abstractmethod

from novikov_opt.numerics.arrays import Array, Matrix


class Decision(ABC):
    """A score for each row, positive for the last of the two `classes`. With no classes, it is the prediction."""

    classes: Array

    @abstractmethod
    def decision_function(self, X: Matrix) -> Array:
        """The score of each row."""

    def is_positive(self, X: Matrix) -> Array:
        """Whether each row's score is over zero."""
        return self.decision_function(X) > 0

    def predict(self, X: Matrix) -> Array:
        """The label of each row."""
        if not len(self.classes):
            return self.decision_function(X)
        return self.classes[self.is_positive(X).astype(int)]
