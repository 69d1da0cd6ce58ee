"""The figures and tables of numbers that a report description can ask for. Each is computed from a model.

The simulator and the fitter are imported where they are used, so that other reports start without Numba.
"""

from functools import lru_cache

import numpy as np

from derive.algebra.enclosures import real_value
from derive.derivation import Derivation
from derive.library.curves import law_panel
from derive.model.records import Model
from derive.model.request import ModelRequest
from derive.pipeline import solve
from derive.reduction.error import distance
from derive.reference import Reference
from derive.reporting import figures
from derive.reporting.description import Part, prose
from derive.reporting.document import Block, Code, Text, rounded, say, table
from derive.reporting.figures import Curve, Panel
from derive.reporting.mathematics.notation import Notation

_solve_once = lru_cache(maxsize=4)(solve)


def solved(model: Model, *layers: Part) -> Derivation:
    """Each layer may name a `model`, say `reduced` and give `values`; later layers win."""
    settings = {key: entry for layer in layers for key, entry in layer.items()}
    values = {name: str(value) for layer in layers for name, value in layer.get("values", {}).items()}
    request = ModelRequest.of(settings.get("model", model), reduced=settings.get("reduced", False), values=values)
    return _solve_once(request)


def _with_range(low: float, middle: float, high: float) -> str:
    return "{1} ({0}–{2})".format(*(f"{value:#.3g}".rstrip(".") if value else "0" for value in (low, middle, high)))


def laws(part: Part, model: Model, caption: Text) -> list[Block]:
    panels = []
    for panel in part["panels"]:
        models = {curve["label"]: solved(model, part, panel, curve).model for curve in part["curves"]}
        panels.append(law_panel(panel["title"], models))
    return [figures.laws(part["name"], caption, panels)]


def paths(part: Part, model: Model, caption: Text) -> list[Block]:
    from derive.simulation import simulate

    times, panels = np.linspace(0, part["time"], part["points"]), []
    for panel in part["panels"]:
        values = {parameter.name: float(value) for parameter, value in solved(model, part, panel).values.items()}
        path = simulate(model, times, values=values, rng=part["seed"])
        curves = Curve("state", tuple(path.state.tolist())), Curve("count", tuple(path[model.species[0].name].tolist()))
        panels.append(Panel(panel["title"], curves))
    return [figures.paths(part["name"], caption, round(float(times[1]), 9), model.states, panels)]


def numbers(part: Part, model: Model, notation: Notation) -> list[Block]:
    """A column holds a `formula` of the claims language, or the `distance` between two laws."""

    def cell(row: Part, column: Part) -> str:
        if "distance" in column:
            first, second = (solved(model, part, row, side).model for side in column["distance"])
            return rounded(distance(Reference(first, {}, 20), Reference(second, {}, 20)), 3)
        value = real_value(solved(model, part, row, column)[column["formula"]])
        return "undecided" if value is None else rounded(value)

    rows = [[prose(row["label"], notation), *((cell(row, each),) for each in part["columns"])] for row in part["rows"]]
    labels = [part.get("corner", ""), *(column["label"] for column in part["columns"])]
    return [table([prose(label, notation) for label in labels], rows)]


def estimators(part: Part, notation: Notation) -> list[Block]:
    from derive.fitting import compare_estimators, tail_limit

    truth, names = part["values"], {"ml": "maximum likelihood", "moments": "three moments", "tail": "tail slope"}
    rows: dict[tuple[str, str], list[str]] = {}
    for found in compare_estimators(**truth, cells=part["cells"], samples=part["samples"], seed=part["seed"]):
        row = rows.setdefault((f"{found.cells:,}", names[found.method]), [f"{found.failures:.0%}"])
        row.insert(-1, _with_range(*found.quartiles))
    columns = [prose(f"${name} == {value}$", notation) for name, value in truth.items()]
    limit = tail_limit(truth["lam"], truth["h"])
    bias = prose(
        f"On the exact probabilities of the counts {limit.first} to {limit.last}, and so with any number of cells, the "
        f"tail slope gives $h == {rounded(limit.h, 3)}$ in place of {truth['h']}.",
        notation,
    )
    header: list[str | Text] = ["Cells", "Method", *columns, "No estimate"]
    return [table(header, ([*key, *row] for key, row in rows.items())), say("{}", bias)]


def conversions() -> list[Block]:
    from derive.sequencing import census_accuracy

    rows: dict[str, list[str]] = {}
    found = census_accuracy()
    for entry in found:
        row = rows.setdefault(entry.scenario, [entry.scenario, f"{float(rounded(entry.true_total, 3)):,.0f}"])
        row.append(_with_range(entry.low, entry.median, entry.high))
    methods = [Code(method) for method in dict.fromkeys(entry.method for entry in found)]
    return [table(("Experiment", "True total", *methods), rows.values())]
