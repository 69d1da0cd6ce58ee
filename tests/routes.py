"""The three ways to get a model's module. Each is called as `derive.load_module` is."""

import dis
import functools
import hashlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba.core.dispatcher import Dispatcher

import derive
import generated
from derive.codegen import package_files
from derive.codegen.helpers import helpers_hash
from derive.derivation import Derivation
from derive.files import write_text

FOLDER = Path(os.environ["DERIVE_CACHE"]) / "routes"


def _imported(name, path):
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _written(path, text):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, text)
    return path


def _import_text(text, prefix):
    name = f"{prefix}model_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return _imported(name, _written(FOLDER / f"{name}.py", text))


@functools.cache
def _package():
    """`generated`; or, while the helpers are being changed, the package that `derive regenerate` would now write."""
    if helpers_hash() in Path(generated.__file__).read_text(encoding="utf-8"):
        return "generated"
    name = f"generated_{helpers_hash()}"
    for path, text in package_files({}).items():
        _written(FOLDER / name / path, text)
    return _imported(name, FOLDER / name / "__init__.py").__name__


def bundled(model, **options):
    """A library model's own file in `generated`; any other model as if it stood there too."""
    derivation = model if isinstance(model, Derivation) else derive.solve(model, **options)
    text = package_files({"model": derivation})["model.py"]
    for path in Path(generated.__file__).parent.glob("*.py"):
        if path.read_text(encoding="utf-8") == text:
            return importlib.import_module(f"generated.{path.stem}")
    return _import_text(text, f"{_package()}.")


def _fingerprint(value, seen):
    """A function's code with all the globals that it reaches: equal for two kernels only if they compile alike."""
    value = getattr(value, "py_func", getattr(value, "_defn", value))
    if isinstance(value, FunctionType):
        if value in seen:
            return value.__name__
        seen.add(value)
        cells = [_fingerprint(cell.cell_contents, seen) for cell in value.__closure__ or ()]
        return _code_fingerprint(value.__code__, value.__globals__, seen), *cells
    if isinstance(value, type | ModuleType):
        return value.__name__
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)


def _code_fingerprint(code, names, seen):
    constants = [_code_fingerprint(x, names, seen) if isinstance(x, CodeType) else repr(x) for x in code.co_consts]
    loaded = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    reached = [_fingerprint(names[name], seen) for name in loaded if name in names]
    return code.co_code, code.co_names, *constants, *reached


_KERNELS = {}


def standalone(model, **options):
    """The file that `derive generate` writes.

    Each such file would compile its own copy of every kernel. To save that time, a kernel that is the same as one of
    an earlier standalone file, down to every global that it reaches, is replaced by that one.
    """
    module = _import_text(derive.generate(model, **options), "standalone_")
    kernels = {
        name: x for name, x in vars(module).items() if isinstance(x, Dispatcher) and x.targetoptions.get("nogil")
    }
    for name, kernel in kernels.items():
        setattr(module, name, _KERNELS.setdefault(_fingerprint(kernel, set()), kernel))
    return module


ROUTES = {"generated": bundled, "load_module": derive.load_module, "standalone": standalone}
