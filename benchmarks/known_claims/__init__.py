"""Seeded claims whose truth is known by construction. They take nothing from the audit.

A template draws its constants and returns a true claim and a false twin, or one claim that has no value.
"""

import random

from . import approximations, derivatives, inequalities, limits, master_equation, reference, sums, valueless
from .templates import KnownClaim, Template

MODULES = (inequalities, limits, sums, derivatives, approximations, master_equation, reference, valueless)
KINDS = tuple(module.kind.name for module in MODULES)
TEMPLATES: tuple[Template, ...] = tuple(template for module in MODULES for template in module.kind.templates)


def all_claims(seed: int) -> list[KnownClaim]:
    """Every claim of the benchmark; no two are the same."""
    return [claim for template in TEMPLATES for claim in template.claims(seed)]


def one_per_template(seed: int) -> list[KnownClaim]:
    """A sample of `all_claims(seed)`."""
    pick = random.Random(seed)
    return [pick.choice(template.claims(seed)) for template in TEMPLATES]
