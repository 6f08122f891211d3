import logging

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import backdecon as bd


def fractions(mdata):
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    return bd.get.proportions(mdata)


@pytest.fixture
def clean(cells, bulk):
    return fractions(bd.pp.combine(cells.copy(), bulk.copy()))


def test_holds_the_users_objects_under_their_own_names(cells, bulk):
    ids = [f"ENSG{i:011d}.2" for i in range(bulk.n_vars)]
    bulk.var = pd.DataFrame({"symbol": bulk.var_names}, ids)
    mdata = bd.pp.combine(cells, bulk)
    assert mdata["sc"] is cells
    assert mdata["bulk"] is bulk
    assert list(bulk.var_names) == ids


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        lambda table: table.T,
        lambda table: ad.AnnData(table.T),
        lambda table: table.assign(condition="ill"),
        lambda table: table.rename_axis("sample").reset_index(),
        lambda table: table.T.rename_axis("gene").reset_index(),
        lambda table: table.T.assign(Length=1500, Chr="X").astype(object),
        lambda table: table.assign(__no_feature=1e9).astype("Int64").T,
        lambda table: table.T.set_index(pd.Index(range(table.shape[1]), name="entrez"), append=True),
    ],
    ids=["frame", "transposed", "AnnData", "text", "sample column", "gene column", "Length", "summary", "two indexes"],
)
def test_tables_in_any_orientation(cells, bulk, clean, form):
    pd.testing.assert_frame_equal(fractions(bd.pp.combine(cells, form(bulk.to_df()))), clean, check_names=False)


def test_a_transposed_bulk_in_a_mudata_built_by_hand_is_named(cells, bulk):
    with pytest.raises(ValueError, match="transposed"):
        fractions(md.MuData({"sc": cells, "bulk": bulk.T}, axis=1))


def test_a_word_among_numbers_does_not_turn_a_sample_into_an_annotation(cells, bulk):
    table = bulk.to_df().T.astype(object)
    table.iloc[3, 0] = "n.d."
    with pytest.raises(ValueError, match=r"'n\.d\.'"):
        bd.pp.combine(cells, table)


def test_repeated_genes_are_summed_and_reported_once(cells, bulk, clean, caplog):
    table = bulk.to_df()
    with caplog.at_level(logging.INFO, "backdecon"):
        result = fractions(bd.pp.combine(cells, pd.concat([table // 3, table - table // 3], axis=1)))
    pd.testing.assert_frame_equal(result, clean)
    assert caplog.text.count("Summed, as the bulk has them more than once") == 1


@pytest.mark.parametrize("store", ["h5mu", "zarr"])
@pytest.mark.parametrize("option", ["gene_table", "ignore_case", "log_base"])
@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:Consolidated metadata", "ignore:Cannot join columns")
def test_options_reach_later_calls_and_survive_saving(cells, bulk, clean, tmp_path, option, store):
    genes = bulk.var_names
    if option == "log_base":
        bulk.X, value = np.log2(bulk.X + 1).round(4), 2
    elif option == "ignore_case":
        bulk.var_names, value = genes.str.swapcase(), True
    else:
        bulk.var_names = [f"ENSG{i:011d}" for i in range(len(genes))]
        value = pd.DataFrame({"id/version": [*bulk.var_names, "ENSG00000999999"], "name": [*genes, None]})
    mdata = bd.pp.combine(cells, bulk, **{option: value})
    getattr(mdata, f"write_{store}")(tmp_path / f"data.{store}")
    for data in (mdata, getattr(md, f"read_{store}")(tmp_path / f"data.{store}")):
        np.testing.assert_allclose(fractions(data), clean, atol=1e-4)


class TestLoggedBulk:
    def test_is_refused_without_its_base(self, cells, bulk):
        bulk.X = np.log2(bulk.X + 1)
        with pytest.raises(ValueError, match=r"looks logged.*log_base="):
            fractions(bd.pp.combine(cells, bulk))

    @pytest.mark.parametrize(("base", "offset"), [(2, 1), (np.e, 1), (10, 1), (2, 0.001)])
    def test_is_undone_on_reading(self, cells, bulk, clean, base, offset):
        logged = np.log(bulk.X + offset) / np.log(base)
        bulk.X = logged.copy()
        np.testing.assert_allclose(fractions(bd.pp.combine(cells, bulk, log_base=base, log_offset=offset)), clean)
        np.testing.assert_array_equal(bulk.X, logged)

    def test_a_wrong_offset_is_named(self, cells, bulk):
        bulk.X[:, 0] = 0
        bulk.X = np.log2(bulk.X + 0.001)
        with pytest.raises(ValueError, match=r"log_offset=.*0\.001 would fit"):
            fractions(bd.pp.combine(cells, bulk, log_base=2))

    def test_linear_values_are_never_exponentiated(self, cells, bulk, clean):
        np.testing.assert_allclose(fractions(bd.pp.combine(cells, bulk, log_base=2)), clean)


def test_wrong_arguments(cells, bulk):
    with pytest.raises(TypeError, match="read_bulk"):
        bd.pp.combine(cells, "counts.csv")
    with pytest.raises(TypeError, match="signature="):
        bd.pp.combine(cells.to_df(), bulk)
    with pytest.raises(ValueError, match="two kinds of name"):
        bd.pp.combine(cells, bulk, gene_table=pd.DataFrame({"id": ["a"]}))
    with pytest.raises(ValueError, match="above 1"):
        bd.pp.combine(cells, bulk, log_base=1)
    with pytest.raises(ValueError, match="no genes"):
        bd.pp.combine(cells, bulk[:, :0])


def test_a_frame_of_known_genes_is_turned_also_without_cells():
    frame = pd.DataFrame({"a": [1, 5, 30], "b": [4, 2, 70]}, ["CD3E", "LYZ", "ACTB"])
    for given in (frame, frame.T):
        assert list(bd.pp.combine(None, given)["bulk"].obs_names) == ["a", "b"]


def test_a_sorted_frame_keeps_the_names_in_its_column_of_samples(cells, bulk):
    frame = bulk.to_df().reset_index(names="sample")[::-1]
    assert list(bd.pp.combine(cells, frame)["bulk"].obs_names) == list(bulk.obs_names[::-1])


def test_genes_that_are_only_in_raw_count_as_matched(cells, bulk, caplog):
    cells.raw = cells
    with caplog.at_level(logging.INFO, "backdecon"):
        bd.pp.combine(cells[:, :20].copy(), bulk)
    assert f"{bulk.n_vars:,} genes are shared" in caplog.text


def test_a_bulk_alone_is_told_how_to_get_a_reference(bulk):
    with pytest.raises(KeyError, match="Pair the bulk with them"):
        bd.tl.signature(bd.pp.combine(None, bulk), "cell_type")
