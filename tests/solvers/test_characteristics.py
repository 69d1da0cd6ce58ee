"""Laws in time, of several channels, and with delays, division, copies and extrinsic noise, against the reference."""

import random

import mpmath
import numpy as np
import pytest
import sympy as sp
from schemes import drawn_values, scheme

import derive
from derive.errors import InputError, NoStationaryLaw, NotDerived
from derive.language import quantities as q
from derive.reference import Reference

R = sp.Rational
TELEGRAPH = "off <-> on @ a, b", "on -> on + m @ s"
CONSTANT, BURSTS, DECAY = "0 -> m @ s", "0 -> geometric(h) m @ a", "m -> 0 @ v"
SPLICING = "0 -> geometric(h) u @ a", "u -> m @ k", DECAY
TRANSLATION = CONSTANT, DECAY, "m -> m + p @ k", "p -> 0 @ g"
GENE, TWO, PROTEIN = {"states": "off on"}, {"species": "u m"}, {"species": "m p"}


def model(*reactions, states="", species="m", parameters, tables="", **keys):
    lines = [f"{key} = {value!r}" for key, value in keys.items()]
    named = {"states": states.split(), "species": species.split(), "parameters": parameters.split()}
    lines += [f"{key} = {value!r}" for key, value in {**named, "reactions": list(reactions)}.items()]
    return derive.parse_model("\n".join([*lines, tables]))


def case(name, reactions, parameters, options=None, slow=True, **keys):
    return pytest.param(reactions, parameters, options or {}, keys, id=name, marks=[pytest.mark.slow] * slow)


