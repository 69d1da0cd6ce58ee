"""What the search did, as steps that a reader can follow: the cases, the identities, and the common normal form."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import positive
from derive.algebra.rational import Ratio
from derive.language.functions import tree_size
from derive.language.steps import Step
from derive.proving.case import DEAD_ENDS, OpenFloor, RingFull, Split
from derive.proving.formulas import Writer
from derive.proving.normal import Reader
from derive.proving.rewriting import resolved
from derive.proving.signs import signs

MOST_CASES, _SAMPLE_OF_CASES = 8, 2  # of a proof with more, only a sample is printed
LONGEST_FORMULA = 400  # in nodes
_MOST_TERMS, _MOST_IDENTITIES = 120, 10
_UNWRITTEN = (*DEAD_ENDS, Split, OpenFloor, RingFull, TimeoutError)
_REWRITTEN = (sp.Function, sp.Sum, sp.Product, sp.Integral, sp.Derivative, sp.Limit)


@dataclass(frozen=True)
class Leaf:
    """A goal that holds in one case."""

    goal: sp.Basic
    reader: Reader


def is_short(*formulas: sp.Basic) -> bool:
    return tree_size(sp.Tuple(*formulas), {}) <= LONGEST_FORMULA


def _terms(value: Ratio) -> int:
    return len(value.numerator) + len(value.denominator)


def explained(
    leaves: Sequence[Leaf], names: Mapping[sp.Symbol, Ratio], rules: Sequence[str], deadline: float
) -> Iterator[Step]:
    if rules:
        yield Step(f"The proof uses {'; '.join(rules)}.")
    several, shown = len({leaf.goal for leaf in leaves}) > 1, set()
    others = len(leaves)
    for leaf in leaves[: MOST_CASES if len(leaves) <= MOST_CASES else _SAMPLE_OF_CASES]:
        leaf.reader.case.deadline = deadline
        try:
            writer = Writer(leaf.reader.case, names)
            if several and leaf.goal not in shown and is_short(leaf.goal):
                yield Step("One part to show is", equations=((leaf.goal,),))
            if conditions := tuple(dict.fromkeys(_conditions(leaf, names, writer))):
                yield Step("Take the case {}.", (sp.And(*conditions),))
            if leaf.goal not in shown and (identities := tuple(_identities(leaf.reader, writer))):
                yield Step("These identities are put in:", equations=identities[:_MOST_IDENTITIES])
            shown.add(leaf.goal)
            yield _conclusion(leaf, writer)
        except _UNWRITTEN:
            break
        others -= 1
    if others:
        yield Step(f"Not printed: the algebra of {others} {'case' if others == 1 else 'cases'} out of {len(leaves)}.")


def _conditions(leaf: Leaf, names: Mapping[sp.Symbol, Ratio], writer: Writer) -> Iterator[sp.Basic]:
    case = leaf.reader.case
    fixed = {symbol: now for symbol, value in names.items() if (now := resolved(case, value)).constant is not None}
    yield from (sp.Eq(symbol, writer.formula(value), evaluate=False) for symbol, value in fixed.items())
    for polynomial in case.splits:
        if len(sign := signs(case, resolved(case, polynomial))) == 1:
            formula = writer.formula(polynomial)
            condition = positive(formula * min(sign)) if min(sign) else sp.Eq(sp.numer(formula), 0)
            if condition.is_Relational and not condition.free_symbols <= fixed.keys():
                yield condition


def _identities(reader: Reader, writer: Writer) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    for expression, value in reader.known.items():
        if isinstance(expression, _REWRITTEN) and not isinstance(expression, sp.exp) and _terms(value) <= _MOST_TERMS:
            with suppress(*DEAD_ENDS):
                formula = writer.formula(value)
                itself = reader.case.as_atom(value) and type(formula) is type(expression)
                if not itself and formula != expression and is_short(expression, formula):
                    yield expression, formula


def _conclusion(leaf: Leaf, writer: Writer) -> Step:
    goal, reader = leaf.goal, leaf.reader
    if not goal.is_Relational:
        return Step("Each comparison that settles the statement has one truth value throughout, and the whole is true.")
    left, right = (reader.extended(side) for side in goal.args)
    if not (isinstance(left, Ratio) and isinstance(right, Ratio)):
        return Step("One side is infinite, which settles the comparison.")
    equal = reader.case.equal(left, right)
    value = left if equal else reader.case.reduced(left - right)
    if equal:
        words = "Over a common denominator the difference of the two sides is 0, for each comes to"
    else:
        words = "The left side less the right has the sign that is claimed, factor by factor. It comes to"
    with suppress(*DEAD_ENDS):
        if _terms(value) <= _MOST_TERMS and is_short(formula := writer.formula(value)):
            return Step(words, equations=((formula,),))
    return Step(
        f"{words} a quotient of polynomials, with {_terms(value):,} terms, in the variables and functions above."
    )
