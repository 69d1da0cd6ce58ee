"""Numbers straight from the master equation, to many digits. It shares only the Model with the derivation."""

from derive.reference.limits import Explodes, Undecided
from derive.reference.solver import Reference

__all__ = ["Explodes", "Reference", "Undecided"]
