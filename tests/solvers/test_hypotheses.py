"""Models on which a usual argument fails, and their neighbours on which it holds."""

import pytest
import sympy as sp
from schemes import scheme

import derive
from derive.audit.motion import by_moment_equations
from derive.errors import NoStationaryLaw, NotDerived, Unsupported
from derive.language import quantities as q
from derive.solvers.substitution.uniqueness import start_settles

t = sp.Symbol("t", positive=True)


def verdict(solved, statement, **keys):
    return solved.check(statement, **keys).finding.verdict


def multiplying(rate):
    """Each burst multiplies the count by exp(rate x) on average, where x is exponential with mean 1."""
    reactions = ["idle -> b @ 1", f"b + m -> b + 2 m @ {rate}", "b -> idle @ 1"]
    return derive.solve(scheme(*reactions, states="idle b", instant=["b"], start={"idle": 1, "m": 1}), time="t")


def test_a_burst_has_moments_only_up_to_some_order():
    assert multiplying("2/3").mean == sp.exp(2 * t)
    for rate, asked in (("2/3", "variance"), ("1", "mean"), ("2", "mean"), ("k", "mean")):
        with pytest.raises(NotDerived, match="no finite moments"):
            multiplying(rate)[asked]


def test_unstable_equations_behind_a_barrier_mean_no_infinite_moment():
    solved = derive.solve(scheme("0 -> m @ (1 - m)^2", "m -> 0 @ propensity(m^2)"))
    assert [solved.moment(order) for order in range(1, 6)] == [sp.S.Half] * 5
    assert verdict(solved, "moment(3) == inf") == "refuted"
    with pytest.raises(NotDerived):
        derive.solve(scheme("0 -> m @ (K - m)^2", "m -> 0 @ propensity(m^2)")).stationary.moments.factorial_moment(
            ("",), (4,)
        )


def test_nor_do_those_of_a_species_that_is_never_there():
    model = scheme("x -> 2 x @ 2", "x -> 0 @ 1", "0 -> y @ 1", "y -> 0 @ 1", species="x y", start={"x": 0})
    assert derive.solve(model)["mean(x)"] == 0


def test_a_mean_may_grow_in_time_while_the_species_dies_out():
    with pytest.raises(NotDerived):
        derive.solve(scheme("m -> 2 m @ b", "0 -> keep(0) m @ 1", start={"m": 1}))["mean"]


def test_an_infinite_term_with_a_minus_sign_makes_no_infinite_expectation():
    reactions = ["0 -> x @ 1", "x -> 2 x @ 2", "0 -> keep(0) x @ 3", "0 -> y @ 1", "y -> 0 @ 1"]
    solved = derive.solve(scheme(*reactions, species="x y"))
    assert solved["expectation(y + x^2)"] == sp.oo
    with pytest.raises(NotDerived, match="differ in sign"):
        solved["expectation(y - x^2)"]


def test_a_critical_passage_is_infinite_only_with_slow_rates():
    """The mean time is the sum of 1/deaths: pi^2/(6 v) with squares."""
    linear = derive.solve(scheme("m -> 2 m @ b", "m -> 0 @ v", start={"m": 1}))
    assert verdict(linear, "passage_mean(m == 0) == inf", assume=["b > v"]) in ("proved", "confirmed")
    steep = scheme("m -> 2 m @ propensity(b*m^2)", "m -> 0 @ propensity(v*m^2)", start={"m": 1})
    with pytest.raises(NotDerived, match="could not be decided"):
        derive.solve(steep)["passage_mean(m == 0)"]


def test_the_equation_of_a_moment_needs_births_of_at_most_second_order():
    slope = sp.Derivative(q.at_time(q.Mean(q.WHOLE), t), t)
    assert by_moment_equations(scheme("2 m -> 3 m @ 6", "2 m -> m @ 6"), slope) == 0
    assert by_moment_equations(scheme("3 m -> 4 m @ 6", "3 m -> 2 m @ 6"), slope) == slope
    assert by_moment_equations(scheme("m -> 2 m @ propensity(m^2)", "0 -> keep(0) m @ m"), slope) == slope


