"""The cells that are fitted together, and what every gene shares of them."""

import numpy as np
from scipy import sparse

from derive.fitting import joint_histograms
from derive.fitting.design import Design
from derive.fitting.goodness import stratify
from derive.fitting.histograms import (
    NODES,
    GeneValues,
    Histograms,
    InterpolationRule,
    interpolation_rule,
    tabulate,
    with_zeros_apart,
)


class Cells:
    def __init__(
        self, positions: np.ndarray, captures: np.ndarray, design: Design, times: np.ndarray | None = None
    ) -> None:
        """Of the cells at these positions, those that have a capture above 0 and, in a timed design, a time."""
        self._arguments = positions, captures, design, times
        self.positions = positions[captures[positions] > 0]
        self.moments = np.zeros(len(self.positions), np.int64)  # each cell's place in `design.times`
        if times is not None:
            self.positions = self.positions[~np.isnan(times[self.positions])]
            distinct, self.moments = np.unique(times[self.positions], return_inverse=True)
            design = design._replace(times=tuple(distinct.tolist()) or design.times[-1:])
        self.design, self.captures = design, captures[self.positions]
        self.nodes = NODES if design.is_plain else (4, *NODES)  # a joint law costs more at each
        self.strata = stratify(self.captures)
        self._columns = np.add.outer(len(captures) * np.arange(len(design.efficiencies)), self.positions).ravel()
        self._rules: dict[int, InterpolationRule] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Cells, self._arguments  # the rules are larger to send than to compute

    def rule(self, step: int) -> InterpolationRule:
        """With `nodes[step]` nodes."""
        if step not in self._rules:
            self._rules[step] = interpolation_rule(self.captures, self.nodes[step])
        return self._rules[step]

    def take(self, values: GeneValues) -> GeneValues:
        """These cells' columns, in the form that `tabulate` needs."""
        own = values if len(self._columns) == values.shape[1] else values[:, self._columns]
        is_simple = self.design.is_plain and len(self.rule(0).captures) <= 1
        return own if is_simple else sparse.csr_array(own, dtype=float)

    def tabulate(self, values: GeneValues, step: int) -> Histograms:
        if self.design.is_plain:
            return tabulate(values, self.rule(step))
        return joint_histograms.tabulate(sparse.csr_array(values), self.rule(step), self.design, self.moments)

    def with_zeros_apart(self, histograms: Histograms, values: sparse.csr_array) -> Histograms:
        if self.design.is_plain:
            return with_zeros_apart(histograms, values, self.captures)
        return joint_histograms.with_zeros_apart(histograms, values, self.captures, self.design, self.moments)
