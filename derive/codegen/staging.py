"""Measurement stages as code: each kind from its record, and the stages that are applied to a kernel's table."""

import itertools
from dataclasses import fields, replace
from textwrap import indent

import sympy as sp

from derive.codegen.domain import CAPTURE, joint_thinning
from derive.codegen.graph import BasicBlock
from derive.codegen.lowering import Lowering
from derive.codegen.routines import inputs, routine
from derive.measurement.effects import kind_of, range_conditions
from derive.measurement.kinds import AFTER, BEFORE, KINDS, Binomial, Kind
from derive.measurement.observation import Stage
from derive.model.records import Model

CAPTURE_STAGE = Stage("capture", Binomial.name, (CAPTURE,))


def _in_symbols(name: str) -> tuple[Kind, list[sp.Symbol]]:
    """The kind with its arguments' own names as their values."""
    arguments = [sp.Symbol(field.name) for field in fields(KINDS[name])]
    return KINDS[name](*arguments), arguments


def kind_source(name: str) -> str:
    """An expression for the kind as a `runtime.stages.StageKind`."""
    kind, arguments = _in_symbols(name)
    names = ", ".join(map(str, arguments))
    tests = [test for pair in zip(arguments, kind.ranges, strict=True) for test in range_conditions(*pair)]
    lines = [
        f'"{name}"',
        f"arity={len(arguments)}",
        f"allows=lambda {names}: {sp.pycode(sp.And(*tests))}",
        f"sample=lambda draw, counts, {names}: {kind.sampler}",
        *(f"{effect}=True" for effect in ("thins", "inflates", "sets_count") if getattr(kind, effect)),
    ]
    factors = tuple(
        (int(factor.count.coeff(AFTER)), int(factor.count.coeff(BEFORE)), factor.power, factor.mean.has(BEFORE))
        for factor in kind.transition()
    )
    if factors:
        lines.append(f"factors={factors}")
    return "StageKind(\n" + "".join(f"    {line},\n" for line in lines) + ")"


def stage_values(stage: Stage) -> list[sp.Expr]:
    """Its arguments, then the mean and the burst size of each factor of its transition, for one molecule."""
    kind, arguments = _in_symbols(stage.kind)
    given = {BEFORE: sp.S.One, **dict(zip(arguments, stage.arguments, strict=True))}
    of_factors = (value.xreplace(given) for factor in kind.transition() for value in (factor.mean, factor.burst_size))
    return [*stage.arguments, *of_factors]


def _merged(stages: tuple[Stage, ...]) -> list[Stage]:
    """With one stage for thinnings in a row."""
    merged: list[Stage] = []
    for thins, group in itertools.groupby(stages, lambda stage: kind_of(stage).thins):
        run = list(group)
        if thins and len(run) > 1:
            run = [replace(run[0], arguments=(joint_thinning(run),))]
        merged += run
    return merged


def split_stages(model: Model, name: str) -> tuple[Model, str | None]:
    """The model with only the stages that a kernel applies itself, and code for the others, if there are any.

    Thinnings and zero inflations commute, so the kernel takes all that lead as one of each. The code defines a
    `StagedLaw`'s routine under `name`, and its kinds under that name in capitals.
    """
    stages = model.measurement
    leading = tuple(itertools.takewhile(lambda stage: kind_of(stage).thins or kind_of(stage).inflates, stages))
    if leading == stages:
        return model, None
    later = [*_merged(stages[len(leading) :]), CAPTURE_STAGE]
    block = BasicBlock()
    lower = Lowering(inputs(model, block))
    values = [lower(value) for stage in later for value in stage_values(stage)]
    purpose = "For each stage its arguments, then the mean and the burst size of each factor."
    kinds = indent("".join(f"{kind_source(stage.kind)},\n" for stage in later), "    ")
    code = f"{routine(name, purpose, block, values).strip()}\n\n\n{name.upper()} = (\n{kinds})"
    return replace(model, observation=model.observation.with_stages(leading)), code