NOW = {"time": "t"}
CASES = [
    case("constitutive", (CONSTANT, DECAY), "s v", {**NOW, "start": {"m": 3}}, slow=False),
    case("bursts", (BURSTS, DECAY), "a h v", {**NOW, "start": {"m": 2}}, slow=False),
    case("induction", (BURSTS, DECAY), "a h v", {**NOW, "before": {"a": "a/3", "v": "2*v"}}),
    case("telegraph", (*TELEGRAPH, DECAY), "a b s v", {**NOW, "start": {"on": 1, "off": 2, "m": 1}}, False, **GENE),
    case("chase", (*TELEGRAPH, DECAY), "a b s v", {**NOW, "before": {"s": "2*s", "a": "a/2"}}, **GENE),
    case("leaky", (*TELEGRAPH, "off -> off + m @ r", DECAY), "a b s r v", NOW, **GENE),
    case("bursty telegraph", (TELEGRAPH[0], "on -> on + geometric(h) m @ s", DECAY), "a b h s v", NOW, **GENE),
    case("two steps", ("off -> on @ a", "on -> off + m @ b", DECAY), "a b v", NOW, **GENE),
    case("activation", ("off -> on @ a", TELEGRAPH[1], DECAY), "a s v", NOW, **GENE),
    case("two types", (TELEGRAPH[1], DECAY), "s v", {**NOW, "start": {"on": 1, "off": 2}}, **GENE),
    case("slowing", ("0 -> m @ s/(1 + t)",), "s", time="t"),
    case("reduced", (*TELEGRAPH, DECAY), "a b s v", {**NOW, "fast": ["b", "s"], "start": {"on": 1}}, **GENE),
    case("stabilised", (*TELEGRAPH, "m -> 0 @ if(t < 1, 2*v, v)"), "a b s v", time="t", **GENE),
    case("stable", TELEGRAPH, "a b s", NOW, **GENE),
    case("birth and death", (CONSTANT, "m -> 2 m @ b/4", DECAY), "s b v", {**NOW, "start": {"m": 2}}),
    case("critical", (BURSTS, "m -> 2 m @ v/4", "m -> 0 @ v/4"), "a h v", {**NOW, "start": {"m": 1}}),
    case("pairs", ("0 -> 2 m @ s", DECAY), "s v", NOW),
    case("wave", ("0 -> m @ s*(1 + cos(w*t)/2)^2", DECAY), "s w v", time="t"),
    case("ramp", ("0 -> m @ s*t", "m -> 0 @ v*(1 + t)"), "s v", {"start": {"m": 1}}, time="t"),
    case("fading bursts", (BURSTS + "*exp(-g*t)", DECAY), "a h g v", time="t"),
    case("pulse", (*TELEGRAPH[:1], TELEGRAPH[1] + " if t < T/3", DECAY), "a b s T v", time="t", **GENE),
    case("splicing", SPLICING, "a h k v", **TWO),
    case("splicing in time", SPLICING, "a h k v", {**NOW, "start": {"u": 1, "m": 1}}, **TWO),
    case("total", SPLICING, "a h k v", {"observe": "u + m"}, **TWO),
    case(
        "nascent",
        ("off <-> on @ a, b", "on -> on + u @ s", *SPLICING[1:]),
        "a b s k v",
        {"observe": "u"},
        **TWO,
        **GENE,
    ),
    case("export", ("0 -> u @ s", "u <-> m @ a, b", DECAY), "s a b v", {**NOW, "start": {"m": 1}}, **TWO),
    case("translation", TRANSLATION, "s v k g", **PROTEIN),
    case("translation in time", TRANSLATION, "s v k g", {**NOW, "start": {"m": 1}}, **PROTEIN),
    case("conserved", ("u <-> m @ a, b",), "a b", {"start": {"u": 2, "m": 1}}, slow=False, **TWO),
    case("dimers", ("2 u <-> m @ a, b",), "a b", {"start": {"u": 3}}, slow=False, **TWO),
    case(
        "fates",
        ("off -> on @ a", "off -> dead @ b", TELEGRAPH[1], DECAY),
        "a b s v",
        {"start": {"off": 1}},
        states="off on dead",
    ),
    case("elongation", (*TELEGRAPH, "m -> 0 @ after(T)"), "a b s T", slow=False, **GENE),
    case("delay and decay", (*TELEGRAPH, DECAY, "m -> 0 @ after(T)"), "a b s v T", **GENE),
    case("delay in time", (BURSTS, "m -> 0 @ after(T/4)"), "a h T", {**NOW, "start": {"m": 1}}),
    case("delay after a step", (*TELEGRAPH, "m -> 0 @ after(5*T)"), "a b s T", {**NOW, "before": {"s": "s/9"}}, **GENE),
    case("delayed splicing", (SPLICING[0], "u -> m @ after(T)", "u -> 0 @ k", DECAY), "a h T k v", **TWO),
    case("two delays", (SPLICING[0], "u -> m @ after(T/4)", "m -> 0 @ after(k)"), "a h T k", NOW, **TWO),
    case("division", (CONSTANT, "0 -> keep(1/2) m @ k"), "s k"),
    case("cycle", (BURSTS, "off -> on @ k", "on -> off + keep(1/3) m @ g"), "a h k g", **GENE),
    case("alleles", (*TELEGRAPH, DECAY), "a b s v", {"copies": 2}, slow=False, **GENE),
    case("alleles in time", (BURSTS, DECAY), "a h v", {**NOW, "copies": 3, "start": {"m": 1}}),
    case("self-repressing copies", ("0 -> m @ s/(1 + m)", DECAY), "s v", {"copies": 2}),
    case("gamma rate", (*TELEGRAPH, DECAY), "a b v k g", tables='[extrinsic]\ns = "gamma(k, g/4)"', **GENE),
    case("beta rate", (CONSTANT, DECAY), "v k g", NOW, tables='[extrinsic]\ns = "beta(k, g)"'),
    case("lognormal size", (BURSTS, DECAY), "a v k", tables='[extrinsic]\nh = "lognormal(k, 1/4)"'),
    case(
        "stages in time",
        (BURSTS, DECAY),
        "a h v",
        NOW,
        tables='[measurement]\nx = "beta_binomial(2, 3)"\ny = "zero_inflated(1/5)"',
    ),
    case(
        "shared and own stages",
        ("0 -> u @ s", *SPLICING[1:]),
        "s k v",
        tables='[measurement]\nx = "zero_inflated(1/4)"\ny = "beta_binomial(2, 3)"\n'
        '[measurement.u]\nz = "zero_inflated(1/3)"\n[measurement.m]\nz = "background(1/2)"',
        **TWO,
    ),
    case("hidden", (*TELEGRAPH, DECAY), "a b s v", {**NOW, "observe": "if(on, m, 0)"}, **GENE),
]


