import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference_data import given, synthetic_cells
from scipy import sparse

import backdecon as bd

METHODS = bd.tl.methods()


def fractions(reference, bulk, groupby=None, **options):
    mdata = bd.pp.combine(reference, bulk.copy())
    bd.tl.deconvolve(mdata, groupby, **options)
    return bd.get.proportions(mdata)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "reference.h5ad"
    cells = synthetic_cells()
    cells.obs["state"] = cells.obs["cell_type"] + np.array(["a", "b"])[np.arange(240) % 2]
    bd.pp.reference(cells, "cell_type", donor_key="donor", state_key="state").write_h5ad(path)
    return cells, ad.read_h5ad(path)


@pytest.mark.parametrize("method", METHODS.index[~METHODS["needs_single_cells"]])
def test_a_saved_reference_gives_what_its_cells_give(method, saved, bulk):
    cells, reference = saved
    expected = fractions(cells, bulk[:, 20:], "cell_type", method=method, donor_key="donor", state_key="state")
    found = fractions(reference.copy(), bulk[:, 20:], method=method)
    pd.testing.assert_frame_equal(found, expected, atol=1e-6, check_index_type=False)
    assert found.attrs == expected.attrs


@pytest.mark.parametrize(
    "call",
    [
        lambda m: bd.tl.deconvolve(m, method="momf"),
        lambda m: bd.tl.backward(m, "cell_type", subtype_key="subtype"),
        lambda m: bd.tl.backward(m, subtype_key="subtype"),
        lambda m: bd.tl.calibrate(m, fair_cells="cell_type"),
        lambda m: bd.pp.momf_genes(m),
        lambda m: bd.pp.gene_groups(m, subtype_key="subtype"),
        lambda m: bd.datasets.pseudobulk(m["sc"], "cell_type"),
    ],
    ids=["momf", "labels", "hypotheses", "calibrate", "momf_genes", "gene_groups", "pseudobulk"],
)
def test_calls_that_need_cells_say_so(call, saved, bulk):
    mdata = bd.pp.combine(saved[1].copy(), bulk)
    bd.tl.deconvolve(mdata, method="lsfit")
    with pytest.raises(ValueError, match="needs single cells"):
        call(mdata)


def test_calls_that_need_only_sums_agree_with_the_cells(cells, bulk):
    pair = bd.pp.combine(cells, bulk.copy()), bd.pp.combine(bd.pp.reference(cells, "cell_type"), bulk.copy())
    for mdata, groupby in zip(pair, ("cell_type", None), strict=True):
        bd.pp.marker_genes(mdata, groupby, max_genes=10)
        bd.tl.signature(mdata, groupby)
        bd.tl.deconvolve(mdata, groupby, method="dwls")
    for read in (
        lambda m: bd.tl.similar_types(m, "cell_type"),
        lambda m: bd.tl.fit_report(m).samples,
        lambda m: bd.get.signature(m, "signature"),
        lambda m: m["sc"].var[["gene_group"]],
        bd.get.signature,
    ):
        pd.testing.assert_frame_equal(*map(read, pair))


def test_merged_types_are_those_of_the_merged_cells(cells, bulk):
    pair = bd.pp.combine(cells, bulk.copy()), bd.pp.combine(bd.pp.reference(cells, "cell_type"), bulk.copy())
    for mdata in pair:
        bd.pp.merge_types(mdata, "cell_type", {"T1": "T1 or T2", "T2": "T1 or T2", "T3": None})
    expected, found = (bd.pp.reference(mdata["sc"], "merged_type") for mdata in pair)
    pd.testing.assert_frame_equal(found.obs, expected.obs)
    for layer in (None, "variance", "counts", "n_detected"):
        pd.testing.assert_frame_equal(found.to_df(layer), expected.to_df(layer))


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_selection_of_types_is_the_reference_of_their_cells(saved, bulk):
    (cells, reference), types = saved, ["T4", "T1", "T2"]
    own = cells[cells.obs["cell_type"].isin(types)].copy()
    expected = fractions(own, bulk, "cell_type", method="bayesprism", state_key="state")
    np.testing.assert_allclose(fractions(reference[types], bulk, method="bayesprism"), expected[types], atol=1e-4)


def test_its_size_follows_neither_cells_nor_donors(cells, tmp_path):
    many = ad.concat([cells] * 10, index_unique="-")
    many.obs["donor"] = np.arange(many.n_obs) % 200
    for name, adata in {"few": cells, "many": many}.items():
        bd.pp.reference(adata, "cell_type", donor_key="donor").write_h5ad(tmp_path / f"{name}.h5ad")
    assert (tmp_path / "many.h5ad").stat().st_size < 1.02 * (tmp_path / "few.h5ad").stat().st_size


