"""What a single molecule leaves in the channels, as a function U of its age."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from derive.algebra.antiderivatives import Y, in_one_exponential, integral
from derive.algebra.field import coefficients, positive, sign, tidy
from derive.algebra.linear import CONSTANT, solve
from derive.algebra.terms import Hypergeometric, gathered
from derive.errors import NotDerived
from derive.model.records import Delay, Model
from derive.solvers.characteristics.network import Network, species_blocks
from derive.solvers.characteristics.promoter import matrix_exponential, stationary_weights
from derive.solvers.characteristics.steps import AGE, Order, Steps, without_repeats

Values = dict[sp.Symbol, sp.Expr]  # by the symbols of `Network.survivors`


class Unsolved(sp.Function):
    """Unsolved(index, age) is the U of a species, where its equation was not solved."""


class Molecules:
    """`epochs` has the reactions by age, with the rates of that time. `shifts` are the U at age 0: z - 1."""

    def __init__(self, model: Model, epochs: Steps[Network], shifts: Sequence[sp.Expr], order: Order) -> None:
        self.model, self.epochs, self.shifts, self.order = model, epochs, tuple(shifts), order
        self.variables = sorted(sp.Tuple(*shifts).free_symbols, key=str)
        self.survivors = epochs[0][1].survivors
        self.blocks, self.edges = species_blocks((network.motion for _, network in epochs), model)
        self.delays = {delay.species: delay for delay in model.delays}
        self.conditions: list[sp.Basic] = []
        self._curves: dict[int, Steps[sp.Expr]] = {}
        for block in self.blocks:
            self._solve(block)

    def pieces(self, species: Sequence[int]) -> Steps[tuple[Network, Values]]:
        """The reactions and the U of these species, on each piece."""
        merged = self.order.merged([self.epochs, *(self._curves[index] for index in species)])
        shifts = [self.survivors[index] for index in species]
        return [(age, (network, dict(zip(shifts, curves, strict=True)))) for age, (network, *curves) in merged]

    def at_horizon(self, index: int) -> sp.Expr:
        return self._value(index, self.order.merged([self._curves[index]])[-1][1][0], self.order.horizon)

    def _value(self, index: int, curve: sp.Expr, age: sp.Expr) -> sp.Expr:
        if age is sp.oo:
            return self.limits[self.survivors[index]]
        return self.shifts[index] if age == 0 else curve.xreplace({AGE: age})

    def _integral(self, integrand: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
        return integral(integrand, AGE, low, high, self.variables)

    def _gathered(self, expression: sp.Expr) -> sp.Expr:
        return gathered(expression, AGE, *self.variables)

    def _downstream(self, block: Sequence[int]) -> list[int]:
        return sorted({to for index, to in self.edges if index in block} - set(block))

    def _linear(self, block: Sequence[int], network: Network) -> tuple[sp.Matrix, sp.Matrix] | None:
        """B and b, if the block's motion is B U + b. They may hold the U of other species."""
        own, motion = [self.survivors[index] for index in block], sp.Matrix([network.motion[index] for index in block])
        slopes = motion.jacobian(own).applyfunc(tidy)
        return (
            None
            if slopes.has(*own)
            else (slopes, motion.xreplace(dict.fromkeys(own, sp.S.Zero)).applyfunc(sp.expand_mul))
        )

    def _solve(self, block: list[int]) -> None:
        first = sp.Matrix([self.shifts[index] for index in block])
        is_delayed = any(index in self.delays for index in block)
        curves: Steps[sp.Matrix] = []
        survival: Steps[sp.Expr] = []  # the logarithm of the factor by which U depends on its value at age 0
        for age, (network, values) in self.pieces(self._downstream(block)):
            first = curves[-1][1].xreplace({AGE: age}) if curves else first
            linear = self._linear(block, network)
            if is_delayed and (len(block) > 1 or not linear or self.delays[block[0]].produced[block[0]]):
                raise NotDerived(
                    "no formula was found where a molecule that waits for a fixed time leads to its own kind"
                )
            if linear and len(block) == 1:
                slope, inflow = (part[0].xreplace(values) for part in linear)
                growth = self._integral(slope, age, AGE)
                curve = sp.exp(growth) * (first[0] + self._integral(inflow * sp.exp(-growth), age, AGE))
                curves.append((age, sp.Matrix([self._gathered(curve)])))
                survival.append((age, growth + (survival[-1][1].xreplace({AGE: age}) if survival else 0)))
            else:
                curves.append((age, self._coupled(block, network, values, first, age)))
        for position, index in enumerate(block):
            own = [(age, curve[position]) for age, curve in curves]
            self._curves[index] = without_repeats(
                self._delayed(self.delays[index], own, survival) if is_delayed else own
            )

    def _coupled(self, block: list[int], network: Network, values: Values, first: sp.Matrix, age: sp.Expr) -> sp.Matrix:
        """Two species that turn into each other, or one that copies itself."""
        if linear := self._linear(block, network):
            slopes, inflow = (part.xreplace(values) for part in linear)
            if not slopes.has(AGE) and (flow := matrix_exponential(slopes, AGE)) is not None:
                flow = flow.applyfunc(lambda entry: entry.rewrite(sp.sinh, sp.cosh, sp.exp))
                gained = (flow.xreplace({AGE: -AGE}) * inflow).applyfunc(lambda x: self._integral(x, age, AGE))
                return (flow.xreplace({AGE: AGE - age}) * first + flow * gained).applyfunc(self._gathered)
        elif len(block) == 1:
            powers = coefficients(network.motion[block[0]], self.survivors[block[0]]) or []
            if len(powers) == 3 and powers[0] == 0:  # 1/U obeys a linear equation
                growth = sp.exp(sp.expand_mul(self._integral(powers[1].xreplace(values), age, AGE)))
                copied = self._integral(powers[2].xreplace(values) * growth, age, AGE)
                return first * growth / (1 - first[0] * copied)
        return sp.Matrix([Unsolved(index, AGE) for index in block])

    def _delayed(self, delay: Delay, free: Steps[sp.Expr], survival: Steps[sp.Expr]) -> Steps[sp.Expr]:
        """U is what it would be with no delay, but for the molecule that is still there when its time is up."""
        made = [index for index, number in enumerate(delay.produced) if number]
        later = {AGE: AGE - delay.time}
        shifted: list[Steps[sp.Expr]] = [
            [(sp.S.Zero, None), *((age + delay.time, value.xreplace(later)) for age, value in steps)]
            for steps in (free, survival, *(self._curves[index] for index in made))
        ]
        curves = []
        for age, (now, kept, then, kept_then, *products) in self.order.merged([free, survival, *shifted]):
            if then is not None:
                left = sp.Mul(*((1 + x) ** delay.produced[index] for index, x in zip(made, products, strict=True))) - 1
                now = self._gathered(now + sp.exp(kept - kept_then) * (left - then))
            curves.append((age, now))
        return curves

    @cached_property
    def limits(self) -> Values:
        """The U at infinite age. They are 0 unless some molecules stay for ever."""
        limits: Values = {}
        for block in self.blocks:
            limits |= zip((self.survivors[index] for index in block), self._limit(block, limits), strict=True)
        return limits

    def _limit(self, block: list[int], limits: Values) -> Sequence[sp.Expr]:
        last_age, network = self.epochs[-1]
        own, curve = [self.survivors[index] for index in block], self._curves[block[0]][-1][1]
        vanishes = all(limits[self.survivors[index]] == 0 for index in self._downstream(block))
        if len(block) == 1 and not curve.has(AGE):
            return [curve]
        if block[0] in self.delays:
            if vanishes:
                return [sp.S.Zero]
        elif linear := self._linear(block, network):
            slopes, inflow = linear
            leaving = (slopes * sp.ones(len(block), 1)).xreplace(dict.fromkeys(self.survivors, sp.S.Zero))
            if any(tidy(rate) != 0 for rate in leaving):
                rows = [
                    {**dict(zip(own, row, strict=True)), CONSTANT: b}
                    for row, b in zip(slopes.tolist(), inflow, strict=True)
                ]
                if found := solve([{key: x.xreplace(limits) for key, x in row.items()} for row in rows], own):
                    return [found[shift] for shift in own]
            elif not self._downstream(block) and last_age == 0:
                weights = stationary_weights(slopes)
                return [sp.Add(*(w * self.shifts[index] for w, index in zip(weights, block, strict=True)))] * len(block)
        elif len(block) == 1 and vanishes:
            growth = network.motion[block[0]].diff(own[0]).xreplace(dict.fromkeys(self.survivors, sp.S.Zero))
            if sign(growth) not in (0, 1):
                self.conditions.append(positive(-growth))
                return [sp.S.Zero]
        raise NotDerived("no formula was found for what a molecule leaves after a long time")

    def area(self, integrand: sp.Expr, network: Network, values: Values, low: sp.Expr, high: sp.Expr) -> sp.Expr:
        """The integral over one piece of a formula in the U."""
        parts = []
        for term in sp.Add.make_args(integrand):
            weight, shift = term.as_independent(AGE, *self.survivors, as_Add=False)
            found = self._by_adjoint(shift, network, values, low, high) if shift in self.survivors else None
            parts.append(self._integral(term.xreplace(values), low, high) if found is None else weight * found)
        return self._gathered(sp.Add(*parts))

    def _by_adjoint(
        self, shift: sp.Symbol, network: Network, values: Values, low: sp.Expr, high: sp.Expr
    ) -> sp.Expr | None:
        """With U' = B U + b, and A' = -A B - 1, the integral of U is that of A b, less A U: U itself is not needed."""
        index = self.survivors.index(shift)
        block = next(block for block in self.blocks if index in block)
        linear, curve = self._linear(block, network), values[shift]
        is_plain = not curve.has(Unsolved, sp.Integral, sp.hyper) and all(
            x.exp.is_polynomial(AGE) for x in curve.atoms(sp.exp)
        )
        if not linear or index in self.delays or (is_plain and len(block) == 1):
            return None
        slopes = linear[0].xreplace(values)
        if not slopes.has(AGE):
            rows = [
                {**dict(enumerate(column)), CONSTANT: sp.Integer(other == index)}
                for other, column in zip(block, slopes.T.tolist(), strict=True)
            ]
            adjoint = list((solve(rows, range(len(block))) or {}).values())
        else:
            adjoint = _kummer_adjoint(slopes[0]) if len(block) == 1 else []
        if not adjoint or (high is sp.oo and any(self.limits[self.survivors[other]] != 0 for other in block)):
            return None
        total = sp.S.Zero
        for other, weight, inflow in zip(block, adjoint, linear[1], strict=True):
            total += self.area(sp.Add(*(weight * x for x in sp.Add.make_args(inflow))), network, values, low, high)
            for age, direction in ((low, 1), (high, -1)):
                if (end := self._value(other, values[self.survivors[other]], age)) != 0:
                    total += direction * end * weight.xreplace({AGE: age})
        return total


def _kummer_adjoint(slope: sp.Expr) -> list[sp.Expr]:
    """For a molecule that decays, and meanwhile makes others that do: the slope is c exp(-rate age) - decay."""
    single = in_one_exponential(slope, AGE)
    line = coefficients(single[1], Y) if single else None
    if not single or not line or len(line) != 2 or sign(line[0]) != -1 or sign(single[0]) != 1:
        return []
    rate, decay = single[0], -line[0]
    return [Hypergeometric((sp.S.One,), (1 + decay / rate,), line[1] / rate).at(sp.exp(-rate * AGE)) / decay]
