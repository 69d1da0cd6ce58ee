"""SBML and Antimony, against hand-written models, libroadrunner and the discrete stochastic test suite."""

from dataclasses import replace

import libsbml
import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.errors import InputError, Unsupported
from derive.language.quantities import AtTime, Label, Mean
from derive.library import library_names
from derive.model.records import Feature
from derive.reference import Reference

SELF_REGULATION = """
function hill(x, K) K/(K + x) end
model regulated
  compartment nucleus = 2
  species G in nucleus, B in nucleus, p in nucleus, $source
  bind: G + p -> B; nucleus*k1*G*p
  free: B -> G + p; k2*B*nucleus
  make: $source -> p; speed*G*nucleus*hill(p, 3)*source
  lose: p -> ; size*p*nucleus
  speed := 2*s
  G = 0.5; B = 0; p = 2; source = 5
  k1 = 0.1; k2 = 4; s = 2*k2; size = 1
end
"""


def antimony_model(folder, text):
    (file := folder / "model.ant").write_text(text)
    return file


def test_a_promoter_compartments_rules_and_boundary_species_are_recognised(tmp_path):
    model = derive.load_model(antimony_model(tmp_path, SELF_REGULATION))
    expected = derive.parse_model(
        """
        states = ["G", "B"]
        species = ["p"]
        parameters = ["k1", "k2", "s", "size_", "source"]
        reactions = ["G + p <-> B @ k1/2, k2", "G -> G + p @ 2*s*source*3/(3 + p/2)", "p -> 0 @ size_"]
        start = { G = 1, p = 4 }
        """
    )
    assert (model.states, model.species, model.start) == (expected.states, expected.species, expected.start)
    assert set(model.jumps) == set(expected.jumps)
    assert str(model.values) == "((k1, 1/10), (k2, 4), (size_, 1), (s, 2*k2), (source, 5))"


@pytest.mark.parametrize(
    ("lines", "mean"),
    [
        ("p -> p + m; 6/(1 + p); p = 0", 6),
        ("p -> p + m; 6/(1 + p); p = 2", 2),
        ("2 p -> 2 p + m; 3*p^2; p = 1", 3),
        ("A -> B; A; B -> A; B; B -> B + m; 5*B + A; A = 1; B = 0", 3),
    ],
)
def test_a_species_on_both_sides_is_needed_only_if_the_law_says_so(tmp_path, lines, mean):
    file = antimony_model(tmp_path, f"{lines}; m -> ; m; m = 0")
    found = Reference(derive.load_model(file), {}, 12).value(Mean(Label("m")).in_regime(AtTime(sp.S(25))))
    assert float(found) == pytest.approx(mean, rel=1e-9)


