"""What became of each gene, in words."""

import numpy as np

from derive.fitting.charts import Chart
from derive.fitting.estimates import Estimates
from derive.fitting.maxima import Maxima

_LIMITS = {"inflation": "no zero inflation", "spread": "Poisson"}

Flag = tuple[str, str, np.ndarray]  # a kind of status, its detail, and the genes that have it


def statuses(chart: Chart, maxima: Maxima, estimates: Estimates, method: str) -> np.ndarray:
    """For genes that have counts."""
    poisson = estimates.is_poisson
    flags = [("no better than Poisson", "", np.isfinite(maxima.poisson_mean) & ~poisson)]
    flags += [("not resolved", name, rows) for name, rows in _unresolved(chart, estimates).items()]
    flags += _boundaries(chart, estimates)
    packed = np.packbits([rows for _, _, rows in flags], axis=0).T.copy()
    _, examples, places = np.unique(packed.view(f"S{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    texts = [_sentence([(kind, detail) for kind, detail, rows in flags if rows[gene]]) for gene in examples]
    column = np.array([text or ("converged" if method == "ml" else "solved") for text in texts], object)[places]
    column[~maxima.converged & ~poisson] = "not converged"
    column[~maxima.converged & ~poisson & np.isfinite(maxima.poisson_mean)] += "; no better than Poisson"
    column[~np.isfinite(maxima.loglik)] = (
        "not resolved: too short a tail"
        if method == "tail"
        else "not fitted: no rates were found that give these counts"
    )
    return column


def _boundaries(chart: Chart, estimates: Estimates) -> list[Flag]:
    poisson = estimates.is_poisson
    flags = [("boundary", "Poisson", poisson)] if chart.axis("spread") is None else []
    for index, axis in reversed(list(enumerate(chart.axes))):
        if axis.label in chart.hidden:
            continue
        side, name = estimates.axes[:, index], axis.label or axis.role
        if axis.role == "rate":
            side = np.where(poisson, 0.0, side)
        flags.append(("boundary", _LIMITS.get(axis.role, f"{name} -> 0"), side < 0))
        flags.append(("boundary", f"{name} -> inf", side > 0))
    return flags


def _unresolved(chart: Chart, estimates: Estimates) -> dict[str, np.ndarray]:
    """Parameters that a plausible limit leaves free, that are open at both ends, or that can grow together."""
    unbounded = {name: estimates.open_above[name] for name in chart.parameters if name in estimates.open_above}
    together = sum(unbounded.values()) > 1
    found = {name: np.ones(len(estimates.axes), bool) for name in chart.hidden}
    for name, rows in unbounded.items():
        loose = np.isnan(estimates.values[name]) | estimates.loose[name]
        loose |= rows & (together | estimates.open_below[name])
        found[name] = loose & ~estimates.is_poisson
    return found


def _sentence(flags: list[tuple[str, str]]) -> str:
    details: dict[str, list[str]] = {}
    for kind, detail in flags:
        details.setdefault(kind, []).append(detail)
    return "; ".join(f"{kind}: {', '.join(named)}" if any(named) else kind for kind, named in details.items())