@pytest.mark.parametrize(("reactions", "parameters", "options", "keys"), CASES)
def test_formulas_agree_with_the_reference(reactions, parameters, options, keys):
    derivation = derive.solve(model(*reactions, parameters=parameters, **keys), **options)
    values, time = drawn_values(derivation.model), dict.fromkeys(derivation.regime.free_symbols, R(7, 5))
    reference, size = Reference(derivation.model, values, 15), len(derivation.model.observation.channels)
    states = [q.WHOLE, *map(q.Label, derivation.model.timed[1:2])]
    quantities = [q.Generating(state, *(R(1, 3), R(3, 4))[:size]) for state in states]
    for quantity in [*quantities, q.Probability(states[-1], *(1, 2)[-size:])]:
        assert derivation.formula(quantity).condition.subs(values) is sp.true
        exact = reference.value(q.at_time(quantity, R(7, 5)) if time else quantity)
        assert abs(derivation[str(quantity)].subs(values | time).evalf(16) - exact) <= 1e-12 * exact


def random_network(seed):
    """With small whole rates, so that many are equal and many ratios are whole."""
    draw = random.Random(seed)
    gene, two = draw.random() < 0.5, draw.random() < 0.4
    made = draw.choice(["m", "m", "geometric(1/2) m"]).replace(" m", " u" if two else " m")
    made = "u" if two and made == "m" else made
    lines = ["off <-> on @ k0, k1", f"on -> {draw.choice(['on', 'on', 'off'])} + {made} @ k2"] if gene else []
    lines += [f"0 -> {made} @ k3"] if not gene or draw.random() < 0.3 else []
    lines += [draw.choice(["u -> m @ k4", "u -> m @ after(k4/2)", "u <-> m @ k4, k6", "u -> 2 m @ k4"])] if two else []
    lines += [draw.choice(["m -> 0 @ k5"] * 4 + ["m -> 0 @ after(k5/2)"])]
    lines += ["m -> 2 m @ k6/8"] if draw.random() < 0.15 else []
    options = draw.choice([{}, {"start": {"m": 2}}, {"before": {"k2": 1, "k3": "k3/2"}}, {"copies": 2}])
    options |= {"time": draw.choice([1, "3/2"])} if draw.random() < 0.75 else {}
    options |= {"observe": draw.choice(["u", "u" if gene else "m", "u + m"])} if two and (gene or seed % 2) else {}
    names = [f"k{index}" for index in range(7)]
    keys = {**(GENE if gene else {}), **(TWO if two else {})}
    return model(*lines, parameters=" ".join(names), **keys), options, {name: draw.randint(1, 3) for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2, 4, 6, 10, 13, 14, 15, 16])
def test_coinciding_rates_get_their_values_whenever_they_are_given(seed):
    network, options, rates = random_network(seed)
    given, general = derive.solve(network, values=rates, **options), derive.solve(network, **options)
    quantity = q.Probability(q.WHOLE, *(1, 2)[-len(given.model.observation.channels) :])
    found = given[str(quantity)], general[str(quantity)].subs(given.values)
    exact = Reference(given.model, {}, 15).value(quantity.in_regime(given.regime))
    assert all(abs(value.evalf() - exact) <= 1e-12 * exact for value in found)


