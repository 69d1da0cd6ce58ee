"""The stage `background(mu)` in every part of the product, against convolutions of SciPy's laws."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import derive
from derive.errors import InputError, Unsupported
from derive.language.quantities import WHOLE, Generating, Label, Probability, Variance
from derive.measurement import variance_parts
from derive.reference import Reference

BURSTY = (
    'species = ["m"]\nparameters = ["lam", "h", "w", "mu"]\nreactions = ["0 -> geometric(h) m @ lam", "m -> 0 @ 1"]\n'
)
NOISY = BURSTY + '[measurement]\ndropout = "zero_inflated(w)"\nambient = "background(mu)"\n'
RATES = {"lam": 1.5, "h": 4.0, "w": 0.25, "mu": 2.0}
COUNTS = np.arange(400)
THINNED = stats.binom.pmf(COUNTS[:, None], COUNTS, 0.5)
READ = stats.poisson.pmf(COUNTS[:, None], 0.5 * COUNTS)


def inflated(pmf, w):
    return (1 - w) * pmf + w * pmf.sum() * (np.arange(len(pmf)) == 0)


def added(pmf, mu):
    return np.convolve(pmf, stats.poisson.pmf(np.arange(len(pmf)), mu))[: len(pmf)]


def expected(lam, h, w, mu, capture=1.0, counts=COUNTS):
    return added(inflated(stats.nbinom.pmf(counts, lam, 1 / (1 + h * capture)), w), mu * capture)


@pytest.mark.parametrize(
    ("stages", "measure"),
    [
        (["zero_inflated(w)", "background(mu)"], lambda p: added(inflated(p, 0.25), 2)),
        (["background(mu)", "zero_inflated(w)", "binomial(1/2)"], lambda p: THINNED @ inflated(added(p, 2), 0.25)),
        (["poisson(1/2)", "background(mu)"], lambda p: added(READ @ p, 2)),
        (["background(mu)", "background(0)", "poisson(1/2)"], lambda p: READ @ added(p, 2)),
    ],
)
def test_the_formulas_and_the_reference(stages, measure):
    text = BURSTY + "[measurement]\n" + "".join(f'stage_{at} = "{stage}"\n' for at, stage in enumerate(stages))
    model, pmf = derive.parse_model(text), measure(stats.nbinom.pmf(COUNTS, 1.5, 0.8))
    values = RATES | {"h": 0.25}
    derivation, reference = derive.solve(model, values=values), Reference(model, values, digits=15)
    for formula, quantity, value in [
        ("P(0)", Probability(WHOLE, 0), pmf[0]),
        ("P(3)", Probability(WHOLE, 3), pmf[3]),
        ("G(1/3)", Generating(WHOLE, sp.Rational(1, 3)), pmf @ 3.0**-COUNTS),
        ("variance", Variance(WHOLE), pmf @ COUNTS**2 - (pmf @ COUNTS) ** 2),
    ]:
        assert [float(derivation[formula]), float(reference.value(quantity))] == pytest.approx([value] * 2, rel=1e-12)
    assert float(derivation["moment(3)"]) == pytest.approx(pmf @ COUNTS**3, rel=1e-12)


def test_the_law_at_any_count_and_the_parts_of_the_variance():
    derivation = derive.solve(derive.parse_model(NOISY), values=RATES)
    assert float(derivation["P(40)"].doit()) == pytest.approx(expected(**RATES)[40], rel=1e-12)
    parts = variance_parts(derivation.model.measurement)
    assert (parts.gain * 4, parts.sampling, parts.blank_mean, parts.blank_variance) == (3, 0, 2, 2)
    with pytest.raises(Unsupported, match="no zero inflation"):
        derivation["zero_inflation"]
    with pytest.raises(InputError, match=r"cannot have background\(-1\)"):
        derive.parse_model(NOISY.replace("(mu)", "(-1)"))


def test_each_state_gains_its_share():
    model = derive.parse_model(
        'states = ["off", "on"]\nspecies = ["m"]\nmeasurement = { ambient = "background(2)" }\n'
        'reactions = ["off -> on @ 1", "on -> off @ 3", "on -> on + m @ 5", "m -> 0 @ 1"]'
    )
    true = Reference(derive.load_model("telegraph"), {"k_on": 1, "k_off": 3, "k_syn": 5, "v": 1}, digits=15)
    value = added(np.array([true.value(Probability(Label("on"), n)) for n in range(3)], float), 2)[2]
    assert float(derive.solve(model)["P(on, 2)"]) == pytest.approx(value, rel=1e-12)
    assert float(Reference(model, {}, digits=15).value(Probability(Label("on"), 2))) == pytest.approx(value, rel=1e-12)


def test_the_audit_and_the_report(tmp_path):
    statements = {
        "mean == (1 - w)*lam*h + mu": "proved",
        "G(z) == (w + (1 - w)*(1 + h*(1 - z))^(-lam))*exp(mu*(z - 1))": "proved",
        "P(0) == (w + (1 - w)*(1 + h)^(-lam))*exp(-mu)": "proved",
        "P(0) == w + (1 - w)*(1 + h)^(-lam)*exp(-mu)": "refuted",
    }
    (tmp_path / "noisy.toml").write_text(NOISY)
    claims = (f'[[claim]]\nid = "c{at}"\nstatement = "{text}"\n' for at, text in enumerate(statements))
    (tmp_path / "claims.toml").write_text(
        'model = "noisy.toml"\n' + "".join(claims).replace('"c1"', '"c1"\nreals = ["z"]\nassume = ["z <= 1"]')
    )
    audit = derive.check(tmp_path / "claims.toml")
    assert [audit[f"c{at}"].verdict for at in range(4)] == list(statements.values())
    derive.report(tmp_path / "noisy.toml", tmp_path / "noisy.md")
    report = (tmp_path / "noisy.md").read_text()
    assert "background" in report and "variance of a blank" in report and "determines every parameter" in report


@pytest.mark.parametrize("capture", [1.0, 0.3])
def test_a_module(route, capture):
    module, given = route(derive.parse_model(NOISY)), {**RATES, "capture": capture}
    pmf = expected(**given)
    assert module.pmf(COUNTS, **given) == pytest.approx(pmf, rel=1e-11, abs=0)
    assert module.sf(30, **given) == pytest.approx(pmf[31:].sum(), rel=1e-11, abs=0)
    assert module.var(**given) == pytest.approx(pmf @ COUNTS**2 - (pmf @ COUNTS) ** 2, rel=1e-12)
    for name, score in module.score(COUNTS[:50], **given).items():
        up, down = (np.log(expected(**given | {name: given[name] + step})[:50]) for step in (1e-6, -1e-6))
        assert score == pytest.approx((up - down) / 2e-6, abs=1e-7)
    for draws in (module.rvs(size=20_000, rng=0, **given), module.simulate(30, size=20_000, rng=0, **given).observed):
        assert np.abs(np.bincount(draws, minlength=400).cumsum() / len(draws) - pmf.cumsum()).max() < 0.014


def test_a_module_at_the_ends_of_the_range():
    module, large = derive.load_module(derive.parse_model(NOISY)), RATES | {"h": 200.0, "mu": 3000.0}
    at = np.array([2500, 3000, 4000, 7999])
    assert module.pmf(at, **large) == pytest.approx(expected(**large, counts=np.arange(8000))[at], rel=1e-10, abs=0)
    pmf = expected(**RATES | {"mu": 0.0})
    assert module.score([1, 9], **RATES | {"mu": 0.0})["mu"] == pytest.approx(pmf[[0, 8]] / pmf[[1, 9]] - 1, rel=1e-11)
    assert np.isnan(module.score(1, **RATES | {"w": 1.0})["w"])
    with pytest.raises(ValueError, match="mu must be"):
        module.pmf(1, **RATES | {"mu": -1.0})


def test_a_fit_finds_the_maximum():
    rng = np.random.default_rng(3)
    counts = rng.negative_binomial(4, 0.2, 2000) * (rng.random(2000) > 0.3) + rng.poisson(1.5, 2000)
    row = derive.fit(counts, derive.parse_model(NOISY), intervals=False, goodness=False)
    best = optimize.minimize(
        lambda x: -np.log(expected(*x)[counts]).sum(), [4, 4, 0.3, 1.5], method="Nelder-Mead", tol=1e-7
    )
    assert row["loglik"][0] == pytest.approx(-best.fun, abs=1e-4)
    assert [row[name][0] for name in RATES] == pytest.approx(best.x, rel=1e-3)


def test_the_score_by_a_later_thinning_that_keeps_everything():
    text = 'parameters = ["p"]\n[measurement]\nspike = "known(0)"\nambient = "background(2)"\nlysis = "binomial(p)"'
    score = derive.load_module(derive.parse_model(text)).score(COUNTS[:9], p=1.0)["p"]
    assert score == pytest.approx(COUNTS[:9] - 2, abs=1e-12)  # that of Poisson(2 p)
