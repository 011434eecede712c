"""Mathematics is written once, in Unicode. Its LaTeX is derived."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from novikov_opt.data.display import one_line, text_table
from novikov_opt.data.spelling import spelt

_SUBSCRIPTS, _SUPERSCRIPTS = "₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₖₚₜ", "⁰¹²⁻ᵀᵖ"
_PLAIN = str.maketrans(_SUBSCRIPTS + _SUPERSCRIPTS, "0123456789+-ijkpt" + "012-Tp")
_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta lambda mu tau phi psi rho nu sigma sum prod ge le lt gt sim "
    "cdot infty in partial ell Vert theta kappa xi pi chi omega Gamma Delta Theta Lambda Phi Psi Omega approx"
)
_COMMANDS = dict(zip("αβγδεζηλμτφψρνσΣΠ≥≤<>~·∞∈∂ℓ‖θκξπχωΓΔΘΛΦΨΩ≈", _NAMES.split(), strict=True))
_SYMBOLS = str.maketrans(
    {symbol: f"\\{name} " for symbol, name in _COMMANDS.items()}
    | {"−": "-", "½": r"\tfrac12 ", "¼": r"\tfrac14 ", "*": r"^\ast ", "′": "'"}
)
# KaTeX and MathJax agree on no escape inside \text, so these signs are set between its pieces.
_SIGNS = {sign: f"\\{sign}" for sign in "{}$&#_%"} | {
    "\\": r"\backslash",
    "^": r"\hat{\ }",
    "`": r"\grave{\ }",
}
_BETWEEN = re.compile(f"([{_SUBSCRIPTS}]+|[{_SUPERSCRIPTS}]+|[{re.escape(''.join([*_SIGNS, *_COMMANDS]))}−])")
_IN_TEXT = {sign: f"\\{sign}" for sign in "{}$&#_%"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "–": "--",
}
_OUT_OF_TEXT = re.compile(f"[{re.escape(''.join(_IN_TEXT))}]|-(?=-)|{_BETWEEN.pattern}")


@dataclass(frozen=True, repr=False)
class Statement:
    """A title, labelled formulas, and notes in plain words."""

    title: str
    lines: Sequence[tuple[str, str]]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [*self.lines, *labelled("where", self.notes)]
        table = text_table(None, ((label, one_line(line)) for label, line in lines), indent="  ")
        return f"{spelt(one_line(self.title))}\n{table}"

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        rows = [f"{_text(label)} & {latex(formula)}" for label, formula in self.lines]
        rows += [f"{_text(label)} & {_text(note)}" for label, note in labelled("where", self.notes)]
        table = r"\begin{array}{ll}" + r" \\[3pt] ".join(rows) + r"\end{array}"
        return rf"$$\begin{{array}}{{l}}{_text(self.title)} \\ {table}\end{{array}}$$"


def labelled(label: str, lines: Sequence[str]) -> list[tuple[str, str]]:
    """Lines under one label, which only the first shows."""
    return [("" if k else label, line) for k, line in enumerate(lines)]


def latex(formula: str) -> str:
    """The LaTeX of a formula. A user's words belong in a note, never here."""
    words = r"\b(?:max|min|exp|ln)(?![a-z])|( ?\b(?:[a-z]{3,}|of|if|or)\b ?|\d[\d.]*e[+-]\d+)"
    formula = re.sub(r"\^([\d.]+)", r"^{\1}", re.sub(words, _word, formula))
    for mark, letters in (("_", f"[{_SUBSCRIPTS}]+(?:~[{_SUBSCRIPTS}]+)?"), ("^", f"[{_SUPERSCRIPTS}]+")):
        formula = re.sub(letters, mark + r"{\g<0>}", formula)
    return formula.translate(_PLAIN).replace("‖∞", "‖_∞").replace(",  ", r",\quad ").translate(_SYMBOLS)


def _word(match: re.Match[str]) -> str:
    return _text(match[0]) if match[1] else f"\\{match[0]} "


def _text(words: str) -> str:
    pieces = _BETWEEN.split(one_line(words))
    pieces[1::2] = [f"{{{_SIGNS.get(sign) or latex(sign)}}}" for sign in pieces[1::2]]
    pieces[::2] = [piece and rf"\text{{{piece}}}" for piece in pieces[::2]]
    return re.sub("(?<=-)(?=-)|(?<=')(?=')", r"}\\text{", "".join(pieces))  # or a pair would join in one sign


def latex_text(words: object) -> str:
    """A user's words for LaTeX's text mode, where only a mathematical sign goes between dollars."""

    def escaped(match: re.Match[str]) -> str:
        if sign := _IN_TEXT.get(match[0]):
            return sign
        return "-{}" if match[0] == "-" else f"${{{_SIGNS.get(match[0]) or latex(match[0]).strip()}}}$"

    return _OUT_OF_TEXT.sub(escaped, one_line(str(words)))
