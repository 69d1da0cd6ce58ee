"""Paths as a table and as a plot."""

import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from derive.counts import write_csv
from derive.errors import InputError
from derive.files import clean_labels, replacing
from derive.language.names import unused_name
from derive.runtime.simulator import Paths

PLOT_FORMATS = (".svg", ".png", ".pdf")
_DRAWN_PATHS = 5


def _by_path(values: np.ndarray, paths: Paths) -> np.ndarray:
    return np.reshape(values, (-1, paths.times.size))


def series(paths: Paths) -> dict[str, np.ndarray]:
    """Each species as paths x times, and the observed counts if the model makes them others."""
    shown = dict(paths.counts)
    for name, values in paths.channels.items() if paths.is_measured else ():
        shown[unused_name(f"observed_{name}" if paths.observed is None else "observed", shown)] = values
    return {name: _by_path(values, paths) for name, values in shown.items()}


def write_paths(paths: Paths, path: str | os.PathLike[str]) -> None:
    """Write a CSV or TSV with a row for each path and time: `path`, `time`, `state` if there are several, and counts.

    >>> from derive import simulate
    >>> paths = simulate("bursty", [0, 1, 2], values={"a": 1.5, "b": 4, "v": 1}, rng=0)
    >>> write_paths(paths, file := getfixture("tmp_path") / "paths.csv")
    >>> file.read_text().splitlines()[0]
    'path,time,m'
    """
    count = paths.events.size
    columns = {"path": np.repeat(np.arange(1, count + 1), paths.times.size), "time": np.tile(paths.times, count)}
    if len(paths.states) > 1:
        columns["state"] = np.array(paths.states, dtype=object)[np.ravel(paths.state)]
    named = {unused_name(name, paths.counts): values for name, values in columns.items()}
    write_csv(path, named | {name: values.ravel() for name, values in series(paths).items()})


def check_plot_format(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"{path}: a plot's name ends in one of {', '.join(PLOT_FORMATS)}")


def plot_paths(paths: Paths, path: str | os.PathLike[str] | None = None, title: str = "") -> Figure:
    """The first few paths of each count, their mean and spread if there are more, and the states of the first.

    >>> from derive import simulate
    >>> paths = simulate("bursty", [0, 1, 2], values={"a": 1.5, "b": 4, "v": 1}, rng=0)
    >>> plot_paths(paths).axes[0].get_ylabel()
    'm'
    """
    counts, times = series(paths), paths.times.ravel()
    heights = [2.2] * len(counts)
    if len(paths.states) > 1:
        heights.append(0.5 + 0.2 * len(paths.states))
    figure = Figure(figsize=(8, sum(heights) + 0.9), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (name, values) in zip(panels, counts.items(), strict=False):
        if len(values) > _DRAWN_PATHS:
            low, high = np.quantile(values, [0.05, 0.95], axis=0)
            panel.fill_between(times, low, high, color="0.88", label="5% to 95%")
            panel.plot(times, values.mean(axis=0), color="black", zorder=3, label=f"mean of {len(values):,} paths")
        panel.step(times, values[:_DRAWN_PATHS].T, where="post", linewidth=0.8)
        panel.set_ylabel(name)
        panel.locator_params(axis="y", integer=True)
    if paths.events.size > _DRAWN_PATHS:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False)
    if len(paths.states) > 1:
        panels[-1].step(times, _by_path(paths.state, paths)[0], where="post", linewidth=0.8)
        panels[-1].set_yticks(range(len(paths.states)), paths.states)
        panels[-1].set(ylabel="path 1", ylim=(-0.3, len(paths.states) - 0.7))
    panels[-1].set_xlabel("time")
    figure.suptitle(title, parse_math=False)
    clean_labels(figure)
    if path is not None:
        check_plot_format(path)
        with replacing(path) as scratch:
            figure.savefig(scratch, dpi=150)
    return figure
