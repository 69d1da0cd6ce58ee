import random
from fractions import Fraction
from functools import cache
from pathlib import Path

import pytest

from derive import check
from derive.library import library_names

audited = cache(check)


def point(result):
    return {str(name): Fraction(str(value)) for name, value in result.finding.counterexample.point}


@pytest.mark.parametrize("name", library_names())
def test_every_verdict_is_as_expected(name):
    audit = audited(name)
    assert [result.id for result in audit.results if not result.as_expected] == []
    assert "ended early" not in str([result.finding.remarks for result in audit.results])


def test_the_paper_has_five_errata_and_all_else_is_proved():
    audit = audited("three_state")
    assert audit["wait-for-a-burst"].verdict == "confirmed"  # a claim of ours, beyond the paper
    errata = [result for result in audit.results if result.verdict != "proved" and result.id != "wait-for-a-burst"]
    assert [result.id for result in errata] == [
        "bimodal",
        "generating-function",
        "w-estimator",
        "lam-estimator",
        "appendix-generating-function",
    ]
    for result in errata:
        assert result.verdict == "refuted"
        assert result.finding.repair.verdict == "proved"
        assert result.finding.derived
        assert [other.verdict for other in audit.corrections(result.id)] == ["proved"]


def test_the_third_shape_fails_on_its_boundary_alone():
    result = audited("three_state")["bimodal"]
    at = point(result)
    assert (at["lam"] - 1) * at["h"] == 2
    chance = (1 - at["w"]) * at["lam"] * at["h"] / (1 + at["h"]) ** (at["lam"] + 1)
    assert result.finding.counterexample.left == result.finding.counterexample.right == str(chance)
    assert result.finding.repair.formula.text.startswith("2 < (lam - 1)*h")


def test_the_estimators_are_repaired_in_the_authors_symbols():
    audit = audited("three_state")
    values = audit["w-estimator"].finding.counterexample
    assert Fraction(values.left) + Fraction(values.right) == 1
    assert audit["lam-estimator"].finding.repair.formula.text == "lam == (mean + fano - h - 1)/h"
    derived = {str(quantity): str(formula) for quantity, formula in audit["lam-estimator"].finding.derived}
    assert derived == {"mean": "h*lam*(1 - w)", "fano": "h*lam*w + h + 1"}
    assert "m, 0, inf" in audit["generating-function"].finding.repair.formula.text


def test_census_has_one_erratum():
    assert [result.id for result in audited("census").results if result.verdict == "refuted"] == ["two-multinomials"]
    assert audited("kim")["variance"].verdict == "proved"


def test_a_slice_of_the_mutants(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import mutation

    cases = random.Random(4).sample(mutation.make_cases(["telegraph", "zinb", "self_repression"], seed=4), 70)
    mutation.audit(cases)
    false = mutation.false_mutants(cases)
    single = [case for case in false if case.kind in mutation.SINGLE_EDITS]
    assert len(single) > 20
    assert {case.finding.verdict for case in false} == {"refuted"}
    assert {case.finding.verdict for case in cases if not case.is_mutant} == {"proved"}
    assert sum(map(mutation.is_restored, single)) >= 0.9 * len(single)


@pytest.mark.slow
def test_a_mutant_of_each_claim_beyond_one_stationary_species(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import mutation

    def is_beyond(claim):
        plain = claim.regimes == ("stationary",) and len(claim.model.species) == 1 and not claim.model.features
        return claim.regimes and not plain

    kinds = ("sign", "factor", mutation.LAST_DIGIT)
    every = mutation.make_cases([*library_names(), *mutation.EXAMPLES], seed=2)
    chosen = {(case.library, case.claim.id): case for case in every if case.kind in kinds and is_beyond(case.claim)}
    cases = list(chosen.values())
    mutation.audit(cases)
    false = mutation.false_mutants(cases)
    assert len(false) > 25
    assert [case.statement for case in false if case.finding.verdict != "refuted"] == []
