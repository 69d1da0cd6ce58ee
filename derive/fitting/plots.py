"""A gene's histogram against its fitted laws."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from derive.counts import Counts
from derive.errors import InputError, Unsupported
from derive.files import clean_labels, replacing
from derive.fitting.goodness import LARGEST_COUNT
from derive.fitting.rows import Part

_BARS = 60
_PANELS = 48


def plot_gene(counts: Counts, index: int, parts: Sequence[Part], parameters: Sequence[np.ndarray]) -> Figure:
    """`parameters` holds the gene's, for each part."""
    values = counts.take(np.array([index])).matrix().toarray()
    groups = {part.group: part.cells for part in parts}
    if len(groups) > _PANELS:
        raise Unsupported(f"a plot has a panel for each group, {_PANELS} at most, and there are {len(groups)} groups")
    across = min(len(groups), 3)
    down = -(-len(groups) // across)
    figure = Figure(figsize=(1.5 + 4 * across, 0.6 + 3.2 * down), layout="constrained")
    figure.suptitle(counts.genes[index], parse_math=False)
    for place, (group, cells) in enumerate(groups.items()):
        axes = figure.add_subplot(down, across, place + 1, xlabel="count", ylabel="cells")
        own = cells.take(values)
        seen = own[0]
        top = int(min(np.nanmax(seen, initial=3), LARGEST_COUNT)) + 1
        width = -(-(top + 1) // _BARS)
        edges = np.arange(0, top + width + 1, width) - 0.5
        axes.hist(seen[~np.isnan(seen)], edges.tolist(), color="0.8", edgecolor="white", label="observed")
        for part, rates in zip(parts, parameters, strict=True):
            if part.group != group or np.isnan(rates).any():
                continue
            kernel, logp = part.model.kernel, np.empty((len(cells.strata.captures), (len(edges) - 1) * width))
            no_score = np.empty((*logp.shape, 0))
            if kernel.function(kernel.program, np.arange(logp.shape[1]), rates, cells.strata.captures, logp, no_score):
                expected = (cells.strata.sizes(own)[0] @ np.exp(logp)).reshape(-1, width).sum(axis=1)
                axes.plot(edges[:-1] + width / 2, expected, ".-", linewidth=1, label=part.model.name)
        title = [] if group is None else [str(group)]
        if beyond := np.count_nonzero(seen > edges[-1]):
            title.append(f"{beyond} cells beyond the axis")
        axes.set_title(", ".join(title), parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for text in axes.legend(frameon=False).get_texts():
            text.set_parse_math(False)
    clean_labels(figure)
    return figure


def image_format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot draw to {path}: name a .svg, .png or .pdf file")
    return suffix


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=image_format(path), dpi=150)
