"""Every example in the README and the docs runs, and prints what its page says.

`python` and `sh` blocks run in order, in an empty folder. A block whose language is followed by a name is that file.
An `output` block is all that the block before it prints. In a `python` block, `# prints TEXT` gives one printed line.
In both, `...` stands for any text within a line, or alone for any lines, and indentation does not count.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import derive
from derive.cli import main

ROOT = Path(__file__).parent.parent
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"adapters", "sbml", "tutorial-derive", "tutorial-fit"}  # they compile what no quick test does


def run_command(line):
    """In this process where possible, so that compiled code is shared. `# exit N` names the expected status."""
    expected = int(found[1]) if (found := re.search(r"# exit(?:s| status)? (\d)", line)) else 0
    words = shlex.split(line, comments=True)
    if not words:
        return ""
    if words[0] == "derive" and not set(words) & {"|", ">", "||", "&&"}:
        result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert result.exit_code == expected, result.output
        return result.stdout
    finished = subprocess.run(line, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": PATH})
    assert finished.returncode == expected, finished.stdout + finished.stderr
    return finished.stdout


def assert_prints(shown, printed):
    def lines(text):
        return "".join(f"{line.strip()}\n" for line in text.strip().splitlines())

    pattern = re.sub(r"(?m)^\.\.\.\n", "\0", lines(shown))
    pattern = re.escape(pattern).replace("\0", r"(?:.*\n)*").replace(re.escape("..."), ".*")
    assert re.fullmatch(pattern, lines(printed)), f"The page shows\n{shown}\nbut the example prints\n{printed}"


def run_page(text, name):
    names, printed = {}, ""
    for language, file, body in re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```$", text, re.M | re.S):
        if file:
            Path(file).write_text(body, encoding="utf-8")
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(compile(body, name, "exec"), names)
            printed = stream.getvalue()
            assert_prints("\n...\n".join(["", *re.findall(r"# prints (.*)", body), ""]), printed)
        elif language == "sh":
            printed = "".join(map(run_command, body.replace("\\\n", " ").splitlines()))
        elif language == "output":
            assert_prints(body, printed)


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.stem, marks=[pytest.mark.slow] if page.stem in SLOW else []) for page in PAGES]
)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    for framework in re.findall(r"^import (torch|jax|pymc)", page.read_text(encoding="utf-8"), re.M):
        pytest.importorskip(framework)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_page(page.read_text(encoding="utf-8"), str(page))


@pytest.mark.parametrize(
    ("comment", "output", "right"),
    [
        ("# prints 0.25", "0.25\n12\nend", True),
        ("# prints 0.2...", "...\n12\n...", True),
        ("# prints 0.2", "...", False),
        ("", "0.25\n12", False),
        ("", "...\n2\n...", False),
        ("", "...\nend\n...\n12", False),
    ],
)
def test_a_wrong_output_is_noticed(comment, output, right):
    page = f"```python\nprint(1 / 4, 12, 'end', sep='\\n')  {comment}\n```\n\n```output\n{output}\n```\n"
    with contextlib.nullcontext() if right else pytest.raises(AssertionError, match="The page shows"):
        run_page(page, "page")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, heading in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"\s]*)#?([^)"\s]*)', text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"


def test_the_index_has_every_public_name():
    index = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in derive.__all__ if not re.search(rf"`{name}\b", index)] == []
