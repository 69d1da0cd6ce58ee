"""Derive, audit, compile and fit the exact laws of stochastic gene expression."""

import importlib
from typing import TYPE_CHECKING

from derive.notebooks import register_displays

if TYPE_CHECKING:
    from derive import adapters as adapters
    from derive.audit import check as check
    from derive.codegen import generate as generate
    from derive.codegen import load_module as load_module
    from derive.counts import read_counts as read_counts
    from derive.errors import DeriveError as DeriveError
    from derive.fitting import compare as compare
    from derive.fitting import fit as fit
    from derive.library.regeneration import regenerate as regenerate
    from derive.model.reading import load_model as load_model
    from derive.model.reading import parse_model as parse_model
    from derive.pipeline import convert as convert
    from derive.reports import report as report
    from derive.sequencing import census as census
    from derive.sequencing import estimate_capture as estimate_capture
    from derive.sequencing import simulate_experiment as simulate_experiment
    from derive.simulation import simulate as simulate
    from derive.solving import solve as solve

# Loaded on first use, so that the command line starts without SymPy or Numba.
_HOMES = {
    "DeriveError": "errors",
    "load_model": "model.reading",
    "parse_model": "model.reading",
    "solve": "solving",
    "convert": "pipeline",
    "check": "audit",
    "generate": "codegen",
    "load_module": "codegen",
    "simulate": "simulation",
    "report": "reports",
    "regenerate": "library.regeneration",
    "read_counts": "counts",
    "fit": "fitting",
    "compare": "fitting",
    "census": "sequencing",
    "estimate_capture": "sequencing",
    "simulate_experiment": "sequencing",
}
__all__ = sorted([*_HOMES, "adapters"])
register_displays()


def __getattr__(name: str) -> object:
    if name == "adapters":
        return importlib.import_module("derive.adapters")
    if name not in _HOMES:
        raise AttributeError(f"module 'derive' has no attribute '{name}'")
    return getattr(importlib.import_module(f"derive.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
