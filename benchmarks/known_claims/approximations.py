"""Claims with a `limit`, and an `order` that is right, or too high on all or part of the assumptions."""

from random import Random

from .templates import Draw, Kind, assuming, decimal, right_to_order, tiny, with_keys

kind = Kind("order")


@kind.template("telegraph", limit={"k_off": "inf"})
def bursty_limit(pick: Random) -> Draw:
    # fano = 1 + c k_off^2/((k_on + k_off)(k_on + k_off + v)) = 1 + c - c (2 k_on + v)/k_off + ...
    c = decimal(pick, 1, 40)
    return right_to_order(f"fano == {1 + c}", 1, at={"k_syn": f"{c}*k_off"})


@kind.template("telegraph", limit={"k_off": "inf"}, order=2)
def correction_to_the_bursty_limit(pick: Random) -> Draw:
    # The same expansion; the twin's error is c k_on/k_off.
    c = decimal(pick, 1, 40)
    twins = (f"fano == {1 + c} - {c}*({rates})/k_off" for rates in ("2*k_on + v", "k_on + v"))
    return with_keys(*twins, at={"k_syn": f"{c}*k_off"})


@kind.template("telegraph", limit={"k_off": "inf"})
def fast_switching(pick: Random) -> Draw:
    # fano - 1 = k_syn/((1 + c)((1 + c) k_off + v)).
    return right_to_order("fano == 1", 1, at={"k_on": f"{decimal(pick)}*k_off"})


@kind.template("bursty", limit={"b": "inf"})
def order_that_depends_on_the_burst_frequency(pick: Random) -> Draw:
    # Every P(n) falls as b^(-a/v).
    order, sliver = pick.randint(1, 3), tiny(pick, 1, 3)
    twins = assuming(f"P({pick.randint(0, 5)}) == 0", f"a >= {order}*v", f"a > ({order} - {sliver})*v")
    return with_keys(*twins, order=order)


@kind.template(limit={"k_syn": 0})
def rare_transcription(pick: Random) -> Draw:
    # With y = k_syn/v, the error is (exp(-y) - 1) y^k/k!.
    k = pick.randint(1, 8)
    return right_to_order(f"P({k}) == (k_syn/v)^{k}/factorial({k})", k + 1)


def _poisson_approximation(count: int, mean: object, order: int) -> Draw:
    statement = f"P({count}) == exp(-{mean})*{mean}^{count}/factorial({count})"
    return right_to_order(statement, order, at={"a": f"{mean}*v/b"})


@kind.template("bursty", limit={"b": 0})
def small_bursts(pick: Random) -> Draw:
    # The relative error is b ((k - c)^2 - k)/(2c) + ..., which no fractional c cancels.
    return _poisson_approximation(pick.randint(0, 9), decimal(pick), 1)


@kind.template("bursty", limit={"b": 0})
def small_bursts_where_the_first_order_cancels(pick: Random) -> Draw:
    # (k - c)^2 = k at k = j^2 and c = k + d, with d = j or -j. The next term is -b^2 (3d + 1)/(12 (d + 1)).
    j = pick.randint(2, 6)
    return _poisson_approximation(j * j, j * j + pick.choice([j, -j]), 2)


@kind.template("bursty", limit={"b": "inf"})
def moments_of_large_bursts(pick: Random) -> Draw:
    # The count over b tends to a gamma variable of shape a/v.
    k = pick.randint(2, 9)
    return f"moment({k}) == rf(a/v, {k})*b^{k}", f"moment({k}) == (a*b/v)^{k}"


@kind.template(reals=["x"], limit={"x": 0})
def taylor_polynomial(pick: Random) -> Draw:
    # The first term left out is (c x)^(k + 1)/(k + 1)!.
    c, k = decimal(pick), pick.randint(1, 7)
    return right_to_order(f"exp({c}*x) == sum(({c}*x)^j/factorial(j), j, 0, {k})", k + 1)


@kind.template(reals=["x"], limit={"x": 0})
def logarithm_spoils_the_order(pick: Random) -> Draw:
    # The error is c x^k log(x) + ..., which is O(x^(k - 1)) and not O(x^k).
    k = pick.randint(2, 5)
    return right_to_order(f"x^({decimal(pick)}*x^{k}) == 1", k - 1)


@kind.template(reals=["x"], limit={"x": "inf"})
def stirling_series(pick: Random) -> Draw:
    # The error is (c^2 - c + 1/6)/(2x) + ..., and that quadratic has no rational root.
    c = decimal(pick)
    return right_to_order(f"log(Gamma(x + {c})) == (x + {c} - 1/2)*log(x) - x + log(2*pi)/2", 1)


@kind.template(reals=["x", "y"], limit={"x": 0}, order=2)
def order_lost_on_part_of_the_assumptions(pick: Random) -> Draw:
    # The first-order error is (y - min(y, c)) x, which is 0 only up to y = c.
    c = decimal(pick, 1, 90)
    return assuming(f"(1 + x)^y == 1 + min(y, {c})*x", f"y <= {c}", f"y <= {c} + {tiny(pick, 1, 6)}")


@kind.template(reals=["x"], limit={"x": 0}, order=2)
def slightly_wrong_coefficient(pick: Random) -> Draw:
    # Any error in the first Taylor coefficient is of first order.
    c = decimal(pick)
    return f"sqrt(1 + {2 * c}*x) == 1 + {c}*x", f"sqrt(1 + {2 * c}*x) == 1 + ({c} + {tiny(pick, 3, 40)})*x"