def test_cells_on_disk_give_the_same_reference(cells, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    found, expected = (bd.pp.reference(own, "cell_type", donor_key="donor") for own in (backed, cells))
    backed.file.close()
    np.testing.assert_allclose(found.layers["donor_variance"], expected.layers["donor_variance"])
    assert found.uns["backdecon_reference"]["origin"]["file"].endswith("cells.h5ad")


def test_it_keeps_colours_sizes_and_its_origin(cells, bulk):
    cells.uns["cell_type_colors"] = ["red", "green", "blue", "grey"]
    sizes = {"T1": 1, "T2": 2, "T3": 3, "T4": 4}
    reference = bd.pp.reference(cells, "cell_type", cell_size=sizes)
    mdata = bd.pp.combine(reference, bulk)
    bd.tl.deconvolve(mdata, method="lsfit")
    assert bd.get.colors(mdata) == {"T1": "red", "T2": "green", "T3": "blue", "T4": "grey"}
    np.testing.assert_allclose(
        bd.get.proportions(mdata), fractions(cells, bulk, "cell_type", method="lsfit", cell_size=sizes)
    )
    origin = reference.uns["backdecon_reference"]["origin"]
    assert (origin["version"], origin["parameters"]["groupby"]) == (bd.__version__, "cell_type")


def test_a_signature_is_a_reference_too(bulk):
    signature = given("signature")
    expected = fractions(None, bulk, method="dwls", signature=signature)
    found = fractions(bd.pp.reference(signature), bulk, method="dwls")
    pd.testing.assert_frame_equal(found, expected)
    assert found.attrs["fraction"] == "rna"


class TestPurifiedSamples:
    @staticmethod
    def samples(cells, depths):
        profiles = bd.pp.reference(cells, "cell_type").to_df()
        counts = np.random.default_rng(0).poisson(profiles.to_numpy().repeat(2, axis=0) * np.array(depths)[:, None])
        obs = pd.DataFrame({"sorted": profiles.index.repeat(2), "donor": ["x", "y"] * 4}).rename(index=str)
        return ad.AnnData(counts.astype("float32"), obs, cells.var.copy())

    @pytest.mark.parametrize("method", ["robust", "dwls", "music", "bayesprism"])
    def test_their_depths_are_not_cell_sizes(self, method, cells, bulk):
        even, uneven = (
            fractions(bd.pp.reference(self.samples(cells, depths), "sorted", donor_key="donor"), bulk, method=method)
            for depths in ([20] * 8, [5, 5, 80, 80, 20, 200, 10, 20])
        )
        assert even.attrs["fraction"] == uneven.attrs["fraction"] == "rna"
        np.testing.assert_allclose(uneven, even, atol=0.02)

    def test_deep_cells_are_still_cells(self, cells):
        detected = sparse.csr_matrix(cells.X.multiply(np.random.default_rng(0).random(cells.shape) < 0.4))
        deep = ad.AnnData(detected * 1000, cells.obs, cells.var)
        assert bd.pp.reference(deep, "cell_type").uns["backdecon_reference"]["kind"] == "cells"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cells, _: bd.pp.reference(cells), "Pass the column of cell types"),
        (lambda cells, _: bd.pp.reference(cells, "cell_type", malignant="T9"), "'T9' is not a cell type"),
        (lambda cells, _: bd.pp.reference(cells.to_df(), "cell_type"), "is a signature"),
        (lambda cells, bulk: fractions(bd.pp.reference(cells, "cell_type"), bulk, donor_key="donor"), "made without"),
        (lambda cells, bulk: fractions(bd.pp.reference(cells, "cell_type"), bulk, layer="counts"), "reads no cells"),
        (lambda cells, bulk: fractions(bd.pp.reference(cells, "cell_type")[:1].copy(), bulk), "has 1 cell type"),
    ],
)
def test_bad_input_is_named(call, message, cells, bulk):
    with pytest.raises(ValueError, match=message):
        call(cells, bulk)


def test_a_changed_or_newer_reference_is_refused(saved, bulk):
    logged, newer, sizeless = (saved[1].copy() for _ in range(3))
    logged.X = np.log1p(logged.X)
    newer.uns["backdecon_reference"]["format_version"] += 1
    sizeless.obs["cell_size"] = np.nan
    for reference, message in (
        (logged, "logged"),
        (ad.concat([saved[1][:1], saved[1][1:]]), "`bd.pp.pool` joins"),
        (newer, "Upgrade backdecon"),
        (sizeless, "needs a positive number"),
    ):
        with pytest.raises(ValueError, match=message):
            fractions(reference, bulk, "cell_type")


def test_markers_that_were_selected_for_other_labels_do_not_stick(cells, bulk):
    cells.obs["halves"] = cells.obs["cell_type"] == cells.obs["cell_type"].iloc[0]
    bd.pp.marker_genes(bd.pp.combine(cells, bulk), "halves", max_genes=10)
    from_saved = fractions(bd.pp.reference(cells, "cell_type"), bulk, method="lsfit")
    pd.testing.assert_frame_equal(from_saved, fractions(cells, bulk, "cell_type", method="lsfit"))


def test_a_logged_signature_is_refused_and_a_small_linear_one_is_not():
    example = bd.datasets.pbmc_mixtures()
    signature, bulk = bd.pp.reference(example["sc"], "cell_type").to_df().T, example["bulk"][::20]
    fractions(bd.pp.reference(signature * (20 / signature.max(axis=None))), bulk, method="lsfit")
    with pytest.raises(ValueError, match="signature looks logged"):
        fractions(bd.pp.reference(np.log2(signature + 1)), bulk, method="lsfit")
