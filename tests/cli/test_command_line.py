"""What holds for every command: encodings, exit statuses and repeated options."""

import io
import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from derive.cli import COMMANDS, main

GREEK = 'title = "Gène ρ"\nspecies = ["m"]\nparameters = ["α", "ρ"]\nreactions = ["0 -> m @ α", "m -> 0 @ ρ"]\n'


@pytest.fixture
def greek(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gene.toml").write_text(GREEK, encoding="utf-8")
    claims = 'model = "gene.toml"\n[[claim]]\nid = "μ"\nstatement = "mean == α/ρ"\n'
    (tmp_path / "claims.toml").write_text(claims, encoding="utf-8")


def test_redirected_output_is_utf8_whatever_the_locale(greek):
    command = [sys.executable, "-m", "derive", "check", "claims.toml", "-v"]
    finished = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert finished.returncode == 0, finished.stderr
    assert "μ" in finished.stdout.decode("utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp932"])
def test_json_reads_the_same_in_any_encoding(greek, encoding):
    result = CliRunner(charset=encoding).invoke(main, ["solve", "gene.toml", "--json"])
    assert json.loads(result.stdout_bytes.decode(encoding))["parameters"] == ["α", "ρ"]


def test_a_terminal_shows_a_letter_that_it_lacks_as_an_escape(greek, monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    screen = Terminal()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(screen, encoding="cp1252"))
    main(["solve", "gene.toml"], standalone_mode=False)
    assert screen.getvalue().decode("cp1252").startswith("Gène \\u03c1")


@pytest.mark.parametrize(
    ("error", "status"),
    [(ZeroDivisionError(), 3), (MemoryError(), 3), (EOFError(), 3), (KeyboardInterrupt(), 130), (OSError("full"), 2)],
)
def test_no_failure_has_the_status_of_a_refuted_claim(monkeypatch, error, status):
    def fail():
        raise error

    monkeypatch.setattr("derive.library.library_names", fail)
    assert CliRunner().invoke(main, ["list"]).exit_code == status


def test_a_closed_pipe_is_quiet_and_is_no_refutation():
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([sys.executable, "-m", "derive", "list"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


@pytest.mark.parametrize("name", COMMANDS)
def test_an_option_with_one_value_is_refused_when_repeated(name):
    for option in main.get_command(None, name).params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            result = CliRunner().invoke(main, [name, option.opts[0], "1", option.opts[-1], "2"])
            assert result.exit_code == 2
            assert f"{max(option.opts, key=len)} takes one value, and is given 2 times" in result.stderr


def test_flags_and_lists_may_be_repeated():
    result = CliRunner().invoke(main, ["solve", "bursty", "--json", "--json", "--set", "a=2", "--set", "b=3"])
    assert json.loads(result.stdout)["values"] == {"a": "2", "b": "3"}
