"""The full model must approach its reduction: with starts, copies and the like, and with fast binding."""

import pytest
import sympy as sp
from schemes import scheme

import derive
from derive.errors import Unsupported
from derive.language.quantities import WHOLE, AtTime, Label, Mean, Probability, Variance
from derive.master.microstates import require_instant_exits
from derive.model.request import ModelRequest
from derive.model.writing import reaction_as_text, reactions
from derive.pipeline import derivation_of
from derive.reference import Reference

SWITCH, MAKE, DECAY = "off <-> on @ a, b", "on -> on + m @ s", "m -> 0 @ v"
TRANSLATION = ("0 -> x @ a", "x -> 0 @ b", "x -> x + m @ s")
BINDING = ("G + p <-> B @ k, u", "G -> G + p @ s", "B -> B + p @ r", "p -> 0 @ v")
EXTRINSIC = """
states = ["off", "on"]
species = ["m"]
parameters = ["a", "b", "s", "v"]
reactions = ["off <-> on @ a, b", "on -> on + m @ x", "m -> 0 @ v"]
extrinsic = { x = "gamma(3, s)" }
"""


@pytest.mark.parametrize(
    ("model", "fast", "options"),
    [
        (scheme(SWITCH, MAKE, DECAY, states="off on"), "bs", {"start": {"on": 1, "off": 2, "m": 3}, "copies": 2}),
        (scheme("off <-> on @ b, a", "off -> off + m @ s", DECAY, states="off on"), "bs", {"start": {"off": 1}}),
        (scheme(SWITCH, MAKE, DECAY, states="off on"), "ab", {"before": {"a": "3*a"}}),
        (scheme(SWITCH, MAKE, DECAY, "on + m -> on @ 1", states="off on"), "ab", {"copies": 2, "start": {"m": 2}}),
        (scheme(SWITCH, MAKE, "m -> 0 @ after(1/2)", states="off on"), "bs", {}),
        (scheme(*TRANSLATION, "0 -> keep(1/2) x + keep(1/3) m @ v", species="x m"), "bs", {"before": {"s": "s/2"}}),
        (
            scheme(
                "0 -> x @ a*(2 + cos(t))", *TRANSLATION[1:], DECAY, species="x m", parameters=list("absv"), time="t"
            ),
            "bs",
            {},
        ),
        (derive.parse_model(EXTRINSIC), "bs", {}),
    ],
)
def test_the_full_model_approaches_the_reduced_one_in_time(model, fast, options):
    def variance(speed, **reduction):
        values = {
            p.name: sp.Rational(3 + at, 4) * (speed if p.name in fast else 1) for at, p in enumerate(model.parameters)
        }
        request = ModelRequest.of(model, time="3/4", values=values, **options, **reduction)
        return float(derivation_of(request)["variance(m)"])

    assert variance(10**7) == pytest.approx(variance(1, fast=list(fast)), rel=1e-5)


def test_a_passage_counts_the_fast_state():
    reduced = derive.solve(scheme(SWITCH, MAKE, DECAY, states="off on"), fast=["b", "s"])
    assert reduced["passage_mean(on)"] == reduced["passage_mean(not off)"] == 1 / reduced.model.parameters[0]


