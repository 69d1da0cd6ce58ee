import decimal
import time

import mpmath
import pytest
import sympy as sp

from derive.errors import InputError, NoStationaryLaw
from derive.language import quantities as q
from derive.model.reading import load_model, parse_model
from derive.reference import Reference, Undecided

mp = mpmath.mp.clone()
mp.dps = 90
R, ALL = sp.Rational, q.WHOLE
THREE_STATE = ["a1", "a2", "a3", "b1", "b2", "b3", "s", "v"]


def scheme(*reactions, extra="", **options):
    lines = ", ".join(f'"{reaction}"' for reaction in reactions)
    return Reference(parse_model(f'species = ["m"]\nreactions = [{lines}]\n{extra}'), {}, **options)


def close(found, wanted, digits=60):
    wanted = mp.convert(wanted)
    return abs(mp.convert(found) - wanted) <= abs(wanted) * mp.mpf(10) ** -digits


def negative_binomial(n, lam, h):
    lam, h = mp.convert(lam), mp.convert(h)
    return mp.rf(lam, n) / mp.factorial(n) * (h / (1 + h)) ** n * (1 + h) ** -lam


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        (
            ["3/2", 1, 0, 25, 4, 1, 75, 1],
            "0.423943954062915237 0.0162648052416792493 2.80511241030056258 14.062223209745803 0.339240187795867",
        ),
        (
            [10, 1, 0, 100, 4, 1, 20, 1],
            "0.523199102800799814 6.3391559054432197e-5 1.0648802477003088 2.04148376966855972 0.41431586376483",
        ),
        (
            [2, "7/10", "1/2", 40, 3, "3/2", 80, 1],
            "0.219786258056238449 0.0169265100450615599 3.35788169163577071 10.8241774922545765 0.11855605594561",
        ),
    ],
)
def test_three_state_table(rates, expected):
    reference = Reference(load_model("three_state"), dict(zip(THREE_STATE, rates, strict=True)))
    asked = [q.Probability(ALL, 0), q.Probability(ALL, 10), q.Mean(ALL), q.Variance(ALL), q.ZeroInflation(ALL)]
    for quantity, wanted, digits in zip(asked, expected.split(), [16, 16, 16, 16, 13], strict=True):
        assert close(reference.value(quantity), wanted, digits)
    assert reference.value(q.Probability(q.Label("dropout"), 1)) == 0


def test_telegraph_far_into_the_tail_and_its_generating_function():
    reference = Reference(load_model("telegraph"), {"k_on": "1/2", "k_off": 2, "k_syn": 30, "v": 1})
    for n in (0, 7, 900):
        wanted = mp.mpf(30) ** n / mp.factorial(n) * mp.rf(0.5, n) / mp.rf(2.5, n) * mp.hyp1f1(0.5 + n, 2.5 + n, -30)
        assert close(reference.value(q.Probability(ALL, n)), wanted)
    assert close(reference.value(q.Generating(ALL, R(1, 3))), mp.hyp1f1(0.5, 2.5, -20))
    assert close(reference.value(q.Generating(ALL, R(1, 3)), derivative=1), 6 * mp.hyp1f1(1.5, 3.5, -20))
    assert close(reference.value(q.Generating(ALL, 1), derivative=1), 6)
    assert close(reference.value(q.Occupancy(q.Label("on"))), R(1, 5))
    assert close(reference.value(q.Flux(q.Label("on"))), R(2, 5))


def test_fast_switching_needs_no_truncation_at_the_synthesis_rate():
    reference = Reference(load_model("telegraph"), {"k_on": 1, "k_off": 10**9, "k_syn": 10**9, "v": 1})
    k = mp.mpf(10**9)
    assert close(reference.pmf(0)[0], mp.quad(lambda y: mp.exp(-y) * (1 - y / k) ** (k - 1), [0, 10, 40, 100]))


def test_large_bursts_are_not_truncated():
    reference = Reference(load_model("bursty"), {"a": "1/2", "b": 200, "v": 1}, digits=20)
    assert close(reference.pmf(100)[100], negative_binomial(100, 0.5, 200), 20)
    assert close(reference.value(q.Variance(ALL)), 20100, 20)


def test_moments_outlast_the_size_limit():
    reference = Reference(load_model("bursty"), {"a": 2, "b": 10**4, "v": 1})
    assert close(reference.value(q.Fano(ALL)), 10**4 + 1)
    with pytest.raises(Undecided, match="limit"):
        reference.pmf(0)


def test_a_distant_second_mode_is_found():
    reference = scheme("0 -> m @ 1 + 2000*m^10/(300^10 + m^10)", "m -> 0 @ 1")
    assert close(reference.value(q.Mean(ALL)), "2000.99998820348", 14)


