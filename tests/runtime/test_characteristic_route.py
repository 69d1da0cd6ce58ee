"""The route for molecules that act alone, against published values, closed forms and a truncated master equation."""

import itertools
import json
import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import integrate, sparse, stats

import derive
from derive.codegen.characteristics import characteristic_route, likelihood_kernel
from derive.model.records import Before

pytestmark = pytest.mark.xdist_group("load_module")
slow = pytest.mark.slow

SWITCH = ["off <-> on @ a, b"]
TELEGRAPH = [*SWITCH, "on -> on + m @ s", "m -> 0 @ v"]
BURSTS = ["0 -> geometric(h) m @ a", "m -> 0 @ v"]
SPLICING = ["m -> p @ k", "p -> 0 @ v"]
PROTEIN = ["0 -> m @ s", "m -> 0 @ k", "m -> m + p @ h", "p -> 0 @ v"]
RATES = {"a": 0.6, "b": 1.7, "s": 20.0, "h": 3.0, "k": 2.0, "v": 1.0}


def model(reactions, *lines, **entries):
    """The names say what is a state, a species and a parameter."""
    words = set(" ".join(reactions).translate(str.maketrans(",()*/", "     ")).split())
    names = {"states": ["off", "on", "mid"], "species": "mpq", "parameters": RATES}
    entries = {key: [x for x in known if x in words] for key, known in names.items()} | entries
    text = [f"{key} = {json.dumps(entry)}" for key, entry in (entries | {"reactions": reactions}).items() if entry]
    return derive.parse_model("\n".join([*text, *lines]))


def rates_of(scheme, **changes):
    return {parameter.name: (RATES | changes)[parameter.name] for parameter in scheme.parameters}


@pytest.fixture
def law(monkeypatch):
    """A model's module, with no route to fall back on."""

    def load(scheme):
        module = derive.load_module(scheme)
        monkeypatch.setattr(module._LAWS, "observer", module._LAWS.observer._replace(routes=(module._CHARACTERISTICS,)))
        return module

    return load


def evolved(scheme, rates, start, time):
    """Uniformization in long doubles, from an array by state and true counts. What leaves the box is lost."""
    cells, values = np.indices(start.shape).reshape(start.ndim, -1), {p: rates[p.name] for p in scheme.parameters}
    leaving, parts = np.zeros(start.size, np.longdouble), []
    for jump in scheme.jumps:
        rate = sp.lambdify(scheme.species, jump.rate.subs(values))(*cells[1:].astype(np.longdouble))
        rate = rate * (cells[0] == scheme.states.index(jump.source)).astype(np.longdouble)
        leaving += rate
        for sizes in itertools.product(*(range(start.shape[1 + j]) for j, _ in jump.bursts)):
            step, chance = (
                np.array([scheme.states.index(jump.target) - scheme.states.index(jump.source), *jump.change]),
                1,
            )
            for size, (j, mean) in zip(sizes, jump.bursts, strict=True):
                mean = np.longdouble(float(mean.subs(values)))
                step[1 + j], chance = step[1 + j] + size, chance * (mean / (1 + mean)) ** size / (1 + mean)
            targets = cells + step[:, None]
            (sources,) = np.nonzero((rate > 0) & (start.shape > targets.T).all(axis=1))
            parts.append((rate[sources] * chance, np.ravel_multi_index(targets[:, sources], start.shape), sources))
    flows, targets, sources = map(np.concatenate, zip(*parts, strict=True))
    top, found = leaving.max(), start.astype(np.longdouble).ravel()
    matrix = sparse.csr_array((flows, (targets, sources)), (start.size,) * 2) + sparse.diags_array(top - leaving)
    pieces = int(top * time / 5000) + 1
    for span in [np.longdouble(time) / pieces] * pieces:
        term = found.copy()
        for k in range(1, int(top * span + 10 * math.sqrt(top * span)) + sum(start.shape) + 30):
            term = matrix @ term * (span / k)
            found += term
        found *= np.exp(-top * span)
    return found.reshape(start.shape)


