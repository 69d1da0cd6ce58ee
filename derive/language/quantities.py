"""What a formula can ask of a model, as unevaluated SymPy functions.

The symbolic route replaces them by formulas, and the reference by numbers.
"""

import sympy as sp
from sympy.printing.printer import Printer


class Label(sp.AtomicExpr):
    """The name of a state or a species as the argument of a quantity. It is no variable."""

    is_commutative = True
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


class Quantity(sp.Function):
    """Base of the quantities. `spelling` is the name that users write."""

    spelling: str
    is_commutative = True
    is_extended_real = True

    @property
    def is_number(self) -> bool:
        return False

    def _eval_evalf(self, _precision: int) -> None:
        return None

    def _as_written(self) -> sp.Expr:
        """As users write it: a model's only state, or all its states together, go unnamed."""
        shown = [argument for argument in self.args if argument not in (WHOLE, Label(""))]
        return sp.Function(self.spelling)(*shown) if shown else sp.Symbol(self.spelling)

    def _sympystr(self, printer: Printer) -> str:
        return printer._print(self._as_written())

    _pretty = _sympystr

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        word = self.spelling if len(self.spelling) == 1 else Label(self.spelling)._latex(printer)
        shown = ", ".join(map(printer._print, self._as_written().args))
        return word + (rf"{{\left({shown}\right)}}" if shown else "") + (f"^{{{exp}}}" if exp else "")


class Mean(Quantity):
    """(species)"""

    spelling = "mean"


class Variance(Quantity):
    """(species)"""

    spelling = "variance"


class Fano(Quantity):
    """(species)"""

    spelling = "fano"


class Covariance(Quantity):
    """(species, species)"""

    spelling = "covariance"


class Moment(Quantity):
    """(k): the raw moment of the observed count."""

    spelling = "moment"


class FactorialMoment(Quantity):
    """(k)"""

    spelling = "factorial_moment"


class ZeroInflation(Quantity):
    """(WHOLE): the w of G = w + (1 - w) F, where F is the law that the counts above 0 follow."""

    spelling = "zero_inflation"


class Probability(Quantity):
    """(state, n): of that state and the observed count n."""

    spelling = "P"


class Occupancy(Quantity):
    """(state): the probability of the state."""

    spelling = "P"


class Generating(Quantity):
    """(state, z)"""

    spelling = "G"


class Flux(Quantity):
    """(state): the stationary rate of entry from other states."""

    spelling = "flux"


class Rate(Quantity):
    """(state, n, state, n): between two different microstates, summed over all paths through instant states."""

    spelling = "rate"


class LeavingRate(Quantity):
    """(state, n)"""

    spelling = "rate"


class Burst(Quantity):
    """(k): the chance that a burst has k molecules."""

    spelling = "burst"


class Ddt(Quantity):
    """(state, n): the master equation's right side."""

    spelling = "ddt"
