"""What a formula can ask of a model, as unevaluated SymPy functions.

The symbolic route replaces them by formulas, and the reference by numbers.
"""

from collections.abc import Mapping

import sympy as sp
from sympy.printing.printer import Printer


class Label(sp.AtomicExpr):
    """The name of a state, a species or a channel as the argument of a quantity. It is no variable.

    In a polynomial or a condition, a species stands for its true count, and a state for 1 where it is occupied, else 0.
    """

    is_commutative = is_integer = is_nonnegative = True
    name: str

    def __new__(cls, name: str) -> "Label":
        label = super().__new__(cls)
        label.name = name
        return label

    def __getnewargs__(self) -> tuple[str]:
        return (self.name,)

    def _hashable_content(self) -> tuple[str]:
        return (self.name,)

    def _sympystr(self, _printer: object) -> str:
        return self.name

    def _latex(self, _printer: object) -> str:
        return r"\mathrm{" + self.name.replace("_", r"\_").replace(" ", r"\ ") + "}"

    def _pretty(self, printer: Printer) -> object:
        return printer.emptyPrinter(self)


# In place of a state: all states together. In place of a species: the observed count.
WHOLE = Label("*")


class Regime(sp.Expr):
    """When a quantity is taken. It is a SymPy object, so that a time or a lag among its `args` can be a variable."""

    is_commutative = True


class Stationary(Regime):
    """In the stationary state."""


STATIONARY = Stationary()


class AtTime(Regime):
    """At a time after the model's start."""

    @property
    def time(self) -> sp.Expr:
        return self.args[0]


class Passage(Regime):
    """From the model's start until a condition in labels first holds, as in Label("m") >= 4 or Eq(Label("on"), 1)."""

    @property
    def condition(self) -> sp.Basic:
        return self.args[0]

    def target(self, state: str, counts: Mapping[str, sp.Expr | int]) -> sp.Basic:
        """The condition in that state, with these counts by species."""
        labels = self.condition.atoms(Label)
        return self.condition.xreplace({x: sp.S.Zero + counts.get(x.name, int(x.name == state)) for x in labels})


class Quantity(sp.Function):
    """A kind, which is the class, with a state or species, counts, and a regime.

    The arguments fill the kind's `slots`. Where a slot is "n" or "z", there is one argument for each channel, or in
    `rate` and `ddt` for each species. A regime other than the kind's default is one more argument, the last.

    >>> quantity = Probability(Label("on"), 3)
    >>> quantity, quantity.state, quantity.counts, quantity.regime
    (P(on, 3), on, (3,), Stationary())
    """

    spelling: str  # the name that users write
    slots: tuple[str, ...]  # each "state", "species", or the usual letter of a number
    default_regime: Regime | None = STATIONARY
    is_commutative = True
    is_extended_real = True

    @property
    def labels(self) -> tuple[Label, ...]:
        """The states or the species that it names."""
        return tuple(argument for argument in self.args if isinstance(argument, Label))

    @property
    def state(self) -> Label:
        """The first state that it names."""
        return self.args[0] if self.slots[:1] == ("state",) else WHOLE

    @property
    def counts(self) -> tuple[sp.Expr, ...]:
        """Its numbers: counts, the order of a moment, or the point at which G is taken."""
        return tuple(argument for argument in self.args if not isinstance(argument, Label | Regime))

    @property
    def regime(self) -> Regime | None:
        """None for what the process has at all times, whatever its law: its rates and its burst sizes."""
        return self.args[-1] if isinstance(self.args[-1], Regime) else self.default_regime

    def in_regime(self, regime: Regime) -> "Quantity":
        """The same kind of quantity, taken then."""
        arguments = self.args[:-1] if isinstance(self.args[-1], Regime) else self.args
        return self.func(*arguments) if regime == self.default_regime else self.func(*arguments, regime)

    @property
    def is_number(self) -> bool:
        return False

    def _eval_evalf(self, _precision: int) -> None:
        return None

    def _as_written(self) -> sp.Expr:
        """As users write it: a model's only state, or all its states together, go unnamed."""
        shown = [argument for argument in self.args if argument not in (WHOLE, Label(""))]
        if isinstance(self.regime, Passage):
            shown = [self.regime.condition, *shown[:-1]]
        elif isinstance(self.regime, AtTime):  # the time is a claim's key, and no argument
            shown = shown[:-1]
        return sp.Function(self.spelling)(*shown) if shown else sp.Symbol(self.spelling)

    def _sympystr(self, printer: Printer) -> str:
        return printer._print(self._as_written())

    _pretty = _sympystr

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        word = self.spelling if len(self.spelling) == 1 else Label(self.spelling)._latex(printer)
        shown = ", ".join(map(printer._print, self._as_written().args))
        return word + (rf"{{\left({shown}\right)}}" if shown else "") + (f"^{{{exp}}}" if exp else "")


