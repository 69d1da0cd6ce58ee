import itertools
import math
import os

import numba
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from scipy.sparse.linalg import expm_multiply

import derive
from derive.cli import main
from derive.errors import InputError
from derive.runtime import streams

BURSTS = {"a": 1.5, "b": 4, "v": 1}
# The names are those of the simulator's own options, columns and variables.
TANGLE = """
states = ["E", "I"]
species = ["m", "time"]
parameters = ["lambda", "start", "math"]
reactions = [
  "E <-> I @ lambda, 1 + sqrt(time)",
  "E -> E + 2 m @ start if m < 4",
  "I + m -> E + time @ exp(-math)",
  "2 m -> time @ 1/2",
  "m -> 0 @ propensity(2*m^2/(1 + m^2))",
  "time -> 0 @ 1",
  "0 -> time @ max(0, 1 - time/3)",
]
"""


def assert_fits(observed, probabilities):
    """A chi-square test, with the rare outcomes pooled."""
    expected = np.asarray(probabilities) * observed.sum()
    assert not observed[: len(expected)][expected == 0].any()
    common = np.flatnonzero(expected > 10)
    pooled = [np.append(part[common], observed.sum() - part[common].sum()) for part in (observed, expected)]
    rest = slice(None if pooled[1][-1] > 1e-6 else -1)
    assert stats.chisquare(pooled[0][rest], pooled[1][rest]).pvalue > 1e-3


def test_the_inline_generator_is_numpys_and_its_exponentials_are_exponential():
    @numba.njit
    def draw(stream, count):
        uniform, exponential = np.empty(10), np.empty(count)
        for at in range(10):
            uniform[at], stream = streams.next_uniform(stream)
        for at in range(count):
            exponential[at], stream = streams.next_exponential(stream)
        return uniform, exponential

    areas = streams._EDGES[1:-1] * np.diff(streams._HEIGHTS[1:])
    assert areas == pytest.approx(streams._EDGES[0] * streams._HEIGHTS[1], rel=1e-9)
    bits = np.random.SFC64(5)
    uniform, exponential = draw(tuple(bits.state["state"]["state"]), 4_000_000)
    assert_array_equal(uniform, np.random.Generator(bits).random(10))
    edges = np.concatenate([np.linspace(0, 0.2, 50, endpoint=False), np.linspace(0.2, 12, 700), [np.inf]])
    assert_fits(np.histogram(exponential, edges)[0], -np.diff(np.exp(-edges)))


def test_geometric_bursts_have_the_right_mean_variance_and_law():
    counts = derive.simulate("bursty", 15, values=BURSTS, size=100_000, rng=0)["m"]
    assert (counts.mean(), counts.var()) == pytest.approx((6, 30), rel=0.02)
    assert_fits(np.bincount(counts, minlength=200), stats.nbinom.pmf(np.arange(200), 1.5, 0.2))


def test_one_long_path_has_the_stationary_law():
    path = derive.simulate("bursty", 12.0 * np.arange(1, 30_000), values=BURSTS, rng=1)
    assert_fits(np.bincount(path["m"], minlength=200), stats.nbinom.pmf(np.arange(200), 1.5, 0.2))
    assert path.events == pytest.approx(7.5 * path.times[-1], rel=0.01)


def test_guards_batches_and_two_species_follow_the_master_equation_in_time():
    shape = (2, 6, 25)
    generator = sparse.lil_array((math.prod(shape),) * 2)
    for here, (state, m, t) in enumerate(itertools.product(*map(range, shape))):
        for target, rate in [
            ((1 - state, m, t), 1 + math.sqrt(t) if state else 0.7),
            ((state, m + 2, t), 3 * (state == 0 and m < 4)),
            ((0, m - 1, t + 1), state * m * math.exp(-0.2)),
            ((state, m - 2, t + 1), m * (m - 1) / 4),
            ((state, m - 1, t), 2 * m**2 / (1 + m**2)),
            ((state, m, t - 1), t),
            ((state, m, t + 1), max(0, 1 - t / 3)),
        ]:
            if rate and target[2] < shape[2]:
                generator[np.ravel_multi_index(target, shape), here] += rate
                generator[here, here] -= rate
    first = np.eye(math.prod(shape))[np.ravel_multi_index((1, 3, 0), shape)]
    values = {"lambda": 0.7, "start": 3, "math": "1/5"}
    paths = derive.simulate(
        derive.parse_model(TANGLE), [0, 0.4, 2], values=values, size=60_000, rng=2, start={"I": 1, "m": 3}
    )
    reached = np.ravel_multi_index((paths.state, paths["m"], paths["time"]), shape)
    assert first[reached[:, 0]].all() and paths.observed is None
    for at in (1, 2):
        law = expm_multiply(generator.tocsc() * paths.times[at], first)
        assert_fits(np.bincount(reached[:, at], minlength=len(law)), law)


