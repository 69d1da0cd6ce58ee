"""The cases environment, as nested if(condition, a, b)."""

import operator
from fractions import Fraction
from itertools import pairwise

from derive.language.latex.cursor import Cursor
from derive.language.latex.layout import Atom, Row, split
from derive.language.syntax import Node, call, walk

CONDITION_WORDS = ("if", "for", "when", "where", "for all", r"\forall")
_OTHERWISE = ("otherwise", "else", "elsewhere")
_ORDERS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def rows_of(environment: Atom) -> list[Row]:
    return [row for row in split(environment.parts[0], r"\\") if row]


def without_punctuation(row: Row) -> Row:
    while row and row[-1].is_plain(",", ".", ";"):
        row = row[:-1]
    return row


def cases(cursor: Cursor, environment: Atom) -> Node:
    branches: list[tuple[Node | None, Node]] = []
    for row in rows_of(environment):
        columns = [column for column in map(without_punctuation, split(row, "&")) if column]
        if len(columns) == 3 and len(columns[1]) == 1 and columns[1][0].is_plain(*CONDITION_WORDS):
            del columns[1]
        if len(columns) != 2 or (branches and branches[-1][0] is None):
            raise cursor.source.error("write each case as value & condition, and 'otherwise' last", row[0].start)
        value, test = columns
        test = test[1:] if test[0].is_plain(*CONDITION_WORDS) else test
        is_rest = len(test) == 1 and test[0].is_plain(*_OTHERWISE)
        branches.append((None if is_rest else cursor.read(test), cursor.read(value)))
    tests = [test for test, _ in branches if test is not None]
    if not tests or (len(tests) == len(branches) and not _are_a_partition(cursor, tests)):
        message = r"these cases are not seen to cover every value once; write \text{otherwise} for the last"
        raise cursor.source.error(message, environment.start)
    node = branches[-1][1]
    for condition, (_, branch) in reversed(list(zip(tests, branches[:-1], strict=False))):
        node = call("if", condition, branch, node)
    return node


def _are_a_partition(cursor: Cursor, tests: list[Node]) -> bool:
    """Whether just one holds wherever one formula is, against numbers or against one other formula."""
    if any(test.kind != "chain" for test in tests):
        return False
    sides = list(dict.fromkeys(side for test in tests for side in test.children))
    numbers = {side: Fraction(side.text) for side in sides if side.kind == "number"}
    unknown = [side for side in sides if side not in numbers]
    if len(unknown) == 2 and not numbers:
        points = [dict(zip(unknown, map(Fraction, (0, gap)), strict=True)) for gap in (-1, 0, 1)]
    elif len(unknown) == 1 and numbers:
        points = [{**numbers, unknown[0]: x} for x in _samples(cursor, unknown[0], sorted(numbers.values()))]
    else:
        return False
    return all(sum(_holds(test, point) for test in tests) == 1 for point in points)


def _samples(cursor: Cursor, side: Node, edges: list[Fraction]) -> list[Fraction]:
    """A value at each edge and in each gap, of those that the side can take."""
    vocabulary = cursor.vocabulary
    is_declared = side.kind == "name" and side.text in vocabulary.variables | vocabulary.parameters
    is_declared &= not any(form.key == part.text for form in cursor.bound for part in walk(side))
    if is_declared and side.text in vocabulary.integers:
        return [x for edge in (Fraction(0), *edges) for step in (-1, 0, 1) if (x := Fraction(int(edge) + step)) >= 0]
    points = [edges[0] - 1, edges[0] / 2, *edges, *((low + high) / 2 for low, high in pairwise(edges)), edges[-1] + 1]
    return [x for x in points if x > 0 or x in edges or not is_declared]


def _holds(test: Node, point: dict[Node, Fraction]) -> bool:
    pairs = zip(pairwise(test.children), test.operators, strict=True)
    return all(_ORDERS[sign](point[left], point[right]) for (left, right), sign in pairs)
