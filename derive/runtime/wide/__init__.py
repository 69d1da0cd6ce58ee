"""Floats with a separate exponent, for formulas whose intermediates overflow or underflow."""
