"""Claims with `ddt`, in which P is any distribution on the model's microstates."""

from random import Random

from .models import CAPACITY
from .templates import Draw, Kind, bounded, decimal, with_keys

kind = Kind("ddt")


def _decay(count: int) -> str:
    return f"v*({count + 1}*P({count + 1}) - {count}*P({count}))"


@kind.template(integers=["n"])
def error_from_a_far_count(pick: Random) -> Draw:
    # The master equation. The twin caps the rate of decay, which shows only from the cap on.
    start, cap = pick.randint(0, 9), pick.randint(30, 3000)
    rest = "k_syn*(P(n - 1) - P(n)) - v*n*P(n)"
    twins = (f"ddt(n) == {rest} + v*{count}*P(n + 1)" for count in ("(n + 1)", f"min(n + 1, {cap})"))
    return with_keys(*twins, assume=[f"n >= {start}"])


@kind.template()
def flux_across_a_cut(pick: Random) -> Draw:
    # The sum telescopes to the net flux, which is 0 only in special distributions such as the stationary one.
    k = pick.randint(1, 25)
    total = f"sum(ddt(j), j, 0, {k})"
    return f"{total} == {k + 1}*v*P({k + 1}) - k_syn*P({k})", f"{total} == 0"


@kind.template()
def inflow_is_at_most_the_largest_rate(pick: Random) -> Draw:
    # P(k - 1) + P(k + 1) <= 1, and either may be 1.
    k = pick.randint(1, 40)
    return bounded(f"ddt({k}) <= {{}}*max(k_syn, {k + 1}*v)", 1, pick)


@kind.template()
def inflow_is_not_negative(pick: Random) -> Draw:
    # The difference is the inflow, which is 0 only if both neighbours have probability 0.
    k = pick.randint(1, 40)
    outflow = f"(k_syn + {k}*v)*P({k})"
    return f"ddt({k}) >= -{outflow}", f"ddt({k}) > -{outflow}"


@kind.template()
def worst_distribution_is_a_mixture(pick: Random) -> Draw:
    # P(0) ddt(0) = v P(0) P(1) - k_syn P(0)^2, and P(0) P(1) is at most 1/4.
    return bounded("P(0)*ddt(0) < {}*v", 1 / 4, pick)


@kind.template("one_molecule")
def two_microstates(pick: Random) -> Draw:
    # P(1) = 1 - P(0). The twin needs P(0) = P(1).
    s = decimal(pick)
    return with_keys(f"ddt(0) == v*(1 - P(0)) - {s}*P(0)", f"ddt(0) == v*(1 - P(1)) - {s}*P(0)", at={"s": str(s)})


@kind.template("capacity")
def mean_under_a_capacity(pick: Random) -> Draw:
    # Synthesis runs at every count but the last, and those have probability 1 - P(last). The twin needs P(last) = 0.
    v = decimal(pick)
    change = f"sum(k*ddt(k) + {v}*k*P(k), k, 0, {CAPACITY})"
    return with_keys(f"{change} == s*(1 - P({CAPACITY}))", f"{change} == s", at={"v": str(v)})


@kind.template("telegraph")
def switching_cancels_in_the_marginal(pick: Random) -> Draw:
    # The sum of both states' equations. The twin lets the gene transcribe while it is off.
    k = pick.randint(1, 30)
    true, false = (
        f"ddt(on, {k}) + ddt(off, {k}) == k_syn*(P({state}{k - 1}) - P({state}{k})) + {_decay(k)}"
        for state in ("on, ", "")
    )
    return true, false


@kind.template("bursty")
def empty_bursts_change_nothing(pick: Random) -> Draw:
    # A burst has j molecules with probability b^j/(1 + b)^(j + 1). The twin counts empty bursts as leaving.
    k = pick.randint(1, 15)
    rest = f"a*sum(b^j/(1 + b)^(j + 1)*P({k} - j), j, 1, {k}) + {_decay(k)}"
    return f"ddt({k}) == {rest} - a*b/(1 + b)*P({k})", f"ddt({k}) == {rest} - a*P({k})"


@kind.template("pure_birth", integers=["n"])
def birth_without_decay(pick: Random) -> Draw:
    # The master equation of a Poisson process. The twin takes its inflow from above.
    k = pick.randint(1, 30)
    true, false = (f"ddt(n + {k}) == a*P(n + {j}) - a*P(n + {k})" for j in (k - 1, k + 1))
    return true, false


@kind.template("pure_birth")
def bound_without_a_stationary_law(pick: Random) -> Draw:
    # With p = P(k) the left side is at most a p (1 - 2p), which peaks at p = 1/4.
    k = pick.randint(1, 30)
    return bounded(f"P({k})*ddt({k}) <= {{}}*a", 1 / 8, pick)


@kind.template("yule")
def growth_without_bound(pick: Random) -> Draw:
    # Births come at the rate a + r m. The twin takes the rate of the inflow at the count that it enters.
    k = pick.randint(1, 40)
    true, false = (f"ddt({k}) == (a + {j}*r)*P({k - 1}) - (a + {k}*r)*P({k})" for j in (k - 1, k))
    return true, false
