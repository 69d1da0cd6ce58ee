"""How papers write a law, beside P(n) and G(z): by an event, given its start, and with no arguments."""

from dataclasses import replace

from derive.language.latex.cursor import Cursor
from derive.language.latex.layout import Atom, Row, layout, spelled, split
from derive.language.latex.names import best_match, powered, with_head, without_time
from derive.language.latex.vocabulary import USUAL, WrittenForm, matches
from derive.language.syntax import Node, call, free_names, name, parse_formula, unparse

_PROBABILITIES = ("P", r"\Pr", "Pr", "Prob", r"\mathbb{P}", r"\mathbf{P}")
_RELATIONS = ("=", "<", "<=", ">", ">=")
_ZERO, _ONE = Node("number", "0"), Node("number", "1")


def _brackets(cursor: Cursor) -> Atom | None:
    """Those that follow the next symbol."""
    following = cursor.row[cursor.at + 1 : cursor.at + 2]
    return next((x for x in following if x.kind == "fence" and x.text in ("(", "[", r"\{") and not x.sub), None)


def pass_over_start(cursor: Cursor) -> None:
    """Take the condition out of P(n, t | 0, 0). It must be the claim's start, and so a sure event."""
    fence = _brackets(cursor)
    if fence is None or len(parts := split(fence.parts[0], "|")) != 2:
        return
    row = (*cursor.row[: cursor.at + 1], replace(fence, parts=(parts[0],)), *cursor.row[cursor.at + 2 :])
    match = best_match(replace(cursor, row=row))
    is_law = match is not None and match.form.key.partition("/")[0] in ("P", "G") and len(match.form.pattern) == 2
    if not is_law and spelled(row[cursor.at : cursor.at + 1]).strip() not in _PROBABILITIES:
        return
    if not _is_start(cursor, split(parts[1], ",", ";")):
        start = ", ".join(f"{species} = {count}" for species, count in cursor.vocabulary.start.items())
        advice = f"here {start} at time 0" if start else "which needs the key `time`, and fixed counts"
        message = f"a condition is read only if it is the claim's start, {advice}; give the start by the key `start`"
        raise cursor.source.error(message, parts[1][0].start if parts[1] else fence.start)
    cursor.row = row


def _is_start(cursor: Cursor, given: list[Row]) -> bool:
    """A state, if any; then each count; then the time 0, if any. Where a number may be a state, both must fit."""
    vocabulary = cursor.vocabulary
    if not vocabulary.start or not all(given):
        return False
    size = len(vocabulary.start)
    state = vocabulary.label(given[0], vocabulary.states) if len(given) > size else None
    if state is None:
        return _are_counts_at_start(cursor, given)
    may_be_count = given[0][0].kind == "number" and len(given) == size + 1
    readings = [given[1:], given] if may_be_count else [given[1:]]
    return state == vocabulary.start_state and all(_are_counts_at_start(cursor, rows) for rows in readings)


def _are_counts_at_start(cursor: Cursor, given: list[Row]) -> bool:
    vocabulary, size = cursor.vocabulary, len(cursor.vocabulary.start)
    if len(given) == size + 1:
        *time, zero = split(given[-1], "=")
        if spelled(zero) != "0" or not all(vocabulary.is_time(x) or spelled(x) == "t_{0}" for x in time):
            return False
    pairs = zip(given, vocabulary.start.items(), strict=False)
    return len(given) in (size, size + 1) and all(_is_count_at_start(cursor, row, *start) for row, start in pairs)


def _is_count_at_start(cursor: Cursor, row: Row, species: str, count: str) -> bool:
    """As in 5, or m(0) = 5."""
    *subject, value = split(row, "=")
    is_named = [spelled(x[1:]) == "(0)" and cursor.vocabulary.label(x[:1], [species]) for x in subject]
    return all(is_named) and cursor.read(value) == parse_formula(count)


def event(cursor: Cursor) -> Node | None:
    r"""\Pr(m = n), \Pr(m > 0), \Pr(on) or \Pr(on, u = j, s = k)."""
    fence, vocabulary = _brackets(cursor), cursor.vocabulary
    head = spelled(cursor.row[cursor.at : cursor.at + 1]).strip()
    if fence is None or head not in _PROBABILITIES or head in (*vocabulary.values, *vocabulary.defined):
        return None
    match = best_match(cursor)
    items = split(fence.parts[0], ",", ";", "and", r"\land")
    has_relation = any(atom.is_plain(*_RELATIONS) for atom in fence.parts[0])
    if (match and match.form.tier != USUAL) or (head == "P" and not has_relation):
        return None
    states = [name(state) for state in [vocabulary.label(items[0], vocabulary.states)] if state]
    items = items[len(states) :]
    items = items[:-1] if items and vocabulary.is_time(items[-1]) else items
    found = [_comparison(cursor, item, fence) for item in items]
    counts = {channel: count for channel, _, count in found}
    if not (states or found) or (found and sorted(x for x, _, _ in found) != sorted(vocabulary.counted)):
        raise cursor.source.error(f"an event gives each of {', '.join(vocabulary.counted)} once", fence.start)
    if all(sign == "=" for _, sign, _ in found):
        node = call("P", *states, *(counts[channel] for channel in vocabulary.counted if found))
    else:
        node = _cumulative(cursor, states, found, fence)
    cursor.at += 2
    return powered(cursor, node, fence.sup)


