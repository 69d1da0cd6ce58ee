"""Sums, products, integrals, limits and derivatives: what binds a variable, and how far it reaches."""

from dataclasses import replace

from derive.language.latex.cursor import Cursor
from derive.language.latex.layout import Atom, Row, spelled, split
from derive.language.latex.vocabulary import WrittenForm
from derive.language.syntax import Node, call, free_names, name, unparse

_ONE = Node("number", "1")
_ENDS = ("=", "<", ">", "<=", ">=", "!=", ",", r"\to", r"\approx")


def large_operator(cursor: Cursor) -> Node | None:
    atom = cursor.next
    if atom is None or atom.text not in (r"\sum", r"\prod", r"\lim", r"\int"):
        return None
    cursor.take()
    if atom.text == r"\int":
        return _integral(cursor, atom)
    if atom.text == r"\lim":
        return _limit(cursor, atom)
    first, *others = split(atom.sub, "=")
    if len(others) == 1 and len(indices := split(first, ",")) > 1:  # one operator for each index
        nested = [replace(atom, sub=(*index, *atom.sub[len(first) :])) for index in indices]
        inner = cursor.inside((*nested, *cursor.row[cursor.at :]))
        node = cursor.factor(inner)
        cursor.at += inner.at - len(nested)
        return node
    index, low, high = _range(cursor, atom)
    begins = cursor.at
    body = cursor.onward(cursor.term, index)
    node = call("sum" if atom.text == r"\sum" else "product", body, name(index.key), low, high)
    if atom.text == r"\prod" and body.kind == "product" and cursor.at > begins + 1:
        _check_last_factor(cursor, node, index, atom)
    return _checked_reach(cursor, node, index, atom)


def _check_last_factor(cursor: Cursor, node: Node, index: WrittenForm, atom: Atom) -> None:
    """A factor after the last one with the index may stand outside, and in a product that matters."""
    body, last = node.children[0], cursor.row[cursor.at - 1]
    inside = max((at for at, factor in enumerate(body.children, 1) if _has(factor, index)), default=1)
    is_own_fraction = body.operators[-1] == "/" and any(
        index.stands_in(part) for part in last.parts if last.text == r"\frac"
    )
    if inside < len(body.children) and not is_own_fraction:
        shorter = replace(body, children=body.children[:inside], operators=body.operators[: inside - 1])
        outside = call("product", shorter if shorter.operators else body.children[0], *node.children[1:])
        other = replace(body, children=(outside, *body.children[inside:]), operators=body.operators[inside - 1 :])
        raise cursor.source.ambiguous(unparse(node), unparse(other), atom.start)


def _has(node: Node, variable: WrittenForm) -> bool:
    return variable.key in free_names(node)


def _range(cursor: Cursor, atom: Atom) -> tuple[WrittenForm, Node, Node]:
    """From k = 0 with an upper end; from k >= 0 or k > 0, to infinity; or from 0 <= k < n."""
    signs = tuple(each.text for each in atom.sub if each.is_plain("=", "<", "<=", ">", ">="))
    parts = split(atom.sub, *signs)
    if signs == ("=",) and atom.sup:
        return cursor.binding(parts[0]), cursor.read(parts[1]), cursor.read(atom.sup)
    if signs in ((">",), (">=",)) and not atom.sup:
        return cursor.binding(parts[0]), _stepped(cursor.read(parts[1]), "+", signs[0] == ">"), name("inf")
    if len(signs) == 2 and set(signs) <= {"<", "<="} and not atom.sup:
        low, high = cursor.read(parts[0]), cursor.read(parts[2])
        return cursor.binding(parts[1]), _stepped(low, "+", signs[0] == "<"), _stepped(high, "-", signs[1] == "<")
    raise cursor.source.error(rf"give the index both its ends, as in {atom.text}_{{k=0}}^{{\infty}}", atom.start)


def _stepped(end: Node, sign: str, strict: bool) -> Node:
    return Node("sum", children=(end, _ONE), operators=(sign,)) if strict else end


def _checked_reach(cursor: Cursor, node: Node, variable: WrittenForm, atom: Atom) -> Node:
    """An operator reaches to the next + or -. If a later term has its variable, it may be meant to reach that too."""
    if variable.key in cursor.vocabulary.values and cursor.sees("+", "-"):
        rest = split(cursor.row[cursor.at :], *_ENDS, "and", "or", r"\implies", r"\iff", r"\land", r"\lor")[0]
        if variable.key in free_names(cursor.read(rest)):
            sign = cursor.row[cursor.at].text
            raise cursor.source.ambiguous(
                f"{unparse(node)} {sign} ...", f"one {node.text} of all the terms", atom.start
            )
    return node


