"""Sums: geometric, hypergeometric, slowly converging, and with terms that peak late."""

import math
from random import Random

from .templates import Draw, Kind, decimal, tiny

kind = Kind("sum")


@kind.template(reals=["x"])
def weighted_geometric_series(pick: Random) -> Draw:
    # The sum of k q^k is q/(1 - q)^2.
    c = decimal(pick)
    total = f"sum(k*(x/(x + {c}))^k, k, 0, inf)"
    return f"{total} == x*(x + {c})/{c * c}", f"{total} == (x + {c})^2/{c * c}"


@kind.template()
def slow_geometric_series(pick: Random) -> Draw:
    # The sum of q^k is 1/(1 - q).
    c = pick.randint(2, 99) * 10 ** pick.randint(2, 9)
    total = f"sum((1 - 1/{c})^k, k, 0, inf)"
    return f"{total} == {c}", f"{total} == {c - 1}"


@kind.template()
def exponential_series_with_a_late_peak(pick: Random) -> Draw:
    # The series of exp(c), whose terms peak at k = c.
    c = pick.randint(500, 20000)
    total = f"sum({c}^k/factorial(k), k, 0, inf)"
    return f"{total} == exp({c})", f"{total} < exp({c})/2"


@kind.template(reals=["y"])
def binomial_series(pick: Random) -> Draw:
    # Newton's series of (1 - q)^(-y).
    q = decimal(pick, 0, 1)
    total = f"sum(rf(y, k)/factorial(k)*{q}^k, k, 0, inf)"
    return f"{total} == {1 - q}^(-y)", f"{total} == {1 + q}^y"


@kind.template()
def gauss_sum(pick: Random) -> Draw:
    # Gauss's value of 2F1(a, b; c; 1), for c - a - b > 0. The terms fall as a power.
    a, b, excess = decimal(pick, 0, 3), decimal(pick, 0, 3), decimal(pick, 0, 4)
    c = a + b + excess
    total = f"sum(rf({a}, k)*rf({b}, k)/(rf({c}, k)*factorial(k)), k, 0, inf)"
    value = f"Gamma({c})*Gamma({excess})/(Gamma({c - a})*Gamma({c - b}))"
    return f"{total} == {value}", f"{total} == {value}*(1 - {tiny(pick, 2, 12)})"


@kind.template()
def telescoping_series(pick: Random) -> Draw:
    # The term is 1/(k + c) - 1/(k + c + 1).
    c = decimal(pick, 1, 200)
    total = f"sum(1/((k + {c})*(k + {c + 1})), k, 0, inf)"
    return f"{total} == 1/{c}", f"{total} == 1/{c} - {tiny(pick, 4, 20)}"


@kind.template()
def zeta_near_its_pole(pick: Random) -> Draw:
    # By the integral test, the sum lies between c and c + 1.
    c = pick.randint(2, 200)
    total = f"sum(1/k^(1 + 1/{c}), k, 1, inf)"
    return f"{total} > {c}", f"{total} < {c}"


@kind.template()
def alternating_harmonic_series(pick: Random) -> Draw:
    # The series of log(2), which is irrational.
    c = pick.randint(2, 99)
    total = f"sum((-1)^(k + 1)*{c}/k, k, 1, inf)"
    return f"{total} == {c}*log(2)", f"{total} == {c * math.log(2):.{pick.randint(3, 12)}f}"


@kind.template()
def second_peak_after_the_terms_have_fallen(pick: Random) -> Draw:
    # A geometric series that sums to 2, and a Poisson law.
    c = pick.randint(1000, 20000)
    total = f"sum(1/2^k + exp(-{c})*{c}^k/factorial(k), k, 0, inf)"
    return f"{total} == 3", f"{total} == 2"


@kind.template()
def terms_that_start_late(pick: Random) -> Draw:
    # A geometric series, shifted.
    start = pick.randint(100, 9000)
    total = f"sum(if(k < {start}, 0, 1/2^(k - {start})), k, 0, inf)"
    return f"{total} == 2", f"{total} == 0"


@kind.template(integers=["n"])
def vandermonde_sum(pick: Random) -> Draw:
    # Vandermonde's identity. The last term is binomial(n, c), which is 0 until n = c.
    c = pick.randint(5, 60)
    true, false = (f"sum(binomial(n, k)*binomial({c}, k), k, 0, {top}) == binomial(n + {c}, n)" for top in (c, c - 1))
    return true, false


@kind.template("bursty")
def generating_function_of_bursts(pick: Random) -> Draw:
    # The negative binomial law has G(z) = (1 + b (1 - z))^(-a/v).
    z = decimal(pick, 0, 1)
    total = f"sum({z}^k*P(k), k, 0, inf)"
    return f"{total} == (1 + {1 - z}*b)^(-a/v)", f"{total} == exp(-{1 - z}*a*b/v)"


@kind.template()
def mean_over_a_poisson_tail(pick: Random) -> Draw:
    # k P(k) = mean P(k - 1).
    start = pick.randint(2, 25)
    total = f"sum(k*P(k), k, {start}, inf)"
    true, false = (f"{total} == mean*(1 - sum(P(k), k, 0, {top}))" for top in (start - 2, start - 1))
    return true, false
