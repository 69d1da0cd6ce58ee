"""Figures of fits: `genes` draws one gene, and `overviews` all of them."""

import os
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from derive.errors import InputError, Unsupported
from derive.files import clean_labels, replacing

PANELS = 48


def panels(count: int, across: int, what: str) -> tuple[Figure, list[Axes]]:
    if count > PANELS:
        raise Unsupported(f"a plot has a panel for each {what}, {PANELS} at most, and there are {count}")
    across = min(count, across)
    down = -(-count // across)
    figure = Figure(figsize=(1.5 + 4 * across, 0.6 + 3.2 * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def as_text(*labels: Text) -> None:
    """Users' names are never read as mathematics."""
    for label in labels:
        label.set_parse_math(False)


def image_format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot draw to {path}: name a .svg, .png or .pdf file")
    return suffix


def saved(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    clean_labels(figure)
    if path is not None:
        with replacing(path) as scratch:
            figure.savefig(scratch, format=image_format(path), dpi=150)
    return figure
