"""The SVM as mathematics: its primal, its dual, its Lagrangian and its optimality conditions."""

from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.models.conic import checked_constraints
from novikov_opt.terms.losses import CustomLoss, Hinge
from novikov_opt.terms.penalties import NormPenalty, Penalty, Ridge, SquaredPenalty

if TYPE_CHECKING:
    from novikov_opt.models.svm import SVM


def primal(model: "SVM") -> Statement:
    rules, loss = [], f"C Σⱼ {_weight(model)}ℓ({_margin(model)})"
    if model.hard:
        rules, loss = [f"{_margin(model)} ≥ 1"], ""
    elif model.loss == Hinge():
        rules, loss = [f"{_margin(model)} ≥ 1 − δⱼ,  δⱼ ≥ 0"], f"C Σⱼ {_weight(model)}δⱼ"
    if model.constraints:
        rules.append("(a, b) ∈ S")
    objective = " + ".join(filter(None, [_penalty(model), loss])) or "0"
    lines = [("minimise", objective), *labelled("subject to", rules)]
    if "ℓ" in loss and not isinstance(model.loss, CustomLoss):
        lines.append(("with", f"ℓ(m) = {model.loss.formula}"))
    return Statement(_title(model, "SVM"), lines, _notes(model))


def dual(model: "SVM", form: str) -> Statement:
    loss, plain = model.loss, model.loss.dual_formula == "s"
    objective = "Σⱼ λⱼ" if plain else f"C Σⱼ {_weight(model)}ψ(λⱼ/({_cost(model)}))"
    definitions = [] if plain else [f"ψ(s) = {loss.dual_formula}"]
    rules, notes = [*_box(model), *(["Σⱼ gⱼλⱼ = 0"] if model.intercept else [])], _notes(model)
    squares = [(weight, term) for weight, term in _terms(model) if isinstance(term, SquaredPenalty)]
    ridge = squares == [(1, Ridge())]
    if squares and not ridge:
        definitions.append(f"½ aᵀQa = {_sum(squares)}")
    if model.kernel and form == "factored":
        objective += " − ½‖Σⱼ gⱼλⱼφⱼ‖²"
        definitions.append("φⱼ·φₖ = K(xⱼ, xₖ)")
    elif form == "gram" and not model.needs_conic:
        objective += " − ½ ΣⱼΣₖ gⱼgₖλⱼλₖ " + (
            "K(xⱼ, xₖ)" if model.kernel else "xⱼ·xₖ" if ridge else "xⱼᵀQ⁻¹xₖ"
        )
    else:
        shares = []
        if squares:
            objective += " − ½‖p‖²" if ridge else " − ½ pᵀQp"
            shares.append("p" if ridge else "Qp")
        others = [(weight, term) for weight, term in _terms(model) if not isinstance(term, SquaredPenalty)]
        for number, (weight, term) in enumerate(others):
            s = "stuvyz"[number % 6] + "′" * (number // 6)
            if isinstance(term, NormPenalty):
                shares.append(term.share.replace("s", s))
                rules.append(f"{term.dual_norm.replace('s', s)} ≤ {weight:g}")
            else:
                shares.append(s)
                objective += f" − h*({s})" if weight == 1 else f" − {weight:g} h*({s}/{weight:g})"
        if model.constraints:
            objective += " − σ(q, Σⱼ gⱼλⱼ)" if model.intercept else " − σ(q, 0)"
            rules = [rule for rule in rules if rule != "Σⱼ gⱼλⱼ = 0"]
            shares.append("q")
            notes.append("σ is the support function of S")
        rules.append(f"Σⱼ gⱼλⱼxⱼ = {' + '.join(shares) or '0'}")
    lines = [("maximise", objective), *labelled("subject to", rules), *labelled("with", definitions)]
    return Statement(_title(model, "SVM dual"), lines, notes)


def lagrangian(model: "SVM") -> Statement:
    margin, penalty = _margin(model), _penalty(model) or "0"
    if model.hard:
        lines = [f"{penalty} + Σⱼ λⱼ(1 − {margin})", "λⱼ ≥ 0"]
    elif model.loss == Hinge():
        lines = [
            f"{penalty} + C Σⱼ {_weight(model)}δⱼ + Σⱼ λⱼ(1 − δⱼ − {margin}) − Σⱼ νⱼδⱼ",
            "λⱼ ≥ 0,  νⱼ ≥ 0",
        ]
    else:
        lines = [f"{penalty} + C Σⱼ {_weight(model)}ℓ(mⱼ) + Σⱼ λⱼ(mⱼ − {margin})"]
    lines += ["(a, b) ∈ S"] if model.constraints else []
    return Statement("Lagrangian", [("L =", lines[0].removeprefix("0 + ")), *labelled("for", lines[1:])])


def kkt(model: "SVM") -> Statement:
    if model.constraints:
        flat = [f"(Σⱼ gⱼλⱼxⱼ, Σⱼ gⱼλⱼ) ∈ ∂({_penalty(model) or 0}) + N(a, b)"]
    else:
        flat = [f"Σⱼ gⱼλⱼxⱼ ∈ ∂({_penalty(model)})" if _penalty(model) else "Σⱼ gⱼλⱼxⱼ = 0"]
        if model.penalty == Ridge():
            flat = ["f = Σⱼ gⱼλⱼK(·, xⱼ)" if model.kernel else "a = Σⱼ gⱼλⱼxⱼ"]
        flat += ["Σⱼ gⱼλⱼ = 0"] if model.intercept else []
    feasible, slackness = [f"mⱼ = {_margin(model)}"], f"−λⱼ ∈ {_cost(model)} ∂ℓ(mⱼ)"
    if model.hard:
        feasible, slackness = [f"{feasible[0]} ≥ 1"], "λⱼ(mⱼ − 1) = 0"
    elif model.loss == Hinge():
        feasible = [f"{feasible[0]} ≥ 1 − δⱼ,  δⱼ ≥ 0"]
        slackness = f"λⱼ(mⱼ − 1 + δⱼ) = 0,  ({_cost(model)} − λⱼ) δⱼ = 0"
    lines = [
        *labelled("stationarity", flat),
        *labelled("primal feasibility", feasible + (["(a, b) ∈ S"] if model.constraints else [])),
        *labelled("dual feasibility", _box(model)),
        ("complementarity", slackness),
    ]
    return Statement("KKT conditions", lines, ["N is the normal cone of S"] if model.constraints else [])


def _terms(model: "SVM") -> tuple[tuple[float, Penalty], ...]:
    return model.penalty.terms if model.penalty else ()


def _sum(terms: Sequence[tuple[float, Penalty]]) -> str:
    return " + ".join(term.formula if weight == 1 else f"{weight:g}·{term.formula}" for weight, term in terms)


def _penalty(model: "SVM") -> str:
    return "½‖f‖²" if model.kernel else _sum(_terms(model))


def _weight(model: "SVM") -> str:
    return "" if np.all(model.data.weights == 1) else "wⱼ"


def _cost(model: "SVM") -> str:
    return f"C {_weight(model)}".strip()


def _margin(model: "SVM") -> str:
    score = "f(xⱼ)" if model.kernel else "a·xⱼ"
    return f"gⱼ({score} + b)" if model.intercept else f"gⱼ {score}"


def _box(model: "SVM") -> list[str]:
    if model.loss.lower == -np.inf:
        return []
    least = f"−{-model.loss.lower:g} {_cost(model)}" if model.loss.lower else "0"
    return ["λⱼ ≥ 0" if model.hard or model.loss.upper == np.inf else f"{least} ≤ λⱼ ≤ {_cost(model)}"]


def _title(model: "SVM", name: str) -> str:
    kind = ("Hard-margin kernel" if model.kernel else "Hard-margin linear") if model.hard else ""
    rows, columns = model.data.X.shape
    return f"{kind or ('Kernel' if model.kernel else 'Linear')} {name}: {rows} rows, {columns} features"


def _notes(model: "SVM") -> list[str]:
    negative, positive = model.data.classes.tolist()
    notes = [f"{'' if model.hard else f'C = {model.C:g}; '}gⱼ = +1 for {positive!r} and −1 for {negative!r}"]
    notes += [term.note for _, term in _terms(model) if term.note]
    if model.kernel:
        notes.append(f"f is in the space of the kernel K(x, y) = {model.kernel}")
    if isinstance(model.loss, CustomLoss):
        notes.append(f"ℓ is the loss {model.loss.name!r}")
    if model.constraints:
        import cvxpy as cp

        a, b = cp.Variable(model.space.size, name="a"), cp.Variable(name="b")
        rules = checked_constraints(model.constraints, a, b)
        notes += [f"S requires {shorten(str(rule), 70, placeholder=' …')}" for rule in rules]
    return notes
