"""Sums, derivatives and limits at an exact point. Each is shown to exist, and its ball holds its value."""