def _limit(cursor: Cursor, atom: Atom) -> Node:
    parts = split(atom.sub, r"\to", r"\downarrow", r"\searrow")
    if len(parts) != 2 or not parts[1] or atom.sup:
        raise cursor.source.error(r"write a limit as \lim_{x \to a}", atom.start)
    variable, end = cursor.binding(parts[0]), parts[1]
    if spelled(end[-1].sup) == "-":
        raise cursor.source.error("a limit is taken from above; for one from below, change the variable", atom.start)
    if spelled(end[-1].sup) == "+":
        end = (*end[:-1], replace(end[-1], sup=()))
    node = call("limit", cursor.onward(cursor.term, variable), name(variable.key), cursor.read(end))
    return _checked_reach(cursor, node, variable, atom)


def _is_differential(row: Row, at: int) -> bool:
    is_letter = at + 1 < len(row) and row[at + 1].kind in ("symbol", "word") and row[at + 1].text[-1].isalpha()
    return row[at].is_plain("d") and is_letter and not row[at + 1].is_plain(r"\to", r"\int", r"\sum")


def _differentials(cursor: Cursor, row: Row) -> list[tuple[int, int | None]]:
    """The places of each d x: in the row, or there in the numerator of a fraction."""
    found: list[tuple[int, int | None]] = []
    for at, atom in enumerate(row):
        if _is_differential(row, at):
            found.append((at, None))
        elif atom.text == r"\frac" and not any(each.text in ("d", "+", "-") for each in atom.parts[1][:1]):
            top = atom.parts[0]
            if len(split(top, "+", "-")) == 1:
                found += [(at, inner) for inner in range(len(top)) if _is_differential(top, inner)]

    def is_upright(place: tuple[int, int | None]) -> bool:
        return (row[place[0]] if place[1] is None else row[place[0]].parts[0][place[1]]).upright

    return list(filter(is_upright, found)) or found if "d" in cursor.vocabulary.values else found


def _integral(cursor: Cursor, atom: Atom) -> Node:
    if not (atom.sub and atom.sup):
        raise cursor.source.error("give the integral both its ends", atom.start)
    row = split(cursor.row[cursor.at :], *_ENDS)[0]
    places, signs = _differentials(cursor, row), [at for at, each in enumerate(row) if each.text == r"\int"]
    if "d" in cursor.vocabulary.values and len(places) > len(signs) + 1:
        raise cursor.source.ambiguous("a differential", "a product with d", atom.start, r"write \mathrm{d}")
    # Those of inner integrals come first.
    own = next((x for count, x in enumerate(places) if count == sum(sign < x[0] for sign in signs)), None)
    if own is None:
        raise cursor.source.error("this integral has no differential, such as dx", atom.start)
    at, inner = own
    if inner is None:
        variable, before, after = cursor.binding(row[at + 1 : at + 2]), row[:at], at + 2
    else:
        top, bottom = row[at].parts
        rest = top[:inner] + top[inner + 2 :] or (Atom("number", "1"),)
        variable, after = cursor.binding(top[inner + 1 : inner + 2]), at + 1
        before = (*row[:at], replace(row[at], parts=(rest, bottom)))
    if any(each.kind == "number" for each in variable.pattern[0].sup):
        raise cursor.source.error("a differential cannot have a power", variable.pattern[0].start)
    # Unless the differential closes the integrand, the integrand reaches to the next + or -.
    is_closed = before and inner is None
    onward = () if is_closed else split(row[after:], "+", "-", "and", "or", r"\implies", r"\iff")[0]
    cursor.at += after + len(onward)
    body = cursor.read(before + onward, variable) if before + onward else _ONE
    node = call("integral", body, name(variable.key), cursor.read(atom.sub), cursor.read(atom.sup))
    return node if is_closed else _checked_reach(cursor, node, variable, atom)


def derivative(cursor: Cursor) -> Node | None:
    r"""\frac{d f}{d x}, \frac{\partial^2}{\partial x \partial y} f or \partial_x f."""
    atom = cursor.next
    body: Row
    if atom is not None and atom.text == r"\partial" and atom.sub:
        is_list = not atom.sup and len(atom.sub) > 1
        steps, body = [((each,), ()) for each in atom.sub] if is_list else [(atom.sub, atom.sup)], ()
    elif atom is not None and atom.text == r"\frac" and (steps := _denominator(cursor, atom)):
        body = atom.parts[0][1:]
    else:
        return None
    cursor.take()
    if body:
        node = cursor.read(body)
    else:
        node = cursor.onward(cursor.factor)
        if cursor.next is not None and not cursor.sees(*_ENDS, "+", "-", "and", "or") and cursor.next.text != "|":
            first = f"the derivative of {unparse(node)} alone"
            raise cursor.source.ambiguous(first, "that of the whole product", cursor.position)
    _check_point(cursor, node, [variable for variable, _ in steps], atom)
    for variable, order in steps:
        if spelled(variable) == "t" and "t" not in cursor.vocabulary.values and node.text == "P" and not order:
            node = replace(node, text="ddt")
        else:
            node = call("diff", node, cursor.read(variable), *([cursor.read(order)] if order else []))
    return node


