"""What a formula's symbols can be: the author's notation, the declared names as they print, and the usual signs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from derive.errors import InputError
from derive.language.latex.layout import Atom, Row, layout, spelled
from derive.language.latex.symbols import symbol
from derive.language.latex.tokens import Source
from derive.language.meaning import BARE_QUANTITIES
from derive.language.syntax import shortened

NOTATION, DECLARED, USUAL = range(3)  # whose a form is; the earlier wins


def _called(arguments: str, *heads: str) -> list[str]:
    return [f"{head}{left}{arguments}{right}" for head in heads for left, right in ("()", "[]")]


_USUAL = {
    "inf": [r"\infty"],
    "pi": [r"\pi"],
    "P/state": ["P_{#1}", "P(#1)"],
    "P/1": ["P(#1)", "P_{#1}"],
    "P/2": ["P_{#1}(#2)", "P(#1,#2)", "P_{#1,#2}"],
    "G/1": ["G(#1)"],
    "G/2": ["G_{#1}(#2)", "G(#1,#2)"],
    "ddt/1": [r"\dot{P}(#1)", r"\dot{P}_{#1}"],
    "ddt/2": [r"\dot{P}_{#1}(#2)", r"\dot{P}(#1,#2)", r"\dot{P}_{#1,#2}"],
    "rate/4": [r"\mathrm{rate}(#1,#2 \to #3,#4)"],
    "variance/1": _called("#1", r"\mathrm{Var}", r"\mathrm{var}", r"\mathbb{V}"),
    "covariance/2": _called("#1,#2", r"\mathrm{Cov}", r"\mathrm{cov}"),
    "expectation/1": [r"\langle #1 \rangle", *_called("#1", r"\mathbb{E}", r"\mathbf{E}", "E"), r"\mathbb{E}\{#1\}"],
    "fano": [r"\mathrm{Fano}"],
    "Gamma/1": _called("#1", r"\Gamma"),
    "gammainc/2": _called("#1,#2", r"\Gamma"),
    "Beta/2": ["B(#1,#2)"],
    "besseli/2": _called("#2", "I_{#1}"),
    "besselj/2": _called("#2", "J_{#1}"),
    "besselk/2": _called("#2", "K_{#1}"),
    "hyp1f1/3": ["M(#1,#2,#3)", "M(#1;#2;#3)", "M(#1,#2;#3)", r"\Phi(#1,#2;#3)", r"\Phi(#1;#2;#3)"],
    "hyp2f1/4": ["F(#1,#2;#3;#4)"],
    "lowergamma/2": [r"\gamma(#1,#2)"],
    "hyperu/3": ["U(#1,#2,#3)", "U(#1;#2;#3)", "U(#1,#2;#3)"],
    "kronecker/2": [r"\delta_{#1,#2}", r"\delta_{#1#2}"],
    "indicator/1": [r"\mathbf{1}_{#1}", r"\mathbb{1}_{#1}", r"\mathbb{I}_{#1}"],
}
_TIMED = {  # @ is the claim's time
    "P/1": ["P_{@}(#1)", "P(#1;@)"],
    "P/2": ["P_{#1}(#2;@)", "P(#1,#2;@)"],
    "G/1": ["G_{@}(#1)", "G(#1;@)"],
    "G/2": ["G_{#1}(#2;@)", "G(#1,#2;@)"],
    "expectation/1": [r"\langle #1 \rangle_{@}"],
}


class WrittenForm(NamedTuple):
    """One way to write a name, or a call such as "P/2", in which #1, #2, ... stand for the arguments."""

    key: str
    pattern: Row
    tier: int

    def stands_in(self, row: Row) -> bool:
        """Anywhere, with any power."""
        return any(
            self.pattern in ((atom,), (replace(atom, sup=()),))
            or any(map(self.stands_in, (*atom.parts, atom.sub, atom.sup)))
            for atom in row
        )


class Match(NamedTuple):
    form: WrittenForm
    arguments: dict[int, Row]
    head: Row  # a superscript on a function's letter that the form lacks, such as a prime
    power: Row  # one at its end

    @property
    def extent(self) -> tuple[int, bool, bool]:
        return len(self.form.pattern), not self.head, not self.power


