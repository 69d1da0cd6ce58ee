"""The cases environment, as nested if(condition, a, b)."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from derive.language.latex.cursor import Cursor
from derive.language.latex.layout import Atom, Row, spelled, split
from derive.language.syntax import COMPARISONS, Node, call

CONDITION_WORDS = ("if", "for", "when", "where", "with", "for all", r"\forall")
OTHERWISE = ("otherwise", "else", "elsewhere")


def rows_of(environment: Atom) -> list[Row]:
    return [row for row in split(environment.parts[0], r"\\") if row]


def without_punctuation(row: Row) -> Row:
    while row and row[-1].is_plain(",", ".", ";"):
        row = row[:-1]
    return row


def with_range(cursor: Cursor, row: Row) -> Row:
    """For an integer, a closing n = 1, 2, ... is n >= 1, and n = 1, 2, ..., N is 1 <= n <= N."""
    if row and row[-1].text == "(" and row[-1] == row[-1].bare:
        return (*row[:-1], replace(row[-1], parts=(with_range(cursor, row[-1].parts[0]),)))
    at = max((at for at, atom in enumerate(row) if atom.is_plain("=")), default=0)
    items = split(row[at + 1 :], ",")
    listed = [spelled(item) for item in items]
    if not at or r"\dots " not in listed[-2:]:
        return row
    dots = listed.index(r"\dots ")
    is_counting = listed[0].isdecimal() and listed[:dots] == [str(int(listed[0]) + i) for i in range(dots)]
    if not is_counting or items[dots + 2 :] or cursor.read(row[at - 1 : at]).text not in cursor.vocabulary.integers:
        return row
    at_least, at_most = (Atom("symbol", sign, start=row[at].start) for sign in (">=", "<="))
    if not items[dots + 1 :]:
        return (*row[:at], at_least, *items[0])
    return (
        *row[: at - 1],
        replace(items[0][0], gap=row[at - 1].gap),
        at_most,
        replace(row[at - 1], gap=0),
        at_most,
        *items[-1],
    )


def cases(cursor: Cursor, environment: Atom) -> Node:
    branches: list[tuple[Node | None, Node]] = []
    for row in rows_of(environment):
        columns = [column for column in map(without_punctuation, split(row, "&")) if column]
        if len(columns) == 1 and (
            words := [at for at, x in enumerate(columns[0]) if x.is_plain(*CONDITION_WORDS, *OTHERWISE)]
        ):
            columns = [without_punctuation(columns[0][: words[0]]), columns[0][words[0] :]]
        if len(columns) == 3 and len(columns[1]) == 1 and columns[1][0].is_plain(*CONDITION_WORDS):
            del columns[1]
        if len(columns) != 2 or (branches and branches[-1][0] is None):
            raise cursor.source.error("write each case as value & condition, and 'otherwise' last", row[0].start)
        value, test = columns
        test = test[1:] if test[0].is_plain(*CONDITION_WORDS) else test
        is_rest = len(test) == 1 and test[0].is_plain(*OTHERWISE)
        branches.append((None if is_rest else cursor.read(with_range(cursor, test)), cursor.read(value)))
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
    tests = [_without_floor(cursor, test) for test in tests]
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


def _is_declared(cursor: Cursor, side: Node) -> bool:
    """Whether it is a name that is never negative."""
    names = cursor.vocabulary.variables | cursor.vocabulary.parameters
    return side.kind == "name" and side.text in names - {form.key for form in cursor.bound}


def _without_floor(cursor: Cursor, test: Node) -> Node:
    """0 <= t < T is t < T."""
    is_floor = test.operators[1:] and (test.children[0].text, test.operators[0]) == ("0", "<=")
    if is_floor and _is_declared(cursor, test.children[1]):
        return replace(test, children=test.children[1:], operators=test.operators[1:])
    return test


def _samples(cursor: Cursor, side: Node, edges: list[Fraction]) -> list[Fraction]:
    """A value at each edge and in each gap, of those that the side can take."""
    is_declared = _is_declared(cursor, side)
    if is_declared and side.text in cursor.vocabulary.integers:
        return [x for edge in (Fraction(0), *edges) for step in (-1, 0, 1) if (x := Fraction(int(edge) + step)) >= 0]
    points = [edges[0] - 1, edges[0] / 2, *edges, *((low + high) / 2 for low, high in pairwise(edges)), edges[-1] + 1]
    return [x for x in points if x > 0 or x in edges or not is_declared]


def _holds(test: Node, point: dict[Node, Fraction]) -> bool:
    pairs = zip(pairwise(test.children), test.operators, strict=True)
    return all(COMPARISONS[sign](point[left], point[right]) for (left, right), sign in pairs)
