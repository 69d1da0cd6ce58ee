"""`derive.solve`, and the derivation that it gives, with the methods that need the packages above the solvers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Unpack

from derive import pipeline
from derive.derivation import Derivation
from derive.model.reading import ModelSource, load_model
from derive.model.records import Model
from derive.model.request import ModelOptions, ModelRequest

if TYPE_CHECKING:
    from derive.audit import Result


@dataclass(frozen=True, eq=False, repr=False)
class InteractiveDerivation(Derivation):
    """A derivation that checks statements, and that a notebook displays as mathematics."""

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

        `n` and `k` are free integers and `z` is a free real, unless the model uses those names.

        >>> solve("bursty").check("fano > 1").verdict
        'proved'
        """
        from derive.audit import check_statements  # slow to import, and seldom needed

        request = replace(self.request, source=self.source)
        audit = check_statements(request, [statement], integers, reals, assume, time_limit)
        return audit.results[0]

    def _repr_markdown_(self) -> str:
        from derive.reporting import notebook

        return notebook(self)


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
