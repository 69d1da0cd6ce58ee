"""A displayed formula as one statement: its lines, its lists and its side conditions."""

from dataclasses import replace

from derive.language.latex.cases import CONDITION_WORDS, rows_of, without_punctuation
from derive.language.latex.cursor import Cursor
from derive.language.latex.expressions import ENDS_A_TERM, LIMITING, RELATIONS, factor, formula, term
from derive.language.latex.layout import Atom, Row, layout, spelled, split
from derive.language.latex.tokens import Source
from derive.language.latex.vocabulary import Vocabulary
from derive.language.syntax import Node, parse_formula, unparse, walk

_DISPLAYS = "equation subequations split align aligned alignat alignedat eqnarray gather gathered multline array"
_JOINING = (*(text for text in ENDS_A_TERM if text not in (",", ";")), "*", "/")


def parse_latex(text: str, vocabulary: Vocabulary) -> Node:
    r"""The tree that the plain grammar gives for the same formula; or an InputError that shows the place.

    Nothing is guessed: where there are two readings, the error gives both.

    >>> names = Vocabulary(parameters=frozenset({"lam", "h"}), variables=frozenset({"m"}))
    >>> unparse(parse_latex(r"P(m) = \frac{(\lambda)_m}{m!} h^m, \quad m \geq 1", names))
    'm >= 1 implies P(m) == rf(lam, m)/factorial(m)*h^m'
    """
    source = Source(text)
    cursor = Cursor(source, vocabulary, formula, term, factor)
    statements = [part for line in _lines(cursor, layout(source)) for part in _statements(cursor, line)]
    if not statements:
        raise source.error("there is no formula", 0)
    node = Node("and", children=tuple(statements)) if statements[1:] else statements[0]
    return parse_formula(unparse(node))  # with the limits of the plain grammar


def _lines(cursor: Cursor, row: Row) -> list[Row]:
    """Each has whole statements. A line goes on where it ends with an operator, or the next begins with one."""
    lines: list[Row] = []
    for written in _written_lines(row):
        line = tuple(atom for atom in written if not atom.is_plain("&"))
        line = tuple(map(_unbroken, line))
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
        columns = split(rows[0], "&") if rows else [()]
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


def _statements(cursor: Cursor, line: Row) -> list[Node]:
    """Those between commas. A condition on a variable applies to the statements before it that have the variable."""
    line = _with_ranges(cursor, without_punctuation(line))
    statements: list[Node] = []
    for item in split(line, ",", ";"):
        item = item[1:] if statements and item and item[0].is_plain("and") else item
        main, *conditions = split(item, *CONDITION_WORDS)
        if main or not (statements and conditions):
            node = cursor.read(main)
            if statements and (variables := _restricted(cursor, node, statements, main)):
                statements = [_under(node, x) if variables & {part.text for part in walk(x)} else x for x in statements]
            else:
                statements.append(node)
        for condition in conditions:
            statements[-1] = _under(cursor.read(condition), statements[-1])
    return statements


def _under(condition: Node, statement: Node) -> Node:
    return Node("implies", children=(condition, statement))


def _restricted(cursor: Cursor, node: Node, statements: list[Node], row: Row) -> set[str]:
    """The variables for which this is a side condition, as m >= 1 is; none if it is a statement."""
    vocabulary = cursor.vocabulary
    free = vocabulary.variables | vocabulary.parameters
    parts = walk(node)
    if node.kind != "chain" or any(x.kind == "call" or (x.kind == "name" and x.text not in free) for x in parts):
        return set()
    earlier = {part.text for statement in statements for part in walk(statement)}
    if variables := {part.text for part in parts} & earlier & (vocabulary.variables - vocabulary.parameters):
        return variables
    text, advice = unparse(node), r"write \text{for} or \text{and}"
    raise cursor.source.ambiguous(f"the condition that {text}", f"the claim that {text}", row[0].start, advice)


def _with_ranges(cursor: Cursor, line: Row) -> Row:
    """For an integer, n = 0, 1, 2, ... is n >= 0."""
    signs = [at for at, atom in enumerate(line) if atom.is_plain("=")]
    if not signs or not signs[-1] or spelled(split(line, ",")[-1]) != r"\dots ":
        return line
    at = signs[-1]
    listed = [spelled(item) for item in split(line[at + 1 :], ",")[:-1]]
    if len(listed) < 2 or not listed[0].isdecimal() or listed != [str(int(listed[0]) + i) for i in range(len(listed))]:
        return line
    if cursor.read(line[at - 1 : at]).text not in cursor.vocabulary.integers:
        return line
    return (*line[:at], Atom("symbol", ">=", start=line[at].start), line[at + 1])
