"""Numbers straight from the master equation, to many digits. It shares only the Model with the derivation."""

from derive.reference.limits import Undecided
from derive.reference.solver import Reference

__all__ = ["Reference", "Undecided"]
