"""One case of a proof: the variables, the functions of them that serve as generators, and what is known of signs."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from derive.algebra.rational import Polynomial, Ratio, TooLarge

Signs = frozenset[int]
POSITIVE, NEGATIVE, ZERO = frozenset({1}), frozenset({-1}), frozenset({0})
NONNEGATIVE, NONPOSITIVE, NONZERO = POSITIVE | ZERO, NEGATIVE | ZERO, POSITIVE | NEGATIVE
ANY = NONZERO | ZERO
MAX_FACTORED_TERMS = 3000
RING_SIZES = (32, 96, 320)


class Unprovable(Exception):
    """The statement leaves the class that the prover decides, or has a pole."""


# Any of these ends an attempt at a proof.
DEAD_ENDS = (Unprovable, TooLarge, ZeroDivisionError)


class RingFull(Exception):
    """The proof must start again with more generators."""


class Split(Exception):
    """The sign of this irreducible polynomial is needed, and is open."""

    def __init__(self, polynomial: Ratio) -> None:
        self.polynomial = polynomial


class OpenFloor(Exception):
    """The integer part of this value, which is not negative, is needed."""

    def __init__(self, value: Ratio) -> None:
        self.value = value


@dataclass(frozen=True)
class Atom:
    """A generator: a positive "real" variable, an "integer" one from 0 up, or a function of `arguments`.

    Atoms need not be independent: a relation that is missed loses a proof, and never makes a false one.
    """

    kind: str
    arguments: tuple[Ratio, ...] = ()
    label: Any = None  # what else tells it from others of its kind
    signs: Signs = ANY
    real: bool = True
    make: Callable[..., Ratio] | None = None  # (case, *arguments): the same function at other arguments
    differentiate: Callable[..., Ratio] | None = None  # (case, its index, the derivative of a Value): its derivative
    bound: int | None = None  # the index of a sum, which runs in the first argument


class Case:
    def __init__(self, size: int, deadline: float, contiguous: bool) -> None:
        self.contiguous = contiguous  # whether to use the contiguous relations of pFq
        self.ring, self.size, self.deadline = fmpq_mpoly_ctx.get(("x", size), "lex"), size, deadline
        self.zero, self.one = Ratio(self.ring.constant(0)), Ratio(self.ring.constant(1))
        self.atoms: dict[int, Atom] = {}
        self.dependence: dict[int, frozenset[int]] = {}  # the variables in each generator
        self.relations: dict[int, Polynomial] = {}  # of algebraic atoms; each is monic in its atom
        self.replaced: dict[int, Ratio] = {}  # variables written in newer ones, to build a sign in
        self.facts: list[tuple[Ratio, int]] = []  # signs of polynomials that no change of variable could build in
        self.constraints: list[tuple[Ratio, Signs]] = []  # all that defines the case beyond `replaced`
        self.splits: tuple[Ratio, ...] = ()  # their signs, where those are settled, describe the case to a reader
        self.is_thin = False  # whether its last split set a real variable equal to something
        self.floors: list[tuple[Ratio, Ratio]] = []
        self.last: dict[int, Ratio | None] = {}  # of each index of a sum; None for infinity
        self.small: dict[int, Callable[[Case, Ratio], Ratio]] = {}  # infinitesimals: the part that gives the sign
        self.known_signs: dict[str, Signs] = {}
        self.known_functions: dict[str, Ratio] = {}
        self.jets: list[tuple[Any, list[Ratio]]] = []  # of the pFq that contiguous relations have reached
        self.sign_of: Callable[[Case, Ratio], int | None] | None = None  # of a constant, from a rigorous bound
        self.methods: set[str] = set()  # this and the next two are shared by all cases
        self.unshown: set[str] = set()  # the steps that take an integral to converge
        self._factored: dict[str, tuple[fmpq, list[tuple[Polynomial, int]]]] = {}

    def branch(self) -> "Case":
        child = copy.copy(self)
        for name in ("atoms", "dependence", "relations", "replaced", "facts", "constraints", "floors", "last", "small"):
            setattr(child, name, copy.copy(getattr(self, name)))
        child.known_signs, child.known_functions, child.jets = {}, {}, []
        child.is_thin = False
        return child

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise TimeoutError

    def number(self, rational: int | fmpq) -> Ratio:
        return self.one.lift(rational)

    def generator(self, index: int) -> Ratio:
        return Ratio(self.ring.gen(index), self.one.numerator)

    def monomial(self, exponents: dict[int, int]) -> Ratio:
        return self.product(self.generator(index) ** power for index, power in exponents.items())

    def product(self, factors: Iterable[Ratio]) -> Ratio:
        return self.reduced(math.prod(factors, start=self.one))

    def add(self, atom: Atom) -> int:
        # Newer generators lead in the monomial order, so that a remainder lowers the degree in an algebraic atom.
        index = self.size - 1 - len(self.atoms)
        if index < 0:
            raise RingFull
        self.atoms[index] = atom
        own = {index} if atom.kind in ("real", "integer") else set()
        self.dependence[index] = self.variables(*atom.arguments) - {atom.bound} | own
        return index

    def variable(self, integer: bool = False) -> int:
        return self.add(Atom("integer", signs=NONNEGATIVE) if integer else Atom("real", signs=POSITIVE))

    def index(self, last: Ratio | None) -> int:
        """A new variable that runs from 0 to `last`."""
        index = self.variable(integer=True)
        self.last[index] = last
        return index

    def function(self, atom: Atom) -> Ratio:
        """The generator for this atom, which is new unless an equal one is there."""
        for index, other in self.of_kind(atom.kind):
            alike = other.label == atom.label and len(other.arguments) == len(atom.arguments)
            if alike and all(map(self.equal, other.arguments, atom.arguments)):
                self.atoms[index] = atom  # more may be known of its sign by now
                return self.generator(index)
        return self.generator(self.add(atom))

    def of_kind(self, kind: str) -> Iterator[tuple[int, Atom]]:
        return iter([(index, atom) for index, atom in self.atoms.items() if atom.kind == kind])

    def as_atom(self, value: Ratio) -> Atom | None:
        if len(value.generators) == 1 and value == self.generator(index := min(value.generators)):
            return self.atoms[index]
        return None

    def variables(self, *values: Ratio) -> frozenset[int]:
        return frozenset().union(*(self.dependence[index] for value in values for index in value.generators))

    def functions_of(self, variable: int, value: Ratio) -> list[int]:
        """The generators of the value, other than the variable, that depend on it."""
        return sorted(index for index in value.generators if index != variable and variable in self.dependence[index])

    def is_local(self, *values: Ratio) -> bool:
        """Whether they hold the index of a sum or an infinitesimal."""
        return any(index in self.last or index in self.small for index in self.variables(*values))

    def is_real(self, *values: Ratio) -> bool:
        return all(self.atoms[index].real for value in values for index in value.generators)

    def is_discrete(self, value: Ratio) -> bool:
        """Whether it is a rational function of integer variables alone."""
        return all(self.atoms[index].kind == "integer" for index in value.generators)

    def is_integer(self, value: Ratio) -> bool:
        return (
            value.denominator.is_one() and self.is_discrete(value) and all(c.q == 1 for c in value.numerator.coeffs())
        )

    def is_generic(self, value: Ratio) -> bool:
        """Whether it is a whole number only on a thin set, across which an identity extends by continuity."""
        if any(self.atoms[index].kind == "real" for index in self.variables(value)):
            return True
        if any(index in self.relations and not self.dependence[index] for index in value.generators):
            return True
        return value.constant_term.q != 1 and self.is_integer(value - value.constant_term)

    def reduced(self, value: Ratio) -> Ratio:
        """With the degree in each algebraic atom below that of its relation."""
        if not self.relations or self.relations.keys().isdisjoint(value.generators):
            return value
        numerator, denominator = value.numerator, value.denominator
        for index in sorted(self.relations):
            numerator, denominator = numerator % self.relations[index], denominator % self.relations[index]
        if numerator == value.numerator and denominator == value.denominator:
            return value
        return Ratio.reduced(numerator, denominator)

    def equal(self, left: Ratio, right: Ratio) -> bool:
        if left == right:
            return True
        algebraic = not self.relations.keys().isdisjoint(left.generators | right.generators)
        return algebraic and not self.reduced(left - right)

    def factors(self, value: Ratio) -> tuple[fmpq, list[tuple[Ratio, int]]]:
        """A rational, and irreducible polynomials with coprime integer coefficients, each with its exponent."""
        (top, numerator), (bottom, denominator) = self._factors(value.numerator), self._factors(value.denominator)
        signed = [*numerator, *((factor, -power) for factor, power in denominator)]
        return top / bottom, [(Ratio(factor, self.one.numerator), int(power)) for factor, power in signed]

    def part_with(self, variable: int, value: Ratio) -> Ratio:
        """The product of the factors that depend on the variable."""
        factors = self.factors(value)[1] if variable in self.variables(value) else []
        return math.prod((each**power for each, power in factors if variable in self.variables(each)), start=self.one)

    def _factors(self, polynomial: Polynomial) -> tuple[fmpq, list[tuple[Polynomial, int]]]:
        self.check_time()
        if len(polynomial) > MAX_FACTORED_TERMS or (len(polynomial) > 1 and polynomial.total_degree() > 300):
            raise Unprovable
        key = str(polynomial)
        if key not in self._factored:
            self._factored[key] = polynomial.factor()
        return self._factored[key]