def observed(scheme, table, captures, tops):
    """The law of the thinned channels."""
    counts, table = np.indices(table.shape[1:]).reshape(table.ndim - 1, -1), table.sum(axis=0).ravel().astype(float)
    for channel, capture, top in zip(scheme.observation.channels, captures, tops, strict=True):
        total = sp.lambdify(scheme.species, channel.counted[0])(*counts)
        table = table[..., None, :] * stats.binom.pmf(np.arange(top + 1)[:, None], total, capture)
    return table.sum(axis=-1)


def close(found, expected, rtol=1e-12):
    np.testing.assert_allclose(found, np.array(expected, float), rtol=rtol, atol=1e-290)


def test_telegraph_in_time(law):
    scheme, counts, times = model(TELEGRAPH), [0, 10, 60], [[0.5], [2.0]]
    from_off = [
        [7.83625476951026e-1, 4.22691663675483e-3, 8.33824875091828e-35],
        [3.91256606103928e-1, 2.74814403133541e-2, 2.35175992805388e-18],
    ]
    labelled = [
        [6.03777147682537e-1, 1.63443339613344e-2, 3.03687222967310e-33],
        [3.26663775982010e-1, 2.97445364051818e-2, 8.85025406326450e-18],
    ]
    close(law(scheme).pmf(counts, **rates_of(scheme), time=times), from_off)
    close(law(scheme).pmf(counts, **rates_of(scheme), time=times, before={"s": 0}), labelled)


@slow
def test_bursts_in_time(law):
    expected = [
        [5.91819693469988e-1, 8.98529189337284e-3, 9.30592471190085e-9],
        [2.08396636095366e-1, 2.18703407574035e-2, 2.84080017989735e-8],
    ]
    close(law(model(BURSTS)).pmf([0, 10, 60], a=1.5, h=3, v=1, time=[[0.5], [2.0]]), expected)


@slow
@pytest.mark.parametrize(
    ("source", "changes", "expected"),
    [
        (BURSTS[:1], {"a": 1.5}, [6.38959523879135e-2, 1.49004357748931e-2, 6.61921314015328e-4, 1.17255055026973e-12]),
        (
            BURSTS[:1],
            {"a": 1.5, "k": 1.0},
            [2.75004263262301e-2, 1.41237959214939e-2, 2.26908173385353e-3, 3.04139659656087e-14],
        ),
        (
            TELEGRAPH[:2],
            {"s": 40},
            [9.49675086690856e-2, 3.98129417101082e-3, 7.18492966597512e-4, 7.25106540590507e-9],
        ),
    ],
)
def test_nascent_and_mature(law, source, changes, expected):
    scheme = model(source + SPLICING)
    close(law(scheme).pmf([0, 2, 10, 30], [0, 5, 3, 60], **rates_of(scheme, **changes)), expected)


# Reactions, what is observed, the start, the box of the reference, and the largest observed counts.
NETWORKS = {
    "series": (TELEGRAPH, "m", {"on": 1}, (120,), (50,)),
    "molecules at the start": (TELEGRAPH, "m", {"off": 1, "m": 7}, (120,), (50,)),
    "no decay": (TELEGRAPH[:2], "m", {"off": 1}, (120,), (50,)),
    "batches while switching": (
        ["off -> on + 3 m @ a", "on -> mid + geometric(h/6) m @ b", "mid -> off @ k", "on -> on + m @ s", "m -> 0 @ v"],
        "m",
        {"mid": 1, "m": 2},
        (130,),
        (40,),
    ),
    "mixed batches": (["0 -> 2 m + geometric(h/6) m @ a", "0 -> m @ s", "m -> 0 @ v"], "m", {}, (130,), (40,)),
    "two species at once": (["0 -> m + 2 p @ a", "m -> 0 @ k", "p -> 0 @ v"], ["m", "p"], {"p": 1}, (30, 60), (8, 14)),
    "exchange": (["0 -> m @ a", "m <-> p @ k, b", "p -> 0 @ v"], ["m", "p"], {"m": 3}, (30, 30), (9, 9)),
    "a sum": ([*SWITCH, "on -> on + m @ h", *SPLICING], "m + p", {"on": 1}, (36, 36), (12,)),
    "overlapping channels": (["0 -> m @ h", *SPLICING], ["m", "m + p"], {"m": 2}, (36, 36), (8, 10)),
    "a chain": (["0 -> m @ a", "m -> p @ v", "p -> q @ v", "q -> 0 @ v"], ["m", "p", "q"], {}, (17, 17, 17), (3, 3, 4)),
}


