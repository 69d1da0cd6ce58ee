import time

import pytest
import sympy as sp
from reference_cases import ALL, BURSTS, TELEGRAPH, L, R, at, close, mp, reference

from derive.errors import NoStationaryLaw
from derive.language import quantities as q
from derive.reference import Undecided

SPLICING = ("0 -> u @ 2", "u -> s @ 2", "s -> 0 @ 1")  # independent Poisson counts, of means 1 and 2
KERNEL_VALUES = {
    (30, 60): "1.17255055026973e-12 3.04139659656087e-14 7.25106540590507e-9",
    (0, 0): "6.38959523879135e-2 2.75004263262301e-2 9.49675086690856e-2",
    (2, 5): "1.49004357748931e-2 1.41237959214939e-2 3.98129417101082e-3",
    (10, 3): "6.61921314015328e-4 2.26908173385353e-3 7.18492966597512e-4",
}


def poisson(n, mean):
    return mp.exp(-mean) * mp.convert(mean) ** n / mp.factorial(n)


@pytest.mark.parametrize(
    "column", [pytest.param(0, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.slow), 2]
)
def test_the_table_of_nascent_and_mature_counts(column):
    made = [TELEGRAPH[0], "on -> on + u @ 40"] if column == 2 else ["0 -> geometric(3) u @ 3/2"]
    reactions = [*made, f"u -> s @ {1 if column == 1 else 2}", "s -> 0 @ 1"]
    found = reference(*reactions, states="off on" if column == 2 else "", species="u s", digits=15)
    for counts, row in KERNEL_VALUES.items():
        assert close(found.value(q.Probability(ALL, *counts)), row.split()[column], 14)


def test_the_exclusive_switch():
    binding = ["free + p <-> A @ 1/2, 1", "free + q <-> B @ 1/2, 1", "0 -> p @ 5 if not B", "0 -> q @ 5 if not A"]
    found = reference(*binding, "p -> 0 @ 1", "q -> 0 @ 1", states="free A B", species="p q")
    asked = [q.Probability(ALL, 0, 0), q.Probability(ALL, 5, 0), q.Mean(L("p")), q.Covariance(L("p"), L("q"))]
    for quantity, wanted in zip(asked, [0.00237649070706, 0.0344001733669, 3.06264901261, -3.54483150955], strict=True):
        assert close(found.value(quantity), wanted, 11)
        assert found.digits_of(quantity) == 24
    assert close(found.value(q.Flux(L("A"))), found.value(q.Occupancy(L("A"))), 24)
    assert close(found.value(q.Rate(L("free"), 4, 2, L("A"), 3, 2)), 2)


def test_mrna_and_protein():
    found = reference("0 -> m @ 2", "m -> 0 @ 3", "m -> m + p @ 2", "p -> 0 @ 1", species="m p")
    tail = mp.quad(lambda y: mp.hyp1f1(1, 4, 2 * (y - 1)), [1, 0.5])
    wanted = mp.exp(4 * tail / 3 - mp.hyp1f1(1, 4, -1) / 2)
    assert close(found.value(q.Generating(ALL, R(1, 4), R(1, 2))), wanted, 24)
    assert close(found.value(q.Expectation(L("m") * L("p"))), R(11, 9))
    assert found.digits_of(q.Expectation(L("m") * L("p"))) == 30


@pytest.mark.slow
def test_two_species_in_time_and_derivatives():
    found, means = reference(*SPLICING, species="u s"), (1 - mp.exp(-2), 2 * (1 - mp.exp(-1)) ** 2)
    assert close(found.value(at(q.Probability(ALL, 1, 3), 1)), poisson(1, means[0]) * poisson(3, means[1]), 24)
    assert close(found.value(q.Generating(ALL, 1, R(1, 2)), (1, 2)), 4 / mp.e, 24)


