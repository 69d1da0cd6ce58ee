"""A decimal parameter puts a guard or a zero on the same count in a call as it does in the exact model."""

import numpy as np
import pytest
import sympy as sp
from schemes import scheme

import derive
from derive.codegen.ties import with_ties, with_zeros
from derive.language import quantities as q
from derive.reference import Reference

m, c, V = sp.Symbol("m", integer=True, nonnegative=True), *sp.symbols("c V", positive=True)


def exact_mean(model, **values):
    return float(Reference(model, {name: str(value) for name, value in values.items()}, 15).value(q.Mean(q.WHOLE)))


@pytest.mark.parametrize(
    "formula",
    [
        *(sp.Rel(m, c * V, order) for order in ("<", "<=", ">", ">=", "==", "!=")),
        m < (1 - c) * V,
        m / V - c >= 0,
        sp.Eq(m, sp.floor(c * V)),
        sp.Eq(with_zeros((m / V - c) ** 2, m), 0, evaluate=False),
    ],
    ids=str,
)
def test_every_percentage_against_integers(formula):
    in_floats = sp.lambdify((m, c, V), with_ties(formula), "math")
    for percent in range(1, 100, 3):
        for count in {percent - 1, percent, percent + 1, 100 - percent}:
            exact = formula.subs({m: count, c: sp.Rational(percent, 100), V: 100})
            assert in_floats(float(count), percent / 100, 100.0) == bool(exact), (percent, count)


def test_a_guard_in_the_kernel_and_the_simulator():
    model = scheme("0 -> m @ 500 if m < c*V", "m -> 0 @ 1")
    module, shares = derive.load_module(model), [0.07, 0.55, 0.0700000001]
    assert module.mean(c=shares, V=100) == pytest.approx([exact_mean(model, c=c, V=100) for c in shares], rel=1e-12)
    assert module.simulate(np.arange(20), c=0.07, V=100, rng=0)["m"].max() == 7


@pytest.mark.parametrize(
    ("removal", "values", "mean"),
    [("1 if m != K/a", {"K": 0.3, "a": 0.1}, 3.2906), ("propensity(m*(a*m - K)^2)", {"K": 20, "a": 0.1}, 200.404)],
)
def test_a_barrier(removal, values, mean):
    model = scheme("0 -> m @ 1", f"m -> 0 @ {removal}")
    assert exact_mean(model, **values) == pytest.approx(mean, rel=2e-5)
    assert derive.load_module(model).mean(**values) == pytest.approx(exact_mean(model, **values), rel=1e-11)
