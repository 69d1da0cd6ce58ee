"""Other spellings of the language's functions and constants: those of papers, of SymPy and of Mathematica."""

from derive.language.syntax import Node, call

CONSTANT_SPELLINGS = {
    **dict.fromkeys(("oo", "Infinity", "infinity", "Inf"), "inf"),
    **dict.fromkeys(("Pi", "π"), "pi"),
}
_SPELLINGS = {
    "log": "ln Log",
    "rf": "pochhammer Pochhammer poch RisingFactorial",
    "binomial": "Binomial choose comb",
    "Gamma": "gamma Γ",
    "Beta": "beta",
    "gammainc": "uppergamma",
    "hyp1f1": "Hypergeometric1F1 KummerM",
    "hyp2f1": "Hypergeometric2F1",
    "hyperu": "HypergeometricU KummerU",
    "hyper": "HypergeometricPFQ hypergeom",
    "besseli": "BesselI",
    "besselj": "BesselJ",
    "besselk": "BesselK",
    "integral": "Integrate Integral",
    "diff": "D Derivative",
    "variance": "Var var",
    "covariance": "Cov cov",
    **{
        name: name.title()
        for name in ("exp", "sqrt", "abs", "min", "max", "floor", "factorial", "sum", "product", "if")
    },
    **{name: name.title() for name in ("sin", "cos", "sinh", "cosh", "tanh", "erf")},
}
_USUAL = {other: usual for usual, others in _SPELLINGS.items() for other in others.split()}


def in_usual_spelling(node: Node) -> Node:
    """A call whose name no file declares, as the language has it."""
    function, arguments = _USUAL.get(node.text, node.text), node.children
    match function, arguments:
        case "log", (base, argument) if node.text == "Log":
            return Node("product", children=(call("log", argument), call("log", base)), operators=("/",))
        case "Gamma", (_, _) if node.text != "gamma":  # gamma(a, x) is the lower one to some, and the upper to others
            return call("gammainc", *arguments)
        case "sum" | "product" | "integral", (body, Node("list", _, (variable, low, high))):
            return call(function, body, variable, low, high)
        case "diff", (body, Node("list", _, (variable, order))):
            return call(function, body, variable, order)
        case "Eq" | "Ne", (_, _):
            return Node("chain", children=arguments, operators=("==" if function == "Eq" else "!=",))
        case "Hypergeometric0F1" | "hyp0f1", (lower, argument):
            return call("hyper", Node("list"), Node("list", children=(lower,)), argument)
    return call(function, *arguments)
