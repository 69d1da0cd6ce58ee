"""What the limit of fast rates does to a model, and how large its error is."""

from contextlib import suppress

import sympy as sp

from derive.errors import Unsupported
from derive.language.quantities import Burst
from derive.master.transitions import SIZE
from derive.model.records import count_symbol
from derive.reduction.limit import Binding
from derive.reporting.document import Block, Equation, listed, rounded, say, table
from derive.reporting.sheet import Sheet
from derive.reporting.steps.scheme import closed_class_remarks, instant_states, named_states, reaction_table

MOST_LEVELS = 4  # of a state that is listed count by count


def reduction(sheet: Sheet) -> list[Block]:
    found, model = sheet.derivation.reduction, sheet.model
    if found is None:
        return []
    fast = listed(map(sheet.math, found.full.fast))
    blocks: list[Block] = [say("Multiply {} by {}, and let it grow without bound.", fast, sheet.math(_speed(sheet)))]
    if found.short_lived:
        template = "A molecule of {} is then short-lived, and is replaced by the burst that it makes."
        blocks.append(say(template, listed(map(sheet.math, found.short_lived), " or ")))
    if found.binding:
        return [*blocks, *_binding(sheet, found.binding)]
    if found.shares:
        blocks.append(say("The fast switching is averaged. Each state holds a share of a merged one:"))
        rows = [(state, share.state or "the only one", sheet.math(share.part)) for state, share in found.shares.items()]
        blocks.append(table(("State", "Merged state", "Share"), rows))
    if found.decimated:
        template = "Then every microstate of {} is fast. Decimation removes them, and sums all paths through them."
        blocks.append(say(template, named_states(found.decimated)))
    if found.partly_decimated:
        blocks.append(say("At some counts only, {} must be removed.", named_states(found.partly_decimated)))
    has_rates = len(model.species) == 1 and not model.features and not sheet.derivation.master.instant
    if found.short_lived or found.shares or found.partly_decimated or not has_rates:
        blocks += [say("The reduced model is"), reaction_table(sheet, model), *instant_states(model)]
        blocks += closed_class_remarks(sheet, model)
    if model.instant and has_rates:
        blocks += [say("The effective rates are"), *sheet.display(*_effective_rates(sheet))]
    return [*blocks, *sheet.where(), *burst_law(sheet)]


def _binding(sheet: Sheet, binding: Binding) -> list[Block]:
    species = binding.totals.species

    def held(state: str) -> str:
        return ", ".join(f"{n} {x}" for n, x in zip(binding.bound[state], species, strict=True) if n) or "nothing"

    rows = [(state, held(state), sheet.math(x.part)) for state, x in binding.shares.items() if state in binding.bound]
    opening = "Binding is then at equilibrium, and the slow count is the total, free and bound. Here {} stands for it."
    return [
        say(opening, listed(map(sheet.math, species))),
        table(("State", "It holds", "Its probability, given the total"), rows),
        say("The free count is the total less what the state holds. The total follows the model"),
        reaction_table(sheet, binding.totals),
    ]


def _speed(sheet: Sheet) -> sp.Symbol:
    return sp.Symbol(sheet.glossary.letter("beta"))


def _effective_rates(sheet: Sheet) -> list[Equation]:
    master, (count,) = sheet.derivation.master, sheet.model.species
    assert master.support
    equations = []
    for source, target in dict.fromkeys((move.source, move.target) for move in master.transitions):
        levels = [sp.S(n) for n, states in enumerate(master.support.levels) if source in states]
        for start in [count] if source in master.support.tail or len(levels) > MOST_LEVELS else levels:
            for step, rate, condition in _steps(sheet, source, start, target):
                origin = start
                if isinstance(rate, sp.Piecewise) and len(rate.args) == 2 and rate.args[1].expr == 0:
                    rate, guard = rate.args[0]
                    if isinstance(guard, sp.Eq) and guard.lhs == count:
                        origin, rate, guard = guard.rhs, rate.xreplace({count: guard.rhs}), sp.true
                    condition = sp.And(condition, guard)
                if rate != 0:
                    left = sheet.quantity("rate", source, origin, target, origin + step)
                    equations.append(sheet.equation(left, rate, condition=condition))
    return equations


def _steps(sheet: Sheet, source: str, start: sp.Expr, target: str) -> list[tuple[sp.Expr, sp.Expr, sp.Basic]]:
    """Each fixed step with its rate, and one formula with its condition for all the larger steps of a batch."""
    master = sheet.derivation.master
    moves = [move for move in master.transitions if (move.source, move.target) == (source, target)]
    steps = {move.change[0] for move in moves if move.batch is None} | ({0} if source == target else set())
    larger = []
    if batches := [move.change[0] for move in moves if move.batch is not None]:
        beyond = max([*batches, *(step + 1 for step in steps)])
        steps |= set(range(min(batches), beyond))
        size, excess = count_symbol(sheet.glossary.letter(SIZE.name)), sp.Dummy(integer=True, nonnegative=True)
        general = master.rate(source, start, target, start + beyond + excess).xreplace({excess: size - beyond})
        larger.append((size, general, sp.Ge(size, beyond)))
    return [*((step, master.rate(source, start, target, start + step), sp.true) for step in sorted(steps)), *larger]


def burst_law(sheet: Sheet) -> list[Block]:
    with suppress(Unsupported):
        law = sheet.derivation.process.burst
        shown = sheet.equation(Burst(SIZE), law.probability)
        return [say("The size of a burst has mean {} and the law", sheet.math(law.mean)), *sheet.display(shown)]
    return []


def has_all_values(sheet: Sheet) -> bool:
    return not sheet.model.parameters and not sheet.derivation.regime.free_symbols


def relative_errors(*errors: float) -> list[str]:
    return [f"{rounded(100 * error, 3)}%" for error in errors]


def error(sheet: Sheet) -> list[Block]:
    derivation = sheet.derivation
    if derivation.reduction is None or not has_all_values(sheet) or derivation.model.approximation:
        return []
    found = derivation.reduction_error()
    rows = []
    for gap in found.gaps:
        errors = relative_errors(gap.mean_error, gap.variance_error)
        rows.append((str(gap.speed), "" if gap.distance is None else rounded(gap.distance), *errors))
    template = "The reduced model against the full one, with the fast rates as given and multiplied by {}:"
    header = (sheet.math(_speed(sheet)), "Total-variation distance", "Error of the mean", "Error of the variance")
    columns = (0, 2, 3) if found.gaps[0].distance is None else range(4)
    shown = table([header[at] for at in columns], ([row[at] for at in columns] for row in rows))
    blocks: list[Block] = [say(template, header[0]), shown]
    if found.order is None:
        return [*blocks, say("The reduction makes no error here.")]
    return [*blocks, say("The error is of order {} in {}.", f"{found.order:.2f}", sheet.math(1 / _speed(sheet)))]
