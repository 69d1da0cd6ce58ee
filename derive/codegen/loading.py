"""Importing generated text. Numba caches only what lies in a real file, so the text goes into a per-user folder."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType

from derive.codegen.helpers import helpers_hash
from derive.errors import InputError
from derive.files import write_text

_LOCK = threading.RLock()


class _ModuleName(str):
    """A function is pickled as the names of its module and of itself. No other process could import a module of the
    cache by name, so this name takes the module's text along, and loads it when it is unpickled.
    """

    recipe: tuple[str, str, str]

    def __reduce__(self) -> tuple[Callable[[str, str, str], str], tuple[str, str, str]]:
        return _reloaded, self.recipe


def _reloaded(text: str, name: str, helpers: str) -> str:
    if helpers != helpers_hash():
        raise InputError(f"this function of {name} was pickled by another version of cme-derive; load the model again")
    return load_source(text, name).__name__


def _stored(text: str, module_name: str) -> str | None:
    """The file that now holds the text; None if it cannot be written."""
    try:
        cache = os.environ.get("DERIVE_CACHE") or Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cme-derive"
        )
        path = Path(cache, f"{module_name}.py").absolute()
        if not path.is_file() or path.read_bytes() != text.encode():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_text(path, text)
    except (OSError, RuntimeError, InputError):  # RuntimeError: there is no home folder
        return None
    return str(path)


def load_source(text: str, name: str) -> ModuleType:
    """The module with that text. Its file is named by its content, so two runs at once can only write the same."""
    digest = hashlib.sha256(f"{helpers_hash()}{text}".encode()).hexdigest()[:20]
    label = "".join(letter for letter in name[:40] if letter.isascii() and (letter.isalnum() or letter == "_"))
    module_name = _ModuleName(f"derived_{label}_{digest}")
    module_name.recipe = text, name, helpers_hash()
    with _LOCK:
        if module_name not in sys.modules:
            module = sys.modules[str(module_name)] = ModuleType(str(module_name))
            module.__file__ = _stored(text, module_name)
            try:
                exec(compile(text, module.__file__ or f"<{module_name}>", "exec"), vars(module))
            except BaseException:
                del sys.modules[module_name]
                raise
            for public in getattr(module, "__all__", ()):
                if isinstance(function := getattr(module, public), FunctionType):
                    function.__module__ = module_name
        return sys.modules[module_name]
