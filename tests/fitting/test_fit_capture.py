"""The default capture, and the scale of a relative one."""

import numpy as np
import pytest
from scipy import sparse, stats

from derive import load_module, read_counts
from derive.errors import InputError
from derive.fitting import fit

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def cells():
    """Cells x 5,001 genes, of unequal depth."""
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(2, rng.lognormal(-1, 1, 5001), (60, 5001)) * rng.lognormal(0, 0.5, (60, 1)))


def annotated(matrix, genes=None, **columns):
    obs = pd.DataFrame(columns, index=[f"cell{cell}" for cell in range(matrix.shape[0])])
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=genes or [f"g{gene}" for gene in range(matrix.shape[1])]))


def assert_subsets_give_the_full_fit(data, model, subsets):
    full = fit(data, model).to_frame().filter(regex="(?<!_q)$")
    for subset in subsets:
        part = fit(data[:, subset].copy(), model).to_frame().filter(regex="(?<!_q)$")
        pd.testing.assert_frame_equal(part, full.iloc[subset].reset_index(drop=True), check_exact=True)
    return full


@pytest.mark.parametrize("model", ["bursty", "zinb", "telegraph"])
def test_any_subset_of_genes_gives_the_rows_of_the_full_fit(cells, model):
    data = annotated(sparse.csr_matrix(cells[:, :230]), total_counts=cells.sum(axis=1))
    assert_subsets_give_the_full_fit(data, model, [np.arange(199), [7], [220, 3, 90]])


def test_any_subset_of_pbmc_genes_gives_the_rows_of_the_full_fit(public):
    counts = read_counts(public / "pbmc1k_v2")
    data = annotated(sparse.csr_matrix(counts.matrix().T), total_counts=counts.totals())
    top = np.argsort(-counts.matrix().sum(axis=1), kind="stable")
    full = assert_subsets_give_the_full_fit(data, "bursty", [top[:200], top[:199], top[::150], top[5:6]])
    assert full["capture_depth"][0] == pytest.approx(counts.totals().mean())
    from_folder = fit(counts.take(top[:20]), "bursty")
    assert from_folder["burst_size"] == pytest.approx(full["burst_size"][top[:20]].to_numpy())


def test_totals_are_the_default_only_for_a_transcriptome_and_none_only_for_one_gene(cells):
    whole = fit(cells, "poisson", genes="columns", select="3")
    assert (whole["capture"][0], whole["capture_depth"][0]) == ("total (relative)", cells.sum() / 60)
    one = fit(cells[:, :1], "poisson", genes="columns")
    assert one["capture"][0] == "none" and np.isnan(one["capture_depth"][0])
    for genes in (2, 199, 200, 5000):
        with pytest.raises(InputError, match=r"(?s)no default capture.*total .*spike-ins .*none .*smFISH"):
            fit(cells[:, :genes], "poisson", genes="columns", select="0")


@pytest.mark.parametrize("name", ["total_counts", "n_counts", "nCount_RNA"])
def test_a_recorded_depth_is_the_default_and_is_divided_by_its_mean(cells, name):
    depth = cells.sum(axis=1)
    expected = fit(cells, "bursty", genes="columns", select=["0", "1"])
    data, table = annotated(cells[:, :2], **{name: depth}), pd.DataFrame(cells[:, :2]).assign(**{name: depth})
    for fits in (
        fit(data, "bursty"),
        fit(data, "bursty", capture=name),
        fit(data, "bursty", capture=depth),
        fit(table, "bursty", genes="columns"),
    ):
        assert fits["burst_size"] == pytest.approx(expected["burst_size"])
        assert fits["capture_depth"] == pytest.approx([depth.mean()] * 2)


def test_spike_ins_leave_the_recorded_depth_once(cells):
    own, spikes = cells[:, :40].sum(axis=1), np.random.default_rng(1).poisson(50, 60)
    matrix, genes = np.column_stack([cells[:, :40], spikes]), [*map(str, range(40)), "ERCC-00002"]
    for data in (
        annotated(matrix, genes, total_counts=own + spikes),
        annotated(matrix, genes, total_counts=own),
        annotated(matrix[:, :3], total_counts=own + spikes, total_counts_ercc=spikes),
        annotated(matrix[:, :3], total_counts=own + spikes, total_counts_spike=spikes),
        annotated(matrix[:, :3], total_counts=own + spikes, pct_counts_ERCC=np.float32(100 * spikes / (own + spikes))),
    ):
        assert fit(data, "poisson").capture == pytest.approx(own / own.mean())


@pytest.mark.parametrize("name", ["ERCC-00002", "CD3_TotalSeqB", "__no_feature"])
def test_counts_of_no_gene_leave_the_recorded_depth_or_it_is_refused(cells, name):
    own, other = cells[:, :400].sum(axis=1), np.random.default_rng(1).poisson(20, 60)
    matrix, genes = np.column_stack([other, cells[:, :400]]), [name, *map(str, range(400))]
    for depth in (own, own + other):
        data = annotated(matrix, genes, total_counts=depth)
        for source in (data, data.to_df().assign(total_counts=depth)):
            assert fit(source, "poisson", genes="columns").capture == pytest.approx(own / own.mean())
        with pytest.raises(InputError, match="may or may not include"):
            fit(data[:, :6].copy(), "poisson")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (np.log1p, "fractions"),
        (lambda depth: depth * 0 + 1_000_000, "same in every cell"),
        (lambda depth: depth // 10_000, "less than the counts"),
        (lambda depth: np.append(depth[1:], np.nan), "no number"),
        (lambda depth: ["deep"] * len(depth), "no number"),
    ],
)
def test_a_column_that_is_no_depth_is_passed_over(cells, change, why):
    depth = cells.sum(axis=1)
    with pytest.raises(InputError, match=f"total_counts is no depth: .*{why}"):
        fit(annotated(cells[:, :9], total_counts=change(depth)), "poisson")
    second = fit(annotated(cells[:, :9], total_counts=change(depth), n_counts=depth), "poisson")
    assert second["capture"][0] == "column n_counts (relative)"
    assert why in fit(annotated(cells, total_counts=change(depth)), "poisson", select="g0").notes[0]


@pytest.mark.parametrize("model", ["poisson", "bursty", "zinb", "telegraph"])
def test_a_module_takes_the_capture_of_a_fit(model):
    rng, module = np.random.default_rng(2), load_module(model)
    depth = rng.lognormal(8, 0.4, 300)
    counts = rng.poisson(depth / 100 * rng.beta(0.5, 0.8, 300))
    fits = fit(counts, model, capture=depth)
    rates = {name: fits[name][0] for name in module.PARAMETERS}
    assert fits.capture.max() > 2
    assert module.logpmf(counts, **rates, capture=fits.capture).sum() == pytest.approx(fits["loglik"][0], rel=1e-6)
    if model == "poisson":
        assert fits["loglik"][0] == pytest.approx(
            stats.poisson.logpmf(counts, counts.sum() * depth / depth.sum()).sum()
        )
