"""Estimating a model's parameters for every gene of a count matrix."""

from derive.fitting.driver import fit
from derive.fitting.estimators import compare_estimators, tail_limit
from derive.fitting.results import Fits

__all__ = ["Fits", "compare_estimators", "fit", "tail_limit"]
