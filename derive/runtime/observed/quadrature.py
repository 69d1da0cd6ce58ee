"""The average over a variable that differs from cell to cell, by the trapezoid rule, halved until it has settled.

Each distribution gives, for nodes on the real line, the values, the logarithms of their weights up to a constant, and
the derivatives of those by its two arguments. The weights fall at least as fast as a Gaussian.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..jets import ListFormula, values_of

Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]
MOST_NODES = 3000
_WIDEST = 120  # no weight is left beyond this node
SLIGHT, LEAST_WEIGHT = 1e-16, 1e-305  # a weight that matters only with a large term, and one that floats hardly hold
_LEAST_VALUE = 1e-200


def gamma_nodes(u: np.ndarray, shape: float, scale: float) -> Nodes:
    y = min(shape**-0.5, 1.0) * (u - 4.0 * np.expm1(-u / 4.0)) / 2.0
    logs = shape * (y - np.expm1(y)) + np.log1p(np.exp(-u / 4.0))
    return shape * scale * np.exp(y), logs, np.array([y, shape * np.expm1(y) / scale])


def lognormal_nodes(u: np.ndarray, mean: float, cv: float) -> Nodes:
    sigma = math.sqrt(math.log1p(cv * cv))
    by_cv = (u * u / sigma - u) * cv / (sigma * (1.0 + cv * cv))
    return mean * np.exp(sigma * (u - sigma / 2.0)), -u * u / 2.0, np.array([u / (sigma * mean), by_cv])


def beta_nodes(u: np.ndarray, a: float, b: float) -> Nodes:
    y = min(math.sqrt(1.0 / a + 1.0 / b), 1.5) * 4.0 * np.sinh(u / 4.0)
    # The logarithms of x and of 1 - x, each over its value at the mean.
    shares = np.array([[b], [a]]) / (a + b)
    near = -np.log1p(shares * np.expm1([-y, y]))
    logs = np.where(np.abs(y) < 1.0, near, -np.logaddexp(np.log(shares[::-1]), np.log(shares) + [-y, y]))
    return np.minimum(a / (a + b) * np.exp(logs[0]), 1.0), [a, b] @ logs + np.log(np.cosh(u / 4.0)), logs


class Variable(NamedTuple):
    name: str
    nodes: Callable[[np.ndarray, float, float], Nodes]
    shapes: ListFormula | None = None  # of the rates and this variable; each dips or bends where a formula has a peak

    def average(
        self,
        arguments: np.ndarray,
        rates: np.ndarray,
        function: Callable[[float], np.ndarray],
        floor: float,
        least: float | None,
    ) -> np.ndarray:
        """Of a function that gives jets. The two `arguments` are jets too.

        Errors below the `floor` do not matter. Nodes are taken at least down to the weight `least`, if it is given.
        """
        self._check(arguments[:, 0])
        step, change = 1.0, 1.0
        values, weights, scores = self._grid(arguments, step)
        centre, total = len(values) // 2, np.zeros(())
        ends = []
        for direction in (1, -1):
            at, quiet, is_empty = centre - (direction < 0), 0, False
            while quiet < 2 and 0 < at < len(values) - 1 and weights[at] > LEAST_WEIGHT:
                try:
                    term = _term(function(values[at]), weights[at], scores[at])
                except ValueError:
                    if not (is_empty and total.any()):
                        raise
                    # The law has already left the table for counts that are out of reach, as when decay is very slow.
                    at, quiet = at - direction, 0
                    break
                total, is_empty = total + term, not term[..., 0].any()
                matters = weights[at] >= (least or SLIGHT) or np.any(
                    abs(term[..., 0]) > 1e-15 * abs(total[..., 0]) + floor
                )
                at, quiet = at + direction, 0 if matters else quiet + 1
            ends.append(at - centre - direction * max(quiet - 1, 0))
        estimate = _centred(total, weights, scores)
        while (ends[0] - ends[1]) / step < MOST_NODES / 2:
            step, previous, earlier = step / 2.0, estimate, change
            values, weights, scores = self._grid(arguments, step)
            first, last = (round((_WIDEST + end) / step) for end in ends[::-1])
            for at in range(first + 1, last, 2):
                if weights[at] > LEAST_WEIGHT:
                    total = total + _term(function(values[at]), weights[at], scores[at])
            estimate = _centred(total, weights, scores)
            change = np.max(np.abs(estimate - previous)[..., 0] / (np.abs(estimate[..., 0]) + 1e13 * floor))
            # Halving the step squares the error, if the function is analytic.
            has_settled = change <= 5e-13 or (change <= 1e-8 and change <= earlier**1.5 and earlier < 1e-2)
            if has_settled and self._resolves(rates, values[first : last + 1]):
                return estimate
        raise ValueError(
            f"the average over {self.name} has not settled to 12 digits within {MOST_NODES:,} nodes: "
            f"it is infinite, or the law changes too sharply with {self.name}"
        )

    def sample(self, arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values at a few nodes, also far past the least weight, and their log weights over the centre's."""
        self._check(arguments)
        half = np.append(np.arange(1.0, 12.0), 12.0 * 1.15 ** np.arange(130))
        values, logs, _ = self.nodes(np.concatenate([[0.0], half, -half]), *arguments)
        is_usable = np.isfinite(logs) & ((logs > logs[0] - 700.0) | (np.abs(np.log(values / values[0])) < 30.0))
        return np.maximum(values, _LEAST_VALUE)[is_usable], (logs - logs[0])[is_usable]

    def _resolves(self, rates: np.ndarray, values: np.ndarray) -> bool:
        """Whether nodes at these values are close enough to see every peak of the model's formulas."""
        if self.shapes is None:
            return True
        logs = np.log(np.abs(values_of(self.shapes, [*rates, values])))
        bends = np.abs(np.diff(logs, 2))[:, (np.diff(values) > 1e-9 * values[1:])[:-1] & (values[:-2] > _LEAST_VALUE)]
        return not (bends[bends < np.inf] > 1.0).any()

    def _check(self, arguments: np.ndarray) -> None:
        if not ((arguments > 0.0) & (arguments < np.inf)).all():
            given = " and ".join(f"{x:g}" for x in arguments)
            raise ValueError(f"the distribution of {self.name} needs two positive arguments, not {given}")

    def _grid(self, arguments: np.ndarray, step: float) -> Nodes:
        """The values, their weights, and the derivatives of the weights' logarithms in each direction."""
        values, logs, by_arguments = self.nodes(np.arange(-_WIDEST, _WIDEST + step / 2, step), *arguments[:, 0])
        weights = np.nan_to_num(np.exp(logs - logs[len(logs) // 2]))
        scores = np.where(weights > 0.0, by_arguments, 0.0).T @ arguments[:, 1:]
        return np.maximum(values, _LEAST_VALUE), weights, scores


def _term(jets: np.ndarray, weight: float, score: np.ndarray) -> np.ndarray:
    term = jets * weight
    term[..., 1:] += term[..., :1] * score
    return term


def _centred(total: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Divided by the sum of the weights, which has derivatives too."""
    return _term(total, 1.0 / weights.sum(), -(weights @ scores) / weights.sum())