@pytest.mark.parametrize(
    ("reactions", "species"),
    [
        (["x -> y @ 1 if a > b", "x -> x + m @ 1", "m -> 0 @ 1"], "m"),
        (["x -> y @ 1 if a > b", "x -> x + m @ 1", "m -> p @ 1", "p -> 0 @ 1"], "m p"),
        (["x -> y @ 1 if m >= N", "0 -> m @ 1 if m < 3", "m -> 0 @ 1"], "m"),
    ],
)
def test_a_parameter_may_shut_the_way_out_of_a_state(reactions, species):
    with pytest.raises(NotDerived, match="shuts a reaction"):
        derive.solve(scheme(*reactions, states="x y", species=species, start={"x": 1}))["P(y)"]


def test_a_growing_count_may_outrun_the_way_out():
    """The chance never to switch is the product of 1/(1 + 1/n^2), and with a rate of 1/n it is 0."""

    def solved(rate):
        reactions = [f"x -> y @ {rate}", "x -> x + m @ 1", "y + m -> y @ 1", "y -> y + m @ 1"]
        return derive.solve(scheme(*reactions, states="x y", start={"x": 1}))

    assert solved("1/(1 + m)")["P(y)"] == 1
    with pytest.raises(NoStationaryLaw):
        solved("1/(1 + m)^2")["P(y)"]


def test_a_moment_is_not_infinite_where_the_start_has_no_law():
    model = scheme("0 -> m @ 1", "m -> 2 m @ b", "m -> 0 @ 1", parameters=["b", "c"], before={"b": "c"})
    assert verdict(derive.solve(model, time="t"), "mean < inf") == "proved"


BURSTS = ["off -> on @ a", "on -> off @ f*b", "on -> on + m @ f*s", "m -> 0 @ 1"]
TWO_CLASSES = ["x -> u @ 1", "u -> x @ f", "u -> y @ 1", "y -> w @ 1", "w -> y @ f", "w -> x @ 1", "x -> x + m @ 1"]
FLEETING = ["on -> on + x @ 1", "x -> 0 @ f", "x -> x + m @ f", "m -> 0 @ 1", "on + x -> dead + x @ 1"]


@pytest.mark.parametrize(
    ("reactions", "keys"),
    [
        ([*BURSTS, "on -> dead @ 1"], {"states": "off on dead", "start": {"off": 1}}),
        ([*BURSTS, "off -> dead @ 1/f"], {"states": "off on dead", "start": {"off": 1}}),
        ([*TWO_CLASSES, "m -> 0 @ 1"], {"states": "x u y w", "start": {"x": 1}}),
        (["off -> on + m @ 1", "on + m -> off @ f", "m -> 0 @ 1"], {"states": "off on", "start": {"off": 1}}),
        (["x -> y @ m + 1/f", "y -> y + m @ 1", "m -> 0 @ 1"], {"states": "x y", "start": {"x": 1}}),
        (FLEETING, {"states": "on dead", "species": "x m", "observe": "m", "start": {"on": 1}}),
    ],
)
def test_a_rare_reaction_decides_the_long_run(reactions, keys):
    solved = derive.solve(scheme(*reactions, fast=["f"], **keys), reduced=True)
    for statement in ("mean > 0", "passage_mean(m >= 1) > 0"):
        with pytest.raises(Unsupported, match="however rare"):
            solved.check(statement)
    with pytest.raises(Unsupported, match="however rare"):
        solved.pmf(0)
    assert verdict(solved.at(q.AtTime(sp.S.Zero)), "mean == 0") in ("proved", "confirmed")


