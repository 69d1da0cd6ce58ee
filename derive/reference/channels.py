"""The law of the channels after their stages. A shared stage draws one dropout or one efficiency for the cell."""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import sympy as sp

from derive.language.quantities import Label
from derive.measurement.observation import Stage
from derive.model.records import Model
from derive.reference.box import zeros
from derive.reference.estimates import NOTHING, Estimate, rounded
from derive.reference.evolving import Solved
from derive.reference.limits import ONE, ZERO, Undecided
from derive.reference.measurement import Measurement
from derive.reference.quadrature import expected
from derive.reference.rates import number

Stages = tuple[Stage, ...]
_UNBOUNDED = ("poisson", "gamma_poisson", "background")
_MOST_CELLS = 4_000_000


def table(model: Model, solved: Solved, state: Label) -> np.ndarray:
    """The weight of each vector of the channels' true counts, within the state."""
    graph = solved.graph
    held = graph.timed & solved.weights.astype(bool)
    states, columns = graph.states[held], []
    for channel in model.observation.channels:
        sums = [channel.counted[model.states.index(names[0])] for names in graph.network.occupied]
        members = np.array([[total.has(count) for count in model.species] for total in sums])
        columns.append((graph.counts[held] * members[states]).sum(axis=1))
    shape = [int(column.max(initial=0)) + 1 for column in columns]
    if math.prod(shape) > _MOST_CELLS:
        raise Undecided("the joint law of the channels is too large for the reference")
    weights, shares = zeros(shape), np.array([number(share) for share in graph.network.shares(state)])
    np.add.at(weights, tuple(columns), solved.weights[held] * shares[states])
    return weights


class Coefficient:
    """That of the product of t^order in G(point + t), with an order and a point for each channel."""

    def __init__(self, model: Model, orders: Sequence[int], points: Sequence[sp.Expr], deadline: float | None) -> None:
        self._observation, self._orders, self._points, self._deadline = model.observation, orders, points, deadline

    def of(self, weights: np.ndarray, error: Decimal, accuracy: int) -> Estimate:
        found = self._shared(weights, (), self._observation.shared, accuracy)
        if found.is_zero:
            return found
        stages = self._observation.all_stages
        gain = math.prod(1 + math.prod(map(number, x.arguments)) for x in stages if x.kind in _UNBOUNDED)
        for order, point, length in zip(self._orders, self._points, weights.shape, strict=True):
            largest = Decimal(2 * length) * gain
            error *= min(largest, 1 / number(1 - abs(point)) if abs(point) < 1 else largest) ** order
        return rounded(found.value, found.error + error)

    def _shared(self, weights: np.ndarray, passed: Stages, coming: Stages, accuracy: int) -> Estimate:
        """`passed` are the shared stages so far, once their draws for the cell are fixed."""
        if not coming or self._observation.is_single:
            return self._apart(weights, passed + coming, accuracy)
        stage, rest = coming[0], coming[1:]
        if stage.kind == "zero_inflated":
            empty = np.full((1,) * weights.ndim, weights.sum(), object)
            dropped, kept = self._shared(empty, (), rest, accuracy), self._shared(weights, passed, rest, accuracy)
            return dropped * number(stage.arguments[0]) + kept * number(1 - stage.arguments[0])
        if stage.kind not in ("beta_binomial", "gamma_poisson"):
            return self._shared(weights, (*passed, stage), rest, accuracy)
        distribution, kind = stage.kind.split("_")

        def given(drawn: sp.Expr, _: int) -> Estimate:
            return self._shared(weights, (*passed, Stage(stage.name, kind, (drawn,))), rest, accuracy)

        return given(sp.S.Zero, 0) if 0 in stage.arguments else expected(distribution, stage.arguments, given, accuracy)

    def _apart(self, weights: np.ndarray, shared: Stages, accuracy: int) -> Estimate:
        """A stage with no largest count is cut at two places, unless it is the last."""
        stages = [shared + channel.stages for channel in self._observation.channels]
        is_cut = any(
            x.kind in _UNBOUNDED
            for each in stages
            for x in each[: None if each and each[-1].kind == "beta_binomial" else -1]
        )
        values = []
        for stretch in (1, 2)[: 1 + is_cut]:
            left = weights
            for each, order, point in reversed(list(zip(stages, self._orders, self._points, strict=True))):
                measurement, extent = Measurement(each, self._deadline), stretch * (order + 2 * accuracy)
                rows = (measurement.before_last_stage(list(row), extent) for row in left.reshape(-1, left.shape[-1]))
                left = np.array([measurement.coefficient(row, order, point) for row in rows]).reshape(left.shape[:-1])
            values.append(left.item())
        if not any(values) and min(self._points) >= 0:
            return NOTHING
        return rounded(
            values[-1], abs(values[-1] - values[0]) + (rounded(ONE).error if min(self._points) < 0 else ZERO)
        )


def gains(stages: Stages) -> list[tuple[Decimal, Decimal, Decimal]]:
    """Given its draw g for the cell, a stage's mean is g times the count plus b. For each: E[g], Var[g] and b."""
    found = []
    for stage in stages:
        first, last = stage.arguments[0], stage.arguments[-1]
        match stage.kind:
            case "zero_inflated":
                gain = (1 - first, first * (1 - first), 0)
            case "binomial" | "poisson":
                gain = (first, 0, 0)
            case "beta_binomial":
                gain = (first / (first + last), first * last / (first + last) ** 2 / (first + last + 1), 0)
            case "gamma_poisson":
                gain = (first * last, first * last**2, 0)
            case "background":
                gain = (1, 0, first)
            case _:
                raise Undecided(f"the reference has no version of the stage '{stage.name}'")
        found.append((number(sp.S(gain[0])), number(sp.S(gain[1])), number(sp.S(gain[2]))))
    return found


def measured_covariance(covariance: Estimate, means: list[Estimate], shared: Stages, own: Stages) -> Estimate:
    """Of two different counts. Both pass the shared stages, and `own` are all those that only one of them passes."""
    for mean, variance, added in gains(shared):
        covariance = covariance * (variance + mean * mean) + means[0] * means[1] * variance
        means = [each * mean + Estimate(added) for each in means]
    return covariance * math.prod((mean for mean, _, _ in gains(own)), start=ONE)
