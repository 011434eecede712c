"""A whole CVXPY problem as a `Composite`, with the way back to its own variables and constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from novikov_opt.composite.form import Composite, Fit
from novikov_opt.composite.reading.affine import Linear
from novikov_opt.composite.reading.function import Scores
from novikov_opt.composite.reading.layout import Layout, Slot, is_on_data, merge
from novikov_opt.composite.reading.slacks import eliminate
from novikov_opt.composite.reading.summands import Found, Price, Reading, Summand
from novikov_opt.composite.reading.tree import Unrecognised
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace, Space
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel, SideBySide
from novikov_opt.numerics.arrays import Array, Index, Matrix, ones_column
from novikov_opt.terms.piecewise import (
    AT_LEAST_ONE,
    HALF_SQUARE,
    NOT_NEGATIVE,
    NOTHING,
    POSITIVE_PART,
    Pieces,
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
    functions = {
        function.key: function for variable in variables if (function := getattr(variable, "function", None))
    }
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

    loss, layout = _loss(reading, layout, scale)
    diagonal, blocks, homes = layout.place([s for s in reading.summands if s is not loss.summand], scale)
    tilt, cost = layout.linear_parts(reading, scale)
    multiples = {key: scale / (2 * weight) for key, weight in reading.norms.items()}
    space: Space = (
        _kernel_space(reading, layout, multiples) if has_kernel else FeatureSpace(Dataset(loss.X), False)
    )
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
        {
            name: Unknown(
                f.data,
                f.kernel,
                key := id(f.bare if f.kernel else f.coef),
                id(f.intercept) if id(f.intercept) in leaves else None,
                multiples.get(key, 1.0),
            )
            for name, f in functions.items()
        },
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


class Loss(NamedTuple):
    """The summand that stands as the term on the data, that term, its rows, and the factor on its multipliers."""

    summand: Summand | None
    fit: Fit
    X: Matrix
    factor: float


def _loss(reading: Reading, layout: Layout, scale: float) -> tuple[Loss, Layout]:
    """The largest summand that can be the term on the data, and the layout in which its intercept's column is 1."""

    def promise(summand: Summand) -> tuple[bool, bool, int]:
        is_penalty = summand.term == HALF_SQUARE and not summand.argument.constant.any()
        return (
            layout.has_kernel or is_on_data(summand),
            not (is_penalty or summand.term.is_constraint),
            summand.argument.stored(),
        )

    for summand in sorted(reading.summands, key=promise, reverse=True):
        is_on_a = any(slot.key in summand.argument.parts for slot in layout.coefficients)
        is_plain = not layout.has_kernel and len(summand.argument.parts) == 1 and not is_on_data(summand)
        is_able = (
            isinstance(summand.term, Separable) and is_on_a and not is_plain and layout.ridge(summand) is None
        )
        if is_able and (found := _as_loss(summand, layout, scale, bool(reading.linear))):
            return found
    # With none, one row that adds nothing stands in.
    free = sum(slot.size for slot in layout.free)
    term, rows = (NOTHING, np.zeros(1, int)) if layout.has_kernel else (POSITIVE_PART, slice(None))
    return Loss(
        None, Fit(term, np.ones(1), rows, np.zeros((1, free))), np.zeros((1, layout.size)), 1.0
    ), layout


def _as_loss(
    summand: Summand, layout: Layout, scale: float, has_linear_part: bool
) -> tuple[Loss, Layout] | None:
    argument = summand.argument
    rows: Index = slice(None)
    E, own = layout.columns(argument), argument.parts.get(layout.coefficients[0].key)
    X: Matrix = None
    if layout.has_kernel:
        picked = Linear(np.ones(len(argument)), layout.matrix(argument)).picks()
        if picked is None or np.bincount(picked[0]).max() > 1:
            return None
        rows, multiple = (
            (slice(None) if np.array_equal(picked[0], np.arange(layout.size)) else picked[0]),
            picked[1],
        )
    else:
        X, multiple = (
            (own.plain, own.scale)
            if own and len(layout.coefficients) == 1
            else (layout.matrix(argument), np.ones(len(argument)))
        )
        # The rows' signs show in the intercept's column, wherever the user has put them.
        has_intercept = E.shape[1] == 1 and _is_even(E[:, 0])
        if (
            not _is_even(multiple)
            or (not isinstance(summand.term, Pieces) and abs(multiple[0]) != 1)
            or (has_intercept and np.ptp(E[:, 0] / multiple))
        ):
            wanted = np.sign(E[:, 0]) if has_intercept else np.ones(len(argument))
            X, multiple = Linear(multiple * wanted, X).whole, wanted
    E = E / multiple[:, None] if _is_even(multiple) else E
    if E.shape[1] == 1 and E[0, 0] and not np.ptp(E):
        layout, E = replace(layout, free=[layout.free[0]._replace(unit=float(E[0, 0]))]), ones_column(len(E))
    fit = fit_of(summand, multiple, rows, E, scale)
    if fit is None or (fit.term.is_constraint and has_linear_part):
        return None
    return Loss(summand, fit, X, scale / abs(multiple[0])), layout


def _is_even(values: Array) -> bool:
    """Whether all have one size, which is not zero."""
    return bool(values[0]) and not np.ptp(np.abs(values))


def fit_of(summand: Summand, multiple: Array, rows: Index, E: Array, scale: float = 1.0) -> Fit | None:
    """A summand whose argument is multiple·(scores + E·free) + constant, if that is a term on margins or residuals."""
    term, size, signs = summand.term, abs(multiple[0]), np.sign(multiple)
    if not (isinstance(term, Separable) and _is_even(multiple) and (isinstance(term, Pieces) or size == 1)):
        return None
    weights, target = summand.weights * size / scale, (0.0 - summand.argument.constant) / size
    is_margin, has_both_signs = bool(np.all(target == 1)), signs.min() < signs.max()
    if term.is_constraint:
        return (
            Fit(AT_LEAST_ONE, np.ones(len(signs)), rows, E, signs)
            if term == NOT_NEGATIVE and is_margin and has_both_signs
            else None
        )
    if isinstance(
        term, Pieces
    ):  # ℓ(k·v) = k·ℓ′(v), where ℓ′ has a tube and a curvature that are k times less
        term = replace(term, corner=float(is_margin), tube=term.tube / size, curvature=term.curvature / size)
        target = target * (not is_margin)
    return Fit(term, weights, rows, E, None if signs.min() > 0 else signs, target if target.any() else 0.0)


def _kernel_space(reading: Reading, layout: Layout, multiples: dict[int, float]) -> KernelSpace:
    """One space for all the functions, in which each one's norm has the weight that the objective gives it."""
    functions = [
        (reading.tree.leaves[slot.key].function, multiples[slot.key]) for slot in layout.coefficients
    ]
    if len(functions) == 1:
        return KernelSpace(functions[0][0].data, functions[0][0].kernel)
    kernel = SideBySide(tuple((multiple * f.kernel, f.data.X) for f, multiple in functions))
    return KernelSpace(Dataset(np.arange(layout.size)[:, None]), kernel)
