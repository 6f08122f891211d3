"""Objects as people really have them give what their plain counts give."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference_data import outside
from scipy import sparse

import backdecon as bd
from backdecon._matrix import rows
from backdecon._matrix.cells import Cells
from backdecon._matrix.storage import find_cells

TYPES = np.repeat(["big", "mid", "small"], 100)
GENES = pd.Index([f"GEN{i}" for i in range(1200)])
TRUTH = np.array([[0.2, 0.3, 0.5], [0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]])


def simulate():
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 1.5, len(GENES)) * np.where(rng.random((3, len(GENES))) < 0.06, 15, 1)
    means = profiles / profiles.sum(axis=1, keepdims=True) * np.array([[6000], [3000], [1200]])
    counts = rng.poisson(np.repeat(means, 100, axis=0) * rng.lognormal(0, 0.25, (300, 1)))
    return counts.astype(float), TRUTH @ counts.reshape(3, 100, -1).mean(axis=1)


COUNTS, BULK = simulate()
TOTALS = COUNTS.sum(axis=1)
CORRECTED = COUNTS - (COUNTS > 0) * np.random.default_rng(1).uniform(0, 0.2, COUNTS.shape)
"""As SoupX leaves them. Once normalised, they cannot be recovered."""
VARIABLE = np.argsort(-COUNTS.var(axis=0) / (COUNTS.mean(axis=0) + 0.1))[:200]


def normalised(values, target=1e4):
    return values / values.sum(axis=1, keepdims=True) * target


def logged(values, target=1e4):
    return np.log1p(normalised(values, target))


def scaled(values):
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)


def equalised(values):
    return np.random.default_rng(2).poisson(normalised(values, 2500)).astype(float)


def cells(x, *, obs=None, raw=None, genes=slice(None), uns=None, **layers):
    def stored(values):
        return sparse.csr_matrix(values, dtype="float32")

    table = pd.DataFrame({"cell_type": TYPES, **(obs or {})}, [f"c{i}" for i in range(len(TYPES))])
    adata = ad.AnnData(stored(x), table, pd.DataFrame(index=GENES), uns)
    adata.layers.update({name: stored(values) for name, values in layers.items()})
    if raw is not None:
        adata.raw = ad.AnnData(stored(raw), var=adata.var.copy())
    return adata[:, genes].copy()


def with_features(adata, names, *, change=lambda values: values, **var):
    """Add features that outweigh the RNA in the small cells."""
    values = np.random.default_rng(3).poisson(np.where(TYPES == "small", 900, 20)[:, None], (len(TYPES), len(names)))
    table = pd.DataFrame({name: [own] * adata.n_vars + [other] * len(names) for name, (own, other) in var.items()})
    table = table.reindex(range(adata.n_vars + len(names))).set_axis([*adata.var_names, *names])
    return ad.AnnData(change(np.hstack([adata.X.toarray(), values])), adata.obs, table)


def fractions(adata, method="lsfit", **options):
    mdata = bd.pp.combine(adata, pd.DataFrame(BULK, list("abcd"), GENES))
    bd.tl.deconvolve(mdata, "cell_type", method=method, **options)
    return bd.get.proportions(mdata)


def totals(adata, layer=None):
    storage = find_cells(adata, layer)
    storage.sizes.report()
    return Cells(storage, np.arange(len(storage.var)), len(storage.var)).totals().per_cell


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch, caplog):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 50_000)
    caplog.set_level(logging.INFO, "backdecon")


FACTORS = (TOTALS / TOTALS.mean() * np.random.default_rng(4).lognormal(0, 0.1, len(TOTALS)))[:, None]
EXACT = {
    "counts in raw": (lambda: cells(logged(COUNTS), raw=COUNTS), "Reading the cells' counts from `.raw`"),
    "a layer of any name": (lambda: cells(scaled(COUNTS), original=COUNTS), "from `.layers['original']`"),
    "a normalised layer named counts": (lambda: cells(COUNTS, counts=normalised(CORRECTED)), "from `.X`"),
    "velocity layers": (lambda: cells(logged(COUNTS), spliced=COUNTS // 2), "Recovering the cells' counts from `.X`"),
    "equalised counts beside true ones": (lambda: cells(equalised(COUNTS), raw=COUNTS), "from `.raw`"),
    "variable genes, all in raw": (
        lambda: cells(scaled(COUNTS), raw=logged(COUNTS), genes=VARIABLE, counts=COUNTS),
        "Recovering the cells' counts from `.raw`",
    ),
    "normalised": (lambda: cells(normalised(COUNTS, 1)), "Recovering"),
    "log2 CPM": (lambda: cells(logged(COUNTS, 1e6) / np.log(2)), "Recovering"),
    "size factors": (lambda: cells(np.log2(COUNTS / FACTORS + 1)), "Recovering"),
    "totals taken after the log": (
        lambda: cells(logged(COUNTS), obs={"total_counts": logged(COUNTS).sum(axis=1)}),
        "Recovering",
    ),
    "rounded CPM": (lambda: cells(normalised(COUNTS, 1e8).round()), "Recovering"),
    "true counts beside SCTransform's totals": (
        lambda: cells(COUNTS, obs={"nCount_SCT": equalised(COUNTS).sum(axis=1), "nCount_RNA": TOTALS}),
        "Cell sizes come from the cells' total counts",
    ),
    "logged twice, once in raw": (lambda: cells(logged(logged(COUNTS)), raw=logged(COUNTS)), "from `.raw`"),
    "totals that include lost genes": (
        lambda: cells(COUNTS, obs={"n_counts": 3 * TOTALS}),
        "Reading the cells' counts",
    ),
}


@pytest.mark.parametrize("case", EXACT)
def test_counts_are_found_or_recovered(case, caplog):
    make, line = EXACT[case]
    np.testing.assert_array_equal(totals(make()), TOTALS)
    assert line in caplog.text


def test_counts_are_recovered_though_none_is_one():
    deep = np.where(COUNTS > 0, COUNTS + 2, 0)
    np.testing.assert_array_equal(totals(cells(logged(deep))), deep.sum(axis=1))


def test_counts_are_recovered_from_rounded_logarithms():
    np.testing.assert_allclose(totals(cells(logged(COUNTS).round(3))), TOTALS, rtol=0.002)


def test_counts_are_recovered_after_genes_were_removed():
    np.testing.assert_array_equal(totals(cells(logged(COUNTS), genes=np.s_[200:])), COUNTS[:, 200:].sum(axis=1))


@pytest.mark.parametrize("name", ["total_counts", "n_counts", "nCount_RNA", "nUMI", "sum", "library_size", "n.umi"])
def test_recorded_totals_stand_in_for_counts_that_are_lost(name, caplog):
    np.testing.assert_allclose(totals(cells(logged(CORRECTED), obs={name: TOTALS})), TOTALS, rtol=1e-5)
    assert f"Cell sizes come from `.obs[{name!r}]`" in caplog.text


SEURAT = {
    "nCount_SCT": equalised(COUNTS).sum(axis=1),
    "total_counts": equalised(COUNTS).sum(axis=1),
    "nCount_RNA": TOTALS,
}
CAPPED = np.array([np.random.default_rng(5).multinomial(min(row.sum(), 3000), row / row.sum()) for row in COUNTS])
NEARLY_EXACT = {
    "SCTransform": lambda: cells(np.log1p(equalised(COUNTS)), obs=SEURAT),
    "SCTransform, genes removed": lambda: cells(equalised(COUNTS), obs=SEURAT, genes=np.s_[500:]),
    "SCTransform, normalised again": lambda: cells(logged(equalised(COUNTS)), obs={"nCount_RNA": TOTALS}),
    "downsampled": lambda: cells(CAPPED, obs={"total_counts": TOTALS}),
    "ambient RNA removed": lambda: cells(CORRECTED),
    "ambient RNA removed, logged": lambda: cells(np.log1p(CORRECTED)),
    "genes removed": lambda: cells(logged(CORRECTED), obs={"nCount_RNA": CORRECTED.sum(axis=1)}, genes=np.s_[200:]),
    "genes removed, median total": lambda: cells(
        logged(CORRECTED, 2345), obs={"total_counts": TOTALS}, genes=np.s_[200:], uns={"log1p": {}}
    ),
    "size factors": lambda: cells(np.log2(CORRECTED / FACTORS + 1), obs={"sizeFactor": FACTORS[:, 0]}),
}


@pytest.mark.parametrize("case", NEARLY_EXACT)
def test_fractions_are_those_of_cells(case):
    np.testing.assert_allclose(fractions(NEARLY_EXACT[case]()), TRUTH, atol=0.02)


@pytest.mark.parametrize("method", ["robust", "bayesprism", "music", "momf"])
def test_every_kind_of_method_sees_the_restored_sizes(method):
    obs = {"nCount_RNA": TOTALS, "donor": np.arange(len(TYPES)) % 4}
    options = {"donor_key": "donor"} if method == "music" else {}
    found, wanted = (fractions(cells(x, obs=obs), method, **options) for x in (equalised(COUNTS), COUNTS))
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_sampled_cells_have_their_own_sizes():
    storage = find_cells(cells(logged(CORRECTED), obs={"total_counts": TOTALS}), None)
    _, sizes = Cells(storage, np.arange(len(GENES)), len(GENES)).take(np.array([3, 150, 299]))
    np.testing.assert_allclose(sizes, TOTALS[[3, 150, 299]], rtol=1e-5)


def test_shallow_corrected_counts_are_not_taken_for_logarithms():
    shallow = np.where(CORRECTED < 30, CORRECTED, 0)
    np.testing.assert_allclose(totals(cells(shallow)), shallow.sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("recorded", [None, logged(CORRECTED).sum(axis=1), np.full(len(TYPES), 1e4)])
def test_a_guess_is_called_a_guess(recorded):
    adata = cells(logged(CORRECTED), obs=None if recorded is None else {"total_counts": recorded})
    with pytest.warns(UserWarning, match="sizes are a guess by the value that one molecule"):
        np.testing.assert_allclose(totals(adata)[TYPES == "small"], TOTALS[TYPES == "small"], rtol=0.15)


def test_values_that_show_no_molecules_are_sized_by_their_genes():
    per_length = COUNTS / np.random.default_rng(0).lognormal(0, 1, len(GENES))
    with pytest.warns(UserWarning, match="sizes are a guess by the number of detected genes"):
        per_gene = totals(cells(logged(per_length, 1e6))) / (COUNTS > 0).sum(axis=1)
    np.testing.assert_allclose(per_gene, per_gene[0], rtol=1e-5)


@pytest.mark.parametrize("change", [np.asarray, logged])
@pytest.mark.parametrize("values", [equalised(COUNTS), CAPPED, COUNTS], ids=["equalised", "capped", "true"])
def test_equal_totals_with_no_earlier_record_are_called_a_guess(values, change):
    source = fractions(cells(change(values), obs={"total_counts": values.sum(axis=1)})).attrs["size_source"]
    assert source.startswith("the cells' total counts" if values is COUNTS else "a guess")


def test_rounded_logarithms_of_deep_cells_are_not_taken_for_counts():
    rng = np.random.default_rng(0)
    tpm = normalised(rng.lognormal(0, 3, COUNTS.shape), 1e4)
    adata = cells(np.log2(tpm / 3 + 1).round(2), obs={"total_counts": TOTALS}, genes=np.s_[200:])
    with pytest.raises(ValueError, match="give the base"):
        totals(adata)
    adata.uns["log1p"] = {"base": 2}
    kept = totals(adata) / TOTALS / tpm[:, 200:].sum(axis=1)
    np.testing.assert_allclose(kept, kept[0], rtol=0.02)


@pytest.mark.parametrize("again", [np.log1p, normalised, logged])
def test_what_was_done_to_logarithms_is_not_taken_for_counts(again):
    with pytest.raises(ValueError, match="look logged"):
        totals(cells(again(logged(COUNTS)), obs={"total_counts": TOTALS}, uns={"log1p": {}}))


def test_a_named_matrix_is_read_whatever_else_there_is():
    adata = cells(COUNTS, raw=COUNTS, genes=VARIABLE, spliced=COUNTS // 2)
    np.testing.assert_array_equal(totals(adata, "X"), COUNTS[:, VARIABLE].sum(axis=1))
    np.testing.assert_array_equal(totals(adata, "spliced"), (COUNTS[:, VARIABLE] // 2).sum(axis=1))


@pytest.mark.parametrize("genes", [slice(None), VARIABLE], ids=["all", "variable"])
def test_raw_follows_genes_that_were_renamed(genes):
    adata = cells(scaled(COUNTS))
    adata.raw = ad.AnnData(COUNTS, var=pd.DataFrame({"feature_name": GENES}, [f"ENSG{i:011}" for i in range(1200)]))
    assert find_cells(adata[:, genes], None).var.index.equals(GENES)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("change", [np.asarray, logged])
@pytest.mark.parametrize(
    ("names", "var"),
    [
        (GENES[:4], {"feature_types": ("Gene Expression", "Antibody Capture")}),
        (GENES[:4], {"Type": ("Gene Expression", "Multiplexing Capture")}),
        (["a", "b"], {"feature_biotype": ("gene", "spike-in"), "feature_type": ("protein_coding", "synthetic")}),
        (["CD3_TotalSeqB", "ADT-CD4", "Hu.CD19", "CD8_adt", "HTO1", "ERCC-00002", "chr1:100-600"], {}),
    ],
)
def test_features_that_are_not_genes_are_left_out(names, var, change, caplog):
    adata = with_features(cells(COUNTS), names, change=change, **var)
    adata.obs["total_counts"] = adata.X.sum(axis=1)
    pd.testing.assert_frame_equal(fractions(adata), fractions(cells(COUNTS)))
    assert f"Leaving out {len(names)} features" in caplog.text
    assert "Summed" not in caplog.text


def test_genes_with_names_like_other_features_are_kept():
    names = ["ERCC1", "CITED2", "ABL1", "ADTRP", "PROT", "CMO", "AB019441.29"]
    assert len(find_cells(with_features(cells(COUNTS), names), None).var) == len(GENES) + len(names)


@pytest.mark.parametrize("sign", ["flagged as variable", "were detected", "in the bulk"])
def test_variable_genes_alone_are_warned_of(sign):
    adata = cells(COUNTS, obs={"n_genes": (COUNTS > 0).sum(axis=1)} if "detected" in sign else None, genes=VARIABLE)
    adata.var["highly_variable"] = "flagged" in sign
    with pytest.warns(UserWarning, match=f"only 200 genes.*{sign}.*highly variable"):
        np.testing.assert_allclose(fractions(adata), TRUTH, atol=0.02)


def test_a_saved_reference_of_variable_genes_is_warned_of():
    reference = bd.pp.reference(cells(COUNTS, genes=VARIABLE), "cell_type")
    with pytest.warns(UserWarning, match="only 200 genes, against 1,200 in the bulk"):
        fractions(reference)


@pytest.mark.parametrize("study", ["pbmc3k", "blood_newman", "brca_tcga", "crc_tcga", "brain_darmanis"])
def test_real_counts_are_recovered_from_a_part_of_the_genes(study):
    counts = sparse.csr_array(ad.read_h5ad(outside("data", study, "sc.h5ad")).X)
    stored = (sparse.diags_array(1e4 / counts.sum(axis=1)) @ counts).log1p().astype("float32")
    np.testing.assert_allclose(totals(ad.AnnData(stored[:, ::3])), counts[:, ::3].sum(axis=1), rtol=1e-4)


@pytest.mark.parametrize("base", [2, np.e, 10])
def test_the_logarithm_of_real_corrected_counts_is_found_from_a_part_of_the_genes(base):
    counts = ad.read_h5ad(outside("data", "pbmc3k", "sc.h5ad"))[::10].X.toarray().astype(float)
    ambient = 0.1 * np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    corrected = np.maximum(counts - ambient, 0)
    obs = pd.DataFrame({"nCount_RNA": corrected.sum(axis=1)}).rename(index=str)
    found = totals(ad.AnnData((logged(corrected) / np.log(base))[:, ::3], obs)) / corrected[:, ::3].sum(axis=1)
    np.testing.assert_allclose(found, found[0], rtol=1e-4)
