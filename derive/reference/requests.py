"""What a quantity asks of a model: the channels and the species that it rests on."""

from dataclasses import dataclass

import sympy as sp

from derive.language import quantities as q
from derive.model.records import Model
from derive.reference.limits import Undecided
from derive.reference.network import influences

Orders = tuple[int, ...]  # of a derivative of G, for each channel
CORRELATIONS = (q.Autocovariance, q.Autocorrelation, q.Spectrum)


@dataclass(frozen=True)
class Request:
    accuracy: int  # the law's error should be about 10^-accuracy
    closed: bool  # whether to use moment equations, and not a box


def channel_of(model: Model, label: q.Label) -> int | None:
    """The channel that a label means; None for a species, which always means its true count."""
    names = [channel.name for channel in model.observation.channels]
    if label == q.WHOLE and len(names) != 1:
        raise Undecided("the model has several channels; name the species or the channel that is meant")
    if label.name in map(str, model.species):
        return None
    return 0 if label == q.WHOLE else names.index(label.name)


def true_count(model: Model, label: q.Label) -> sp.Expr:
    """As a polynomial in the labels of species and states."""
    if (index := channel_of(model, label)) is None:
        return label
    counted = [
        x.xreplace({n: q.Label(n.name) for n in model.species}) for x in model.observation.channels[index].counted
    ]
    if len(set(counted)) == 1:
        return counted[0]
    return sp.Add(*(q.Label(state) * total for state, total in zip(model.states, counted, strict=True)))


def needed_species(model: Model, quantity: q.Quantity) -> frozenset[int]:
    """Those whose joint law the quantity rests on."""
    labels = set(quantity.atoms(q.Label))
    if isinstance(quantity, q.Probability | q.Generating):
        wanted = sp.Tuple(*(total for channel in model.observation.channels for total in channel.counted))
        return influences(model, wanted.free_symbols)
    if isinstance(quantity, q.Moment | q.FactorialMoment):
        labels = true_count(model, q.WHOLE).atoms(q.Label)
    elif "species" in quantity.slots:
        labels = sp.Tuple(*(true_count(model, label) for label in quantity.labels)).atoms(q.Label)
    return influences(model, [count for count in model.species if q.Label(count.name) in labels])
