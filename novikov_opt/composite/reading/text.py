"""A problem that was read from CVXPY, and its dual, as mathematics in the user's own names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Block, Fit, MatrixSquare
from novikov_opt.composite.reading.assembly import Assembly
from novikov_opt.composite.reading.layout import Slot
from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.composite.text import joined, loss_formula
from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.terms.losses import SmoothLoss
from novikov_opt.terms.maxima import Maxima
from novikov_opt.terms.norms import Ball, Norms, NormSquared
from novikov_opt.terms.piecewise import NOTHING, Piecewise

_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MATRICES = "ABEFGHJLNPRS"
_NORMS = {1: "₁", 2: "", np.inf: "∞"}


class _Variable(NamedTuple):
    slot: Slot
    symbol: str
    place: slice
    is_free: bool


class _Written(NamedTuple):
    """A term's parts of the primal and of the dual."""

    cost: str = ""
    rule: str = ""
    gain: tuple[str, ...] = ()
    domain: str = ""
    note: str = ""


class ProblemText:
    """`sense` is −1 for a problem that maximises."""

    def __init__(self, assembly: Assembly, sense: float) -> None:
        self.assembly, self.composite, self.sense = assembly, assembly.composite, sense
        self.variables, self.notes = list[_Variable](), list[str]()
        for is_free, slots in enumerate((assembly.layout.coefficients, assembly.layout.free)):
            for slot, end in zip(slots, np.cumsum([slot.size for slot in slots]), strict=True):
                # Any other name could be read as mathematics, or as another variable.
                is_plain = slot.name.isalnum() and all(slot.name != own.symbol for own in self.variables)
                symbol = slot.name if is_plain else f"z{_under(len(self.variables) + 1)}"
                self.notes += [] if is_plain else [f"{symbol} is the variable {slot.name!r}"]
                self.variables.append(_Variable(slot, symbol, slice(end - slot.size, end), bool(is_free)))
        has_loss = any(part == 0 for part, _ in assembly.homes.values())
        self.parts = list(enumerate(self.composite.parts[0 if has_loss else 1 :], 1))
        self.written = [_written(part, _under(k), assembly.scale) for k, part in self.parts]

    def primal(self) -> Statement:
        own = [piece for variable in self.variables for piece in self._own_terms(variable)]
        total = joined(*own, *(term.cost for term in self.written), _number(self.assembly.constant))
        lines = [
            ("minimise", total) if self.sense > 0 else ("maximise", f"−({total})"),
            *labelled("subject to", [term.rule for term in self.written if term.rule]),
            *labelled("with", [f"v{_under(k)} = {self._argument(k, part)}" for k, part in self.parts]),
        ]
        return Statement(self._title("problem"), lines, self._notes())

    def dual(self, on_gram: bool) -> Statement:
        gains = [gain for term in self.written for gain in term.gain]
        gains += [f"t{_under(k)}·λ{_under(k)}" for k, part in self.parts if np.any(part.target)]
        rules = [term.domain for term in self.written if term.domain]
        for variable in self.variables:
            loads = [self._load(k, part, variable) for k, part in self.parts]
            load, d = joined(*loads, self._cost(variable, -1.0)), self._ridge(variable)
            if not d.any():
                rules.append(f"{load} = 0")
                self.notes.append(f"{variable.symbol} is the multiplier of {load} = 0")
                continue
            u = f"u({variable.symbol})"
            rules.append(f"{u} = {load}")
            square = f"{u}ᵀK{u}" if self.assembly.layout.has_kernel else f"‖{u}‖²"
            gains.append(f"− ½ Σᵢ {u}ᵢ²/dᵢ" if np.ptp(d) else _times(-0.5 / d[0], square))
            rules += [] if d.all() else [f"{u}ᵢ = 0 if dᵢ = 0"]
        total = joined(*gains, _number(self.assembly.constant))
        lines = [
            ("maximise", total) if self.sense > 0 else ("minimise", f"−({total})"),
            *labelled("subject to", rules),
        ]
        return Statement(self._title("problem's dual"), lines, self._notes())

    def _title(self, form: str) -> str:
        count = sum(variable.slot.size for variable in self.variables)
        return f"Recognised {form}: {count} unknowns, {len(self.parts)} term{'s' * (len(self.parts) != 1)}"

    def _notes(self) -> list[str]:
        sizes = [
            f"v{_under(k)} has length {len(part.weights) if isinstance(part, Fit) else part.A.shape[0]}"
            for k, part in self.parts
        ]
        kernels = [
            f"{variable.symbol} is in the space of the kernel K(x, y) = {own.kernel}"
            for own in self.assembly.functions.values()
            for variable in self.variables
            if own.kernel and own.key == variable.slot.key
        ]
        terms = [term.note for term in self.written if term.note]
        return [*dict.fromkeys([*self.notes, *kernels, *terms, *(["; ".join(sizes)] if sizes else [])])]

    def _ridge(self, variable: _Variable) -> Array:
        if variable.is_free:
            return np.zeros(1)
        if not self.assembly.layout.has_kernel:
            return self.assembly.scale * self.composite.diagonal[variable.place]
        own = next(own for own in self.assembly.functions.values() if own.key == variable.slot.key)
        return np.array([self.assembly.scale / own.multiple])

    def _cost(self, variable: _Variable, sign: float, of: str = "") -> str:
        """The variable's part of q, times `of`."""
        q = self.composite.cost if variable.is_free else self.composite.tilt
        if (
            q is None
            or not (own := sign * self.assembly.scale * variable.slot.unit * q[variable.place]).any()
        ):
            return ""
        if len(own) == 1:
            return _times(own[0], of) if of else _number(own[0])
        return f"{'− ' * (sign < 0)}q({variable.symbol}){'·' * bool(of)}{of}"

    def _own_terms(self, variable: _Variable) -> Iterator[str]:
        if (d := self._ridge(variable)).any():
            yield f"½ Σᵢ dᵢ{variable.symbol}ᵢ²" if np.ptp(d) else _times(d[0] / 2, f"‖{variable.symbol}‖²")
        yield self._cost(variable, 1.0, self._value(variable))

    def _value(self, variable: _Variable) -> str:
        return (
            f"{variable.symbol}(X)"
            if self.assembly.layout.has_kernel and not variable.is_free
            else variable.symbol
        )

    def _operator(self, k: int, part: Fit | Block, variable: _Variable) -> tuple[float, str] | None:
        """What multiplies a variable in a term's argument: a number, and a matrix's symbol if one is needed."""
        symbol = f"{_MATRICES[self.variables.index(variable) % len(_MATRICES)]}{_under(k)}"
        M: Matrix = part.E
        if not variable.is_free and isinstance(part, Block):
            M = part.A
        elif not variable.is_free and isinstance(part, Fit):
            if self.assembly.layout.has_kernel:
                rows = np.arange(self.composite.space.size)[part.rows]
                own = np.count_nonzero((variable.place.start <= rows) & (rows < variable.place.stop))
                return (
                    (1.0, "" if isinstance(part.rows, slice) and own == len(rows) else symbol)
                    if own
                    else None
                )
            M = self.composite.space.rows
        if M is None or not (count := int(((M := M[:, variable.place]) != 0).sum())):
            return None
        if M.shape[1] == 1 and not np.ptp(column := dense(M)):
            return float(column[0, 0]) * variable.slot.unit, ""
        if M.shape[0] == M.shape[1] == count and M.diagonal().all() and not np.ptp(M.diagonal()):
            return float(M.diagonal()[0]), ""
        return 1.0, symbol

    def _argument(self, k: int, part: Fit | Block) -> str:
        pairs = ((self._operator(k, part, variable), self._value(variable)) for variable in self.variables)
        total = joined(*(_times(own[0], own[1] + value) for own, value in pairs if own))
        if isinstance(part, Fit) and part.signs is not None:
            total = f"g({total})"
            self.notes.append("g holds a sign for each row")
        return f"{total} − t{_under(k)}" if np.any(part.target) else total

    def _load(self, k: int, part: Fit | Block, variable: _Variable) -> str:
        if (own := self._operator(k, part, variable)) is None:
            return ""
        signed = f"{'g' * (isinstance(part, Fit) and part.signs is not None)}λ{_under(k)}"
        return _times(
            own[0], f"{own[1]}ᵀ{signed}" if own[1] else f"Σ {signed}" if variable.slot.size == 1 else signed
        )


