"""What became of each gene, in words."""

from typing import NamedTuple

import numpy as np

from derive.fitting.estimates import Estimates
from derive.fitting.maxima import Maxima
from derive.fitting.models.records import ParametrisedModel

_LIMITS = {"inflation": "no zero inflation", "dispersion": "Poisson"}


class _Flag(NamedTuple):
    """One part of a status, such as "boundary: k_off -> inf"."""

    kind: str
    detail: str
    genes: np.ndarray  # a mask


def statuses(model: ParametrisedModel, maxima: Maxima, estimates: Estimates, method: str) -> np.ndarray:
    """For genes that have counts."""
    poisson = estimates.is_poisson
    flags = [_Flag("no better than Poisson", "", np.isfinite(maxima.poisson_mean) & ~poisson)]
    flags += [_Flag("not resolved", name, rows) for name, rows in _unresolved(model, estimates).items()]
    flags += _boundaries(model, estimates)
    # A text is written once for each distinct set of flags.
    packed = np.packbits([flag.genes for flag in flags], axis=0).T.copy()
    _, examples, places = np.unique(packed.view(f"S{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    texts = [_sentence([flag for flag in flags if flag.genes[gene]]) for gene in examples]
    column = np.array([text or ("converged" if method == "ml" else "solved") for text in texts], object)[places]
    column[~maxima.converged & ~poisson] = "not converged"
    column[~maxima.converged & ~poisson & np.isfinite(maxima.poisson_mean)] += "; no better than Poisson"
    column[~np.isfinite(maxima.loglik)] = (
        "not resolved: too short a tail"
        if method == "tail"
        else "not fitted: no rates were found that give these counts"
    )
    return column


def _boundaries(model: ParametrisedModel, estimates: Estimates) -> list[_Flag]:
    poisson = estimates.is_poisson
    flags = [] if model.has("dispersion") else [_Flag("boundary", "Poisson", poisson)]
    for index, coordinate in reversed(list(enumerate(model.coordinates))):
        if coordinate.label in model.unidentifiable:
            continue
        side, name = estimates.sides[:, index], coordinate.label or coordinate.kind
        if coordinate.kind == "rate":
            side = np.where(poisson, 0.0, side)
        flags.append(_Flag("boundary", _LIMITS.get(coordinate.kind, f"{name} -> 0"), side < 0))
        flags.append(_Flag("boundary", f"{name} -> inf", side > 0))
    return flags


def _unresolved(model: ParametrisedModel, estimates: Estimates) -> dict[str, np.ndarray]:
    """Parameters that a plausible limit leaves free, that are open at both ends, or that can grow together."""
    unbounded = {name: estimates.open_above[name] for name in model.free if name in estimates.open_above}
    together = sum(unbounded.values()) > 1
    found = {name: np.ones(len(estimates.sides), bool) for name in model.unidentifiable}
    for name, rows in unbounded.items():
        loose = np.isnan(estimates.values[name]) | estimates.loose[name]
        loose |= rows & (together | estimates.open_below[name])
        found[name] = loose & ~estimates.is_poisson
    return found


def _sentence(flags: list[_Flag]) -> str:
    details: dict[str, list[str]] = {}
    for flag in flags:
        details.setdefault(flag.kind, []).append(flag.detail)
    return "; ".join(f"{kind}: {', '.join(named)}" if any(named) else kind for kind, named in details.items())
