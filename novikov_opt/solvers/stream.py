"""A perceptron on a stream of objects. A stream has no model, and so no certificate."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.decisions.plane import Plane
from novikov_opt.engines.corrections import NEVER, KernelRows, State, TrainingRows
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import as_kernel
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix, dense, positive


class PerceptronStream:
    """Learns from objects as they arrive, each shown once.

    With more than two classes it keeps a vector for each class against the rest, all on the one stream.
    With a kernel it is the method of potential functions.

    Args:
        classes: Every label that may come.
        kernel: The potential. A width that comes from the data is taken from the first objects shown.
        form: With a kernel: keep the corrected "points", or the "coefficients" of its finitely many features.
        intercept: Whether objects are lifted by the constant 1.
        clean_run: Stop after this many objects in a row need no correction. See `theorems`.
        growing: Whether each correction makes that run one longer.

    Examples:
        >>> data = no.generate.separable(200, margin=1)
        >>> stream = no.PerceptronStream([0, 1]).show(data.X, data.y)
        >>> stream.shown, bool((stream.predict(data.X) == data.y).mean() > 0.9)
        (200, True)
    """

    def __init__(
        self,
        classes: ArrayLike,
        kernel: Kernel | None = None,
        *,
        form: str = "points",
        intercept: bool = True,
        clean_run: int | None = None,
        growing: bool = False,
    ) -> None:
        self.classes = np.unique(classes)
        self.kernel = None if kernel is None else as_kernel(kernel)
        if len(self.classes) < 2:
            raise ValueError("a perceptron needs at least two classes, and was given one class")
        if form not in ("points", "coefficients"):
            raise ValueError(f"form is 'points' or 'coefficients', not {form!r}")
        if self.kernel and self.kernel.precomputed:
            raise ValueError("a stream brings new objects, so its kernel cannot be precomputed")
        self._by_points, self._intercept = bool(self.kernel) and form == "points", intercept
        self._rule = NEVER if clean_run is None else int(positive(clean_run, "clean_run")), int(growing)
        self._columns: int | None = None
        self._states: list[State] = []
        self._vectors: list[Matrix] = []

    @property
    def corrections(self) -> int:
        """The corrections so far, over all classes."""
        return sum(state.corrections for state in self._states)

    @property
    def shown(self) -> int:
        """The objects used so far."""
        return max((state.shown for state in self._states), default=0)

    @property
    def stopped(self) -> bool:
        """Whether the stopping rule has been met, for every class. Objects shown after that are not used."""
        run, growth = self._rule
        return bool(self._states) and all(
            state.clean >= run + growth * state.corrections for state in self._states
        )

    def show(self, X: Matrix, y: ArrayLike) -> PerceptronStream:
        """Show these objects, in order."""
        data = Dataset(checked_matrix(X, self._columns), y)
        if (unknown := data.y[~np.isin(data.y, self.classes)]).size:
            raise ValueError(
                f"the label {unknown.tolist()[0]!r} is not among the classes {self.classes.tolist()}"
            )
        positives = self.classes[1:] if len(self.classes) == 2 else self.classes
        if self._columns is None:
            self.kernel = self.kernel and self.kernel.fitted(data)
            size = 0 if self._by_points else self._features(data.X[:1]).shape[1]
            self._states = [State.zero(size) for _ in positives]
            self._columns, self._vectors = data.X.shape[1], [data.X[:0] for _ in positives]
        rows, order = self._features(data.X), np.arange(len(data))
        for k, (state, label) in enumerate(zip(self._states, positives, strict=True)):
            signs, counts = np.where(data.y == label, 1.0, -1.0), np.zeros(len(data), np.int64)
            if not (self.kernel and self._by_points):
                TrainingRows(state, rows, signs, self._intercept).show(
                    order, counts, NEVER, NEVER, *self._rule
                )
                continue
            held = self._vectors[k]
            vectors = (
                sparse.vstack([held, rows], "csr")
                if sparse.issparse(held)
                else np.vstack([held, dense(rows)])
            )
            state.plane, state.drift = (
                np.insert(part, -1, 0.0 * counts) for part in (state.plane, state.drift)
            )
            training = KernelRows(state, self.kernel.blocks(rows, vectors), signs, self._intercept)
            training.show(order, counts, NEVER, NEVER, *self._rule)
            kept = np.append(state.plane[:-1] != 0, True)
            state.plane = state.plane[kept]
            state.drift = state.drift[kept]
            self._vectors[k] = vectors[kept[:-1]]
        return self

    def _features(self, X: Matrix) -> Matrix:
        return X if self.kernel is None or self._by_points else self.kernel.features(X)

    def decisions(self, averaged: bool = False) -> list[Decision]:
        """Each class's rule against the rest, or the one rule of two classes, as it stands or on average.

        In the coefficient form they are planes among the kernel's features.
        """
        if self._columns is None:
            raise ValueError("no object has been shown yet")
        labels = self.classes if len(self.classes) == 2 else np.array([False, True])
        planes = [state.average if averaged else state.plane.copy() for state in self._states]
        if not (self.kernel and self._by_points):
            return [Plane(plane[:-1], float(plane[-1]), labels) for plane in planes]
        pairs = zip(self._vectors, planes, strict=True)
        return [
            Expansion(self.kernel, rows, f[:-1], float(f[-1]), labels, self._columns) for rows, f in pairs
        ]

    def decision_function(self, X: Matrix) -> Array:
        """A score for each row, or with more than two classes a column of scores for each class."""
        decisions, rows = self.decisions(), self._features(checked_matrix(X, self._columns))
        scores = [decision.decision_function(rows) for decision in decisions]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

    def predict(self, X: Matrix) -> Array:
        """The label of each row."""
        scores = self.decision_function(X)
        return self.classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]
