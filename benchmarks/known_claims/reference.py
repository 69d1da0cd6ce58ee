"""Claims on Hill, logistic and guarded models, which have no closed law.

Two facts give most of them. With births at the rate f(m), no net flux crosses a cut: f(k) P(k) = v (k + 1) P(k + 1).
Summed over k, that makes v times the mean the average of f.
"""

from random import Random

from .models import GUARD
from .templates import Draw, Kind, assuming, bounded, decimal, tiny, with_keys

kind = Kind("reference only", draws=5)


@kind.template("hill")
def hill_balance(pick: Random) -> Draw:
    # The cut above k. The twin takes the rate at k + 1.
    k = pick.randint(1, 9)
    true, false = (f"(1/10 + s*{j**4}/(K^4 + {j**4}))*P({k}) == {k + 1}*v*P({k + 1})" for j in (k, k + 1))
    return true, false


@kind.template("hill", at={"v": 1})
def hill_mean_at_large_rates(pick: Random) -> Draw:
    # f < 1/10 + s. If K is small and s large, f is near that bound wherever the law has weight.
    c = pick.randint(30, 300)
    return assuming(f"mean < {c}", f"s < {c - 1}", f"s < {10 * c}")


@kind.template("hill")
def hill_basal_level(pick: Random) -> Draw:
    # f >= 1/10, and tends to it as s -> 0.
    return bounded("{}*v*mean > 1", 10, pick)


@kind.template("logistic")
def logistic_balance(pick: Random) -> Draw:
    # The cut above k.
    k = pick.randint(0, 9)
    balance = f"s/(1 + exp({k} - K))*P({k}) == {k + 1}*v*P({k + 1})"
    return balance, f"{balance}*(1 + {tiny(pick, 2, 8)})"


@kind.template("logistic")
def logistic_mean_below_the_first_rate(pick: Random) -> Draw:
    # f is greatest at 0, where all the weight goes as s -> 0.
    return bounded("v*mean < {}*s/(1 + exp(-K))", 1, pick)


@kind.template("logistic", at={"v": 1})
def repression_narrows_the_law(pick: Random) -> Draw:
    # variance = mean + cov(f(m), m), and f falls. If s >> K >> 1, the variance is near 1 and the mean above K.
    c = pick.randint(20, 90)
    return f"fano < 1 + 1/{c}", f"fano > 1/{c}"


@kind.template("hill_promoter")
def promoter_mean(pick: Random) -> Draw:
    # Synthesis balances decay. The twin holds only where the Hill function is taken to be 1.
    twins = "v*mean == s*P(on)", "v*mean == s*k_on/(k_on + r)"
    return with_keys(*twins, at={"K": str(decimal(pick))})


@kind.template("hill_promoter")
def promoter_balance(pick: Random) -> Draw:
    # The cut above k, which decay crosses in both states.
    k = pick.randint(0, 9)
    true, false = (f"s*P(on, {k}) == {k + 1}*v*P({state}{k + 1})" for state in ("", "on, "))
    return true, false


@kind.template("guarded", integers=["n"])
def balance_up_to_the_guard(pick: Random) -> Draw:
    # f is u only below the guard.
    twins = assuming("u*P(n) == v*(n + 1)*P(n + 1)", f"n < {GUARD}", f"n <= {GUARD}")
    return with_keys(*twins, at={"v": str(decimal(pick, 0, 3))})


@kind.template("guarded", at={"v": 1})
def few_zeros_at_large_rates(pick: Random) -> Draw:
    # f <= u + s gives P(0) >= exp(-u - s) > 10^-k. At the guard g, the cuts give P(0) <= g!/u^g, which has no floor.
    k = pick.randint(12, 26)
    return assuming(f"P(0) > 1e-{k}", f"u + s < {2 * k}", f"s < {2 * k}")