def test_probabilities_in_time_hold_far_into_the_tail():
    rates = {"k_on": "0.6", "k_off": "1.7", "k_syn": 20, "v": 1}
    from_off = derive.solve("telegraph", values=rates, time="t").pmf()
    (n, t) = sorted(from_off.free_symbols, key=str)
    assert abs(from_off.subs({n: 60, t: 0.5}).evalf() / 8.33824875091828e-35 - 1) < 1e-13
    labelled = derive.solve("telegraph", values=rates, time=2, before={"k_syn": 0})
    assert abs(labelled.pmf(10).evalf() / 2.97445364051818e-2 - 1) < 1e-13
    bursty = derive.solve("bursty", values={"a": "1.5", "b": 3, "v": 1}, time=2)
    assert abs(bursty.pmf(60).evalf() / 2.84080017989735e-8 - 1) < 1e-13


@pytest.mark.parametrize(("k_on", "k_off"), [(1, 1), (0.3, 0.7), (2, 3)])
def test_a_whole_ratio_of_rates_gets_its_value(k_on, k_off):
    rates = {"k_on": k_on, "k_off": k_off, "k_syn": 5, "v": 1}
    given = derive.solve("telegraph", values=rates, time=2)
    exact = Reference(given.model, {}, 15).value(q.at_time(q.Probability(q.WHOLE, 3), sp.S(2)))
    general = derive.solve("telegraph", time=2).pmf(3)
    symbols = sorted(general.free_symbols, key=str)
    numbers = [rates[symbol.name] for symbol in symbols]
    for value in (given.pmf(3).evalf(), general.subs(zip(symbols, numbers, strict=True)).evalf()):
        assert abs(value / exact - 1) < 1e-13
    assert abs(mpmath.mpf(sp.lambdify(symbols, general, "mpmath")(*numbers)) / exact - 1) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(("splicing", "exact"), [(2, 1.49004357748931e-2), (1, 1.41237959214939e-2)])
def test_joint_probabilities_include_equal_rates(splicing, exact):
    joint = derive.solve(model(*SPLICING, parameters="a h k v", **TWO), values={"a": "1.5", "h": 3, "v": 1}).pmf(2, 5)
    (k,) = joint.free_symbols
    assert abs(joint.subs(k, splicing).evalf() / exact - 1) < 1e-13


def test_an_integral_left_standing_can_be_lambdified():
    splicing = derive.solve(model(*SPLICING, parameters="a h k v", **TWO), values={"a": "1.5", "h": 3, "k": 2, "v": 1})
    function = splicing.generating_function()
    for module in ("mpmath", "scipy"):
        at_zero = sp.lambdify(sorted(function.free_symbols, key=str), function, module)(0, 0)
        assert abs(at_zero / 6.38959523879135e-2 - 1) < 1e-8


def test_a_symbolic_start_must_be_whole():
    derivation = derive.solve(model(CONSTANT, DECAY, parameters="s v m0"), time="t", start={"m": "m0"})
    assert sp.simplify(derivation["G(z) / ((1 + (z - 1)*exp(-v*t))^m0 * exp(s*(1 - exp(-v*t))*(z - 1)/v))"]) == 1
    m0 = derivation.model.parameters[-1]
    assert (derivation.condition.subs(m0, 3), derivation.condition.subs(m0, R(1, 2))) == (True, False)


def test_at_time_zero_the_law_is_the_start():
    derivation = derive.solve("telegraph", time=0, start={"on": 1, "m": 2})
    assert derivation.pmf(range(4)) == [0, 0, 1, 0]
    assert derivation["G(on, z) - z^2"] == derivation["G(off, z)"] == 0


