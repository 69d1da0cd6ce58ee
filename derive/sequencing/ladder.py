"""The spike-ins of an experiment: how many molecules of each are added to a cell."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from derive.counts import Counts
from derive.counts.conventions import SUM, spike_in_key
from derive.counts.tables import NamedTable, numbers, read_table, words
from derive.errors import InputError, nearest

if TYPE_CHECKING:
    from pandas import DataFrame

LadderSource: TypeAlias = "str | os.PathLike[str] | DataFrame | Mapping[str, float] | Ladder"

AVOGADRO = 6.02214076e23
VOLUME, DILUTION = 10.0, 40_000.0
_CONCENTRATION = re.compile(r"(?i)conc|attomol|amol")
_MOLECULES = re.compile(r"(?i)molecules|copies")


@dataclass(frozen=True, eq=False)
class Ladder:
    names: tuple[str, ...]
    molecules: np.ndarray  # in each cell
    concentrations: np.ndarray  # attomol/uL in the undiluted mix
    basis: str  # where the molecules come from, for the user to check


def read_ladder(
    source: LadderSource, *, column: str | None = None, volume: float | None = None, dilution: float | None = None
) -> Ladder:
    """A ladder from a mapping of names to molecules, or from a table with a row for each spike-in.

    A table's column of molecules is used as it stands. If it has none, or `volume` (nL) or `dilution` is given, the
    molecules come from its first column of concentrations (attomol/uL). `column` chooses another column.

    >>> read_ladder({"ERCC-00002": 120}).concentrations.round().tolist()
    [797.0]
    """
    if isinstance(source, Ladder):
        return source
    diluted = volume is not None or dilution is not None
    volume, dilution = VOLUME if volume is None else volume, DILUTION if dilution is None else dilution
    if not (0 < volume < math.inf and 1 <= dilution < math.inf):
        raise InputError("the volume (nL) must be positive, and the dilution at least 1, as 40000 for 1:40,000")
    per_concentration = volume * 1e-3 / dilution * 1e-18 * AVOGADRO
    if isinstance(source, Mapping):
        molecules = _checked("the ladder", tuple(map(str, source)), np.array(list(source.values()), dtype=float))
        return Ladder(tuple(map(str, source)), molecules, molecules / per_concentration, "the given molecules")
    table = read_table(source)
    if SUM.fullmatch(table.rows[-1]):
        table = replace(table, rows=table.rows[:-1], body=table.body.iloc[:-1])
    names = _spike_names(table)
    concentration, counted = (_heading(table, pattern) for pattern in (_CONCENTRATION, _MOLECULES))
    chosen = column or (concentration if diluted or not counted else counted)
    if chosen is None:
        wanted = "'concentration' (attomol/uL)" + ("" if diluted else " or 'molecules'")
        raise InputError(f"{table.place} needs a column headed {wanted}")
    values = _column(table, names, chosen)
    if not _MOLECULES.search(chosen):
        basis = f"column '{chosen}' as attomol/uL, {volume:g} nL at 1:{dilution:,.0f}"
        return Ladder(names, values * per_concentration, values, basis)
    if diluted:
        raise InputError(f"'{chosen}' holds molecules, to which no volume or dilution applies")
    concentrations = _column(table, names, concentration) if concentration else values / per_concentration
    return Ladder(names, values, concentrations, f"column '{chosen}' as molecules in each cell")


def twofold_ladder(steps: int = 16, copies: int = 2, top: float = 4096) -> Ladder:
    """A made-up ladder for simulations: `copies` spike-ins at each halving from `top` molecules."""
    return read_ladder({f"spike_{at + 1}": top / 2 ** (at // copies) for at in range(steps * copies)})


def _heading(table: NamedTable, pattern: re.Pattern[str]) -> str | None:
    return next(filter(pattern.search, table.columns), None)


def _spike_names(table: NamedTable) -> tuple[str, ...]:
    """The row names; where these only number the rows, as in the maker's own list, the first column of words."""
    if all(name.isdigit() for name in table.rows):
        for _, column in table.body.items():
            if numbers(column)[1].all():
                return tuple(words(column))
    return table.rows


def _column(table: NamedTable, names: tuple[str, ...], heading: str) -> np.ndarray:
    if heading not in table.columns:
        raise InputError(f"{table.place} has no column '{heading}'{nearest(heading, table.columns)}")
    column = table.column(table.columns.index(heading))
    values, text = numbers(column)
    if text.any():
        at = text.argmax()
        raise InputError(f"{table.place}: the amount of '{names[at]}' is {column.iat[at]!r}, which is no number")
    return _checked(table.place, names, values)


def _checked(place: str, names: tuple[str, ...], amounts: np.ndarray) -> np.ndarray:
    if len(set(names)) < len(names):
        raise InputError(f"{place} has '{max(names, key=names.count)}' more than once")
    for name, amount in zip(names, amounts, strict=True):
        if not 0 <= amount < math.inf:
            raise InputError(f"{place}: the amount of '{name}' is missing, negative or no number")
    return amounts


@dataclass(frozen=True, eq=False)
class Spikes:
    """The spike-ins of a ladder that a matrix holds."""

    rows: np.ndarray  # positions among the matrix's genes
    molecules: np.ndarray
    concentrations: np.ndarray
    values: np.ndarray  # spike-ins x cells


def find_spikes(counts: Counts, ladder: Ladder) -> Spikes:
    positions = {spike_in_key(name): at for at, name in enumerate(ladder.names)}
    found = {
        row: positions[key]
        for names in (counts.gene_ids or (), counts.genes)
        for row, name in enumerate(names)
        if (key := spike_in_key(name)) in positions
    }
    if not found:
        example = f", such as '{ladder.names[0]}'" if ladder.names else ""
        raise InputError(f"{counts.source.place} has none of the ladder's spike-ins{example}")
    rows, used = np.array(list(found)), list(found.values())
    values = counts.take(rows).matrix().toarray()
    return Spikes(rows, ladder.molecules[used], ladder.concentrations[used], values)
