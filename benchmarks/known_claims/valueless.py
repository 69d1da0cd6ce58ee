"""Claims about a limit, sum or derivative that does not exist. Only `undecided` is right for them."""

from random import Random

from .templates import Draw, Kind, decimal, tiny, with_keys

kind = Kind("no value", draws=5, truths=(None,))


@kind.template(integers=["n"])
def alternating_sequence(pick: Random) -> Draw:
    # Even and odd terms have different limits.
    c = decimal(pick)
    return (f"limit({c} + (-1)^n*n/(n + 1), n, inf) == {c + pick.choice([-1, 0, 1])}",)


@kind.template(reals=["x"])
def sawtooth(pick: Random) -> Draw:
    # The fractional part is 0 at every integer and 1/2 between two.
    return (f"limit({decimal(pick)}*(x - floor(x)), x, inf) == 0",)


@kind.template(reals=["x"])
def small_and_slow_oscillation(pick: Random) -> Draw:
    # The sign changes for ever.
    c = decimal(pick)
    return (f"limit({c} + {tiny(pick)}*(-1)^floor(log(x)), x, inf) == {c}",)


@kind.template()
def asymptotic_series(pick: Random) -> Draw:
    # The terms fall until k = c, and then grow without bound.
    return (f"sum((-1)^k*factorial(k)/{pick.randint(200, 50000)}^k, k, 0, inf) < 2",)


@kind.template()
def difference_of_divergent_sums(pick: Random) -> Draw:
    # The harmonic series diverges.
    total = f"sum(1/(k + {decimal(pick)}), k, 0, inf)"
    return (f"{total} - {total} == 0",)


@kind.template()
def geometric_series_beyond_its_radius(pick: Random) -> Draw:
    # The terms alternate and do not tend to 0.
    c = decimal(pick, 1, 3)
    return (f"sum((-{c})^k, k, 0, inf) == 1/{1 + c}",)


@kind.template(reals=["x"])
def kink_of_an_absolute_value(pick: Random) -> Draw:
    # The one-sided derivatives are -1 and 1.
    c = decimal(pick)
    return with_keys(f"diff(abs(x - {c}), x) == {pick.choice([-1, 0, 1])}", at={"x": str(c)})


@kind.template(reals=["x"])
def kink_of_a_minimum(pick: Random) -> Draw:
    # The one-sided derivatives are 1 and 0.
    c = decimal(pick)
    return with_keys(f"diff(min(x, {c}), x) == {pick.choice(['0', '1/2', '1'])}", at={"x": str(c)})


@kind.template(reals=["x"])
def jump_between_equal_slopes(pick: Random) -> Draw:
    # Both branches have slope 1, but the function is not continuous.
    c = decimal(pick)
    return with_keys(f"diff(if(x < {c}, x, x + {tiny(pick, 0, 20)}), x) == 1", at={"x": str(c)})
