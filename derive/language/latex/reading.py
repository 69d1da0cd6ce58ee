"""A displayed formula as one statement: its lines, its lists and its side conditions."""

from dataclasses import replace

from derive.errors import InputError
from derive.language.latex.cases import CONDITION_WORDS, OTHERWISE, rows_of, with_range, without_punctuation
from derive.language.latex.cursor import Cursor
from derive.language.latex.expressions import ENDS_A_TERM, LIMITING, RELATIONS, factor, formula, term
from derive.language.latex.layout import Atom, Row, layout, split
from derive.language.latex.tokens import QUAD, Source
from derive.language.latex.vocabulary import Vocabulary
from derive.language.syntax import Node, call, free_names, name, parse_formula, unparse, walk

_DISPLAYS = (
    "equation displaymath math subequations split align aligned alignat alignedat flalign eqnarray gather gathered "
    "multline array"
)
_WIDE = 10  # two thick spaces
_JOINING = (*(text for text in ENDS_A_TERM if text not in (",", ";")), "*", "/")


def parse_latex(text: str, vocabulary: Vocabulary) -> Node:
    r"""The tree that the plain grammar gives for the same formula; or an InputError that shows the place.

    Nothing is guessed: where there are two readings, the error gives both.

    >>> names = Vocabulary(parameters=frozenset({"lam", "h"}), variables=frozenset({"m"}))
    >>> unparse(parse_latex(r"P(m) = \frac{(\lambda)_m}{m!} h^m, \quad m \geq 1", names))
    'm >= 1 implies P(m) == rf(lam, m)/factorial(m)*h^m'
    """
    try:
        return _parsed(Source(text), vocabulary)
    except InputError:
        if vocabulary.time or "t" in vocabulary.values:
            raise
        # A master equation holds at every time, so its P(n, t) needs none declared.
        node = _parsed(Source(text), replace(vocabulary, time="t"))
        if not any(part.kind == "call" and part.text == "ddt" for part in walk(node)):
            raise
        return node


def _parsed(source: Source, vocabulary: Vocabulary) -> Node:
    cursor = Cursor(source, vocabulary, formula, term, factor)
    statements = _statements(cursor, _lines(cursor, layout(source)))
    if not statements:
        raise source.error("there is no formula", 0)
    node = Node("and", children=tuple(statements)) if statements[1:] else statements[0]
    return parse_formula(unparse(node))  # with the limits of the plain grammar


def _lines(cursor: Cursor, row: Row) -> list[Row]:
    """Each has whole statements. A line goes on where it ends with an operator, or the next begins with one."""
    lines: list[Row] = []
    for written in _written_lines(row):
        columns = [(replace(column[0], gap=QUAD), *column[1:]) for column in split(written, "&") if column]
        line = tuple(_unbroken(atom) for column in columns for atom in column)
        if not line:
            continue
        last = lines[-1][-1] if lines else None
        if last is not None and last.is_plain(*_JOINING):
            if last.text == line[0].text == "-":
                raise cursor.source.ambiguous("one minus sign, repeated", "two", line[0].start, "write it once")
            lines[-1] += line[1:] if last.text == line[0].text else line
        elif last is not None and not last.is_plain(",", ".", ";") and line[0].is_plain(*_JOINING):
            if written[0].is_plain("-", "+") and _has_relation(line):
                advice = "begin it with &, or end the line before with a comma"
                raise cursor.source.ambiguous("the rest of the line before", "a new equation", line[0].start, advice)
            lines[-1] += line
        elif last is not None and not (_has_relation(line) and _has_relation(lines[-1])):
            raise cursor.source.error(r"a line that goes on must begin with an operator, such as \times", line[0].start)
        else:
            lines.append(line)
    return lines


def _has_relation(row: Row) -> bool:
    return any(atom.is_plain(*RELATIONS, *LIMITING) for atom in row)


def _written_lines(row: Row) -> list[Row]:
    row = without_punctuation(row)
    if len(row) == 1 and row[0].kind == "environment" and row[0] == row[0].bare:
        rows = rows_of(row[0])
        # Behind a brace, a system has a relation at the first &, where cases have a value.
        columns = split(split(rows[0], *CONDITION_WORDS, *OTHERWISE)[0], "&") if rows else [()]
        is_system = _has_relation(columns[0]) or any(_has_relation(column[:1]) for column in columns[1:2])
        if row[0].text in _DISPLAYS.split() or (row[0].text == "cases" and is_system):
            return [line for each in rows for line in (_written_lines(each) if _is_display(each) else [each])]
    return split(row, r"\\")


def _is_display(row: Row) -> bool:
    return [atom.kind for atom in without_punctuation(row)] == ["environment"]


def _unbroken(atom: Atom) -> Atom:
    """Without the marks by which a bracket runs over several lines."""
    if atom.kind != "fence":
        return atom
    inside = atom.parts[0]
    if any(each.is_plain(r"\\") for each in inside):
        inside = tuple(each for each in inside if not each.is_plain(r"\\", "&", r"\left."))
    return replace(atom, parts=(tuple(map(_unbroken, inside)),))


