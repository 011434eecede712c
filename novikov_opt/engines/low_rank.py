"""Coordinates for a kernel matrix of low rank, on which decomposition is slow and the linear engine is not."""

import numpy as np

from novikov_opt.kernels.blocks import Blocks
from novikov_opt.numerics.arrays import EPS, Array


def low_rank_factor(block: Blocks, diagonal: Array) -> tuple[Array, list[int]] | None:
    """L with LLᵀ = K but for rounding, and the pivot rows, on which L is triangular; None if it is too wide."""
    count, left = len(diagonal), diagonal.copy()
    most = min(count, int((2e9 / count) ** 0.5), int(5e7 / count))
    columns = np.empty((most, count))
    pivots: list[int] = []
    for rank in range(most + 1):
        j = int(left.argmax())
        if left[j] <= 4 * EPS * (rank + 4) * diagonal.max():
            return (columns[:rank].T, pivots) if rank else None
        if rank < most:
            column = block(slice(None), slice(j, j + 1))[:, 0] - columns[:rank, j] @ columns[:rank]
            columns[rank] = column / np.sqrt(left[j])
            left -= columns[rank] ** 2
            left[j] = 0
            pivots.append(j)
    return None
