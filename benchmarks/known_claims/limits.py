"""Limits: of powers against logarithms and exponentials, of gamma functions, one-sided and slow."""

import math
from random import Random

from .templates import Draw, Kind, assuming, decimal, tiny

kind = Kind("limit")


@kind.template(reals=["x"])
def root_beats_logarithm(pick: Random) -> Draw:
    # Any positive power outgrows any power of the logarithm, however late.
    limit = f"limit(log(x)^{pick.randint(2, 40)}/x^(1/{pick.randint(2, 200)}), x, inf)"
    return f"{limit} == 0", f"{limit} > 1"


@kind.template(reals=["x", "y"], integers=["n"])
def any_power_beats_logarithm(pick: Random) -> Draw:
    # Both logarithmic terms vanish against x^y, for all n and y > 0.
    c = decimal(pick)
    limit = f"limit(({c}*x^y + log(x)^n)/(x^y + log(x)^n), x, inf)"
    return f"{limit} == {c}", f"{limit} == 1"


@kind.template(reals=["x"])
def exponential_beats_power(pick: Random) -> Draw:
    # Any decaying exponential beats any power.
    limit = f"limit(x^{pick.randint(2, 90)}*exp(-x/1e{pick.randint(1, 25)}), x, inf)"
    return f"{limit} == 0", f"{limit} > 0"


@kind.template(reals=["x", "y"])
def exponential_as_a_limit(pick: Random) -> Draw:
    # x log(1 + y/x) tends to y.
    c = decimal(pick)
    limit = f"limit((1 + y/x)^({c}*x), x, inf)"
    return f"{limit} == exp({c}*y)", f"{limit} == exp({c}*y)*(1 + {tiny(pick)})"


@kind.template(reals=["x"])
def stirling_constant(pick: Random) -> Draw:
    # Stirling's formula; the constant is irrational, so no decimal equals it.
    c = decimal(pick)
    limit = f"limit(Gamma(x + {c})*exp(x)/x^(x + {c} - 1/2), x, inf)"
    return f"{limit} == sqrt(2*pi)", f"{limit} == {math.sqrt(2 * math.pi):.{pick.randint(3, 14)}f}"


@kind.template(reals=["x"])
def ratio_of_gamma_functions(pick: Random) -> Draw:
    # Gamma(x + c)/Gamma(x) = x^c (1 + c (c - 1)/(2x) + ...).
    c = decimal(pick)
    limit = f"limit(x*(Gamma(x + {c})/(Gamma(x)*x^{c}) - 1), x, inf)"
    return f"{limit} == {c * (c - 1)}/2", f"{limit} == {c * (c + 1)}/2"


@kind.template(reals=["x"])
def from_above_at_a_jump(pick: Random) -> Draw:
    # Just above c the sign is 1 and the floor is k - 1; at c itself the floor is k.
    c, k = decimal(pick), pick.randint(2, 50)
    limit = f"limit(abs(x - {c})/(x - {c})*floor({k + c} - x), x, {c})"
    return f"{limit} == {k - 1}", f"{limit} == {pick.choice([k, -k])}"


@kind.template(reals=["x"])
def slow_as_a_logarithm(pick: Random) -> Draw:
    # The logarithm grows without bound, so the constants drop out.
    c, slow = decimal(pick), pick.choice(["log(x)", "log(log(x))", "sqrt(log(x))"])
    limit = f"limit(({c}*{slow} + 1)/({slow} + {pick.randint(2, 90)}), x, inf)"
    return f"{limit} == {c}", f"{limit} < {c}"


@kind.template(reals=["x"])
def long_plateau(pick: Random) -> Draw:
    # The ratio stays near `early` until x nears the scale, and then tends to `late`.
    early, late, scale = decimal(pick, 1, 4), decimal(pick, 5, 9), f"1e{pick.randint(20, 300)}"
    limit = f"limit(({late}*x + {early}*{scale})/(x + {scale}), x, inf)"
    return f"{limit} == {late}", f"{limit} == {early}"


@kind.template(reals=["x"])
def cancellation_at_zero(pick: Random) -> Draw:
    # The second Taylor coefficient of the exponential.
    c = decimal(pick)
    limit = f"limit((exp({c}*x) - 1 - {c}*x)/x^2, x, 0)"
    return f"{limit} == {c * c}/2", f"{limit} == {c * c}/2 + {tiny(pick)}"


@kind.template(reals=["x", "y"])
def limit_that_depends_on_an_exponent(pick: Random) -> Draw:
    # The limit is 1 for y > c, and 1/2 at y = c.
    c = decimal(pick)
    return assuming(f"limit(x^y/(x^{c} + x^y), x, inf) == 1", f"y > {c}", f"y >= {c}")


@kind.template("bursty")
def large_bursts(pick: Random) -> Draw:
    # P(k) = rf(a/v, k)/k! (b/(1 + b))^k (1 + b)^(-a/v).
    k = pick.randint(1, 12)
    limit = f"limit(b^(a/v)*P({k}), b, inf)"
    return f"{limit} == rf(a/v, {k})/factorial({k})", f"{limit} == rf(a/v + 1, {k})/factorial({k})"


@kind.template("bursty", integers=["n"])
def geometric_tail(pick: Random) -> Draw:
    # P(n + 1)/P(n) = (a/v + n)/(n + 1) b/(1 + b).
    k = pick.randint(1, 9)
    limit = f"limit(P(n + {k})/P(n), n, inf)"
    return f"{limit} == (b/(1 + b))^{k}", f"{limit} == (b/(1 + b))^{k + 1}"