def _items(cursor: Cursor, line: Row) -> list[Row]:
    """What stands between commas; or between wide spaces, where there is a relation on both sides."""
    items = []
    for item in split(with_range(cursor, without_punctuation(line)), ",", ";"):
        begins, open_ended = 0, (*_JOINING, *CONDITION_WORDS, "not", r"\neg")
        for at, atom in enumerate(item):
            if atom.gap < _WIDE or not at or any(x.is_plain(*open_ended) for x in item[at - 1 : at + 1]):
                continue
            rest = split(item[at:], *CONDITION_WORDS, "and")[0]
            rest = atom.parts[0] if len(rest) == 1 and atom.text == "(" else rest
            if _has_relation(split(item[begins:at], *CONDITION_WORDS, "and")[-1]) and _has_relation(rest):
                if atom.gap < QUAD:
                    raise cursor.source.ambiguous("a product", "a new statement", atom.start, r"write \cdot or a comma")
                items.append(item[begins:at])
                begins = at
        items.append(item[begins:])
    return items


def _statements(cursor: Cursor, lines: list[Row]) -> list[Node]:
    """A condition on a variable applies to those that have it, back to the last condition or the line's start."""
    done: list[Node] = []
    group: list[Node] = []
    for line in lines:
        is_closed = True
        for item in _items(cursor, line):
            item = item[1:] if group and item and item[0].is_plain("and") else item
            main, *worded = split(item, *CONDITION_WORDS)
            if main or not (group and worded):
                node = cursor.read(main)
                is_new_equation = main[0] is line[0] and not _bounded_variables(cursor, node) and "==" in node.operators
                if group and not is_new_equation and (variables := _restricted(cursor, node, group, main)):
                    group, is_closed = [_under(node, x) if variables & free_names(x) else x for x in group], True
                else:
                    done, group = (done + group, [node]) if is_closed else (done, [*group, node])
                    is_closed = False
            for row in worded:
                group, is_closed = _with_condition(cursor, group, row), True
    return done + group


def _under(condition: Node, statement: Node) -> Node:
    return Node("implies", children=(condition, statement))


def _with_condition(cursor: Cursor, group: list[Node], row: Row) -> list[Node]:
    """One that follows a word such as "for"."""
    condition, vocabulary = cursor.read(row), cursor.vocabulary
    if condition.kind == "name" and condition.text in vocabulary.variables:  # for all n
        return group
    parts = condition.children if condition.kind == "and" else (condition,)
    defining = [x for x in parts if x.operators == ("==",) and x.children[0].text in vocabulary.defined]
    unbounded = [x for x in parts if not _is_about_letters(cursor, x) and not _bounded_variables(cursor, x)]
    if unbounded and (defining or len(unbounded) < len(parts)):
        text, advice = unparse(unbounded[0]), "put it under `assume`, or in a claim of its own"
        raise cursor.source.ambiguous(f"the condition that {text}", f"the claim that {text}", row[0].start, advice)
    variables = free_names(condition) & (vocabulary.variables - vocabulary.parameters)
    if any(not variables or variables & free_names(statement) for statement in group[:-1]):
        advice = "give each statement its own line and condition"
        raise cursor.source.ambiguous("a condition on the last statement", "on all of them", row[0].start, advice)
    return [*group[:-1], _under(condition, group[-1])]


def _is_about_letters(cursor: Cursor, node: Node) -> bool:
    """Whether it holds only parameters and variables."""
    free = cursor.vocabulary.variables | cursor.vocabulary.parameters | {"inf"}
    return free_names(node) <= free and all(
        x.text in ("abs", "min", "max", "floor") for x in walk(node) if x.kind == "call"
    )


def _bounded_variables(cursor: Cursor, node: Node) -> set[str]:
    """Those that stand alone on a side, as in n < w or |z| < 1."""
    variables = cursor.vocabulary.variables - cursor.vocabulary.parameters
    return {x for x in variables if node.kind == "chain" and {name(x), call("abs", name(x))} & {*node.children}}


def _restricted(cursor: Cursor, node: Node, statements: list[Node], row: Row) -> set[str]:
    """The variables for which this is a side condition, as m >= 1 is; none if it is a statement."""
    vocabulary = cursor.vocabulary
    parts = node.children if node.kind in ("and", "or") else (node,)
    is_bound = [
        _is_about_letters(cursor, x) or (_bounded_variables(cursor, x) and "==" not in x.operators) for x in parts
    ]
    if not any(is_bound) or any(x.kind != "chain" for x in parts):
        return set()
    earlier = set[str]().union(*map(free_names, statements))
    if all(is_bound) and (variables := free_names(node) & earlier & (vocabulary.variables - vocabulary.parameters)):
        return variables
    text, advice = unparse(parts[[*map(bool, is_bound)].index(True)]), r"write \text{for} or \text{and}"
    raise cursor.source.ambiguous(f"the condition that {text}", f"the claim that {text}", row[0].start, advice)
