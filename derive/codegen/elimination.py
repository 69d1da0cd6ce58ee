"""The elimination of one level, done once on the model's pattern of rates and written out as straight-line code.

A row holds what a phase leads to: phases of its own level, phases of the level below, and rewards, which are only
carried along. Eliminating a phase divides its row by the sum of its exits and adds it to each row that leads there.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from derive.codegen.graph import ONE, ZERO, BasicBlock, CodeNode, binary, call, element, fold, node, variable
from derive.errors import Unsupported

MAX_OPERATIONS = 12_000
SAME, DOWN, UP, REWARD, TRAPPED = "same", "down", "up", "reward", "trapped"
Phase = Hashable
Column = tuple[str, Phase]
Row = dict[Column, list[CodeNode]]  # the terms of each entry
# Not 0 if the phase leads to a closed class that is already known. That tells a second class from a transient phase.
_TRAP: Column = (TRAPPED, "")


@dataclass(frozen=True)
class Level:
    """What one level's code leaves behind."""

    returns: dict[
        tuple[Phase, Column], CodeNode
    ]  # entered from below in a phase, in which phase the chain goes back down
    gains: dict[tuple[Phase, Column], CodeNode]  # and until then, what it earns on this level and how often it goes up
    root: tuple[Column, ...]  # the root's gains, in the order of their slots


def _product(left: CodeNode, right: CodeNode) -> CodeNode:
    return right if left is ONE else left if right is ONE else left * right


class _Elimination:
    def __init__(self, block: BasicBlock, root: Sequence[Column]) -> None:
        self.block, self.root, self.operations = block, root, 0
        self.rows: dict[Phase, Row] = {}

    def add(self, row: Row, factor: CodeNode, other: Mapping[Column, CodeNode], own: Phase) -> None:
        for column, value in other.items():
            if column != (SAME, own):  # a return to the same phase changes nothing
                row.setdefault(column, []).append(_product(factor, value))
        self.operations += len(other)
        if self.operations > MAX_OPERATIONS:
            raise Unsupported(
                f"the model is too large for a generated kernel: a level may take {MAX_OPERATIONS} operations, which "
                "is about 18 fully connected states"
            )

    def total(self, terms: list[CodeNode]) -> CodeNode:
        return self.block.name(fold("+", terms), "entry")

    def summed(self, row: Row) -> dict[Column, CodeNode]:
        return {column: self.total(terms) for column, terms in row.items()}

    def fill(self, phase: Phase) -> int:
        """How many entries its elimination would add to (Markowitz's count)."""
        return sum((SAME, phase) in row for row in self.rows.values()) * len(self.rows[phase])

    def eliminate(self, phase: Phase) -> dict[Column, CodeNode]:
        block, row = self.block, self.summed(self.rows.pop(phase))
        exits = [value for (kind, _), value in row.items() if kind in (SAME, DOWN)]
        pivot = block.name(fold("+", exits or [ZERO]), "pivot")
        never_stuck = ONE in exits
        scale = ONE if pivot is ONE else block.name(ONE / pivot if never_stuck else call("reciprocal", pivot), "scale")
        scaled = {column: _product(value, scale) for column, value in row.items()}
        if not never_stuck:
            no_exit = block.name(binary(pivot, "==", ZERO), "no_exit")
            is_root = binary(no_exit, "&", binary(row[_TRAP], "==", ZERO)) if _TRAP in row else no_exit
            note = node("do", call("note_root", variable("work"), variable("count"), pivot))
            slots = ((element("work", f"ROOT_ROW + {i}"), row[gain]) for i, gain in enumerate(self.root) if gain in row)
            block.steps.append(node("if", call("any_lane", is_root), note, *(node("assign", *slot) for slot in slots)))
            scaled[_TRAP] = call("where", no_exit, ONE, scaled.get(_TRAP, ZERO))
        named = {column: block.name(value, "share") for column, value in scaled.items()}
        for other, leading in self.rows.items():
            if (SAME, phase) in leading:
                self.add(leading, self.total(leading.pop((SAME, phase))), named, other)
        return named


def eliminate_level(
    block: BasicBlock,
    rates: Mapping[Phase, Row],
    entries: Sequence[Phase],
    above: Mapping[tuple[Phase, Column], CodeNode],
) -> Level:
    """Append one level's code to the block. `above` names the returns of the level above."""
    rewards = dict.fromkeys(column for row in rates.values() for column in row if column[0] == REWARD)
    root = (*rewards, *((UP, entry) for entry in entries))
    work = _Elimination(block, root)
    coming_back: dict[Phase, dict[Column, CodeNode]] = {entry: {} for entry in entries}
    for (entry, (kind, target)), value in above.items():
        coming_back[entry][SAME if kind == DOWN else kind, target] = value
    for phase, given in rates.items():
        row = work.rows[phase] = {column: list(terms) for column, terms in given.items()}
        for (kind, entry), terms in given.items():
            if kind == UP:
                work.add(row, work.total(terms), coming_back[entry], phase)
    # The entries go last, so that only their rows need the substitution backwards.
    done: dict[Phase, dict[Column, CodeNode]] = {}
    while work.rows:
        phase = min(work.rows, key=lambda phase: (phase in coming_back, work.fill(phase)))
        done[phase] = work.eliminate(phase)
    solved: dict[Phase, dict[Column, CodeNode]] = {}
    for entry in (phase for phase in reversed(done) if phase in coming_back):
        row = {column: [value] for column, value in done[entry].items() if column[0] != SAME}
        for (kind, later), value in done[entry].items():
            if kind == SAME:
                work.add(row, value, solved[later], entry)
        solved[entry] = work.summed(row)
    cells = {(entry, column): value for entry in entries for column, value in solved[entry].items()}
    returns = {key: value for key, value in cells.items() if key[1][0] in (DOWN, TRAPPED)}
    return Level(returns, {key: value for key, value in cells.items() if key not in returns}, root)
