import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.library import regeneration, reports


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, on a library of chosen models."""

    def regenerate(*options, library=("poisson",)):
        monkeypatch.setattr(regeneration, "library_names", lambda: list(library))
        return CliRunner().invoke(main, ["regenerate", "--out", str(tmp_path), *options])

    return regenerate


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_check_writes_nothing_and_fails_on_a_difference(run, tmp_path):
    assert (run("--check").exit_code, contents(tmp_path)) == (1, {})
    assert (run().exit_code, run("--check").exit_code) == (0, 0)
    module = tmp_path / "generated" / "poisson.py"
    module.write_text(module.read_text() + "changed = True\n")
    result = run("--check")
    assert result.exit_code == 1
    assert "generated/poisson.py differs" in result.output
    assert (run().exit_code, run("--check").exit_code) == (0, 0)


def test_the_output_imports_without_the_engine(run, tmp_path):
    run()
    script = (
        "import sys; from generated import poisson; print(poisson.mean(k_syn=6, v=2), poisson.__file__);"
        "assert not {'derive', 'sympy'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.startswith(f"3.0 {tmp_path}")


def test_a_users_file_is_never_overwritten(run, tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "poisson.md").write_text("my notes")
    before = contents(tmp_path)
    result = run()
    assert (result.exit_code, contents(tmp_path)) == (2, before)
    assert "was not written by derive regenerate" in result.output


def test_only_its_own_stale_files_are_removed(run, tmp_path):
    run(library=("poisson", "zipoisson"))
    stale, copy = tmp_path / "generated" / "zipoisson.py", tmp_path / "generated" / "mine.py"
    copy.write_text(stale.read_text())
    assert "no longer generated" in run("--check").output
    run()
    assert (stale.exists(), copy.exists(), run("--check").exit_code) == (False, True, 0)


def test_an_interrupted_run_leaves_the_old_files_whole(run, tmp_path, monkeypatch):
    run()
    before = contents(tmp_path)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    assert run(library=("poisson", "zipoisson")).exit_code != 0
    assert contents(tmp_path) == before


def test_help_and_list_load_neither_sympy_nor_numba():
    script = (
        "import sys; from derive.cli import main\n"
        "for words in (['--help'], ['list']): main(words, standalone_mode=False)\n"
        "assert not {'sympy', 'numba', 'numpy'} & set(sys.modules)"
    )
    assert (
        "telegraph" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    )


def test_the_engine_imports_where_no_cache_can_be_written():
    script = (
        "from numba.core import caching; caching.CacheImpl._locator_classes = []\n"
        "import derive; print(derive.read_counts([[1, 2]], genes='rows').cells, derive.fit, derive.census)"
    )
    assert "function fit" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_an_unexpected_verdict_is_an_error_and_nothing_is_written(run, tmp_path, tmp_path_factory, monkeypatch):
    claims = tmp_path_factory.mktemp("library") / "claims.toml"
    claims.write_text('model = "poisson"\n[[claim]]\nid = "wrong"\nstatement = "fano == 2"\n')
    audit = derive.check(claims)
    monkeypatch.setattr(reports, "check", lambda _, **options: audit)
    monkeypatch.setattr(regeneration, "ProcessPoolExecutor", ThreadPoolExecutor)  # so that the jobs see the patch
    result = run()
    assert (result.exit_code, contents(tmp_path)) == (1, {})
    assert "'wrong' is refuted" in result.output
