"""How sound, decisive and helpful the audit is, on mutants and rewritings of the true equalities of the library and
the examples."""

import random
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import sympy as sp
from auditing import HOLDS, rows, share, timed_findings
from mutants import HIDDEN_ERRORS, LAST_DIGIT, SINGLE_EDITS, hidden_errors, last_digit, single_edits, true_forms
from timing import duration, is_quick, print_table

from derive.audit.problem import Problem
from derive.audit.reading import read_claims_file
from derive.audit.rewriting import equalities, printed_side, words
from derive.findings import Claim, Finding
from derive.language.meaning import value
from derive.language.quantities import Quantity
from derive.language.syntax import Node, parse_formula, unparse
from derive.library import library_names

EXAMPLES = sorted(map(str, (Path(__file__).parents[1] / "examples").glob("*.claims.toml")))


@dataclass
class Case:
    library: str  # a name of the library, or the path of a claims file
    claim: Claim
    definitions: dict
    kind: str
    statement: str
    kept: Node  # the side that was left alone
    original: Node  # the other side, before it was changed
    finding: Finding | None = None
    seconds: float = 0

    @property
    def is_mutant(self):
        return self.kind in (*SINGLE_EDITS, *HIDDEN_ERRORS, LAST_DIGIT)


def make_cases(names, seed):
    """For each equality: one mutant of each kind that applies to it, and each of its rewritings."""
    pick, cases = random.Random(seed), []
    for name in names:
        for entry in read_claims_file(name).entries:
            claim = entry.claim
            if claim.expect != "holds" or claim.limit:
                continue
            fixed = dict(claim.at)
            taken = (*fixed, *entry.definitions, *claim.integers)
            rates = [rate for rate in map(str, claim.model.parameters) if rate not in taken]
            for pair in equalities(parse_formula(claim.statement.text)):
                is_number = pair.children[1].kind == "number" or (claim.printed and printed_side(pair) == 1)
                kept, side = pair.children[:: -1 if is_number else 1]
                if side == Node("name", "inf"):
                    continue
                if claim.printed:
                    text = f"{unparse(side)} == {last_digit(kept)}"
                    cases.append(Case(name, claim, entry.definitions, LAST_DIGIT, text, side, kept))
                    continue
                spoken = list(dict.fromkeys(words(side)))
                defined = [
                    word for word in spoken if word in entry.definitions and not entry.definitions[word].arguments
                ]
                integers = [word for word in claim.integers if word in words(pair)]
                mutants = single_edits(side, rates + defined, integers) | hidden_errors(
                    side, free(rates, claim), integers
                )
                texts = {
                    kind: f"{unparse(kept)} == {unparse(pick.choice(new))}" for kind, new in mutants.items() if new
                }
                texts |= true_forms(kept, side, rates)
                cases += [Case(name, claim, entry.definitions, kind, text, kept, side) for kind, text in texts.items()]
    return cases


def free(rates, claim):
    """The rates that nothing bounds, so that any of them can exceed any other."""
    bounded = {str(symbol) for stage in claim.model.measurement for symbol in sp.Tuple(*stage.arguments).free_symbols}
    bounded |= {word for assumption in claim.assume for word in words(parse_formula(assumption.text))}
    return [rate for rate in rates if rate not in bounded]


def model_key(model):
    return model.source if model.source in library_names() else str(Path(model.source).resolve())


def claim_keys(case):
    claim = case.claim
    keys = {
        "model": model_key(claim.model),
        "printed": claim.printed,
        "reduced": claim.reduced,
        "integers": claim.integers,
        "reals": claim.reals,
    }
    keys |= {"assume": [assumption.text for assumption in claim.assume], "statement": case.statement}
    given = claim.overrides
    keys |= {"time": claim.time.text} if claim.time else {}
    options = {"start": dict(given.start), "before": dict(given.before), "copies": given.copies, "fast": claim.fast}
    options |= {"observe": {name or text: text for name, text in given.observe}, "approximation": given.approximation}
    keys |= {key: option for key, option in options.items() if option}
    return keys | {"at": {str(variable): given.text for variable, given in claim.at}}


