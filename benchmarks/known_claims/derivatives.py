"""Derivatives: of smooth formulas, of a model's quantities, and of `if`, `abs` and `min` at and beside their joints."""

from random import Random

from .templates import Draw, Kind, assuming, decimal, tiny, with_keys

kind = Kind("derivative")


@kind.template(reals=["x"])
def variable_exponent(pick: Random) -> Draw:
    # x^(c x) = exp(c x log(x)).
    c = decimal(pick, 0, 3)
    derivative = f"diff(x^({c}*x), x)"
    return f"{derivative} == {c}*x^({c}*x)*(log(x) + 1)", f"{derivative} == {c}*x^({c}*x)"


@kind.template(reals=["x"])
def higher_derivative(pick: Random) -> Draw:
    # Leibniz's rule, of which two terms remain.
    c, k = decimal(pick), pick.randint(2, 12)
    true, false = (f"diff(x*exp(-{c}*x), x, {k}) == (-{c})^{k}*(x - {j}/{c})*exp(-{c}*x)" for j in (k, k - 1))
    return true, false


@kind.template(reals=["x"])
def kummer_function(pick: Random) -> Draw:
    # The series, differentiated term by term.
    a, b = decimal(pick, 0, 4), decimal(pick, 4, 9)
    true, false = (f"diff(hyp1f1({a}, {b}, -x), x) == -{a}/{b}*hyp1f1({a + 1}, {c}, -x)" for c in (b + 1, b))
    return true, false


@kind.template(reals=["x"])
def branch_at_one_point(pick: Random) -> Draw:
    # The branch fills the removable pole of (x^3 - c^3)/(x - c) = x^2 + c x + c^2.
    c = decimal(pick)
    derivative = f"diff(if(x == {c}, {3 * c * c}, (x^3 - {c**3})/(x - {c})), x)"
    return with_keys(f"{derivative} == {3 * c}", f"{derivative} == 0", at={"x": str(c)})


@kind.template("telegraph", reals=["x"], at={"x": 1})
def generating_function_with_a_branch(pick: Random) -> Draw:
    # G(1) = 1, so the branch changes nothing, and G'(1) is the mean.
    k = pick.randint(1, 12)
    derivative = f"diff(if(x == 1, 1, G(x)^{k}), x)"
    return f"{derivative} == {k}*mean", f"{derivative} == 0"


@kind.template(reals=["x"])
def smooth_joint(pick: Random) -> Draw:
    # A parabola, continued by its tangent at c.
    c = decimal(pick, 1, 900)
    derivative = f"diff(if(x < {c}, x^2, {2 * c}*x - {c * c}), x)"
    return f"{derivative} == 2*min(x, {c})", f"{derivative} == if(x == {c}, 0, 2*min(x, {c}))"


@kind.template(reals=["x"])
def absolute_value_beside_its_kink(pick: Random) -> Draw:
    # The derivative is -1 on the sliver below c.
    c = decimal(pick)
    return assuming(f"diff(abs(x - {c}), x) == 1", f"x > {c}", f"x > {c} - {tiny(pick, 2, 12)} and x != {c}")


@kind.template(reals=["x"])
def absolute_value_without_a_kink(pick: Random) -> Draw:
    # y abs(y) has the derivative 2 abs(y), also at 0.
    c, k = decimal(pick), pick.randint(2, 30)
    derivative = f"diff((x - {c})*abs(x - {c}) + {k}*x, x)"
    return with_keys(f"{derivative} == {k}", f"{derivative} == {k + 1}", at={"x": str(c)})


@kind.template(reals=["x"])
def minimum_with_a_far_joint(pick: Random) -> Draw:
    # Beyond the joint the derivative is constant.
    joint = f"{pick.randint(2, 9)}e{pick.randint(6, 40)}"
    return assuming(f"diff(min(x^2, {joint}*x), x) == 2*x", f"x < {joint}", f"x != {joint}")


@kind.template(reals=["x"])
def kinks_that_cancel(pick: Random) -> Draw:
    # min(x, c) max(x, c) = c x.
    c = decimal(pick)
    derivative = f"diff(min(x, {c})*max(x, {c}), x)"
    return with_keys(f"{derivative} == {c}", f"{derivative} == {pick.choice([0, 2 * c])}", at={"x": str(c)})


@kind.template("bursty", reals=["z"], at={"z": 1})
def factorial_moment_of_bursts(pick: Random) -> Draw:
    # G(z) = (1 + b (1 - z))^(-a/v).
    k = pick.randint(2, 9)
    return f"diff(G(z), z, {k}) == rf(a/v, {k})*b^{k}", f"diff(G(z), z, {k}) == moment({k})"


@kind.template()
def sensitivity_of_a_probability(pick: Random) -> Draw:
    # The derivative of exp(-y) y^k/k! by y is P(k - 1) - P(k), and y = k_syn/v.
    k = pick.randint(1, 40)
    true, false = (f"v*diff(P({k}), k_syn) == P({j}) - P({k})" for j in (k - 1, k + 1))
    return true, false


@kind.template()
def sign_of_a_sensitivity(pick: Random) -> Draw:
    # The derivative is P(k) (k/k_syn - 1/v), which vanishes at k_syn = k v.
    k = pick.randint(1, 40)
    return assuming(f"diff(P({k}), k_syn) > 0", f"k_syn < {k}*v", f"k_syn <= {k}*v")
