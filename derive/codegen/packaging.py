"""Generated code as files: a standalone module, a module in the cache, or the package of bundled modules."""

import contextlib
import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path, PurePath
from types import ModuleType
from typing import Unpack

from derive.codegen.description import docstring
from derive.codegen.helpers import helpers, helpers_hash, with_helpers
from derive.codegen.linking import parse_source
from derive.codegen.loading import load_source
from derive.codegen.modules import module_code
from derive.derivation import Derivation
from derive.files import BANNER, check_outputs, one_line, write_text
from derive.model.reading import ModelSource
from derive.model.request import ModelOptions, ModelRequest
from derive.pipeline import derivation_of, solve
from derive.progress import tell_of_compiling, waiting

_REGENERATE = "derive regenerate"


def _banner(source: str, command: str) -> str:
    line = f"# {BANNER} from {source}. Do not edit; rebuild with: {command}"
    # Users' text must not end the comment, nor pass for a declaration of the file's encoding.
    line = one_line(line).replace("coding:", "coding :").replace("coding=", "coding =")
    return f"{line}\n# Helpers {helpers_hash()}\n# ruff: noqa: E402, E501, I001, RUF100, SIM108, SIM300\n"


def module_text(derivation: Derivation, command: str, package: str | None) -> str:
    """The description, the interface, and then the machinery, whose helpers come from `package` or are copied in."""
    code = module_code(derivation)
    public = [name for statement in parse_source(code.interface).statements for name in statement.defines]
    listing = "".join(f'    "{name}",\n' for name in public)
    source = PurePath(derivation.full.source or derivation.full.name).name + (
        ", reduced" if derivation.reduction else ""
    )
    return (
        f"{_banner(source, command)}{docstring(derivation, code.zinb, command)}\n"
        f"__all__ = [\n{listing}]\n\n{code.interface}\n{with_helpers(code.private, public, package)}"
    )


def _derivation(model: ModelSource | Derivation, options: ModelOptions) -> Derivation:
    """A module needs no stationary law."""
    if isinstance(model, ModelRequest | Derivation):
        return derivation_of(model) if isinstance(model, ModelRequest) and not options else solve(model, **options)
    return derivation_of(ModelRequest.of(model, **options))


@waiting("Writing the module")
def generate(
    model: ModelSource | Derivation, path: str | os.PathLike[str] | None = None, **options: Unpack[ModelOptions]
) -> str:
    """The text of a module with the model's law, moments and simulator, which needs only NumPy and Numba.

    It is also written to `path` if that is given. The options are those of `derive.solve`. A model that generated code
    cannot compute raises Unsupported, and nothing is written.

    >>> "def pmf(count, /, *, k_syn, capture=1.0, time=None," in generate("poisson", values={"v": 1})
    True
    """
    derivation = _derivation(model, options)
    if path is not None:
        check_outputs([Path(path)], inputs=[derivation.full.source])
    text = module_text(derivation, derivation.request.command("generate", "FILE.py"), None)
    if path is not None:
        write_text(path, text)
        # Python would trust the old bytecode of a file that is rewritten, at the same length, within a second.
        with contextlib.suppress(OSError):
            os.unlink(importlib.util.cache_from_source(os.fspath(path)))
    return text


@waiting("Writing the module")
def load_module(model: ModelSource | Derivation, **options: Unpack[ModelOptions]) -> ModuleType:
    """The module that `generate` would write, imported. It shares its helpers' compiled code with this package.

    Its functions are compiled when first called, and kept in the user's cache folder.

    >>> float(load_module("telegraph").mean(k_on=1, k_off=3, k_syn=20, v=1))
    5.0
    """
    derivation = _derivation(model, options)
    module = load_source(module_text(derivation, "derive.load_module", "derive.runtime"), derivation.model.name)
    tell_of_compiling()
    return module


def package_files(derivations: Mapping[str, Derivation]) -> dict[str, str]:
    """The text of each file of the bundled package, by its path within it."""
    listing = "".join(f"\n{name}" for name in sorted(derivations))
    files = {"__init__.py": _banner("the library", _REGENERATE) + f'"""The modules of the library:\n{listing}\n"""\n'}
    for stem, helper in helpers().items():
        files[f"_runtime/{stem}.py"] = _banner(f"derive/runtime/{stem}.py", _REGENERATE) + helper
    for name, derivation in sorted(derivations.items()):
        files[f"{name}.py"] = module_text(derivation, _REGENERATE, "._runtime")
    return files
