"""A law as a distribution of PyTorch."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.distributions import Distribution, constraints

from derive.adapters.adapted import AdaptedLaw, BoundCall
from derive.errors import InputError


def _array(tensor: Tensor) -> np.ndarray:
    is_narrow = tensor.is_floating_point() and tensor.dtype.itemsize < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


def _float_type(tensors: Sequence[Tensor]) -> torch.dtype:
    """A plain number is kept as a float64 so that it loses no digit, and does not decide the type."""
    types = {tensor.dtype for tensor in tensors if tensor.is_floating_point() and not hasattr(tensor, "was_number")}
    return max(types, key=lambda dtype: dtype.itemsize, default=torch.get_default_dtype())


class _Score(torch.autograd.Function):
    """It ties a score to the parameters, for autograd would take it for a constant, with the derivative 0."""

    @staticmethod
    def forward(_context: FunctionCtx, score: Tensor, *_parameters: Tensor) -> Tensor:
        return score.clone()

    @staticmethod
    def backward(_context: FunctionCtx, _gradient: Tensor) -> None:
        raise InputError("a law has gradients of first order only")


class _LogProbability(torch.autograd.Function):
    @staticmethod
    def forward(context: FunctionCtx, call: BoundCall, dtype: torch.dtype, value: Tensor, *tensors: Tensor) -> Tensor:
        counts, arrays = call.by_channel(_array(value)), list(map(_array, tensors))
        found = call.value_and_score(counts, arrays, np.float64 if dtype == torch.float64 else np.float32)
        logp, *scores = (torch.as_tensor(row, dtype=dtype, device=value.device) for row in found)
        context.save_for_backward(*scores)
        context.parameters = tensors
        return logp

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        needed, scores = context.needs_input_grad[3:], context.saved_tensors
        if torch.is_grad_enabled():  # the gradient may be differentiated in turn
            scores = [_Score.apply(score, *context.parameters) for score in scores]
        # Autograd itself sums each over the axes along which its parameter was broadcast.
        return None, None, None, *(gradient * scores[at] if is_needed else None for at, is_needed in enumerate(needed))


class _Law(Distribution):
    _adapted: AdaptedLaw
    arg_constraints: dict[str, constraints.Constraint] = {}  # the module checks its parameters

    def __init__(self, *, validate_args: bool | None = None, **keywords: Tensor | float | Mapping[str, Tensor]) -> None:
        self._call, given = self._adapted.bound(keywords)
        self._tensors = list(map(_tensor, given))
        self._dtype = _float_type(self._tensors)
        self._device = next((x.device for x in self._tensors if not hasattr(x, "was_number")), torch.device("cpu"))
        batch_shape = torch.Size(np.broadcast_shapes(*(tensor.shape for tensor in self._tensors)))
        event_shape = torch.Size([len(self._adapted.law.channels)] if self._adapted.is_joint else [])
        # A count outside the support has probability 0, so checking every count is for those who ask.
        super().__init__(batch_shape, event_shape, bool(validate_args))

    def __getattr__(self, name: str) -> Tensor:
        slots = self.__dict__["_call"].slots if "_call" in self.__dict__ else ()
        if (name, None) not in slots:
            raise AttributeError(name)
        return self._tensors[slots.index((name, None))]

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(constraints.nonnegative_integer, len(self.event_shape))

    def expand(self, batch_shape: Sequence[int], _instance: Distribution | None = None) -> Distribution:
        keywords = self._call.keywords([tensor.expand(batch_shape) for tensor in self._tensors])
        expanded = type(self)(validate_args=self._validate_args, **keywords)
        expanded._dtype, expanded._device = self._dtype, self._device
        return expanded

    def log_prob(self, value: Tensor) -> Tensor:
        value = torch.as_tensor(value, device=None if isinstance(value, Tensor) else self._device)
        if self._validate_args:
            self._validate_sample(value)
        needed = [at for at, tensor in enumerate(self._tensors) if tensor.requires_grad and torch.is_grad_enabled()]
        if not needed:
            logp = self._call.logpmf(self._call.by_channel(_array(value)), list(map(_array, self._tensors)))
            return torch.as_tensor(logp, dtype=self._dtype, device=value.device)
        if needed[-1] >= len(self._adapted.law.parameters):
            raise self._call.no_gradient(needed[-1])
        return _LogProbability.apply(self._call, self._dtype, value, *self._tensors)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        seed = torch.randint(2**62, (2,)).tolist()  # so that torch.manual_seed holds
        drawn = self._call.draws(list(map(_array, self._tensors)), (*sample_shape, *self.batch_shape), seed)
        return torch.as_tensor(drawn, dtype=self._dtype, device=self._device)

    def _moment(self, function: str) -> Tensor:
        """It carries no gradient."""
        compute = self._adapted.law.quantity(function)
        assert compute
        found = compute(**self._call.keywords(list(map(_array, self._tensors))))
        found = np.stack(list(found), axis=-1) if self._adapted.is_joint else found
        return torch.as_tensor(found, dtype=self._dtype, device=self._device)

    @property
    def mean(self) -> Tensor:
        return self._moment("mean")

    @property
    def variance(self) -> Tensor:
        return self._moment("var")


def _tensor(given: object) -> Tensor:
    if isinstance(given, int | float):
        number = torch.tensor(given, dtype=torch.float64)
        number.was_number = True
        return number
    return torch.as_tensor(given)


def distribution_class(adapted: AdaptedLaw) -> type[Distribution]:
    return type("Law", (_Law,), {"_adapted": adapted})
