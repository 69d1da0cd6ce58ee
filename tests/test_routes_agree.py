"""Formula, kernel, reference and simulator agree on random models, in time and with several species."""

import contextlib
import itertools
import random
import re

import numpy as np
import pytest
import sympy as sp
from schemes import drawn_values, scheme

import derive
from derive.codegen.scheme import has_linear_means
from derive.errors import NotDerived
from derive.language.quantities import WHOLE, Label, Mean, Probability, Variance, at_time
from derive.reference import Reference

pytestmark = pytest.mark.slow
PATHS = 20_000


def parameters_of(lines):
    return list(dict.fromkeys(re.findall(r"\b(?:kg\d|[hrbcv])\b", " ".join(lines))))


def drawn_gene(draw, made):
    """States and reactions: a cycle of up to three states that makes single molecules, pairs or bursts."""
    states = ["g0", "g1", "g2"][: draw.choice([0, 2, 2, 3])]
    lines = [f"{a} -> {b} @ k{a}" for a, b in zip(states, states[1:] + states[:1], strict=True)]
    batch = draw.choice(["", "", "2 ", "geometric(h/2) "])
    return states, [*lines, f"g1 -> g1 + {batch}{made} @ 2*r" if states else f"0 -> {batch}{made} @ r"]


def drawn_start(draw, states, species):
    weights = {state: draw.randint(1, 3) for state in draw.sample(states, draw.randint(0, len(states)))}
    return draw.choice([{}, {"start": weights | {draw.choice(species): draw.randint(0, 3)}}, {"before": {"r": "r/4"}}])


def in_time(seed):
    draw = random.Random(seed)
    states, lines = drawn_gene(draw, "m")
    extras = [
        "0 -> m @ c/(1 + m^2)",
        "2 m -> m @ c/4",
        "m -> 2 m @ 1/8",
        "0 -> m @ c*(1 + cos(2*t))",
        "0 -> m @ c if t < 1",
    ]
    extras += ["g1 + m -> g0 + m @ c/2", "g0 -> g0 + m @ c/3"] if states else []
    lines += ["m -> 0 @ v + 1/2", *draw.sample(extras, draw.choice([0, 1, 1]))]
    keys = drawn_start(draw, states, ["m"]) | {"time": "t"}
    return scheme(*lines, states=" ".join(states), parameters=parameters_of(lines), **keys), sp.Rational(
        draw.randint(3, 25), 10
    )


FEATURES = ["none", "feedback", "delay", "division", "copies", "extrinsic"]


def network(seed):
    """Each feature in turn: with two species and stationary, then in time, then with three species."""
    draw, feature, round_ = random.Random(seed), FEATURES[seed % len(FEATURES)], seed // len(FEATURES) % 3
    species = ["u", "s", "p"][: 3 if round_ == 2 else 2]
    states, lines = drawn_gene(draw, "u")
    lines.append("u -> s @ after(b/2)" if feature == "delay" else "u -> s @ b + 1")
    lines += ["s -> p @ v + 1", "p -> 0 @ 2"] if species[2:] else ["s -> 0 @ v + 1"]
    keys = drawn_start(draw, states, species[1:]) if round_ == 1 else {}
    if feature == "feedback":
        lines.append(draw.choice([f"0 -> u @ c/(1 + {species[-1]})", "u + s -> 0 @ c/2"]))
    if feature == "division":
        lines.append(f"0 -> {' + '.join(f'keep(1/2) {name}' for name in species)} @ c")
    keys |= {"copies": {"copies": 2}, "extrinsic": {"extrinsic": {"x": "beta(3, 2)"}}}.get(feature, {})
    if feature == "extrinsic":
        lines = [f"{line}*x" if line.endswith("r") else line for line in lines]
    if species[2:]:
        # The reference holds about 40 molecules of each of three species, and 16 digits reach far into the tail.
        lines = [line.replace("h/2", "h/16") + "/8" * bool(re.search(r"\br\b", line)) for line in lines]
        keys["observe"] = draw.choice([["u", "p"], ["u + s", "p"]])
    model = scheme(*lines, states=" ".join(states), species=" ".join(species), parameters=parameters_of(lines), **keys)
    return model, sp.Rational(draw.randint(3, 25), 10) if round_ == 1 else None


def agreement(model, time, seed):
    """Returns how many quantities had a formula, the module, and its keywords."""
    values = {parameter: value / 2 + sp.Rational(1, 5) for parameter, value in drawn_values(model, seed).items()}
    rates = {parameter.name: float(value) for parameter, value in values.items()}
    when = {} if time is None else {"time": float(time)}
    reference, module = Reference(model, values, 16), derive.load_module(model)
    derivation = derive.solve(model, values=values, time=time)
    paths = module.simulate(when.get("time", 60.0), size=PATHS, rng=seed, **rates)
    channels, last = list(paths.channels.values()), model.species[-1].name
    checks = [
        (Probability(WHOLE, *counts), module.pmf(*counts, **rates, **when), np.all(np.transpose(channels) == counts, 1))
        for counts in itertools.product((2, 0), repeat=len(channels))
    ]
    named, true = ([last] if len(model.species) > 1 else []), paths[last]
    checks.append((Mean(Label(last)), module.mean(*named, **rates, **when), true))
    checks.append((Variance(Label(last)), module.var(*named, **rates, **when), (true - true.mean()) ** 2))
    formulas = 0
    for quantity, kernel, draws in checks:
        quantity = quantity if time is None else at_time(quantity, time)
        exact = float(reference.value(quantity))
        assert kernel == pytest.approx(exact, rel=1e-11, abs=0), quantity
        assert abs(draws.mean() - exact) <= 4.5 * (draws.std() / np.sqrt(PATHS) + 1 / PATHS), quantity
        with contextlib.suppress(NotDerived):
            assert complex(sp.N(derivation.formula(quantity).expression, 18)) == pytest.approx(exact, rel=1e-13), (
                quantity
            )
            formulas += 1
    return formulas, module, rates


@pytest.mark.parametrize("seed", range(10))
def test_in_time_and_in_the_limit(seed):
    model, time = in_time(seed)
    formulas, module, rates = agreement(model, time, seed)
    assert formulas >= 2 or not has_linear_means(model)
    if not model.features:
        np.testing.assert_allclose(module.pmf(range(12), **rates, time=400), module.pmf(range(12), **rates), rtol=1e-11)


@pytest.mark.parametrize("seed", range(18))
def test_networks(seed):
    model, time = network(seed)
    formulas, _, _ = agreement(model, time, seed)
    assert formulas >= 2 or FEATURES[seed % len(FEATURES)] == "feedback"
