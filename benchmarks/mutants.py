"""False variants and true rewritings of an equality. They share nothing with the audit's search for a repair."""

from dataclasses import replace
from decimal import Decimal

from derive.language.syntax import Node, parse_formula, unparse

SINGLE_EDITS = ("sign", "index", "swapped symbol", "factor", "1 - x")
HIDDEN_ERRORS = ("added 1e-40", "only at n > 30", "only where one rate exceeds another")
LAST_DIGIT = "last printed digit"
BINDERS = ("sum", "product", "integral", "diff", "limit")


def text(node):
    return f"({unparse(node)})"


def variants(node, change):
    """The formula with `change` applied at one place."""
    yield from change(node)
    for place, child in enumerate(node.children):
        if not (node.kind == "call" and node.text in BINDERS and place == 1):
            for new in variants(child, change):
                yield replace(node, children=(*node.children[:place], new, *node.children[place + 1 :]))


def single_edits(side, symbols, integers):
    def sign(node):
        for place, old in enumerate(node.operators if node.kind == "sum" else ()):
            yield replace(node, operators=(*node.operators[:place], "+-"[old == "+"], *node.operators[place + 1 :]))
        if node.kind == "minus":
            yield node.children[0]

    def index(node):
        if node.kind == "name" and node.text in integers:
            yield from (parse_formula(f"{node.text} {step}") for step in ("+ 1", "- 1"))
        if node.kind == "number" and node.text.isdigit():
            yield Node("number", str(int(node.text) + 1))

    def swapped(node):
        if node.kind == "name" and node.text in symbols:
            yield from (Node("name", other) for other in symbols if other != node.text)

    def factor(node):
        if node.kind == "product":
            yield parse_formula(f"2*{unparse(node)}")
            if node.operators[0] == "*" and len(node.children) > 2:
                yield replace(node, children=node.children[1:], operators=node.operators[1:])

    def complement(node):
        if node.kind == "name" and node.text in symbols:
            yield parse_formula(f"1 - {node.text}")

    changes = (sign, index, swapped, factor, complement)
    return {kind: list(variants(side, change)) for kind, change in zip(SINGLE_EDITS, changes, strict=True)}


def hidden_errors(side, rates, integers):
    plain = text(side)
    late = [f"{plain} + if({n} > 30, 1/10^12, 0)" for n in integers]
    late += [f"{plain} + max(0, {n} - 30)/10^6" for n in integers]
    ordered = [(a, b) for a in rates for b in rates if a != b]
    uneven = [f"{plain} + if({a} > 20*{b}, 1/1000, 0)" for a, b in ordered]
    uneven += [f"{plain} + (abs({b} - {a}) - ({b} - {a}))/10^9" for a, b in ordered]
    forms = ([f"{plain} + 1e-40"], late, uneven)
    return {kind: list(map(parse_formula, texts)) for kind, texts in zip(HIDDEN_ERRORS, forms, strict=True)}


def last_digit(printed):
    """A rounded number, two units up in its last place, for one unit may give the other rounding of a tie."""
    number = Decimal(unparse(printed))
    return number + Decimal(2).scaleb(number.as_tuple().exponent)


def everywhere(node, change):
    node = replace(node, children=tuple(everywhere(child, change) for child in node.children))
    changed = change(node)
    return node if changed is None else parse_formula(changed)


def _by_template(templates):
    def change(node):
        if node.kind == "call" and node.text in templates:
            return templates[node.text].format(*map(text, node.children))
        return None

    return change


def _exponential(node):
    if node.kind == "^" and node.children[1].kind != "number" and "-" not in unparse(node.children[0]):
        return "exp({1}*log({0}))".format(*map(text, node.children))
    return None


def _reversed(node):
    if node.kind not in ("sum", "product"):
        return None
    first, start = ("+", "0") if node.kind == "sum" else ("*", "1")
    steps = zip((first, *node.operators), node.children, strict=True)
    return start + "".join(f" {sign} {text(child)}" for sign, child in reversed(list(steps)))


def _distributed(node):
    for place, child in enumerate(node.children if node.kind == "product" else ()):
        if child.kind == "sum" and ("*", *node.operators)[place] == "*":
            terms = (
                f"{sign} {text(replace(node, children=(*node.children[:place], term, *node.children[place + 1 :])))}"
                for sign, term in zip(("+", *child.operators), child.children, strict=True)
            )
            return " ".join(terms)
    return None


REWRITINGS = {
    "gamma functions": _by_template({"rf": "Gamma({0} + {1})/Gamma({0})", "factorial": "Gamma({0} + 1)"}),
    "binomial coefficients": _by_template({"rf": "binomial({0} + {1} - 1, {1})*factorial({1})"}),
    "Kummer or Euler": _by_template(
        {
            "hyp1f1": "exp({2})*hyp1f1({1} - {0}, {1}, -{2})",
            "hyp2f1": "(1 - {3})^({2} - {0} - {1})*hyp2f1({2} - {0}, {2} - {1}, {2}, {3})",
        }
    ),
    "contiguous or Pfaff": _by_template(
        {
            "hyp1f1": "hyp1f1({0} + 1, {1}, {2}) - {2}/{1}*hyp1f1({0} + 1, {1} + 1, {2})",
            "hyp2f1": "(1 - {3})^(-{0})*hyp2f1({0}, {2} - {1}, {2}, {3}/({3} - 1))",
        }
    ),
    "exponentials": _exponential,
    "terms reversed": _reversed,
    "multiplied out": _distributed,
}


def true_forms(left, right, rates):
    forms = {
        "as in the library": f"{unparse(left)} == {unparse(right)}",
        "difference": f"{text(right)} - {text(left)} == 0",
    }
    for rate in rates[:1]:
        forms["both sides scaled"] = f"{text(left)}*(1 + {rate})^2 == {text(right)}*(1 + 2*{rate} + {rate}^2)"
    for kind, change in REWRITINGS.items():
        if (changed := everywhere(right, change)) != right:
            forms[kind] = f"{unparse(left)} == {unparse(changed)}"
    return forms
