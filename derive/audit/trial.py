"""A problem tried at its sample points, and the verdict that follows."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import sympy as sp
from flint import ctx
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import Imprecise, NoValue, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point, Truth, exact
from derive.algebra.field import shorter
from derive.audit.calculus.context import MARGIN_DIGITS
from derive.audit.convergence import divergence
from derive.audit.coverage import failing_ends, irrational_points
from derive.audit.descent import Descent
from derive.audit.distributions import AnyDistribution
from derive.audit.equations import by_master_equation
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator, precisions, rigorous_truth, settle, truth_at
from derive.audit.evidence import Evidence
from derive.audit.margins import goals
from derive.audit.oracles import MayExplode
from derive.audit.problem import Problem, infinite_processes, on_sides
from derive.audit.proofs import by_substitution, with_formulas_put_in
from derive.audit.sampling import Sampler, is_moderate, spelled
from derive.audit.worker import allowance, clock
from derive.findings import Verdict
from derive.language.quantities import Probability, Quantity
from derive.proving import Proof, proof_of, prove

_MOST_TIES = 3
_MOST_POLES = 10
_MOST_MISSED, _MOST_SLOW_MISSES = 25, 2
_MOST_MOVES = 5
_SHARE_OF_GUARD = 0.15


def _taken_until(points: Iterator[Point], is_enough: Callable[[], bool]) -> Iterator[Point]:
    while not is_enough() and (point := next(points, None)) is not None:
        yield point


class Trial:
    """`deadline` is a time by the worker's clock."""

    def __init__(self, problem: Problem, deadline: float) -> None:
        self.problem, self.deadline = problem, deadline
        self.sampler = Sampler(
            problem.variables,
            problem.domain,
            problem.statement,
            problem.oracle,
            problem.is_costly,
            problem.times,
            problem.rates_on_the_way,
        )
        self.failure: Point | None = None
        self.proof: Proof | None = None
        self.evidence = Evidence(problem)
        self._tiny_gap = ""

    def verdict(self) -> tuple[Verdict, str]:
        """With its method or reason."""
        problem = self.problem
        first = self.sampler.first_points()
        # Where the reference is slow, the points that guard a proof must leave time for it.
        until = clock() + (self.deadline - clock()) * (_SHARE_OF_GUARD if problem.needs_reference else 1)
        self._try(_taken_until(first, lambda: clock() > until and self.evidence.is_meaningful))
        if self.failure is None and self.evidence.is_meaningful:
            if own := by_master_equation(problem):
                self.proof = own
                return "proved", own.method
            proof = self._proof()
            end = max(self._halfway(), time.monotonic() + allowance(_SHARE_OF_GUARD))  # one point may have taken all
            if proof := with_formulas_put_in(problem, proof) if proof else by_substitution(problem, end):
                if proof.needs_convergence and self.evidence.may_diverge:
                    return "undecided", self.evidence.doubt() or ""
                if proof.needs_convergence and (far := divergence(problem, self.sampler)):
                    return "undecided", far
                self.proof = proof
                return "proved", proof.method
        self._try(first)
        covered = self._try(self.sampler.edge_points())
        if problem.times or (problem.derived and len(problem.derived.model.species) > 1):
            covered = covered and self._try(self.sampler.time_points())
        finished = covered and self._try(self.sampler.random_points())
        covered = covered and self._try_doubtful_assumptions()
        self.failure = self.failure if self.failure is not None else self._on_a_closer_look()
        is_open = self.failure is None and not any(isinstance(error, MayExplode) for _, error in self.evidence.missed)
        doubt = (self._far_out() or self._search()) if is_open and self.evidence.held else None
        if self.failure is not None:
            if infinite_processes(problem.statement) and self._proof():
                where = spelled(self.failure)
                return "undecided", f"a fault in derive: exact algebra shows it, but its value denies it at {where}"
            return "refuted", f"it fails at an exact point{self._grounds()}{self._tiny_gap}"
        enough = finished or len(self.evidence.held) >= (10 if problem.is_costly else 100)
        if not (covered and enough):
            return "undecided", "the time limit was reached"
        if (
            doubt := self.evidence.doubt()
            or doubt
            or divergence(problem, self.sampler)
            or irrational_points(problem, self.evidence.held)
        ):
            return "undecided", doubt
        return "confirmed", self.evidence.summary() + ("" if finished else ", where the time limit ended the sample")

    def variants(self, point: Point) -> list[Point]:
        """The point itself; or beside `ddt`, the point with each distribution that meets the assumptions."""
        problem = self.problem
        if not isinstance(problem.oracle, AnyDistribution):
            return [point]
        premise, formulas = sp.And(*problem.premises), sp.Tuple(problem.statement, *problem.cancelled)
        try:
            found = problem.oracle.variants(formulas, premise, point)
        except Imprecise as error:
            self.evidence.missed.append((point, error))
            return []
        return [each for each in found if truth_at(premise, each, problem.oracle) is Truth.TRUE]

    def _try(self, points: Iterable[Point]) -> bool:
        """Whether there was time."""
        # In time the reference is slow to give up, as it must at every point of a model that explodes.
        is_slow = self.problem.needs_reference and "stationary" not in self.problem.claim.regimes
        most_missed = _MOST_SLOW_MISSES if is_slow else _MOST_MISSED
        for point in points if self.failure is None else ():
            if clock() > self.deadline:
                return False
            missed = len(self.evidence.missed)
            for variant in self.variants(point):
                if self._fails(variant):
                    return True
            if clock() > self.deadline and self.evidence.held and len(self.evidence.missed) > missed:
                del self.evidence.missed[missed:]  # the time limit cut this point short, as it does those after it
                return False
            if len(self.evidence.missed) > most_missed + 2 * len(self.evidence.held):
                break
        return True

    def _fails(self, point: Point, moves: int = 0) -> bool:
        """Evaluate the claim at the point, and note the outcome."""
        self.evidence.tried.append(point)
        try:
            truth = self._truth(point)
        except Undefined:
            self.evidence.poles.append(point)
        except Imprecise as error:
            # The sample reaches as far as numbers can be computed. A point beyond that makes way for a nearer one.
            may_move = isinstance(error, TooCostly) and point not in self.sampler.marked and clock() < self.deadline
            if may_move and moves < _MOST_MOVES and (nearer := self.sampler.nearer(point)):
                return self._fails(nearer, _MOST_MOVES if is_moderate(point) else moves + 1)
            self.evidence.missed.append((point, error))
        else:
            if truth is Truth.FALSE or (truth is Truth.LIKELY_FALSE and self._fails_by_a_tie(point)):
                self.failure = point
            else:
                (self.evidence.held if truth > 0 else self.evidence.ties).append(point)
        return self.failure is not None

    def _try_doubtful_assumptions(self) -> bool:
        """A point that may lie inside the assumptions is missed, unless the statement holds there anyway."""
        problem = self.problem
        for point in filter(is_moderate, list(self.sampler.unknown)):
            if clock() > self.deadline:
                return False
            if self.failure is None and truth_at(problem.statement, point, problem.oracle) <= 0:
                self.evidence.missed.append((point, OutOfReach("the assumptions have no value that could be found")))
                break
        return True

    def _far_out(self) -> str | None:
        """Follow each variable to the ends of its range. The result is as that of `_search`."""
        problem = self.problem
        if problem.needs_reference or not (
            self.sampler.branches or any(goals(problem.statement)) or problem.domain.has(sp.Or)
        ):
            return None
        for end, way in failing_ends(problem, self.evidence.held[0]):
            for point in filter(self.sampler.inside, way):
                if truth_at(problem.statement, point, problem.oracle) is Truth.FALSE:
                    self.failure = point
                    break
            return f"it fails for {end}, but at no point that could be evaluated"
        return None

    def _search(self) -> str | None:
        """Seek the least margin of each inequality. The result is why that leaves the claim open, if it does."""
        doubt = None
        has_room = self.problem.variables or not self.problem.has_law
        for goal in goals(self.problem.statement) if has_room else ():
            descent = Descent(self.problem, goal, list(self.evidence.held), self.deadline)
            try:
                for point in descent.suspects():
                    if self.sampler.inside(point) and self._judged_false(point):
                        return None
            except TimeoutError:
                return "the time limit ended the search for its least margin"
            doubt = doubt or descent.doubt
        return doubt

    def _judged_false(self, point: Point) -> bool:
        self.sampler.marked.append(point)
        return self._fails(point)

    def _truth(self, point: Point) -> Truth:
        problem = self.problem
        for process in problem.cancelled:
            if not process.free_symbols <= point.keys():
                raise OutOfReach("a limit, sum or derivative that cancels was not shown to exist")
            if settle(sp.Lt(sp.Abs(process, evaluate=False), sp.oo, evaluate=False), point, problem.oracle) < 0:
                raise NoValue("a limit that cancels is infinite")
        try:
            return settle(problem.statement, point, problem.oracle)
        except TooCostly:
            # No other point can take the place of the only one.
            if problem.variables or problem.statement == problem.open or not problem.has_law:
                raise
        except Undefined:
            if not (problem.quantities and problem.has_law and self._pole_may_be_ours(point)):
                raise
        truth = settle(problem.open, point, problem.oracle)
        self.evidence.rescued.append(point)
        return truth

    def _pole_may_be_ours(self, point: Point) -> bool:
        """The reference is slow, so the author's formulas are tried first; and far out or late, ours too."""
        problem = self.problem
        relations = [part for part in sp.And.make_args(problem.open) if isinstance(part, Relational)]
        own = [side for relation in relations for side in relation.args if not side.has(Quantity)]
        if is_moderate(point) and len(self.evidence.poles) <= _MOST_POLES:
            return len(relations) > 1 or not self._has_pole(own, point)
        forms = [form for form in map(problem.oracle.form, problem.quantities) if form is not None]
        return not self._has_pole(own, point) and self._has_pole(forms, point)

    def _has_pole(self, formulas: Iterable[sp.Expr], point: Point) -> bool:
        for formula in formulas:
            try:
                with ctx.workprec(FIRST_PRECISION), suppress(Imprecise):
                    ClaimEvaluator(point, self.problem.oracle).extended(formula)
            except Undefined:
                return True
        return False

    def _grounds(self) -> str:
        if not (self.problem.needs_reference or self.failure in self.evidence.rescued):
            return ""
        return f", by the reference, with a gap of over 10^{MARGIN_DIGITS} times that value's stated error"

    def _on_a_closer_look(self) -> Point | None:
        """A failure that shows only at three times the digits, or once the common terms of two sides cancel."""
        statement = self.problem.statement
        most = int(statement.has(sp.Eq) and not self.problem.needs_reference) if self.problem.is_costly else 4
        for point in self.evidence.held[:most]:
            with ctx.workprec(precisions(statement)[1]), suppress(Undefined, Imprecise):
                if rigorous_truth(statement, point, self.problem.oracle) is Truth.FALSE:
                    return point
                if isinstance(statement, sp.Eq) and not statement.has(sp.oo):
                    at = ClaimEvaluator(point, self.problem.oracle)
                    gap = balls.real(at.value(shorter(statement.lhs - statement.rhs)))
                    if not gap.contains(0) and at.ledger.is_rigorous:
                        self._tiny_gap = f", where left - right is {gap.str(3, radius=False)}"
                        return point
        return None

    def _proof(self) -> Proof | None:
        problem = self.problem
        # To read a sum or a limit at all, the prover must show that it is finite.
        existing = (sp.Eq(process + 1, process + 1, evaluate=False) for process in problem.cancelled)
        whole = sp.Tuple(sp.And(problem.statement, *existing), *problem.assumptions)
        # To the prover, a quantity without a formula would be a constant.
        if problem.needs_reference or not all(isinstance(left, Probability) for left in whole.atoms(Quantity)):
            return None
        statement, *assumptions = whole
        written = problem.open if problem.quantities else None
        if proof := proof_of(statement, assumptions, self._halfway(), written):
            return proof
        probabilities = problem.oracle.all_microstates() if isinstance(problem.oracle, AnyDistribution) else None
        if not probabilities or not whole.atoms(Probability) <= set(probabilities):
            return None
        # The prover knows only that no probability is negative. Here they also add up to 1.
        rest = {probabilities[0]: 1 - sp.Add(*probabilities[1:])}
        statement, *assumptions = (on_sides(part, lambda side: side.xreplace(rest)) for part in whole)
        return proof_of(statement, assumptions, self._halfway(), written)

    def _halfway(self) -> float:
        """As a value of time.monotonic()."""
        return time.monotonic() + (self.deadline - clock()) / 2

    def _fails_by_a_tie(self, point: Point) -> bool:
        """Whether the statement is false once the sides that seem equal are proved to be."""
        statement, oracle = self.problem.statement, self.problem.oracle
        if (len(self.evidence.ties) >= _MOST_TIES and point not in self.sampler.marked) or statement.has(Quantity):
            return False
        numbers = {variable: exact(value) for variable, value in point.items()}
        settled = {}
        for relation in sorted(statement.atoms(Relational), key=str):
            if truth_at(sp.Eq(*relation.args, evaluate=False), point, oracle) is Truth.LIKELY:
                with sp.evaluate(False):
                    there = sp.Eq(*(side.xreplace(numbers) for side in relation.args), evaluate=False)
                if prove(there, [], self._halfway()):
                    settled[relation] = relation.func(0, 0)
        return bool(settled) and truth_at(statement.xreplace(settled), point, oracle) is Truth.FALSE