def test_families_follow_the_channel_the_copies_and_the_regime():
    nascent = derive.solve(model(*SPLICING, parameters="a h k v", **TWO), observe="u")
    a, h, k, _ = nascent.model.parameters
    assert (nascent.family.name, nascent.family.lam, nascent.family.h) == ("negative binomial", a / k, h)
    assert derive.solve("bursty", copies=2).family.lam == 2 * derive.solve("bursty").family.lam
    assert derive.solve("poisson", time="t").family.name == "Poisson"
    assert derive.solve("bursty", time="t").family is None
    assert derive.solve(scheme(DECAY), time="t", start={"m": 4}).family is None


def test_counts_of_several_channels_broadcast():
    joint = derive.solve(scheme("0 -> u @ 1", "u -> m @ 1", "m -> 0 @ 1", **TWO))
    assert joint.pmf([0, 2], 1) == [sp.exp(-2), sp.exp(-2) / 2]
    assert joint.pmf(np.arange(3)[:, None], np.arange(2)).shape == (3, 2)
    assert joint.pmf() == joint["P(j, k)"]
    assert joint.pmf(-1, 0) == 0
    with pytest.raises(InputError, match="broadcast"):
        joint.pmf([0, 1], [0, 1, 2])


def test_a_larger_promoter_has_its_equation():
    derivation = derive.solve("refractory", time="t")
    with pytest.raises(NotDerived, match="along the characteristic"):
        derivation.generating_function()
    equation, (s, v) = derivation.characteristic, sp.symbols("s v", positive=True)
    assert sum(equation.sources) == s * equation.survivors[0]
    assert equation.solutions == ((equation.variables[0] - 1) * sp.exp(-v * equation.age),)
    assert (equation.switching * sp.ones(3, 1)).is_zero_matrix


@pytest.mark.parametrize(
    ("reactions", "message"),
    [
        (("0 -> u @ 1", "u -> m @ after(1)"), "m is made at least as fast"),
        (("0 -> u @ 1", "u -> m @ 1", "0 -> keep(1/2) u @ 1"), "m is made at least as fast"),
        (("0 -> u @ 1", "u -> 2 u @ 2", "u -> m @ 1", "m -> 0 @ 1"), "u is made at least as fast"),
        (("u <-> m @ 1, 1",), "nothing holds m . u to a level"),
    ],
)
def test_no_stationary_law_is_needed_in_time(reactions, message):
    growing = model(*reactions, parameters="", **TWO)
    with pytest.raises(NoStationaryLaw, match=message):
        derive.solve(growing)
    assert derive.solve(growing, time=1).condition is sp.true


@pytest.mark.parametrize(
    ("made", "switched", "exists"),
    [
        ("0 -> u @ 1/(1 + m^2)", "on -> off @ 1", sp.true),
        ("0 -> u @ 1 + m^n/(2 + m^n)", "on + m -> off @ 1", sp.true),
        ("0 -> u @ 1 + m^2", "on -> off @ 1", None),
        ("0 -> u @ 1/(1 + m) + u", "on -> off @ 1", None),
    ],
)
def test_bounded_feedback_has_a_stationary_law(made, switched, exists):
    network = model(made, switched, "off -> on @ 1", "u -> m @ after(1)", "m -> 0 @ 1", parameters="n", **TWO, **GENE)
    assert derive.solve(network).stationary.existence is exists


def test_a_marginal_law_gives_the_moments_whose_equations_do_not_close():
    repressed = "off -> on @ 1", "on + m -> off + m @ 1/2", "on -> on + m @ 3", "m -> 0 @ 1"
    alone = derive.solve(scheme(*repressed, **GENE))
    translated = derive.solve(scheme(*repressed, "m -> m + p @ 2", "p -> 0 @ 1", **GENE, **PROTEIN))
    for quantity in ("variance(m)", "P(on)"):
        assert abs((translated[quantity] / alone[quantity]).evalf() - 1) < 1e-13


@pytest.mark.parametrize("options", [{}, {"time": "t", "before": {"s": "2*s"}}])
def test_a_promoter_that_does_not_bear_on_the_count_is_left_out(options):
    switching = derive.solve(scheme("off <-> on @ 1 + m, 2 + m", CONSTANT, DECAY, **GENE), **options)
    assert switching.pmf() == derive.solve(scheme(CONSTANT, DECAY), **options).pmf()


