"""Moments, correlations and passage times, against printed results and against the reference."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from schemes import scheme

import derive
from derive.algebra.accurate import Accurate
from derive.derivation import Derivation
from derive.errors import InputError, NotDerived, Unsupported
from derive.language import quantities as q
from derive.language.meaning import read_value
from derive.master.process import Process
from derive.model.options import scope_of
from derive.model.request import ModelRequest
from derive.pipeline import derivation_of
from derive.reference import Reference

a, b, h, k, s, t, v, w, T = sp.symbols("a b h k s t v w T", positive=True)
N = sp.Symbol("N", integer=True, positive=True)
TELEGRAPH = ("off <-> on @ a, b", "on -> on + m @ s", "m -> 0 @ v")
SPLICING = ("0 -> geometric(1/2) u @ 1", "u -> s @ 2", "s -> 0 @ 3/2")
SWITCH = ("off <-> on @ 3/5, 17/10",)


def model_of(*lines, tables="", states="", species="m", parameters=(), **keys):
    """With a model file's tables and inline tables as text."""
    lists = {
        "states": states.split(),
        "species": species.split(),
        "parameters": list(parameters),
        "reactions": list(lines),
    }
    entries = [f"{key} = {value}" for key, value in {**lists, **keys}.items()]
    return derive.parse_model("\n".join([*entries, tables]))


def quantity(model, text, time=None):
    scope = scope_of(model)
    channels = tuple(channel.name for channel in model.observation.channels)
    names = {"t": t, "w": w, "N": N, **scope.names}
    read = read_value(
        text, replace(scope, names=names, quantities=True, channels=channels, dimension=len(model.species))
    )
    return read if time is None else q.at_time(read, sp.S(time))


def derived(model, text, time=None):
    found = Derivation(model, Process(model)).generic_formula(quantity(model, text, time))
    return found.expression


def number(formula):
    return complex(Accurate(formula).evalf(25))


def same(found, expected):
    symbols = sorted(sp.Tuple(found, expected).free_symbols, key=str)
    point = {x: 4 if x.is_integer else sp.Rational(7 + 3 * at, 11) for at, x in enumerate(symbols)}
    return number(found.subs(point)) == pytest.approx(number(expected.subs(point)), rel=1e-13)


def test_printed_results():
    telegraph, c, decayed = scheme(*TELEGRAPH, states="off on"), a + b, sp.exp(-v * t)
    mean, variance = derived(telegraph, "mean"), derived(telegraph, "variance")
    slow = s**2 * a * b * (decayed - sp.exp(-c * t)) / (c**2 * (c + v) * (c - v))
    assert same(derived(telegraph, "autocovariance(t)"), variance * decayed + slow)
    assert same(
        derived(telegraph, "spectrum(w)"), (2 * v * mean + 2 * s**2 * a * b / (c * (c**2 + w**2))) / (v**2 + w**2)
    )
    assert derived(telegraph, "passage_mean(m >= 1)") == (a + b + s) / (a * s)
    assert derived(scheme("0 -> geometric(h) m @ a", "m -> 0 @ v"), "fano", t) == 1 + h * (1 + decayed)
    elongation = scheme(*TELEGRAPH[:2], "m -> 0 @ after(T)", states="off on")
    assert same(derived(elongation, "fano"), 1 + 2 * s * b * (sp.exp(-c * T) - 1 + c * T) / (c**3 * T))


def test_a_wave_in_the_synthesis_leaves_a_poisson_law():
    model = scheme("0 -> m @ s*(1 + h*cos(w*t))", "m -> 0 @ v", parameters=list("shwv"), time="t")
    wave = v * sp.cos(w * t) + w * sp.sin(w * t) - v * sp.exp(-v * t)
    assert same(derived(model, "mean", t), s * (1 - sp.exp(-v * t)) / v + s * h * wave / (v**2 + w**2))
    assert derived(model, "fano", t) == 1
    assert Process(model).validity.canonical == (h <= 1)


@pytest.mark.parametrize("stages", [1, 2, 3, 7])
def test_a_cell_cycle_of_any_number_of_stages(stages):
    steps = [f"g{at} -> g{at + 1} @ {stages}*k" for at in range(stages - 1)]
    division = f"g{stages - 1} -> g0 + keep(1/2) m @ {stages}*k"
    model = scheme("0 -> m @ s", *steps, division, states=" ".join(f"g{at}" for at in range(stages)))
    assert derived(model, "mean") == s * (3 * stages + 1) / (2 * stages * k)


