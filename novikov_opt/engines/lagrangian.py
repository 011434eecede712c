"""The augmented Lagrangian of a `Composite`, and its minimum by semismooth Newton steps.

A term enters only by its proximal map: at the argument v, its next multipliers are μ = proximal(λ − σv), and the
gradient is Qa + q − Σₖ Aₖᵀμₖ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from novikov_opt.engines.curvature import Effort, Hessian, Piece
from novikov_opt.engines.operators import Operator
from novikov_opt.engines.search import line_search
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.deadline import in_time
from novikov_opt.terms.term import Derivative, Term

MOST_STEPS = 40
_SLOW, _STIFFER = 0.5, 4.0  # an entry whose residual keeps this share gets steps this many times as long
_SETTLED = 1e-2  # a round ends when Newton's decrement is this share of the multipliers' move
_ROUGH = 1e3  # the σ up to which a smooth loss's curvature may be formed in float32
_ACCURACY = 0.1  # of a step


@dataclass
class Part:
    """A term h(signs·Az − target), with its multipliers and the scale of its steps."""

    term: Term
    weights: Array
    operator: Operator
    target: Array | float
    multipliers: Array
    scale: Array
    signs: Array | float = 1.0
    residual: Array | float = 0.0  # how far the last round's argument was from its smoothed value

    def image(self, z: Array) -> Array:
        return self.signs * self.operator.times(z)

    def adjoint(self, multipliers: Array) -> Array:
        return self.operator.adjoint(self.signs * multipliers)

    def respond(self, image: Array, sigma: float) -> tuple[Array, Derivative]:
        """The next multipliers, and their derivative by minus the argument."""
        if self.term.is_smooth:  # it needs no smoothing
            slopes, curvatures = self.term.derivatives(image - self.target)
            return self.weights * slopes, Derivative(self.weights * curvatures)
        step = sigma * self.scale
        multipliers, derivative = self.term.proximal(
            self.multipliers - step * (image - self.target), step, self.weights
        )
        return multipliers, derivative.scaled(step)

    def stiffen(self, before: Array, sigma: float) -> None:
        """Take longer steps on the entries whose residual a round has hardly reduced."""
        residual, last = (self.multipliers - before) / (sigma * self.scale), self.residual
        is_slow = (residual * last > _SLOW * last**2) & (np.abs(residual) > 1e-12)
        self.residual = residual
        self.scale = self.term.evened(self.scale * np.where(is_slow, _STIFFER, 1.0))

    def held(self, z: Array, sigma: float) -> Array:
        """The mask of the entries whose argument the term holds at zero, so that its proximal map leaves them be."""
        step = sigma * self.scale
        p = self.multipliers - step * (self.image(z) - self.target)
        return self.term.proximal(p, step, self.weights)[0] == p

    def pieces(self, derivative: Derivative) -> list[Piece]:
        """Its part of the Hessian."""
        diagonal, u, group, sign, rest = derivative
        pieces = [Piece(self.operator, diagonal, rest)]
        if u is not None and group is not None and u.any():
            mixture = self.operator.mixed(u * self.signs, group)
            pieces.append(Piece(mixture, np.full(mixture.A.shape[0], sign)))
        return pieces

    def on(self, columns: Array, entries: Array | None) -> Part:
        """On some coefficients, and on these of its own entries or else on all."""
        operator = self.operator.on(columns)
        if entries is None:
            return replace(self, operator=operator)
        term, weights = self.term.on(entries, self.weights)
        target = self.target[entries] if isinstance(self.target, np.ndarray) else self.target
        return Part(
            term, weights, operator.take(entries), target, self.multipliers[entries], self.scale[entries]
        )


class Steps(Protocol):
    """Newton's method in a space. The parts see the `values` of z, and gradients are in the space's own metric."""

    def values(self, z: Array) -> Array: ...

    def direction(
        self, diagonal: Array, pieces: Sequence[Piece], descent: Array, is_rough: bool
    ) -> tuple[Array, Array]:
        """The step in z, and what it adds to the values."""


@dataclass
class FeatureSteps:
    has_ridge: bool
    effort: Effort = field(default_factory=Effort)

    def values(self, z: Array) -> Array:
        return z

    def direction(
        self, diagonal: Array, pieces: Sequence[Piece], descent: Array, is_rough: bool
    ) -> tuple[Array, Array]:
        move = Hessian(diagonal, pieces, self.effort, has_ridge=self.has_ridge, rough=is_rough).solve(
            descent, _ACCURACY
        )
        return move, move


@dataclass
class Lagrangian:
    """½ zᵀ diag(diagonal) z + cost·z and the parts."""

    diagonal: Array
    cost: Array
    parts: list[Part]
    steps: Steps

    def gradient(self, z: Array, multipliers: list[Array]) -> Array:
        loads = (part.adjoint(own) for part, own in zip(self.parts, multipliers, strict=True))
        return self.diagonal * z + self.cost - sum(loads)

    def minimise(self, z: Array, sigma: float, anchor: Array, reduction: float) -> tuple[Array, int]:
        """One round, with a pull of strength `anchor` back towards z. It leaves the new multipliers in the parts.

        It also ends when Newton's decrement is the share `reduction` of its first value.
        """
        parts, centre, diagonal, decrements = self.parts, z, self.diagonal + anchor, list[float]()
        is_rough, values = parts[0].term.is_smooth and sigma < _ROUGH, self.steps.values(z)
        images = [part.image(values) for part in parts]
        answers = [part.respond(image, sigma) for part, image in zip(parts, images, strict=True)]
        for _ in in_time(range(MOST_STEPS)):
            descent = -self.gradient(z, [own for own, _ in answers]) - anchor * (z - centre)
            pieces = [piece for part, (_, J) in zip(parts, answers, strict=True) for piece in part.pieces(J)]
            move, along = self.steps.direction(diagonal, pieces, descent, is_rough)
            decrements.append(decrement := float(descent @ along))
            if not decrement > 0:
                break
            moved = sum(
                float((own - part.multipliers) ** 2 @ (1 / part.scale)) / sigma
                for part, (own, _) in zip(parts, answers, strict=True)
                if not part.term.is_smooth
            )
            slope = float((self.diagonal * z + anchor * (z - centre) + self.cost) @ along)
            smooth = slope, float(diagonal @ (move * along))
            length, images, answers = self._search(images, along, sigma, smooth, decrement)
            z = z + length * move
            if decrement <= max(_SETTLED * moved, reduction * decrements[0]):
                break
        for part, (own, _) in zip(parts, answers, strict=True):
            part.multipliers = own
        return z, len(decrements)

    def _search(
        self, images: list[Array], move: Array, sigma: float, smooth: tuple[float, float], decrement: float
    ) -> tuple[float, list[Array], list[tuple[Array, Derivative]]]:
        """How far to go, and the images and answers there. `smooth` has the quadratic part's slope and curvature."""
        shifts = [part.image(move) for part in self.parts]
        reached = list(images)
        answers = list[tuple[Array, Derivative]]()

        def slope(length: float) -> float:
            reached[:] = [image + length * shift for image, shift in zip(images, shifts, strict=True)]
            answers[:] = [part.respond(image, sigma) for part, image in zip(self.parts, reached, strict=True)]
            pull = sum(float(own @ shift) for (own, _), shift in zip(answers, shifts, strict=True))
            return smooth[0] + length * smooth[1] - pull

        return line_search(slope, -decrement), reached, answers
