"""Labels, times and values by sample, as pandas and NumPy give them; and h5ad files that must survive."""

import numpy as np
import pytest
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.errors import InputError

pd, anndata = pytest.importorskip("pandas"), pytest.importorskip("anndata")
RNG, KO = np.random.default_rng(0), np.arange(60) >= 40
LINE = np.where(KO, "KO", "WT")
CAPTURE = pd.Series(RNG.uniform(0.2, 1, 60), [f"cell{at}" for at in range(60)])
CELLS = pd.DataFrame(RNG.negative_binomial(2, 0.2, (60, 2)), CAPTURE.index, ["101", "202"])
SAMPLES = {"WT": CELLS[~KO], "KO": CELLS[KO]}


def compare(counts=CELLS, capture=CAPTURE, **options):
    return derive.compare(counts, "bursty", genes="columns", capture=capture, quantities="mean", **options)


@pytest.mark.parametrize(
    ("group", "reference", "other"),
    [
        ([np.nan, *LINE[1:].tolist()], "WT", "KO"),
        (np.ma.array(["lost", *LINE[1:]], mask=np.arange(60) == 0), "WT", "KO"),
        (["1"] * 20 + [1] * 20 + [2] * 20, 1, "2"),
        (np.where(KO, 0.2, 0.1).astype(np.float32), 0.1, "0.2"),
        (np.where(KO, "2020-01-02", "2020-01-01").astype("datetime64[ns]"), "2020-01-01", "2020-01-02"),
        (LINE.astype("S"), "WT", "KO"),
        (pd.DataFrame({"line": LINE, "hours": 2.0}, CELLS.index)[::-1], ("WT", 2), "KO,2"),
        ([LINE, np.full(60, 2)], "WT,2", "KO,2"),
    ],
)
def test_groups_are_as_they_were_written(group, reference, other):
    assert [*map(str, compare(group=group, reference=reference)["group"])] == [other] * 2


def test_values_by_sample_reach_their_own_cells():
    expected = compare(group=LINE)["ratio"]
    assert compare(SAMPLES, [CAPTURE[~KO][::-1], CAPTURE[KO][::-1]])["ratio"] == pytest.approx(expected)
    dishes = {"a": CELLS[:20], "b": CELLS[20:40], "c": CELLS[40:]}
    assert compare(dishes, group={"c": "KO", "a": "WT", "b": "WT"})["ratio"] == pytest.approx(expected)
    alike = compare(group=LINE, capture=np.where(KO, 0.5, 1))["ratio"]
    assert compare(SAMPLES, {"KO": 0.5, "WT": 1})["ratio"] == pytest.approx(alike)
    with pytest.raises(InputError, match="capture of 'WT' needs one value for each of 40 cells"):
        compare(SAMPLES, [CAPTURE[KO].to_numpy(), CAPTURE[~KO].to_numpy()])


def test_whole_numbers_can_name_genes():
    from derive.counts.gene_values import read_gene_values

    counts = derive.read_counts(CELLS, genes="columns")
    for column in (pd.Series([2.0, 1.0], [202, 101]), pd.Series([1.0, 2.0])):
        assert read_gene_values({"v": column}, counts, ["v"])["v"].values.tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["timedelta64[h]", "datetime64[D]"])
def test_a_time_with_a_unit_of_its_own_is_refused(kind):
    with pytest.raises(InputError, match="dates or durations"):
        compare(group=LINE, time=(1 + np.arange(60) % 2).astype(kind))


def test_an_h5ad_loses_nothing(tmp_path):
    source, other, result = (str(tmp_path / name) for name in ("cells.csv", "analysis.h5ad", "result.h5ad"))
    CELLS.add_prefix("gene").assign(line=LINE).to_csv(source)
    anndata.AnnData(CELLS).write_h5ad(other)
    line = ["compare", source, "--genes", "columns", "--capture", "none", "--group", "line", "-m", "bursty", "-o"]
    assert "holds other data" in CliRunner().invoke(main, [*line, other]).output
    assert [CliRunner().invoke(main, [*line, result]).exit_code for _ in range(2)] == [0, 0]
    assert anndata.read_h5ad(result).obs.to_dict("list") == {"line": [*LINE], "group": [*LINE]}

    backed = anndata.read_h5ad(other, backed="r")
    backed.obs["line"], backed.var["kept"], backed.uns["note"] = LINE, [1, 2], "mine"
    derive.compare(backed, "bursty", group="line", capture="none").to_h5ad(result)
    found = anndata.read_h5ad(result)
    assert (found.obs["line"].tolist(), found.var["kept"].tolist(), found.uns["note"]) == ([*LINE], [1, 2], "mine")
    assert (CELLS.to_numpy() == found.X).all() and "compare_mean_KO_q" in found.var