@slow
@pytest.mark.parametrize("name", NETWORKS)
def test_against_the_master_equation(law, name):
    reactions, observe, start, box, tops = NETWORKS[name]
    scheme, rng = model(reactions, observe=observe), np.random.default_rng(len(name))
    rates = {key: rate * rng.uniform(0.5, 1.0) for key, rate in rates_of(scheme).items()}
    captures = {channel.name: rng.uniform(0.8, 1.0) for channel in scheme.observation.channels}
    table = np.zeros((len(scheme.states), *box))
    table[
        (max(i * start.get(x, 0) for i, x in enumerate(scheme.states)), *(start.get(x.name, 0) for x in scheme.species))
    ] = 1
    times, counts = np.array([0.0, 0.02, 1.3]), np.indices([top + 1 for top in tops])[..., None]
    found = law(scheme).pmf(*counts, **rates, capture=captures, time=times, start=start or None)
    for at, time in enumerate(times):
        close(found[..., at], observed(scheme, evolved(scheme, rates, table, time), captures.values(), tops))


@slow
@pytest.mark.parametrize("reactions", [TELEGRAPH, BURSTS])
def test_every_rate_may_change_at_time_zero(law, reactions):
    scheme = model(reactions)
    rates, before = rates_of(scheme, h=0.5), rates_of(scheme, a=2.0, b=1.0, s=4.0, h=0.3, v=3.0)
    table = evolved(scheme, before, np.eye(len(scheme.states), 130) / len(scheme.states), 15.0)
    for time in (0.0, 0.7):
        found = law(scheme).pmf(np.arange(40), **rates, capture=0.9, time=time, before=before)
        close(found, observed(scheme, evolved(scheme, rates, table, time), [0.9], [39]))


def coefficients(generating, top, radius=1):
    """By Cauchy's formula, in so many digits that the tail keeps its own."""
    with mpmath.workdps(120):
        points = [radius * mpmath.expjpi(mpmath.mpf(k) / 64) / 4 for k in range(128)]
        values = [generating(z) for z in points]
        return [float(mpmath.fdot(values, [z**-n for z in points]).real / 128) for n in range(top + 1)]


@slow
@pytest.mark.parametrize("switching", [30.0, 1e3, 1e6])
@pytest.mark.parametrize("time", [0.1, 8.0, 1e15])
def test_stiff_switching_and_long_times(law, switching, time):
    module = law(model([*SWITCH, "0 -> m @ s", "m -> 0 @ v"]))
    with mpmath.workdps(30):
        mean = -150 * mpmath.expm1(-mpmath.mpf(time))
        poisson = [mpmath.exp(-mean) * mean**n / mpmath.factorial(n) for n in range(301)]
    close(module.pmf(np.arange(301), a=switching, b=2 * switching, s=150, v=1, time=time), poisson)


@slow
def test_instant_states_make_a_batch(law):
    module = law(model(["off -> on @ a", "on -> on + m @ h", "on -> off @ 1", "m -> 0 @ v"], instant=["on"]))
    expected = law(model(BURSTS)).pmf(np.arange(80), a=0.6, h=3, v=1, time=[[0.3], [4.0]])
    close(module.pmf(np.arange(80), a=0.6, h=3, v=1, time=[[0.3], [4.0]]), expected)


@slow
def test_removal_after_a_fixed_time(law):
    a, b, s, delay = map(mpmath.mpf, (0.6, 1.7, 20.0, 2.0))

    def generating(z):
        c, u = a + b, z - 1
        d = mpmath.sqrt((c - s * u) ** 2 + 4 * a * s * u)
        bracket = mpmath.cosh(d * delay / 2) + (c + s * u * (a - b) / c) * mpmath.sinh(d * delay / 2) / d
        return mpmath.exp(-(c - s * u) * delay / 2) * bracket

    scheme = model([*TELEGRAPH[:2], "m -> 0 @ after(k)"])
    close(law(scheme).pmf(np.arange(100), **rates_of(scheme)), coefficients(generating, 99))
    # The molecules of the start leave together, at exactly that time.
    found = law(scheme).pmf(3, **rates_of(scheme, s=0.0), time=[1.99, 2.0], start={"m": 3})
    close(found, [1.0, 0.0])


