"""Proofs by exact algebra: a normal form for formulas, and a split into cases wherever a sign is open."""

from derive.proving.constants import closed_form
from derive.proving.prover import prove

__all__ = ["closed_form", "prove"]
