"""The proof of an author's own law: it is put into the process's equations, whether or not a solver could find it."""

from derive.solvers.substitution.claimed import claimed_law
from derive.solvers.substitution.proof import proof_of_law

__all__ = ["claimed_law", "proof_of_law"]
