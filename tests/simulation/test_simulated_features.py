"""The simulator against formulas: starts, varying rates, delays, division, copies, extrinsic noise and channels."""

import numpy as np
import pytest
from scipy import integrate, stats

import derive
from derive.errors import InputError

pytestmark = pytest.mark.slow
PATHS = 40_000


def model(reactions, species=("m",), rest=""):
    return derive.parse_model(f"species = {list(species)}\nreactions = {reactions}\n{rest}")


def assert_mean(values, expected):
    values = np.asarray(values, float)
    assert np.all(np.abs(values.mean(axis=0) - expected) <= 4.5 * values.std(axis=0) / np.sqrt(len(values)) + 1e-12)


def assert_law(counts, probabilities):
    expected = probabilities * len(counts)
    common = np.flatnonzero(expected > 10)
    found = np.bincount(counts, minlength=len(expected))[common]
    rest = [len(counts) - found.sum(), len(counts) - expected[common].sum()]
    assert stats.chisquare([*found, rest[0]], [*expected[common], rest[1]]).pvalue > 1e-4


def test_a_rate_that_oscillates_and_steps_gives_the_poisson_law_of_its_integral():
    varying = model(["0 -> m @ 8*(1 + cos(3*t))*if(t < 1 or t > 2.5, 1, 0)", "m -> 0 @ t"], rest='time = "t"')
    times = [0.7, 2, 4]
    paths = derive.simulate(varying, times, size=PATHS, rng=0)
    for counts, end in zip(paths["m"].T, times, strict=True):

        def survivors(s, end=end):
            return 8 * (1 + np.cos(3 * s)) * (s < 1 or s > 2.5) * np.exp((s * s - end * end) / 2)

        assert_law(counts, stats.poisson.pmf(range(60), integrate.quad(survivors, 0, end, points=[1, 2.5])[0]))
    finer = derive.simulate(varying, np.linspace(0, 4, 41), size=50, rng=0)
    assert (finer["m"][:, -1] == paths["m"][:50, -1]).all()


def test_a_delay_with_decay_meanwhile_and_a_start():
    delayed = model(["0 -> u @ 6", "u -> s @ after(2)", "u -> 0 @ 1/2", "s -> 0 @ after(1)"], "us")
    paths = derive.simulate(delayed, [1.9, 2, 2.5, 9], size=PATHS, rng=1, start={"u": 10})
    assert_mean(paths["u"], 12 * (1 - np.exp(-np.array([0.95, 1, 1, 1]))) + [10 * np.exp(-0.95), 0, 0, 0])
    assert_mean(paths["s"], np.array([0, 10, 13, 6]) * np.exp(-1))
    assert_law(paths["s"][:, -1], stats.poisson.pmf(range(30), 6 / np.e))


def test_division_halves_a_stable_molecule():
    counts = derive.simulate(model(["0 -> m @ 6", "0 -> keep(1/2) m @ 1"]), 40, size=PATHS, rng=2)["m"]
    assert_mean(counts, 12)
    assert_mean((counts - 12.0) ** 2, 12 + 144 / 3)
    assert_mean(counts == 0, np.prod(1 / (1 + 6 / 2.0 ** np.arange(60))))


def test_copies_draw_their_own_first_states():
    values = {"k_on": 1, "k_off": 2, "k_syn": 9, "v": 1}
    paths = derive.simulate("telegraph", [0, 30], values=values, copies=2, start={"on": 3, "off": 1}, size=PATHS, rng=3)
    assert paths.states == ("off + off", "off + on", "on + on")
    assert_mean(paths.state[:, :1] == np.arange(3), [1 / 16, 6 / 16, 9 / 16])
    assert_mean(paths["m"][:, 1], 6)
    assert_mean((paths["m"][:, 1] - 6.0) ** 2, 6 * (1 + 9 * 2 / (3 * 4)))


def test_extrinsic_noise_is_drawn_once_for_each_path_and_reaches_the_stages():
    rest = '[extrinsic]\ns = "gamma(3, 2)"\np = "beta(2, 2)"\n[measurement]\nlysis = "binomial(p)"'
    paths = derive.simulate(model(["0 -> m @ s", "m -> 0 @ 1"], rest=rest), [30, 60], size=8000, rng=4)
    assert_law(paths["m"][:, 0], stats.nbinom.pmf(range(80), 3, 1 / 3))
    assert_mean(np.prod(paths["m"] - 6.0, axis=1), 12)
    assert_mean(np.prod(paths.observed, axis=1), 48 * 0.3)


def test_a_shared_stage_has_one_draw_for_the_cell():
    rest = """observe = ["u", { total = "u + s" }]
        [measurement]
        dropout = "zero_inflated(1/2)"
        [measurement.u]
        lysis = "binomial(1/4)"
        """
    paths = derive.simulate(model(["0 -> u @ 40", "u -> s @ 1", "s -> 0 @ 2"], "us", rest), 30, size=PATHS, rng=5)
    assert paths.observed is None and not paths.channels["u"][paths["total"] == 0].any()
    assert_mean(np.transpose([paths.channels["u"], paths["total"]]), [5, 30])


@pytest.mark.parametrize("before", [{"k_syn": 0}, {"k_syn": "k_syn - 20"}])
def test_a_pulse_starts_from_the_stationary_promoter(before):
    values = {"k_on": 0.6, "k_off": 1.7, "k_syn": 20, "v": 1}
    counts = derive.simulate("telegraph", [0, 0.5, 2], values=values, before=before, size=PATHS, rng=6)["m"]
    assert_mean(counts == 0, [1, 6.03777147682537e-1, 3.26663775982010e-1])


def test_delayed_molecules_keep_their_ages_at_time_0():
    delayed = model(["0 -> m @ k", "m -> 0 @ after(3)"], rest='parameters = ["k"]\nbefore = { k = "2*k" }')
    assert_mean(derive.simulate(delayed, [0, 1, 4], values={"k": 2}, size=PATHS // 4, rng=7)["m"], [12, 10, 6])
    with pytest.raises(InputError, match="before time 0 the model has no stationary law"):
        derive.simulate(
            model(["0 -> m @ 1", "m -> 0 @ k"], rest='parameters = ["k"]'), 1, values={"k": 1}, before={"k": 0}
        )


def test_before_cannot_change_a_delay():
    delayed = model(["0 -> m @ 4", "m -> 0 @ after(d)"], rest='parameters = ["d"]')
    for earlier in (0.5, 3):
        with pytest.raises(InputError, match="cannot change a delay"):
            derive.simulate(delayed, 1, values={"d": 1}, before={"d": earlier})


CASES = [1, 2, 3, 4, 6, 7, 9, 10, 11, 12, 13, 14, 17, 19, 20, 22, 24, 26, 30, 31, 34, 37, 38]


def test_the_simulator_passes_the_discrete_stochastic_test_suite(public):
    size = 10_000
    for case in CASES:
        expected = np.genfromtxt(public / "dsmts" / f"{case:05}.csv", delimiter=",", names=True)[1:]
        paths = derive.simulate(public / "dsmts" / f"{case:05}.xml", expected["time"], size=size, rng=case)
        for name, counts in paths.counts.items():
            mean, deviation = expected[f"{name}mean"], expected[f"{name}sd"]
            assert np.sum(np.abs(np.sqrt(size) * (counts.mean(axis=0) - mean) / deviation) > 3) <= 3, case
            spread = np.sqrt(size / 2) * (np.mean((counts - mean) ** 2, axis=0) / deviation**2 - 1)
            assert case == 3 or np.sum(np.abs(spread) > 5) <= 3, case  # the suite says that exact samplers fail there
