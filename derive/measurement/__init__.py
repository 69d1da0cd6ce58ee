"""From the true count to the data."""

from derive.measurement.effects import variance_parts

__all__ = ["variance_parts"]