def test_the_correlation_of_molecules_that_leave_after_a_fixed_time():
    model = scheme("0 -> geometric(h) m @ a", "m -> 0 @ after(2)")
    assert same(derived(model, "autocovariance(1/2)"), a * h * (1 + 2 * h) * sp.Rational(3, 2))
    assert derived(model, "autocovariance(-3)") == 0
    assert same(derived(model, "spectrum(w)"), a * h * (1 + 2 * h) * (2 * sp.sin(w) / w) ** 2)


def test_equal_rates_get_their_value():
    solved = derive.solve(scheme("0 -> u @ s", "u -> m @ k", "m -> 0 @ v", species="u m", observe="m"), time="t")
    assert same(solved.mean.subs(k, v), s * (1 - sp.exp(-v * t) * (1 + v * t)) / v)


def test_a_conserved_total_comes_from_the_start():
    model = model_of("m <-> p @ a, b", species="m p", parameters="ab", start="{ m = 6 }")
    assert same(derived(model, "variance(m)"), 6 * a * b / (a + b) ** 2)


CYCLE = ("x -> y @ 1", "y -> z @ 2", "z -> x @ 3/2", "z -> z + m @ 3", "m -> 0 @ 1")
INSTANT = ("off -> on @ 1", "on -> on + m @ 1", "on -> off @ 2", "m -> 0 @ 1")
STAGES = '[measurement]\ncell = "beta_binomial(2, 3)"\nnoise = "background(1/4)"\n[measurement.s]\nown = "poisson(2)"'
CASES = {
    "complex roots": (
        model_of(*CYCLE, states="x y z", start="{ x = 1, z = 2, m = 3 }"),
        ["mean", "variance", "moment(3)", "P(y)", "flux(z)"],
        ["autocovariance(1/2)", "spectrum(2)", "passage_variance(m >= 5)", "passage_density(m >= 4, 1)"],
    ),
    "a start in an instant state": (
        model_of(*INSTANT, states="off on", instant=["on"], start="{ on = 1, m = 1 }"),
        ["mean", "fano", "flux(off)"],
        ["autocorrelation(1/3)", "passage_mean(m >= 4)", "passage_survival(m >= 3, 1/2)"],
    ),
    "channels": (
        model_of(*SPLICING, species="u s", observe='{ total = "u + s", s = "s" }', tables=STAGES),
        ["fano(total)", "covariance(total, u)", "expectation(u^2*s - s)"],
        ["autocovariance(u, s, 1/2)", "autocovariance(u, s, -1/2)", "passage_mean(u >= 3)"],
    ),
    "copies and before": (
        model_of(
            *SWITCH, "on -> on + m @ s", "m -> 0 @ 1", states="off on", parameters="s", copies=2, before='{ s = "s/3" }'
        ),
        ["variance", "P(on)", "flux(on)"],
        ["autocovariance(1)"],
    ),
    "division": (
        model_of("0 -> geometric(1/2) m @ 1", "0 -> keep(1/3) m @ 2", start="{ m = 4 }"),
        ["mean", "variance"],
        ["variance", "autocovariance(1/2)", "passage_mean(m >= 6)"],
    ),
    "a pulse": (
        model_of("0 -> 2 m @ 2 if t < 1/2", "0 -> m @ 1 + sin(2*t + 1)", "m -> 0 @ 1", time='"t"'),
        ["mean", "variance"],
        [],
    ),
    "a decay that varies": (model_of("0 -> m @ 1", "m -> 0 @ t", time='"t"', start="{ m = 2 }"), ["mean"], []),
    "a guard": (
        model_of("0 -> m @ 2 if m < 3", "m -> 0 @ 1"),
        ["mean", "variance"],
        ["passage_mean(m >= 3)", "autocovariance(1)"],
    ),
    "a delay with decay and products": (
        model_of(
            *SWITCH,
            "on -> on + u @ 2",
            "u -> 0 @ 1/2",
            "u -> s @ after(1/2)",
            "s -> 0 @ 1",
            states="off on",
            species="u s",
        ),
        ["variance(u)", "variance(s)", "covariance(u, s)"],
        ["covariance(u, s)", "variance(s)"],
    ),
    "a delay longer than the time": (
        model_of(
            *SWITCH, "on -> on + m @ s", "m -> 0 @ after(1)", states="off on", parameters="s", before='{ s = "s/3" }'
        ),
        ["mean", "variance"],
        ["fano"],
    ),
    "extrinsic noise": (
        model_of("0 -> m @ 2*x", "m -> 0 @ 1", tables='[extrinsic]\nx = "beta(2, 3)"'),
        ["variance"],
        ["variance", "autocovariance(1/2)", "passage_mean(m >= 1)"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_formulas_agree_with_the_reference(case):
    model, in_time, others = CASES[case]
    values = dict.fromkeys(model.parameters, sp.S(2))
    reference = Reference(model, values, 12)
    for text, time in [*((text, sp.Rational(3, 4)) for text in in_time), *((text, None) for text in others)]:
        found = number(derived(model, text, time).subs(values))
        assert found == pytest.approx(float(reference.value(quantity(model, text, time))), rel=1e-10), text


@pytest.mark.parametrize(
    ("distribution", "rates", "expected"),
    [
        ("gamma(k, h)", ("x", "v"), k * h / v + k * h**2 / v**2),
        ("lognormal(k, h)", ("x", "v"), k / v + k**2 * h**2 / v**2),
        ("gamma(3, h)", ("v", "x"), v / (2 * h) + v**2 / (4 * h**2)),
    ],
)
def test_the_variance_over_cells(distribution, rates, expected):
    lines = f"0 -> m @ {rates[0]}", f"m -> 0 @ {rates[1]}"
    assert same(
        derived(model_of(*lines, parameters="khv", tables=f'[extrinsic]\nx = "{distribution}"'), "variance"), expected
    )


@pytest.mark.parametrize("text", ["passage_mean(m >= {})", "passage_variance(m > {} - 1)"])
def test_a_passage_to_a_symbolic_count(text):
    model = scheme("0 -> m @ s/(1 + m)", "m -> 0 @ v")
    assert same(derived(model, text.format("N")).subs(N, 4), derived(model, text.format(4)))


def test_the_mean_time_to_extinction():
    model = model_of("m -> 2 m @ 1", "m -> 0 @ 3", start="{ m = 1 }")
    assert float(derived(model, "passage_mean(m == 0)").doit()) == pytest.approx(float(sp.log(1.5)), rel=1e-12)


def test_passages_that_take_no_time_or_have_no_end():
    model = scheme("x -> y @ a", "x -> z @ b", "y -> y + m @ s", states="x y z")
    assert [derived(model, f"passage_mean({target})") for target in ("x", "y", "m >= 2", "m < 0")] == [
        0,
        sp.oo,
        sp.oo,
        sp.oo,
    ]
    assert same(derived(model, "passage_survival(y, t)"), (b + a * sp.exp(-(a + b) * t)) / (a + b))


@pytest.mark.parametrize(
    ("model", "text", "time", "message"),
    [
        (scheme("0 -> m @ s", "2 m -> 0 @ v"), "mean", t, "do not close"),
        (scheme("0 -> m @ s/(1 + m)", "m -> 0 @ after(T)"), "mean", t, "at most decays"),
        (scheme(*TELEGRAPH, states="off on"), "passage_mean(m >= N)", None, "births and deaths"),
        (scheme("0 -> m @ s", "m -> 0 @ after(T)"), "passage_mean(m >= 2)", None, "waits for a fixed time"),
    ],
)
def test_what_is_not_derived_says_why(model, text, time, message):
    with pytest.raises(NotDerived, match=message):
        derived(model, text, time)


def test_a_start_at_which_a_rate_is_negative_is_refused():
    with pytest.raises(InputError, match="negative at m = 6"):
        derived(model_of("0 -> m @ 5 - m", "m -> 0 @ 1", start="{ m = 7 }"), "mean", t)


def lna(model, **options):
    return derivation_of(ModelRequest.of(model, approximation="lna", **options))


def test_the_linear_noise_of_a_repressed_gene():
    solved, f = lna(scheme("0 -> m @ s/(1 + m/k)", "m -> 0 @ 1")), (sp.sqrt(k**2 + 4 * k * s) - k) / 2
    assert same(solved.mean, f) and same(solved.variance, f * (k + f) / (k + 2 * f))
    with pytest.raises(Unsupported, match="linear-noise"):
        solved["moment(3)"]


def test_the_error_of_the_linear_noise_falls_with_the_size():
    models = (scheme(f"0 -> m @ {3 * size}/(1 + (m/{size})^2)", "m -> 0 @ 1") for size in (10, 100))
    (small,), (large,) = (lna(model).approximation_error() for model in models)
    assert small.mean_error / large.mean_error == pytest.approx(10, rel=0.05)
    assert 0 < abs(large.variance_error) < 0.01


@pytest.mark.parametrize(
    "options", [{}, {"time": "t", "start": {"off": 1, "on": 2, "m": 3}}, {"time": "t", "before": {"a": "2*a"}}]
)
def test_the_linear_noise_of_a_linear_network_is_exact(options):
    model = scheme(*TELEGRAPH[::2], "on -> on + geometric(h) m @ s", states="off on", copies=2)
    exact, approximate = derivation_of(ModelRequest.of(model, **options)), lna(model, **options)
    for text in ("mean", "variance", "autocovariance(1/2)", "spectrum(2)"):
        assert same(*(solved.generic_formula(quantity(model, text)).expression for solved in (approximate, exact)))


def test_a_start_chooses_among_stable_fixed_points():
    model = scheme("0 -> p @ 7/(1 + q^2)", "0 -> q @ 6/(1 + p^2)", "p -> 0 @ 1", "q -> 0 @ 1", species="p q")
    with pytest.raises(InputError, match="2 stable fixed points"):
        lna(model)["mean(p)"]
    for winner, loser in ("pq", "qp"):
        high, low = (float(lna(model, start={winner: 5})[f"mean({name})"]) for name in (winner, loser))
        assert high > 5 and high * (1 + low**2) == pytest.approx(7 if winner == "p" else 6)


def test_the_first_molecule_of_a_species_that_others_make():
    model = scheme("0 -> u @ s", "u -> m @ k", "m -> 0 @ v", species="u m")
    assert same(derived(model, "passage_survival(m >= 1, t)"), sp.exp(-s * (t - (1 - sp.exp(-k * t)) / k)))


@pytest.mark.parametrize(
    "lines", [["2 m -> 0 @ 1/3"], ["m -> 2 m @ 2", "2 m -> m @ 1/5"], ["0 -> m @ 3", "2 m -> 0 @ 1"]]
)
def test_the_linear_noise_along_a_nonlinear_path(lines):
    solved = lna(scheme(*lines), start={"m": 7}, time="1/2")
    reference = Reference(solved.model, {}, 12)
    for text in ("mean", "variance"):
        expected = float(reference.value(quantity(solved.model, text, sp.S.Half)))
        assert number(solved[text]) == pytest.approx(expected, rel=1e-10)


def test_steep_rates_that_cancel_do_not_close_an_equation():
    model = model_of("m -> 2 m @ propensity(m^3)", "m -> 0 @ propensity(m^3)", start="{ m = 2 }")
    with pytest.raises(NotDerived, match="do not close"):
        derived(model, "mean", t)


def test_nor_do_they_in_the_stationary_state():
    """The equation of the mean is that of the Poisson law with mean 1. By detailed balance the mean is 0.899."""
    solved = derive.solve(model_of("0 -> m @ 1", "m -> 0 @ 1", "3 m -> 4 m @ 6", "3 m -> 2 m @ 6"))
    assert solved.check("mean == 1").finding.verdict in ("refuted", "undecided")
    with pytest.raises(NotDerived, match="do not close"):
        solved.mean  # noqa: B018


def test_quadratic_rates_may_cancel():
    solved = derive.solve(model_of("0 -> m @ 2", "m -> 0 @ 1", "2 m -> 3 m @ 1/5", "2 m -> m @ 1/5"))
    m = np.arange(4001.0)
    pairs = m * (m - 1) / 10
    law = np.cumprod([1, *((2 + pairs[:-1]) / (m + pairs)[1:])])
    assert float(solved.mean) == pytest.approx(m @ law / law.sum(), rel=1e-12)
    assert float(solved.moment(2)) == pytest.approx(m**2 @ law / law.sum(), rel=1e-12)


def test_any_rate_of_synthesis_leaves_a_poisson_law():
    model = scheme("0 -> m @ s*t/(1 + t)", "m -> 0 @ v", parameters=list("sv"), time="t")
    assert derived(model, "mean", t).has(sp.Integral) and derived(model, "fano", t) == 1
