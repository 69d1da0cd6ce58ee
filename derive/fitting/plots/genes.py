"""A gene's counts against its fitted laws: a histogram for each group, time and channel, and two channels at once."""

from collections.abc import Hashable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from derive.fitting.design import Design
from derive.fitting.experiment import Experiment
from derive.fitting.goodness import LARGEST_COUNT, stratify
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.plots import PANELS, as_text, panels
from derive.fitting.rows import Part

_BARS = 60
_BOX = 250_000  # the most vectors of counts at which a joint law is drawn
_TIMES = 8  # of more, so many are drawn
_STRATA = 16  # of capture, where the law is joint or in time


class _Scene(NamedTuple):
    """The cells of one group at one time."""

    title: list[str]
    counts: np.ndarray  # channels x cells
    expected: dict[str, np.ndarray]  # by model: the cells at each vector of counts in a box


def plot_gene(experiment: Experiment, index: int, parts: Sequence[Part], parameters: Sequence[np.ndarray]) -> Figure:
    """`parameters` holds the gene's, for each part."""
    values = np.vstack([layer.take(np.array([index])).matrix().toarray() for layer in experiment.layers])
    names = experiment.design.channels or ("count",)
    each = len(names) + (len(names) == 2)
    shown: list[tuple[Hashable, int]] = []
    for group, cells in experiment.groups.items():
        times = max(len(cells.design.times), 1)
        most = min(times, _TIMES, max(PANELS // each // len(experiment.groups), 1))
        shown += [(group, moment) for moment in np.linspace(times - 1, 0, most).round().astype(int)[::-1]]
    what = "group" if experiment.design.is_plain else "group, time and channel"
    figure, axes = panels(len(shown) * each, each if each > 1 else 4 if len(shown) > 6 else 3, what)
    figure.suptitle(experiment.counts.genes[index], parse_math=False)
    for place, (group, moment) in enumerate(shown):
        laws = [(part.model, rates) for part, rates in zip(parts, parameters, strict=True) if part.group == group]
        scene = _scene(experiment, values, group, moment, laws)
        for channel, name in enumerate(names):
            _histogram(axes[place * each + channel], scene, channel, name)
        if len(names) == 2:
            _joint(axes[place * each + 2], scene, names)
    return figure


def _scene(
    experiment: Experiment,
    values: np.ndarray,
    group: Hashable,
    moment: int,
    laws: Sequence[tuple[ParametrisedModel, np.ndarray]],
) -> _Scene:
    cells = experiment.groups[group]
    counts, design = values[:, cells.positions], cells.design._replace(times=cells.design.times[moment : moment + 1])
    kept = (cells.moments == moment) & ~np.isnan(counts).any(axis=0)
    counts = counts[:, kept]
    # A channel's own law is a sum over the others, so with several the box reaches well past the counts.
    sides = np.minimum(counts.max(axis=1, initial=3), LARGEST_COUNT).astype(int) + 2
    sides += -(-sides // _BARS) if len(counts) == 1 else sides // 2 + 4
    expected = {}
    for model, rates in laws if kept.any() and sides.prod(dtype=float) <= _BOX else ():
        if not np.isnan(rates).any() and (law := _expected(model, rates, design, cells.captures[kept], sides)).any():
            expected[model.name] = law
    title = [*([] if group is None else [str(group)]), *(f"time {time:g}" for time in design.times)]
    return _Scene(title, counts, expected)


def _expected(
    model: ParametrisedModel, rates: np.ndarray, design: Design, captures: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    strata = stratify(captures) if design.is_plain else stratify(captures, _STRATA)
    box, conditions = np.array([*product(*map(range, sides))]), design.conditions(strata.captures)
    logp, kernel = np.empty((len(conditions), len(box))), model.kernel
    if not kernel.function(kernel.program, box.ravel(), rates, conditions.ravel(), logp, np.empty((*logp.shape, 0))):
        return np.zeros(sides)
    return (strata.members.sum(axis=0) @ np.exp(logp)).reshape(sides)


def _histogram(axes: Axes, scene: _Scene, channel: int, name: str) -> None:
    seen = scene.counts[channel]
    top = int(min(seen.max(initial=3), LARGEST_COUNT)) + 1
    width = -(-(top + 1) // _BARS)
    edges = np.arange(0, top + width + 1, width) - 0.5
    axes.hist(seen, edges.tolist(), color="0.8", edgecolor="white", label="observed")
    for label, law in scene.expected.items():
        own = np.moveaxis(law, channel, 0).reshape(law.shape[channel], -1).sum(axis=1)
        axes.plot(edges[:-1] + width / 2, np.histogram(range(len(own)), edges, weights=own)[0], ".-", lw=1, label=label)
    beyond = np.count_nonzero(seen > edges[-1])
    title = axes.set_title(", ".join([*scene.title, *([f"{beyond} cells beyond the axis"] if beyond else [])]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylabel("cells")
    as_text(title, axes.set_xlabel(name), *axes.legend(frameon=False).get_texts())


def _joint(axes: Axes, scene: _Scene, names: Sequence[str]) -> None:
    """The cells as dots, over the first model's expected cells."""
    title = [*scene.title, "observed"]
    for label, law in [*scene.expected.items()][:1]:
        least = min(law.max() / 100, 0.01)
        scale = LogNorm(least, law.max())
        image = axes.imshow(np.maximum(law.T, least), origin="lower", aspect="auto", cmap="Blues", norm=scale)
        axes.figure.colorbar(image, ax=axes, label="expected cells")
        title[-1] = f"observed (dots) and {label}"
    pairs, cells = np.unique(scene.counts, axis=1, return_counts=True)
    axes.scatter(pairs[0], pairs[1], s=3 + 80 * cells / cells.max(initial=30), color="tab:orange", linewidths=0)
    axes.set(xlim=(-0.5, pairs[0].max(initial=3) + 1.5), ylim=(-0.5, pairs[1].max(initial=3) + 1.5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    as_text(axes.set_title(", ".join(title)), axes.set_xlabel(names[0]), axes.set_ylabel(names[1]))
