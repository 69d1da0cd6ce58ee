"""The time until a condition first holds. The microstates in which it does are the network's `stops`."""

from dataclasses import replace

import numpy as np
import sympy as sp

from derive.language.quantities import Label, Passage
from derive.model.records import Model
from derive.reference.box import Graph, Growth, enclosing, graph_of, masked, sums
from derive.reference.box_law import BoxLaw
from derive.reference.estimates import NOTHING, Estimate, rounded
from derive.reference.evolving import Solver
from derive.reference.extent import openings, sampled_tops
from derive.reference.limits import ONE, Infinite, Undecided
from derive.reference.linear import Occupation
from derive.reference.network import Network
from derive.reference.schedule import Schedule
from derive.reference.stationary import inflow, with_margin


def stopped(schedule: Schedule, model: Model, passage: Passage) -> Schedule:
    """The condition is tested in timed states, and in an instant state only if it names that."""
    if model.delays:
        raise Undecided("the reference has no passage time that depends on a fixed delay; use the simulator")
    named = {label.name for label in passage.condition.atoms(Label)} & set(model.states)
    if named and model.copies > 1:
        raise Undecided("with several copies of the gene, the reference has no passage to a state of one")
    counts = {count.name: count for count in model.species}
    (phase,) = schedule.phases

    def with_stops(network: Network) -> Network:
        stops = []
        for state, (names, timed) in enumerate(zip(network.occupied, network.timed, strict=True)):
            is_tested = timed or (names[0] in named.intersection(model.instant) and state < len(model.states))
            stops.append(passage.target(names[0], counts) if is_tested else sp.false)
        return replace(network, stops=tuple(stops))

    return replace(
        schedule, phases=(replace(phase, network=with_stops(phase.network)),), last=with_stops(schedule.last)
    )


def survival(law: BoxLaw) -> Estimate:
    for past_guards in (False, True):
        solved = law.solved(past_guards=past_guards)
        if (waiting := solved.weights[~solved.graph.stopped]).any():
            return rounded(waiting.sum(), solved.error)
    return NOTHING


def density(law: BoxLaw) -> Estimate:
    for past_guards in (False, True):
        graph, weights, error = law.flows(past_guards)
        if (arriving := inflow(graph, weights)[graph.stopped]).any():
            return rounded(arriving.sum(), error)
    return NOTHING


def _is_barred(whole: Graph, graph: Graph, marked: np.ndarray) -> bool:
    """Whether from some marked node no path at all leads to the target, however far out it goes.

    That shows in the states that can follow, and in the species that can never rise or never fall.
    """
    nodes = np.flatnonzero(marked)
    kinds = np.c_[graph.states, np.minimum(graph.counts, 2)][nodes]
    # Of each kind the first and the last, which may have jumped over the target.
    for node in {x for way in (1, -1) for x in nodes[::way][np.unique(kinds[::way], axis=0, return_index=True)[1]]}:
        states, counts = {graph.states[node]}, graph.counts[node]
        rises, falls, before = np.zeros(len(counts), bool), np.zeros(len(counts), bool), None
        while before != (before := (len(states), rises.sum(), falls.sum())):
            fixed = {graph.network.species[at]: int(counts[at]) for at in np.flatnonzero(~(rises | falls))}
            for reaction in graph.network.reactions:
                can_fire = reaction.source in states and (rises | (counts >= reaction.consumed)).all()
                if can_fire and reaction.rate.xreplace(fixed) != 0:
                    states.add(reaction.target)
                    rises |= np.array(reaction.change) > 0
                    falls |= np.array(reaction.change) < 0
                    falls[[reaction.kept[0]] if reaction.kept else []] = True
        within = (rises | (whole.counts <= counts)) & (falls | (whole.counts >= counts))
        if not (whole.stopped & np.isin(whole.states, list(states)) & within.all(axis=1)).any():
            return True
    return False


def moments(solver: Solver, accuracy: int, deadline: float | None) -> tuple[Estimate, Estimate]:
    """The mean of the time and of its square. It raises Infinite if the target may never be reached."""
    network, clock = solver.schedule.phases[0].network, solver.schedule.clock
    if clock and any(reaction.rate.has(clock) for reaction in network.reactions):
        raise Undecided("the reference has no moments of a passage time where rates depend on time")
    start, doubt = solver.initial(accuracy)
    corner = tuple(np.array([counts for _, counts in start]).max(axis=0).tolist())
    near = with_margin(network, openings(network), enclosing(network, *(counts for _, counts in start)))
    growth, is_bounded = Growth(near), False
    while True:
        whole = graph_of(network, growth.tops, deadline)
        graph = whole.within(whole.reached(whole.nodes(start))).checked()
        hopeful, leaks = graph.reached(np.flatnonzero(graph.stopped), backward=True), graph.targets < 0
        if not (hopeful | graph.reached(graph.sources[leaks], backward=True)).all() or set(network.stops) == {sp.false}:
            raise Infinite("the target may never be reached")
        close = (np.c_[graph.counts, graph.counts.sum(axis=1)] <= near).all(axis=1)
        if (close & ~hopeful).any():
            if not whole.stopped.any() and min(np.subtract(growth.tops, near) - near) >= 0:
                raise Undecided("the reference finds no counts at which the condition holds")
            if whole.stopped.any() and _is_barred(whole, graph, close & ~hopeful):
                raise Infinite("the target may never be reached")
            faces = -1 - graph.targets[leaks & ~hopeful[graph.sources]] if whole.stopped.any() else range(len(near))
            growth.cover([top * (1 + (face in faces)) for face, top in enumerate(growth.tops)])
            growth.cover([*growth.tops[:-1], max(growth.tops)])
            continue
        if leaks.any() and not is_bounded:
            growth.cover(with_margin(network, sampled_tops(network, corner, deadline)))
            is_bounded = True
            if growth.tops != graph.tops:
                continue
        waiting = hopeful & ~graph.stopped
        system, weights = Occupation(graph, waiting, deadline), graph.vector(start)
        times = system.solve(weights, accuracy + 3)
        astray = ~hopeful & inflow(graph, times).astype(bool)
        nearest = (np.c_[graph.counts, graph.counts.sum(axis=1)] / np.maximum(graph.tops, 1))[astray].argmax(axis=1)
        if growth.suffices(
            abs(graph.by_face(times) + sums(nearest, inflow(graph, times)[astray], len(graph.tops))), accuracy
        ):
            break
    if not (times := masked(times, graph.timed)).any():
        return NOTHING, NOTHING
    error = 4 * (doubt + ONE.scaleb(-accuracy)) * system.longest
    square = 2 * system.solve(times, accuracy + 3)[graph.timed].sum()
    return rounded(times.sum(), error), rounded(square, 4 * error * system.longest)
