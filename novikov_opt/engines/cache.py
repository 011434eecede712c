"""Kernel rows that are kept between the steps of a decomposition."""

import numpy as np

from novikov_opt.kernels.blocks import Blocks, tiles
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.machine import in_parallel


class RowCache:
    """Rows of the kernel matrix among the active rows, up to a budget. The longest unused make way."""

    def __init__(self, block: Blocks, rows: Array, dtype: type, budget: float) -> None:
        self.block, self.rows = block, rows
        capacity = int(min(len(rows), budget / (len(rows) * np.dtype(dtype).itemsize)))
        self.store: Array = np.empty((capacity, len(rows)), dtype)
        self.slot = np.full(len(rows) + 1, -1)
        self.owner, self.used = np.full(capacity, -1), np.arange(-capacity, 0)
        self.seen = np.zeros(len(rows), bool)
        self.clock = 0

    def product(self, chosen: Array, coef: Array) -> Array:
        """K[:, chosen] @ coef. A row is stored on its second use, as most are used only once."""
        self.clock += 1
        held = self.slot[chosen] >= 0
        self.used[self.slot[chosen[held]]] = self.clock
        new = np.flatnonzero(~held & self.seen[chosen])[: len(self.store) - np.count_nonzero(held)]
        if len(new):
            slots = np.argsort(self.used, kind="stable")[: len(new)]
            self.slot[self.owner[slots]] = -1
            self.slot[chosen[new]], self.owner[slots], self.used[slots] = slots, chosen[new], self.clock
        self.seen[chosen] = True
        fresh = np.concatenate([new, np.flatnonzero(self.slot[chosen] < 0)])
        result, coef = np.zeros(len(self.rows)), coef.astype(self.store.dtype)
        sources, fresh_coef = self.rows[chosen[fresh]], coef[fresh]
        stored, stored_coef = self.slot[chosen[held]], coef[held]

        def fill(part: slice) -> None:
            if len(fresh):
                values = self.block(sources, self.rows[part])
                result[part] = fresh_coef @ values
                if len(new):
                    self.store[slots, part] = values[: len(new)]
            if len(stored):
                result[part] += stored_coef @ self.store[stored, part]

        in_parallel(fill, tiles(len(self.rows), 2**18 // max(64, len(chosen))))
        return result