@pytest.mark.parametrize(
    ("birth", "death", "ratio"),
    [
        ("1 + 40*m^2.5/(9^2.5 + m^2.5)", "m", lambda n: (1 + 40 / (1 + (mp.mpf(9) / n) ** 2.5) if n else 1) / (n + 1)),
        ("9*exp(-m/4)", "m", lambda n: 9 * mp.exp(mp.mpf(-n) / 4) / (n + 1)),
        ("1", "3*m/(2 + m)", lambda n: mp.mpf(n + 3) / (3 * n + 3)),
        ("5*(1 - m/7)", "m", lambda n: max(5 * (1 - mp.mpf(n) / 7), 0) / (n + 1)),
        ("1 + log(1 + m) + floor(m/9)", "m", lambda n: (1 + mp.log(1 + n) + int(n) // 9) / (n + 1)),
        ("if(m < 50, 1, 90) + min(m, 3)", "m", lambda n: mp.mpf((1 if n < 50 else 90) + min(n, 3)) / (n + 1)),
    ],
)
def test_birth_and_death_against_detailed_balance(birth, death, ratio):
    weights = [mp.one]
    for n in range(500):
        weights.append(weights[-1] * mp.convert(ratio(mp.mpf(n))))
    reference = scheme(f"0 -> m @ {birth}", f"m -> 0 @ propensity({death})")
    assert all(close(found, weight / sum(weights)) for found, weight in zip(reference.pmf(9), weights, strict=False))


def test_a_heavy_tail_gives_an_infinite_variance_and_no_probabilities():
    reactions = ["off <-> on @ 1, 1", "0 -> m @ 1", "on + m -> on + 2 m @ 7/5", "m -> 0 @ 1"]
    reference = scheme(*reactions, extra='states = ["off", "on"]')
    assert reference.value(q.Variance(ALL)) == mp.inf
    assert close(reference.value(q.Mean(ALL)), R(23, 2))
    with pytest.raises(Undecided, match="falls off"):
        reference.pmf(3)


def test_models_without_a_law_are_refused():
    with pytest.raises(InputError, match="negative"):
        scheme("0 -> m @ 5/4*(1 - m/(5/2))", "m -> 0 @ 1").pmf(1)
    with pytest.raises(NoStationaryLaw, match="not unique"):
        scheme("0 -> m @ 1", "m -> 0 @ 1", extra='states = ["off", "on"]').pmf(1)
    with pytest.raises(NoStationaryLaw, match="no stationary law"):
        scheme("0 -> m @ 1").value(q.Mean(ALL))
    with pytest.raises(InputError, match="k_syn"):
        Reference(load_model("poisson"), {"v": 1})


def test_ceilings():
    with pytest.raises(Undecided, match="time"):
        scheme("0 -> m @ 1", "m -> 0 @ 1", deadline=time.monotonic() - 1).pmf(1)
    with pytest.raises(Undecided):
        scheme("0 -> m @ 10^9", "m -> 0 @ 1").pmf(1)
    with pytest.raises(Undecided):
        scheme("0 -> geometric(1) m @ 1", "m -> 0 @ 1").value(q.Generating(ALL, 3))


def test_fixed_batches():
    reference = scheme("0 -> 2 m @ 3", "m -> 0 @ 1")
    assert close(reference.pmf(0)[0], mp.exp(-4.5))
    assert close(reference.value(q.Variance(ALL)), 9)


def test_paths_through_an_instant_state():
    reactions = ["idle -> busy @ 2", "busy -> busy + m @ 3", "busy -> idle @ 1", "m -> 0 @ 1"]
    reference = scheme(*reactions, extra='states = ["idle", "busy"]\ninstant = ["busy"]')
    idle, busy = q.Label("idle"), q.Label("busy")
    assert close(reference.pmf(40)[40], negative_binomial(40, 2, 3))
    assert close(reference.value(q.Rate(idle, 2, idle, 5)), 2 * R(3, 4) ** 3 / 4)
    assert close(reference.value(q.LeavingRate(idle, 2)), R(7, 2))
    assert close(reference.value(q.Burst(2)), R(9, 64))
    assert close(reference.value(q.Flux(busy)), 2)
    assert reference.value(q.Occupancy(busy)) == 0


def test_a_burst_is_no_entry_into_its_own_state():
    reference = Reference(load_model("bursty_telegraph"), {"k_on": 1, "k_off": 3, "a": 5, "b": 1, "v": 1})
    assert close(reference.value(q.Flux(q.Label("on"))), R(3, 4))


def test_unseen_molecules_count_as_zero():
    extra = 'states = ["dark", "lit"]\nobserve = "if(lit, m, 0)"'
    reference = scheme("dark <-> lit @ 1, 3", "0 -> m @ 2", "m -> 0 @ 1", extra=extra)
    assert close(reference.pmf(0)[0], 0.75 + mp.exp(-2) / 4)
    assert close(reference.value(q.Mean(ALL)), 0.5)
    assert close(reference.value(q.Mean(q.Label("m"))), 2)


def test_thinning_and_added_zeros():
    reference = Reference(load_model("census"), {"w": "1/4", "lam": 2, "h": 3, "alpha": "1/2", "theta": "1/3"})
    assert close(reference.pmf(5)[5], 0.75 * negative_binomial(5, 2, 0.5))
    assert close(reference.pmf(5)[0], 0.25 + 0.75 * negative_binomial(0, 2, 0.5))
    assert close(reference.value(q.ZeroInflation(ALL)), 0.25)


def test_reads_of_a_spike_in():
    reference = Reference(load_model("spike_in"), {"S": 40, "beta": "1/2", "theta": "1/4", "gamma": 3})
    assert close(reference.value(q.Generating(ALL, R(1, 2))), (1 + (mp.exp(-1.5) - 1) / 8) ** 40)
    assert close(reference.value(q.Mean(ALL)), 15)


def test_a_stage_after_an_unbounded_one_keeps_the_far_tail():
    stages = '[measurement]\nladder = "known(2)"\nreads = "poisson(3)"\nkept = "binomial(1/2)"'
    reference = Reference(parse_model(stages), {}, digits=20)
    assert close(reference.value(q.Probability(ALL, 400)), mp.exp(-3) * mp.mpf(3) ** 400 / mp.factorial(400), 20)


def test_mixed_stages_agree_between_probabilities_and_moments():
    values = {"lam": 2, "h": "1/50", "a": 2, "b": 3, "shape": 4, "scale": "1/100", "A": 1}
    reference = Reference(load_model("kim"), values, digits=20)
    chances = reference.pmf(25)
    assert close(sum(chances), 1, 20)
    assert close(sum(n * n * chance for n, chance in enumerate(chances)), reference.value(q.Moment(2)), 19)
    assert close(reference.value(q.Mean(ALL)), R(1, 25) * R(2, 5) * R(1, 25), 20)


def test_moments_of_two_species():
    reference = Reference(load_model("two_stage"), {"k_m": 2, "v_m": 3, "k_p": 5, "v_p": 1})
    assert close(reference.value(q.Fano(ALL)), 1 + R(5, 4))
    assert close(reference.value(q.Covariance(q.Label("m"), q.Label("p"))), R(5, 6))
    assert close(reference.pmf(0)[0], mp.exp(-10 * mp.hyper([1, 1], [2, 4], -5) / 3), 24)


def test_no_global_precision_is_read_or_set():
    with decimal.localcontext(prec=3), mpmath.workdps(5):
        assert close(scheme("0 -> m @ 1/3", "m -> 0 @ 1").pmf(0)[0], mp.exp(-mp.one / 3))
        assert (decimal.getcontext().prec, mpmath.mp.dps) == (3, 5)


@pytest.mark.parametrize(
    "rate", ["1 if m >= 200", "1 if m == 200", "max(0, m - 200)", "floor(m/200)", "1 if sqrt(m) > 14"]
)
def test_a_state_that_is_entered_only_far_in_the_tail(rate):
    reactions = (f"x -> y @ {rate}", "0 -> m @ 1", "y -> y + m @ 5", "m -> 0 @ 1")
    reference = scheme(*reactions, extra='states = ["x", "y"]')
    assert close(reference.value(q.Probability(ALL, sp.Integer(1))), 6 * mp.exp(-6))


def test_the_tiny_occupancy_of_such_a_state():
    reference = scheme("x -> y @ 1 if m >= 200", "y -> x @ 1", "0 -> m @ 2", "m -> 0 @ 1", extra='states = ["x", "y"]')
    tail = mp.gammainc(200, 0, 2, regularized=True)  # P(m >= 200), of which about 1/200 is already in y
    assert 0.99 * tail < reference.value(q.Occupancy(q.Label("y"))) < tail


@pytest.mark.parametrize("birth", ["(m - 70)^2*(1 + m)", "(1 + m^2)*abs(m - 70)", "1 + m^2 if m != 70"])
def test_a_finite_class_below_counts_that_explode(birth):
    model = parse_model(f'species = ["m"]\nreactions = ["0 -> m @ {birth}", "m -> 0 @ 1"]')
    weights = [R(1)]
    for n in range(71):
        weights.append(weights[-1] * model.jumps[0].rate.subs(model.species[0], n) / (n + 1))
    found = Reference(model, {}).pmf(71)
    assert found[71] == 0
    assert all(close(found[n], weights[n] / sum(weights)) for n in (0, 35, 70))


def test_values_are_put_in_as_a_user_means_them():
    reactions = '["0 -> m @ if(K < 1, lambda, min(1/K, m))", "m -> 0 @ v", "m -> 2 m @ r"]'
    stages = '[measurement]\nkept = "binomial(c)"'
    model = parse_model(
        f'species = ["m"]\nparameters = ["K", "lambda", "v", "r", "c"]\nreactions = {reactions}\n{stages}'
    )
    values = {"K": 0, "lambda_": "3*v", "v": 0.1, "r": 0, "c": "1/2"}
    assert close(Reference(model, values).value(q.Mean(ALL)), 1.5)
    for wrong, message in [({"r": -1}, "not negative"), ({"c": 2}, "cannot have"), ({"v": "v"}, "depends on itself")]:
        with pytest.raises(InputError, match=message):
            Reference(model, values | wrong)
