import pytest
import sympy as sp
from reference_cases import ALL, BURSTS, TELEGRAPH, L, R, at, close, mp, reference

from derive.errors import InputError
from derive.language import quantities as q
from derive.reference import Undecided

POISSON = ("0 -> m @ 3", "m -> 0 @ 1")
KERNEL_VALUES = {
    ("1/2", 0): "7.83625476951026e-1 6.03777147682537e-1 5.91819693469988e-1",
    ("1/2", 10): "4.22691663675483e-3 1.63443339613344e-2 8.98529189337284e-3",
    ("1/2", 60): "8.33824875091828e-35 3.03687222967310e-33 9.30592471190085e-9",
    (2, 0): "3.91256606103928e-1 3.26663775982010e-1 2.08396636095366e-1",
    (2, 10): "2.74814403133541e-2 2.97445364051818e-2 2.18703407574035e-2",
    (2, 60): "2.35175992805388e-18 8.85025406326450e-18 2.84080017989735e-8",
}


def poisson(n, mean):
    return mp.exp(-mean) * mean**n / mp.factorial(n)


def test_the_table_of_laws_in_time():
    induced = (TELEGRAPH[0], "on -> on + m @ s", TELEGRAPH[2])
    references = [
        reference(*TELEGRAPH, states="off on", digits=16),
        reference(*induced, states="off on", values={"s": 20}, extra="before = { s = 0 }", digits=16),
        reference(*BURSTS, digits=16),
    ]
    for (time, n), row in KERNEL_VALUES.items():
        for each, wanted in zip(references, row.split(), strict=True):
            assert close(each.value(at(q.Probability(ALL, n), time)), wanted, 14)


def test_constitutive_from_some_molecules_to_sixty_digits():
    found, u, decay = reference(*POISSON, extra="start = { m = 5 }", digits=60), mp.mpf(-2) / 3, mp.exp(-2)
    wanted = (1 + u * decay) ** 5 * mp.exp(3 * (1 - decay) * u)
    assert close(found.value(at(q.Generating(ALL, R(1, 3)), 2)), wanted, 60)
    slope = wanted * (5 * decay / (1 + u * decay) + 3 * (1 - decay))
    assert close(found.value(at(q.Generating(ALL, R(1, 3)), 2), 1), slope, 60)
    assert close(found.value(at(q.Variance(ALL), 2)), (5 * decay + 3) * (1 - decay), 60)
    assert [found.value(at(x, 0)) for x in (q.Probability(ALL, 5), q.Probability(ALL, 4), q.Variance(ALL))] == [1, 0, 0]


def test_bursts_in_time():
    found, u, decay = reference(*BURSTS), mp.mpf(-0.5), mp.exp(-1)
    assert close(found.value(at(q.Generating(ALL, R(1, 2)), 1)), ((1 - 3 * u * decay) / (1 - 3 * u)) ** 1.5)
    assert close(found.value(at(q.Fano(ALL), 1)), 4 + 3 * decay)


def test_telegraph_in_time():
    a, b, c, x, decay = mp.mpf("0.6"), mp.mpf("1.7"), mp.mpf("2.3"), mp.mpf(-10), mp.exp(-1)
    wanted = mp.hyp1f1(a, c, x) * mp.hyp1f1(-a, 1 - c, -x * decay)
    wanted += a * x * mp.exp(-c) / (c * (c - 1)) * mp.hyp1f1(1 - b, 2 - c, x) * mp.hyp1f1(b, 1 + c, -x * decay)
    found = reference(*TELEGRAPH, states="off on")
    assert close(found.value(at(q.Generating(ALL, R(1, 2)), 1)), wanted)
    assert close(found.value(at(q.Flux(L("off")), 1)), b * a / c * (1 - mp.exp(-c)))