@slow
@pytest.mark.parametrize(("time", "before"), [(1.0, None), (3.0, None), (1.0, {"s": 5}), (3.0, {"s": 5, "v": 2})])
def test_decay_during_and_after_a_delay(law, time, before):
    """With a constant source the two counts are independent, and Poisson."""
    module = law(model(["0 -> m @ s", "m -> 0 @ a", "m -> p @ after(k)", "p -> 0 @ v"]))
    old = {"s": 0, "v": 1} | (before or {})

    def made(age):
        return 20 if age < time else old["s"]

    def mature(age):
        waited = age - 2
        return made(age) * mpmath.exp(-1.2 - min(waited, time) - old["v"] * max(waited - time, 0))

    nascent = mpmath.quad(lambda age: made(age) * mpmath.exp(-0.6 * age), [0, min(time, 2), 2])
    means = float(nascent), float(mpmath.quad(mature, [2, max(time, 2), time + 2, time + 6, time + 50]))
    m, p = np.ogrid[:40, :30]
    found = module.pmf(m, p, s=20, a=0.6, k=2, v=1, time=time, before=before)
    close(found, stats.poisson.pmf(m, means[0]) * stats.poisson.pmf(p, means[1]))


@slow
@pytest.mark.parametrize(("time", "earlier"), [(1.0, 0), (5.0, 0), (1.0, 3), (5.0, 3), (math.inf, 20)])
def test_a_delay_that_a_conversion_leads_to(law, time, earlier):
    """With a constant source the counts are independent, and Poisson. Some molecules pass the delay by."""
    reactions = ["0 -> m @ s", "m -> p @ b", "m -> q @ h", "p -> 0 @ a", "p -> q @ after(k)", "q -> 0 @ v"]
    scheme, now = model(reactions), min(time, 5.0)

    def first(t):
        return (20 + (earlier - 20) * mpmath.exp(-4.7 * max(t, 0))) / 4.7

    waiting = mpmath.quad(lambda t: 1.7 * first(t) * mpmath.exp(0.6 * (t - now)), [now - 2, max(now - 2, 0), now])
    last = mpmath.quad(
        lambda t: (3 * first(t) + 1.7 * first(t - 2) * mpmath.exp(-1.2)) * mpmath.exp(t - now),
        [-50, -5, 0, min(now, 2), now],
    )
    counts, before = np.ogrid[:12, :20, :30], {"s": earlier} if earlier else None
    found = law(scheme).pmf(*counts, **rates_of(scheme), time=time, before=before)
    close(found, math.prod(map(stats.poisson.pmf, counts, map(float, (first(now), waiting, last)))))


@slow
def test_bursts_that_are_spliced_and_then_last_a_fixed_time(law):
    scheme = model([BURSTS[0], "m -> p @ b", "p -> 0 @ after(k)"])
    module, rates, counts = law(scheme), rates_of(scheme), np.array([[2, 3], [0, 7]])
    close(module.mean(**rates, time=1e9), [1.8 / 1.7, 3.6])
    close(module.pmf(0, 1, **rates | {"a": 0}, time=3, start={"m": 1}), math.exp(-1.7) - math.exp(-5.1))
    close(module.pmf(np.arange(9), 0, **rates | {"k": 0}), stats.nbinom.pmf(np.arange(9), 0.6 / 1.7, 0.25))
    logp, score = likelihoods(likelihood_kernel(scheme, False), counts, rates, [[1, 1]])
    close(logp[0], module.logpmf(*counts.T, **rates), 1e-7)
    close(score[0].T, list(module.score(*counts.T, **rates).values()), 1e-5)
    with pytest.raises(ValueError, match="promoter and its sources only"):
        module.pmf(1, 1, **rates, time=1, before={"b": 1})


