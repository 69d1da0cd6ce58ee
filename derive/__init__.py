"""Derive, audit and compile the stationary laws of stochastic gene expression."""

import importlib
from typing import Any

# Loaded on first use, so that the command line starts without SymPy or Numba.
_HOMES = {
    "DeriveError": "errors",
    "load_model": "model.reading",
    "parse_model": "model.reading",
    "solve": "pipeline",
    "check": "audit",
    "generate": "codegen",
    "load_module": "codegen",
    "simulate": "simulation",
    "report": "reports",
    "regenerate": "library.regeneration",
    "read_counts": "counts",
    "fit": "fitting",
    "census": "sequencing",
    "estimate_capture": "sequencing",
    "simulate_experiment": "sequencing",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'derive' has no attribute '{name}'")
    return getattr(importlib.import_module(f"derive.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
