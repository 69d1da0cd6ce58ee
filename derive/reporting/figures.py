"""Figures as SVG and PNG. Matplotlib is imported only when one is drawn."""

import hashlib
import io
import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from derive.files import BANNER, clean_labels
from derive.reporting.document import Figure, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, GREY = "#2b6ca3", "#c8501e", "#3a7d44", "#555555"
_STYLE = {
    "svg.hashsalt": BANNER,
    "font.size": 10,
    "mathtext.fontset": "cm",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}
_PRINTED_DPI = 300
_DIGEST = re.compile(rf"<!-- {BANNER}; data (\w+) -->")


class Curve(NamedTuple):
    label: str
    heights: tuple[float, ...]


class Panel(NamedTuple):
    title: str
    curves: tuple[Curve, ...]


class JointLaw(NamedTuple):
    labels: tuple[str, str]
    heights: tuple[tuple[float, ...], ...]  # a row for each value of the first count


def drawn(name: str, caption: Text, data: object, size: tuple[float, float], draw: Callable[[Any], None]) -> Figure:
    """`data` is all that the drawing shows, rounded. Its digest stands for the bytes, which change with Matplotlib."""

    def saved(kind: str, metadata: dict[str, str | None]) -> bytes:
        import matplotlib.figure
        import matplotlib.style

        out = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]):
            figure = matplotlib.figure.Figure(figsize=size, layout="constrained")
            draw(figure)
            clean_labels(figure)
            figure.savefig(out, format=kind, metadata=metadata, dpi=_PRINTED_DPI if kind == "png" else "figure")
        return out.getvalue()

    digest = hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]
    svg = saved("svg", dict.fromkeys(("Creator", "Date", "Format", "Type"))).decode()
    svg = f"<!-- {BANNER}; data {digest} -->\n{svg[svg.index('<svg') :]}"
    return Figure(name, caption, svg, lambda: saved("png", {"Software": BANNER}))


def comparable(path: str, text: str) -> str:
    """What must be equal for a written file to be up to date."""
    digest = _DIGEST.match(text) if str(path).endswith(".svg") else None
    return digest[0] if digest and text.rstrip().endswith("</svg>") else text


def draw_laws(axes: "Axes", panel: Panel) -> None:
    """The first law as bars, and the others as points; or, where there are many, as lines."""
    first, *others = panel.curves
    edges = [count - 0.5 for count in range(len(first.heights) + 1)]
    axes.stairs(first.heights, edges, fill=True, color=BLUE, alpha=0.55, label=first.label)
    styles = ("o", "x") if len(others) <= 2 else (".-", ".--", ".:")
    for curve, colour, style in zip(others, (ORANGE, "black", GREEN), styles, strict=False):
        axes.plot(curve.heights, style, color=colour, markersize=4, linewidth=1, label=curve.label)
    axes.set(title=panel.title, xlabel="count")
    axes.locator_params("x", nbins=6, integer=True, steps=[1, 2, 5, 10])
    if others:
        axes.legend()


def draw_joint(axes: "Axes", law: JointLaw) -> None:
    from matplotlib.colors import PowerNorm

    # On a square-root scale the tails can be seen.
    columns = list(zip(*law.heights, strict=True))
    image = axes.imshow(
        columns, origin="lower", aspect="auto", cmap="Blues", norm=PowerNorm(0.5, 0), interpolation="none"
    )
    axes.set(xlabel=law.labels[0], ylabel=law.labels[1])
    axes.locator_params(nbins=6, integer=True, steps=[1, 2, 5, 10])
    axes.figure.colorbar(image, ax=axes, label="probability")


def laws(name: str, caption: Text, panels: Sequence[Panel]) -> Figure:
    def draw(figure: Any) -> None:
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            draw_laws(axes, panel)
        figure.axes[0].set_ylabel("probability")

    return drawn(name, caption, panels, (min(5.0 * len(panels), 8.6), 2.8), draw)


def joint(name: str, caption: Text, law: JointLaw) -> Figure:
    def draw(figure: Any) -> None:
        draw_joint(figure.subplots(), law)

    return drawn(name, caption, law, (5.0, 3.6), draw)


def correlations(name: str, caption: Text, lags: Sequence[float], curves: Sequence[Curve]) -> Figure:
    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.axhline(0, color=GREY, linewidth=0.5)
        for curve, colour in zip(curves, (BLUE, ORANGE, GREEN), strict=False):
            axes.plot(lags, curve.heights, color=colour, label=curve.label)
        axes.set(xlabel="lag", ylabel="autocorrelation", xlim=(0, lags[-1]))
        if curves[1:]:
            axes.legend()

    return drawn(name, caption, [lags, curves], (5.0, 2.8), draw)


def paths(name: str, caption: Text, step: float, states: Sequence[str], panels: Sequence[Panel]) -> Figure:
    """Each panel has two curves, recorded at multiples of `step`: the position of the state, and the count."""

    def draw(figure: Any) -> None:
        grid = figure.subplots(2, len(panels), sharex=True, squeeze=False, height_ratios=(1, 2))
        for column, panel in zip(grid.T, panels, strict=True):
            for axes, curve, colour in zip(column, panel.curves, (ORANGE, BLUE), strict=True):
                heights, last = curve.heights, len(curve.heights) - 1
                changes = [at for at in range(last + 1) if at in (0, last) or heights[at] != heights[at - 1]]
                times = [step * at for at in changes]
                axes.step(times, [heights[at] for at in changes], where="post", color=colour, lw=0.8)
            column[0].set(title=panel.title, ylim=(len(states) - 0.7, -0.3))
            column[0].set_yticks(range(len(states)), states)
            column[1].set(xlabel="time", ylabel="count")
            column[1].locator_params("y", integer=True)

    return drawn(name, caption, [step, states, panels], (8.6, 3.6), draw)