@pytest.mark.parametrize(
    ("rate", "mean"),
    [
        ("3*(1 + cos(2*t)/2)", lambda: 3 * (1 - mp.exp(-3)) + 1.5 * (mp.cos(6) + 2 * mp.sin(6) - mp.exp(-3)) / 5),
        ("if(t < 2, 3, 1)", lambda: 3 * (mp.exp(-1) - mp.exp(-3)) + 1 - mp.exp(-1)),
        ("2 if sin(2*t) > 0", lambda: 2 * (mp.exp(mp.pi / 2 - 3) - mp.exp(-3))),
        ("min(t, 1)", lambda: 1 - mp.exp(-2) + mp.exp(-3)),
        pytest.param(
            "100*exp(-10000*(t - 2)^2)", lambda: mp.sqrt(mp.pi) * mp.exp(mp.mpf(-39999) / 40000), marks=pytest.mark.slow
        ),
    ],
)
def test_synthesis_that_varies(rate, mean):
    found = reference(f"0 -> m @ {rate}", "m -> 0 @ 1", extra='time = "t"', digits=20)
    assert close(found.value(at(q.Probability(ALL, 2), 3)), poisson(2, mean()), 20)
    assert close(found.value(at(q.Mean(ALL), 3)), mean(), 20)
    with pytest.raises(Undecided, match="depend on time"):
        found.value(q.Mean(ALL))


def test_decay_and_burst_sizes_that_vary():
    found = reference("m -> 0 @ 1/(1 + t)", extra='time = "t"\nstart = { m = 4 }')
    assert close(found.value(at(q.Probability(ALL, 4), 2)), R(1, 81))
    found = reference("0 -> geometric(t/4) m @ 1", extra='time = "t"', digits=15)
    assert close(found.value(at(q.Probability(ALL, 0), 1)), mp.mpf(1.25) ** 4 / mp.e, 15)
    with pytest.raises(InputError, match="negative"):
        reference("0 -> m @ 1 - t", extra='time = "t"').value(at(q.Mean(ALL), 2))


def test_instant_states_take_no_time():
    reactions = ["idle -> a @ 2", "a -> b @ 5", "b -> a @ 7", "b -> b + m @ 3", "b -> idle @ 1", "m -> 0 @ 1"]
    found = reference(*reactions, states="idle a b", extra='instant = ["a", "b"]\nstart = { a = 1 }', digits=20)
    decay = mp.exp(-1)
    assert close(found.value(at(q.Probability(ALL, 0), 1)), (1 + 3 * decay) / 16, 20)
    assert close(found.value(at(q.Mean(ALL), 1)), 6 - 3 * decay, 20)
    assert close(found.value(at(q.Probability(ALL, 1), 0)), R(3, 16), 20)
    assert close(found.value(at(q.Flux(L("b")), 1)), 16, 20)


def test_times_that_are_huge_tiny_or_negative():
    found = reference(*POISSON)
    for time in (1000, 10**6, 10**100):
        assert close(found.value(at(q.Probability(ALL, 2), time)), poisson(2, mp.mpf(3)))
        assert close(found.value(at(q.Variance(ALL), time)), 3)
    assert close(found.value(at(q.Probability(ALL, 9), R(1, 10**20))), poisson(9, -3 * mp.expm1(-mp.mpf("1e-20"))))
    assert close(reference("0 -> m @ 2").value(at(q.Mean(ALL), 10**12)), 2 * 10**12)
    with pytest.raises(Undecided, match="simulator"):
        reference("0 -> m @ 2").value(at(q.Probability(ALL, 1), 10**12))
    with pytest.raises(InputError, match="not negative"):
        found.value(at(q.Mean(ALL), -1))
    with pytest.raises(InputError, match="start"):
        reference(*POISSON, values={"k": "1/2"}, extra='start = { m = "k" }')


@pytest.mark.slow
def test_a_long_time_with_states_bursts_and_fast_switching():
    found = reference(*TELEGRAPH, states="off on", digits=50)
    assert close(found.value(at(q.Probability(ALL, 0), 10**4)), mp.hyp1f1("0.6", "2.3", -20), 50)
    assert close(reference(*BURSTS, digits=20).value(at(q.Probability(ALL, 0), 10**6)), R(1, 8), 20)
    stiff = reference("off <-> on @ 1, 10^9", "on -> on + m @ 10^8", "m -> 0 @ 1", states="off on", digits=15)
    assert close(stiff.value(at(q.Probability(ALL, 0), 1)), (1 + mp.exp(-1) / 10) / 1.1, 8)
    with pytest.raises(Undecided, match="infinity"):
        reference("m -> 2 m @ 2", "m -> 0 @ 1", extra="start = { m = 3 }").value(q.Probability(ALL, 0))