def test_three_species_that_bind():
    reactions = ["0 <-> a @ 1, 1", "0 <-> b @ 1/2, 1", "a + b <-> c @ 1, 2"]
    found = reference(*reactions, species="a b c", digits=15)
    assert close(found.value(q.Probability(ALL, 1, 2, 1)), poisson(1, 1) * poisson(2, 0.5) * poisson(1, 0.25), 15)


def test_channels_and_their_stages():
    stages = '[measurement]\ndrop = "zero_inflated(1/4)"\ncatch = "beta_binomial(1, 1)"\n'
    stages += '[measurement.y]\nx = "binomial(1/2)"'
    found = reference(*SPLICING, species="u s", extra='observe = { x = "u", y = "s" }\n' + stages, digits=15)
    assert close(found.value(q.Probability(ALL, 0, 0)), 0.25 + 0.75 * (1 - mp.exp(-2)) / 2, 15)
    assert close(found.value(q.Covariance(L("x"), L("y"))), R(1, 4) - R(3, 8) ** 2, 15)
    assert close(found.value(q.Covariance(L("x"), L("u"))), R(3, 8), 15)
    assert close(found.value(q.Variance(L("y"))), R(3, 8) + R(1, 4) - R(3, 8) ** 2, 15)
    total = reference(*SPLICING, species="u s", extra='observe = "u + s"')
    assert close(total.value(q.Probability(ALL, 4)), poisson(4, 3), 24)


def test_a_start_chooses_the_law():
    reactions = ["a <-> b @ 1, 3"]
    found = reference(*reactions, species="a b", extra="start = { a = 20 }")
    assert close(found.value(q.Probability(ALL, 19, 1)), 5 * R(3, 4) ** 19, 24)
    assert found.value(q.Probability(ALL, 19, 2)) == 0
    with pytest.raises(NoStationaryLaw, match="not unique"):
        reference(*reactions, species="a b").value(q.Mean(L("a")))
    fates = ["x -> y @ 1", "x -> z @ 3", "y -> y + m @ 2", "m -> 0 @ 1"]
    found = reference(*fates, states="x y z", extra="start = { x = 1 }")
    assert close(found.value(q.Probability(ALL, 0)), 0.75 + mp.exp(-2) / 4)


def test_a_second_mode_of_two_species_is_not_missed():
    def hill(x):
        return f"1/10 + 3000*{x}^8/(300^8 + {x}^8)"

    found = reference(f"0 -> p @ {hill('q')}", f"0 -> q @ {hill('p')}", "p -> 0 @ 1", "q -> 0 @ 1", species="p q")
    with pytest.raises(Undecided, match="simulator"):
        found.value(q.Mean(L("p")))
    with pytest.raises(Undecided, match="infinity"):
        reference("0 -> u @ 1", "u -> s @ 1", species="u s").value(q.Probability(ALL, 0, 0))
    with pytest.raises(Undecided, match="time"):
        reference(*SPLICING, species="u s", deadline=time.monotonic() - 1).value(q.Probability(ALL, 0, 0))


def test_two_alleles():
    found = reference(*TELEGRAPH, states="off on", extra="copies = 2")
    assert close(found.value(q.Generating(ALL, R(1, 2))), mp.hyp1f1("0.6", "2.3", -10) ** 2)
    assert close(found.value(q.Occupancy(L("on"))), R(6, 23))
    assert close(found.value(q.Flux(L("on"))), R(6, 23) * R(17, 10))
    one, both = (
        reference(*TELEGRAPH, states="off on", extra=f"copies = {n}\nstart = {{ off = 1, on = 2 }}") for n in (1, 2)
    )
    empty = at(q.Probability(ALL, 0), R(1, 4))
    assert close(both.value(empty), one.value(empty) ** 2)
    assert close(reference(*BURSTS, extra="copies = 2", digits=20).value(q.Probability(ALL, 0)), R(1, 64), 20)


