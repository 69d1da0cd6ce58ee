"""Symbols to the names and calls that they stand for."""

import re
from dataclasses import replace

from derive.errors import InputError, nearest
from derive.language.latex.cursor import Cursor
from derive.language.latex.layout import Atom, Row, spelled, split
from derive.language.latex.symbols import GREEK_LETTERS
from derive.language.latex.vocabulary import NOTATION, USUAL, Match, WrittenForm, matches
from derive.language.meaning import BARE_QUANTITIES, function_names
from derive.language.syntax import Node, call, free_names, name, unparse, walk

_OF_COUNTS = ("P", "G", "ddt")
_OF_SPECIES = ("mean", "variance", "fano", "covariance", "autocovariance", "autocorrelation", "spectrum")
_OF_TIME = (*_OF_COUNTS, *BARE_QUANTITIES, "covariance", "expectation", "moment", "factorial_moment", "flux")
_REFUSED = {
    r"\dots": "dots leave the terms unsaid; write a sum or a product",
    r"\pm": "write a claim for each sign",
    r"\mp": "write a claim for each sign",
    r"\propto": "write an equality, with the constant",
    **dict.fromkeys((r"\sim", r"\gg", r"\ll"), "this is no exact relation; write a limit, or use the key `limit`"),
    **dict.fromkeys(("&", r"\\"), "this stands only between the lines of an environment such as split or cases"),
}


def named(cursor: Cursor) -> Node | None:
    """The name or the call that begins here, with its power."""
    if cursor.next is None:
        return None
    if word := _italic_word(cursor):
        length, atom = word
        cursor.at += length - 1  # the word stands in place of its last letter
        cursor.row = (*cursor.row[: cursor.at], atom, *cursor.row[cursor.at + 1 :])
    match = best_match(cursor)
    if match is None:
        return _by_word(cursor)
    atom = cursor.row[cursor.at]
    if atom.text == "e" and match.power and match.form.key == "e" and match.power[0].kind != "number":
        exponent = unparse(cursor.read(match.power))
        advice = r"write \exp or \mathrm{e} for the first, and (e) for the second"
        raise cursor.source.ambiguous(
            f"exp({exponent})", f"a power e^({exponent}) of the declared e", atom.start, advice
        )
    node = _meant(cursor, match)
    cursor.at += len(match.form.pattern)
    return _with_time(cursor, powered(cursor, with_head(cursor, node, match.head), match.power), node)


def _with_time(cursor: Cursor, node: Node, base: Node) -> Node:
    """A quantity or a defined name may repeat the claim's time, as in P_n(t). Another argument is no factor."""
    fence, vocabulary = cursor.next, cursor.vocabulary
    if fence is None or fence.kind != "fence" or fence.text != "(" or fence.sub or not fence.parts[0]:
        return node
    first, *others = inside = fence.parts[0]
    is_quantity = base.text in _OF_TIME and base.text not in vocabulary.values
    if vocabulary.is_time(inside) and (is_quantity or base.text in vocabulary.defined):
        return powered(cursor, node, cursor.take().sup)
    is_alone = not others and first.kind in ("symbol", "number") and all(x.text == r"\prime" for x in first.sup)
    may_vary = is_quantity or (base.text in vocabulary.defined and vocabulary.time in vocabulary.implicit)
    is_scaled = len(split(inside, "+", "-")) == 1 and vocabulary.is_time(inside[-1:])
    is_shifted = may_vary and (is_scaled or vocabulary.is_time((first,)))
    # In P_1(n + 1), the 1 may be a state that has no notation yet.
    is_numbered = base.text == "P" and spelled(cursor.row[cursor.at - 1].sub).isdecimal()
    is_count = is_numbered and vocabulary.states and first.text in vocabulary.integers
    if (is_alone and (is_quantity or base.kind == "name")) or is_shifted or is_count:
        advice = r"write \cdot for a product; give a time by the key `time`, and a state or a call under [notation]"
        shown = spelled(inside).strip()
        raise cursor.source.ambiguous(f"{unparse(base)} at {shown}", f"{unparse(node)}*({shown})", fence.start, advice)
    return node