@slow
def test_score_just_past_the_end_of_a_delay(law):
    module, times = law(model(["0 -> m @ s", "m -> p @ after(k)"], observe="p")), np.array([2.001, 3.0])
    close(module.score(1, s=20, k=2, time=times)["k"], 20 - 1 / (times - 2), 1e-8)


@slow
def test_fits_confirm_their_mesh_at_the_smallest_counts(law):
    scheme, counts = model(BURSTS[:1] + SPLICING), np.array([[0, 0], [3, 3], [0, 3], [3, 0]])
    module, kernel = law(scheme), likelihood_kernel(scheme, False)
    for row in 10.0 ** np.random.default_rng(0).uniform([-3, -3, -2, -2], [0, 3, 6, 1], (300, 4)):
        rates = dict(zip(module.PARAMETERS, row, strict=True))
        logp, _ = likelihoods(kernel, counts, rates, [[1, 1]])
        assert np.abs(logp[0] - module.logpmf(*counts.T, **rates)).max() < 2e-7


@slow
@pytest.mark.parametrize("observe", [["m", "p"], ["p", "m"], ["p"]])
def test_mrna_and_protein(law, observe):
    scheme, rates = model(PROTEIN, observe=observe), {"s": 2.0, "k": 4.0, "h": 3.0, "v": 2.0}
    tops, captures = [{"m": 4, "p": 33}[x] for x in observe], {x: {"m": 0.8, "p": 0.9}[x] for x in observe}
    table = evolved(scheme, rates, np.eye(1, 24 * 64).reshape(1, 24, 64), 19.0)
    found = law(scheme).pmf(*np.indices([top + 1 for top in tops]), **rates, capture=captures)
    close(found, observed(scheme, table, captures.values(), tops))


@slow
def test_score_with_a_delay(law):
    """For bursts that last a fixed time, log G is a T h u/(1 - h u)."""
    module, rates = law(model([BURSTS[0], "m -> 0 @ after(k)"])), {"a": 0.6, "h": 3.0, "k": 2.0}

    def logp(a, h, k):
        return mpmath.log(
            mpmath.exp(-a * k * h / (1 + h)) * (h / (1 + h)) ** 9 * mpmath.laguerre(9, -1, -a * k / (1 + h))
        )

    expected = [mpmath.diff(logp, tuple(rates.values()), order) for order in np.eye(3, dtype=int).tolist()]
    close([module.score(9, **rates)[name] for name in rates], expected, 1e-9)
    with pytest.raises(ValueError, match="score could not be confirmed"):
        module.score(0, **rates | {"a": 0.0})


@slow
@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"v": 0.0}, "live too long"), ({"a": 0.0, "b": 0.0}, "not unique"), ({"a": 1e9, "s": 1e9}, "too many steps")],
)
def test_what_cannot_be_vouched_for_is_declined(law, changes, cause):
    scheme = model(TELEGRAPH[:2] + SPLICING)
    with pytest.raises(ValueError, match=cause):
        law(scheme).pmf(1, 1, **rates_of(scheme, **changes))


@pytest.mark.parametrize(
    "reactions",
    [
        ["0 -> m @ s/(1 + m)", "m -> 0 @ v"],
        ["0 -> m @ s", "2 m -> 0 @ v"],
        ["0 -> m @ s", "m -> 2 m @ a", "m -> 0 @ v"],
        ["0 -> m @ s", "0 -> keep(1/2) m @ v"],
        ["off + m -> on @ a", "on -> off @ b", "0 -> m @ s"],
        [*SWITCH, "0 -> m @ s", "m -> 0 @ v if on"],
        [*SWITCH, "on -> on + m @ s", *PROTEIN[1:]],
        ["0 -> m @ s", "m -> p @ v", "p -> m @ after(k)"],
        ["0 -> m @ s", "m -> p @ v", "p -> q @ after(k)", "q -> 0 @ after(k)"],
        ["0 -> m @ s", "m -> p @ after(k)", "p -> m @ after(k)"],
    ],
)
def test_molecules_that_do_not_act_alone_get_no_route(reactions):
    assert characteristic_route(model(reactions), "_ROUTE") is None
    assert likelihood_kernel(model(reactions), False) is None


