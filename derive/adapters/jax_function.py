"""A law's `logpmf` as a function that JAX can differentiate, compile and map."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from derive.adapters.adapted import AdaptedLaw, BoundCall
from derive.errors import InputError


def differentiable_logpmf(adapted: AdaptedLaw) -> Callable[..., Array]:
    def logpmf(*counts: ArrayLike, **keywords: ArrayLike) -> Array:
        """The module's `logpmf`, with a count for each channel and its keywords."""
        if len(counts) != len(adapted.law.channels):
            raise InputError(f"give a count for each channel: {', '.join(adapted.law.channels)}")
        call, given = adapted.bound(keywords)
        given = list(map(jnp.asarray, given))
        dtype = jnp.promote_types(jnp.result_type(float, *given), jnp.float32)
        arrays = [*map(jnp.asarray, counts), *(jnp.asarray(array, dtype) for array in given)]
        # With one rank for all, an axis that vmap puts in front lines up.
        rank = max(array.ndim for array in arrays)
        return _with_derivative(call, dtype)(*(jnp.expand_dims(x, range(rank - x.ndim)) for x in arrays))

    return logpmf


def _with_derivative(call: BoundCall, dtype: np.dtype) -> Callable[..., Array]:
    channels, parameters = len(call.law.channels), len(call.law.parameters)

    def on_host(compute: Callable[..., Sequence[np.ndarray]], results: int, arrays: Sequence[Array]) -> Sequence[Array]:
        def callback(*given: Array) -> list[np.ndarray]:
            plain = list(map(np.asarray, given))
            return [np.asarray(row, dtype) for row in compute(plain[:channels], plain[channels:])]

        result = jax.ShapeDtypeStruct(jnp.broadcast_shapes(*(array.shape for array in arrays)), dtype)
        return jax.pure_callback(callback, [result] * results, *arrays, vmap_method="expand_dims")

    @jax.custom_jvp
    def function(*arrays: Array) -> Array:
        return on_host(lambda *given: [call.logpmf(*given)], 1, arrays)[0]

    def derivative(arrays: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
        moving = {at: x for at, x in enumerate(tangents[channels:]) if not isinstance(x, SymbolicZero)}
        if max(moving, default=-1) >= parameters:
            raise call.no_gradient(max(moving))
        logp, *scores = on_host(
            lambda counts, given: list(call.value_and_score(counts, given, dtype)), 1 + parameters, arrays
        )
        return logp, sum((scores[at] * tangent for at, tangent in moving.items()), jnp.zeros_like(logp))

    function.defjvp(derivative, symbolic_zeros=True)
    return function
