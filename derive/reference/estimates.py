"""Numbers with an estimate of their absolute error, so that cancellation shows."""

from dataclasses import dataclass
from decimal import Decimal, getcontext

from derive.reference.limits import ONE, ZERO


@dataclass(frozen=True)
class Estimate:
    value: Decimal
    error: Decimal = ZERO

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.error + other.error)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.error + other.error)

    def __mul__(self, other: "Estimate | Decimal | int") -> "Estimate":
        other = other if isinstance(other, Estimate) else Estimate(Decimal(other))
        error = abs(self.value) * other.error + (abs(other.value) + other.error) * self.error
        return Estimate(self.value * other.value, error)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        if 2 * other.error >= abs(other.value):
            return Estimate(ZERO, ONE)
        ratio = self.value / other.value
        return Estimate(ratio, 2 * (self.error + abs(ratio) * other.error) / abs(other.value))

    def sqrt(self) -> "Estimate":
        root = max(self.value, ZERO).sqrt()
        return Estimate(root, self.error / root if root else self.error.sqrt())

    @property
    def is_zero(self) -> bool:
        return not self.value and not self.error


NOTHING = Estimate(ZERO)


def rounded(value: Decimal, error: Decimal = ZERO) -> Estimate:
    """For a value that was computed in the working precision, with little cancellation."""
    return Estimate(value, error + abs(value).scaleb(6 - getcontext().prec))