@pytest.mark.parametrize(
    ("reactions", "keys", "cause"),
    [
        (["0 -> m @ 1", "m -> 0 @ 1", "2 m -> 3 m @ 1/f", "3 m -> 2 m @ 1/f^3"], {}, "however rare"),
        (["x -> y @ 1", "y -> x @ f if a > b", "y -> y + m @ 1", "m -> 0 @ 1"], {"states": "x y"}, "switch this fast"),
        (
            ["x <-> y @ f*(m + p), f*(m + p)", "x -> x + m @ 1", "y -> y + p @ 3", "m -> 0 @ 1", "p -> 0 @ 1"],
            {"states": "x y", "species": "m p"},
            "no single equilibrium",
        ),
    ],
)
def test_limits_that_are_not_the_reduced_model(reactions, keys, cause):
    with pytest.raises(Unsupported, match=cause):
        derive.solve(scheme(*reactions, fast=["f"], **keys), reduced=True)["mean(m)"]


def test_a_rare_reaction_is_harmless_where_the_start_is_forgotten():
    model = scheme(*BURSTS, "on -> off @ 1", "on + m -> on @ 2", states="off on", fast=["f"], start={"off": 1, "m": 3})
    assert verdict(derive.solve(model, reduced=True), "mean == a*s/b") == "proved"


def test_nor_does_a_reaction_that_every_state_has_matter():
    """The first molecule takes 2 on average. With chance 1/2 it comes alone, and the second takes 2 more."""
    solved = derive.solve(scheme(*BURSTS[:3], "2 m -> 0 @ 1", states="off on", fast=["f"]), reduced=True)
    assert solved["passage_mean(m >= 2)"].subs(dict.fromkeys(solved.model.parameters, 1)) == 3


@pytest.mark.parametrize(
    "reactions",
    [
        ["x -> y + m @ 1", "m -> 2 m @ 3", "m -> 0 @ 1", "m + p -> p @ 1", "p -> 0 @ 1"],
        ["x -> y @ 1/(1 + m)^2", "x -> x + m @ 1", "y + m -> y @ 1", "y -> y + m @ 1", "0 -> p @ 1", "p -> 0 @ 1"],
    ],
)
def test_a_start_may_never_reach_the_only_closed_class(reactions):
    model = scheme(*reactions, states="x y", species="m p", start={"x": 1})
    assert not start_settles(model, lambda test, _: test.doit() is not sp.false)


def test_a_covariance_needs_finite_means():
    reactions = ["0 -> m @ 1", "m -> 0 @ v", "0 -> p @ v", "p -> 0 @ 1"]
    model = scheme(*reactions, species="m p", parameters=[], extrinsic={"v": "gamma(1, 1)"})
    with pytest.raises(NotDerived, match="infinite"):
        derive.solve(model)["covariance(m, p)"]


def test_a_stage_that_shows_nothing_hides_an_infinite_moment():
    reactions = ["0 -> m @ 1", "m -> 2 m @ 2", "0 -> keep(0) m @ 3"]
    assert derive.solve(scheme(*reactions)).variance == sp.oo
    assert derive.solve(scheme(*reactions, measurement={"seen": "binomial(0)"})).variance == 0


def test_of_two_roots_the_stable_one_is_the_fixed_point():
    solved = derive.solve(scheme("0 -> m @ 1", "m -> 0 @ d", "2 m -> 3 m @ 2"), approximation="lna")
    assert sp.simplify(solved.mean.subs(solved.symbols["d"], 3) - (3 - sp.sqrt(5)) / 2) == 0


def test_the_start_chooses_a_law_where_molecules_multiply():
    model = scheme("e <-> c @ 1, 1", "c -> c + m @ s", "m -> 2 m @ b", "m -> 0 @ 1", species="e c m", start={"e": 2})
    assert derive.solve(model, values={"b": "1/3"})["mean(m)/s"] == sp.Rational(3, 2)
    with pytest.raises(NotDerived, match="only for some rates"):
        derive.solve(model)["mean(m)"]
