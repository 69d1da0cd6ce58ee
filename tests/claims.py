"""Claims files for tests."""

import json

from derive import check


def toml(entry):
    if isinstance(entry, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(value)}" for key, value in entry.items()) + " }"
    return json.dumps(entry, ensure_ascii=False).replace("\x7f", "\\u007f")


def write_claims(folder, claims, **top):
    """Each claim is a statement, or a dictionary of keys."""
    lines = [f"{key} = {toml(entry)}" for key, entry in {"model": "telegraph", **top}.items()]
    for claim in claims:
        keys = claim if isinstance(claim, dict) else {"statement": claim}
        lines += ["[[claim]]", *(f"{key} = {toml(entry)}" for key, entry in keys.items())]
    path = folder / "paper.claims.toml"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def claim(statement, **keys):
    return {"statement": statement, **keys}


def findings(folder, *claims, **top):
    found = [result.finding for result in check(write_claims(folder, claims, **top)).results]
    assert not [finding for finding in found if "ended early" in str(finding.remarks)]
    return found
