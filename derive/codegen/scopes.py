"""Which names in a top-level statement are global, by Python's rules of scope."""

import ast
from collections.abc import Iterable, Iterator

Definition = ast.FunctionDef | ast.ClassDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Function = ast.FunctionDef | ast.Lambda
_Scope = _Function | _Comprehension | ast.ClassDef
_Leaf = ast.Name | ast.Constant | ast.expr_context | ast.operator | _Scope
_Named = Definition | ast.ExceptHandler
_Unsupported = ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom | ast.Match


def _in_scope(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """These nodes and all within them, but for what lies within a further scope."""
    found = list(nodes)
    for node in found:
        if not isinstance(node, _Leaf):
            found += ast.iter_child_nodes(node)
    return found


def _bound(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes bind in their own scope."""
    names: set[str] = set()
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, _Named) and node.name:
            names.add(node.name)
        elif isinstance(node, _Comprehension):
            names |= _bound(part.target for part in ast.walk(node) if isinstance(part, ast.NamedExpr))
        elif isinstance(node, _Unsupported):
            raise NotImplementedError(f"line {node.lineno}: linked code cannot have a {type(node).__name__} here")
    return names


def defined_names(statement: ast.stmt) -> set[str]:
    return _bound([statement])


def _mentions(nodes: Iterable[ast.AST], enclosing: set[str], in_class: set[str]) -> Iterator[ast.Name]:
    """`enclosing` are the variables of the functions around the nodes. No inner scope sees a class's own names."""
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name):
            if node.id not in enclosing and node.id not in in_class:
                yield node
        elif isinstance(node, _Scope):
            yield from _scope_mentions(node, enclosing, in_class)


def _scope_mentions(node: _Scope, enclosing: set[str], in_class: set[str]) -> Iterator[ast.Name]:
    here: Iterable[ast.AST] = ast.iter_child_nodes(node)
    inside: list[ast.AST] = []
    local: set[str] = set()
    if isinstance(node, _Function):
        inside = [*node.body] if isinstance(node, ast.FunctionDef) else [node.body]
        here = [child for child in here if child not in inside]
        local = _bound(inside) | {arg.arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)}
    elif isinstance(node, _Comprehension):
        first = node.generators[0]
        inside = [first.target, *first.ifs, *(child for child in here if child is not first)]
        here, local = [first.iter], _bound(loop.target for loop in node.generators)
    else:
        here, own = [child for child in here if child not in node.body], set[str]()
        for statement in node.body:
            mentions = _mentions([statement], enclosing, own)
            yield from (name for name in mentions if isinstance(name.ctx, ast.Load))
            if not (isinstance(statement, ast.AnnAssign) and statement.value is None):
                own = own | _bound([statement])
    yield from _mentions(here, enclosing, in_class)
    yield from _mentions(inside, enclosing | local, set())


def global_mentions(statement: ast.stmt) -> list[ast.Name]:
    """The places where the statement reads or sets a global or a builtin."""
    return list(_mentions([statement], set(), set()))
