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
MOST_TAKEN = 1500  # rows, past which it gives up
_ENTRANTS = 32  # the most rows that a round takes in, or as many as there are support vectors
_ROUGH = 0.05  # the accuracy, in margins, of a round after which many rows may yet enter


class Chunked(NamedTuple):
    """The last answer, the score Kα of every row, and the share of the rows taken, which is 1 if too many were."""

    swept: Swept
    scores: Array
    share: float


def by_chunks(block: Blocks, places: Array, rows: Rows, C: float, accuracy: float) -> Chunked:
    """Solve a program with no tube at one C, as `sweep` does. Its rows have these `places` in the kernel.

    Line j of a `block` is what αⱼ adds to the scores.
    """
    count, size, steps = len(places), 0, np.zeros(1, np.int64)
    alpha, scores, shortfall = np.zeros((3, count))
    program, taken = np.array(rows), np.empty(count, np.int64)
    strip = np.empty((min(count, 8 * _FIRST), count))  # the kernel between the rows taken and all
    new, goal = np.arange(0, count, max(1, count // _FIRST)), max(_ROUGH, accuracy)
    while True:
        before, size = size, size + len(new)
        if size > len(strip):
            held, strip = strip, np.empty((min(count, MOST_TAKEN), count))
            strip[:before] = held[:before]
        if len(new):
            taken[before:size], strip[before:size] = new, block(places[new], places)
        intercept = _round(strip, taken[:size], program, C, goal, alpha, scores, shortfall, steps)
        new, room = np.flatnonzero(shortfall), max(_ENTRANTS, int(np.count_nonzero(alpha)))
        is_full = size + min(len(new), room) > MOST_TAKEN
        if is_full or steps[0] < 0 or (goal == accuracy and not len(new)):
            return Chunked(
                Swept(alpha[None], np.array([intercept]), steps), scores, 1.0 if is_full else size / count
            )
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
    """Solve on the rows taken, and give the intercept. The `program` has the four parts of `Rows` as its lines.

    It updates `alpha` and the `scores`, sets by how much each row not taken fails its condition, and adds to `steps`.
    """
    size, count = len(taken), len(alpha)
    target, unit_low, unit_high, unit_curvature = program[0], program[1], program[2], program[3]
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
        low[k], high[k] = C * unit_low[k], C * unit_high[k]
        gradient[k] = target[k] - scores[k] - unit_curvature[k] / C * alpha[k]
    intercept = intercept_of(gradient, alpha, low, high)
    for k in range(count):
        slope = gradient[k] - intercept
        shortfall[k] = abs(slope) if (high[k] > 0 if slope > 0 else low[k] < 0) else 0.0
    for k in taken:
        shortfall[k] = 0.0
    return intercept
