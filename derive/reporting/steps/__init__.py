"""The steps of a derivation. Each is a function from a sheet to blocks, and raises NotDerived if it has no result."""

from collections.abc import Callable

from derive.errors import NoStationaryLaw, Unsupported
from derive.reporting.document import Block, say, sentence
from derive.reporting.sheet import Sheet
from derive.reporting.steps import correlations, equations, laws, linear_noise, moments, reductions, scheme

# Each step's heading and function, in the order of a derivation.
STEPS: dict[str, tuple[str, Callable[[Sheet], list[Block]]]] = {
    "model": ("Model", scheme.reactions),
    "reduction": ("Reduction", reductions.reduction),
    "master": ("Master equation", equations.master_equation),
    "system": ("Generating functions", equations.generating_functions),
    "noise": ("Linear-noise approximation", linear_noise.equations),
    "law": ("Stationary law", laws.law),
    "states": ("The law in each state", laws.by_state),
    "moments": ("Moments", moments.moments),
    "correlations": ("Correlations", correlations.correlations),
    "definitions": ("Defined quantities", moments.definitions),
    "measurement": ("What the measurement does", moments.measurement),
    "error": ("Error of the reduction", reductions.error),
    "noise_error": ("Error of the linear-noise approximation", linear_noise.error),
}
_IN_TIME = {"law": "The law in time", "moments": "Moments in time"}


def heading(key: str, sheet: Sheet) -> str:
    return STEPS[key][0] if sheet.time is None else _IN_TIME.get(key, STEPS[key][0])


def step(key: str, sheet: Sheet) -> list[Block]:
    """Nothing, where the step does not apply to the model; the cause, where it has no result."""
    try:
        return [*STEPS[key][1](sheet), *sheet.where()]
    except NoStationaryLaw:
        raise
    except Unsupported as error:
        return [say("{}", sentence(str(error)))]
