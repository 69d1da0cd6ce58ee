"""Modules among processes, threads, caches and signals. Each program runs in an interpreter of its own."""

import os
import pickle
import subprocess
import sys
import textwrap

import pytest

import derive
from derive.codegen import loading
from derive.errors import InputError

posix = pytest.mark.skipif(os.name != "posix", reason="it forks, or sends a signal")


def run(folder, program, **variables):
    """The words that the program prints."""
    (folder / "program.py").write_text(textwrap.dedent(program))
    done = subprocess.run(
        [sys.executable, "program.py"],
        cwd=folder,
        env=os.environ | variables,
        text=True,
        capture_output=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@posix
def test_our_threads_leave_forking_and_the_start_method_to_the_user(tmp_path):
    program = """
        import multiprocessing
        import numba, numpy as np, derive
        from derive.runtime.threads import thread_count

        def ours():
            bursty, rates = derive.load_module("bursty"), {"a": 2, "b": 3, "v": 1}
            paths = bursty.simulate(1000, **rates, size=1000, rng=0)
            derive.simulate_experiment("bursty", cells=5, genes=3, values=rates)
            return bursty.logpmf(np.arange(2**21) % 50, **rates).sum() + paths["m"].sum()

        @numba.njit(parallel=True)
        def theirs(n):
            total = 0
            for i in numba.prange(n):
                total += i
            return total

        def child(expected):
            assert (theirs(100), ours()) == (4950, expected)

        expected = ours()
        print(multiprocessing.get_start_method(allow_none=True), thread_count())
        multiprocessing.set_start_method("fork")
        process = multiprocessing.Process(target=child, args=(expected,))
        process.start()
        process.join()
        numba.set_num_threads(2)
        print(process.exitcode, thread_count())
    """
    assert run(tmp_path, program, NUMBA_NUM_THREADS="3") == ["None", "3", "0", "2"]


@posix
def test_loaded_functions_go_into_pools_that_never_saw_the_module(tmp_path):
    program = """
        import functools, multiprocessing, os, shutil
        import derive

        if __name__ == "__main__":
            pools = [multiprocessing.get_context(method).Pool(1) for method in ("spawn", "forkserver")]
            poisson = derive.load_module("poisson", values={"v": 2})
            shutil.rmtree(os.environ["DERIVE_CACHE"])
            for pool in pools:
                with pool:
                    print(*pool.map(functools.partial(poisson.moment, k_syn=6), [1, 2]))
    """
    assert run(tmp_path, program, DERIVE_CACHE=str(tmp_path / "cache")) == ["3.0", "12.0"] * 2


def test_a_pickled_function_is_the_same_one_and_belongs_to_its_version(monkeypatch):
    function = derive.load_module("poisson").pmf
    pickled = pickle.dumps(function)
    assert pickle.loads(pickled) is function
    monkeypatch.setattr(loading, "helpers_hash", lambda: "other")
    with pytest.raises(InputError, match="another version"):
        pickle.loads(pickled)


CACHED = """
from derive.runtime.simd.compiling import kernel

@kernel
def double(x):
    return 2 * x
"""


def test_a_damaged_cache_is_mended(tmp_path):
    """With each import of the file anew, the kernel is looked for on disk."""
    (tmp_path / "cached.py").write_text(CACHED)
    program = """
        import importlib, pathlib, shutil
        import cached

        def hits():
            double = importlib.reload(cached).double
            assert (double(2), double(0.25)) == (4, 0.5)
            return len(double.stats.cache_hits)

        def blank_middle(data):
            return data[: len(data) // 4] + bytes(len(data) // 4) + data[2 * (len(data) // 4) :]

        def files(pattern):
            return sorted(pathlib.Path("cache").rglob(pattern))

        print(hits(), hits())
        for pattern in ("*.nbc", "*.nbi"):
            for damage in (lambda data: b"", lambda data: data[: len(data) // 2], blank_middle):
                for path in files(pattern):
                    path.write_bytes(damage(path.read_bytes()))
                print(hits(), hits())
        first, second = files("*.nbc")
        shutil.copy(first, second)
        print(hits(), hits())
        for path in files("*.nb?"):  # nothing can be read or written there
            path.unlink()
            path.mkdir()
        print(hits(), hits())
    """
    assert run(tmp_path, program, NUMBA_CACHE_DIR="cache") == ["0", "2"] * 7 + ["1", "2", "0", "0"]


def test_a_damaged_module_in_the_cache_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setenv("DERIVE_CACHE", str(tmp_path))
    module = derive.load_module("telegraph", values={"v": 11})
    (path,) = tmp_path.glob("*.py")
    text = path.read_text()
    path.write_text(text[:500])
    del sys.modules[module.__name__]
    assert derive.load_module("telegraph", values={"v": 11}).mean(k_on=1, k_off=1, k_syn=44) == 2
    assert path.read_text() == text


def test_a_file_that_is_generated_anew_never_runs_the_old_code(tmp_path):
    program = """
        import importlib, derive

        def generate(v):
            derive.generate("poisson", "alone.py", values={"v": v})

        generate(2)
        import alone
        generate(4)
        print(alone.mean(k_syn=8), importlib.reload(alone).mean(k_syn=8))
    """
    assert run(tmp_path, program) == ["4.0", "2.0"]


def test_modules_work_where_the_user_has_disabled_numba(tmp_path):
    derive.generate("poisson", tmp_path / "alone.py")
    program = """
        import numba, alone

        rates = {"k_syn": 2, "v": 1}
        print(f"{alone.pmf(0, **rates):.6f}", alone.simulate(0, **rates)["m"], type(numba.njit(lambda: 0)).__name__)
    """
    assert run(tmp_path, program, NUMBA_DISABLE_JIT="1") == ["0.135335", "0", "function"]


@posix
def test_ctrl_c_ends_calls_that_would_take_hours(tmp_path):
    program = """
        import os, signal, threading
        import numpy as np, derive

        signal.signal(signal.SIGINT, signal.default_int_handler)
        bursty, telegraph = derive.load_module("bursty"), derive.load_module("telegraph")
        reduced = derive.load_module("three_state", reduced=True)
        switching, endless = {"k_on": 1, "k_off": 1, "v": 1}, {"max_events": 1e18, "rng": 0}
        stuck = {"a1": 1, "a2": 1, "a3": 0, "b2": 0, "b3": 0, "v": 1, "s": 1}
        calls = [
            lambda n: bursty.simulate(n**3, a=1, b=1, v=1, **endless),
            lambda n: reduced.simulate(10, **stuck, b1=1 / n**3, **endless),
            lambda n: telegraph.pmf(1, **switching, k_syn=np.full(64 + n // 20, n)),
            lambda n: telegraph.score(1, **switching, k_syn=np.full(n, n)),
            lambda n: bursty.ppf(np.full(n, 0.5), a=np.arange(n) + n**2, b=1, v=1),
        ]
        for call in calls:
            call(40)
            timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
            timer.start()
            try:
                call(10**6)
            except KeyboardInterrupt:
                timer.join()
                print(threading.active_count())
    """
    assert run(tmp_path, program, NUMBA_NUM_THREADS="2") == ["1"] * 5
