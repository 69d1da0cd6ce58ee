"""Models for tests: written in one line, or drawn at random."""

import random
import re

import numpy as np
import sympy as sp
from claims import toml

import derive
from derive.reference import Reference


def scheme(*reactions, states="", species="m", parameters=None, **keys):
    """A model whose parameters are, by default, all other names in its reactions."""
    states, species = states.split(), species.split()
    if parameters is None:
        names = re.findall(r"(?<![\w.])[^\W\d]\w*(?!\w*\()", " ".join(reactions))
        parameters = [name for name in dict.fromkeys(names) if name not in (*states, *species, "if", "and", "or")]
    entries = {"states": states, "species": species, "parameters": parameters, "reactions": reactions, **keys}
    return derive.parse_model("\n".join(f"{key} = {toml(entry)}" for key, entry in entries.items()))


def drawn_values(model, seed=0):
    draw = random.Random(seed)
    return {p: sp.Rational(draw.randint(30, 250), draw.choice([89, 97, 101])) for p in model.parameters}


def number(formula, values):
    return sp.N(formula.subs(values).doit(deep=False) if formula.has(sp.Derivative) else formula.subs(values), 30)


def disagreement(derivation, values, quantities):
    """The largest gap between the derived formulas and the reference, relative to the reference or 1e-30."""
    reference, gaps = Reference(derivation.model, values, 25), []
    for quantity in quantities:
        exact = reference.value(quantity)
        found = derivation.formula(quantity)
        assert found.condition.subs(values) is sp.true
        gaps.append(abs(number(found.expression, values) - exact) / max(abs(exact), sp.Float("1e-8")))
    return max(gaps)


def random_scheme(seed):
    """2 to 5 states on a cycle, with some of: more switches, leaks, guards, batches, feedback and a fast state."""
    draw = random.Random(seed)
    states = [f"g{index}" for index in range(draw.choice([2, 2, 2, 3, 3, 4, 5]))]
    names = (f"k{index}" for index in range(99))
    lines = [f"{a} -> {b} @ {next(names)}" for a, b in zip(states, states[1:] + states[:1], strict=True)]
    lines += [f"g0 -> g0 + m @ {next(names)}", "m -> 0 @ v"]
    fast = [lines[0].split()[-1], lines[-2].split()[-1]] if draw.random() < 0.3 else []
    extras = [
        "{a} -> {b} @ {k}",
        "{a} -> {a} + m @ {k}",
        "{a} -> {b} + m @ {k}",
        "{a} -> {b} @ {k} if m == 0",
        "{a} -> {b} @ {k} if m >= 2",
        "{a} -> {a} + m @ {k} if m < 2",
        "{a} -> {a} + 2 m @ {k}",
        "{a} -> {a} + geometric({k}/3) m @ 1",
        "{a} + m -> {b} + m @ {k}",
        "{a} + m -> {b} @ {k}",
    ]
    for extra in draw.sample(extras, draw.choice([0, 1, 1, 1, 2, 2, 3])):
        a, b = draw.sample(states, 2)
        lines.append(extra.format(a=a, b=b, k=next(names)))
    return scheme(*lines, states=" ".join(states), fast=fast)


_SYNTHESES = [
    "{r}",
    "{r} if m < {K}",
    "{r} if m != {K}",
    "{r} if m >= {K}",
    "{r}*(1 - m/{K})^2",
    "{r}*({K} - 2*m)*({K} - 1 - 2*m)/{K}^2",
    "{r}*max(0, 1 - m/{K})",
    "{r}*m^{n}/({K}^{n} + m^{n})",
    "{r}/(1 + ({K}/m)^{n})",
    "{r}/(1 + (m/{K})^{n})",
    "{r}*exp({n}*(m - {K})/10)/(1 + exp({n}*(m - {K})/10))",
    "{r}*exp(-{K}/m)",
    "{r}*exp(-(m - {K})^2/{n})",
]
_REMOVALS = [
    "{v}",
    "{v}",
    "{v} if m != {K}",
    "propensity(m*if(m < {K}, {v}, {v}/30))",
    "propensity({v}*m*(m - {K})^2)",
    "propensity({v}*m*abs(1 - m/{K}))",
    "propensity({v}*m/(1 + exp({K} - m)))",
]
_SWITCHES = [
    "{v}",
    "{v} if m >= {K}",
    "{v} if m == {K}",
    "{v}*m^{n}/({K}^{n} + m^{n})",
    "{v}/(1 + exp(m - {K}))",
    "{v}*(m - {K})^2",
]


def random_feedback(seed):
    """One or two states, with guards, zeros, and Hill or logistic rates.

    Parameters that begin with r or v are rates, with K counts, and with n exponents.
    """
    draw, numbers = random.Random(seed), iter(range(99))

    def rate(choices):
        number = next(numbers)
        return draw.choice(choices).format(**{letter: f"{letter}{number}" for letter in "rvKn"})

    states = draw.choice(["", "", "x y"])
    made = draw.choice(["m", "m", "m", "2 m", "geometric(1/2) m"])
    lines = [f"y -> y + {made} @ {rate(_SYNTHESES)}" if states else f"0 -> {made} @ {rate(_SYNTHESES)}"]
    lines += [f"m -> 0 @ {rate(_REMOVALS)}"]
    lines += [f"0 -> m @ {rate(['{v}'])}"] if draw.random() < 0.7 else []
    lines += [f"2 m -> 0 @ {rate(['{v}/100'])}"] if draw.random() < 0.2 else []
    lines += [f"x -> y @ {rate(_SWITCHES)}", f"y -> x @ {rate(_SWITCHES)}"] if states else []
    return scheme(*lines, states=states)


def feedback_values(model, draw, decades=1.0):
    """Floats that are exact as fractions. The rates are spread over that many decades either way."""
    kinds = {
        "r": lambda: 30 * 10 ** draw.uniform(-decades, decades),
        "v": lambda: 10 ** draw.uniform(-decades, decades),
        "K": lambda: round(10 ** draw.uniform(0.3, 2.5)),
        "n": lambda: draw.choice([1, 2.5, 4, 30, 140]),
    }
    return {parameter.name: float(np.float32(kinds[parameter.name[0]]())) for parameter in model.parameters}
