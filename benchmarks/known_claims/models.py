"""The models that the claims need beyond the library's."""

CAPACITY = 12
GUARD = 12

MODELS = {
    "one_molecule": {"parameters": ["s", "v"], "reactions": ["0 -> m @ s if m < 1", "m -> 0 @ v"]},
    "capacity": {"parameters": ["s", "v"], "reactions": [f"0 -> m @ s if m < {CAPACITY}", "m -> 0 @ v"]},
    # No stationary law.
    "pure_birth": {"parameters": ["a"], "reactions": ["0 -> m @ a"]},
    "yule": {"parameters": ["a", "r"], "reactions": ["0 -> m @ a", "m -> 2 m @ r"]},
    # No closed law.
    "hill": {"parameters": ["s", "K", "v"], "reactions": ["0 -> m @ 1/10 + s*m^4/(K^4 + m^4)", "m -> 0 @ v"]},
    "logistic": {"parameters": ["s", "K", "v"], "reactions": ["0 -> m @ s/(1 + exp(m - K))", "m -> 0 @ v"]},
    "hill_promoter": {
        "states": ["off", "on"],
        "parameters": ["k_on", "r", "K", "s", "v"],
        "reactions": ["off <-> on @ k_on, r*m^2/(K^2 + m^2)", "on -> on + m @ s", "m -> 0 @ v"],
    },
    "guarded": {
        "parameters": ["u", "s", "v"],
        "reactions": [f"0 -> m @ u if m < {GUARD}", f"0 -> m @ s/sqrt(1 + m) if m >= {GUARD}", "m -> 0 @ v"],
    },
}
