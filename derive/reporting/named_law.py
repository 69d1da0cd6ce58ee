"""A derivation whose law holds a name in place of its zero inflation, so that all that follows from it is short."""

from dataclasses import replace

import sympy as sp

from derive.algebra.roots import Root
from derive.algebra.series import Series
from derive.derivation.stationary import StationarySolution
from derive.errors import NotDerived
from derive.language.quantities import WHOLE, ZeroInflation
from derive.master.process import Process
from derive.model.records import Model
from derive.reporting.mathematics.glossary import Glossary
from derive.solvers.stationary.law import StationaryLaw
from derive.solvers.stationary.moments import StationaryMoments

MOST_ROOTS = 3


class NamedSolution(StationarySolution):
    def __init__(self, process: Process, named_law: StationaryLaw, inflation: sp.Symbol | None) -> None:
        super().__init__(process)
        self.named_law, self.inflation = named_law, inflation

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


def with_named_law(solution: StationarySolution, glossary: Glossary) -> StationarySolution:
    try:
        law = solution.law
    except NotDerived:
        return solution
    total, inflation = law.total, None
    if total.inflated and not total.atom.is_Atom:
        inflation = glossary.define(_inflation_name(solution.model) or glossary.letter("w"), total.atom)

        def in_name(series: Series) -> Series:
            return tuple(replace(term, constant=term.constant / total.weight * (1 - inflation)) for term in series)

        by_state = {state: in_name(series) for state, series in law.by_state.items()}
        law = replace(law, by_state=by_state, total=replace(total, atom=inflation, weight=1 - inflation))
    return NamedSolution(solution.process, law, inflation)


def _inflation_name(model: Model) -> str | None:
    """The model's own, where the count is observed as it is."""
    direct = model.observation.is_direct
    return next((name for name, meant in model.definitions if direct and meant == ZeroInflation(WHOLE)), None)