def test_fast_binding_gives_the_law_of_the_free_count():
    values = {"k": 1, "u": 3, "s": 8, "r": 1, "v": 1}
    reduced = derive.solve(scheme(*BINDING, states="G B", species="p"), fast=["k", "u"], values=values)
    model = reduced.model
    written = (reaction_as_text(model, jump) for jump in reactions(model))
    reference = Reference(scheme(*written, states=" ".join(model.states), species="p", instant=model.instant), {}, 15)
    expected = {
        Probability(WHOLE, 0): 0.00748874183857,
        Probability(WHOLE, 3): 0.221258281594,
        Mean(WHOLE): 3.94684786611,
    }
    for quantity, value in expected.items():
        assert float(reduced.formula(quantity).expression) == pytest.approx(value, rel=1e-11)
        assert float(reference.value(quantity)) == pytest.approx(value, rel=1e-11)
    assert reduced.proof and reduced.reduction_error().order == pytest.approx(1, abs=0.05)
    with pytest.raises(Unsupported, match="fast binding"):
        reduced["autocovariance(1)"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "states"),
    [
        (["G + 2 p <-> B @ k, u", "G -> G + geometric(1/2) p @ 2", "B -> B + p @ 1/(1 + p)", "B -> G + p @ 1"], "G B"),
        (["G + p <-> B @ k, u", "B + p <-> C @ k, 2*u", "0 -> p @ 2 if not C", "B <-> X @ 1, 2"], "C G B X"),
    ],
)
def test_the_full_model_approaches_that_of_fast_binding(lines, states):
    model = scheme(*lines, "p -> 0 @ 1", states=states, species="p", parameters=["k", "u"])
    reduced = derivation_of(ModelRequest.of(model, fast=["k", "u"], values={"k": 1, "u": 2})).model
    limit = Reference(reduced, {}, 10)
    for quantity, speed in ((Probability(Label("B"), 1), 10**6), (Variance(WHOLE).in_regime(AtTime(sp.S.Half)), 200)):
        full = Reference(model, dict(zip(model.parameters, (sp.S(speed), sp.S(2 * speed)), strict=True)), 10)
        assert float(full.value(quantity)) == pytest.approx(float(limit.value(quantity)), rel=5 / speed)


@pytest.mark.parametrize(
    ("model", "fast", "options", "message"),
    [
        (scheme(*BINDING, states="G B", species="p"), "ku", {"copies": 2}, "several copies"),
        (scheme(*BINDING, states="G B", species="p"), "ku", {"before": {"k": "2*k"}}, "'before' changes"),
        (scheme(*TRANSLATION, DECAY, species="x m"), "bs", {"start": {"x": 1}}, "short-lived"),
        (scheme(SWITCH, MAKE, DECAY, states="off on"), "bs", {"before": {"b": 1, "s": 1}}, "'before' changes"),
    ],
)
def test_what_is_not_reduced_is_refused_by_name(model, fast, options, message):
    with pytest.raises(Unsupported, match=message):
        derive.solve(model, fast=list(fast), time="t", **options)


def test_a_reduced_model_starts_by_default_in_its_first_timed_state():
    reduction = derive.solve("three_state", reduced=True).reduction
    assert reduction.model.start is None
    assert reduction.full.start.weights == reduction.model.initial.weights == (0, 1, 0)


LIFE = ("x -> 0 @ f", "x -> x + m @ f", "m -> 0 @ 1")


def limit_of(*reactions, time=None, **keys):
    return derive.solve(scheme(*reactions, fast=["f"], **keys), reduced=True, time=time)


@pytest.mark.parametrize(
    ("reactions", "cause"),
    [
        # x is Poisson with mean 2 while the gene is on, so the mean of m is 1, and not 0.
        (["off <-> on @ 1, 1", "on -> on + x @ 2*f", "x -> 0 @ f", "x -> x + m @ 1", "m -> 0 @ 1"], "not rare"),
        (["off <-> on @ f, f", "on -> on + geometric(2) x @ f", "x -> 0 @ f", "0 -> m @ x", "m -> 0 @ 1"], "not rare"),
        # The gene makes more x before the first one's m can stop it: the mean is 0.862, and not 0.727.
        (["off <-> on @ 1, f", "on + m -> off + m @ 5*f", "on -> on + x @ 2*f", *LIFE], "same time scale"),
        (["off <-> on @ 1, f", "on -> on + x @ f if m < 2", *LIFE], "same time scale"),
    ],
)
def test_a_short_lived_species_must_live_alone(reactions, cause):
    with pytest.raises(Unsupported, match=cause):
        limit_of(*reactions, states="off on", species="x m")


def test_a_burst_may_shut_the_gene_that_made_it():
    model = scheme("off -> on @ 1", "on + m -> off @ f", "on -> on + x @ 1", *LIFE, states="off on", species="x m")
    reduced = derive.solve(model, fast=["f"], values={"f": 1}).model
    full = Reference(model, {model.parameters[0]: sp.S(10**6)}, 8).value(Mean(Label("m")))
    assert float(Reference(reduced, {}, 8).value(Mean(Label("m")))) == pytest.approx(float(full), rel=1e-4)


