"""The coordinates of a model whose law is zero-inflated negative binomial (ZINB), or one of that law's limits."""

from dataclasses import replace

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from derive.fitting.models.problems import Assignment, FitProblem, family_of, listed, value_at
from derive.fitting.models.records import Link, ParametrisedModel, inflation_link
from derive.fitting.optimiser.space import Coordinate, CoordinateKind, search_space
from derive.fitting.optimiser.tape import record_tape
from derive.runtime.compiled_law import ZINB_KERNEL

# Whatever can be reported is a product of powers of these: w, 1 - w, the negative binomial's mean, and 1/lam.
_W, _KEPT, _MU, _DISPERSION = sp.symbols("w kept mu dispersion", positive=True, cls=sp.Dummy)


def parametrise_zinb(problem: FitProblem) -> ParametrisedModel | None:
    """None unless the free parameters reach every such law, and the fitted law gives them back."""
    model, design = problem.derivation.model, problem.design
    if not design.is_plain or design.given or not problem.free or (family := family_of(problem)) is None:
        return None
    factors = {_MU: family.mean}
    if family.w != 0:
        factors |= {_W: family.w, _KEPT: 1 - family.w}
    if family.h != 0:
        factors[_DISPERSION] = family.h / family.mean
    coordinates = [formula for factor, formula in factors.items() if factor is not _KEPT]
    points = problem.generic_points(8)
    redundancy, held, notes = problem.redundancy(
        [np.array([problem.log_gradient(formula, point) for formula in coordinates]) for point in points[:3]]
    )
    if redundancy.rank < len(coordinates):
        return None
    wanted = {**{parameter.name: parameter for parameter in model.parameters}, **problem.removed, **problem.quantities}
    products = _as_products(wanted, factors, [{**point, **held} for point in points])
    known = {parameter: products.get(parameter.name) for parameter in model.parameters}
    if len(products) == len(wanted):
        products |= {name: formula.xreplace(known) for name, formula in problem.optional.items()}
    else:
        # Beside parameters that stay unknown, a value held only to set their scale would mean nothing.
        products = _as_products(wanted, factors, points)
        if problem.restricted or not model.fit_combinations or not products.keys() >= problem.quantities.keys():
            return None
        blank = listed([name for name in wanted if name not in products])
        notes = [f"the law depends on the rates only through {listed(model.fit_combinations)}; left empty: {blank}"]
        products |= _as_products(dict(problem.optional), factors, points)
    given = tuple(name for name in (*map(str, held), *problem.removed) if name in products)
    found = _in_zinb_coordinates(model.name, tuple(wanted | products), given, products, list(factors), notes)
    if problem.asked.everything:
        return replace(found, links={**found.links, "mean": Link(found.coordinates[found.has("inflation")].symbol)})
    return found


def _as_products(
    wanted: dict[str, sp.Expr | None], factors: Assignment, points: list[Assignment]
) -> dict[str, sp.Expr]:
    table = [[value_at(formula, point) for formula in factors.values()] for point in points]
    products = {name: _as_product(formula, list(factors), table, points) for name, formula in wanted.items()}
    return {name: product for name, product in products.items() if product is not None}


def _as_product(
    formula: sp.Expr | None, factors: list[sp.Symbol], table: list[list[sp.Expr]], points: list[Assignment]
) -> sp.Expr | None:
    """The formula as a constant times powers of the factors, whose values at the points are in the table; or None."""
    if formula is None:
        return None
    values = [value_at(formula, point) for point in points]
    if len(set(values)) == 1:
        return values[0]
    design = np.log(np.abs(np.array([[np.e, *row] for row in table], float)))
    fitted = np.linalg.lstsq(design, np.log(np.abs(np.array(values, float))))[0]
    powers = [sp.Rational(round(12 * power), 12) for power in fitted[1:]]
    first, *others = (value / sp.prod(map(sp.Pow, row, powers)) for value, row in zip(values, table, strict=True))
    if not first.is_positive or any(abs(other / first - 1) > 1e-20 for other in others):
        return None
    return (1 if abs(first - 1) < 1e-20 else first) * sp.prod(map(sp.Pow, factors, powers))


def _in_zinb_coordinates(
    name: str,
    columns: tuple[str, ...],
    held: tuple[str, ...],
    products: dict[str, sp.Expr],
    factors: list[sp.Symbol],
    notes: list[str],
) -> ParametrisedModel:
    kinds: dict[sp.Symbol, CoordinateKind] = {_W: "inflation", _MU: "mean", _DISPERSION: "dispersion"}
    own = {factor: Coordinate(kind) for factor, kind in kinds.items() if factor in factors}
    inflation, mean, dispersion = (own[factor].symbol if factor in own else sp.S.Zero for factor in kinds)
    meaning = {
        _W: -expm1(-inflation),
        _KEPT: sp.exp(-inflation),
        _MU: sp.exp(mean + inflation),
        _DISPERSION: expm1(dispersion),
    }

    def link_of(product: sp.Expr) -> Link:
        """One on which the quantity stays smooth where w or 1/lam reaches 0."""
        if product == _W:
            return inflation_link(own[_W])
        powers = product.as_powers_dict()
        signs = {sp.sign(powers[factor]) for factor in (_W, _DISPERSION) if factor in powers}
        if signs == {1}:
            return Link(log1p(product.xreplace(meaning)), lambda ends: np.expm1(np.maximum(ends, 0.0)))
        if signs == {-1}:
            return Link(log1p((1 / product).xreplace(meaning)), lambda ends: 1 / np.expm1(np.maximum(ends, 0.0)))
        return Link(sp.log(product.xreplace(meaning)))

    formulas = {column: product.xreplace(meaning) for column, product in products.items()} | {"mean": sp.exp(mean)}
    links = {column: link_of(product) for column, product in products.items() if product.free_symbols}
    coordinates = tuple(own.values())
    rates = tuple(meaning[factor] for factor in (_W, _MU, _DISPERSION))
    tape, registers = record_tape(
        [coordinate.symbol for coordinate in coordinates],
        [rates],
        [*formulas.values(), *(link.formula for link in links.values())],
    )
    return ParametrisedModel(
        name=name,
        kernel=ZINB_KERNEL,
        coordinates=coordinates,
        rates=rates,
        space=search_space(ZINB_KERNEL, coordinates, tape),
        registers=registers,
        columns=(*columns, "mean"),
        formulas=formulas,
        links=links,
        held=held,
        rank=len(coordinates),
        is_poisson=len(coordinates) == 1,
        notes=tuple(notes),
        is_zinb=True,
        bursting_freedom=int(_DISPERSION in factors),
    )