def test_large_models_are_refused_quickly_and_keep_what_is_easy():
    batches = derive.solve(scheme("0 -> 100 m @ s", DECAY))
    with pytest.raises(NotDerived, match="nested sums"):
        batches.pmf()
    states = [f"g{index}" for index in range(40)]
    steps = [f"{a} -> {b} @ k" for a, b in zip(states, states[1:] + states[:1], strict=True)]
    cycle = derive.solve(scheme(*steps, "g0 -> g0 + m @ s", DECAY, states=" ".join(states)))
    assert cycle["mean*v/s"] == R(1, 40)
    with pytest.raises(NotDerived, match="up to 24 states"):
        cycle.pmf()


def test_feedback_is_refused_by_its_cause():
    with pytest.raises(NotDerived, match="do not act alone"):
        derive.solve("self_repression", time="t").pmf()
    with pytest.raises(NotDerived, match="linear-noise"):
        derive.solve("bursty", approximation="lna").pmf()


def test_a_compound_poisson_law_has_large_counts():
    values = {"k_m": 4, "k_p": 10, "v_m": 2, "v_p": 1}
    derived, exact = derive.solve("two_stage", values=values), Reference(derive.load_model("two_stage"), values, 12)
    for n in (9, 30, 110):
        assert float(derived.pmf(n)) == pytest.approx(float(exact.value(q.Probability(q.WHOLE, n))), rel=1e-11, abs=0)


def test_a_law_in_time_has_a_value_where_one_of_its_series_is_zero():
    leaky = scheme(*TELEGRAPH, "off -> off + m @ l", "m -> 0 @ 1", before={"a": "2*a", "l": 0}, **GENE)
    values = dict(zip(leaky.parameters, (2, R(1, 2), 1, R(1, 2)), strict=True))
    exact = Reference(leaky, values, 12).pmf(2, time=2)[2]
    assert float(derive.solve(leaky, time=2).pmf(2).subs(values)) == pytest.approx(float(exact), rel=1e-11)


def test_before_cannot_change_the_law_of_an_extrinsic_variable():
    with pytest.raises(InputError, match="drawn once"):
        scheme(CONSTANT, DECAY, parameters=["k", "v"], extrinsic={"s": "gamma(k, 1)"}, before={"k": "2*k"})


@pytest.mark.parametrize("rate", ["1 - t", "1 + 2*sin(t)"])
def test_a_rate_that_has_turned_negative_is_refused(rate):
    with pytest.raises(InputError, match="turns negative"):
        derive.solve(scheme(f"0 -> m @ {rate}", "m -> 0 @ 1", parameters=[], time="t"), time=5).mean  # noqa: B018
    for passage in ("passage_mean(m >= 1)", "passage_survival(m >= 1, 5)"):
        with pytest.raises(InputError, match="turns negative"):
            derive.solve(scheme(f"0 -> m @ {rate}", parameters=[], time="t"))[passage]


def test_a_source_that_fades_may_never_make_a_molecule():
    assert derive.solve(scheme("0 -> m @ k*exp(-t)", parameters=["k"], time="t"))["passage_mean(m >= 1)"] == sp.oo


def test_an_extrinsic_variable_must_leave_the_rates_valid():
    lines = "0 -> m @ k - s", "m -> 0 @ 1"
    with pytest.raises(InputError, match="in some cells"):
        derive.solve(scheme(*lines, parameters=["k"], extrinsic={"s": "gamma(2, 1)"})).mean  # noqa: B018
    bounded = derive.solve(scheme(*lines, parameters=["k"], extrinsic={"s": "beta(2, 2)"}))
    assert [bounded.condition.subs(*bounded.model.parameters, k) for k in (R(1, 2), 1)] == [False, True]