def test_a_burst_of_the_limit_passes_through_every_count():
    """The first molecule takes 2 on average. With chance 1/2 it comes alone, and the second takes 3 more."""
    reduced = limit_of("off <-> on @ 1, f", "on -> on + m @ f", "m -> 0 @ 1", states="off on")
    conditions = ("m == 2", "m >= 2", "m > 1 and m < 3", "m == 2 and on")
    assert {reduced[f"passage_mean({condition})"] for condition in conditions} == {sp.Rational(7, 2)}
    assert reduced["passage_mean(m != 0)"] == 2


def test_a_count_may_reach_its_target_only_inside_a_fast_state():
    reactions = ["off -> on + m @ 2", "on -> back @ f", "back + m -> off @ 1"]
    reduced = limit_of(*reactions, states="off on back", instant=["back"], time=1)
    assert reduced["passage_survival(m >= 1, 1)"] == sp.exp(-2)


@pytest.mark.parametrize(
    ("reactions", "species", "condition"),
    [
        (["off <-> on @ 1, 1", "on -> on + x @ 1", *LIFE], "x m", "m == 2"),
        (["off <-> on @ 1, f", "on -> on + x @ f", *LIFE], "x m", "on and m >= 1"),
        (["off -> on + m @ 1", "on + m -> off @ f", "on -> off @ 1"], "m", "m >= 1"),
    ],
)
def test_a_passage_that_the_limit_cannot_see_is_refused(reactions, species, condition):
    with pytest.raises(Unsupported, match="no finite limit"):
        limit_of(*reactions, states="off on", species=species, time=1)[f"passage_survival({condition}, 1)"]


def test_the_end_of_a_short_life_is_no_entry_into_a_state():
    reactions = ["off <-> on @ 1, 1", "on -> on + x @ 3", "x -> 0 @ f", "x -> x + 2 m @ f", "m -> 0 @ 1"]
    reduced = limit_of(*reactions, states="off on", species="x m")
    assert reduced["flux(off)"] == sp.S.Half
    with pytest.raises(Unsupported, match="no finite limit"):
        reduced["flux(on)"]


def test_the_linear_noise_of_a_limit_keeps_its_mass_action():
    """The rate equation is m' = 6/(1 + m^2/2) - m, which rests at 2."""

    def mean(repression):
        model = scheme("off -> on @ f", repression, "on -> on + m @ 6", "m -> 0 @ 1", states="off on")
        return derive.solve(model, fast=["f"], approximation="lna").mean

    assert mean("on -> off @ f*m^2/2") == 2
    with pytest.raises(Unsupported, match="mass action"):
        mean("on + 2 m -> off + 2 m @ f")


@pytest.mark.parametrize(
    ("species", "time", "asked"), [("m", 1, "P(z)"), ("m", 1, "passage_mean(m >= 1)"), ("m p", None, "P(z)")]
)
def test_fast_states_whose_way_out_needs_a_molecule_take_time(species, time, asked):
    """Without m the gene stays in x and y, and makes the first one in a mean time of 3."""
    reactions = ["z -> x @ 1", "x <-> y @ f, f", "y -> z @ f*m", "x -> x + m @ 1", "m -> 0 @ 1"]
    reactions += ["z -> z + p @ 1", "p -> 0 @ 1"] if "p" in species else []
    with pytest.raises(Unsupported, match="'x' is never left at m = 0"):
        limit_of(*reactions, states="z x y", species=species, time=time)[asked]


@pytest.mark.parametrize("switches", [["x -> y @ f*m + 1"], ["x -> y @ f*m", "x -> y @ 1"]])
def test_a_slow_switch_within_a_fast_class_may_lead_to_a_trap(switches):
    """The gene ends dead for any f, though without m the limit never leaves x."""
    with pytest.raises(Unsupported, match="however rare"):
        limit_of(*switches, "y -> x @ f", "y -> dead @ 1", "m -> 0 @ 1", states="x y dead", start={"x": 1})["P(dead)"]


@pytest.mark.parametrize(
    "reactions",
    [
        ["z -> x + m @ 1", "x + m <-> y @ f, f", "y + m -> z @ f"],  # one molecule binds and leaves for ever
        ["z -> x @ 1", "x -> y + m @ f", "y -> x @ f", "y -> z @ f if m < 2"],  # m rises to the order of f
    ],
)
def test_so_do_fast_states_that_change_a_count_and_find_no_way_out(reactions):
    with pytest.raises(Unsupported, match="is never left"):
        limit_of(*reactions, "m -> 0 @ 1", states="z x y", time=1)["P(z)"]


