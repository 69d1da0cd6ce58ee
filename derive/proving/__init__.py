"""Proofs by exact algebra: a normal form for formulas, and a split into cases wherever a sign is open."""

from derive.proving.constants import closed_form
from derive.proving.prover import Proof, proof_of, prove

__all__ = ["Proof", "closed_form", "proof_of", "prove"]