def _check_point(cursor: Cursor, node: Node, variables: list[Row], atom: Atom) -> None:
    """As it stands, the derivative of G(1) by z is 0. Authors mean G'(1)."""
    vocabulary = cursor.vocabulary
    if node.kind != "call" or node.text not in ("G", *vocabulary.defined):
        return
    hidden = vocabulary.implicit if node.text in vocabulary.defined else frozenset()
    for letter in (cursor.binding(row).key for row in variables if not vocabulary.is_time(row)):
        if letter not in {*vocabulary.parameters, *hidden, *free_names(node)}:
            advice = r"write a prime, or a bar as in \left. \partial_z G(z) \right|_{z=1}"
            first, second = f"the derivative by {letter} at that point", f"that of the constant {unparse(node)}"
            raise cursor.source.ambiguous(first, second, atom.start, advice)


def slashed_derivative(cursor: Cursor) -> Node | None:
    r"""df/dx or \partial^2 f/\partial x \partial y, which is read as that fraction."""
    row, at = cursor.row, cursor.at
    if cursor.next is None or (sign := row[at]).text not in ("d", r"\partial") or sign.sub:
        return None
    top = split(row[at:], *_ENDS, "+", "-", "*", "/")[0]
    end = begins = at + len(top) + 1
    while end + 1 < len(row) and row[end].is_plain(sign.text) and row[end + 1].text[-1].isalpha():
        end += 2
    if end == begins or not row[begins - 1].is_plain("/"):
        return None
    fraction = Atom("macro", r"\frac", (top, row[begins:end]), start=sign.start)
    if not _denominator(cursor, fraction):
        return None
    cursor.row = (*row[:at], fraction, *row[end:])
    return derivative(cursor)


def _denominator(cursor: Cursor, fraction: Atom) -> list[tuple[Row, Row]]:
    """The variables with their orders, if the fraction is a derivative."""
    top, bottom = fraction.parts
    if not top or top[0].text not in ("d", r"\partial") or top[0].sub or len(bottom) % 2 or not bottom:
        return []
    if not all(each.is_plain(top[0].text) for each in bottom[::2]) or any(x.kind == "number" for x in bottom[1::2]):
        return []
    if top[0].text == "d" and "d" in cursor.vocabulary.values and not top[0].upright:
        advice = r"write \mathrm{d} for the first, and \cdot for the second"
        raise cursor.source.ambiguous("a derivative", "a fraction in the declared d", fraction.start, advice)
    steps: list[tuple[Row, Row]] = [((replace(each, sup=()),), each.sup) for each in bottom[1::2]]
    orders = [spelled(order) or "1" for _, order in steps]
    total = str(sum(map(int, orders))) if all(order.isdecimal() for order in orders) else "+".join(orders)
    if total != (spelled(top[0].sup) or "1") or fraction.sub or fraction.sup:
        raise cursor.source.error(
            "the orders above and below this derivative differ, or it has a script", fraction.start
        )
    return steps


def dotted(cursor: Cursor) -> Node | None:
    """A dot on G or on a mean, for the derivative by the claim's time."""
    atom, time = cursor.next, cursor.vocabulary.time
    if atom is None or atom.text != r"\dot" or atom.sup or time is None or time not in cursor.vocabulary.variables:
        return None
    (inside,) = atom.parts
    if len(inside) != 1 or inside[0].text not in ("G", r"\langle") or inside[0].sup or (inside[0].sub and atom.sub):
        return None
    cursor.row = (
        *cursor.row[: cursor.at],
        replace(inside[0], sub=inside[0].sub or atom.sub),
        *cursor.row[cursor.at + 1 :],
    )
    node = cursor.factor(cursor)
    if node.kind != "call" or node.text == "factorial":
        raise cursor.source.error(r"write this derivative with \partial", atom.start)
    return call("diff", node, name(time))


def evaluated_at(cursor: Cursor, node: Node, is_first_term: bool) -> Node:
    """A bar with x = value below it."""
    bar = cursor.take()
    valued = at_values(cursor, node, bar)
    terms = [] if is_first_term else split(split(cursor.row[: cursor.at], *_ENDS)[-1], "+", "-")[:-1]
    variables = [cursor.binding(row) for setting in split(bar.sub, ",") for row in split(setting, "=")[:-1]]
    if any(_has(cursor.read(term), variable) for term in terms if term for variable in variables):
        raise cursor.source.ambiguous("the last term at that value", "the whole sum", bar.start, r"add \left.")
    return valued


def at_values(cursor: Cursor, node: Node, mark: Atom) -> Node:
    """Those that stand below a bar or a bracket."""
    settings = [split(setting, "=") for setting in split(mark.sub, ",")]
    if mark.sup or any(len(setting) < 2 for setting in settings):
        raise cursor.source.error("write the value at a bar as in |_{z=1}", mark.start)
    for *variables, point in settings:
        for variable in map(cursor.binding, variables):
            node = call("subs", node, name(variable.key), cursor.read(point))
    return node
