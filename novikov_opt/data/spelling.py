"""Mathematics in plain letters, for a standard output that lacks its symbols."""

import re
import sys
import unicodedata

_NAMES = (
    "sum prod Delta alpha beta gamma delta eps zeta eta kappa lambda mu nu rho sigma tau phi psi inf in d sqrt "
    "1/2 1/4 <= >= - - || * x +/- ' '' ... <- ->"
)
_SYMBOLS = dict(zip("ΣΠΔαβγδεζηκλμνρστφψ∞∈∂√½¼≤≥−–‖·×±′″…←↦", _NAMES.split(), strict=True))
_PIECE = re.compile(r"(?P<low>[₀-₎ₐ-ₜᵢ-ᵥⱼ]+)|(?P<high>[⁰-ⁿ¹²³ᴬ-ᵡʰ-ʸ]+)|[^\x00-\x7f]")


def spelt(text: str) -> str:
    """The text as standard output can print it: under cp1252, `Σ λᵢ ≥ 0` becomes `sum lambda_i >= 0`."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def plain(match: re.Match[str]) -> str:
        piece, (start, end) = match[0], match.span()
        before, after = text[start - 1 : start], text[end : end + 1]
        if piece.encode(encoding, "ignore").decode(encoding) == piece:
            return piece
        mark = {"low": "_", "high": "^"}.get(match.lastgroup or "", "")
        word = mark + (_SYMBOLS.get(piece) or unicodedata.normalize("NFKC", piece).replace("−", "-"))
        if not word.isascii():
            return piece.encode("ascii", "backslashreplace").decode()
        # A name must not run into the letters beside it.
        left = word[0].isalnum() and before.isascii() and before.isalnum()
        right = word[-1].isalnum() and after.isalnum() and not _is_index(after)
        return " " * left + word + " " * right

    return _PIECE.sub(plain, text)


def _is_index(letter: str) -> bool:
    return unicodedata.decomposition(letter).startswith(("<sub>", "<super>"))
