"""What SBML can say and a reaction scheme cannot."""

from typing import TYPE_CHECKING

import sympy as sp

from derive.errors import InputError
from derive.model.sbml.mathml import libsbml

if TYPE_CHECKING:
    from libsbml import Model, SBase

_HARMLESS_PACKAGES = ("layout", "render", "groups", "l3v2extendedmath")
_REFUSED = {
    "event": "an event",
    "rateRule": "a rate rule",
    "algebraicRule": "an algebraic rule",
    "constraint": "a constraint",
    "stoichiometryMath": "a formula as a stoichiometry",
}


def check_element(model: "Model", element: "SBase") -> None:
    kind, package = element.getElementName(), element.getPackageName()
    if kind in _REFUSED:
        raise InputError(f"{_REFUSED[kind]} cannot be represented")
    if package not in ("core", *_HARMLESS_PACKAGES):
        raise InputError(f"the SBML package '{package}' is not supported")
    if kind in ("model", "species") and element.isSetConversionFactor():
        raise InputError("a conversion factor cannot be represented")
    if kind == "reaction" and element.getFast():
        raise InputError("a fast reaction cannot be represented; give it its rates, and use --fast")
    if kind == "model" and element.isSetExtentUnits():
        _check_units(model, element.getExtentUnits(), "the reactions' extent")
    if kind == "species":
        _check_units(model, element.getSubstanceUnits() or model.getSubstanceUnits() or "substance", "its amount")


def _check_units(model: "Model", units: str, what: str) -> None:
    definition = model.getUnitDefinition(units)
    if definition is None:
        counts = units in ("item", "dimensionless", "substance")
    else:
        plain = (libsbml.UNIT_KIND_ITEM, libsbml.UNIT_KIND_DIMENSIONLESS)
        counts = all(x.getKind() in plain and (x.getScale(), x.getMultiplier()) == (0, 1) for x in definition.units)
    if not counts:
        raise InputError(f"{what} is in '{units}', and a stochastic model counts molecules, in the unit 'item'")


def is_net_law(rate: sp.Expr, reactants: list[sp.Symbol], is_reversible: bool) -> bool:
    """Whether the rate is negative with no reactant left; or for a reversible reaction, at some other counts."""
    if rate.is_nonnegative:
        return False
    symbols = sorted(rate.free_symbols, key=str)
    counts = [symbol for symbol in symbols if symbol.is_integer]
    points = [{count: sp.Integer(level) for count in counts} for level in (0, 1, 3)]
    points += [{**point, count: sp.Integer(10**9)} for point in points for count in counts]
    if not is_reversible:
        points = [{**point, **dict.fromkeys(reactants, sp.S.Zero)} for point in points if reactants]
    others = {symbol: sp.Rational(1, 2 + at) for at, symbol in enumerate(symbols) if not symbol.is_integer}
    return any(rate.subs(others).evalf(subs=point).is_negative for point in points)
