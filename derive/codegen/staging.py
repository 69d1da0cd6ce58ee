"""Measurement stages that no kernel takes in its stride: they are applied to its table, one after another."""

import itertools
from dataclasses import dataclass, replace

import sympy as sp

from derive.codegen.domain import CAPTURE, comparison
from derive.codegen.graph import BasicBlock
from derive.codegen.lowering import Lowering
from derive.codegen.routines import inputs, routine
from derive.measurement.observation import Stage
from derive.model.records import Model

# These commute, so any number of them is one thinning and one zero inflation.
_SIMPLE = ("binomial", "zero_inflated")


@dataclass(frozen=True)
class Staging:
    """The arguments of a `StagedLaw`."""

    kinds: list[str]
    code: str


def _merged(stages: tuple[Stage, ...]) -> list[Stage]:
    """Thinnings in a row are one, whose chance is NaN if any of theirs is none."""
    merged: list[Stage] = []
    for kind, group in itertools.groupby(stages, lambda stage: stage.kind):
        first, *others = group
        if kind == "binomial" and others:
            chances = [stage.arguments[0] for stage in (first, *others)]
            valid = sp.And(*(comparison(c, order, bound) for c in chances for order, bound in ((">=", 0), ("<=", 1))))
            chance = sp.Piecewise((sp.Mul(*chances), valid), (sp.nan, True), evaluate=valid is sp.true)
            first, others = replace(first, arguments=(chance,)), []
        merged += [first, *others]
    return merged


def split_stages(model: Model, name: str) -> tuple[Model, Staging | None]:
    """The model with its leading simple stages only, and the others."""
    simple = next((i for i, stage in enumerate(model.measurement) if stage.kind not in _SIMPLE), None)
    if simple is None:
        return model, None
    later, block = _merged(model.measurement[simple:]), BasicBlock()
    lower = Lowering(inputs(model, block))
    pairs = [*((*stage.arguments, sp.S.Zero)[:2] for stage in later), (CAPTURE, sp.S.Zero)]
    values = [lower(argument) for pair in pairs for argument in pair]
    code = routine(name, "Two arguments for each stage, and for the capture.", block, values)
    return replace(model, observation=model.observation.with_stages(model.measurement[:simple])), Staging(
        [stage.kind.upper() for stage in later], code
    )
