"""Everything that is derived from one process: its solution in each regime, and the formula of each quantity."""

from derive.derivation.record import Derivation

__all__ = ["Derivation"]
