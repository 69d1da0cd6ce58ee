"""From molecules in the cell to reads, and back: the measurement model of Qiu et al., Nat. Methods 14 (2017)."""

from derive.sequencing.accuracy import Accuracy, census_accuracy
from derive.sequencing.capture import CaptureEstimate, estimate_capture
from derive.sequencing.conversion import Census, census
from derive.sequencing.experiment import Experiment, simulate_experiment
from derive.sequencing.ladder import Ladder, read_ladder, twofold_ladder

__all__ = [
    "Accuracy",
    "CaptureEstimate",
    "Census",
    "Experiment",
    "Ladder",
    "census",
    "census_accuracy",
    "estimate_capture",
    "read_ladder",
    "simulate_experiment",
    "twofold_ladder",
]