def test_the_files_values_apply_unless_overridden_or_dropped(tmp_path):
    file = antimony_model(tmp_path, "-> m; k\nm -> ; v*m\nk = 3*v; v = 2; m = 0")
    k, v = sp.symbols("k v", positive=True)
    assert derive.solve(file).mean == 3
    assert derive.solve(file, values={"k": 1}).mean == sp.Rational(1, 2)
    assert derive.solve(file, values={"v": 7}).mean == 3
    assert derive.solve(file, symbolic=True).mean == k / v
    claims = (
        'model = "model.ant"\n[[claim]]\nstatement = "mean == 3"\n[[claim]]\nsymbolic = true\nstatement = "mean == 3"'
    )
    (tmp_path / "a.claims.toml").write_text(claims)
    assert [result.verdict for result in derive.check(tmp_path / "a.claims.toml").results] == ["proved", "refuted"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("at time > 2: m = 5", "an event"),
        ("x' = 1; x = 0", "a rate rule"),
        ("flip: m -> q; 2*m - 3*q; q = 0", "'flip': .*one net law"),
        ("flip: m => q; 2*m - 3*q; q = 0", "one net law"),
        ("half: m => 0.5 q; m; q = 0", "stoichiometry"),
        ("late: m => ; delay(m, 2)", "delay"),
        ("q => m; q; q = 0.3", "no whole number"),
        ("blank: m => ;", "no kinetic law"),
        ("unit substance = 1e-9 mole", "counts molecules"),
        ("unit extent = 1e-9 mole", "counts molecules"),
        ("m -> -> ", "not valid Antimony"),
    ],
)
def test_what_a_scheme_cannot_represent_is_refused_by_name(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        derive.load_model(antimony_model(tmp_path, f"=> m; 1\nm => ; m\nm = 0\n{line}\n"))


@pytest.mark.parametrize(
    "lines",
    [
        "=> m; 3*(time < 1) + 1",
        "function early(x) x < 1 end\n=> m; piecewise(3, early(time), 1)",
        "function f(k, v) k/v end\n=> m; f(v, k); v = f(6, 2); k = 2",
        "=> m; piecewise(5, h > 0, 1)*exp(g); h = 0; g = -1",
        "make: => m; 2\n=> m; make/4",
        "compartment c; c := 1 + time; species $s in c = 3\n=> m; s",
        "compartment c = 2; species x in c = 3; x => m; x",
    ],
)
@pytest.mark.parametrize("level", [(2, 4), (3, 2)])
def test_the_mean_of_a_linear_model_is_libroadrunners(tmp_path, lines, level):
    antimony, roadrunner = pytest.importorskip("antimony"), pytest.importorskip("roadrunner")
    antimony.clearPreviousLoads()
    assert antimony.loadAntimonyString(f"{lines}\nm = 2\n") >= 0
    document = libsbml.readSBMLFromString(antimony.getSBMLString(antimony.getMainModuleName()))
    assert document.setLevelAndVersion(*level, False)
    libsbml.writeSBMLToFile(document, file := str(tmp_path / "model.xml"))
    expected = roadrunner.RoadRunner(file).simulate(0, 2, 3, ["m"])[-1, 0]
    assert float(derive.solve(file, time=2)["mean(m)"]) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("level", [(2, 1), (2, 4), (3, 1)])
def test_local_parameters_shadow_parameters_species_and_each_other(tmp_path, level):
    document = libsbml.SBMLDocument(*level)
    model = document.createModel()

    def element(create, identifier, **attributes):
        made = create()
        made.setId(identifier)
        for key, given in attributes.items():
            getattr(made, f"set{key}")(given)
        return made

    element(model.createCompartment, "cell", Size=0.5, Constant=True)
    element(model.createParameter, "k1", Value=7, Constant=True)
    flags = {"Compartment": "cell", "HasOnlySubstanceUnits": False, "BoundaryCondition": False, "Constant": False}
    element(model.createSpecies, "m", InitialConcentration=6, **flags)
    laws = [("cell*k1", {}), ("cell*k1", {"k1": 3}), ("m*k1", {"m": 2, "k1": 5}), ("cell*k1*m", {"k1": 4})]
    for at, (formula, local) in enumerate(laws):
        reaction = element(model.createReaction, f"r{at}", Reversible=False, Fast=False)
        reference = reaction.createReactant() if at == 3 else reaction.createProduct()
        reference.setSpecies("m")
        reference.setStoichiometry(1)
        reference.setConstant(True)
        law = reaction.createKineticLaw()
        law.setMath(libsbml.parseL3Formula(formula))
        for identifier, given in local.items():
            element(law.createLocalParameter if level[0] == 3 else law.createParameter, identifier, Value=given)
    libsbml.writeSBMLToFile(document, file := str(tmp_path / "model.xml"))
    assert derive.solve(file).mean == sp.Rational(15, 4)
    assert derive.solve(file, values={"k1": 1, "r3_k1": 2}).mean == 6
    assert derive.solve(file, time=0).mean == 3


def test_a_rule_in_the_counts_has_moments_and_can_be_observed(tmp_path):
    file = antimony_model(tmp_path, "=> u; 6\nu => s; 3*u\ns => ; s\nu = 0; s = 0; w = 2; total := u + s; y := w*u")
    assert [derive.solve(file)[text] for text in ("mean(y)", "fano(y)", "covariance(total, y)")] == [4, 2, 4]
    assert derive.solve(file, observe="total").pmf(0) == sp.exp(-8)
    assert derive.solve(file, symbolic=True).check(r"$\mathrm{Var}(y) = 2 w^2$").passed


def test_a_rule_in_the_states_has_no_one_value(tmp_path):
    text = "off => on; off\non => off; on\n=> m; r\nm => ; m\nr := 6*on/(on + off); off = 1; on = 0; m = 0"
    derivation = derive.solve(antimony_model(tmp_path, text))
    assert derivation.mean == 3 and not derivation.model.definitions


def _is_expressible(model):
    has_batches = any(jump.bursts for jump in model.jumps)
    return model.jumps and not (has_batches or model.instant or {Feature.DELAYS, Feature.DIVISION} & {*model.features})


@pytest.mark.parametrize("ending", ["xml", "ant"])
@pytest.mark.parametrize("name", library_names())
def test_a_library_model_survives_a_round_trip_or_is_refused(tmp_path, name, ending):
    model, file = derive.load_model(name), tmp_path / f"{name}.{ending}"
    if _is_expressible(model):
        derive.convert(name, file)
        assert derive.load_model(file) == model
    else:
        with pytest.raises(Unsupported, match="SBML"):
            derive.convert(name, file)
        assert not file.exists()


@pytest.mark.parametrize("name", [name for name in library_names() if _is_expressible(derive.load_model(name))])
def test_what_we_write_is_consistent_and_runs_in_libroadrunner(tmp_path, name):
    roadrunner = pytest.importorskip("roadrunner")
    derive.convert(name, file := tmp_path / "model.xml")
    document = libsbml.readSBMLFromFile(str(file))
    document.checkConsistency()
    assert document.getNumErrors(libsbml.LIBSBML_SEV_ERROR) == 0
    runner = roadrunner.RoadRunner(str(file))
    runner.setIntegrator("gillespie")
    assert (np.asarray(runner.simulate(0, 5, 6)) >= 0).all()


def test_libroadrunner_gives_our_mean_with_copies_and_a_varying_rate(tmp_path):
    roadrunner = pytest.importorskip("roadrunner")
    text = """
        states = ["off", "on"]
        species = ["m"]
        parameters = ["s"]
        time = "t"
        copies = 2
        reactions = ["off <-> on @ 1, 3", "on -> on + m @ s*if(t < 1, 0, 1)", "0 -> m @ 1/3", "m -> 0 @ 1"]
        """
    derive.convert(derive.parse_model(text), file := tmp_path / "model.xml", values={"s": "20/3"})
    assert roadrunner.RoadRunner(str(file)).simulate(0, 30, 4, ["m"])[-1, 0] == pytest.approx(2 * (5 / 3 + 1 / 3), 1e-5)


def test_a_file_with_values_has_a_report(tmp_path):
    derive.report(antimony_model(tmp_path, "=> m; k\nm => ; m\nk = 3; m = 0"), tmp_path / "report.md")
    assert "Poisson" in (tmp_path / "report.md").read_text()


@pytest.mark.slow
def test_a_file_with_values_gives_an_experiment(tmp_path):
    file = antimony_model(tmp_path, "=> m; k\nm => ; v*m\nk = 3; v = 1; m = 0")
    reads = derive.simulate_experiment(file, cells=4000, values={"k": [2, 20]}, rng=0).reads
    assert reads.mean(axis=0) == pytest.approx([2, 20], rel=0.05)


def test_the_command_converts_either_way_and_keeps_values(tmp_path):
    sbml, back = str(tmp_path / "t.sbml"), str(tmp_path / "t.toml")
    first = CliRunner().invoke(main, ["convert", "telegraph", "--set", "v=1/3", "--set", "k_on=1", "-o", sbml])
    assert "read k_off, k_syn as 1" in first.output
    assert CliRunner().invoke(main, ["convert", sbml, "-o", back]).exit_code == 0
    model = derive.load_model(back)
    assert str(model.values) == "((k_on, 1), (v, 1/3))"
    assert replace(model, name="telegraph", values=()) == derive.load_model("telegraph")
    assert CliRunner().invoke(main, ["convert", back, "-o", back]).exit_code == 2
