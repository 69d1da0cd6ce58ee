"""The equations on vectors of counts: against the reference's rates, and against each other."""

import itertools

import pytest
import sympy as sp
from schemes import scheme

from derive.errors import NotDerived
from derive.language.quantities import Generating, Label, Probability, Rate
from derive.master.delays import EARLIER, SINCE
from derive.master.process import Process
from derive.model.options import Overrides, overridden
from derive.model.support import closed_class
from derive.reference import Reference

MODELS = {
    "division": scheme("0 -> 2 u @ 1", "u -> s @ 3", "u + s -> keep(1/3) u + keep(0) s + 2 s @ 5", species="u s"),
    "instant states": scheme(
        *("x -> y + s @ 2", "y -> y + u @ 3", "y -> x + geometric(1/2) u @ 1", "2 u -> s @ 1"),
        states="x y",
        instant=["y"],
        species="u s",
    ),
}
BOX = list(itertools.product(range(3), repeat=2))
WEIGHTS = {counts: sp.Rational(1, 2 + at) for at, counts in enumerate(BOX)}


def on_the_box(expression):
    """P is 0 outside the box, so every sum can end there."""
    for total in expression.atoms(sp.Sum):
        expression = expression.xreplace({total: total.xreplace({sp.oo: sp.S(4)}).doit()})
    return expression.replace(Probability, lambda _, *counts: WEIGHTS.get(counts, sp.S.Zero))


@pytest.mark.parametrize("name", MODELS)
def test_rates_master_equation_and_generating_function_agree(name):
    process = Process(MODELS[name])
    master, reference, (state,) = process.master, Reference(process.model, {}, 15), process.model.timed
    x, y = process.system.variables
    generating = sp.Add(*(weight * x**j * y**k for (j, k), weight in WEIGHTS.items()))
    change = process.system.right_sides[state].replace(Generating, lambda _, a, b: generating.xreplace({x: a, y: b}))
    change = sp.cancel(change.doit())
    for counts in [(0, 0), (0, 2), (1, 3), (2, 1)]:
        to = sp.Tuple(*counts)
        rates = {source: master.rate(state, sp.Tuple(*source), state, to).doit() for source in BOX if source != counts}
        for source, rate in rates.items():
            assert float(rate) == pytest.approx(
                float(reference.value(Rate(Label(state), *source, Label(state), *counts)))
            )
        balance = sum(rates[source] * WEIGHTS[source] for source in rates)
        balance -= master.leaving_rate(state, to).doit() * WEIGHTS.get(counts, 0)
        assert on_the_box(master.right_side(state, to)) == balance
        coefficient = change.diff(y, counts[1]).subs(y, 0).diff(x, counts[0]).subs(x, 0)
        assert coefficient == balance * sp.factorial(counts[0]) * sp.factorial(counts[1])


def test_a_start_outside_the_closed_class_widens_the_equations():
    process = Process(scheme("x -> y @ a", "x -> x + m @ s", "0 -> m @ 1", "m -> 0 @ v", states="x y"))
    assert (set(process.system.forms), set(process.in_time.system.forms)) == ({"y"}, {"x", "y"})


def test_a_start_chooses_a_closed_class():
    model = scheme("x -> y @ a", "x -> z @ b", "0 -> m @ s", "m -> 0 @ v", states="x y z")
    assert closed_class(overridden(model, Overrides(start=(("z", "1"),)))).states == {"z"}
    with pytest.raises(NotDerived, match="depends on the start"):
        closed_class(overridden(model, Overrides(start=(("x", "1"),))))


def test_a_stationary_poisson_law_solves_the_delay_equation():
    process = Process(scheme("0 -> m @ 3", "m -> 0 @ after(2)"))
    with pytest.raises(NotDerived, match="no master equation"):
        process.master  # noqa: B018
    (line,) = process.delay_equation.lines
    poisson = lambda n: 6**n / sp.factorial(n)  # noqa: E731
    right_side = line.right_side.subs(*line.counts, 4).replace(EARLIER, lambda _: 1)
    right_side = right_side.replace(Probability, lambda _, n: poisson(n))
    assert right_side != 0 and right_side.replace(SINCE, lambda _, n, __: poisson(n)) == 0
