"""Proof by substitution.

Let the functions of the states be analytic on a neighbourhood of the closed unit disc, so that their coefficients p
fall geometrically, and let them satisfy the equations. Rates grow at most as powers, so sum(|p| rate) is finite.

- In the stationary state |p| is then invariant too, so p is a combination of the laws of the closed classes. With
  one class and G(1) = 1, p is its law.
- In time the sum of |p| cannot grow, so two such solutions with one start are equal and none turns negative. The law is
  the least solution that is not negative, so it is one of them; its mass stays 1, and the process does not explode.

The open disc is not enough: with 0 -> m and 2 m -> 0, sqrt(1 + z) K_1(2 sqrt(1 + z)) solves the equation.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import sympy as sp

from derive.errors import NotDerived
from derive.language import quantities as q
from derive.language.functions import OpaqueSum
from derive.language.steps import Step
from derive.model.copies import with_copies_expanded
from derive.model.records import Feature, Model, Start
from derive.proving import Proof, proof_of, prove
from derive.proving.analytic import Analysis, approached
from derive.proving.case import Unprovable
from derive.proving.constants import generating_function
from derive.proving.explaining import is_short
from derive.proving.leibniz import differentiated
from derive.solvers.substitution.claimed import Claimed, captures, claimed_law, species_order, unused_name
from derive.solvers.substitution.elimination import in_claimed_functions
from derive.solvers.substitution.equations import Equations, Form, Term, equations_of
from derive.solvers.substitution.uniqueness import has_one_closed_class, leaves_instant_states, start_settles


def proof_of_law(
    model: Model, statements: Sequence[sp.Basic], assumptions: Sequence[sp.Basic], deadline: float
) -> Proof | None:
    """A proof that the statements, each a `claimed_law`, give the model's law; None if there is none.

    They speak of one regime, stationary or at a variable time, of all states together or of some, and hold no other
    quantity. G is covered from 0 to 1. `deadline` is a value of time.monotonic().

    >>> import time, derive
    >>> model = derive.load_model("bursty")
    >>> (a, b, v), z = model.parameters, sp.Symbol("z", positive=True)
    >>> law = sp.Eq(q.Generating(q.WHOLE, z), (1 + b - b * z) ** (-a / v))
    >>> proof_of_law(model, [law], [z <= 1], time.monotonic() + 60).method
    'substitution into the equations for G, with G(1) = 1 and G analytic on the closed unit disc'
    """
    claims = [claim for claim in map(claimed_law, statements) if claim]
    with suppress(Unprovable, NotDerived, TimeoutError, RecursionError, ZeroDivisionError):
        if claims and len(claims) == len(statements):
            return _Substitution(model, claims, assumptions, deadline).proof()
    return None


class _Substitution:
    def __init__(self, model: Model, claims: list[Claimed], assumptions: Sequence[sp.Basic], deadline: float) -> None:
        model.require_only(Feature.VARYING, Feature.DIVISION, Feature.COPIES, what="substitution", error=NotDerived)
        first, self._deadline = claims[0].quantity, deadline
        arguments, regime = [first.counts[place] for place in species_order(model)], first.regime
        self._time = regime.time if isinstance(regime, q.AtTime) else None
        moving = [*arguments, *([] if self._time is None else [self._time])]
        _require(all(x.is_Symbol and x not in model.parameters for x in moving) and len(set(moving)) == len(moving))
        for quantity, formula in claims:
            _require((type(quantity), quantity.counts, quantity.regime) == (type(first), first.counts, regime))
            _require(not formula.has(q.Quantity) and (quantity.state == q.WHOLE or model.copies == 1))
            _require(quantity.state == q.WHOLE or quantity.state.name in model.timed)
        _require(self._time is not None or Feature.VARYING not in model.features)
        self._model = with_copies_expanded(model)[0] if model.copies > 1 else model
        # The proof is for all values of the arguments and the time, so what is assumed of them is dropped.
        given = [test for whole in assumptions for test in sp.And.make_args(whole) if not test.has(q.Quantity)]
        self._assumptions = [test for test in given if not test.has(*moving, *model.species)]
        self._renamed = self._exact_symbols(claims)
        self._steps: list[Step] = []
        self._removable: set[tuple[sp.Symbol, int]] = set()
        self._needs_convergence = False
        written = sp.Tuple(*(formula for _, formula in claims))
        self._proof_of = cache(lambda statement, more: proof_of(statement, more, deadline, written))
        if isinstance(first, q.Probability):
            taken = list(sp.Tuple(*model.parameters, *moving, *(formula for _, formula in claims)).free_symbols)
            names = ["z"] if len(arguments) == 1 else [f"z_{count}" for count in model.species]
            self._disc = tuple(sp.Symbol(unused_name(name, taken), positive=True) for name in names)
            formulas = [self._generating(formula, arguments) for _, formula in claims]
        else:
            _require(all(prove(sp.And(z >= 0, z <= 1), given, deadline) for z in arguments))
            self._disc = tuple(sp.Symbol(z.name, positive=True) for z in arguments)
            formulas = [formula.xreplace(dict(zip(arguments, self._disc, strict=True))) for _, formula in claims]
        _require(not sp.Tuple(*formulas, *self._disc).free_symbols & set(model.species))
        true = self._before_capture(captures(model))
        self._claimed = [
            (claim.quantity.state, formula.xreplace(true)) for claim, formula in zip(claims, formulas, strict=True)
        ]

    def _before_capture(self, chances: list[sp.Expr]) -> dict[sp.Symbol, sp.Expr]:
        """What is seen has G(1 - p + p z), where G is that of the true counts."""
        true = {z: 1 + (z - 1) / p for z, p in zip(self._disc, chances, strict=True) if p != 1}
        _require(all(self._holds(sp.Gt(p, 0, evaluate=False)) for p in chances if p != 1))
        self._steps += [Step("For the true count, {} takes the place of {}.", (x, z)) for z, x in true.items()]
        return true

    def _exact_symbols(self, claims: list[Claimed]) -> dict[sp.Symbol, sp.Symbol]:
        """The time includes 0, and a parameter that is a count of the start is a whole number."""
        model, renamed = self._model, {}
        if self._time is None:
            return {}
        _require(bool(self._time.is_nonnegative))
        renamed[self._time] = sp.Symbol(self._time.name, nonnegative=True)
        if model.time is not None and model.time != self._time:
            _require(not sp.Tuple(*(formula for _, formula in claims), *self._assumptions).has(model.time))
            renamed[model.time] = renamed[self._time]
        for count in model.initial.counts if isinstance(model.initial, Start) else ():
            if not count.is_integer:
                _require(count.is_Symbol and bool(count.is_positive))
                renamed[count] = sp.Symbol(count.name, integer=True, positive=True)
        return renamed

    def _holds(self, statement: sp.Basic, more: Sequence[sp.Basic] = ()) -> bool:
        inside = [z < 1 for z in self._disc if z in statement.free_symbols]
        # Each assumption multiplies the cases, so those on unrelated parameters are left out.
        related = set(sp.Tuple(statement, *more).free_symbols)
        for _ in self._assumptions:
            related.update(*(test.free_symbols for test in self._assumptions if test.free_symbols & related))
        whole = [statement, *(test for test in self._assumptions if test.free_symbols <= related), *more, *inside]
        statement, *assumptions = (_renamed(part, self._renamed) for part in whole)
        proof = self._proof_of(statement, tuple(assumptions))
        self._needs_convergence |= proof is not None and proof.needs_convergence
        return proof is not None

    def _equal(self, left: sp.Expr, right: sp.Expr | int) -> None:
        _require(left == right or self._holds(sp.Eq(left, right, evaluate=False)))

    def _generating(self, formula: sp.Expr, counts: list[sp.Symbol]) -> sp.Expr:
        """Power series that agree from 0 to 1 have the same coefficients. The counts are summed out one at a time."""
        _require(all(n.is_integer and n.is_nonnegative for n in counts))
        # Each further series must converge absolutely, whatever the order, so no term may be negative.
        _require(len(counts) == 1 or self._holds(sp.Ge(formula, 0, evaluate=False)))
        for n, z in zip(counts, self._disc, strict=True):
            index = sp.Dummy(n.name, integer=True, nonnegative=True)
            term = formula.xreplace({n: index})
            if (closed := generating_function(term, index, z, self._deadline)) is None:
                raise Unprovable
            series, formula = OpaqueSum(term * z**index, (index, 0, sp.oo)), closed
            self._equal(series, closed)
            self._say("The claimed probabilities are summed:", (series, closed))
        return formula

    def _say(self, sentence: str, *equations: tuple[sp.Basic, ...]) -> None:
        short = tuple(sides for sides in equations if is_short(*sides))
        self._steps.append(
            Step(sentence if short else sentence.removesuffix(":") + " (too long to print).", equations=short)
        )

    def proof(self) -> Proof:
        model, time = self._model, None if self._time is None else self._renamed[self._time]
        equations = self._equations(model, time)
        functions = self._functions(equations)
        analysis = Analysis(self._disc, [] if time is None else [time], self._holds)
        # The claimed formula comes first: only if it is analytic are its formal derivatives right.
        claimed = [formula.xreplace(self._renamed) for _, formula in self._claimed]
        _require(all(map(analysis.is_analytic, dict.fromkeys([*claimed, *functions.values()]))))
        self._removable = set(analysis.removable)
        for (state, _), formula in zip(self._claimed, claimed, strict=True):
            self._equal(sp.Add(*(functions[name] for name in _states(model, state))), formula)
        self._satisfies(
            equations,
            functions,
            "The generating functions satisfy the master equation, for each of these reduces to 0:",
        )
        if time is None:
            self._is_stationary(model, functions)
        else:
            self._starts(equations, functions, time)
        steps = (*self._steps, *analysis.grounds, Step(_CONCLUSIONS[time is None]))
        condition = "G(1) = 1" if time is None else "the start"
        method = f"substitution into the equations for G, with {condition} and G analytic on the closed unit disc"
        return Proof(method, lambda: steps, self._needs_convergence)

    def _equations(self, model: Model, time: sp.Symbol | None) -> Equations:
        equations = equations_of(model, self._disc, time, self._holds)
        for name, form in equations.forms.items():
            equations.forms[name] = {
                term._replace(point=tuple(sp.Tuple(*term.point).xreplace(self._renamed))): entry.xreplace(self._renamed)
                for term, entry in form.items()
            }
        return equations

    def _functions(self, equations: Equations) -> dict[str, sp.Expr]:
        """For each state, and each weighted function."""
        claimed, definitions = {}, []
        for number, (state, formula) in enumerate(self._claimed):
            claimed[name := f"claim {number}"] = formula.xreplace(self._renamed)
            parts = {equations.plain(each): sp.S.One for each in _states(self._model, state)}
            definitions.append(parts | {equations.plain(name): sp.S.NegativeOne})
        forms = in_claimed_functions(equations, definitions, list(claimed), self._deadline)
        # Where a coefficient has a pole, the claim follows by continuity in the parameters.
        divides = any(not sp.denom(entry).is_number for form in forms.values() for entry in form.values())
        _require(not (divides and sp.Tuple(*claimed.values()).has(sp.Piecewise, sp.floor)))
        functions = {name: self._value(equations, forms[name], claimed) for name in equations.forms}
        shown = ((q.Generating(q.Label(name), *self._disc), function) for name, function in functions.items())
        self._say("The claim gives the generating function of each state:", *shown)
        for (source, denominator), name in equations.weighted.items():
            inline = (q.Generating(q.Label(name), *self._disc), q.Generating(q.Label(source), *self._disc), denominator)
            self._steps.append(Step("The coefficients of {} are those of {}, divided by {}.", inline))
        return functions

    def _at(self, formula: sp.Expr, point: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        """Unevaluated, for SymPy would take 0 times a pole to be 0."""
        for x, value in point.items():
            if x != value and x in formula.free_symbols:
                removable = (x, value) in self._removable
                formula = approached(formula, x, int(value)) if removable else sp.Subs(formula, x, value)
        return formula

    def _value(self, equations: Equations, form: Form, functions: dict[str, sp.Expr]) -> sp.Expr:
        def of(term: Term) -> sp.Expr:
            function = functions[term.name]
            for x, order in zip(equations.variables, term.orders, strict=True):
                for _ in range(order):
                    function = differentiated(function, x)
            return self._at(function, dict(zip(equations.variables, term.point, strict=True)))

        return sp.Add(*(coefficient * of(term) for term, coefficient in form.items()))

    def _satisfies(self, equations: Equations, functions: dict[str, sp.Expr], opening: str) -> None:
        for form in equations.forms.values():
            self._equal(self._value(equations, form, functions), 0)
        shown = [(equations.shown(form, len(self._disc)), sp.S.Zero) for form in equations.forms.values() if form]
        self._say(opening, *shown)

    def _is_stationary(self, model: Model, functions: dict[str, sp.Expr]) -> None:
        _require(has_one_closed_class(model, self._holds) and start_settles(model, self._holds))
        total = sp.Add(*(functions[state] for state in model.timed))
        if len(self._claimed) == 1 and self._claimed[0][0] == q.WHOLE and self._time is None:
            total = self._claimed[0][1]
        self._equal(self._at(total, dict.fromkeys(self._disc, sp.S.One)), 1)
        self._steps.append(Step("The total probability is 1, and the process has one closed class."))

    def _starts(self, equations: Equations, functions: dict[str, sp.Expr], time: sp.Symbol) -> None:
        model, start = self._model, self._model.initial
        instant = [jump.rate for jump in model.jumps if jump.source in model.instant]
        _require(not sp.Tuple(*instant).has(*model.species) and leaves_instant_states(model, self._holds))
        # The rates must be bounded on every finite span of time.
        varying = [x.xreplace(self._renamed) for x in _coefficients(model)]
        _require(all(map(Analysis(self._disc, [time], self._holds).is_analytic, varying)))
        first = {name: self._at(function, {time: sp.S.Zero}) for name, function in functions.items()}
        if isinstance(start, Start):
            molecules = sp.Mul(*map(sp.Pow, self._disc, start.counts))
            weights = dict(zip(model.states, start.weights, strict=True))
            _require(all(weights[state] == 0 for state in model.instant))
            for state in model.timed:
                self._equal(first[state], weights[state] * molecules)
            shown = ((q.Generating(q.Label(state), *self._disc), weights[state] * molecules) for state in model.timed)
            self._say("At time 0 they are those of the start:", *shown)
            return
        earlier = model.until_time_zero()
        _require(not model.instant and not equations.weighted and Feature.VARYING not in earlier.features)
        before = self._equations(earlier, None)
        _require(not before.weighted)
        self._satisfies(before, first, "At time 0 they satisfy the stationary equations from before then:")
        self._is_stationary(earlier, first)


_CONCLUSIONS = {
    True: "The coefficients therefore fall geometrically, and the stationary law is the only such solution.",
    False: "The coefficients therefore fall geometrically. So the process does not explode, and they are its law.",
}


def _require(shown: bool) -> None:
    if not shown:
        raise Unprovable


def _states(model: Model, label: q.Label) -> tuple[str, ...]:
    return model.timed if label == q.WHOLE else (label.name,)


def _coefficients(model: Model) -> Iterator[sp.Expr]:
    """The factor of each rate that depends on time, and each such burst size and chance of being kept."""
    for jump in model.jumps if model.time is not None else ():
        yield jump.rate.as_independent(model.time, as_Add=False)[1]
        yield from (x for _, x in jump.bursts + jump.kept)


def _renamed(statement: sp.Basic, renamed: dict[sp.Symbol, sp.Symbol]) -> sp.Basic:
    """With no comparison judged by SymPy."""
    if statement.is_Relational:
        return statement.func(*(side.xreplace(renamed) for side in statement.args), evaluate=False)
    return statement.func(*(_renamed(part, renamed) for part in statement.args)) if statement.args else statement
