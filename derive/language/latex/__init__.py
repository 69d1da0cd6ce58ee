"""Formulas in LaTeX, read into the syntax trees of the plain grammar."""
