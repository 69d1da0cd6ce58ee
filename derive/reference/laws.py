"""The stationary law of one species, truncated."""

from decimal import Decimal

import sympy as sp

from derive.language.quantities import WHOLE, Label
from derive.model.records import Model
from derive.reference.chain import Chain
from derive.reference.limits import ZERO
from derive.reference.measurement import Measurement, Weights


def _counted(model: Model, state: Label, species: Label) -> list[tuple[str, sp.Expr]]:
    """The timed states that the label stands for, each with the species that is counted in it, or 0."""
    counted = model.observation.counted if species == WHOLE else model.species * len(model.states)
    pairs = zip(model.states, counted, strict=True)
    return [(name, count) for name, count in pairs if name in model.timed and state.name in (WHOLE.name, name)]


class TruncatedLaw:
    def __init__(self, model: Model, chain: Chain, top: int, measurement: Measurement) -> None:
        self._model, self._chain, self._extent, self._measurement = model, chain, top, measurement
        self.weights = chain.stationary(top)
        self.edge = sum((sum(row[-chain.reach :]) for row in self.weights), ZERO)
        self._measured: dict[Label, Weights] = {}

    def _counts(self, state: Label, species: Label) -> Weights:
        counts = [ZERO] * len(self.weights[0])
        for name, count in _counted(self._model, state, species):
            row = self.weights[self._model.states.index(name)]
            if count == 0:
                counts[0] += sum(row)
            else:
                counts = list(map(Decimal.__add__, counts, row))
        while len(counts) > 1 and not counts[-1]:
            counts.pop()
        return counts

    def factorial_moments(self, state: Label, species: Label, order: int) -> list[Decimal]:
        """From order 0 on, within the state, before any measurement."""
        terms = self._counts(state, species)
        moments = [sum(terms, ZERO)]
        for _ in range(order):
            terms = [term * left for left, term in enumerate(terms[1:], start=1)]
            moments.append(sum(terms, ZERO))
        return moments

    def flow(self, jump: int) -> Decimal:
        """How often the model's jump of this number fires."""
        weights = self.weights[self._chain.steps[jump].source]
        rates = self._chain.rates(jump, range(len(weights)))
        return sum((weight * rate for weight, rate in zip(weights, rates, strict=True) if rate), ZERO)

    def coefficient(self, state: Label, order: int, z: sp.Expr) -> Decimal:
        """That of t^order in G(state, z + t), after the measurement."""
        if state not in self._measured:
            self._measured[state] = self._measurement.before_last_stage(self._counts(state, WHOLE), self._extent)
        return self._measurement.coefficient(self._measured[state], order, z)
