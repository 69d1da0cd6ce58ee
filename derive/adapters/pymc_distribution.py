"""A law as a distribution of PyMC."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorLike, TensorVariable

from derive.adapters.adapted import AdaptedLaw, BoundCall

_PYMCS_OWN = ("observed", "dims", "shape", "size", "initval", "total_size", "transform")


class _LogProbability(Op):
    """Its outputs are the log-probabilities and the score by each parameter, so a gradient costs no second call."""

    def __init__(self, call: BoundCall) -> None:
        self.call = call

    def make_node(self, value: TensorLike, *arrays: TensorLike) -> Apply:
        inputs = [pt.as_tensor_variable(each) for each in (value, *arrays)]
        counts = inputs[0][..., 0] if len(self.call.law.channels) > 1 else inputs[0]
        result = pt.TensorType("float64", pt.add(counts, *inputs[1:]).type.shape)
        return Apply(self, inputs, [result() for _ in range(1 + len(self.call.law.parameters))])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[np.ndarray]]) -> None:
        counts, arrays = self.call.by_channel(inputs[0]), inputs[1:]
        try:
            found = self.call.value_and_score(counts, arrays, float)
        except ValueError:  # a sampler's proposal outside the law's range, which it rejects as it does for PyMC's own
            found = np.zeros((len(outputs), *np.broadcast_shapes(*map(np.shape, (*counts, *arrays)))))
            found[0] = -np.inf
        for output, row in zip(outputs, found, strict=True):
            output[0] = np.asarray(row)

    def L_op(
        self, inputs: Sequence[TensorVariable], outputs: Sequence[TensorVariable], gradients: Sequence[TensorVariable]
    ) -> list[TensorVariable]:
        results = [grad_not_implemented(self, at, each) for at, each in enumerate(inputs)]
        if all(isinstance(gradient.type, DisconnectedType) for gradient in gradients[1:]):
            for at, score in enumerate(outputs[1:], 1):
                results[at] = _summed_like(gradients[0] * score, inputs[at])
        return results


def _summed_like(gradient: TensorVariable, parameter: TensorVariable) -> TensorVariable:
    """Over the axes along which the parameter was broadcast."""
    gradient = gradient.sum(axis=tuple(range(gradient.ndim - parameter.ndim)))
    axes = tuple(axis for axis, length in enumerate(parameter.type.shape) if length == 1)
    return gradient.sum(axis=axes, keepdims=True)


class PymcDistribution:
    def __init__(self, adapted: AdaptedLaw) -> None:
        self._adapted = adapted

    def __call__(self, name: str, **keywords: TensorLike) -> TensorVariable:
        """A variable of the current model. It takes `observed`, `shape` and `dims` too."""
        arrays, options = self._arguments(keywords)
        return pm.CustomDist(name, *arrays, **options)

    def dist(self, **keywords: TensorLike) -> TensorVariable:
        arrays, options = self._arguments(keywords)
        return pm.CustomDist.dist(*arrays, **options)

    def _arguments(self, keywords: dict[str, TensorLike]) -> tuple[list[TensorLike], dict[str, object]]:
        own = {
            key: keywords.pop(key) for key in _PYMCS_OWN if key in keywords and key not in self._adapted.law.parameters
        }
        call, arrays = self._adapted.bound(keywords)
        operation, channels = _LogProbability(call), len(call.law.channels)

        def random(*values: np.ndarray, rng: np.random.Generator, size: Sequence[int] | None) -> np.ndarray:
            return call.draws(values, size, rng)

        def logp(value: TensorVariable, *values: TensorVariable) -> TensorVariable:
            return operation(value, *values, return_list=True)[0]

        signature = f"{','.join(['()'] * len(arrays))}->({channels if channels > 1 else ''})"
        arrays = [pt.as_tensor_variable(array).astype("float64") for array in arrays]
        return arrays, {"logp": logp, "random": random, "signature": signature, "dtype": "int64", **own}
