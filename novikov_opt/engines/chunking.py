"""Vapnik's chunking: solve on some of the rows, take in those that the answer fails worst, and solve again.

The kernel is computed only between the rows that are taken and the rest, so it pays where few are support vectors.
"""

from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.engines.sweep import Swept, add_rows, gathered, intercept_of, sweep_in_place
from novikov_opt.kernels.blocks import Blocks
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled

_FIRST = 64  # rows, spread evenly
_ENTRANTS = 32  # the most rows that a round takes in, or as many as there are support vectors
_ROUGH = 0.05  # the accuracy, in margins, of a round after which many rows may yet enter


class Chunked(NamedTuple):
    """The answer, the score Kα of every row, and the share of the rows that were taken."""

    swept: Swept
    scores: Array
    share: float


def by_chunks(block: Blocks, places: Array, rows: Rows, C: float, accuracy: float) -> Chunked:
    """Solve a program with no tube at one C, as `sweep` does. Its rows have these `places` in the kernel."""
    count, size, steps = len(places), 0, np.zeros(1, np.int64)
    alpha, scores, shortfall = np.zeros((3, count))
    program, taken = np.array(rows), np.empty(count, np.int64)
    strip = np.empty((min(count, 8 * _FIRST), count))  # the kernel between the rows taken and all
    new, goal = np.arange(0, count, max(1, count // _FIRST)), max(_ROUGH, accuracy)
    while True:
        before, size = size, size + len(new)
        if size > len(strip):
            held, strip = strip, np.empty((min(count, 2 * size), count))
            strip[:before] = held[:before]
        if len(new):
            taken[before:size], strip[before:size] = new, block(places[new], places)
        intercept = _round(strip, taken[:size], program, C, goal, alpha, scores, shortfall, steps)
        new, room = np.flatnonzero(shortfall), max(_ENTRANTS, int(np.count_nonzero(alpha)))
        if steps[0] < 0 or (goal == accuracy and not len(new)):
            return Chunked(Swept(alpha[None], np.array([intercept]), steps), scores, size / count)
        goal = max(_ROUGH, accuracy) if len(new) > room / 2 else accuracy
        if len(new) > room:
            new = new[np.argpartition(-shortfall[new], room)[:room]]


@compiled
def _round(
    strip: Array,
    taken: Array,
    program: Array,
    C: float,
    accuracy: float,
    alpha: Array,
    scores: Array,
    shortfall: Array,
    steps: Array,
) -> float:
    """Solve on the rows taken. Give the intercept, and set by how much each other row fails its condition."""
    size, count = len(taken), len(alpha)
    slots, columns, moved = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty((1, size))
    for i in range(size):
        slots[i], columns[i], moved[0, i] = i, taken[i], alpha[taken[i]]
    K, part = gathered(strip, slots, columns), gathered(program, np.arange(4, dtype=np.uint32), columns)
    Cs, accuracies, spans = np.full(1, C), np.full(1, accuracy), np.array([[0, size]])
    sweep_in_place(
        K, spans, slots, part[0], part[1], part[2], part[3], Cs, accuracies, True, moved, np.empty(1), steps
    )
    for i in range(size):
        alpha[taken[i]] = moved[0, i]
    scores[:], spans[0, 1] = 0.0, count
    add_rows(scores, strip, spans, slots, moved[0])
    gradient, low, high = np.empty(count), np.empty(count), np.empty(count)
    for k in range(count):
        low[k], high[k] = C * program[1, k], C * program[2, k]
        gradient[k] = program[0, k] - scores[k] - program[3, k] / C * alpha[k]
    intercept = intercept_of(gradient, alpha, low, high)
    for k in range(count):
        slope = gradient[k] - intercept
        shortfall[k] = abs(slope) if (high[k] > 0 if slope > 0 else low[k] < 0) else 0.0
    for k in taken:
        shortfall[k] = 0.0
    return intercept
