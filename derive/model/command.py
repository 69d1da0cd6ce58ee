"""The command line that builds a module or a report again."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import sympy as sp

from derive.model.writing import formula_as_text


def rebuild_command(
    verb: str,
    source: str,
    output: str,
    fast: Sequence[sp.Symbol] = (),
    values: Mapping[sp.Symbol, sp.Expr] | None = None,
) -> str:
    """`fast` is empty unless the model was reduced. The result is passed on to others, so it has no absolute path."""
    path = PurePath(source)
    words = ["derive", verb, path.name if path.anchor else source]
    if fast:
        words += ["--fast", ",".join(map(str, fast))]
    for parameter, value in (values or {}).items():
        words += ["--set", f"{parameter}={formula_as_text(value)}"]
    return shlex.join([*words, "-o", output])