def _italic_word(cursor: Cursor) -> tuple[int, Atom] | None:
    """Letters that touch, and together spell a name: how many, and the word."""
    row, at = cursor.row, cursor.at
    if (
        at
        and not row[at].spaced
        and row[at - 1].kind == "symbol"
        and row[at - 1].text.isalpha()
        and not row[at - 1].sub
    ):
        return None
    run = [row[at]]
    for atom in row[at + 1 : at + 60]:
        if atom.spaced or run[-1] != run[-1].bare or not atom.text.isalnum():
            break
        run.append(atom)
    text = "".join(atom.text for atom in run)
    known = {*cursor.vocabulary.values, *cursor.vocabulary.defined, *BARE_QUANTITIES, *function_names(), "Var", "Cov"}
    if len(run) < 2 or text not in known or any(atom.kind not in ("symbol", "number") for atom in run):
        return None
    letters = {spelled(form.pattern) for form in (*cursor.bound, *cursor.vocabulary.forms)}
    if all(atom.kind == "number" or atom.text in letters for atom in run):
        product = "*".join(atom.text for atom in run)
        raise cursor.source.ambiguous(
            f"the name {text}", product, run[0].start, rf"write \mathrm{{{text}}}, or add spaces"
        )
    return len(run), replace(run[-1], kind="word", text=text, start=run[0].start)


def best_match(cursor: Cursor) -> Match | None:
    """The form that explains the most. The author's come before the usual ones, and a bound variable before all."""
    row, at, vocabulary = cursor.row, cursor.at, cursor.vocabulary
    if row[at].upright and row[at].text == "e" and not row[at].sub:
        return None
    following = row[at + 1] if at + 1 < len(row) else None
    is_call = following is not None and following.kind == "fence" and len(split(following.parts[0], ",", ";")) > 1
    hidden = {spelled(form.pattern) for form in cursor.bound}
    forms = [*{spelled(form.pattern): form for form in cursor.bound}.values()]
    forms += [
        form
        for form in vocabulary.forms
        if form.pattern[0].text == row[at].text and spelled(form.pattern) not in hidden
    ]
    found = [
        match
        for form in forms
        if (match := matches(form, row, at, lists=form.key.partition("/")[0] in _OF_COUNTS))
        and (len(form.pattern) > 1 or not is_call)
        and _has_its_states(cursor, match)
    ]
    if not found:
        return None

    def rank(match: Match) -> tuple[bool, tuple[int, bool, bool], int]:
        return match.form.tier != USUAL, match.extent, -match.form.tier

    best = max(found, key=rank)
    rivals = {match.form.key: match for match in found if rank(match) == rank(best)}
    if len(rivals) > 1:
        readings = sorted({unparse(_meant(cursor, match)) for match in rivals.values()})
        if readings[1:]:
            raise cursor.source.ambiguous(readings[0], readings[1], row[at].start, "tell them apart under [notation]")
    return best


def _count_rows(cursor: Cursor, match: Match) -> list[Row]:
    """The arguments of P, G or ddt, without the claim's time where the author repeats it."""
    rows = [row for _, argument in sorted(match.arguments.items()) for row in split(argument, ",")]
    return rows[:-1] if rows[1:] and cursor.vocabulary.is_time(rows[-1]) else rows


def _has_its_states(cursor: Cursor, match: Match) -> bool:
    """Whether a state stands where the form needs one. It tells P_on from P_n, and P(on, n) from P(j, k)."""
    function, _, count = match.form.key.partition("/")
    vocabulary = cursor.vocabulary
    if count != "state" and (function not in _OF_COUNTS or not count or function in vocabulary.defined):
        return True
    rows = _count_rows(cursor, match)
    is_state = vocabulary.label(rows[0], vocabulary.states) is not None
    if count == "state":
        return is_state and len(rows) == 1
    counts = len(vocabulary.species) if function == "ddt" and vocabulary.channels > 1 else vocabulary.channels
    if len(rows) == counts + 1:
        return is_state and (count != "1" or match.form.tier == NOTATION)
    # A subscript beside parentheses is a state, so that P_1(n) never becomes P(1, n) of two channels.
    beside = match.form.tier == USUAL and "#" in spelled(match.form.pattern[0].sub) and len(match.form.pattern) > 1
    return len(rows) == counts and not beside and not (is_state and not spelled(rows[0]).isdigit())


