"""Directed graphs, given by their edges."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from sympy.utilities.iterables import strongly_connected_components

from derive.errors import NotDerived

Node = TypeVar("Node", bound=Hashable)
Needs = TypeVar("Needs", bound=Iterable)


def reached(first: Iterable[Node], edges: Iterable[tuple[Node, Node]]) -> set[Node]:
    """These nodes, and all that they lead to."""
    successors: dict[Node, list[Node]] = {}
    for node, to in edges:
        successors.setdefault(node, []).append(to)
    found = set(first)
    pending = list(found)
    while pending:
        new = set(successors.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def reaching(last: Iterable[Node], edges: Iterable[tuple[Node, Node]]) -> set[Node]:
    """These nodes, and all that lead to them."""
    return reached(last, ((to, node) for node, to in edges))


def closure(row: Callable[[Node], Needs], wanted: Iterable[Node], most: int) -> dict[Node, Needs]:
    """The equations of these unknowns, and of all that they need."""
    rows: dict[Node, Needs] = {}
    pending = list(wanted)
    while pending:
        if (unknown := pending.pop()) not in rows:
            if len(rows) >= most:
                raise NotDerived(f"it needs more than {most} equations")
            rows[unknown] = row(unknown)
            pending += rows[unknown]
    return rows


def closed_classes(nodes: Sequence[Node], edges: Iterable[tuple[Node, Node]]) -> list[list[Node]]:
    """The sets of nodes that reach each other, and nothing else."""
    edges = list(edges)
    classes = map(set, strongly_connected_components((list(nodes), edges)))
    closed = [members for members in classes if all(to in members for node, to in edges if node in members)]
    return [[node for node in nodes if node in members] for members in closed]
