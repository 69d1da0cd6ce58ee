"""The transitions between the microstates of a small model: one row for each state, one column for each count."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp

from derive.reporting.document import Block, text
from derive.reporting.figures import BLUE, GREY, ORANGE, drawn
from derive.reporting.mathematics.shortening import length
from derive.reporting.sheet import Sheet

COUNTS = range(4)
MOST_STATES = 3
LONGEST_LABEL = 6.5
_RADIUS = 15  # points
# What Matplotlib's small mathematics parser is sure to read.
_DRAWABLE = re.compile(r"(?:[\w +\-/(){}^.,]|\\[,_]|\\(?!text|begin|left|binom)[a-zA-Z]+)*", re.ASCII)
Place = tuple[int, int]  # count, row


class Arrow(NamedTuple):
    start: Place
    end: Place
    label: str
    burst: bool


def diagram(sheet: Sheet, name: str, fast: tuple[str, ...] = ()) -> list[Block]:
    """Nothing, where the picture would be too crowded to help. The `fast` states are marked."""
    model = sheet.model
    if len(model.species) != 1 or not 1 < len(model.timed) <= MOST_STATES or model.features:
        return []
    master = (sheet.derivation.process if sheet.time is None else sheet.derivation.process.in_time).master
    if master.instant or not master.support:
        return []
    states = master.states
    places = [(n, row) for row, state in enumerate(states) for n in COUNTS if state in master.support.states_at(n)]
    batches = {(move.source, move.target) for move in master.transitions if move.batch is not None}
    arrows = []
    for start, end in itertools.permutations(places, 2):
        source, target = states[start[1]], states[end[1]]
        burst = end[0] > start[0] and (source, target) in batches
        rate = sp.S.Zero if burst and start[0] else master.rate(source, sp.S(start[0]), target, sp.S(end[0]))
        if rate != 0:
            if length(sheet.shortened(rate)) > LONGEST_LABEL:
                return []
            arrows.append(Arrow(start, end, sheet.math(rate).latex, burst))
    if not arrows or not all(_DRAWABLE.fullmatch(label) for label in (*states, *(arrow.label for arrow in arrows))):
        return []
    caption = "The microstates up to the count 3, and the rates between them."
    if fast:
        caption += " The fast ones are shaded."
    height = 1.3 * len(states) - 0.35
    if any(arrow.burst for arrow in arrows):
        caption += " Bursts, in orange, are drawn only from the count 0."
        height += 0.65
    data = (states, fast, places, arrows)
    return [drawn(name, text(caption), data, (8.0, height), lambda figure: _draw(figure, *data))]


def _draw(figure: Any, states: Sequence[str], fast: Sequence[str], places: list[Place], arrows: list[Arrow]) -> None:
    from matplotlib.patches import FancyArrowPatch

    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    width, height = figure.get_size_inches()
    axes.set(xlim=(0, width), ylim=(0, height))
    axes.axis("off")

    def point(place: Place) -> complex:
        """In inches."""
        return complex(2.3 + 1.7 * place[0], 0.45 + 1.3 * (len(states) - 1 - place[1]))

    is_circled = any(abs(_bend(arrow, arrows)) > 0.5 for arrow in arrows)  # an arrow passes left of the first column
    for row, state in enumerate(states):
        left, side = (0.1, "left") if is_circled else (1.8, "right")
        axes.text(left, point((0, row)).imag, state, ha=side, va="center", style="italic")
    for place in places:
        at = point(place)
        shade = "#d5e8cf" if states[place[1]] in fast else "white"
        axes.plot(at.real, at.imag, "o", markersize=2 * _RADIUS, markerfacecolor=shade, markeredgecolor=BLUE)
        axes.text(at.real, at.imag, str(place[0]), ha="center", va="center")
    for arrow in arrows:
        start, end, bend = point(arrow.start), point(arrow.end), _bend(arrow, arrows)
        colour = ORANGE if arrow.burst else GREY
        ends = [(at.real, at.imag) for at in (start, end)]
        line = FancyArrowPatch(*ends, arrowstyle="-|>", shrinkA=_RADIUS, shrinkB=_RADIUS, mutation_scale=10)
        line.set(connectionstyle=f"arc3,rad={bend}", color=colour, linewidth=0.9)
        axes.add_patch(line)
        middle = (start + end) / 2 - 0.5j * bend * (end - start)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ink = ORANGE if arrow.burst else "black"
        axes.text(middle.real, middle.imag, f"${arrow.label}$", ha="center", va="center", size=11, color=ink, bbox=box)


def _bend(arrow: Arrow, arrows: list[Arrow]) -> float:
    """Above 0, to the right of the arrow's direction."""
    across, down = (end - start for start, end in zip(arrow.start, arrow.end, strict=True))
    if across == 0 and abs(down) > 1:  # round the state between them, on its left
        return 0.55 if down > 0 else -0.95
    if across == 0:
        return 0.5 if any((other.start, other.end) == (arrow.end, arrow.start) for other in arrows) else 0
    if down == 0:
        return -0.3 if across > 0 else -0.2
    return 0.16