def test_instant_states_take_no_time():
    model = derive.parse_model("""
        states = ["making", "idle"]
        instant = ["making"]
        species = ["m"]
        parameters = ["stop"]
        reactions = ["idle <-> making @ 3/2, stop", "making -> making + m @ 4 if m < 150", "m -> 0 @ 1"]
    """)
    paths = derive.simulate(model, 15, values={"stop": 1}, size=30_000, rng=3)
    assert (paths.state == 1).all()
    assert_fits(np.bincount(paths["m"], minlength=150), stats.nbinom.pmf(np.arange(150), 1.5, 0.2))
    with pytest.raises(InputError, match="no way out"):
        derive.simulate(model, 15, values={"stop": 0}, rng=3)


def test_rates_may_use_any_function():
    rate = "10^30 / (10^30 + 3*10^30*m) * factorial(m + 1)/factorial(m) * sum(k^j, j, 1, 2) * abs(1 + 3*m) / (m + 1)"
    model = derive.parse_model(f'species = ["m"]\nparameters = ["k"]\nreactions = ["0 -> m @ {rate}", "m -> 0 @ 1"]')
    counts = derive.simulate(model, 15, values={"k": 2}, size=10_000, rng=7)["m"]
    assert_fits(np.bincount(counts, minlength=40), stats.poisson.pmf(np.arange(40), 6))


def test_a_path_depends_on_the_seed_alone(monkeypatch):
    def counts(threads, times, size, seed=4):
        monkeypatch.setattr("derive.runtime.threads.thread_count", lambda: threads)
        return derive.simulate("bursty", times, values=BURSTS, size=size, rng=seed)["m"]

    many = counts(1, [500, 1000], 1000)
    assert_array_equal(counts(3, [500, 1000], 1000), many)
    assert_array_equal(counts(2, np.arange(1001), (2, 5))[..., ::500].reshape(10, 3)[:, 1:], many[:10])
    assert (counts(1, [500, 1000], 10, seed=5) != many[:10]).any()
    assert counts(1, [1, 2], 0).shape == (0, 2)


def test_explosion_negative_rates_and_standstill():
    model = derive.parse_model("""
        species = ["m"]
        parameters = ["s", "c", "k"]
        reactions = ["0 -> m @ s - c*m", "2 m -> 3 m @ k"]
    """)
    with pytest.raises(InputError, match="more than 100,000 events.*explode"):
        derive.simulate(model, 100, values={"s": 1, "c": 0, "k": 1}, size=1000, rng=0, max_events=1e5)
    with pytest.raises(InputError, match="0 -> m is negative"):
        derive.simulate(model, 100, values={"s": 1.25, "c": 0.5, "k": 0}, rng=0)
    # In floating point 0.3 - 0.1 * 3 is below 0.
    assert derive.simulate(model, 1e6, values={"s": 0.3, "c": 0.1, "k": 0}, rng=0)["m"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": {"a": 1}}, "give a value to b, v"),
        ({"values": BURSTS | {"v": -1}}, "'v'"),
        ({"values": BURSTS | {"v": [1, 2]}}, "v must be one"),
        ({"values": BURSTS | {"b": 1e300, "v": 0}}, "count past"),
        ({"times": [2, 1]}, "ascending"),
        ({"times": np.inf}, "finite"),
        ({"size": 10**10}, "may record"),
        ({"start": {"x": 1}}, "neither a state nor a species"),
        ({"start": {"m": 1.5}}, "cannot start at"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        derive.simulate("bursty", **{"times": 5, "values": BURSTS, "rng": 0} | options)


def test_a_generated_module_simulates_with_capture(route):
    observed = route("bursty").simulate(15, **BURSTS, capture=0.25, size=30_000, rng=6).observed
    assert_fits(np.bincount(observed, minlength=60), stats.nbinom.pmf(np.arange(60), 1.5, 0.5))


def test_the_command_writes_a_table_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tangle.toml").write_text('title = "$1 or $2_"\n' + TANGLE)
    command = "simulate tangle.toml --set lambda=1 --set start=2 --set math=0 --time 2 --points 5 --paths 7 --start I"
    done = CliRunner().invoke(main, [*command.split(), "--seed", "3"])
    assert done.exit_code == 0, done.output
    table = pd.read_csv("tangle_paths.csv")
    values = {"lambda": 1, "start": 2, "math": 0}
    paths = derive.simulate("tangle.toml", np.linspace(0, 2, 5), values=values, size=7, rng=3, start={"I": 1})
    assert table.columns.tolist() == ["path", "time_", "state", "m", "time"]
    assert_array_equal(table["time"], paths["time"].ravel())
    assert_array_equal(table["state"] == "I", paths.state.ravel())
    assert "<svg" in (tmp_path / "tangle_paths.svg").read_text()
    os.mkfifo("pipe")
    for wrong in (
        "--theta 0.1",
        "--plot x.doc",
        "-o tangle.toml",
        "-o x.h5ad",
        "-o pipe",
        "--start E",
        "--time nan",
        "--cells 3",
    ):
        assert CliRunner().invoke(main, [*command.split(), *wrong.split()]).exit_code == 2
