"""Names for the long constants in formulas. Equal constants share a name, in whatever form they come."""

from collections import Counter
from contextlib import suppress

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.rational import TooLarge
from derive.language.quantities import Quantity
from derive.reporting.mathematics.glossary import Glossary
from derive.reporting.mathematics.shortening import Shortener, length

LONGEST_UNNAMED = 11
LONGEST_REPEATED = 6
MAX_DIGITS = 24


class Constants:
    def __init__(self, glossary: Glossary, shorten: Shortener) -> None:
        self._glossary, self._shorten = glossary, shorten
        self._names: dict[sp.Expr, sp.Symbol] = {}  # by normal form
        self._normal_forms: dict[sp.Symbol, sp.Expr] = {}

    def named_in(self, formula: sp.Basic) -> sp.Basic:
        """The formula itself is never replaced by a name."""
        uses = Counter(part for part in sp.preorder_traversal(formula) if part.is_Add)

        def inside(part: sp.Basic) -> sp.Basic:
            if part.is_Rational and max(abs(part.p), part.q) >= 10**MAX_DIGITS:
                return sp.sign(part) * self._glossary.named("C", abs(part))
            if part.is_Atom or isinstance(part, Quantity | sp.Derivative | sp.Subs):
                return part
            if isinstance(part, sp.Sum | sp.Product | sp.Integral):
                return part.func(inside(part.function), *part.limits)
            rebuilt = part.func(*map(inside, part.args))
            if part is formula:
                return rebuilt
            if isinstance(rebuilt, sp.hyper) and self._glossary.is_constant(rebuilt):
                return self.name(rebuilt)
            return self._named_terms(rebuilt, uses[part] > 2 or part.has(sp.hyper)) if rebuilt.is_Add else rebuilt

        return inside(formula)

    def _named_terms(self, total: sp.Expr, repeated: bool) -> sp.Expr:
        # An integer stays outside, so that a parameter and its shifts share a name.
        terms, others = sp.sift(total.args, lambda x: self._glossary.is_constant(x) and not x.is_Integer, binary=True)
        constant = sp.Add(*terms)
        if len(terms) < 2 or length(constant) <= LONGEST_REPEATED:
            return total
        if not (repeated or length(constant) > LONGEST_UNNAMED or self._known(constant)):
            return total
        factors = sp.Mul.make_args(self._shorten(constant) if others else constant)
        named = (self.name(part) if part.is_Add and length(part) > LONGEST_REPEATED else part for part in factors)
        return sp.Add(sp.Mul(*named), *others)

    def name(self, constant: sp.Expr) -> sp.Expr:
        """Its name, or the opposite of a name."""
        if known := self._known(constant):
            return known
        if constant.is_Add and all(term.could_extract_minus_sign() for term in constant.args):
            return -self.name(-constant)
        normal = self._normal_form(constant)
        name = self._names[normal] = self._glossary.named("H" if isinstance(constant, sp.hyper) else "C", constant)
        if not isinstance(constant, sp.hyper):
            self._normal_forms[name] = normal
        return name

    def _known(self, constant: sp.Expr) -> sp.Expr | None:
        normal = self._normal_form(constant)
        return -self._names[-normal] if -normal in self._names else self._names.get(normal)

    def _normal_form(self, constant: sp.Expr) -> sp.Expr:
        if isinstance(constant, sp.hyper):
            upper, lower = (list(map(self._normal_form, side)) for side in (constant.ap, constant.bq))
            return sp.hyper(upper, lower, self._normal_form(constant.argument))
        with suppress(TooLarge):
            return tidy(constant.xreplace(self._normal_forms))
        return constant
