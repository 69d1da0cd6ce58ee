"""The fastest kernel that a model's law has for a design."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.codegen import load_module
from derive.derivation import Derivation
from derive.fitting.models.callbacks import kernel_of
from derive.language.quantities import AtTime
from derive.measurement.redundancy import FLOAT_TOLERANCE
from derive.model.records import Before, Jump, Model
from derive.runtime.compiled_law import CompiledLaw, Kernel


@dataclass(frozen=True)
class FittedLaw:
    """A module is generated only if it is needed."""

    derivation: Derivation
    timed: bool

    @cached_property
    def compiled(self) -> CompiledLaw:
        source = self.derivation
        module = load_module(source.at(AtTime(source.model.time or sp.S.One)) if self.timed else source)
        return CompiledLaw.of(module)

    def _along_characteristics(self, held: Collection[str]) -> Kernel | None:
        model = self.derivation.model
        is_simple = not self.timed and len(model.species) == 1 and model.observation.is_single
        if is_simple and not model.delays and self.compiled.kernel():
            return None
        from derive.codegen.characteristics import likelihood_kernel  # slow to import

        return likelihood_kernel(model, self.timed, held)

    def kernel(self, held: Collection[str] = ()) -> Kernel:
        """It may leave out the scores of the parameters that are `held`."""
        return self._along_characteristics(held) or kernel_of(self.compiled, self.timed)

    @property
    def tolerance(self) -> float:
        """Of the rank test. Scores that are differences, or come from a numerical solution, have fewer digits."""
        is_exact = not self.timed and not self._along_characteristics(()) and self.compiled.kernel()
        return FLOAT_TOLERANCE if is_exact else 1e-6

    @property
    def rescales(self) -> bool:
        """Whether thinning is a rescaling of rates, so that a capture may exceed 1."""
        return (
            _rescales(self.derivation.model, self.timed) if self._along_characteristics(()) else self.compiled.rescales
        )


def _rescales(model: Model, timed: bool) -> bool:
    """Where molecules act alone: each must be born singly or in a geometric burst, and be counted once at most."""
    start, channels = model.initial, model.observation.channels
    jumps = (*model.jumps, *(start.jumps if isinstance(start, Before) else ()))
    starts_empty = not timed or isinstance(start, Before) or not any(start.counts)
    counted = [sp.Add(*in_state) for in_state in zip(*(channel.counted for channel in channels), strict=True)]
    once = all(total.coeff(count) in (0, 1) for total in counted for count in model.species)
    return starts_empty and once and all(map(_is_single, jumps)) and all(sum(x.produced) <= 1 for x in model.delays)


def _is_single(jump: Jump) -> bool:
    if any(jump.consumed):
        return sum(jump.produced) <= 1 and not jump.bursts
    return sum(jump.produced) + len(jump.bursts) <= 1 and not (any(jump.produced) and jump.source != jump.target)
