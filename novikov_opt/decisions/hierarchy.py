"""A tree of planes."""

from dataclasses import dataclass

import numpy as np

from novikov_opt.decisions.base import Decision
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix, dense
from novikov_opt.numerics.compiled import compiled

OPERATIONS = ("normal separation", "cut-off", "bisection")
_VALUES_AT_ONCE = 2**20
_LEAST = float(np.finfo(float).tiny)


@dataclass(frozen=True, eq=False)
class Hierarchy(Decision):
    """P planes and P + 1 leaves. Node k is plane k if k < P, and otherwise leaf k − P; node 0 is the root.

    A row goes to a plane's second child if coef·x + intercept ≥ 0, and otherwise to its first. Its score has
    the sign of the leaf that it reaches. The score's size is how far the row is from a leaf of the other
    sign, taken as its distance to the farthest plane that it would have to cross.

    Attributes:
        coef: A row for each plane.
        intercept: A value for each plane.
        children: Two nodes for each plane, both later than it.
        operations: What made each plane, as an index into `OPERATIONS`.
        sizes: The weight of the training rows that reached each plane.
        scores: A value for each leaf, positive for the last class. It caps the size of a score there.
        classes: The two labels.
    """

    coef: Array
    intercept: Array
    children: Array
    operations: Array
    sizes: Array
    scores: Array
    classes: Array

    def __post_init__(self) -> None:
        # The compiled search checks no index, so everything that it relies on is checked here.
        if np.ndim(self.coef) != 2 or np.shape(self.classes) != (2,):
            raise ValueError("a hierarchy needs a matrix as its coef, and two classes")
        planes, columns = np.shape(self.coef)
        for name, shape, kind in (
            ("coef", (planes, columns), "f"),
            ("intercept", (planes,), "f"),
            ("children", (planes, 2), "i"),
            ("operations", (planes,), "i"),
            ("sizes", (planes,), "f"),
            ("scores", (planes + 1,), "f"),
        ):
            array = np.asarray(getattr(self, name))
            if array.shape != shape or array.dtype.kind != kind or not np.isfinite(array).all():
                numbers = "finite floats" if kind == "f" else "integers"
                raise ValueError(f"a hierarchy's {name} must be {numbers} of shape {shape}")
            object.__setattr__(self, name, np.ascontiguousarray(array, f"{kind}8"))
        once = np.array_equal(np.sort(self.children, axis=None), np.arange(1, 2 * planes + 1))
        if not (once and (self.children > np.arange(planes)[:, None]).all()):
            raise ValueError("a hierarchy's children must name each node but the root once, after its parent")
        if not np.isin(self.operations, range(len(OPERATIONS))).all():
            raise ValueError(f"a hierarchy's operations must be indices into {OPERATIONS}")

    @property
    def layers(self) -> Array:
        """The layer of each plane. The root's is 1."""
        layers = np.ones(2 * len(self.coef) + 1, int)
        for plane, children in enumerate(self.children):
            layers[children] = layers[plane] + 1
        return layers[: len(self.coef)]

    def decision_function(self, X: Matrix) -> Array:
        X = checked_matrix(X, self.coef.shape[1])
        step = 1 + _VALUES_AT_ONCE // X.shape[1]
        blocks = (dense(X[start : start + step]) for start in range(0, X.shape[0], step))
        tree = self.coef, self.intercept, self.children, self.scores
        return np.concatenate([_search(rows, *tree) for rows in blocks])


@compiled
def _search(X: Array, coef: Array, intercept: Array, children: Array, scores: Array) -> Array:
    """Go down to each row's leaf, then look behind the planes that are nearer than the best found so far."""
    planes, result = len(coef), np.empty(len(X))
    nodes, distances = np.empty(planes + 1, np.int64), np.empty(planes + 1)
    for j in range(len(X)):
        nodes[0], distances[0], waiting = 0, 0.0, 1
        sign, best = 0.0, np.inf
        while waiting:
            waiting -= 1
            node, distance = nodes[waiting], distances[waiting]
            if distance >= best:
                continue
            while node < planes:
                height = 0.0
                for i in range(X.shape[1]):
                    height += coef[node, i] * X[j, i]
                side = int(height >= -intercept[node])
                nodes[waiting] = children[node, 1 - side]
                distances[waiting] = max(distance, abs(height + intercept[node]), _LEAST)
                node, waiting = children[node, side], waiting + 1
            if sign == 0:
                sign = 1.0 if scores[node - planes] > 0 else -1.0
            best = min(best, max(distance, sign * scores[node - planes]))
        result[j] = sign * best
    return result
