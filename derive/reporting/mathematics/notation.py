"""Syntax trees in LaTeX that pdflatex, GitHub, MathJax and the MathML converter all accept."""

import itertools
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

from derive.language.latex.symbols import distinct_symbols, symbol, upright
from derive.language.meaning import function_names
from derive.language.syntax import Node, unparse, walk
from derive.reporting.document import Math
from derive.reporting.mathematics.trees import ONE

LONGEST_RUN = 5
_BINDING = {
    kind: strength
    for strength, kind in enumerate(("iff", "implies", "or", "and", "not", "chain", "sum", "minus", "product", "^"))
}
_TIGHTEST = len(_BINDING)
OPERATORS = {
    "==": "=",
    "!=": r"\neq",
    "<=": r"\leq",
    ">=": r"\geq",
    "and": r"\;\text{ and }\;",
    "or": r"\;\text{ or }\;",
    "implies": r"\;\Longrightarrow\;",
    "iff": r"\;\Longleftrightarrow\;",
}
_CONSTANTS = {"inf": r"\infty", "pi": r"\pi"}
# By name and number of arguments. "state" marks the form whose only argument is a state.
_CALLS = {
    "P/state": "P_{#1}",
    "P/2": "P_{#1}(#2)",
    "G/2": "G_{#1}(#2)",
    "ddt/1": r"\dot{P}(#1)",
    "ddt/2": r"\dot{P}_{#1}(#2)",
    "sqrt/1": r"\sqrt{#1}",
    "abs/1": r"\left\lvert #1 \right\rvert",
    "floor/1": r"\left\lfloor #1 \right\rfloor",
    "binomial/2": r"\binom{#1}{#2}",
    "expectation/1": r"\langle #1 \rangle",
}
_FUNCTIONS = {name: f"\\{name}" for name in ("exp", "log", "min", "max", "sin", "cos", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {"gammainc": r"\Gamma", "Beta": r"\mathrm{B}", "hyperu": "U"}
_SIGNS = {"rf", "factorial", "Gamma", "gammainc", "Beta", "subs", "besseli", "besselj", "besselk", "hyperu"}
_WORDS = function_names() - {key.partition("/")[0] for key in _CALLS} - _SIGNS  # the calls that are spelled out
_LARGE_OPERATORS = ("sum", "product", "limit", "integral")


def is_loose(child: Node, parent: Node) -> bool:
    return _BINDING.get(child.kind, _TIGHTEST) <= _BINDING[parent.kind]


def open_operators(node: Node) -> set[str]:
    """The sums, limits and the like at the node's right end, which would seem to reach over what follows."""
    if node.kind == "call" and node.text in _LARGE_OPERATORS:
        return {node.text} | open_operators(node.children[0])
    if node.kind == "minus" or (node.kind == "product" and node.operators[-1] == "*"):
        return open_operators(node.children[-1])
    return set()


def in_brackets(latex: str) -> str:
    tall = re.search(r"\\(frac|sum|prod|int|begin|binom|lim)", latex)
    return rf"\left({latex}\right)" if tall else f"({latex})"


def _elided(parts: list[str], dots: str) -> list[str]:
    """A long run of parts that differ only in a subscript, which counts upwards, is shown by its ends."""

    def pattern(entry: tuple[int, str]) -> str:
        position, part = entry
        return re.sub(r"_\{(\d+)\}", lambda number: f"_{int(number[1]) - position}", part, count=1)

    runs = ([part for _, part in run] for _, run in itertools.groupby(enumerate(parts), key=pattern))
    return [part for run in runs for part in ([*run[:2], dots, run[-1]] if len(set(run)) > LONGEST_RUN else run)]


def width_of(node: Node) -> int:
    if node.kind == "product" and "/" in node.operators:
        sides = [0, 0]
        for sign, factor in zip(("*", *node.operators), node.children, strict=True):
            sides[sign == "/"] += width_of(factor) + (factor.kind == "sum")
        last = node.children[-1]
        return max(sides) + (width_of(last) // 2 if last.kind == "call" and node.operators[-1] == "*" else 0)
    own = {"name": min(len(node.text), 3), "number": len(node.text), "call": 3}.get(node.kind, 0)
    own += len(node.text) - 2 if node.kind == "call" and node.text in _WORDS else 0
    gaps = 0 if node.kind in ("product", "^", "call") else 2 * max(len(node.children) - 1, 0)
    return own + gaps + sum(map(width_of, node.children))


@dataclass(frozen=True)
class Notation:
    """`forms` has LaTeX for names, and for calls such as "P/2", where #1, #2, ... stand for the arguments."""

    forms: Mapping[str, str] = field(default_factory=dict)
    in_time: Mapping[str, str] = field(default_factory=dict)  # the forms that differ in a formula with ddt(...)
    states: frozenset[str] = frozenset()
    declared: frozenset[str] = frozenset()  # names that hide the language's constants
    functions: frozenset[str] = frozenset()  # the author's, which hide the language's

    def declaring(self, names: Set[str], states: Iterable[str], functions: Iterable[str] = ()) -> "Notation":
        """For a model or a claim with these names."""
        forms = {**distinct_symbols(names), **self.forms}
        return Notation(forms, self.in_time, frozenset(states), frozenset(names), frozenset(functions))

    def math(self, node: Node) -> Math:
        return Math(unparse(node), self.suited_to(node).latex(node))

    def suited_to(self, node: Node) -> "Notation":
        changing = self.in_time and any(part.kind == "call" and part.text == "ddt" for part in walk(node))
        return replace(self, forms={**self.forms, **self.in_time}) if changing else self

    def latex(self, node: Node) -> str:
        match node.kind:
            case "number":
                digits, _, exponent = node.text.lower().partition("e")
                return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits
            case "name":
                constant = node.text not in self.declared and _CONSTANTS.get(node.text)
                return self.forms.get(node.text) or constant or symbol(node.text)
            case "call":
                return self._call(node)
            case "list":
                return ", ".join(_elided(list(map(self.latex, node.children)), r"\ldots")) or "-"
            case "product":
                return self.product(node)
            case "^":
                return self._power(*node.children)
            case "minus" | "not":
                return ("-" if node.kind == "minus" else r"\text{not }") + self.operand(node.children[0], node, True)
        first, *others = self.operands(node)
        signs = node.operators or (node.kind,) * len(others)
        return first + "".join(
            f" {OPERATORS.get(sign, sign)} {other}" for sign, other in zip(signs, others, strict=True)
        )

    def operands(self, node: Node) -> list[str]:
        operands = []
        for position, child in enumerate(node.children, 1):
            is_term = node.kind == "sum"
            if is_term and position < len(node.children) and "limit" in open_operators(child):
                operands.append(in_brackets(self.latex(child)))
            else:
                operands.append(self.operand(child, node, is_term and position > 1))
        return operands

    def operand(self, child: Node, parent: Node, after_sign: bool = False) -> str:
        latex = self.latex(child)
        return in_brackets(latex) if is_loose(child, parent) or (after_sign and latex[0] == "-") else latex

    def product(self, node: Node) -> str:
        """Each run of factors that is followed by a run of divisors is one fraction."""
        first, *others = node.children
        sign, first = ("-", first.children[0]) if first.kind == "minus" else ("", first)
        signed = zip(("*", *node.operators), (first, *others), strict=True)
        runs = [[factor for _, factor in run] for _, run in itertools.groupby(signed, key=lambda entry: entry[0])]
        parts = [
            rf"\frac{{{self._factors(numerator, alone=True)}}}{{{self._factors(denominator, alone=True)}}}"
            if denominator
            else self._factors(numerator, alone=False)
            for numerator, denominator in itertools.zip_longest(runs[::2], runs[1::2])
        ]
        return sign + self._side_by_side(parts)

    def _factors(self, factors: list[Node], alone: bool) -> str:
        if alone and len(factors) == 1:
            return self.latex(factors[0])
        parts = []
        for position, factor in enumerate(factors, 1):
            latex = self.latex(factor)
            open_ended = (open_operators(factor) or latex.endswith("{cases}")) and position < len(factors)
            loose = _BINDING.get(factor.kind, _TIGHTEST) < _BINDING["product"] or latex[0] == "-"
            parts.append(in_brackets(latex) if loose or open_ended else latex)
        return self._side_by_side(_elided(parts, r"\cdots"))

    @staticmethod
    def _side_by_side(parts: list[str]) -> str:
        joined = parts[0]
        for before, part in itertools.pairwise(parts):
            # Without a dot, these would read as one number, one mixed fraction or one word.
            dotted = part[0] in "0123456789."
            dotted |= part.startswith(r"\frac") and (before[-1].isdigit() or before.startswith(r"\frac"))
            dotted |= all(re.fullmatch(r"\\mathrm\{[^{}]*\}", word) for word in (before, part))
            spaced = re.search(r"\\mathrm|\\text|\(|F_", before + part)
            joined += (r" \cdot " if dotted else r" \, " if spaced else " ") + part
        return joined

    def _power(self, base: Node, exponent: Node) -> str:
        latex = self.latex(base)
        simple = base.kind in ("name", "number") and not re.search(r"[\^']", latex)
        simple |= base.kind == "call" and latex.startswith(upright("mean") + "(")
        return f"{latex if simple else in_brackets(latex)}^{{{self._small(exponent)}}}"

    def _small(self, node: Node) -> str:
        """A plain ratio is easier to read on one line where the type is small."""
        if node.kind == "product" and node.operators.count("/") == 1 and node.operators[-1] == "/":
            *numerator, denominator = node.children
            if denominator.kind in ("name", "number"):
                top = self.product(Node("product", children=tuple(numerator), operators=node.operators[:-1]))
                return f"{top}/{self.latex(denominator)}"
        return self.latex(node)

    def _call(self, node: Node) -> str:
        function, arguments = node.text, node.children
        shown = [self.latex(argument) for argument in arguments]
        of_state = len(arguments) == 1 and arguments[0].kind == "name" and arguments[0].text in self.states
        key = f"{function}/{'state' if of_state else len(arguments)}"
        ours = function not in self.functions
        if function in ("P", "G", "ddt") and ours and len(arguments) > 1 and key not in self.forms:
            # With several species, all arguments after the state are counts.
            named = 1 if arguments[0].kind == "name" and arguments[0].text in self.states else 0
            key, shown = f"{function}/{1 + named}", [*shown[:named], ", ".join(shown[named:])]
        if form := self.forms.get(key) or (ours and _CALLS.get(key)):
            return re.sub(r"#(\d)", lambda slot: shown[int(slot[1]) - 1], form)
        if ours and (special := self._special(function, arguments, shown)):
            return special
        head = (ours and _FUNCTIONS.get(function)) or self.forms.get(function) or symbol(function)
        return head + in_brackets(", ".join(shown))

    def _special(self, function: str, arguments: tuple[Node, ...], shown: list[str]) -> str | None:
        match function, arguments:
            case "exp", (power,) if width_of(power) <= 10 and "e" not in self.declared:
                return f"e^{{{self._small(power)}}}"
            case "factorial", (count,):
                return (shown[0] if count.kind in ("name", "number") else in_brackets(shown[0])) + "!"
            case "besseli" | "besselj" | "besselk", _:
                head = f"{function[-1].upper()}_{{{shown[0]}}}"
                return None if head in self.forms.values() else head + in_brackets(shown[1])
            case "rf", (_, _):
                return f"{in_brackets(shown[0])}_{{{shown[1]}}}"
            case "hyp1f1" | "hyp2f1", (*upper, lower, argument):
                lists = Node("list", children=tuple(upper)), Node("list", children=(lower,))
                return self._special("hyper", (*lists, argument), [])
            case "hyper", (upper_list, lower_list, _):
                sizes = f"{{}}_{{{len(upper_list.children)}}}F_{{{len(lower_list.children)}}}"
                return sizes + in_brackets(r";\, ".join(f"{{{self.latex(argument)}}}" for argument in arguments))
            case "sum" | "product", (body, *_):
                sign = r"\sum" if function == "sum" else r"\prod"
                several = function == "product" and body.kind == "product" and body.operators[-1] == "*"
                factors = in_brackets(shown[0]) if several else self._body(body)
                return f"{sign}_{{{shown[1]} = {shown[2]}}}^{{{shown[3]}}} {factors}"
            case "integral", (body, *_):
                return rf"\int_{{{shown[2]}}}^{{{shown[3]}}} {self._body(body)} \, \mathrm{{d}}{shown[1]}"
            case "subs", (body, variable, _):
                at_variable = f"({shown[1]})"
                # F'(x) at 1 is F'(1).
                if body.text == "diff" and shown[0].endswith(f"}}{at_variable}") and body.children[1] == variable:
                    return shown[0].removesuffix(at_variable) + in_brackets(shown[2])
                return rf"\left. {shown[0]} \right|_{{{shown[1]} = {shown[2]}}}"
            case "limit", (body, _, _):
                return rf"\lim_{{{shown[1]} \to {shown[2]}}} {self._body(body)}"
            case "diff", (body, variable, *order):
                return self._derivative(body, variable, order[0] if order else ONE)
            case "if", (test, Node("number", "1"), Node("number", "0")) if test.operators == ("==",):
                return rf"\delta_{{{', '.join(map(self.latex, test.children))}}}"
            case "if", _:
                return self._cases(arguments)
            case "rate", (_, _, _, _):
                return upright("rate") + in_brackets(rf"{shown[0]}, {shown[1]} \to {shown[2]}, {shown[3]}")
        return None

    def _body(self, body: Node) -> str:
        return self._factors([body], alone=False)

    def _derivative(self, body: Node, variable: Node, order: Node) -> str:
        inside, letter = self.latex(body), self.latex(variable)
        arguments = [child for child in body.children if child.kind != "name" or child.text not in self.states]
        takes_prime = body.kind == "call" and (body.text in ("P", "G") or body.text in self.functions)
        if takes_prime and arguments == [variable] and inside.endswith(f"({letter})") and "^" not in inside:
            primes = r"\prime" * int(order.text) if order.text in ("1", "2", "3") else f"({self.latex(order)})"
            return f"{inside.removesuffix(f'({letter})')}^{{{primes}}}({letter})"
        power = "" if order == ONE else f"^{{{self.latex(order)}}}"
        return rf"\frac{{\partial{power} {self._body(body)}}}{{\partial {letter}{power}}}"

    def _cases(self, arguments: tuple[Node, ...]) -> str:
        rows = []
        while True:
            test, value, other = arguments
            rows.append(rf"{self.latex(value)} & \text{{if }} {self.latex(test)}")
            if other.kind != "call" or other.text != "if":
                rows.append(rf"{self.latex(other)} & \text{{otherwise}}")
                return r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"
            arguments = other.children
