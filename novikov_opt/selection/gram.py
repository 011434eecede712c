"""What related solves share: the kernel's values among the rows, and under an RBF kernel their distances."""

import os
import threading

import numpy as np

from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.blocks import matrix_of, tiles
from novikov_opt.kernels.products import power_of_two, radial
from novikov_opt.kernels.standard import RBF, Laplacian, Potential
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.numerics.machine import in_parallel

_IN_CACHE = 2**16  # values
MOST_THREADED = 5000  # rows of a kernel model, past which one solve keeps all the cores busy


class Gram:
    """The whole matrix of one kernel after another, on the rows of X in this `order`, within `budget` bytes.

    `narrowest` is the largest RBF gamma that will be asked for. It sets the precision of the distances.
    """

    def __init__(self, X: Matrix, order: Array, budget: float, narrowest: float) -> None:
        self.X, self.order, self.budget, self.narrowest = X, order, budget, narrowest
        self._exponents: Array | None = None
        self._lock, self._own = threading.Lock(), threading.local()

    def fits(self, kernel: Kernel) -> bool:
        return np.dtype(_precision(kernel)).itemsize * len(self.order) ** 2 <= self.budget

    def of(self, kernel: Kernel) -> Array:
        """The matrix. It may be overwritten by the next that this thread asks for."""
        count, own = len(self.order), vars(self._own)
        if type(kernel) is not RBF:
            own.clear()
            self._exponents, dtype = None, _precision(kernel)
            return matrix_of(kernel.blocks(self.X, kernel.points(self.X), dtype), self.order, dtype=dtype)
        with self._lock:
            if (exponents := self._exponents) is None:
                own.clear()
                blocks = radial(self.X, self.X, -self.narrowest / np.log(2), np.float32, _exponent).blocks
                exponents = matrix_of(blocks, self.order, dtype=np.float32)
                if 2 * exponents.nbytes <= self.budget:
                    self._exponents = exponents
                else:  # they are turned into values where they lie
                    own["values"] = exponents
        values = own.setdefault("values", np.empty_like(exponents))
        share, zeros = np.float32(float(kernel.gamma) / self.narrowest), np.zeros(count, np.float32)

        def fill(rows: slice) -> None:
            values[rows] = exponents[rows]
            power_of_two(values[rows], share, zeros[rows], zeros)

        in_parallel(fill, tiles(count, max(1, _IN_CACHE // count)))
        return values


def has_room_for_threads(rows: int, budget: float) -> bool:
    """Whether each core may hold matrices of its own."""
    return rows <= MOST_THREADED and 8 * rows**2 * (os.cpu_count() or 1) <= budget


def _precision(kernel: Kernel) -> type:
    """A radial kernel's values are at most 1, so that float32 is enough."""
    return np.float32 if type(kernel) in (RBF, Laplacian, Potential) else np.float64


def _exponent(G: Array, c: np.floating, p: Array, q: Array) -> None:
    """The profile that leaves t as it is."""
    G *= c
    G += p[:, None]
    G += q
    np.minimum(G, 0, out=G)
