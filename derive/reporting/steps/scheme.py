"""The reactions, and which microstates they reach."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import sympy as sp

from derive.errors import Unsupported
from derive.language.latex.symbols import upright
from derive.language.syntax import Node, call, name
from derive.model.records import ONLY_STATE, Jump, Model
from derive.model.support import closed_class
from derive.model.writing import Participant, participants
from derive.model.writing import reactions as merged_reactions
from derive.reporting.document import Block, Code, Math, Table, Text, listed, say, table, text
from derive.reporting.mathematics.trees import equal
from derive.reporting.sheet import Sheet


def reactions(sheet: Sheet) -> list[Block]:
    """Of the model before any reduction."""
    derivation, model = sheet.derivation, sheet.derivation.full
    blocks: list[Block] = [reaction_table(sheet, model)] if model.jumps else []
    if derivation.values:
        blocks.append(say("The values given are {}.", given_values(sheet, derivation.values)))
    blocks += instant_states(model)
    with suppress(Unsupported):  # only the reduced model need have a law
        blocks += closed_class_remarks(sheet, model)
    return [*blocks, *_observation(sheet, model)]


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
    columns = 3 if any(row[2] for row in rows) else 2
    return table(("Reaction", "Propensity", "Only if")[:columns], (row[:columns] for row in rows))


def _reaction(sheet: Sheet, model: Model, jump: Jump) -> Math:
    def typeset(part: Participant) -> Math:
        if part.name in model.states:
            return Math(part.name, upright(part.name))
        amount = Node("number", str(part.number))
        if part.batch_mean is not None:
            amount = call("geometric", sheet.node(part.batch_mean, as_given=True))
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
    if len(model.species) != 1:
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


def _observation(sheet: Sheet, model: Model) -> list[Block]:
    blocks: list[Block] = []
    if model.observation.is_single and model.species:
        observed = dict(zip(model.states, model.observation.counted, strict=True))
        seen = [state for state in model.timed if observed[state] != 0]
        count = sheet.math(observed[seen[0]])
        if len(seen) < len(model.timed):
            blocks.append(say("The observed count is {} in {}, and 0 otherwise.", count, named_states(seen)))
        elif len(model.species) > 1:
            blocks.append(say("The observed count is {}.", count))
    if model.measurement:
        stages = [
            (stage.name, sheet.math(call(stage.kind, *(sheet.node(part, as_given=True) for part in stage.arguments))))
            for stage in model.measurement
        ]
        blocks.append(say("The count passes through these stages, in order, on its way to the data."))
        blocks.append(table(("Stage", "Law"), stages))
    return blocks