def test_species_that_bear_on_nothing_observed_are_left_out():
    assert "Characteristics(" in characteristic_route(model([*PROTEIN, "2 p -> 0 @ a"], observe="m"), "_ROUTE")


def likelihoods(kernel, counts, rates, conditions):
    counts, conditions = np.array(counts), np.array(conditions, float)
    logp, score = np.empty((len(conditions), len(counts))), np.empty((len(conditions), len(counts), len(rates)))
    arguments = (counts.ravel(), np.array(list(rates.values())), conditions.ravel(), logp, score)
    return (logp, score) if kernel.function(kernel.program, *arguments) else None


@slow
@pytest.mark.parametrize(
    ("reactions", "lines", "times"),
    [
        (BURSTS[:1] + SPLICING, ["[measurement.m]", 'efficiency = "binomial(v/2)"'], None),
        (TELEGRAPH[:2] + SPLICING, ["copies = 2"], None),
        (TELEGRAPH, [], [0.2, 1.5]),
        (TELEGRAPH, ["before = { s = 0 }"], [0.2, 1.5]),
        (TELEGRAPH, ['before = { s = "s/2" }'], [0.0, 1.5]),
        (BURSTS, ["start = { m = 4 }"], [0.2, 1.5]),
        ([*TELEGRAPH[:2], "m -> p @ after(k)", "p -> 0 @ v"], [], None),
    ],
)
def test_likelihoods_are_the_modules(reactions, lines, times):
    scheme = model(reactions, *lines)
    module, rates, channels = derive.load_module(scheme), rates_of(scheme), len(scheme.species)
    counts = [[0], [3], [25]] if channels == 1 else [[0, 0], [0, 14], [2, 5], [9, 1]]
    rows = [[capture] * channels + time for capture in (0.3, 0.9) for time in ([[t] for t in times] if times else [[]])]
    logp, score = likelihoods(likelihood_kernel(scheme, bool(times), held=["a"]), counts, rates, rows)
    for i, row in enumerate(rows):
        options = {"capture": row[0], "time": row[-1] if times else None}
        np.testing.assert_allclose(logp[i], module.logpmf(*np.transpose(counts), **rates, **options), atol=1e-9)
        exact = module.score(*np.transpose(counts), **rates, **options) | {"a": np.zeros(len(counts))}
        np.testing.assert_allclose(score[i].T, [exact[name] for name in rates], rtol=3e-6, atol=3e-6)


@slow
def test_new_and_old_molecules_sum_to_the_stationary_count():
    labelled = model([*TELEGRAPH, "p -> 0 @ v"])
    old = model([*SWITCH, "on -> on + p @ s", "m -> 0 @ v", "p -> 0 @ v"])
    kernel = likelihood_kernel(replace(labelled, start=Before((), old.jumps)), True)
    logp, _ = likelihoods(kernel, [[new, 12 - new] for new in range(13)], rates_of(old), [[1, 1, 0.4], [1, 1, 2.0]])
    close(np.exp(logp).sum(axis=1), [derive.load_module(model(TELEGRAPH)).pmf(12, **rates_of(old))] * 2, 1e-9)
    assert likelihoods(kernel, [[0, 0]], rates_of(old, v=0.0), [[1, 1, 1.0]]) is None


@slow
@pytest.mark.parametrize("changes", [{}, {"k": 1e6}, {"v": 1e5}, {"k": 1.0, "a": 0.01, "h": 40.0}])
def test_quadrature_agrees_with_collocation_however_stiff(law, changes):
    """A promoter that does nothing sends the same law through collocation."""
    scheme, counts = model(BURSTS[:1] + SPLICING), np.indices((9, 20))
    rates = rates_of(scheme, **changes)
    expected = law(model(["off <-> on @ 1, 1", BURSTS[0], *SPLICING])).pmf(*counts, **rates)
    close(law(scheme).pmf(*counts, **rates), expected)
    few = counts[:, :3, :5].reshape(2, -1).T  # so few that a fit takes its first mesh on trust
    logp, _ = likelihoods(likelihood_kernel(scheme, False), few, rates, [[1, 1]])
    close(np.exp(logp[0]), expected[:3, :5].ravel(), 1e-6)