def audit(cases):
    with tempfile.TemporaryDirectory() as folder:
        for name in dict.fromkeys(case.library for case in cases):
            chosen = [case for case in cases if case.library == name]
            definitions = read_claims_file(name).definitions.values()
            heads = (
                f"{each.name}({', '.join(each.arguments)})" if each.arguments else each.name for each in definitions
            )
            define = {head: unparse(each.body) for head, each in zip(heads, definitions, strict=True)}
            file_keys = {"model": model_key(read_claims_file(name).model), "define": define}
            findings = timed_findings(Path(folder), file_keys, list(map(claim_keys, chosen)))
            for case, (finding, seconds) in zip(chosen, findings, strict=True):
                if finding.verdict == "refused" and not case.is_mutant:
                    raise ValueError(f"{case.statement}: {finding.method}")
                case.finding, case.seconds = finding, seconds


def changes_nothing(case):
    """Whether an edit left the value as it was, as a swap of two equal names does. SymPy judges, not the audit."""
    if case.kind not in SINGLE_EDITS:
        return False
    problem = Problem(case.claim, case.definitions)
    edited = parse_formula(case.statement).children[1]
    old, new = (problem.closed_value(value(side, problem.scope)) for side in (case.original, edited))
    pick = random.Random(0)
    for count in (1, 2, 5):
        point = {
            symbol: count + place if symbol.is_integer else sp.Rational(pick.randint(30, 90), 101)
            for place, symbol in enumerate(sorted((old - new).free_symbols, key=str))
        }
        gap = (old - new).subs(point)
        gap = gap.doit() if gap.has(sp.Limit, sp.Subs, sp.Sum, Quantity) else gap
        gap = gap.replace(lambda part: isinstance(part, Quantity), lambda part: sp.Rational(1, 2 + len(str(part))))
        if not (gap.is_number and gap.is_finite is not False and abs(gap.evalf(30, maxn=60)) < 1e-25):
            return False
    return True


def is_restored(case):
    """Whether the repair holds and left the rest alone, so that the edited side equals the original."""
    repair = case.finding.repair
    return bool(repair) and not repair.definition and parse_formula(repair.formula.text).children[0] == case.kept


def false_mutants(cases):
    return [
        case for case in cases if case.is_mutant and (case.finding.verdict == "refuted" or not changes_nothing(case))
    ]


def verdict_in(*verdicts):
    return lambda case: case.finding.verdict in verdicts


def main():
    cases = make_cases(["poisson", "zipoisson"] if is_quick() else [*library_names(), *EXAMPLES], seed=1)
    audit(cases)
    refused = [case for case in cases if case.finding.verdict == "refused"]
    cases = [case for case in cases if case.finding.verdict != "refused"]
    false, true = false_mutants(cases), [case for case in cases if not case.is_mutant]
    tests = (verdict_in("refuted"), verdict_in("undecided"), verdict_in(*HOLDS), is_restored)
    print_table(
        ["False mutants", "Count", "Refuted", "Undecided", "Proved or confirmed", "Restored", "Median"],
        rows(false, *tests),
    )
    tests = map(verdict_in, ("proved", "confirmed", "undecided", "refuted"))
    print_table(["True forms", "Count", "Proved", "Confirmed", "Undecided", "Refuted", "Median"], rows(true, *tests))
    single = [case for case in false if case.kind in SINGLE_EDITS]
    print(f"Single edits restored: {share(sum(map(is_restored, single)), len(single))} of {len(single)}.")
    print(f"Edits that changed no value, and are left out: {len(cases) - len(false) - len(true)}.")
    print(f"Edits that left no valid claim, and were refused: {len(refused)}.")
    print(f"Median claim: {duration(statistics.median(case.seconds for case in cases))};", end=" ")
    print(f"slowest: {duration(max(case.seconds for case in cases))}.\n")
    misses = [case for case in false if case.finding.verdict != "refuted"]
    for case in misses + [case for case in true if case.finding.verdict not in HOLDS]:
        print(f"- {case.finding.verdict} ({Path(case.library).name}, {case.kind}): {case.statement}")


if __name__ == "__main__":
    main()
