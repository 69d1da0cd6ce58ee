"""One differential equation for the generating function of the count, and its recurrence."""

from dataclasses import dataclass
from itertools import zip_longest

import sympy as sp

from derive.algebra.field import coefficients
from derive.algebra.operators import INDEX, Key, scalar_equation
from derive.algebra.rational import TooLarge
from derive.algebra.recognition import recurrence
from derive.algebra.series import Z
from derive.errors import NotDerived
from derive.language.quantities import WHOLE, Probability
from derive.master.generating import Constant, Form, Function, GeneratingSystem, as_expression

MAX_TERMS = 1500
MAX_STATES = 10


@dataclass(frozen=True)
class ScalarForm:
    """Both expressions are 0. They speak of the true count, summed over the timed states."""

    equation: sp.Expr  # in G(z), its derivatives and boundary probabilities
    order: int
    shifts: dict[int, sp.Expr]  # the coefficient of P(n + shift), in INDEX = n
    start: int  # the least n for which the recurrence holds, with P = 0 at negative counts

    def recurrence(self, n: sp.Expr) -> sp.Expr:
        return sp.Add(
            *(weight.xreplace({INDEX: n}) * Probability(WHOLE, n + shift) for shift, weight in self.shifts.items())
        )


def scalar_form(system: GeneratingSystem) -> ScalarForm:
    if len(system.variables) > 1:
        raise NotDerived("with several species the equations are partial, and are not reduced to one")
    if len(system.forms) > MAX_STATES:
        raise NotDerived(f"the equations are reduced to one for up to {MAX_STATES} states")
    keys = dict.fromkeys(key for form in system.forms.values() for key in form)
    unbounded = {key.state for key in keys if isinstance(key, Function)}
    if not unbounded:
        raise NotDerived("the closed class is finite, so G is a polynomial")

    def keyed(form: Form) -> dict[Key, sp.Expr]:
        # The probabilities of a state that has only low counts are eliminated, like the functions.
        return {
            (key.state, key.orders[0])
            if isinstance(key, Function)
            else (key, None if key.state in unbounded else 0): entry
            for key, entry in form.items()
        }

    equations = [form for state, form in system.forms.items() if state in unbounded]
    for form in (form for state, form in system.forms.items() if state not in unbounded):
        powers = {key: coefficients(entry, Z) or [] for key, entry in form.items()}
        if [] in powers.values() or any(isinstance(key, Function) for key in form):
            raise NotDerived("no single equation for G was found")
        equations += [
            dict(zip(form, level, strict=True)) for level in zip_longest(*powers.values(), fillvalue=sp.S.Zero)
        ]

    total: Form = {Function(state, (0,)): sp.S.One for state in system.forms if state in unbounded}
    total |= {key: Z**key.level for key in keys if isinstance(key, Constant) and key.state not in unbounded}
    total = {key: entry for key, entry in total.items() if key.state not in system.instant}
    too_large = NotDerived(f"the scalar equation has more than {MAX_TERMS} terms")
    try:
        scalar = scalar_equation(list(map(keyed, equations)), keyed(total))
    except TooLarge:
        raise too_large from None
    field, entries = scalar.field, [*scalar.coefficients, *scalar.constants.values()]
    if sum(len(entry.numerator) for entry in entries) > MAX_TERMS:
        raise too_large
    if not scalar.coefficients:
        raise NotDerived("no single equation for G was found")
    ode: Form = {
        Function(WHOLE.name, (order,)): field.expression(entry) for order, entry in enumerate(scalar.coefficients)
    }
    ode |= {key: field.expression(entry) for key, entry in scalar.constants.items()}  # type: ignore[misc]
    equation = as_expression(ode, system.variables)
    shifts = recurrence(field, scalar.coefficients, field.zero)
    weights = {
        -shift: field.expression(field.substituted(weight, INDEX, field.of(INDEX - shift)))
        for shift, weight in sorted(shifts.items())
    }
    start = max((len(field.powers(entry.numerator, Z)) for entry in scalar.constants.values()), default=0)
    return ScalarForm(equation, len(scalar.coefficients) - 1, weights, start)
