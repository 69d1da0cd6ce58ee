"""Moments in time against the SBML discrete stochastic test suite, each case from its own file."""

import numpy as np
import pytest
import sympy as sp

import derive
from derive.codegen import load_module
from derive.errors import InputError

LINEAR = [1, 2, 3, 4, 6, 7, 9, 10, 11, 12, 13, 14, 17, 19, 20, 22, 24, 26, 37, 38]
DIMERS, EVENTS = [30, 31, 34], [28, 33]
PRECISION = {"abs": 1e-5, "rel": 1e-6}  # the suite gives five decimals, or seven digits


def read_case(public, case):
    """The file, the times, and the mean and the standard deviation of all but its boundary species."""
    file = public / "dsmts" / f"{case:05}.xml"
    table = np.genfromtxt(file.with_suffix(".csv"), delimiter=",", names=True)
    names = {column.removesuffix("mean") for column in table.dtype.names if column.endswith("mean")}
    expected = {name: (table[f"{name}mean"], table[f"{name}sd"]) for name in names if table[f"{name}sd"].any()}
    assert expected
    return file, table["time"], expected


@pytest.mark.parametrize("case", LINEAR)
def test_the_formulas_agree_with_the_suite(public, case):
    file, times, expected = read_case(public, case)
    derivation = derive.solve(file, time="t")
    for name, (mean, deviation) in expected.items():
        moments = [derivation[f"{moment}({name})"] for moment in ("mean", "variance")]
        found = sp.lambdify(derivation.free_names["t"], moments)(times)
        assert found[0] == pytest.approx(mean, **PRECISION)
        assert np.sqrt(np.abs(found[1])) == pytest.approx(deviation, **PRECISION)


@pytest.mark.slow
@pytest.mark.parametrize("case", DIMERS)
def test_the_kernel_agrees_with_the_suite(public, case):
    file, times, expected = read_case(public, case)
    for name, (mean, deviation) in expected.items():
        module = load_module(file, observe=name)
        assert module.mean(time=times) == pytest.approx(mean, **PRECISION)
        assert np.sqrt(module.var(time=times)) == pytest.approx(deviation, **PRECISION)


def test_the_other_cases_have_events(public):
    assert sorted(int(file.stem) for file in (public / "dsmts").glob("*.xml")) == sorted(LINEAR + DIMERS + EVENTS)
    for case in EVENTS:
        with pytest.raises(InputError, match="an event"):
            derive.load_model(public / "dsmts" / f"{case:05}.xml")
