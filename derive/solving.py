"""`derive.solve`, and the derivation that it gives, with the methods that need the packages above the solvers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Unpack

import sympy as sp

from derive import pipeline
from derive.algebra.lambdifying import teach_numpy_hyper
from derive.derivation import Derivation
from derive.language.values import GivenValue, Values
from derive.model.reading import ModelSource, load_model
from derive.model.records import Model
from derive.model.request import ModelOptions, ModelRequest
from derive.progress import waiting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from derive.audit import Result

teach_numpy_hyper()


@dataclass(frozen=True, eq=False, repr=False)
class InteractiveDerivation(Derivation):
    """A derivation that checks statements and plots its law, and that a notebook displays as mathematics."""

    source: Model = field(kw_only=True)  # as it was given, before any option

    def check(
        self,
        statement: str,
        *,
        integers: Sequence[str] = (),
        reals: Sequence[str] = (),
        assume: Sequence[str] = (),
        time_limit: float | None = None,
    ) -> "Result":
        """The verdict on one statement about the model as it was solved. The keywords are those of a claim.

        Unless the model uses those names, `n`, `j`, `k` and the species are free integers, and `z`, `x`, `y`, `tau` and
        `omega` are free reals. The names that the printed derivation makes up keep their meaning.

        >>> solve("bursty").check("fano > 1").verdict
        'proved'
        """
        from derive.audit import check_statements  # slow to import, and seldom needed

        request = replace(self.request, source=self.source)
        audit = check_statements(request, [statement], integers, reals, assume, time_limit)
        return audit.results[0]

    @property
    def symbols(self) -> dict[str, sp.Symbol]:
        """The parameters, the time and the free variables of the results, by name, for `subs` and `lambdify`.

        They have assumptions, so a plain Symbol of the same name is another one.

        >>> bursty = solve("bursty")
        >>> bursty.fano.subs(bursty.symbols["b"], 3)
        4
        """
        return self.free_names

    def plot(self, values: Values | None = None, *, time: GivenValue | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the law with Matplotlib, on `ax` or in a new figure, and return the axes.

        `values` and `time` give numbers to what has none yet. Two channels give a map of their joint law. At a time,
        one channel gives its law then and at three earlier times.

        >>> solve("bursty").plot({"a": 2, "b": 3, "v": 1}).get_xlabel()
        'count'
        """
        from derive.library.curves import plot

        request = replace(self.request, source=self.source)
        given = {str(name): value for name, value in (values or {}).items()}
        if request.time in given and request.time not in map(str, self.full.parameters):
            time = given.pop(request.time)
        when = request.time if time is None else ModelRequest.of("", time=time).time
        known = {str(name): value for name, value in request.values.items()}
        return plot(pipeline.solve(replace(request, values=known | given, time=when)), ax)

    def _repr_markdown_(self) -> str:
        from derive.reporting import notebook

        return notebook(self)


@waiting("Deriving")
def solve(model: ModelSource | ModelRequest | Derivation, **options: Unpack[ModelOptions]) -> InteractiveDerivation:
    """Derive a model, given by its library name or its path. One that has no stationary law raises NoStationaryLaw.

    `reduced` takes the limit in which the fast parameters grow without bound; `fast` names them in place of the model's
    own list, and implies it. `values` gives parameters values: the fast ones after the reduction, the others before it.
    `time`, a name or a number, takes every quantity at that time, and needs no stationary law. `start`, `before`,
    `observe` and `copies` replace the model's. `approximation="lna"` gives the linear-noise approximation.
    `symbolic` drops the values that the file gives its parameters.

    >>> solve("telegraph").mean
    k_on*k_syn/(v*(k_off + k_on))
    >>> solve("telegraph", reduced=True, values={"k_off": 10, "k_syn": 30}).fano
    4
    """
    found = pipeline.solve(model, **options)
    if isinstance(found, InteractiveDerivation):
        return found
    request = model.request if isinstance(model, Derivation) else model
    source = load_model(request.source if isinstance(request, ModelRequest) else request)
    parts = {part.name: getattr(found, part.name) for part in fields(found) if part.init}
    derivation = InteractiveDerivation(**parts, source=source)
    vars(derivation)["solutions"] = found.solutions
    return derivation