def test_a_way_out_may_lie_at_a_high_count():
    require_instant_exits(scheme("z -> x @ 1", "x -> x + m @ 1", "x -> z @ 1 if m > 900", states="z x", instant=["x"]))


@pytest.mark.parametrize(
    ("rate", "empty"), [("s/(1 + f*m)", "1/(1 + s)"), ("s/(1 + (f*m)^2)", "1/(1 + s)"), ("s*f*m/(1 + f*m)", "1")]
)
def test_a_rate_may_have_another_limit_without_molecules(rate, empty):
    """One molecule represses fully, so the count is 0 or 1; or one activates fully, and none comes without it."""
    assert limit_of(f"0 -> m @ {rate}", "m -> 0 @ 1")[f"P(0) - {empty}"].simplify() == 0


@pytest.mark.parametrize(
    "rate",
    [
        "3*f/(1 + f + f*m*(m - 1))",
        "900*f/(1 + f + f*(m - 20)^2)",
        "3/(1 + f*m*(m - 1))",
        "3/(1 + f*(m - 2)^2) + 1",
    ],
)
def test_a_fast_rate_may_count_pairs_of_molecules(rate):
    model = scheme(f"0 -> m @ {rate}", "m -> 0 @ 1")
    reduced = derive.solve(model, fast=["f"], values={"f": 1}).model
    full = Reference(model, {model.parameters[0]: sp.S(10**8)}, 8).value(Mean(Label("m")))
    assert float(Reference(reduced, {}, 8).value(Mean(Label("m")))) == pytest.approx(float(full), rel=1e-6)


def test_a_fast_rate_may_peak_at_a_count_that_is_a_parameter():
    reduced = derive.solve(scheme("0 -> m @ f/(1 + f + f*(m - a)^2)", "m -> 0 @ 1"), fast=["f"]).model
    at_two = Reference(reduced, {x: sp.S(2) for x in reduced.parameters}, 8)
    ratio = at_two.value(Probability(WHOLE, 1)) / at_two.value(Probability(WHOLE, 0))
    assert float(ratio) == pytest.approx(1 / 5)


@pytest.mark.parametrize(
    ("reactions", "cause"),
    [
        (["y -> x @ f", "y -> x + m @ 1"], "entered fast"),  # m comes at the rate f/(1 + f)
        (["y -> x + keep(1/2) m @ 1", "x -> x + m @ 1"], "changes a count"),
    ],
)
def test_an_instant_state_that_is_entered_fast_acts_on_the_count(reactions, cause):
    with pytest.raises(Unsupported, match=cause):
        limit_of("x -> y @ f", *reactions, "m -> 0 @ 1", states="x y", instant=["y"])


def test_fast_binding_with_a_guard_is_refused():
    reactions = ["G + m <-> B @ f, f", "G <-> H @ f, f", "G -> H @ f if m >= 2", "G -> G + m @ 1", "m -> 0 @ 1"]
    with pytest.raises(Unsupported, match="a guard on a fast reaction"):
        limit_of(*reactions, states="G B H")


def test_a_rate_that_becomes_a_pulse_is_refused():
    """It makes one molecule on average, whatever f."""
    with pytest.raises(Unsupported, match="where this rate has a limit"):
        derive.solve(scheme("0 -> m @ f/(1 + f*t)^2", parameters=["f"], time="t"), fast=["f"])


def test_the_size_of_a_burst_may_grow_exponentially():
    reactions = ["off -> on @ 1", "on -> off @ f*exp(-t)", "on -> on + m @ f"]
    reduced = derive.solve(scheme(*reactions, states="off on", parameters=["f"], time="t"), fast=["f"], time=2)
    assert float(reduced.mean) == pytest.approx(float(sp.exp(2) - 1))


@pytest.mark.parametrize(("translation", "mean"), [("x -> x + m @ f", 2), ("0 -> m @ f*x", 4)])
def test_a_reaction_of_a_short_lived_species_may_belong_to_each_copy(translation, mean):
    assert limit_of("0 -> x @ 1", "x -> 0 @ f", translation, "m -> 0 @ 1", species="x m", copies=2).mean == mean
