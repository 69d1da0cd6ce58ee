"""Names in LaTeX. A name holds only letters, digits and underscores, so the underscore alone needs escaping."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)


def _letter(word: str) -> str:
    case = "CAPITAL" if word[0].isupper() else "SMALL"
    return unicodedata.lookup(f"GREEK {case} LETTER {word.upper().replace('LAMBDA', 'LAMDA')}")


GREEK_LETTERS = {_letter(word): "\\" + word for word in _GREEK_NAMES.split()} | {"µ": r"\mu"}
# `lam` is how Python programs spell lambda.
_GREEK = GREEK_LETTERS | {word: "\\" + word for word in _GREEK_NAMES.split()} | {"lam": r"\lambda"}


def upright(word: str) -> str:
    return (r"\mathrm{" if word.isascii() else r"\text{") + word.replace("_", r"\_") + "}"


def _word(word: str) -> str:
    return _GREEK.get(word) or (word if word.isascii() and (len(word) == 1 or word.isdigit()) else upright(word))


def symbol(name: str) -> str:
    """k_on is k with a subscript, a1 is a with a subscript, and burst_size is a word."""
    parts = re.fullmatch(r"([^\W\d_]+)(?:_([^\W_]+)|([0-9]+))", name)
    if parts and (len(parts[1]) == 1 or parts[1] in _GREEK):
        return f"{_word(parts[1])}_{{{_word(parts[2] or parts[3])}}}"
    return _word(name) if name != "_" else upright(name)


def distinct_symbols(names: Iterable[str]) -> dict[str, str]:
    """Names that would look alike, such as a1 and a_1, are set as typed."""
    symbols = {name: symbol(name) for name in names}
    uses = Counter(symbols.values())
    return {name: latex if uses[latex] == 1 or not name.isascii() else upright(name) for name, latex in symbols.items()}
