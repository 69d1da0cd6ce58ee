"""Each command in a new process: on its first run, with nothing compiled, and on the next.

If DERIVE_RELEASED names a checkout of an earlier release, the time to a first result is also measured there.
"""

import compileall
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import duration, is_quick, print_table

import derive
from derive.library import library_names

DERIVE = [sys.executable, "-m", "derive"]


def model_file(folder, name, **keys):
    (folder / name).write_text("\n".join(f"{key} = {json.dumps(entry)}" for key, entry in keys.items()))
    return name


def promoter(folder, name, switches, synthesis="g0 -> g0 + m @ s"):
    """A model file with one active state, and a rate of its own for each switch."""
    rates = {f"k{a}_{b}": f"g{a} -> g{b}" for a, b in switches}
    states = sorted({f"g{a}" for a, _ in switches})
    reactions = [*(f"{step} @ {rate}" for rate, step in rates.items()), synthesis, "m -> 0 @ v"]
    return model_file(folder, name, states=states, species=["m"], parameters=[*rates, "s", "v"], reactions=reactions)


def cycle(states):
    return [(a, (a + 1) % states) for a in range(states)]


def two_runs(folder, words, checkout=None):
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(2):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "DERIVE_CACHE": cache}
            if checkout:
                environment["PYTHONPATH"] = str(checkout)
            start = time.perf_counter()
            subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return times


def rows(folder):
    names = library_names()[:2] if is_quick() else library_names()
    solving = max(two_runs(folder, [*DERIVE, "solve", name]) for name in names)
    yield ["`derive solve`, the slowest library model", *map(duration, solving), "3 s"]
    solve, generate = [*DERIVE, "solve"], [*DERIVE, "generate", "-o", "law.py"]
    connected = promoter(folder, "a.toml", list(itertools.permutations(range(5), 2)))
    reversible = promoter(folder, "b.toml", cycle(10) + [(b, a) for a, b in cycle(10)])
    capped = promoter(folder, "c.toml", cycle(2), "g0 -> g0 + m @ s if m < 20")
    batches = ["0 -> 100 m @ s", "m -> 0 @ v"]
    hundreds = model_file(folder, "d.toml", species=["m"], parameters=["s", "v"], reactions=batches)
    jobs = [
        ("`derive --help`", [*DERIVE, "--help"], "0.3 s"),
        ("`derive check three_state`", [*DERIVE, "check", "three_state"], "3 s"),
        ("`derive solve`, 5 fully connected states", [*solve, connected], "10 s"),
        ("`derive solve`, a cycle of 10 states", [*solve, promoter(folder, "e.toml", cycle(10))], "10 s"),
        ("the same, reversible", [*solve, reversible], "10 s"),
        ("`derive solve`, a cycle of 64 states", [*solve, promoter(folder, "f.toml", cycle(64))], "3 s"),
        ("`derive solve`, `0 -> 100 m`", [*solve, hundreds], "3 s"),
        ("`derive generate`, telegraph with synthesis `if m < 20`", [*generate, capped], "3 s"),
        ("`derive generate three_state`", [*generate, "three_state"], ""),
        ("`derive regenerate`", [*DERIVE, "regenerate"], "60 s"),
    ]
    for work, words, target in jobs[: 2 if is_quick() else None]:
        yield [work, *map(duration, two_runs(folder, words)), target]


def first_results(folder):
    np.savetxt(
        folder / "counts.csv",
        np.random.default_rng(0).negative_binomial(2, 0.3, (500, 20)),
        "%d",
        ",",
        header=",".join(f"g{gene}" for gene in range(20)),
        comments="",
    )
    fit = [*DERIVE, "fit", "counts.csv", "--genes", "columns", "--capture", "none", "-o", "fits.csv", "--model"]
    call = [sys.executable, "-c"]
    jobs = [
        ("import `zinb`, one `logpmf`", [*call, "from generated import zinb; zinb.logpmf(3, w=.3, lam=2, h=1)"]),
        (
            "import `telegraph`, one `pmf`",
            [*call, "from generated import telegraph as t; t.pmf(3, k_on=1, k_off=2, k_syn=9, v=1)"],
        ),
        ("`derive fit`, `zinb`, 20 genes", [*fit, "zinb"]),
        ("`derive fit`, `telegraph`, 20 genes", [*fit, "telegraph"]),
    ]
    released = os.environ.get("DERIVE_RELEASED")
    for work, words in jobs[: 1 if is_quick() else None]:
        first, warm = two_runs(folder, words, Path(derive.__file__).parents[1])
        earlier = two_runs(folder, words, Path(released).resolve())[0] if released else None
        compared = [duration(earlier), f"{first / earlier:.2f}"] if earlier else ["", ""]
        yield [work, duration(first), duration(warm), *compared, "0.33"]


def write_bytecode():
    """As pip does when it installs. Under PYTHONDONTWRITEBYTECODE, a checkout is otherwise parsed anew in each run."""
    for checkout in filter(None, [Path(derive.__file__).parents[1], os.environ.get("DERIVE_RELEASED")]):
        for package in ("derive", "generated"):
            compileall.compile_dir(Path(checkout, package), quiet=2)


if __name__ == "__main__":
    write_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Command", "First run", "Next run", "Target"], rows(Path(scratch)))
    with tempfile.TemporaryDirectory() as scratch:  # another, for `derive regenerate` wrote a `generated` there
        header = ["First result", "First run", "Next run", "First run of the release", "Ratio", "Target"]
        print_table(header, first_results(Path(scratch)))
