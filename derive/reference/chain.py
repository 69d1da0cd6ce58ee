"""A one-species model with numeric rates as a Markov chain, and its truncations."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, getcontext

import sympy as sp

from derive.errors import InputError
from derive.reference.elimination import stationary_weights
from derive.reference.limits import MAX_MICROSTATES, ONE, Undecided, check_time
from derive.reference.network import Network
from derive.reference.rates import RateFunction, as_decimal, evaluator


@dataclass(frozen=True)
class Step:
    source: int
    target: int
    change: int
    rate: sp.Expr
    origin: str


class Chain:
    """The network of one species that is present. `steps` follow its reactions in order."""

    def __init__(self, network: Network, deadline: float | None) -> None:
        self.network, self.states, (species,) = network, network.occupied, network.present
        self.timed = [state for state, timed in enumerate(network.timed) if timed]
        self.steps = [Step(x.source, x.target, x.change[species], x.rate, x.origin) for x in network.reactions]
        self.highest = MAX_MICROSTATES // len(self.states)
        self.reach = max([1, *(step.change for step in self.steps)])
        self.deadline = deadline
        self._evaluators: dict[int, list[RateFunction]] = {}

    def evaluators(self, digits: int) -> list[RateFunction]:
        if digits not in self._evaluators:
            self._evaluators[digits] = [evaluator(step.rate, 2 * digits) for step in self.steps]
        return self._evaluators[digits]

    def rates(self, index: int, counts: range) -> list[Decimal | None]:
        """One step's rate at each count; None where it is negative or not finite."""
        rate_at, step = self.evaluators(getcontext().prec)[index], self.steps[index]
        rates: list[Decimal | None] = []
        for count in counts if step.rate.free_symbols else counts[:1]:
            if not count % 512:
                check_time(self.deadline)
            try:
                rate = as_decimal(rate_at(count))
            except ArithmeticError:
                rate = -ONE
            rates.append(rate if rate >= 0 else None)
        return rates if step.rate.free_symbols else rates * len(counts)

    def _can_fall(self, state: int, count: int) -> bool:
        removals = (index for index, step in enumerate(self.steps) if step.source == state and step.change < 0)
        return any(self.rates(index, range(count, count + 1))[0] for index in removals)

    def stationary(self, top: int) -> list[list[Decimal]]:
        """The weight of [state][count] up to `top`, 1 in all on the timed states.

        A jump past the top is left out, for in any other form it might join classes that hardly mix. Only where that
        could leave a state with no way out does it still change the state.
        """
        size, faults = len(self.states), {}

        def edges() -> Iterator[tuple[int, int, Decimal]]:
            for index, step in enumerate(self.steps):
                for count, rate in enumerate(self.rates(index, range(top + 1))):
                    source, after = count * size + step.source, count + step.change
                    if rate is None:
                        faults[source] = step
                        yield source, step.source, ONE
                    elif rate and after <= top:
                        yield source, after * size + step.target, rate
                    elif rate and not self._can_fall(step.source, count):
                        yield source, count * size + step.target, rate

        weights = stationary_weights((top + 1) * size, edges(), self.deadline)
        for node in sorted(faults):
            if weights[node]:
                raise _bad_rate(faults[node], node // size)
        time = sum(sum(weights[state::size]) for state in self.timed)
        if not time:
            raise Undecided("an instant state is never left")
        scale = ONE / time
        return [[weight * scale for weight in weights[state::size]] for state in range(size)]


def _bad_rate(step: Step, count: int) -> InputError:
    return InputError(f"{step.origin}: the rate is negative or not finite at count {count}, which the model reaches")