@dataclass(frozen=True)
class Vocabulary:
    parameters: frozenset[str] = frozenset()
    variables: frozenset[str] = frozenset()  # free, and not negative
    integers: frozenset[str] = frozenset()  # among those two
    implicit: frozenset[str] = frozenset()  # what a defined function may depend on beside its arguments
    defined: Mapping[str, int] = field(default_factory=dict)  # with the number of arguments
    states: tuple[str, ...] = ()
    species: tuple[str, ...] = ()
    notation: Mapping[str, Sequence[str]] = field(default_factory=dict)
    channels: int = 1
    counted: tuple[str, ...] = ()  # the channels' names, if they are true counts
    start: Mapping[str, str] = field(default_factory=dict)  # each species' count at time 0, for a claim in time
    start_state: str | None = None  # if it is sure
    time: str | None = None  # the claim's, which P(n, t) may repeat
    limiting: bool = False  # whether an arrow or "approximately" is an equality, for the claim says in what sense

    @cached_property
    def values(self) -> frozenset[str]:
        return self.parameters | self.variables | {name for name, arguments in self.defined.items() if not arguments}

    @cached_property
    def forms(self) -> tuple[WrittenForm, ...]:
        """Of numbers and functions."""
        numbers = {*self.values, *BARE_QUANTITIES, "pi"}
        forms = [form for key in self.notation if key in numbers or "/" in key for form in self.noted(key)]
        forms += [form for name in sorted(self.values) for form in self.printed(name)]
        for name, count in self.defined.items():
            slots = ",".join(f"#{number}" for number in range(1, count + 1))
            heads = self.notation.get(name) or dict.fromkeys([symbol(name), rf"\mathrm{{{name}}}".replace("_", r"\_")])
            forms += [
                WrittenForm(f"{name}/{count}", pattern(f"{head}({slots})"), DECLARED)
                for head in heads
                if 0 < count < 10
            ]
        forms += [WrittenForm(key, pattern(text), USUAL) for key, texts in _USUAL.items() for text in texts]
        times = [spelled(form.pattern) for form in forms if form.key == self.time]
        timed = [(key, text.replace("@", time)) for key, texts in _TIMED.items() for text in texts for time in times]
        return (*forms, *(WrittenForm(key, pattern(text), USUAL) for key, text in timed))

    def is_time(self, row: Row) -> bool:
        if self.time == "t" and "t" not in self.values:
            return spelled(row) == "t"
        return any(form.key == self.time and spelled(form.pattern) == spelled(row) for form in self.forms)

    def noted(self, key: str) -> list[WrittenForm]:
        return [WrittenForm(key, pattern(text), NOTATION) for text in self.notation.get(key, ())]

    def printed(self, name: str) -> list[WrittenForm]:
        """The name as reports print it, and as an upright word. A letter that has a notation is free for other uses."""
        texts = [rf"\mathrm{{{name}}}".replace("_", r"\_")] if name[1:] else []
        if name not in self.notation:
            usual = symbol(name)
            variant = re.sub(r"^\\(?=(epsilon|phi|theta|rho|kappa)\b|(epsilon|phi|theta|rho|kappa)_)", r"\\var", usual)
            texts += [usual, variant]
        return [WrittenForm(name, row, DECLARED) for row in dict.fromkeys(map(pattern, texts))]

    def label(self, row: Row, names: Sequence[str]) -> str | None:
        """The state or the species that the row is, if it is one of these."""
        text = spelled(row)
        for forms_of in (self.noted, self.printed):
            if found := [name for name in names if any(spelled(form.pattern) == text for form in forms_of(name))]:
                return found[0] if len(found) == 1 else None
        return None


@cache
def pattern(text: str) -> Row:
    return layout(Source(text))


def check_notation(key: str, text: str) -> None:
    """That a [notation] entry can be read, and has a place for each argument."""
    name, slash, count = key.partition("/")
    if not name.isidentifier() or (slash and not re.fullmatch(r"[1-9]|state", count)):
        raise InputError(f"""a key of [notation] is a name, or a call such as "P/2", not '{shortened(key)}'""")
    row, slots = pattern(text), sorted(re.findall(r"#(\d)", text))
    expected = [str(number) for number in range(1, int(count) + 1)] if count.isdigit() else ["1"] if count else []
    if not row or any(atom.kind == "slot" for atom in row) or slots != expected:
        wanted = ", ".join(f"#{slot}" for slot in expected)
        hint = f"have {wanted} once each, in a script or in brackets" if wanted else "be a symbol, with no #"
        raise InputError(f"the notation of '{key}' must {hint}")


def matches(form: WrittenForm, row: Row, at: int, lists: bool) -> Match | None:
    """The form at that place. With `lists`, its last argument may have commas."""
    atoms = row[at : at + len(form.pattern)]
    if len(atoms) < len(form.pattern) or atoms[0].text != form.pattern[0].text:
        return None
    arguments: dict[int, Row] = {}
    spare: dict[int, Row] = {}
    last = int(form.key[-1]) if lists and form.key[-2:-1] == "/" else 0
    for position, (wanted, atom) in enumerate(zip(form.pattern, atoms, strict=True)):
        if atom.sup and not wanted.sup and position in (0, len(atoms) - 1):
            spare[position] = atom.sup
        if not _same(wanted, atom, arguments, last, with_sup=position not in spare):
            return None
    power = spare.pop(len(atoms) - 1, ())
    return Match(form, arguments, spare.get(0, ()), power)


def _same(wanted: Atom, atom: Atom, arguments: dict[int, Row], last: int, with_sup: bool = True) -> bool:
    if wanted.text != atom.text or len(wanted.parts) != len(atom.parts):
        return False
    pairs = [*zip(wanted.parts, atom.parts, strict=True), (wanted.sub, atom.sub)]
    pairs += [(wanted.sup, atom.sup)] if with_sup else []
    return all(_fits(expected, found, arguments, last) for expected, found in pairs)


def _fits(wanted: Row, row: Row, arguments: dict[int, Row], last: int) -> bool:
    if "#" not in spelled(wanted):
        return bool(wanted) == bool(row) and (not row or spelled(wanted) == spelled(row))
    if not row:
        return False
    first, rest = wanted[0], wanted[1:]
    if first.kind != "slot":
        return _same(first, row[0], arguments, last) and _fits(rest, row[1:], arguments, last)
    slot = int(first.text[1])
    for length in _lengths(row, rest, commas=slot == last):
        if _fits(rest, row[length:], arguments, last):
            arguments[slot] = row[:length]
            return True
    return False


def _lengths(row: Row, rest: Row, commas: bool) -> Iterator[int]:
    """Those that an argument may have. Where two arguments touch, each is one atom."""
    if rest and rest[0].kind == "slot":
        if len(row) == len(rest) + 1:
            yield 1
        return
    for length, atom in enumerate(row, 1):
        if atom.is_plain(";") or (atom.is_plain(",") and not commas):
            return
        if length == len(row) or (rest and row[length].text == rest[0].text):
            yield length
