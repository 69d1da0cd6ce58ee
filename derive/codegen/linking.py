"""Several source files as one, in which each name still means what it meant in its own file.

Every global is resolved to a symbol: the file or library that defines it, and its name there. Each symbol then gets a
spelling of its own: its name if that is free, and otherwise a new word. What nothing needs is left out.
"""

import ast
import builtins
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from derive.codegen.scopes import Definition, defined_names, global_mentions

# Any other decorator may register its function somewhere, so that function is needed even if nothing names it.
_PURE_DECORATORS = {
    "kernel",
    "inner",
    "inlined",
    "separate",
    "borrowing",
    "intrinsic",
    "dataclass",
    "functools.cache",
    "contextmanager",
}
_WIDTH = 120


class Symbol(NamedTuple):
    module: str  # a sibling file is ".folder.stem"
    name: str  # empty for the module itself


def _spell_out_super(statement: ast.stmt) -> None:
    """Python supplies the arguments of `super()` only where it is called by that name."""
    for method in ast.walk(statement):
        if isinstance(method, ast.FunctionDef):
            for call in ast.walk(method):
                if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "super" and not call.args:
                    call.args = [ast.Name(name, ast.Load()) for name in ("__class__", method.args.args[0].arg)]


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    text: str  # with the comments and blank lines before it
    defines: frozenset[str]

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The globals, with those that it defines."""
        return self.defines.union(name.id for name in global_mentions(self.node))

    @cached_property
    def has_effects(self) -> bool:
        if isinstance(self.node, Definition):
            called = (x.func if isinstance(x, ast.Call) else x for x in self.node.decorator_list)
            return not _PURE_DECORATORS.issuperset(map(ast.unparse, called))
        return not (self.defines and isinstance(self.node, ast.Assign | ast.AnnAssign))

    def respelled(self, spelling: Mapping[str, str]) -> str:
        if all(spelling.get(name, name) == name for name in self.mentions):
            return self.text
        (node,) = ast.parse(self.text).body  # a copy
        _spell_out_super(node)
        for mention in global_mentions(node):
            mention.id = spelling.get(mention.id, mention.id)
        if isinstance(node, Definition):
            node.name = spelling[node.name]
        blank_lines = self.text[: len(self.text) - len(self.text.lstrip("\n"))]
        return f"{blank_lines}{ast.unparse(node)}\n"


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """A parsed file, whose imports stand at its top level."""

    text: str
    docstring: str
    imports: dict[str, Symbol]
    statements: tuple[Statement, ...]


def parse_source(text: str, folders: Sequence[str] = ()) -> ParsedFile:
    """`folders` lead from the top of the siblings down to the file."""
    tree, lines = ast.parse(text), text.split("\n")
    docstring, statements, start = ast.get_docstring(tree), [], 0
    imports: dict[str, Symbol] = {}
    for node in tree.body:
        if isinstance(node, ast.Import):
            imports |= {alias.asname or alias.name: Symbol(alias.name, "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            if node.level:
                module = ".".join(["", *folders[: len(folders) + 1 - node.level], module])
            imports |= {alias.asname or alias.name: Symbol(module, alias.name) for alias in node.names}
        elif docstring is None or node is not tree.body[0]:
            defines = frozenset(defined_names(node))
            statements.append(Statement(node, "\n".join([*lines[start : node.end_lineno], ""]), defines))
        start = node.end_lineno or start
    return ParsedFile(text, docstring or "", imports, tuple(statements))


_MAIN = "__main__"


class _Program:
    """The statements that the main file needs, file by file, and the symbol behind each of their globals."""

    def __init__(self, main: ParsedFile, siblings: Mapping[str, ParsedFile]) -> None:
        self.sources = {_MAIN: main, **{f".{stem}": source for stem, source in siblings.items()}}
        self.symbols: dict[str, dict[str, Symbol]] = {_MAIN: {}}
        self.kept: set[Statement] = set()
        waiting = [(_MAIN, statement) for statement in main.statements]
        while waiting:
            module, statement = waiting.pop()
            if statement not in self.kept:
                self.kept.add(statement)
                waiting += self._needs(module, statement)

    def _resolve(self, module: str, name: str) -> Symbol:
        source = self.sources[module]
        if any(name in statement.defines for statement in source.statements):
            return Symbol(module, name)
        if name in source.imports:
            symbol = source.imports[name]
            return self._resolve(*symbol) if symbol.module in self.sources else symbol
        if not hasattr(builtins, name):
            raise NameError(f"{module} uses '{name}', and neither defines nor imports it")
        return Symbol("builtins", name)

    def _needs(self, module: str, statement: Statement) -> Iterator[tuple[str, Statement]]:
        for name in statement.mentions - self.symbols[module].keys():
            if name.startswith("__"):  # Python's own, such as __name__
                continue
            home, own_name = self.symbols[module][name] = self._resolve(module, name)
            if home in self.sources:
                self.symbols.setdefault(home, {})
                others = self.sources[home].statements
                yield from ((home, other) for other in others if own_name in other.defines or other.has_effects)

    def order(self) -> list[str]:
        """Each file after those that it needs."""
        needs = {
            module: sorted({symbol.module for symbol in symbols.values()} & self.symbols.keys() - {module})
            for module, symbols in sorted(self.symbols.items())
        }
        return list(TopologicalSorter(needs).static_order())

    def spellings(self, reserved: Collection[str]) -> dict[Symbol, str]:
        """The main file's own names come first. A new word occurs nowhere else, so no local variable can hide it."""
        names: dict[Symbol, set[str]] = {}
        for symbols in self.symbols.values():
            for name, symbol in symbols.items():
                names.setdefault(symbol, set()).add(name)
        words = {word for module in self.symbols for word in re.findall(r"\w+", self.sources[module].text)}
        taken, spellings = set(reserved), {}
        for symbol in sorted(names, key=lambda x: (x.module != _MAIN, x.module in self.sources, x)):
            spelling, *aliases = sorted(names[symbol])
            if aliases or spelling in taken:
                spelling = "_" + "_".join(re.findall(r"[^\W_]+", f"{symbol.module} {symbol.name}"))
                while spelling in taken or spelling in words:
                    spelling += "_"
            spellings[symbol] = spelling
            taken.add(spelling)
        return spellings


