"""Inequalities that fail in a narrow or far region, at one point or towards a limit, and their true twins."""

import math
from random import Random

from .templates import Draw, Kind, assuming, bounded, decimal, tiny, with_keys

kind = Kind("inequality")


def poisson_peak(count: int) -> float:
    """The greatest probability of `count` under any Poisson law: that at the mean `count`."""
    return math.exp(count * math.log(count) - count - math.lgamma(count + 1))


@kind.template(reals=["x"])
def narrow_dip(pick: Random) -> Draw:
    # The Gaussian is at most 1, and is 1 at x = c.
    c = decimal(pick)
    dip = f"exp(-1e{pick.randint(1, 6)}*(x - {c})^2)"
    return f"1 + x > {dip}", f"1 + x > {c + 2}*{dip}"


@kind.template(reals=["x", "y"])
def one_point_of_the_plane(pick: Random) -> Draw:
    # A sum of squares, which vanishes at one positive point.
    squares = f"(x - {pick.randint(1, 99)}/7)^2 + (x*y - {pick.randint(1, 99)}/11)^2"
    return f"{squares} >= 0", f"{squares} > 0"


@kind.template(reals=["x"])
def arithmetic_and_geometric_mean(pick: Random) -> Draw:
    # The difference is (x - c)^2/x.
    c = decimal(pick, 1, 500)
    return f"x + {c * c}/x >= {2 * c}", f"x + {c * c}/x > {2 * c}"


@kind.template(reals=["x"])
def cubic_near_a_double_root(pick: Random) -> Draw:
    # The cubic is (x - c)^2 (x + 2c).
    c, gap = decimal(pick), tiny(pick, 4, 20)
    cubic = f"x^3 - {3 * c * c}*x + {2 * c**3}"
    return f"{cubic} > -{gap}", f"{cubic} > {gap}"


@kind.template(reals=["x"])
def logarithm_is_unbounded(pick: Random) -> Draw:
    # log(y) < y at y = x^(1/c); the constant bound fails from x = exp(c).
    c = pick.randint(30, 600)
    return f"log(x) < {c}*x^(1/{c})", f"log(x) < {c}"


@kind.template(reals=["x"])
def far_peak(pick: Random) -> Draw:
    # y^k exp(-y) peaks at y = k.
    k, scale = pick.randint(2, 8), f"1e{pick.randint(6, 20)}"
    return bounded(f"(x/{scale})^{k}*exp(-x/{scale}) <= {{}}", (k / math.e) ** k, pick)


@kind.template(reals=["x"])
def logarithm_over_a_root(pick: Random) -> Draw:
    # The maximum is k/e, at x = exp(k).
    k = pick.randint(10, 120)
    return bounded(f"log(x)/x^(1/{k}) <= {{}}", k / math.e, pick)


@kind.template(reals=["x"])
def compound_interest(pick: Random) -> Draw:
    # The left side rises to exp(c).
    c = decimal(pick)
    return bounded(f"(1 + {c}/x)^x < {{}}", math.exp(c), pick)


@kind.template(integers=["n"])
def two_far_counts(pick: Random) -> Draw:
    # The quadratic is (n - c)(n - c - 1): negative only between two neighbouring integers.
    c = pick.randint(1500, 90000)
    quadratic = f"n^2 - {2 * c + 1}*n + {c * (c + 1)}"
    return f"{quadratic} >= 0", f"{quadratic} > 0"


@kind.template(reals=["x", "y"])
def ridge_to_infinity(pick: Random) -> Draw:
    # 4 x w <= (x + w)^2 with w = c y, and the ratio tends to 1/4 along x = w.
    c = pick.randint(2, 5000)
    return bounded(f"{c}*x*y/(1e{pick.randint(1, 12)} + x + {c}*y)^2 < {{}}", 1 / 4, pick)


@kind.template(reals=["x"])
def taylor_bound_near_zero(pick: Random) -> Draw:
    # The remainder is positive and of third order, so any larger second coefficient fails near 0.
    y = f"({decimal(pick)}*x)"
    return f"exp({y}) > 1 + {y} + {y}^2/2", f"exp({y}) > 1 + {y} + (1/2 + {tiny(pick, 2, 14)})*{y}^2"


@kind.template("bursty")
def bursty_probability(pick: Random) -> Draw:
    # A mixture of Poisson laws, which tends to any one of them as b -> 0.
    count = pick.randint(1, 80)
    return bounded(f"P({count}) <= {{}}", poisson_peak(count), pick)


@kind.template("telegraph")
def telegraph_probability(pick: Random) -> Draw:
    # A mixture of Poisson laws, which tends to any one of them as k_off -> 0.
    count = pick.randint(1, 30)
    return bounded(f"P({count}) <= {{}}", poisson_peak(count), pick)


@kind.template(integers=["n"])
def poisson_mode_at_a_far_count(pick: Random) -> Draw:
    # The mode of a Poisson law is at its mean, if that is an integer.
    mean = pick.randint(1500, 9000)
    return with_keys(*bounded("P(n) <= {}", poisson_peak(mean), pick), at={"k_syn": mean, "v": 1})


@kind.template("telegraph")
def fano_below_burst_size(pick: Random) -> Draw:
    # fano - 1 = k_syn k_off/((k_on + k_off)(k_on + k_off + v)), which nears k_syn/k_off as k_off grows.
    return bounded("fano < 1 + {}*k_syn/k_off", 1, pick)


@kind.template("telegraph")
def mean_at_the_edge_of_the_assumptions(pick: Random) -> Draw:
    # The mean is below k_syn/v, and tends to it as k_off -> 0.
    c = pick.randint(5, 5000)
    return assuming(f"mean < {c}", f"k_syn <= {c}*v", f"k_syn <= ({c} + {tiny(pick, 1, 5)})*v")


@kind.template("bursty")
def more_zeros_than_poisson(pick: Random) -> Draw:
    # -log(P(0))/mean = log(1 + b)/b, which rises to 1 as b -> 0.
    return bounded("P(0) > exp(-{}*mean)", 1, pick)


@kind.template("two_stage")
def correlation_of_mrna_and_protein(pick: Random) -> Draw:
    # The squared correlation is k_p v_p/((v_m + v_p)(v_m + v_p + k_p)), which nears 1 if v_m << v_p << k_p.
    return bounded("covariance(m, p)^2 < {}*variance(m)*variance(p)", 1, pick)


@kind.template("bursty", integers=["n"])
def falling_beyond_the_mode(pick: Random) -> Draw:
    # P(n + 1)/P(n) = (a + n) b/((n + 1)(1 + b)), which falls through 1 at n = (a - 1) b - 1.
    a, b = pick.randint(3, 60), pick.randint(2, 60)
    twins = assuming("P(n + 1) < P(n)", f"n >= {(a - 1) * b}", f"n >= {(a - 1) * b - 1}")
    return with_keys(*twins, at={"a": a, "b": b, "v": 1})
