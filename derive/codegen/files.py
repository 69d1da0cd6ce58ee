"""Generated code as files: a standalone module, a module in the cache, or the package of bundled modules."""

import contextlib
import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from derive.codegen.description import docstring, source_name
from derive.codegen.helpers import helpers, helpers_hash, with_helpers
from derive.codegen.linking import parse_source
from derive.codegen.loading import load_source
from derive.codegen.modules import module_code
from derive.derivation import Derivation
from derive.errors import InputError
from derive.files import BANNER, check_outputs, one_line, write_text
from derive.language.values import Values
from derive.model.reading import ModelSource
from derive.pipeline import solve

_REGENERATE = "derive regenerate"


def _banner(source: str, command: str) -> str:
    line = f"# {BANNER} from {source}. Do not edit; rebuild with: {command}"
    # Users' text must not end the comment, nor pass for a declaration of the file's encoding.
    line = one_line(line).replace("coding:", "coding :").replace("coding=", "coding =")
    return f"{line}\n# Helpers {helpers_hash()}\n# ruff: noqa: E402, E501, I001, RUF100, SIM108\n"


def module_text(derivation: Derivation, command: str, package: str | None) -> str:
    """The description, the interface, and then the machinery, whose helpers come from `package` or are copied in."""
    code = module_code(derivation)
    public = [name for statement in parse_source(code.interface).statements for name in statement.defines]
    listing = "".join(f'    "{name}",\n' for name in public)
    return (
        f"{_banner(source_name(derivation), command)}{docstring(derivation, code.family, command)}\n"
        f"__all__ = [\n{listing}]\n\n{code.interface}\n\n{with_helpers(code.private, public, package)}"
    )


def _derived(
    model: ModelSource | Derivation, reduced: bool, fast: Sequence[str] | None, values: Values | None
) -> Derivation:
    if not isinstance(model, Derivation):
        return solve(model, reduced=reduced, fast=fast, values=values)
    if reduced or fast or values:
        raise InputError("a derivation is already solved; give `reduced`, `fast` and `values` to `solve`")
    return model


def generate(
    model: ModelSource | Derivation,
    path: str | os.PathLike[str] | None = None,
    *,
    reduced: bool = False,
    fast: Sequence[str] | None = None,
    values: Values | None = None,
) -> str:
    """The text of one standalone module, which is also written to `path` if that is given."""
    derivation = _derived(model, reduced, fast, values)
    full = derivation.full
    if path is not None:
        check_outputs([Path(path)], inputs=[full.source])
    command = derivation.request.command("generate", "FILE.py")
    text = module_text(derivation, command, None)
    if path is not None:
        write_text(path, text)
        # Python would trust the old bytecode of a file that is rewritten, at the same length, within a second.
        with contextlib.suppress(OSError):
            os.unlink(importlib.util.cache_from_source(os.fspath(path)))
    return text


def load_module(
    model: ModelSource | Derivation,
    *,
    reduced: bool = False,
    fast: Sequence[str] | None = None,
    values: Values | None = None,
) -> ModuleType:
    """The model's module, imported. It shares its helpers, and so their compiled code, with this package."""
    derivation = _derived(model, reduced, fast, values)
    text = module_text(derivation, "derive.load_module", "derive.runtime")
    return load_source(text, derivation.model.name)


def package_files(derivations: Mapping[str, Derivation]) -> dict[str, str]:
    """The text of each file of the bundled package, by its path within it."""
    listing = "".join(f"\n{name}" for name in sorted(derivations))
    contents = f'"""The modules of the library:\n{listing}\n"""\n'
    files = {
        "__init__.py": _banner("the library", _REGENERATE) + contents,
    }
    for stem, helper in helpers().items():
        files[f"_runtime/{stem}.py"] = _banner(f"derive/runtime/{stem}.py", _REGENERATE) + helper
    for name, derivation in sorted(derivations.items()):
        files[f"{name}.py"] = module_text(derivation, _REGENERATE, "._runtime")
    return files
