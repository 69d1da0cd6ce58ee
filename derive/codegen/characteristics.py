"""The rate tables of a model whose molecules act alone: as a module's route, and as a likelihood for fits."""

import functools
from collections.abc import Collection

import sympy as sp

from derive.codegen.domain import joint_thinning
from derive.codegen.formulas import list_function
from derive.codegen.graph import BasicBlock
from derive.codegen.helpers import with_helpers
from derive.codegen.independence import independent_model, translation
from derive.codegen.loading import load_source
from derive.codegen.lowering import Lowering, NotComputable
from derive.codegen.routines import inputs, routine
from derive.measurement.effects import kind_of
from derive.model.copies import with_copies_expanded
from derive.model.records import Before, Feature, Model
from derive.runtime.characteristics.likelihood import joint_likelihood
from derive.runtime.compiled_law import Kernel
from derive.runtime.simd.arithmetic import FLOAT
from derive.runtime.simd.calls import Routine


def characteristic_route(model: Model, name: str) -> str | None:
    """Source that binds `name` to a route, or None if the model has none. Stages and the start are not read."""
    if set(model.features) - {Feature.DELAYS, Feature.DIVISION}:
        return None
    values = f"{name.lower()}_values"
    if found := independent_model(model):
        purpose = "The rate of each jump, the mean of each thing made, the rate of each move, and the delays."
        fields = "".join(f"        {field}={entry},\n" for field, entry in found.scheme._asdict().items())
        parts = (f"RateTables(\n{fields}    )", values, f"states={found.states}", f"species={found.species}")
        arguments = "".join(f"    {part},\n" for part in parts)
        code = list_function(values, purpose, model.parameters, found.now).strip()
        return f"{code}\n\n\n{name} = Characteristics(\n{arguments})\n"
    if pair := translation(model):
        purpose = "Synthesis and decay of the template, then of its product."
        code = list_function(values, purpose, model.parameters, pair.rates).strip()
        return f"{code}\n\n\n{name} = Translation({values}, channels={pair.channels})\n"
    return None


@functools.cache
def _routine(code: str, name: str) -> Routine:
    """Kept, for a program holds only its address."""
    return Routine(load_source(with_helpers(code, (), "derive.runtime"), name)._values)


def likelihood_kernel(model: Model, timed: bool, held: Collection[str] = ()) -> Kernel | None:
    """A compiled likelihood of all the model's channels, with the arguments of `joint_likelihood`.

    If `timed`, it is of the law at given times after the model's start; otherwise of the stationary law. The scores of
    the parameters that are `held` are left 0. None unless molecules act alone and all stages are thinnings.
    """
    observation = model.observation
    if set(model.features) - {Feature.DELAYS, Feature.DIVISION, Feature.COPIES}:
        return None
    if not all(kind_of(stage).thins for stage in observation.all_stages) or len(model.parameters) > 62:
        return None
    model = with_copies_expanded(model).model
    if (found := independent_model(model)) is None:
        return None
    start = model.initial
    if isinstance(start, Before) or not timed:
        initial = [sp.S.Zero] * (len(found.states) + len(found.species))
    else:
        initial = [*(start.weights[i] for i in found.states), *(start.counts[j] for j in found.species)]
    efficiencies = [joint_thinning(observation.shared + channel.stages) for channel in observation.channels]
    block = BasicBlock()
    values = (*found.now, *(found.before if timed else found.now), *initial, *efficiencies)
    try:
        code = routine("_values", "", block, list(map(Lowering(inputs(model, block)), values)))
    except NotComputable:
        return None
    bits = sum(1 << i for i, parameter in enumerate(model.parameters) if parameter.name in held)
    address = _routine(code, model.name).address(FLOAT)
    return Kernel(joint_likelihood, found.scheme.program(address, timed, isinstance(start, Before) or not timed, bits))
