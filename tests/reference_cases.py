"""Short ways to ask the reference."""

import json
from dataclasses import replace

import mpmath
import sympy as sp

from derive.language import quantities as q
from derive.model.reading import parse_model
from derive.reference import Reference

mp = mpmath.mp.clone()
mp.dps = 90
R, ALL, L = sp.Rational, q.WHOLE, q.Label
TELEGRAPH = ("off <-> on @ 3/5, 17/10", "on -> on + m @ 20", "m -> 0 @ 1")
BURSTS = ("0 -> geometric(3) m @ 3/2", "m -> 0 @ 1")


def reference(*reactions, states="", species="m", extra="", values=None, digits=30, deadline=None, lna=False):
    keys = {
        "states": states.split(),
        "species": species.split(),
        "parameters": list(values or ()),
        "reactions": reactions,
    }
    text = "".join(f"{key} = {json.dumps(entry)}\n" for key, entry in keys.items())
    model = replace(parse_model(text + extra), approximation="lna" if lna else None)
    return Reference(model, values or {}, digits, deadline)


def at(quantity, time):
    return quantity.in_regime(q.AtTime(sp.S(time)))


def close(found, wanted, digits=30):
    wanted = mp.convert(wanted)
    return abs(mp.convert(found) - wanted) <= abs(wanted) * mp.mpf(10) ** -digits
