"""Slack variables, which only stand for the largest of their lower bounds. They are eliminated, and later restored."""

from dataclasses import replace

import numpy as np

from novikov_opt.composite.reading.affine import Affine, on_top
from novikov_opt.composite.reading.maxima import maximum
from novikov_opt.composite.reading.summands import Found, Reading, Summand
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.piecewise import HALF_SQUARE, NOT_NEGATIVE, POSITIVE_PART, ZERO


def eliminate(reading: Reading, key: int) -> bool:
    """Replace a variable by a maximum, if it has a price and only lower bounds, equally many on each entry.

    Say whether it was replaced.
    """
    size = reading.tree.leaves[key].size
    uses = [summand for summand in reading.summands if key in summand.argument.parts]
    if definitions := [summand for summand in uses if summand.term == ZERO]:
        return _substitute(reading, key, definitions[0], [own for own in uses if own is not definitions[0]])
    rules = [summand for summand in uses if summand.term == NOT_NEGATIVE]
    cost = reading.linear.get(key, np.zeros(size))
    curvature = _curvature([s for s in uses if s not in rules], key, size)
    picked = [own for rule in rules if (own := rule.argument.parts[key].picks()) and own[1].min() > 0]
    if curvature is None or cost.min() < 0 or not rules or len(picked) < len(rules):
        return False
    entries, factors = (np.concatenate(each) for each in zip(*picked, strict=True))
    counts = np.bincount(entries, minlength=size)
    # A single variable above many rows is more simply left as it is.
    if (
        counts.min() < counts.max()
        or (size == 1 and counts[0] > 2)
        or not any(len(r.argument.parts) > 1 for r in rules)
    ):
        return False
    bounds = [rule.argument.without(key) * (-1 / own) for rule, (_, own) in zip(rules, picked, strict=True)]
    if all(np.array_equal(own, np.arange(size)) for own, _ in picked):
        order, layers = np.arange(len(entries)), bounds
    else:
        order = np.argsort(entries, kind="stable").reshape(size, -1).T.ravel()
        layers = [on_top(bounds).take(order)]
    has_floor = counts[0] > 1
    if not has_floor:  # a square is least at zero, as if that were a bound
        if cost.any() or not curvature.all():
            return False
        layers = [*layers, Affine({}, np.zeros(size))]
    largest = maximum(layers, size)
    is_hinge = largest.term == POSITIVE_PART and not (
        largest.base.constant.any() or largest.base.row_sizes().any()
    )
    if curvature.any() and not is_hinge:
        return False

    reading.summands = [summand for summand in reading.summands if summand not in uses]
    reading.linear.pop(key, None)
    linear = reading.put_maximum(largest, cost)
    squared = (
        reading.put(replace(HALF_SQUARE, lower=0.0), curvature, largest.argument) if curvature.any() else None
    )

    def back(found: Found) -> None:
        if found.values:
            found.values[key] = (
                np.concatenate([layer.at(found.values) for layer in layers]).reshape(-1, size).max(0)
            )
        if found.multipliers:
            shares = linear(found) + (
                0 if squared is None else largest.shares(squared(found), squared(found))
            )
            own = np.empty(len(order))
            own[order] = shares[: len(order)]
            ends = np.cumsum([len(rule.argument) for rule in rules])[:-1]
            found.multipliers.update(zip(rules, np.split(own / factors, ends), strict=True))

    reading.backs.append(back)
    return True


def _substitute(reading: Reading, key: int, definition: Summand, others: list[Summand]) -> bool:
    """Replace a vector of residuals, which one equality defines and only a sum of squares takes."""
    size, rest = reading.tree.leaves[key].size, definition.argument.without(key)
    picked, curvature = definition.argument.parts[key].picks(), _curvature(others, key, size)
    is_whole = picked is not None and np.array_equal(picked[0], np.arange(size)) and picked[1].all()
    if picked is None or curvature is None or key in reading.linear:
        return False
    if not (is_whole and curvature.all() and rest.parts and rest.constant.any()):
        return False
    residuals = rest * (-1 / picked[1])
    reading.summands = [own for own in reading.summands if own is not definition and own not in others]
    multipliers = reading.put(HALF_SQUARE, curvature, residuals)

    def back(found: Found) -> None:
        if found.values:
            found.values[key] = residuals.at(found.values)
        if found.multipliers:
            found.multipliers[definition] = -multipliers(found) / picked[1]

    reading.backs.append(back)
    return True


def _curvature(summands: list[Summand], key: int, size: int) -> Array | None:
    """d, if these summands are ½ Σ dᵢxᵢ² in the variable x."""
    total = np.zeros(size)
    for summand in summands:
        argument = summand.argument
        is_square = summand.term == HALF_SQUARE and len(argument.parts) == 1 and not argument.constant.any()
        if not (is_square and (picked := argument.parts[key].picks())):
            return None
        total += np.bincount(picked[0], summand.weights * picked[1] ** 2, size)
    return total