@pytest.mark.slow
def test_extrinsic_noise():
    found = reference("0 -> m @ s", "m -> 0 @ 1", extra='[extrinsic]\ns = "gamma(5/2, 2)"')
    assert close(found.value(q.Generating(ALL, R(1, 2))), mp.mpf(2) ** -2.5, 24)
    assert close(found.value(q.Variance(ALL)), 15, 24)
    assert close(found.value(q.Autocovariance(ALL, ALL, 1)), 10 + 5 / mp.e, 24)
    found = reference("0 -> m @ 3", "m -> 0 @ v", extra='[extrinsic]\nv = "lognormal(2, 1/2)"')
    assert close(found.value(q.Mean(ALL)), R(15, 8), 24)
    found = reference("0 -> m @ 4*s", "m -> 0 @ 1", extra='[extrinsic]\ns = "beta(1/2, 2)"', digits=15)
    assert close(found.value(q.Probability(ALL, 0)), mp.hyp1f1(0.5, 2.5, -4), 15)


def test_two_extrinsic_variables():
    laws = '[extrinsic]\na = "lognormal(2, 1/2)"\nb = "beta(2, 3)"'
    found = reference("0 -> m @ a*b", "m -> 0 @ 1", extra=laws)
    assert close(found.value(q.Variance(ALL)), R(4, 5) + 1 - R(16, 25), 24)


def test_removal_after_a_fixed_time():
    found = reference(BURSTS[0], "m -> 0 @ after(2)", digits=20)
    assert close(found.value(q.Generating(ALL, R(1, 2))), mp.exp(-mp.mpf(9) / 5), 20)
    a, b, c, x = mp.mpf("0.6"), mp.mpf("1.7"), mp.mpf("2.3"), -10
    root = mp.sqrt((c - x) ** 2 + 4 * a * x)
    wanted = mp.exp(x - c) * (mp.cosh(root) + (c + x * (a - b) / c) * mp.sinh(root) / root)
    found = reference(*TELEGRAPH[:2], "m -> 0 @ after(2)", states="off on")
    assert close(found.value(q.Generating(ALL, R(1, 2))), wanted)
    assert close(found.value(q.Fano(ALL)), 1 + 20 * b * (mp.exp(-2 * c) - 1 + 2 * c) / c**3)


@pytest.mark.parametrize("lag", [R(1, 2), -1, 2, 3])
def test_the_autocovariance_of_a_delayed_species(lag):
    """The promoter's autocovariance is integrated against the overlap of the two windows."""
    a, b, c, lag_ = mp.mpf("0.6"), mp.mpf("1.7"), mp.mpf("2.3"), abs(mp.convert(lag))
    cuts = sorted({-2, 0, 2, max(-lag_, -2)})
    noise = 400 * a * b / c**2 * mp.quad(lambda x: (2 - abs(x)) * mp.exp(-c * abs(lag_ + x)), cuts)
    found = reference(*TELEGRAPH[:2], "m -> 0 @ after(2)", states="off on")
    assert close(found.value(q.Autocovariance(ALL, ALL, lag)), 20 * a / c * max(2 - lag_, 0) + noise)
    if lag_ < 2:
        decaying = reference("0 -> m @ 3", "m -> 0 @ 1", "m -> 0 @ after(2)")
        assert close(decaying.value(q.Autocovariance(ALL, ALL, lag)), 3 * (mp.exp(-lag_) - mp.exp(-2)))


def test_a_chain_of_delays_with_decay():
    reactions = ["0 -> a @ 1", "a -> 0 @ 1", "a -> b @ after(1)", "b -> c @ after(1/2)", "c -> 0 @ 2"]
    found, alive = reference(*reactions, species="a b c", digits=12), 1 / mp.e
    assert close(found.value(q.Probability(ALL, 1, 1, 1)), poisson(1, 1 - alive) * poisson(1, alive / 2) ** 2, 12)
    found = reference(*reactions, species="a b c", extra='start = { a = 3 }\nobserve = "b"')
    assert close(found.value(at(q.Probability(ALL, 0), R(5, 4))), (1 - alive) ** 3 * mp.exp(-alive / 4), 24)
    assert close(found.value(at(q.Mean(L("c")), 2)), 3 * alive**2 + alive * (1 - alive) / 2)
    assert found.value(at(q.Mean(L("c")), 1)) == 0


