"""All genes at once. What is at a limit is drawn at the edge, so that no gene leaves the picture unseen."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from derive.errors import Unsupported
from derive.fitting.groups import spelt
from derive.fitting.models.problems import BURSTS
from derive.fitting.plots import as_text, panels

_NAMED = 5  # the genes of a volcano that get their names
_RASTER = 2000  # more dots than this are one image, even in an SVG
_LEAST_P = 1e-300


def plot_bursts(columns: Mapping[str, np.ndarray], genes: int) -> Figure:
    if not all(name in columns for name in BURSTS):
        raise Unsupported(f"an overview needs a model that defines {' and '.join(BURSTS)}")
    each, finite = len(columns["gene"]) // genes, np.logical_and(*(_is_finite(columns[name]) for name in BURSTS))
    resolved = finite & (columns["usable"] if "usable" in columns else columns["status"] == "converged")
    figure, axes = panels(each, 3, "group and model")
    (x, across), (y, up) = (_within_edges(columns[name], finite) for name in BURSTS)
    kinds: dict[str, tuple[np.ndarray, dict[str, object]]] = {
        "resolved": (resolved, {"color": "tab:blue", "marker": "o", "zorder": 3}),
        "unresolved": (finite & ~resolved, {"color": "0.6", "marker": "x"}),
        "at a limit": (~finite & ~np.isnan(x + y), {"color": "tab:orange", "marker": "^"}),
    }
    relative = np.isfinite(columns["capture_depth"][0])
    for row, panel in enumerate(axes):
        own = np.arange(len(x)) % each == row
        for label, (rows, style) in kinds.items():
            _dots(panel, x[own & rows], y[own & rows], label, style)
        panel.plot([], [], " ", label=f"no estimate ({np.count_nonzero(own & np.isnan(x + y)):,})")
        panel.set(xscale="log", yscale="log", xlim=across, ylim=up, xlabel="burst frequency")
        panel.set_ylabel("burst size, as captured" if relative else "burst size")
        _finish(panel, ", ".join(spelt(columns[name][row]) for name in ("group", "model") if name in columns))
    return figure


def plot_volcano(columns: Mapping[str, np.ndarray], genes: int, names: Sequence[str], discovery: float) -> Figure:
    each = len(columns["gene"]) // genes
    shown = [row for row in range(each) if columns["quantity"][row] in names]
    figure, axes = panels(len(shown), 3 if len(shown) != 4 else 2, "quantity and group")
    for row, panel in zip(shown, axes, strict=True):
        ratio, p, q, gene = (columns[name][row::each] for name in ("ratio", "p", "q", "gene"))
        finite, height = _is_finite(ratio), -np.log10(np.maximum(p, _LEAST_P))
        edge = 1.1 * np.abs(np.log2(ratio[finite])).max(initial=1.0)
        with np.errstate(divide="ignore"):
            x = np.clip(np.log2(ratio), -edge, edge)
        drawn, found = ~np.isnan(x + height), q < discovery
        for label, rows, colour in ((f"q < {discovery}", found, "tab:red"), ("others", ~found, "0.6")):
            _dots(panel, x[drawn & rows], height[drawn & rows], label, {"color": colour, "marker": "o"})
        if (rows := drawn & ~finite).any():
            _dots(panel, x[rows], height[rows], "of these at 0 or inf", {"color": "black", "marker": "_"})
        top = 1.1 * height[drawn].max(initial=2.0)
        _name_highest(panel, x[drawn & found] / edge, height[drawn & found] / top, gene[drawn & found], edge, top)
        panel.axvline(0, color="0.85", linewidth=1, zorder=0)
        panel.set(xlim=(-1.08 * edge, 1.08 * edge), ylim=(-0.02 * top, top), ylabel="-log10 p")
        as_text(panel.set_xlabel(f"log2 of {spelt(columns['group'][row])} over {spelt(columns['reference'][row])}"))
        _finish(panel, ", ".join(columns[name][row] for name in ("quantity", "model") if name in columns))
    return figure


def _name_highest(axes: Axes, x: np.ndarray, y: np.ndarray, names: np.ndarray, width: float, height: float) -> None:
    """Positions are shares of the width and the height. A name that would cover another is left out."""
    named: list[int] = []
    for at in np.argsort(-y)[:_NAMED]:
        if all(abs(y[at] - y[other]) > 0.04 or abs(x[at] - x[other]) > 0.5 for other in named):
            named.append(at)
            place, (shift, side) = (x[at] * width, y[at] * height), (-8, "right") if x[at] > 0 else (8, "left")
            line = {"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}
            as_text(axes.annotate(names[at], place, (shift, 8), "data", "offset points", line, ha=side, fontsize=7))


def _is_finite(values: np.ndarray) -> np.ndarray:
    return (values > 0) & (values < np.inf)


def _within_edges(values: np.ndarray, finite: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """The values, with 0 and infinity just outside the others, and the range of the axis."""
    low, high = (values[finite].min(), values[finite].max()) if finite.any() else (0.1, 10.0)
    margin = max((high / low) ** 0.05, 1.2)
    return np.clip(values, low / margin, high * margin), (low / margin**2, high * margin**2)


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, label: str, style: Mapping[str, object]) -> None:
    many = len(x) > _RASTER // 4
    look = {"markersize": 2 if many else 3.5, "alpha": 0.4 if many else 0.8, "markeredgewidth": 0.6, **style}
    axes.plot(x, y, linestyle="", label=f"{label} ({len(x):,})", rasterized=len(x) > _RASTER, **look)  # type: ignore[arg-type]


def _finish(axes: Axes, title: str) -> None:
    legend = axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize=8)
    as_text(axes.set_title(title), *legend.get_texts())
