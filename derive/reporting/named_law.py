"""A derivation whose law holds a name for its zero inflation or its normaliser, so that all that follows is short."""

from copy import copy
from dataclasses import replace

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.positive_roots import PositiveRoot
from derive.algebra.roots import Root
from derive.algebra.series import Series, Term, Z
from derive.derivation.solutions import Solutions
from derive.derivation.stationary import StationarySolution
from derive.errors import NotDerived, Unsupported
from derive.language.quantities import WHOLE, ZeroInflation
from derive.master.process import Process
from derive.model.records import Model
from derive.reporting.mathematics.glossary import Glossary
from derive.solvers.linear_noise.solution import LinearNoise
from derive.solvers.stationary.law import StationaryLaw
from derive.solvers.stationary.moments import StationaryMoments

MOST_ROOTS = 3


class NamedSolution(StationarySolution):
    def __init__(
        self, process: Process, named_law: StationaryLaw, inflation: sp.Symbol | None, normaliser: sp.Symbol | None
    ) -> None:
        super().__init__(process)
        self.named_law, self.inflation, self.normaliser = named_law, inflation, normaliser

    @property
    def law(self) -> StationaryLaw:
        return self.named_law

    @property
    def moments(self) -> StationaryMoments:
        """With many roots, a moment is far shorter in them than in the rates, and then the law gives it."""
        factors = (factor for term in self.law.total.series for factor in term.factors)
        if len(sp.Tuple(*(factor.at(sp.Dummy()) for factor in factors)).atoms(Root)) > MOST_ROOTS:
            raise NotDerived("the moments are taken from the law")
        return super().moments


def has_normaliser(solution: StationarySolution) -> bool:
    return isinstance(solution, NamedSolution) and solution.normaliser is not None


def with_named_law(solution: StationarySolution, glossary: Glossary) -> StationarySolution:
    if not solution.is_plain or not solution.model.observation.is_single:
        return solution
    try:
        law = solution.law
    except NotDerived:
        return solution
    total, inflation, normaliser = law.total, None, None
    if total.inflated and not total.atom.is_Atom:
        inflation = glossary.define(_inflation_name(solution.model) or glossary.letter("w"), total.atom)

        def in_name(series: Series) -> Series:
            return tuple(replace(term, constant=term.constant / total.weight * (1 - inflation)) for term in series)

        by_state = {state: in_name(series) for state, series in law.by_state.items()}
        law = replace(law, by_state=by_state, total=replace(total, atom=inflation, weight=1 - inflation))
    elif total.atom == 0 and _has_long_normaliser(law):
        scale = _common_factor(total.series)
        normaliser = glossary.define(glossary.letter("N"), 1 / (total.series[0].constant * scale))

        def rescaled(series: Series) -> Series:
            return tuple(Term(tidy(term.polynomial / scale), term.factors, 1 / normaliser) for term in series)

        by_state = {state: rescaled(series) for state, series in law.by_state.items()}
        law = replace(law, by_state=by_state, total=replace(total, series=rescaled(total.series)))
    return NamedSolution(solution.process, law, inflation, normaliser)


def with_named_fixed_point(solutions: Solutions, glossary: Glossary) -> Solutions:
    """Where the fixed point of the linear-noise approximation is not rational in the rates."""
    try:
        point = (noise := copy(solutions.part(LinearNoise))).fixed_point
    except Unsupported:
        return solutions
    if not point.value.has(PositiveRoot) and all(x.exp.is_Integer for x in point.value.atoms(sp.Pow)):
        return solutions
    glossary.meanings[name := sp.Symbol(glossary.numbered("R"), positive=True)] = point.value
    vars(noise)["fixed_point"] = replace(point, value=name)
    return solutions.with_part(LinearNoise, noise)


def _has_long_normaliser(law: StationaryLaw) -> bool:
    """Whether all terms are divided by one sum of special functions."""
    first, *others = {term.constant for series in (law.total.series, *law.by_state.values()) for term in series}
    return not others and law.total.weight == 1 and (1 / first).is_Add and first.has(sp.hyper)


def _common_factor(series: Series) -> sp.Expr:
    """The constant factors that the polynomials of all terms share."""
    factors = [set(sp.Mul.make_args(tidy(term.polynomial))) for term in series]
    return sp.Mul(*(factor for factor in set.intersection(*factors) if not factor.has(Z)))


def _inflation_name(model: Model) -> str | None:
    """The model's own, where the count is observed as it is."""
    direct = model.observation.is_direct
    return next((name for name, meant in model.definitions if direct and meant == ZeroInflation(WHOLE)), None)
