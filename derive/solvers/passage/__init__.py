"""The time until a condition first holds."""
