"""Whether a model whose molecules act alone has a stationary law."""

import sympy as sp

from derive.algebra.field import positive, tidy
from derive.algebra.graphs import closed_classes, reached
from derive.errors import NoStationaryLaw
from derive.model.records import Model
from derive.solvers.characteristics.network import Network, edges_of, network_of, species_blocks


def linear_existence(model: Model) -> sp.Basic | None:
    """That what each molecule leads to dies out, or is kept as the start gave it. None where that is not decided."""
    network = network_of(model)
    classes = _promoter_classes(network)
    if len(classes) > 1 and model.start is None:
        raise NoStationaryLaw("the stationary law is not unique: some states have no path between them")
    blocks, edges = species_blocks([network.motion], model)
    sources = sp.Tuple(*(network.sources.extract(members, members) for members in classes))
    made = {index for index, shift in enumerate(network.survivors) if sources.has(shift)}
    fed, conditions = reached(made, edges), []
    fates = [_dies_out(model, network, block, classes) for block in blocks]
    for block, condition in zip(blocks, fates, strict=True):
        names = " + ".join(sorted(str(model.species[index]) for index in block))
        if condition is not sp.false:
            conditions.append(condition)
        elif fed & set(block) and len(classes) == 1:
            raise NoStationaryLaw(f"no stationary law: {names} is made at least as fast as it is removed")
        elif not _is_conserved(network, block) or fed & set(block) or reached(block, edges) - set(block):
            conditions.append(None)
        elif model.start is None:
            raise NoStationaryLaw(f"no single stationary law: nothing holds {names} to a level")
    if any(any(jump.produced) or jump.bursts for jump in network.divisions) and sp.false in fates:
        return None
    return None if None in conditions else sp.And(*conditions)


def _promoter_classes(network: Network) -> list[list[int]]:
    states = network.states
    divisions = [(states.index(jump.source), states.index(jump.target)) for jump in network.divisions]
    return closed_classes(range(len(states)), edges_of(network.switching) + divisions)


def _own_motion(network: Network, block: list[int]) -> list[sp.Expr]:
    """Of the block's species, with no regard to any others that they lead to."""
    others = {shift: sp.S.Zero for index, shift in enumerate(network.survivors) if index not in block}
    return [network.motion[index].xreplace(others) for index in block]


def _is_conserved(network: Network, block: list[int]) -> bool:
    together = dict.fromkeys(network.survivors, sp.Dummy())
    return all(tidy(change.xreplace(together)) == 0 for change in _own_motion(network, block))


def _dies_out(model: Model, network: Network, block: list[int], classes: list[list[int]]) -> sp.Basic | None:
    """The condition that the molecules of a block, and their offspring in it, are gone in the end."""
    own, motion = [network.survivors[index] for index in block], sp.Matrix(_own_motion(network, block))
    delays = [delay for delay in model.delays if delay.species in block]
    returns = [sum(delay.produced[index] for index in block) for delay in delays]
    thinnings = [
        (network.states.index(jump.source), share)
        for jump in network.divisions
        for index, share in jump.kept
        if index in block
    ]
    if motion.jacobian(own).applyfunc(tidy).has(*own) or any(number > 1 for number in returns):
        if len(block) > 1 or delays or thinnings:
            return None
        return positive(-motion[0].diff(own[0]).xreplace({own[0]: sp.S.Zero}))
    if 0 in returns or not _is_conserved(network, block):
        return sp.true
    if not thinnings:
        return sp.false
    thinned = [[share < 1 for state, share in thinnings if state in members] for members in classes]
    return sp.And(*(sp.Or(*tests) for tests in thinned)) if any(thinned) == all(thinned) else None
