"""No name of a model, of the template or of a helper can take the place of another."""

import builtins
import json
import keyword
import re

import numpy as np
import pytest
from scipy import stats

import derive
from derive.codegen.helpers import helper_sources, helpers
from derive.codegen.linking import link, parse_source
from derive.codegen.rendering import render
from derive.errors import InputError
from derive.language.names import python_name

RATES = {"w": 0.25, "lam": 2.0, "h": 1.5}
LOOK_ALIKES = ["ｗｈｅｒｅ", "ﬂoor", "ℌ", "µ", "é", "速度", "ｌａｍｂｄａ", "k_w", "n_m", "start_", "count_"]
GENERATED = "rate_1 part_1 fixed sum_0 scale_0 gains_0 returns_0 above_1 zero weight pick thinning valid row_ pivot"


def model_file(reactions, define=None, **lists):
    lines = [f"{key} = {json.dumps(x, ensure_ascii=False)}" for key, x in {**lists, "reactions": reactions}.items()]
    return "\n".join([*lines, "[define]", *(f'"{name}" = "{text}"' for name, text in (define or {}).items())])


def allowed(names, kind):
    """Those that a model file may declare, each in one spelling."""
    found = {}
    for name in names:
        declared = {"define": {name: "1"}} if kind == "define" else {"parameters": [name]}
        try:
            derive.parse_model(model_file(["m -> 0 @ 1"], species=["m"], **declared))
        except InputError:
            continue
        found.setdefault(python_name(name), name)
    return list(found.values())


def global_names(text):
    source = parse_source(text)
    return sorted(set(source.imports).union(*(statement.mentions for statement in source.statements)))


def test_a_standalone_module_on_fifty_counts(route):
    counts = np.arange(1, 51)
    assert route("zinb").logpmf(counts, **RATES) == pytest.approx(np.log(0.75) + stats.nbinom.logpmf(counts, 2, 0.4))


@pytest.fixture(scope="module")
def every_global():
    """A model that defines each global of a standalone module, each builtin and each keyword."""
    words = [*LOOK_ALIKES, *global_names(derive.generate("bursty")), *dir(builtins), *keyword.kwlist]
    names = allowed([word for word in words if word not in ("a", "b", "m")], "define")
    define = {name: f"a + {number}" for number, name in enumerate(names)} | {"twice": "2*mean + P(0) + fano"}
    text = model_file(["0 -> geometric(b) m @ a", "m -> 0 @ 1"], define, species=["m"], parameters=["a", "b"])
    return names, derive.solve(derive.parse_model(text))


def test_a_definition_may_have_the_name_of_any_global(route, every_global):
    names, derivation = every_global
    assert {"inner", "range", "np", "math", "HEAD", "PARAMETERS", "Lanes", "ValueError", "class"} <= set(names)
    module, rates = route(derivation), {"a": 2, "b": 1.5}
    assert [getattr(module, python_name(name))(**rates) for name in names] == list(range(2, len(names) + 2))
    assert module.PARAMETERS_ == ("a", "b")
    assert module.twice(**rates) == pytest.approx(6 + 0.16 + 2.5)
    for counts in (3, np.arange(50), np.arange(5000) % 60):
        assert module.pmf(counts, **rates) == pytest.approx(stats.nbinom.pmf(counts, 2, 0.4), rel=1e-12)
    assert module.simulate(10, **rates, size=4000, rng=0)["m"].mean() == pytest.approx(3, rel=0.05)
    with pytest.raises(ValueError, match="b must be"):
        module.pmf(1, a=1, b=-1)


