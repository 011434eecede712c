"""A whole CVXPY problem as a `Composite`, with the way back to its own variables and constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from novikov_opt.composite.form import Composite
from novikov_opt.composite.reading.function import Scores
from novikov_opt.composite.reading.layout import Layout, Slot, merge
from novikov_opt.composite.reading.loss import loss_of
from novikov_opt.composite.reading.slacks import eliminate
from novikov_opt.composite.reading.summands import Found, Price, Reading, Summand
from novikov_opt.composite.reading.tree import Unrecognised
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace, Space
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel, SideBySide
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.piecewise import (
    Separable,
)

_MOST_FREE = 64  # entries of the variables that no penalty holds, which get dense columns of their own


class Unknown(NamedTuple):
    """What a `Function` needs to predict. Its f is `multiple` times the expansion that its slot's β gives."""

    data: Dataset
    kernel: Kernel | None
    key: int
    intercept: int | None
    multiple: float = 1.0


@dataclass(frozen=True, eq=False)
class Assembly:
    """The objective to minimise is scale·composite + constant. It holds nothing of CVXPY's.

    Attributes:
        homes: For each summand, the number of its part and the factor on that part's multipliers.
        variables: The key and the shape of each of the problem's variables, by its id.
        prices: The way to each constraint's multiplier, by its id.
        functions: Each `Function`, by its key.
    """

    composite: Composite
    scale: float
    constant: float
    layout: Layout
    homes: dict[Summand, tuple[int, Array | float]]
    backs: Sequence[Callable[[Found], None]]
    variables: dict[int, tuple[int, tuple[int, ...]]]
    prices: dict[int, Price]
    functions: dict[str, Unknown]

    def restored(self, values: Array, free: Array, duals: Sequence[Array | None] | None) -> Found:
        """The solution in the problem's own terms, from a or the functions' scores."""
        found = Found(self.layout.values(values, free), {})
        for summand, (part, factor) in self.homes.items():
            if duals and (own := duals[part]) is not None:
                found.multipliers[summand] = factor * own
        for back in reversed(self.backs):
            back(found)
        return found


def assemble(problem: cp.Problem) -> Assembly:
    """Read a convex problem, or raise `Unrecognised` with the expression that is the cause."""
    reading, sense = Reading(), -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    leaves, variables = reading.tree.leaves, problem.variables()
    reading.add(reading.tree.affine(problem.objective.expr), np.array([sense]))
    for variable in variables:
        reading.bound(variable)
    prices = {rule.id: reading.constrain(rule) for rule in problem.constraints}
    if not np.isfinite(reading.constant):
        raise Unrecognised("an objective whose constant is not finite")
    unknowns = {key: leaf for key, leaf in leaves.items() if isinstance(leaf, cp.Variable | Scores)}
    has_kernel = any(isinstance(leaf, Scores) for leaf in unknowns.values())
    for key, leaf in [*unknowns.items()]:
        if isinstance(leaf, cp.Variable) and eliminate(reading, key):
            del unknowns[key]
    merge(reading)
    for summand in reading.summands:
        if has_kernel and not isinstance(summand.term, Separable):
            raise Unrecognised("a norm or a maximum over several entries, beside a kernel")
    layout = _layout(reading, unknowns, has_kernel)
    ridges = [ridge for summand in reading.summands if (ridge := layout.ridge(summand)) is not None]
    # The engines like a ridge of 1, and a kernel's space has no other.
    scale = 2 * reading.norms[layout.coefficients[0].key] if has_kernel else float(np.max(sum(ridges))) or 1.0

    layout = (loss := loss_of(reading, layout, scale)).layout
    diagonal, blocks, homes = layout.place([s for s in reading.summands if s is not loss.summand], scale)
    tilt, cost = layout.linear_parts(reading, scale)
    multiples = {key: scale / (2 * weight) for key, weight in reading.norms.items()}
    space: Space = (
        _kernel_space(reading, layout, multiples) if has_kernel else FeatureSpace(Dataset(loss.X), False)
    )
    functions = {}
    for f in filter(None, (getattr(variable, "function", None) for variable in variables)):
        key = id(f.bare if f.kernel else f.coef)
        intercept = id(f.intercept) if id(f.intercept) in leaves else None
        functions[f.key] = Unknown(f.data, f.kernel, key, intercept, multiples.get(key, 1.0))
    number = {block: k for k, block in enumerate(blocks, 1)}
    places = {summand: (number[block], factor) for summand, (block, factor) in homes.items()}
    return Assembly(
        Composite(space, diagonal, cost, loss.fit, tuple(blocks), tilt),
        scale,
        reading.constant,
        layout,
        places | ({loss.summand: (0, loss.factor)} if loss.summand else {}),
        reading.backs,
        {variable.id: (id(variable), variable.shape) for variable in variables if id(variable) in leaves},
        prices,
        functions,
    )


def _layout(reading: Reading, unknowns: dict[int, cp.Expression], has_kernel: bool) -> Layout:
    """Small variables that no penalty holds are free. Beside a kernel, so are all but the functions."""
    slots = [
        Slot(key, leaf.function.name if isinstance(leaf, Scores) else leaf.name(), leaf.size)
        for key, leaf in unknowns.items()
    ]
    if not slots:
        raise Unrecognised("a problem with no variable")
    if has_kernel:
        held = {key for key, leaf in unknowns.items() if isinstance(leaf, Scores)}
        for slot in slots:
            if slot.key in held and not reading.norms.get(slot.key):
                raise Unrecognised(f"the function {slot.name}, whose squared norm is not in the objective")
            if slot.key not in held and slot.size > _MOST_FREE:
                raise Unrecognised(f"the variable {slot.name} of {slot.size} entries beside a kernel")
    else:
        alone = (summand for summand in reading.summands if len(summand.argument.parts) == 1)
        held = {
            key
            for summand in alone
            for key in summand.argument.parts
            if unknowns[key].size > 1 or not summand.term.is_constraint
        }
        held |= {slot.key for slot in slots if slot.size > _MOST_FREE}
        held = held or {max(slots, key=lambda slot: slot.size).key}
    coefficients = [slot for slot in slots if slot.key in held]
    return Layout(coefficients, [slot for slot in slots if slot.key not in held], has_kernel)


def _kernel_space(reading: Reading, layout: Layout, multiples: dict[int, float]) -> KernelSpace:
    """One space for all the functions, in which each one's norm has the weight that the objective gives it."""
    functions = [
        (reading.tree.leaves[slot.key].function, multiples[slot.key]) for slot in layout.coefficients
    ]
    if len(functions) == 1:
        return KernelSpace(functions[0][0].data, functions[0][0].kernel)
    kernel = SideBySide(tuple((multiple * f.kernel, f.data.X) for f, multiple in functions))
    return KernelSpace(Dataset(np.arange(layout.size)[:, None]), kernel)