def _written(part: Fit | Block, k: str, scale: float) -> _Written:
    term, v, own, weights = part.term, f"v{k}", f"λ{k}", scale * part.weights
    w = f"w{k}ⱼ" if np.ptp(weights) else f"{weights[0]:.4g}"

    def summed(each: str) -> str:
        return f"Σⱼ {w} {each}" if np.ptp(weights) else _times(weights[0], f"Σⱼ {each}")

    def end(slope: float) -> str:
        return (
            f"{slope:.4g} {w}".removeprefix("1 ")
            if np.ptp(weights) and slope
            else f"{slope * weights[0] + 0:.4g}"
        )

    if isinstance(part, MatrixSquare):
        return _Written(
            _times(weights[0] / 2, f"zᵀM{k}z"),
            "",
            (_times(-0.5 / weights[0], f"{own}ᵀM{k}{own}"),),
            note=f"M{k} is the quadratic form's matrix on the variables z, and {v} = M{k}z",
        )
    if isinstance(term, Ball):
        return _Written(
            "",
            f"‖{v}‖{_NORMS[term.p]} ≤ {term.radius:.4g}",
            (_times(-term.radius, f"‖{own}‖{_NORMS[np.inf if term.p == 1 else 2]}"),),
        )
    if isinstance(term, NormSquared):
        dual = _NORMS[np.inf if term.p == 1 else 1]
        return _Written(
            _times(weights[0] / 2, f"(‖{v}‖{_NORMS[term.p]})²"),
            "",
            (_times(-0.5 / weights[0], f"(‖{own}‖{dual})²"),),
        )
    groups = f"{v}ⱼ and {own}ⱼ are the entries of group j, of {len(weights)}"
    if isinstance(term, Norms):
        return _Written(summed(f"‖{v}ⱼ‖"), domain=f"‖{own}ⱼ‖ ≤ {w}", note=groups)
    if isinstance(term, Maxima):
        return _Written(summed(f"max(0, maxᵢ −{v}ⱼᵢ)"), domain=f"{own} ≥ 0,  Σᵢ {own}ⱼᵢ ≤ {w}", note=groups)
    if isinstance(term, SmoothLoss):
        entropy = summed(f"({term.dual_formula})") + f" for s = {own}ⱼ/{w}"
        return _Written(
            summed(term.formula.replace("m)", f"{v}ⱼ)")), "", (f"({entropy})",), f"0 ≤ {own}ⱼ ≤ {w}"
        )
    assert isinstance(term, Piecewise) and term != NOTHING
    domain = " ≤ ".join(
        [*[end(term.lower)] * (term.lower > -np.inf), f"{own}ⱼ", *[end(term.upper)] * (term.upper < np.inf)]
    )
    gain = (
        _times(term.corner, f"Σⱼ {own}ⱼ"),
        _times(-term.tube, f"‖{own}‖₁"),
        _times(-term.curvature / 2, f"Σⱼ {own}ⱼ²" + f"/{w}" * (w != "1")),
    )
    domain = domain.replace("-", "−").replace("e−", "e-") if "≤" in domain else ""
    if term.is_constraint:
        return _Written("", f"{v} {'≥' if term.lower == 0 else '='} {term.corner:g}", gain, domain)
    formula = loss_formula(term, f"{term.corner:g} − {v}ⱼ" if term.corner else f"−{v}ⱼ")
    formula = re.sub(r"\bt\b", "r", formula).replace("|−", "|").replace(f"(−{v}ⱼ)²", f"{v}ⱼ²")
    return _Written(summed(f"({formula})" if " over " in formula else formula), "", gain, domain)


def _under(number: int) -> str:
    return str(number).translate(_DIGITS)


def _number(value: float) -> str:
    return f"{'− ' * bool(value < 0)}{abs(value):.4g}" if value else ""


def _times(factor: float, what: str) -> str:
    size = {1.0: "", 0.5: "½ "}.get(abs(factor), f"{abs(factor):.4g} ")
    return f"{'− ' * bool(factor < 0)}{size}{what}" if factor else ""