@pytest.mark.parametrize("time", [1, R(1, 1000)])
def test_a_model_that_explodes(time):
    with pytest.raises(Undecided, match="may explode"):
        reference("2 m -> 3 m @ 2", extra="start = { m = 2 }", digits=15).value(at(q.Mean(ALL), time))


@pytest.mark.parametrize("guard", ["", " if m < 5 or m >= 9/2"])
def test_correlations_of_the_telegraph_model(guard):
    """The idle guard keeps the moment equations from closing."""
    found = reference(TELEGRAPH[0], "on -> on + m @ 20" + guard, TELEGRAPH[2], states="off on", digits=20)
    a, b, c, s = mp.mpf("0.6"), mp.mpf("1.7"), mp.mpf("2.3"), 20
    mean, noise = s * a / c, s**2 * a * b / c**2
    variance = mean + noise / (c + 1)
    wanted = variance * mp.exp(-2) + noise * (mp.exp(-2) - mp.exp(-2 * c)) / (c**2 - 1)
    assert close(found.value(q.Autocovariance(ALL, ALL, 2)), wanted, 20)
    assert close(found.value(q.Autocorrelation(ALL, ALL, -2)), wanted / variance, 20)
    for w in (0, 3):
        assert close(found.value(q.Spectrum(ALL, w)), (2 * mean + 2 * noise * c / (c**2 + w**2)) / (1 + w**2), 20)


def test_a_cross_covariance_has_two_sides():
    found = reference("0 -> u @ 3", "u -> s @ 2", "s -> 0 @ 1", species="u s")
    assert close(found.value(q.Autocovariance(L("u"), L("s"), 1)), 3 * (mp.exp(-1) - mp.exp(-2)))
    assert found.value(q.Autocovariance(L("u"), L("s"), -1)) == 0


def test_passage_times():
    first, found = q.Passage(L("m") >= 1), reference(*TELEGRAPH, states="off on")
    assert close(found.value(q.PassageMean(first)), R(223, 120))
    rates = mp.polyroots([1, -mp.mpf("22.3"), 12])
    assert close(found.value(q.PassageVariance(first)), sum(rate**-2 for rate in rates))
    slow, fast = (mp.exp(-rate) / (rates[1] - rates[0]) for rate in rates)
    assert close(found.value(q.PassageSurvival(1, first)), rates[1] * slow - rates[0] * fast)
    assert close(found.value(q.PassageDensity(1, first)), 12 * (slow - fast))
    assert close(found.value(q.PassageMean(q.Passage(sp.Eq(L("on"), 1)))), R(5, 3))
    for top in (4, 60):
        wanted = sum(sp.ff(j, j - i) / R(3) ** (j - i + 1) for j in range(top) for i in range(j + 1))
        assert close(reference(*POISSON).value(q.PassageMean(q.Passage(L("m") >= top))), wanted)


def test_a_burst_passes_the_target():
    # From 0, a burst with a molecule comes at the rate 9/8.
    assert close(reference(*BURSTS).value(q.PassageMean(q.Passage(L("m") >= 1))), R(8, 9))


def test_passage_at_once_or_never():
    assert reference(*POISSON).value(q.PassageMean(q.Passage(L("m") <= 2))) == 0
    assert reference(*POISSON).value(q.PassageSurvival(0, q.Passage(L("m") <= 2))) == 0
    three = q.PassageMean(q.Passage(sp.Eq(L("m"), 3)))
    assert close(reference("0 -> m @ 2").value(three), 1.5)
    for reactions in (["0 -> 2 m @ 1"], ["0 -> geometric(1) m @ 1"], ["0 -> m @ 1 if m < 2", "m -> 0 @ 1"]):
        assert reference(*reactions).value(three) == mp.inf
    with pytest.raises(Undecided, match="infinity"):
        reference("m -> 2 m @ 1000", "m -> 0 @ 1", extra="start = { m = 40 }").value(three)
    atom = reference("off <-> on @ 2, 1", *POISSON, states="off on", extra="start = { off = 3, on = 1 }")
    on = q.Passage(sp.Eq(L("on"), 1))
    assert close(atom.value(q.PassageSurvival(0, on)), 0.75)
    assert close(atom.value(q.PassageDensity(1, on)), 1.5 * mp.exp(-2))
    assert close(atom.value(q.PassageVariance(on)), R(15, 64))
