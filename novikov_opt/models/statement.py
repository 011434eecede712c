"""Mathematics is written once, in Unicode. Its LaTeX is derived."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_SUBSCRIPTS = str.maketrans("₀₁₂₊₋ᵢⱼₖₚₜ", "012+-ijkpt")
_SUPERSCRIPTS = str.maketrans("⁰¹²⁻ᵀᵖ", "012-Tp")
_COMMANDS = dict(
    zip(
        "αβγδζηλμτφψρνσΣΠ≥≤·∞∈∂ℓ‖",
        r"alpha beta gamma delta zeta eta lambda mu tau phi psi rho nu sigma sum prod ge le cdot infty "
        r"in partial ell Vert".split(),
        strict=True,
    )
)
_SYMBOLS = str.maketrans(
    {symbol: f"\\{name} " for symbol, name in _COMMANDS.items()}
    | {"−": "-", "½": r"\tfrac12 ", "¼": r"\tfrac14 ", "*": r"^\ast ", "′": "'", "~": r"\sim "}
)
# Inside \text these would be commands, so names that hold them show look-alikes.
_HARMLESS = str.maketrans("\\{}$&#^_%~<>`", "＼｛｝＄＆＃＾＿％～＜＞｀")


@dataclass(frozen=True, repr=False)
class Statement:
    """A title, labelled formulas, and notes in plain words."""

    title: str
    lines: Sequence[tuple[str, str]]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [*self.lines, *labelled("where", self.notes)]
        width = max(len(label) for label, _ in lines)
        text = [self.title, *(f"  {label:<{width}}  {line}" for label, line in lines)]
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in text)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        rows = [f"{_text(label)} & \\displaystyle {latex(formula)}" for label, formula in self.lines]
        rows += [f"{_text(label)} & {_text(note)}" for label, note in labelled("where", self.notes)]
        table = r"\begin{array}{ll}" + r" \\ ".join(rows) + r"\end{array}"
        return rf"$$\begin{{array}}{{l}}{_text(self.title)} \\ {table}\end{{array}}$$"


def labelled(label: str, lines: Sequence[str]) -> list[tuple[str, str]]:
    """Lines under one label, which only the first shows."""
    return [("" if k else label, line) for k, line in enumerate(lines)]


def latex(formula: str) -> str:
    formula = re.sub(r"\b(?:max|min|exp|ln)(?![a-z])|( ?\b(?:[a-z]{3,}|of|if|or)\b ?)", _word, formula)
    formula = re.sub(r"\^([\d.]+)", r"^{\1}", formula)
    formula = re.sub("[₀₁₂₊₋ᵢⱼₖₚₜ]+", lambda run: f"_{{{run[0].translate(_SUBSCRIPTS)}}}", formula)
    formula = re.sub("[⁰¹²⁻ᵀᵖ]+", lambda run: f"^{{{run[0].translate(_SUPERSCRIPTS)}}}", formula)
    return formula.replace("‖∞", "‖_∞").replace(",  ", r",\quad ").translate(_SYMBOLS)


def _word(match: re.Match[str]) -> str:
    return _text(match[0]) if match[1] else f"\\{match[0]} "


def _text(words: str) -> str:
    return f"\\text{{{' '.join(words.translate(_HARMLESS).splitlines())}}}"