@slow
@pytest.mark.parametrize("seed", range(12))
def test_bursts_in_two_channels_agree_with_collocation_for_any_shape(law, seed):
    """The shapes end anywhere in a block of the convolution. With a tiny capture it underflows, and gives way."""
    rng, reactions = np.random.default_rng(seed), [BURSTS[0], "0 -> geometric(s/9) p @ b", *SPLICING]
    scheme, shape = model(reactions), rng.integers(8, 42, 2)
    rates = {name: rate * 10 ** rng.uniform(-1, 0.7) for name, rate in rates_of(scheme).items()}
    options = [{}, {"time": [[[0.0]], [[0.4]], [[3.0]]], "start": {"m": 2}}, {"time": 0.5, "before": {"a": 2, "v": 3}}]
    options = options[seed % 3] | {"capture": {"m": 0.7, "p": 1e-9 if seed > 8 else 0.9}}
    counts = np.indices(shape)
    expected = law(model(["off <-> on @ 1, 1", *reactions])).pmf(*counts, **rates, **options)
    close(law(scheme).pmf(*counts, **rates, **options), expected)


@slow
@pytest.mark.parametrize("seed", range(4))
def test_fits_of_bursts_need_only_the_cells_below_the_counts(law, seed):
    scheme, rng = model(BURSTS[:1] + SPLICING), np.random.default_rng(seed)
    counts, rates = np.vstack([rng.geometric(0.1, (30, 2)) - 1, [[45, 0], [1, 50]]]), rates_of(scheme)
    rows = [[0.9, 0.9], [0.2, 0.5], [1e-7, 1e-7]]
    logp, score = likelihoods(likelihood_kernel(scheme, False), counts, rates, rows)
    idle = law(model(["off <-> on @ 1, 1", BURSTS[0], *SPLICING]))
    for i, row in enumerate(rows[:2]):
        given = rates | {"capture": dict(zip("mp", row, strict=True))}
        np.testing.assert_allclose(logp[i], idle.logpmf(*counts.T, **given), atol=2e-7)
        np.testing.assert_allclose(score[i].T, list(idle.score(*counts.T, **given).values()), rtol=1e-5, atol=1e-5)
    small = counts.sum(axis=1) < 30
    np.testing.assert_allclose(logp[2, small], idle.logpmf(*counts[small].T, **rates, capture=1e-7), atol=1e-5)


@slow
def test_many_nascent_counts_at_a_low_capture(law):
    """With no mature count, the chance of a burst's survivors falls steeply with its age."""
    a, h, rate, capture = 5.7, 38.2, 0.47, 0.0266

    def seen(age, power):
        m, p = h * np.exp(-rate * age) * capture, h * np.exp(-rate * age) * rate * age
        return a * ((m / (1 + m + p)) ** power if power else -(m + p)) / (1 + m + p)

    panels = list(itertools.pairwise([0, *np.geomspace(1e-5, 200, 30)]))
    logs = np.array([sum(integrate.fixed_quad(seen, *ends, (k,), 24)[0] for ends in panels) for k in range(250)])
    expected = [np.exp(logs[0])]
    for n in range(1, 250):
        expected.append((np.arange(1, n + 1) * logs[1 : n + 1]) @ expected[::-1] / n)
    module = law(model(BURSTS[:1] + SPLICING))
    close(module.pmf(*np.ogrid[:250, :30], a=a, h=h, k=rate, v=rate, capture={"m": capture})[:, 0], np.array(expected))


@slow
def test_a_score_is_0_only_where_the_parameter_has_no_effect(law):
    scheme = model([*TELEGRAPH[:2], "m -> p @ after(k)", "p -> 0 @ v"])
    score = law(scheme).score(3, 0, **rates_of(scheme), time=1.0)  # no molecule has matured yet
    np.testing.assert_allclose([score["k"], score["v"]], 0.0, atol=1e-10)
    with pytest.raises(ValueError, match="score could not be confirmed"):
        law(scheme).score(3, 0, **rates_of(scheme, b=1e-20), time=1.0)