class Mean(Quantity):
    spelling, slots = "mean", ("species",)


class Variance(Quantity):
    spelling, slots = "variance", ("species",)


class Fano(Quantity):
    spelling, slots = "fano", ("species",)


class Covariance(Quantity):
    spelling, slots = "covariance", ("species", "species")


class Moment(Quantity):
    """The raw moment of the observed count."""

    spelling, slots = "moment", ("k",)


class FactorialMoment(Quantity):
    spelling, slots = "factorial_moment", ("k",)


class ZeroInflation(Quantity):
    """Of WHOLE: the w of G = w + (1 - w) F, where F is the law that the counts above 0 follow."""

    spelling, slots = "zero_inflation", ("species",)


class Occupancy(Quantity):
    """The probability of a state."""

    spelling, slots = "P", ("state",)


class Probability(Quantity):
    """Of a state together with an observed count."""

    spelling, slots = "P", ("state", "n")


class Generating(Quantity):
    spelling, slots = "G", ("state", "z")


class Flux(Quantity):
    """The rate of entry into a state from other states."""

    spelling, slots = "flux", ("state",)


class Expectation(Quantity):
    """Of a polynomial in the labels of species, which stand for their true counts."""

    spelling, slots = "expectation", ("polynomial",)

    @property
    def polynomial(self) -> sp.Expr:
        return self.args[0]


class Autocovariance(Quantity):
    """In the stationary state, Cov(the first true count at time 0, the second at tau). WHOLE is the one channel's."""

    spelling, slots = "autocovariance", ("species", "species", "tau")


class Autocorrelation(Quantity):
    """The autocovariance over the product of the two standard deviations."""

    spelling, slots = "autocorrelation", ("species", "species", "tau")


class Spectrum(Quantity):
    """2 times the integral of the autocovariance times cos(omega tau), from 0 to infinity."""

    spelling, slots = "spectrum", ("species", "omega")


class PassageMean(Quantity):
    """Of the time until a condition first holds. The regime of this kind and of the next three is a `Passage`."""

    spelling, slots, default_regime = "passage_mean", (), None


class PassageVariance(Quantity):
    spelling, slots, default_regime = "passage_variance", (), None


class PassageSurvival(Quantity):
    spelling, slots, default_regime = "passage_survival", ("t",), None


class PassageDensity(Quantity):
    spelling, slots, default_regime = "passage_density", ("t",), None


class LeavingRate(Quantity):
    spelling, slots, default_regime = "rate", ("state", "n"), None


class Rate(Quantity):
    """Between two different microstates, summed over all paths through instant states."""

    spelling, slots, default_regime = "rate", ("state", "n", "state", "n"), None


class Burst(Quantity):
    """The probability that a burst has k molecules."""

    spelling, slots, default_regime = "burst", ("k",), None


class Ddt(Quantity):
    """The master equation's right side."""

    spelling, slots, default_regime = "ddt", ("state", "n"), None


def at_time(expression: sp.Basic, time: sp.Expr) -> sp.Basic:
    """With each quantity that has a value at a time taken at that one. Correlations stay stationary."""
    always_stationary = Autocovariance | Autocorrelation | Spectrum
    return expression.replace(
        lambda part: (
            isinstance(part, Quantity) and part.regime == STATIONARY and not isinstance(part, always_stationary)
        ),
        lambda quantity: quantity.in_regime(AtTime(time)),
    )
