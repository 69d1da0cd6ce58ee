"""The reactions, and which microstates they reach."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import sympy as sp

from derive.errors import Unsupported
from derive.language.latex.symbols import symbol, upright
from derive.language.syntax import Node, call, name
from derive.measurement.observation import Channel, Stage
from derive.model.records import ONLY_STATE, Before, Delay, Jump, Model
from derive.model.support import closed_class
from derive.model.writing import Participant, participants
from derive.model.writing import reactions as merged_reactions
from derive.reporting.document import Block, Code, Math, Table, Text, joined, listed, say, table, text
from derive.reporting.mathematics.trees import equal
from derive.reporting.sheet import Sheet


def reactions(sheet: Sheet) -> list[Block]:
    """Of the model before any reduction."""
    derivation, model = sheet.derivation, sheet.derivation.full
    blocks: list[Block] = [reaction_table(sheet, model)] if model.jumps or model.delays else []
    if derivation.values:
        blocks.append(say("The values given are {}.", given_values(sheet, derivation.values)))
    blocks += [*instant_states(model), *_features(sheet, model), *_start(sheet, model)]
    with suppress(Unsupported):  # only the reduced model need have a law
        blocks += closed_class_remarks(sheet, model)
    return [*blocks, *_observation(sheet, model)]


def _features(sheet: Sheet, model: Model) -> list[Block]:
    sentences = []
    if model.time is not None:
        sentences.append(text("{} is the time.", sheet.math(model.time)))
    if model.delays:
        sentences.append(text("{} is a fixed delay, which each molecule waits exactly.", Code("after")))
    if any(jump.kept for jump in model.jumps):
        sentences.append(text("{} keeps each molecule with that chance: a division, along one lineage.", Code("keep")))
    if model.copies > 1:
        shared = "They share the species, and each has the reactions that name a state or make molecules from nothing."
        sentences.append(text(f"There are {model.copies} copies of the gene. {shared}"))
    for each in model.extrinsic:
        law = sheet.math(_call(sheet, each.distribution, each.arguments))
        law = Math(law.text, law.latex.replace(r"\gamma", r"\mathrm{gamma}", law.latex.startswith(r"\gamma")))
        sentences.append(text("{} is drawn once for each cell, from {}.", sheet.math(each.symbol), law))
    return [joined(sentences)] if sentences else []


def _call(sheet: Sheet, function: str, arguments: Sequence[sp.Expr]) -> Node:
    return call(function, *(sheet.node(part, as_given=True) for part in arguments))


def _start(sheet: Sheet, model: Model) -> list[Block]:
    """The default start matters only in time."""
    start = model.initial
    if model.start is None and sheet.time is None:
        return []
    if isinstance(start, Before):
        return [say("Until time 0 the process is stationary, with {}.", given_values(sheet, dict(start.values)))]
    weights = {state: weight for state, weight in zip(model.states, start.weights, strict=True) if weight != 0}
    parts = [given_values(sheet, dict(zip(model.species, start.counts, strict=True)))] if model.species else []
    if len(weights) > 1:
        chances = (text("{} with probability {}", named_states([x]), sheet.math(p)) for x, p in weights.items())
        parts.append(text("the gene is in {}", listed(chances, " or ")))
    elif ONLY_STATE not in weights:
        parts.append(text("the gene is in {}", named_states(list(weights))))
    return [say("At time 0, {}.", listed(parts, ", and "))] if parts else []


def given_values(sheet: Sheet, values: dict[sp.Symbol, sp.Expr]) -> Text:
    def written(value: sp.Expr) -> Node:
        if value.is_Rational and 0 < value < 10**9 and 10**6 % value.q == 0:
            return Node("number", str(Decimal(value.p) / value.q))
        return sheet.node(value, as_given=True)

    return listed(sheet.math(equal(name(key.name), written(value))) for key, value in values.items())


def reaction_table(sheet: Sheet, model: Model) -> Table:
    rows = []
    for jump in merged_reactions(model):
        arrow, propensity = _reaction(sheet, model, jump), sheet.math(jump.propensity, as_given=True)
        rows.append((arrow, propensity, "" if jump.guard is sp.true else sheet.math(jump.guard, as_given=True)))
    for delay in model.delays:
        rows.append((_reaction(sheet, model, delay), sheet.math(_call(sheet, "after", [delay.time])), ""))
    columns = 3 if any(row[2] for row in rows) else 2
    return table(("Reaction", "Propensity", "Only if")[:columns], (row[:columns] for row in rows))


def _reaction(sheet: Sheet, model: Model, jump: Jump | Delay) -> Math:
    def typeset(part: Participant) -> Math:
        if part.name in model.states:
            return Math(part.name, upright(part.name) if part.name[1:] else symbol(part.name))  # as in P_A
        amount = Node("number", str(part.number))
        if part.batch_mean is not None:
            amount = call("geometric", sheet.node(part.batch_mean, as_given=True))
        if part.kept is not None:
            amount = _call(sheet, "keep", [part.kept])
        return Math.join(" ", r" \, ", [sheet.math(node) for node in (amount, name(part.name)) if node.text != "1"])

    sides = (list(map(typeset, side)) or [Math("0", r"\emptyset")] for side in participants(model, jump))
    return Math.join(" -> ", r" \to ", [Math.join(" + ", " + ", side) for side in sides])


def named_states(states: Sequence[str]) -> Text:
    return text("the state {}" if len(states) == 1 else "the states {}", listed(map(Code, states)))


def instant_states(model: Model) -> list[Block]:
    remarks: list[Block] = []
    if model.instant:
        template = "No time is spent in {}: the rates out of an instant state are branching weights."
        remarks.append(say(template, named_states(model.instant)))
    if any(jump.bursts for jump in model.jumps):
        remarks.append(say("A geometric batch takes the values 0, 1, 2, ..., and its argument is its mean."))
    return remarks


def closed_class_remarks(sheet: Sheet, model: Model) -> list[Block]:
    if len(model.species) != 1 or model.features or sheet.time is not None:
        return []
    support, (count,) = closed_class(model), model.species
    limits = []
    for state in model.timed:
        holds = support.holds(state, count)
        if holds is sp.false:
            limits.append(text("{} has probability 0", named_states([state])))
        elif holds is not sp.true:
            subject = text("{} occurs only with ", named_states([state])) if state != ONLY_STATE else ()
            limits.append((*subject, sheet.math(holds, as_given=True)))
    return [say("In the stationary state, {}.", listed(limits))] if limits else []


def _counted(sheet: Sheet, model: Model, channel: Channel) -> Text:
    observed = dict(zip(model.states, channel.counted, strict=True))
    seen = [state for state in model.timed if observed[state] != 0]
    count = sheet.math(observed[seen[0]] if seen else sp.S.Zero)
    return (
        text("{} in {}, and 0 otherwise", count, named_states(seen)) if 0 < len(seen) < len(model.timed) else (count,)
    )


def _observation(sheet: Sheet, model: Model) -> list[Block]:
    observation, blocks = model.observation, list[Block]()
    counted = [_counted(sheet, model, channel) for channel in observation.channels] if model.species else []
    if len(counted) > 1:
        for at, channel in enumerate(observation.channels):
            if channel.name.isidentifier() and channel.name not in map(str, model.species):
                counted[at] = text("{} ({})", Code(channel.name), counted[at])
        blocks.append(say("The observed counts are {}, in this order.", listed(counted)))
    elif counted and (len(model.species) > 1 or len(counted[0]) > 1):
        blocks.append(say("The observed count is {}.", counted[0]))

    def row(stage: Stage) -> tuple[str, Math]:
        return stage.name, sheet.math(_call(sheet, stage.kind, stage.arguments))

    if model.measurement:
        blocks.append(say("The count passes through these stages, in order, on its way to the data."))
        blocks.append(table(("Stage", "Law"), map(row, model.measurement)))
    elif observation.all_stages:
        rows = [(*row(stage), "all, with one draw for the cell") for stage in observation.shared]
        rows += [(*row(stage), channel.name) for channel in observation.channels for stage in channel.stages]
        blocks.append(say("The counts pass through these stages, in order, on their way to the data."))
        blocks.append(table(("Stage", "Law", "Channel"), rows))
    return blocks
