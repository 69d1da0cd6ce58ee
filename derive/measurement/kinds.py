"""One record for each kind of measurement stage. The reference has its own version of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from derive.algebra.recognition import TermRatio, summed
from derive.algebra.series import Exponential, Hyper, Power, Series, Term, scaled, thinned, value_at
from derive.errors import NotDerived

GeneratingFunction = Callable[..., sp.Expr]  # of one point for each channel that a stage acts on
BEFORE, AFTER = sp.Dummy("before"), sp.Dummy("after")  # the count that enters a stage, and the one that leaves it


class Range(NamedTuple):
    """The values of an argument: finite, and from 0 to `highest`."""

    highest: int | None = None
    excludes_zero: bool = False
    integer: bool = False
    signed: bool = False  # a number below 0 gives a law too, as long as no probability is negative; it has no sampler


class Factor(NamedTuple):
    """A power of the probability of `count` under a negative binomial law; with a burst size of 0, a Poisson law.

    `count` is AFTER, BEFORE or a difference of the two. The mean and the burst size are both proportional to BEFORE,
    or both free of it.
    """

    count: sp.Expr
    mean: sp.Expr
    burst_size: sp.Expr = sp.S.Zero
    power: int = 1


class Draw(NamedTuple):
    """A number that is drawn once for the cell, and what a stage is once that number is known."""

    distribution: Literal["gamma", "beta"]
    arguments: tuple[sp.Expr, sp.Expr]
    kind: "Kind"


def raw_moment(factorial_moments: Sequence[sp.Expr], order: int) -> sp.Expr:
    return sp.Add(*(stirling(order, k) * factorial_moments[k] for k in range(min(order, 1), order + 1)))


@dataclass(frozen=True)
class Kind:
    """What a stage does to a count. The fields of a subclass are the stage's arguments.

    The law that enters may be a part of one, such as one state's, so its mass G(1) need not be 1.
    """

    name: ClassVar[str]
    ranges: ClassVar[tuple[Range, ...]]  # one for each argument
    # Code for the count after the stage, in the array `counts`, the arguments and `draw`, a `runtime.stages.CellDraws`.
    sampler: ClassVar[str]
    keeps_zero: ClassVar[bool] = True  # whether a count of 0 stays 0
    # Kernels and fits have short cuts for three effects, whose size is the stage's one argument.
    thins: ClassVar[bool] = False
    inflates: ClassVar[bool] = False
    sets_count: ClassVar[bool] = False

    def series(self, before: Series) -> Series | None:
        """G after the stage, in the closed form whose coefficients give P(n); None if there is none."""
        return None

    def generating(self, before: GeneratingFunction, *z: sp.Expr) -> sp.Expr | None:
        """G after the stage from any G before it, with a z for each channel. None for a kind that is `drawn`."""
        return None

    def drawn(self, number: sp.Symbol) -> Draw | None:
        """Where the stage draws a number for the cell: its law, and the stage with this symbol for it."""
        return None

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        """That of an order from 1 on, from those before the stage, which are listed from order 0."""
        raise NotImplementedError

    def transition(self) -> tuple[Factor, ...]:
        """P(AFTER | BEFORE), by which a numeric table is mixed. Its first factor holds AFTER, with a plus sign.

        A stage that inflates or sets the count needs none.
        """
        return ()


@dataclass(frozen=True)
class Known(Kind):
    """A spike-in: this count, whatever came before."""

    count: sp.Expr
    name, ranges = "known", (Range(integer=True),)
    sampler = "draw.constant(count)"
    keeps_zero, sets_count = False, True

    def series(self, before: Series) -> Series:
        return (Term(sp.S.One, (Power(-self.count, sp.S.NegativeOne),), value_at(before, 1)),)

    def generating(self, before: GeneratingFunction, *z: sp.Expr) -> sp.Expr:
        return before(*[sp.S.One] * len(z)) * sp.Mul(*z) ** self.count

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return sp.ff(self.count, order) * before[0]


@dataclass(frozen=True)
class ZeroInflated(Kind):
    """0 with this probability, and otherwise the count."""

    probability: sp.Expr
    name, ranges = "zero_inflated", (Range(highest=1, signed=True),)
    sampler = "counts * (draw.uniform() >= probability)"
    inflates = True

    def series(self, before: Series) -> Series:
        return (Term(sp.S.One, (), self.probability * value_at(before, 1)), *scaled(before, 1 - self.probability))

    def generating(self, before: GeneratingFunction, *z: sp.Expr) -> sp.Expr:
        return self.probability * before(*[sp.S.One] * len(z)) + (1 - self.probability) * before(*z)

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return (1 - self.probability) * before[order]


def _split(share: sp.Expr, rest: sp.Expr, dispersion: sp.Expr) -> tuple[Factor, ...]:
    """The law of one of two independent counts of one burst size, given their sum. This quotient keeps its digits."""
    burst_size = dispersion * BEFORE
    return (
        Factor(AFTER, share * BEFORE, burst_size),
        Factor(BEFORE - AFTER, rest * BEFORE, burst_size),
        Factor(BEFORE, BEFORE, burst_size, power=-1),
    )


@dataclass(frozen=True)
class Binomial(Kind):
    """Each molecule is kept with this probability."""

    probability: sp.Expr
    name, ranges = "binomial", (Range(highest=1),)
    sampler = "draw.binomial(counts, probability) if probability < 1 else counts"
    thins = True

    def series(self, before: Series) -> Series:
        return thinned(before, self.probability)

    def generating(self, before: GeneratingFunction, *z: sp.Expr) -> sp.Expr:
        return before(*(1 - self.probability + self.probability * x for x in z))

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return self.probability**order * before[order]

    def transition(self) -> tuple[Factor, ...]:
        return _split(self.probability, 1 - self.probability, sp.S.Zero)


@dataclass(frozen=True)
class BetaBinomial(Kind):
    """Each molecule is kept with one probability for the cell, drawn from Beta(a, b)."""

    a: sp.Expr
    b: sp.Expr
    name, ranges = "beta_binomial", (Range(excludes_zero=True), Range(excludes_zero=True))
    sampler = "draw.binomial(counts, draw.beta(a, b))"

    def series(self, before: Series) -> Series:
        return tuple(map(self._term, before))

    def _term(self, term: Term) -> Term:
        """The kth coefficient about z = 1 gains the kth moment of the beta law, (a)_k / (a + b)_k."""
        ratio: TermRatio | None
        match term.factors:
            case () if term.polynomial.is_number:
                return term
            case (Exponential(rate, 1),):
                ratio = TermRatio(rate)
            case (Power(shape, scale),):
                ratio = TermRatio(scale, (shape,))
            case (Hyper(upper, lower, scale, 1),):
                ratio = TermRatio(scale, upper, lower)
            case _:
                ratio = None
        mixed = ratio and summed(ratio * TermRatio(sp.S.One, (self.a,), (self.a + self.b, sp.S.One)), sp.S.One)
        if not mixed or term.polynomial.atoms(sp.Dummy):
            raise NotDerived("no closed form was found for this law after a beta-distributed capture")
        return replace(term, factors=mixed.factors)

    def drawn(self, number: sp.Symbol) -> Draw:
        return Draw("beta", (self.a, self.b), Binomial(number))

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return sp.rf(self.a, order) / sp.rf(self.a + self.b, order) * before[order]

    def transition(self) -> tuple[Factor, ...]:
        total = self.a + self.b
        return _split(self.a / total, self.b / total, 1 / total)


@dataclass(frozen=True)
class Poisson(Kind):
    """A Poisson number of reads for each molecule, of this mean."""

    reads: sp.Expr
    name, ranges = "poisson", (Range(),)
    sampler = "draw.reads(counts, reads)"

    def generating(self, before: GeneratingFunction, *z: sp.Expr) -> sp.Expr:
        return before(*(sp.exp(self.reads * (x - 1)) for x in z))

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return self.reads**order * raw_moment(before, order)

    def transition(self) -> tuple[Factor, ...]:
        return (Factor(AFTER, self.reads * BEFORE),)


@dataclass(frozen=True)
class GammaPoisson(Kind):
    """A Poisson number of reads for each molecule, with one mean for the cell, drawn from Gamma(shape, scale)."""

    shape: sp.Expr
    scale: sp.Expr
    name, ranges = "gamma_poisson", (Range(), Range())
    sampler = "draw.reads(counts, draw.gamma(shape) * scale)"

    def drawn(self, number: sp.Symbol) -> Draw:
        return Draw("gamma", (self.shape, self.scale), Poisson(number if self.shape * self.scale != 0 else sp.S.Zero))

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return sp.rf(self.shape, order) * self.scale**order * raw_moment(before, order)

    def transition(self) -> tuple[Factor, ...]:
        return (Factor(AFTER, self.shape * self.scale * BEFORE, self.scale * BEFORE),)


@dataclass(frozen=True)
class Background(Kind):
    """The count plus an independent Poisson count of this mean: false positives, or ambient RNA."""

    mean: sp.Expr
    name, ranges = "background", (Range(),)
    sampler = "counts + draw.poisson(mean)"
    keeps_zero = False

    def series(self, before: Series) -> Series:
        return before if self.mean == 0 else tuple(map(self._term, before))

    def _term(self, term: Term) -> Term:
        """Two Poisson counts add up to one."""
        poisson = [factor for factor in term.factors if isinstance(factor, Exponential) and factor.stride == 1]
        others = (factor for factor in term.factors if factor not in poisson)
        return replace(term, factors=(*others, Exponential(self.mean + sum(factor.rate for factor in poisson))))

    def generating(self, before: GeneratingFunction, *z: sp.Expr) -> sp.Expr:
        return before(*z) * sp.exp(self.mean * sum(x - 1 for x in z))

    def factorial_moment(self, before: Sequence[sp.Expr], order: int) -> sp.Expr:
        return sp.Add(*(sp.binomial(order, k) * self.mean**k * before[order - k] for k in range(order + 1)))

    def transition(self) -> tuple[Factor, ...]:
        return (Factor(AFTER - BEFORE, self.mean),)


KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in Kind.__subclasses__()}