def _import_lines(spellings: Mapping[Symbol, str], package: str) -> Iterator[str]:
    def alias(name: str, spelling: str) -> str:
        return name if name == spelling else f"{name} as {spelling}"

    by_module: dict[str, list[str]] = {}
    for (module, name), spelling in sorted(spellings.items()):
        if not name:
            yield f"import {alias(module, spelling)}"
        elif module != "builtins" or name != spelling:
            by_module.setdefault(module, []).append(alias(name, spelling))
    for module in sorted(by_module, key=lambda x: (x.startswith("."), x.split(".")[0] not in sys.stdlib_module_names)):
        start = f"from {package if module.startswith('.') else ''}{module} import "
        line = start + ", ".join(by_module[module])
        yield line if len(line) <= _WIDTH else start + "(\n" + "".join(f"    {x},\n" for x in by_module[module]) + ")"


def _comment(lines: Iterable[str]) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def link(code: str, reserved: Collection[str], siblings: Mapping[str, ParsedFile], package: str = "") -> str:
    """The code, after all that it needs. The result neither sets nor reads a global that is `reserved`.

    What the code imports from `siblings` is copied in; any other relative import is taken from `package`.
    """
    program = _Program(parse_source(code), siblings)
    spellings = program.spellings(reserved)
    imported = {symbol: spelling for symbol, spelling in spellings.items() if symbol.module not in program.sources}
    parts = ["\n".join(_import_lines(imported, package)) + "\n"]
    for module in program.order():
        source = program.sources[module]
        spelling = {name: spellings[symbol] for name, symbol in program.symbols[module].items()}
        body = "".join(statement.respelled(spelling) for statement in source.statements if statement in program.kept)
        heading = _comment(["-" * (_WIDTH - 2), *source.docstring.splitlines()])
        parts.append(f"{heading}\n{body.lstrip()}")
    return "\n\n".join(parts)
