"""A `Composite` as mathematics: its primal, its dual, its Lagrangian and its optimality conditions.

The structure of each formula comes from the problem's numbers. The model supplies only the symbols.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Composite
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.terms.losses import SmoothLoss
from novikov_opt.terms.penalties import NormPenalty, Penalty, Ridge, SquaredPenalty
from novikov_opt.terms.piecewise import Piecewise, Separable


class Notation(NamedTuple):
    """A model's symbols.

    Attributes:
        name: Such as "SVM".
        margin: What the loss is applied to, such as "gⱼ(a·xⱼ + b)".
        corner: What the margin should reach: "1", "ρ", or for a regression "yⱼ".
        signed: A row's multiplier with its sign, such as "gⱼλⱼ".
        price: What the loss is multiplied by: "C", or nothing.
        linear: The part of the objective that is linear in the free variables, with its sign.
        balances: The dual's equality for each free variable.
        penalties: Each penalty with its weight.
        notes: What the symbols mean.
        is_constrained: Whether (a, b) must lie in a set S.
    """

    name: str
    margin: str
    corner: str
    signed: str
    price: str
    linear: str
    balances: Sequence[str]
    penalties: Sequence[tuple[float, Penalty]]
    notes: Sequence[str]
    is_constrained: bool


@dataclass(frozen=True)
class Text:
    composite: Composite
    symbols: Notation

    def primal(self) -> Statement:
        margin, corner, loss = self.symbols.margin, self.symbols.corner, self.composite.fit.term
        rules, definitions = [], []
        if loss.is_constraint:
            rules, total = [f"{margin} ≥ {corner}"], ""
        elif self._has_slacks:
            rules, total = [f"{margin} ≥ {corner} − δⱼ,  δⱼ ≥ 0"], self._summed("δⱼ")
        else:
            total = self._summed(f"ℓ({self._argument})")
            formula = loss_formula(loss, "r" if self._is_residual else "1 − m")
            definitions = [f"ℓ({self._letter}) = {formula}"] if formula else []
        lines = [
            ("minimise", joined(self._penalty, self.symbols.linear, total)),
            *labelled("subject to", rules + self._within_set),
            *labelled("with", definitions),
        ]
        return Statement(self._title(""), lines, self.symbols.notes)

    def dual(self, on_gram: bool) -> Statement:
        symbols, signed = self.symbols, self.symbols.signed
        objective, definitions = self._dual_loss()
        rules, notes = [*self._box, *symbols.balances], list(symbols.notes)
        squares = [(weight, term) for weight, term in symbols.penalties if isinstance(term, SquaredPenalty)]
        ridge = squares == [(1, Ridge())]
        if squares and not ridge:
            definitions.append(f"½ aᵀQa = {_sum(squares)}")
        if on_gram:
            pair = "gⱼgₖλⱼλₖ" if signed.startswith("g") else "λⱼλₖ"
            inner = "K(xⱼ, xₖ)" if self._has_kernel else "xⱼ·xₖ" if ridge else "xⱼᵀQ⁻¹xₖ"
            objective.append(f"− ½ ΣⱼΣₖ {pair} {inner}")
        elif self._has_kernel:
            objective.append(f"− ½‖Σⱼ {signed}φⱼ‖²")
            definitions.append("φⱼ·φₖ = K(xⱼ, xₖ)")
        else:
            objective += ["− ½‖p‖²" if ridge else "− ½ pᵀQp"] if squares else []
            parts = ["p" if ridge else "Qp"] if squares else []
            others = [
                (weight, term) for weight, term in symbols.penalties if not isinstance(term, SquaredPenalty)
            ]
            for number, (weight, term) in enumerate(others):
                s = "stuvyz"[number % 6] + "′" * (number // 6)
                if isinstance(term, NormPenalty):
                    rule = f"{term.dual_norm} ≤ {weight:g}"
                    if getattr(term, "weights", None) is not None:
                        rule = term.weighted_dual_rule.format("" if weight == 1 else f"{weight:g} ")
                    parts.append(term.share.replace("s", s))
                    rules.append(rule.replace("s", s))
                else:
                    parts.append(s)
                    objective.append(f"− h*({s})" if weight == 1 else f"− {weight:g} h*({s}/{weight:g})")
            if symbols.is_constrained:
                objective.append(f"− σ(q, Σⱼ {signed})" if symbols.balances else "− σ(q, 0)")
                rules = [rule for rule in rules if rule not in symbols.balances]
                parts.append("q")
                notes.append("σ is the support function of S")
            rules.append(f"Σⱼ {signed}xⱼ = {' + '.join(parts) or '0'}")
        lines = [
            ("maximise", joined(*objective)),
            *labelled("subject to", rules),
            *labelled("with", definitions),
        ]
        return Statement(self._title(" dual"), lines, notes)

    def lagrangian(self) -> Statement:
        margin, corner, letter = self.symbols.margin, self.symbols.corner, self._letter
        if self.composite.fit.term.is_constraint:
            parts, rules = [f"Σⱼ λⱼ({corner} − {margin})"], ["λⱼ ≥ 0"]
        elif self._has_slacks:
            other = "μⱼ" if "ν" in self.symbols.linear else "νⱼ"
            parts = [self._summed("δⱼ"), f"Σⱼ λⱼ({corner} − δⱼ − {margin})", f"− Σⱼ {other}δⱼ"]
            rules = [f"λⱼ ≥ 0,  {other} ≥ 0"]
        else:
            link = f"{self._argument} − rⱼ" if self._is_residual else f"mⱼ − {margin}"
            parts, rules = [self._summed(f"ℓ({letter}ⱼ)"), f"Σⱼ λⱼ({link})"], []
        total = joined(self._penalty, self.symbols.linear, *parts)
        return Statement("Lagrangian", [("L =", total), *labelled("for", rules + self._within_set)])

    def kkt(self) -> Statement:
        symbols, penalty, letter = self.symbols, self._penalty, self._letter
        signed, corner = symbols.signed, symbols.corner
        if symbols.is_constrained:
            flat = [f"(Σⱼ {signed}xⱼ, Σⱼ {signed}) ∈ ∂({penalty or 0}) + N(a, b)"]
        elif list(symbols.penalties) == [(1, Ridge())]:
            flat = [
                f"f = Σⱼ {signed}K(·, xⱼ)" if self._has_kernel else f"a = Σⱼ {signed}xⱼ",
                *symbols.balances,
            ]
        else:
            flat = [f"Σⱼ {signed}xⱼ ∈ ∂({penalty})" if penalty else f"Σⱼ {signed}xⱼ = 0", *symbols.balances]
        feasible = f"{letter}ⱼ = {self._argument}"
        slackness = f"{'' if self._is_residual else '−'}λⱼ ∈ {self._cost} ∂ℓ({letter}ⱼ)"
        if self.composite.fit.term.is_constraint:
            feasible, slackness = f"{feasible} ≥ {corner}", f"λⱼ(mⱼ − {corner}) = 0"
        elif self._has_slacks:
            feasible = f"{feasible} ≥ {corner} − δⱼ,  δⱼ ≥ 0"
            slackness = f"λⱼ(mⱼ − {corner} + δⱼ) = 0,  ({self._cost} − λⱼ) δⱼ = 0"
        lines = [
            *labelled("stationarity", flat),
            *labelled("primal feasibility", [feasible, *self._within_set]),
            *labelled("dual feasibility", self._box),
            ("complementarity", slackness),
        ]
        return Statement(
            "KKT conditions", lines, ["N is the normal cone of S"] if symbols.is_constrained else []
        )

    def _dual_loss(self) -> tuple[list[str], list[str]]:
        """The loss's part of the dual objective, and any definition that it needs."""
        loss, targets = self.composite.fit.term, ["Σⱼ yⱼλⱼ"] if self._is_residual else []
        if isinstance(loss, Piecewise) and not loss.curvature:
            return [
                *targets,
                "Σⱼ λⱼ" if loss.corner else "",
                f"− {loss.tube:g} Σⱼ |λⱼ|" if loss.tube else "",
            ], []
        if isinstance(loss, Piecewise):
            bend = {0.5: "¼ ", 2.0: ""}.get(loss.curvature, f"{loss.curvature / 2:g} ")
            formula = joined(
                "s" if loss.corner else "", f"− {loss.tube:g} |s|" if loss.tube else "", f"− {bend}s²"
            )
        else:
            formula = (
                loss.dual_formula
                if isinstance(loss, SmoothLoss)
                else f"−ℓ*({'' if self._is_residual else '−'}s)"
            )
        cost = f"({self._cost})" if " " in self._cost else self._cost
        return [*targets, self._summed(f"ψ(λⱼ/{cost})")], [f"ψ(s) = {formula}"]

    @property
    def _has_kernel(self) -> bool:
        return isinstance(self.composite.space, KernelSpace)

    @property
    def _is_residual(self) -> bool:
        return isinstance(self.composite.fit.target, np.ndarray)

    @property
    def _has_slacks(self) -> bool:
        """Whether the loss is the hinge, which is written with slack variables."""
        loss = self.composite.fit.term
        return isinstance(loss, Piecewise) and (loss.lower, loss.upper, loss.tube, loss.curvature) == (
            0,
            1,
            0,
            0,
        )

    @property
    def _letter(self) -> str:
        return "r" if self._is_residual else "m"

    @property
    def _argument(self) -> str:
        margin = self.symbols.margin
        return f"{self.symbols.corner} − {margin.replace('+', '−')}" if self._is_residual else margin

    @property
    def _weight(self) -> str:
        return "" if np.all(self.composite.space.data.weights == 1) else "wⱼ"

    @property
    def _cost(self) -> str:
        return f"{self.symbols.price} {self._weight}".strip() or "1"

    @property
    def _penalty(self) -> str:
        return "½‖f‖²" if self._has_kernel else _sum(self.symbols.penalties)

    @property
    def _within_set(self) -> list[str]:
        return ["(a, b) ∈ S"] if self.symbols.is_constrained else []

    @property
    def _box(self) -> list[str]:
        loss = self.composite.fit.term
        least, most = (
            "0" if not end else f"{'−' * (end < 0)}{f'{abs(end):g} ' * (abs(end) != 1)}{self._cost}"
            for end in (loss.lower, loss.upper)
        )
        if loss.lower == -np.inf:
            return [] if loss.upper == np.inf else [f"λⱼ ≤ {most}"]
        return [f"λⱼ ≥ {least}" if loss.upper == np.inf else f"{least} ≤ λⱼ ≤ {most}"]

    def _summed(self, each: str) -> str:
        return f"{self.symbols.price} Σⱼ {self._weight}{each}".strip()

    def _title(self, form: str) -> str:
        kind = "kernel" if self._has_kernel else "linear"
        kind = f"Hard-margin {kind}" if self.composite.fit.term.is_constraint else kind.title()
        return "{} {}{}: {} rows, {} features".format(
            kind, self.symbols.name, form, *self.composite.space.data.X.shape
        )


