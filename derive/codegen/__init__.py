"""From a derivation to a numeric module.

`modules` gathers a model's functions from `zinb`, `sweep`, `staging`, `quantities` and `simulator`. Each lowers
its formulas to a `graph`, which `printing` turns into the text for a template. `packaging` adds the runtime's helpers.
"""

from derive.codegen.packaging import generate, load_module, package_files

__all__ = ["generate", "load_module", "package_files"]
