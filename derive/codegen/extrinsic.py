"""What the quadrature must know of the way in which a model depends on its extrinsic variables."""

from collections.abc import Iterator, Sequence

import sympy as sp
from sympy.core.relational import Relational

from derive.model.records import Extrinsic, Model, Start


def formulas_of(model: Model, bare: Model) -> sp.Tuple:
    """All in which a variable may stand. `bare` is the model as the routes see it."""
    return sp.Tuple(
        *(jump.rate for jump in bare.jumps),
        *(value for jump in bare.jumps for _, value in jump.bursts + jump.kept),
        *(delay.time for delay in bare.delays),
        *(model.start.weights + model.start.counts if isinstance(model.start, Start) else ()),
        *(argument for stage in model.observation.all_stages for argument in stage.arguments),
        *(argument for variable in model.extrinsic for argument in variable.arguments),
    )


def rough_variable(formulas: sp.Tuple, variables: Sequence[Extrinsic]) -> sp.Symbol | None:
    """One in which a formula has a step or a corner. Two of them may lie between two nodes, and so go unseen."""
    parts = sp.Tuple(*formulas.atoms(Relational, sp.floor, sp.Abs, sp.Min, sp.Max))
    return next((variable.symbol for variable in variables if parts.has(variable.symbol)), None)


def _shapes(part: sp.Basic) -> Iterator[sp.Expr]:
    if isinstance(part, sp.exp | sp.tanh | sp.erf | sp.cosh | sp.sinh):
        yield 1 + part.args[0] ** 2
    if isinstance(part, sp.Pow) and not part.exp.is_number:
        yield 1 + (part.exp * sp.log(part.base)) ** 2
    if isinstance(part, sp.log) or (isinstance(part, sp.Pow) and not (part.exp.is_Integer and part.exp > 0)):
        yield from (part.args[0],) if part.args[0].has(sp.Add) else ()


def shapes_in(formulas: sp.Tuple, bare: Model, known: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """Functions whose logarithms bend sharply where a formula has a narrow peak or edge in the last known symbol."""
    shapes = (shape for part in sp.preorder_traversal(formulas) if part.has(known[-1]) for shape in _shapes(part))
    at_one = {shape.xreplace(dict.fromkeys(bare.species, sp.S.One)) for shape in shapes}
    usable = (x for x in at_one if x.has(known[-1]) and x.free_symbols <= set(known) and not x.has(sp.zoo, sp.nan))
    return list(sp.ordered(usable))


def may_grow_fast(bare: Model, variables: Sequence[Extrinsic]) -> bool:
    """Whether the counts may rise faster than a power of a variable: molecules make more, or a rate does so itself."""
    making = [jump for jump in bare.jumps if sum(jump.change) > 0 or jump.bursts or jump.target in bare.instant]
    sizes = sp.Tuple(*(jump.rate for jump in making), *(mean for jump in making for _, mean in jump.bursts))
    symbols = [variable.symbol for variable in variables]
    return sizes.has(*bare.species) or not all(size.is_rational_function(*symbols) for size in sizes)