def loss_formula(loss: Separable, shortfall: str) -> str:
    """A loss as a function of its shortfall, or nothing if it is the user's own."""
    if not isinstance(loss, Piecewise):
        return loss.formula if isinstance(loss, SmoothLoss) else ""
    r, whole = shortfall, shortfall if len(shortfall) == 1 else f"({shortfall})"

    def times(slope: float) -> str:
        return (
            "0"
            if not slope
            else r
            if slope == 1
            else f"{'−' * (slope < 0)}{f'{abs(slope):g} ' * (slope != -1)}{whole}"
        )

    symmetric = (loss.lower, loss.upper) == (-1, 1)
    if not loss.curvature and not loss.tube:
        return f"|{r}|" if symmetric else f"max({times(loss.lower)}, {times(loss.upper)})"
    if not loss.curvature and symmetric:
        return f"max(0, |{r}| − {loss.tube:g})"
    over = "" if loss.curvature == 0.5 else f"/{2 * loss.curvature:g}"
    if not loss.tube and loss.upper == np.inf and loss.lower in (0, -np.inf):
        return f"{whole}²{over}" if loss.lower else f"max(0, {r})²{over}"
    if not loss.tube and loss.upper == 1 and loss.lower in (0, -1):
        return f"min over t of {'|t|' if symmetric else 'max(0, t)'} + ({r} − t)²{over}"
    inner = joined(
        f"s {whole}",
        f"− {loss.tube:g} |s|" * bool(loss.tube),
        f"− {loss.curvature / 2:g} s²" * bool(loss.curvature),
    )
    return f"max over {loss.lower:g} ≤ s ≤ {loss.upper:g} of {inner}".replace("inf", "∞")


def joined(*parts: str) -> str:
    """A sum of the parts that are not empty. A part that starts with a minus sign is subtracted."""
    total = " ".join(part if part.startswith("− ") else f"+ {part}" for part in parts if part)
    return "−" + total[2:] if total.startswith("−") else total[2:] or "0"


def _sum(terms: Sequence[tuple[float, Penalty]]) -> str:
    return " + ".join(term.formula if weight == 1 else f"{weight:g}·{term.formula}" for weight, term in terms)
