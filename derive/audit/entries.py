"""One [[claim]] table to its claim, with each mistake reported at its line."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import sympy as sp

from derive.audit.latex import NotationTable, check_escapes, for_claim, is_latex, vocabulary
from derive.audit.naming import Setting, as_written
from derive.audit.printed import as_statement
from derive.audit.rewriting import in_plain_language
from derive.errors import InputError, nearest
from derive.findings import Claim, RegimeName, Written
from derive.language import quantities as q
from derive.language.definitions import Definition
from derive.language.documents import TomlDocument, formula_text
from derive.language.latex.reading import parse_latex
from derive.language.meaning import BARE_QUANTITIES, Scope, condition, read_value
from derive.language.syntax import KEYWORDS, parse_formula, shortened, unparse
from derive.model.options import Overrides, overridden
from derive.model.records import Feature, Model, count_symbol, parameter_symbol
from derive.model.request import ModelRequest
from derive.model.starts import read_time
from derive.model.writing import formula_as_text
from derive.pipeline import derivation_of

MAX_SECONDS = 86_400
MAX_ORDER = 20
OVERRIDES = ("observe", "copies", "approximation", "start", "before")
_REGIMES: dict[RegimeName, type[q.Regime]] = {"stationary": q.Stationary, "time": q.AtTime, "passage": q.Passage}


@dataclass(frozen=True)
class Excerpt(TomlDocument):
    """The lines and the keys of one table."""

    lines_above: int = 0

    def line_of(self, *landmarks: str) -> int:
        return self.lines_above + super().line_of(*landmarks)


def regimes_of(quantities: Collection[q.Quantity]) -> tuple[RegimeName, ...]:
    if any(isinstance(quantity, q.Ddt) for quantity in quantities):
        return ()
    return tuple(name for name, kind in _REGIMES.items() if any(isinstance(each.regime, kind) for each in quantities))


def check_seconds(seconds: object) -> float:
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float | Decimal)
        or not 0 < float(seconds) <= MAX_SECONDS
    ):
        raise InputError(f"a time limit is a number of seconds above 0, up to {MAX_SECONDS}")
    return float(seconds)


@dataclass(frozen=True)
class Entry:
    """Its formulas are read only on demand. Lists and `at` add to those that it inherits; other keys replace them."""

    id: str
    own: Excerpt
    inherited: TomlDocument  # the keys at the top of the file that apply to it
    model: Model
    definitions: Mapping[str, Definition]
    notation: NotationTable = field(default_factory=dict)

    def _home(self, key: str, item: str | None = None) -> TomlDocument:
        given = self.own.content.get(key)
        is_own = key not in self.inherited.content or (given is not None and (item is None or item in given))
        return self.own if is_own else self.inherited

    def at(self, key: str, *item: str) -> AbstractContextManager[None]:
        return self._home(key, *item).at(key, *item)

    def get(self, key: str, default: Any) -> Any:
        shared, own = (home.get(home.content, key, default) for home in (self.inherited, self.own))
        if key in ("integers", "reals", "assume"):
            return tuple(dict.fromkeys(shared + own))
        return shared | own if key == "at" else own if key in self.own.content else shared

    @property
    def statement_key(self) -> str:
        return "latex" if "latex" in self.own.content else "statement"

    @property
    def place(self) -> str:
        return self.own.place(self.statement_key)

    @property
    def seconds(self) -> float | None:
        given = self._home("time_limit").content.get("time_limit")
        with self.at("time_limit"):
            return None if given is None else check_seconds(given)

    @cached_property
    def claim(self) -> Claim:
        if self.statement_key not in self.own.content:
            raise InputError(f"{self.own.place()}: the claim has no 'statement'")
        if {"statement", "latex"} <= self.own.content.keys():
            raise InputError(f"{self.place}: give 'statement' or 'latex', not both")
        expect = self.get("expect", "holds")
        if expect not in ("holds", "refuted"):
            raise InputError(f"""{self.own.place("expect")}: write expect = "holds" or "refuted", not '{expect}'""")
        integers, reals = self._variables()
        model, overrides = self._overridden(integers, reals)
        with self.at("time"):
            time = self._time(model)
            free = Setting(model, self.definitions, integers, reals).scope
            if time is not None and str(read_time(model, time, free)) == time and time.isidentifier():
                reals += () if time in free.names else (time,)
        at, fast = self._values(Setting(model, self.definitions, integers, reals)), self._fast()
        reduced = self.get("reduced", False) or bool(fast)
        typed = self.get(self.statement_key, "")
        typed = typed if self.statement_key == "latex" or is_latex(typed) else as_statement(typed)

        def plain(key: str, text: str) -> str:
            if key != "latex" and not is_latex(text):
                return text
            check_escapes(self._home(key, text), text)
            solved = model
            if reduced and not model.observation.is_single:
                solved = derivation_of(ModelRequest.of(model, reduced=True, fast=fast or None)).model
            names = vocabulary([solved, model], self.definitions, integers, reals, self.notation)
            limiting = "limit" in self.own.content or self.get("printed", False)
            return unparse(parse_latex(text, replace(for_claim(names, solved, time), limiting=limiting)))

        with self.at(self.statement_key):
            tree = parse_formula(statement := plain(self.statement_key, typed))
        with self.at("at"):
            scope = Setting(model, self.definitions, integers, reals, at, tree, time, fast if reduced else None).scope
        shown, quantities = as_written(scope), set()

        def read(key: str, text: str) -> Written:
            with self.at(key, *[text] if key == "assume" else ()):
                text = plain(key, text) if key == "assume" else text
                quantities.update(condition(parse_formula(text), scope).atoms(q.Quantity))
                return Written(text, condition(parse_formula(text), shown))

        claim = Claim(
            id=self.id,
            statement=read(self.statement_key, statement),
            latex="" if statement == typed and self.statement_key != "latex" else typed,
            notation=tuple((key, texts[0]) for key, texts in self.notation.items()),
            model=model,
            place=self.place,
            source=self.get("source", ""),
            note=self.get("note", ""),
            expect=expect,
            corrects=self.get("corrects", ""),
            reduced=reduced,
            fast=fast,
            integers=integers,
            reals=reals,
            assume=tuple(read("assume", text) for text in self.get("assume", [])),
            at=tuple((name, Written(text, read_value(text, shown))) for name, text in at.items()),
            limit=self._limit(shown),
            order=self._order(),
            printed=self.get("printed", False),
            time=None if time is None else Written(time, read_value(time, shown)),
            overrides=overrides,
            regimes=regimes_of(quantities),
        )
        with self.at("limit" if claim.limit else "printed"):
            condition(in_plain_language(parse_formula(claim.statement.text), claim, scope), scope)
        return claim

    def given(self, key: str) -> Any:
        """The claim's own value, or else the file's; None if neither has one."""
        return self._home(key).content.get(key)

    def _time(self, model: Model) -> str | None:
        """A model whose rates vary has no stationary state, so by default it is taken at its own time."""
        varies, given = Feature.VARYING in model.features, self.given("time")
        if given is None:
            return str(model.time) if varies else None
        if given != Decimal("inf") and (text := formula_text(given).strip()) != "inf":
            return text
        if varies:
            raise InputError("a model whose rates depend on time has no stationary state")
        return None

    def _overridden(self, integers: Sequence[str], reals: Sequence[str]) -> tuple[Model, Overrides]:
        """One key at a time, so that a mistake is reported at its own line."""
        starts = self.own if {"start", "before"} & self.own.content.keys() else self.inherited
        variables = {name: parameter_symbol(name) for name in reals} | {name: count_symbol(name) for name in integers}
        model, overrides = self.model, Overrides()
        for key in OVERRIDES:
            given = starts.content.get(key) if key in ("start", "before") else self.given(key)
            if given is None or (key, given) == ("approximation", "none"):
                continue
            with self.at(key):
                if key in ("start", "before") and not isinstance(given, dict):
                    raise InputError(f"write {key} = {{ name = value }}")
                asked = ModelRequest.of(self.model, **{key: given}).overrides
                overrides = replace(overrides, **{key: getattr(asked, key)})
                model = overridden(self.model, overrides, variables)
        return replace(model, values=()), overrides  # the file's values are among those of `at`

    def _fast(self) -> tuple[str, ...]:
        if self.own.content.get("reduced") is False and "fast" not in self.own.content:
            return ()
        parameters = [parameter.name for parameter in self.model.parameters]
        for name in self.get("fast", []):
            with self.at("fast", name):
                if name not in parameters:
                    raise InputError(f"'{name}' is not among the parameters{nearest(name, parameters)}")
        return tuple(self.get("fast", []))

    def _variables(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        integers, reals = self.get("integers", []), self.get("reals", [])
        for key, names in (("integers", integers), ("reals", reals)):
            for name in names:
                with self.at(key, name):
                    if not name.isidentifier() or name in (*KEYWORDS, *BARE_QUANTITIES, "inf", *self.model.states):
                        raise InputError(f"'{shortened(name)}' cannot be the name of a variable")
                    if key == "reals" and name in integers:
                        raise InputError(f"'{name}' is among both the integers and the reals")
        return integers, reals

    def _values(self, free: Setting) -> dict[str, str]:
        """Those of `at`, and for the other parameters those of the model's file, unless the claim is `symbolic`."""
        own = () if self.get("symbolic", False) else self.model.values
        free_to_move = {*self.get("integers", []), *self.get("reals", []), *self.get("limit", {}), *self.definitions}
        values = {x.name: formula_as_text(meant) for x, meant in own if x.name not in free_to_move}
        for name, given in self.get("at", {}).items():
            with self.at("at", name):
                values[name] = formula_text(given)
                free.check_value(name, values[name])
        return values

    def _limit(self, shown: Scope) -> tuple[str, Written] | None:
        if "limit" not in self.own.content:
            return None
        with self.at("limit"):
            if len(self.get("limit", {})) != 1:
                raise InputError('write limit = { x = "inf" }, with one variable; tie others to it under `at`')
            ((name, given),) = self.get("limit", {}).items()
            text = "inf" if given == Decimal("inf") else formula_text(given)
            return name, Written(text, read_value(text, shown))

    def _order(self) -> sp.Rational | None:
        if "order" not in self.own.content:
            return None
        with self.at("order"):
            order = read_value(formula_text(self.own.content["order"]), Scope({}))
            if "limit" not in self.own.content or not (order.is_Rational and 0 < order <= MAX_ORDER):
                raise InputError(f"'order' is a number above 0, up to {MAX_ORDER}, and needs a 'limit'")
        return order