def _meant(cursor: Cursor, match: Match) -> Node:
    function, slash, count = match.form.key.partition("/")
    if not slash:
        return name(function)
    rows = [row for _, row in sorted(match.arguments.items())]
    if function in cursor.vocabulary.defined:
        return call(function, *map(cursor.read, rows))
    if function in ("kronecker", "indicator"):
        sides = tuple(map(cursor.read, rows))
        test = Node("chain", children=sides, operators=("==",)) if sides[1:] else sides[0]
        return call("if", test, Node("number", "1"), Node("number", "0"))
    if function == "lowergamma":
        shape, end = map(cursor.read, rows)
        return Node("sum", children=(call("Gamma", shape), call("gammainc", shape, end)), operators=("-",))
    if count == "state":
        return call(
            function, name(cursor.vocabulary.label(_count_rows(cursor, match)[0], cursor.vocabulary.states) or "")
        )
    return _call(cursor, function, _count_rows(cursor, match) if function in _OF_COUNTS else rows)


def _call(cursor: Cursor, function: str, rows: list[Row]) -> Node:
    """Of one of the language's functions, whose arguments may be states or species."""
    vocabulary = cursor.vocabulary
    if function == "expectation" or function.startswith("passage_"):
        forms = [form for label in (*vocabulary.species, *vocabulary.states) for form in _label_forms(cursor, label)]
        first = cursor.read(without_time(cursor, rows[0]), *forms)
        if function == "expectation" and first.kind == "name" and first.text in vocabulary.species:
            return call("mean", first)
        if function == "expectation" and first.kind == "call" and first.text in ("mean", "expectation"):
            raise cursor.source.ambiguous("a cumulant", "a mean of a mean", rows[0][0].start, r"write \mathrm{Var}")
        if function == "expectation" and (points := _points(cursor, first)):
            return call("G", *points)
        return call(function, first, *map(cursor.read, rows[1:]))
    states = {0} if function == "flux" or (function in _OF_COUNTS and len(rows) > vocabulary.channels) else set()
    if function == "rate" and vocabulary.states and len(rows) > vocabulary.channels:
        states = {0, len(rows) // 2} if len(rows) > vocabulary.channels + 1 else {0}
    arguments = []
    for position, row in enumerate(rows):
        is_number = function.startswith(("auto", "spectrum")) and position == len(rows) - 1
        labels = vocabulary.states if position in states else vocabulary.species if function in _OF_SPECIES else ()
        label = None if is_number else vocabulary.label(without_time(cursor, row), labels)
        arguments.append(name(label) if label else cursor.read(row))
    return call(function, *arguments)


def _points(cursor: Cursor, averaged: Node) -> list[Node]:
    """The x and y of a mean of x^u y^s, which is G where u and s are the channels."""
    vocabulary = cursor.vocabulary
    factors = averaged.children if set(averaged.operators) == {"*"} else (averaged,)
    bases = {x.children[1]: x.children[0] for x in factors if x.kind == "^"}
    counts = list(map(name, vocabulary.counted))
    if len(bases) < len(factors) or bases.keys() != set(counts):
        return []
    labels = {*vocabulary.species, *vocabulary.states}
    return [] if any(free_names(base) & labels for base in bases.values()) else [bases[count] for count in counts]


def _label_forms(cursor: Cursor, label: str) -> list[WrittenForm]:
    """Those that are no numbers, for in a condition on the counts a state noted as 1 would hide the number."""
    forms = [*cursor.vocabulary.noted(label), *cursor.vocabulary.printed(label)]
    return [form for form in forms if form.pattern[0].kind != "number"]


def without_time(cursor: Cursor, row: Row) -> Row:
    """m(t) is the count m, where t is the claim's time."""
    vocabulary, kept = cursor.vocabulary, list(row[:1])
    for atom in row[1:]:
        is_time = atom.text == "(" and not atom.sub and vocabulary.is_time(atom.parts[0])
        count = vocabulary.label((replace(kept[-1], sup=()),), vocabulary.species)
        if is_time and count and not (atom.sup and kept[-1].sup):
            kept[-1] = replace(kept[-1], sup=atom.sup or kept[-1].sup)
        elif count and atom.text == "(" and any(vocabulary.is_time((x,)) for x in atom.parts[0]):
            shown, advice = spelled(atom.parts[0]).strip(), r"write \mathrm{autocovariance}(\tau), or \cdot"
            raise cursor.source.ambiguous(f"{count} at {shown}", f"{count}*({shown})", atom.start, advice)
        else:
            kept.append(atom)
    return tuple(kept)


def _by_word(cursor: Cursor) -> Node | None:
    """A word of the plain language, such as mean or erf."""
    atom = cursor.row[cursor.at]
    fence = cursor.row[cursor.at + 1] if cursor.at + 1 < len(cursor.row) else None
    if atom.kind != "word" or atom.sub:
        return None
    if fence is not None and fence.text == "(" and not fence.sub and atom.text in function_names():
        rows = split(fence.parts[0], ",")
        # A mean beside parentheses is a product, unless they hold a species.
        if atom.text not in BARE_QUANTITIES or cursor.vocabulary.label(rows[0], cursor.vocabulary.species):
            node = with_head(cursor, _call(cursor, atom.text, rows), atom.sup)
            cursor.at += 2
            return _with_time(cursor, powered(cursor, node, fence.sup), node)
    if atom.text in BARE_QUANTITIES:
        return _with_time(cursor, powered(cursor, name(atom.text), cursor.take().sup), name(atom.text))
    return None


def with_head(cursor: Cursor, node: Node, head: Row) -> Node:
    """F'(x), F^{(3)}(x) or F^2(x)."""
    if not head:
        return node
    is_power = head[0].kind == "number" and spelled(head) not in ("0", "1")
    if node.kind != "call" or not (is_power or (_order(head) and node.text != "P")):
        raise cursor.source.error(
            "this superscript is no derivative and no power; give the symbol under [notation]", head[0].start
        )
    if head[0].kind == "number":
        return powered(cursor, node, head)
    *others, point = node.children
    if any(other.text not in cursor.vocabulary.states for other in others):
        raise cursor.source.error(r"a prime does not say by which argument; write \partial", head[0].start)
    order = Node("number", str(len(head))) if head[0].kind == "symbol" else cursor.read(head)
    orders = () if order == Node("number", "1") else (order,)
    vocabulary = cursor.vocabulary
    if point.kind == "name" and point.text in vocabulary.variables - vocabulary.parameters - vocabulary.implicit - {
        vocabulary.time
    }:
        return call("diff", node, point, *orders)
    used = {part.text for part in walk(order)} | {other.text for other in others}
    letter = name(next(letter for letter in ("x", "y", "x_", "y_") if letter not in used))
    return call("subs", call("diff", call(node.text, *others, letter), letter, *orders), letter, point)


def _order(head: Row) -> bool:
    return all(atom.is_plain(r"\prime") for atom in head) or (len(head) == 1 and head[0].text == "(")


def powered(cursor: Cursor, base: Node, exponent: Row) -> Node:
    if not exponent:
        return base
    first = exponent[0]
    if first.is_plain(r"\infty"):
        raise cursor.source.error("this superscript is no power; give the symbol under [notation]", first.start)
    if len(exponent) == 1 and first == first.bare:
        if first.text in (r"\overline", r"\underline"):  # Knuth's rising and falling powers
            count = cursor.read(first.parts[0])
            lowest = Node("sum", children=(base, count, Node("number", "1")), operators=("-", "+"))
            return call("rf", base if first.text == r"\overline" else lowest, count)
        if first.text == "(" and len(first.parts[0]) == 1:
            count = cursor.read(first.parts[0])
            power, rising = unparse(Node("^", children=(base, count))), unparse(call("rf", base, count))
            raise cursor.source.ambiguous(power, rising, first.start, "drop the parentheses, or write (x)_n")
    return Node("^", children=(base, cursor.read(exponent)))


def unknown(cursor: Cursor, atom: Atom) -> InputError:
    shown = spelled((replace(atom, sup=()),)).strip()
    is_letter = atom.text.isalpha() or atom.text.replace("var", "", 1) in GREEK_LETTERS.values()
    if atom.text in _REFUSED:
        message = f"'{atom.text}' cannot be read: {_REFUSED[atom.text]}"
    elif atom.kind == "environment":
        message = f"the environment '{atom.text}' cannot stand here"
    elif is_letter or atom.kind in ("word", "macro", "fence"):
        hint = nearest(re.sub(r"[\\{} ]", "", shown), cursor.vocabulary.values)
        message = f"unknown symbol '{shown[:60]}'; declare it, or give it a meaning under [notation]{hint}"
    else:
        message = f"unknown macro '{atom.text}'" if atom.text[1:].isalpha() else f"unexpected '{atom.text}'"
    return cursor.source.error(message, atom.start)