def _comparison(cursor: Cursor, item: Row, fence: Atom) -> tuple[str, str, Node]:
    """The channel, the relation and the count."""
    vocabulary, signs = cursor.vocabulary, [atom.text for atom in item if atom.is_plain(*_RELATIONS)]
    subject, *sides = split(item, *_RELATIONS)
    channel = vocabulary.label(without_time(cursor, subject), vocabulary.counted) if len(signs) == 1 else None
    if channel is None:
        if vocabulary.counted:
            message = f"an event compares an observed count with a number, as in {vocabulary.counted[0]} = n"
        else:
            message = "an event is read only in a statement about true counts, with no measurement; write P(n)"
        raise cursor.source.error(message, item[0].start if item else fence.start)
    return channel, signs[0], cursor.read(sides[0])


def _cumulative(cursor: Cursor, states: list[Node], found: list[tuple[str, str, Node]], fence: Atom) -> Node:
    """By a finite sum, which proofs can do."""
    (_, sign, count), *others = found
    is_whole = count.text.isdecimal() if count.kind == "number" else count.text in cursor.vocabulary.integers
    if others or count.children or not is_whole:
        raise cursor.source.error(
            "an inequality is read for one count, against a whole number or an integer", fence.start
        )
    index = name("i" if "i" not in (count.text, *cursor.vocabulary.states) else "i_")
    last = count if sign in ("<=", ">") else Node("sum", children=(count, _ONE), operators=("-",))
    below = call("sum", call("P", *states, index), index, _ZERO, last)
    whole = call("P", *states) if states else _ONE
    return below if sign[0] == "<" else Node("sum", children=(whole, below), operators=("-",))


def bare_generating_function(cursor: Cursor) -> Node | None:
    """G, G_on or G' with no arguments, as in a differential equation."""
    vocabulary = cursor.vocabulary
    if cursor.next is None or "G" in vocabulary.defined:
        return None
    for form in filter(_is_generating, vocabulary.forms):
        if match := matches(form._replace(pattern=form.pattern[:1]), cursor.row, cursor.at, lists=False):
            states = [vocabulary.label(row, vocabulary.states) for row in match.arguments.values()]
            if all(states) and _is_head_of(form, len(states), vocabulary.channels):
                node = call("G", *(name(state) for state in states if state), *_variables(cursor))
                cursor.take()
                return with_head(cursor, node, match.power)
    return None


def _is_generating(form: WrittenForm) -> bool:
    """G_t(z) is G at a time, but a bare G_t is often a derivative."""
    is_call = form.key in ("G/1", "G/2") and len(form.pattern) == 2 and form.pattern[1].kind == "fence"
    return is_call and (form.tier != USUAL or spelled(form.pattern[0].sub) in ("", "#1"))


def _is_head_of(form: WrittenForm, states: int, channels: int) -> bool:
    """An author's F(#1, #2) of one channel has the state among its arguments."""
    return form.key == "G/1" or states == 1 or channels > 1


def _variables(cursor: Cursor) -> list[Node]:
    """The real variables that the formula has, if there is one for each channel and their order is plain."""
    vocabulary = cursor.vocabulary
    times = {"t", *free_names(parse_formula(vocabulary.time or "t"))}
    reals = vocabulary.variables - vocabulary.integers - vocabulary.parameters - times
    whole = layout(cursor.source)
    shown = {x.key for x in vocabulary.forms if x.key in reals and (x.key in vocabulary.implicit or x.stands_in(whole))}
    # The other declared ones are passed over only for the usual letters.
    found = shown if len(shown) >= vocabulary.channels and all(x[0] in "xyz" for x in shown) else reals
    orders = [["x", "y"], [f"z_{k + 1}" for k in range(vocabulary.channels)], [f"z_{x}" for x in vocabulary.counted]]
    orders = [sorted(found)] if vocabulary.channels == 1 else orders
    order = next((x for x in orders if {*x} == found and len(x) == vocabulary.channels), None)
    # Under an integral over x, G may as well be G(x).
    if order is None or any(form.key not in order for form in cursor.bound):
        among = ", ".join(sorted({*found, *(form.key for form in cursor.bound)}))
        cause = f"it is not plain which of {among} they are" if among else "no real variable is declared"
        example = unparse(call("G", *map(name, "z" if vocabulary.channels == 1 else "xy")))
        raise cursor.error(f"this generating function has no arguments, and {cause}; write them, as in {example}")
    return list(map(name, order))
