"""The examples' formulas were typed in, not derived, so each verdict compares two routes."""

from pathlib import Path

import pytest

import derive

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = sorted({path.name.split(".")[0] for path in EXAMPLES.glob("*.toml")})


@pytest.mark.parametrize("name", NAMES)
def test_every_verdict_is_as_expected(name):
    audit = derive.check(EXAMPLES / f"{name}.claims.toml", time_limit=120)
    assert audit.passed, audit.to_json()
    # Each exact formula is proved.
    exact = [each for each in audit.results if not each.claim.printed and "==" in each.claim.statement.text]
    assert {result.verdict for result in exact} <= {"proved"}


def test_every_example_is_listed():
    readme = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert all(f"`{name}`" in readme for name in NAMES)