def test_parameters_species_and_states_may_have_the_names_of_variables(route):
    words = "count q order times max_events rates work level top capture_ math np where range float LAW lambda None"
    names = allowed([*LOOK_ALIKES[:-2], *words.split(), "start", "start_", "count_", *GENERATED.split()], "parameters")
    synthesis = " + ".join(names)
    reactions = ["state <-> one @ 1, 2", f"one -> one + row @ ({synthesis})/{len(names)}", "row -> 0 @ 1"]
    text = model_file(reactions, {"total": synthesis}, states=["state", "one"], species=["row"], parameters=names)
    module = route(derive.parse_model(text))
    rates = {python_name(name): float(value) for value, name in enumerate(names)}
    same = {"k_on": 1, "k_off": 2, "k_syn": np.mean(list(rates.values())), "v": 1}
    assert tuple(rates) == module.PARAMETERS
    assert module.total(**rates) == sum(rates.values())
    assert module.pmf(np.arange(9), **rates) == pytest.approx(route("telegraph").pmf(np.arange(9), **same), rel=1e-12)
    assert module.moment(1, **rates) == pytest.approx(same["k_syn"] / 3)
    assert module.simulate(0, **rates, start__={"one": 1, "row": 7}, max_events_=5)["row"] == 7


def test_a_definition_wins_over_a_function_of_the_module(route):
    reactions, lists = ["0 -> x @ other", "x -> x + y @ 1", "x -> 0 @ 1", "y -> 0 @ 1"], {"species": ["x", "y"]}
    module = route(derive.parse_model(model_file(reactions, {"covariance": "2*other"}, parameters=["other"], **lists)))
    assert (module.covariance(other=3), module.covariance_("x", "y", other=3)) == (6, 1.5)


def test_a_model_can_hide_no_helper_behind_an_underscore():
    imported = parse_source(render("imports.py.jinja")).imports
    assert not [name for name in imported if name.startswith("_")]
    for name in ("_LAW", "＿LAW"):
        with pytest.raises(InputError):
            derive.parse_model(model_file(["m -> 0 @ 1"], species=["m"], parameters=[name]))


FIRST = '''"""The first file."""
import math as lib
from operator import add as combine

_SIZE, spare = 2, 0
SEEN = []
SEEN.append("first")

def unused():
    return "dropped"

def value(_SIZE=_SIZE):
    return lib.floor(combine(_SIZE, 0.5)), len(SEEN), [_SIZE for _SIZE in range(_SIZE)]
'''
SECOND = '''"""The second file."""
import string as lib
from operator import mul as combine
from .first import value as other

_SIZE = 3

def len(items):
    return -1

class Record:
    _SIZE = _SIZE + 1
    twice = 2 * _SIZE

    def size(self):
        return _SIZE

def value():
    value = lambda _SIZE: combine(_SIZE, 2)
    return lib.digits[_SIZE], value(_SIZE=5), len([]), other(_SIZE=1), Record.twice, Record().size()
'''


@pytest.mark.parametrize("reserved", [(), ("value", "range", "lib", "Record", "_second_value", "combine", "len")])
def test_files_that_use_the_same_names_keep_their_meanings(reserved):
    main = "from .first import value as one\nfrom .second import value\n_SIZE = 9\nresult = one(), value(), _SIZE\n"
    text = link(main, reserved, {"first": parse_source(FIRST), "second": parse_source(SECOND)})
    names = dict.fromkeys(reserved)
    exec(text, names)
    assert names["result"] == ((2, 1, [0, 1]), ("3", 10, -1, (1, 1, [0]), 8, 3), 9)
    assert all(names[name] is None for name in reserved)
    assert "dropped" not in text


def test_every_helper_can_be_linked_under_other_names():
    sources = helper_sources()
    wanted = [(stem, name) for stem, source in sources.items() for x in source.statements for name in sorted(x.defines)]
    main = "".join(f"from .{stem} import {name} as x{i}\nx{i}\n" for i, (stem, name) in enumerate(wanted))
    reserved = {name for text in helpers().values() for name in global_names(text) if not re.match("__", name)}
    assert not reserved & set(global_names(link(main, reserved, sources)))


def test_parameters_and_species_keep_their_own_names():
    own_code = derive.generate("telegraph").partition("# The model's own code.")[2]
    assert "def _variance(k_on, k_off, k_syn, v):" in own_code
    assert {"k_on = rates[0]", "m = firsts[row, 1]"} <= set(map(str.strip, own_code.splitlines()))
