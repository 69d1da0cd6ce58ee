"""The cells that are fitted together, and what every gene shares of them."""

import threading

import numpy as np

from derive.fitting.goodness import stratify
from derive.fitting.histograms import NODES, GeneValues, InterpolationRule, interpolation_rule


class Cells:
    def __init__(self, positions: np.ndarray, captures: np.ndarray) -> None:
        """Of the cells at these positions, those whose capture is above 0."""
        self.positions = positions[captures[positions] > 0]
        self.captures = captures[self.positions]
        self.strata = stratify(self.captures)
        self._rules: dict[int, InterpolationRule] = {}
        self._lock = threading.Lock()

    def rule(self, step: int) -> InterpolationRule:
        """With NODES[step] nodes."""
        with self._lock:
            if step not in self._rules:
                self._rules[step] = interpolation_rule(self.captures, NODES[step])
            return self._rules[step]

    def take(self, values: GeneValues) -> GeneValues:
        """These cells' columns of genes x cells."""
        return values if len(self.positions) == values.shape[1] else values[:, self.positions]
