"""Substitution into values, and their derivatives."""

from collections.abc import Mapping

from derive.algebra.rational import Ratio, evaluate
from derive.proving.case import Case, Unprovable
from derive.proving.signs import divide


def substitute(case: Case, value: Ratio, images: Mapping[int, Ratio]) -> Ratio:
    """The value with variables replaced, which must keep to their own ranges."""
    changed = {
        index: images[index] if index in images else _remade(case, index, images)
        for index in sorted(value.generators, reverse=True)
        if not case.dependence[index].isdisjoint(images)
    }
    if not changed:
        return value
    return divide(case, evaluate(value.numerator, changed), evaluate(value.denominator, changed))


def _remade(case: Case, index: int, images: Mapping[int, Ratio]) -> Ratio:
    atom = case.atoms[index]
    if atom.make is None:
        raise Unprovable
    if atom.bound is None:
        return atom.make(case, *(substitute(case, argument, images) for argument in atom.arguments))
    if atom.kind == "integral":
        free = {index: image for index, image in images.items() if index != atom.bound}
        if atom.bound in case.variables(*free.values()):
            raise Unprovable
        return atom.make(case, substitute(case, atom.arguments[0], free), atom.bound)
    body, last = atom.arguments
    fresh = case.index(substitute(case, last, images))
    return atom.make(case, substitute(case, body, {**images, atom.bound: case.generator(fresh)}), fresh)


def resolved(case: Case, value: Ratio) -> Ratio:
    """The value in the variables that the case now uses."""
    while not case.variables(value).isdisjoint(case.replaced):
        value = substitute(case, value, case.replaced)
    return value


def derivative(case: Case, value: Ratio, variable: int) -> Ratio:
    case.check_time()
    total = value.partial(variable) if variable in value.generators else case.zero
    for index in case.functions_of(variable, value):
        if (differentiate := case.atoms[index].differentiate) is None:
            raise Unprovable
        total += value.partial(index) * differentiate(case, index, lambda inner: derivative(case, inner, variable))
    return case.reduced(total)