@pytest.mark.parametrize("reactions", [["0 -> u @ 1/(1 + s)", "s -> 0 @ 1"], ["0 -> u @ 1/(1 + u)", "s -> 0 @ 1"]])
def test_a_delay_that_feeds_back_is_refused(reactions):
    with pytest.raises(Undecided, match="fixed delay of 'u'.*feeds? back"):
        reference(*reactions, "u -> s @ after(1)", species="u s").value(q.Mean(L("s")))


def test_division():
    found = reference("0 -> m @ 2", "0 -> keep(1/2) m @ 1", digits=20)
    assert close(found.value(q.Generating(ALL, R(1, 2))), 1 / mp.qp(-1, 0.5), 20)
    assert close(found.value(q.Variance(ALL)), 4 + R(16, 3), 20)
    assert close(found.value(q.Rate(ALL, 4, ALL, 2)), R(3, 8), 20)
    stages = reference("x -> y @ 2", "y -> x + keep(1/2) m @ 2", "0 -> m @ 2", states="x y")
    assert close(stages.value(q.Mean(ALL)), R(7, 2))
    both = reference("0 -> a @ 1/4", "0 -> b @ 1/4", "0 -> keep(0) a + keep(0) b @ 1", species="a b")
    assert close(both.value(q.Probability(ALL, 1, 1)), sp.Rational(2, 3) * 2 / 36, 24)


def test_a_delay_after_a_change_and_with_a_rate_that_varies():
    after = ("u -> s @ after(1)", "s -> 0 @ 1")
    found = reference("0 -> u @ k", *after, species="u s", values={"k": 1}, extra="before = { k = 2 }", digits=12)
    assert close(found.value(at(q.Probability(ALL, 1, 1), R(1, 2))), poisson(1, 1.5) * poisson(1, 2), 12)
    assert close(found.value(at(q.Mean(L("s")), 2)), 1 + 1 / mp.e, 12)
    found = reference("0 -> u @ t", after[0], "s -> 0 @ 1 if t > 2", species="u s", extra='time = "t"', digits=12)
    assert close(found.value(at(q.Mean(L("s")), 3)), 1 + 1 / (2 * mp.e), 12)
    assert close(found.value(at(q.Mean(L("u")), 3)), 2.5, 12)


def test_copies_with_instant_states_and_division():
    reactions = ["idle -> busy @ 1", "busy -> busy + m @ 1", "busy -> idle @ 2", "m -> 0 @ 1"]
    one, both = (
        reference(*reactions, states="idle busy", extra=f'instant = ["busy"]\ncopies = {n}', digits=12) for n in (1, 2)
    )
    assert close(both.value(empty := at(q.Probability(ALL, 0), 1)), one.value(empty) ** 2, 11)
    assert close(reference("0 -> m @ 1", "0 -> keep(1/2) m @ 1", extra="copies = 3").value(q.Mean(ALL)), 6)


def test_a_stable_product_of_molecules_that_run_out():
    found = reference("m -> m + p @ 1", "m -> 0 @ 1", species="m p", extra="start = { m = 2 }", digits=15)
    assert close(found.value(q.Probability(ALL, 0, 3)), R(4, 32), 15)


def test_the_stationary_law_forgets_molecules_that_start_in_a_delay():
    reactions = "0 -> u @ 2", "u -> s @ after(1)", "s -> 0 @ 1"
    found = reference(*reactions, species="u s", extra="start = { u = 3 }", digits=15)
    assert close(found.value(q.Probability(ALL, 1, 2)), poisson(1, 2) * poisson(2, 2), 15)
