"""Extrinsic noise where the nodes of a quadrature miss what matters: far out, or between two of them."""

import math

import mpmath
import numpy as np
import pytest
from schemes import scheme
from scipy import integrate, stats

import derive

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
BRANCHING = ["0 -> m @ 1", "m -> 2 m @ b"]
DECAY = "m -> 0 @ 1"


def load(distribution, *reactions, **keys):
    model = scheme(*reactions, parameters=["x", "y"], extrinsic={"b": f"{distribution}(x, y)"}, **keys)
    return derive.load_module(model)


@pytest.mark.parametrize(
    ("distribution", "reactions", "given"),
    [
        ("lognormal", BRANCHING, {"x": 0.5, "y": 0.3, "time": 1}),
        ("lognormal", [*BRANCHING, DECAY], {"x": 0.1, "y": 0.01, "time": 1}),
        ("gamma", [*BRANCHING, DECAY], {"x": 2, "y": 0.01, "time": 120}),
        ("lognormal", ["0 -> m @ exp(b)"], {"x": 0.5, "y": 0.1, "time": 1}),
        ("lognormal", ["0 -> m @ 1/(1 + m)", BRANCHING[1]], {"x": 0.1, "y": 0.1, "time": 1}),
    ],
)
def test_an_infinite_moment_is_refused(distribution, reactions, given):
    module = load(distribution, *reactions)
    for function in (module.mean, module.var):
        with pytest.raises(ValueError, match="moment is infinite.*values of b"):
            function(**given)


def test_the_order_decides_whether_a_moment_is_infinite():
    module = load("gamma", *BRANCHING, DECAY, define={"square": "expectation(m^2)"})
    given = {"x": 2, "y": 0.01, "time": 60}
    exact = mpmath.quad(lambda t: mpmath.exp(-t) / (1 - t / 100) ** 2, [0, 5, 20, 60])
    assert module.mean(**given) == pytest.approx(float(exact), rel=1e-12)
    for function in (module.var, module.square):
        with pytest.raises(ValueError, match="moment is infinite"):
            function(**given)


@pytest.mark.parametrize("y", [0.01, 1e-5])
def test_rare_cells_without_a_stationary_law(y):
    module = load("gamma", *BRANCHING, DECAY)
    for ask in (module.mean, lambda **given: module.pmf(1, **given)):
        with pytest.raises(ValueError, match="no stationary law: .* values of b"):
            ask(x=2, y=y)
    with pytest.raises(ValueError, match="no stationary law before time 0"):
        module.mean(x=2, y=y, time=1, before={"x": 3})


def test_probabilities_in_time_need_no_moment():
    ours = load("lognormal", *BRANCHING).pmf(0, x=0.1, y=0.1, time=1)
    assert ours == pytest.approx(math.exp(-1), rel=1e-12)


def test_bounded_growth_has_a_stationary_law():
    module = load("beta", "0 -> m @ 1", "m -> 2 m @ b/2", DECAY)
    exact = integrate.quad(lambda b: (1 - b / 2) ** (2 / b) * stats.beta.pdf(b, 2, 3), 0, 1, epsabs=1e-14)[0]
    assert module.pmf(0, x=2, y=3) == pytest.approx(exact, rel=1e-12)


def test_rare_cells_that_decide_a_finite_mean():
    module = load("beta", "m -> 2 m @ b", "m -> 0 @ 1/2", "0 -> m @ 1")
    with mpmath.workdps(30):
        points = mpmath.linspace(0, 1200, 61)
        exact = mpmath.quad(lambda t: mpmath.exp(-t / 2) * mpmath.hyp1f1(2, 202, t), points, method="gauss-legendre")
    assert module.mean(x=2, y=200, time=1200) == pytest.approx(float(exact), rel=1e-12)


@pytest.mark.parametrize("rate", ["10 if b > 2.1 and b < 2.3", "max(0, 1 - 10*abs(b - 2.2))", "floor(b)"])
def test_a_rate_that_is_not_smooth_is_refused(rate):
    module = load("gamma", f"0 -> m @ {rate}", "0 -> m @ 1", DECAY)
    for ask in (module.mean, lambda **given: module.pmf(1, **given)):
        with pytest.raises(ValueError, match="not smooth in it"):
            ask(x=2, y=1, time=1)
    module.simulate([1.0], x=2, y=1, rng=0)


def test_a_window_between_two_delays_is_refused():
    module = load("gamma", "m -> p @ after(b)", "p -> 0 @ after(1/100)", species="m p")
    with pytest.raises(ValueError, match="not smooth"):
        module.pmf(0, 1, x=2, y=1, time=2.2, start={"m": 1})


def test_a_peak_between_the_nodes():
    module = load("gamma", "0 -> m @ 1 + 10*exp(-((b - 2.2)/y)^2)")
    mean = (
        1
        + 10
        * integrate.quad(
            lambda b: np.exp(-(((b - 2.2) / 0.02) ** 2)) * stats.gamma.pdf(b, 100, scale=0.02), 2, 2.4, epsabs=1e-14
        )[0]
    )
    assert module.mean(x=100, y=0.02, time=1) == pytest.approx(mean, rel=1e-12)


@pytest.mark.parametrize(
    "peak", ["exp(-(1e6*(b - 2.2))^2)", "1/(1 + (1e4*(b - 2.2))^8)", "tanh(1e4*(b - 2.2)) - tanh(1e4*(b - 2.21))"]
)
def test_a_peak_too_narrow_for_the_nodes_is_refused(peak):
    with pytest.raises(ValueError, match="too sharply with b"):
        load("gamma", f"0 -> m @ 1 + {peak}").mean(x=2, y=1, time=1)


@pytest.mark.parametrize("shape", [0.3, 3])
def test_a_hill_function_of_the_variable(shape):
    with mpmath.workdps(30):
        exact = mpmath.quad(lambda b: b ** (shape + 3) * mpmath.exp(-b) / (1 + b**4), [0, 1, 4, 20, 200])
    ours = load("gamma", "0 -> m @ 1/(1 + (1/b)^4)", "m -> m + p @ b", species="m p").mean("m", x=shape, y=1, time=1)
    assert ours == pytest.approx(float(exact) / math.gamma(shape), rel=1e-12)
