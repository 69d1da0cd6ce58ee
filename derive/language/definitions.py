"""The names and functions of a [define] table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from derive.errors import InputError
from derive.language.syntax import Node, parse_formula, shortened


@dataclass(frozen=True)
class Definition:
    """`name = "body"`, or `"name(arguments)" = "body"`."""

    name: str
    arguments: tuple[str, ...]
    body: Node


def walk_definitions(formulas: Iterable[Node], definitions: Mapping[str, Definition]) -> list[Node]:
    """All the parts of these formulas, and of the definitions that they use."""
    nodes, seen = list(formulas), set()
    for node in nodes:
        nodes += node.children
        if node.text in definitions and node.text not in seen:
            seen.add(node.text)
            nodes.append(definitions[node.text].body)
    return nodes


def parse_definition(key: str, text: str) -> Definition:
    head = parse_formula(key)
    arguments = tuple(child.text for child in head.children if child.kind == "name")
    if head.kind not in ("name", "call") or len(set(arguments)) != len(head.children):
        raise InputError(f"write a definition's name as w or \"f(j)\", not '{shortened(key)}'")
    return Definition(head.text, arguments, parse_formula(text))
