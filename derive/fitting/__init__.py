"""Estimating a model's parameters for every gene of a count matrix, and comparing them between groups of cells."""

from derive.fitting.comparing import Comparison, compare
from derive.fitting.driver import fit
from derive.fitting.estimators import compare_estimators, tail_limit
from derive.fitting.results import Fits

__all__ = ["Comparison", "Fits", "compare", "compare_estimators", "fit", "tail_limit"]
