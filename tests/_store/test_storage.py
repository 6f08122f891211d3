import mudata
import numpy as np
import pandas as pd
import pytest
from model_data import snapshot

import backdecon as bd

AWKWARD = {"T1": "L2/3", "T2": "L2", "T3": "0", "T4": "L2∕3"}

# Raised inside anndata and mudata for any zarr store; some versions of mudata forget its axis.
pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr", "ignore:Cannot join columns", "ignore:var_names are not")


def saved_and_read(mdata, path):
    if path.suffix == ".h5mu":
        mdata.write_h5mu(path)
        return mudata.read_h5mu(path)
    mdata.write_zarr(path)
    return mudata.read_zarr(path)


def compare(mdata, groupby="cell_type", **options):
    bd.tl.backward(mdata, groupby, subtype_key="subtype", methods=["lsfit", "deconf_fast"], **options)


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right, check_index_type=False, check_column_type=False, check_dtype=False)


@pytest.mark.parametrize("name", ["saved.h5mu", "saved.zarr"])
class TestSaving:
    def test_results_survive_with_awkward_type_names(self, mdata, tmp_path, name):
        mdata["sc"].obs["cell_type"] = mdata["sc"].obs["cell_type"].map(AWKWARD)
        bd.pp.marker_genes(mdata, "cell_type")
        bd.tl.signature(mdata, "cell_type")
        for method in ("robust", "momf"):
            bd.tl.deconvolve(mdata, "cell_type", method=method)
        compare(mdata, donor_key="donor")
        read = saved_and_read(mdata, tmp_path / name)

        assert set(bd.get.proportions(read)) == set(AWKWARD.values())
        for get in (
            bd.get.scores,
            bd.get.proportions,
            bd.get.signature,
            bd.get.assignments,
            lambda m: bd.get.proportions(m, "robust", bound="lower"),
            lambda m: bd.get.proportions(m, model="deconf_fast"),
            lambda m: bd.get.model(m).tables["reference"],
            lambda m: m["sc"].obsm["backward_posterior"],
        ):
            assert_same(get(read), get(mdata))
        assert bd.get.summary(read) == bd.get.summary(mdata)

        bd.tl.score(read, bd.get.proportions(read, "momf"))
        assert "external" in set(bd.get.scores(read)["model"])
        compare(read, donor_key="donor")
        assert_same(bd.get.scores(read), bd.get.scores(mdata))

    def test_hypotheses_survive(self, tmp_path, name):
        mdata = bd.datasets.tumours(n_cells=60)
        mdata["bulk"].var["gene_group"] = mdata["bulk"].var["gene_group"].cat.rename_categories({"A": "G2/M"})
        compare(mdata, None, hypotheses="search")
        read = saved_and_read(mdata, tmp_path / name)
        for get in (bd.get.scores, bd.get.grid, lambda m: bd.get.hypotheses(m)["M2"], bd.get.proportions):
            assert_same(get(read), get(mdata))


def test_a_rerun_replaces_its_own_slots_whole_and_no_others(mdata):
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    kept = bd.get.proportions(mdata)
    for method in ("momf", "robust", "dwls"):
        bd.tl.deconvolve(mdata, "cell_type", method=method, key_added="mine")
    assert set(mdata["bulk"].obsm) == {"backdecon", "proportions_lsfit", "proportions_mine"}
    assert not mdata["sc"].obsm
    assert_same(bd.get.proportions(mdata, "lsfit"), kept)
    assert_same(bd.get.proportions(mdata), bd.get.proportions(mdata, "mine"))


def test_the_users_own_slot_is_never_overwritten(mdata):
    mdata["bulk"].obsm["proportions_dwls"] = np.ones((12, 2))
    with pytest.raises(ValueError, match="would be lost"):
        bd.tl.deconvolve(mdata, "cell_type", method="dwls")


def test_the_matrices_stay_as_they_were(mdata):
    before = snapshot(mdata)
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype")
    assert all(snapshot(mdata)[side, "values"] == before[side, "values"] for side in ("sc", "bulk"))


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_result_on_a_view_leaves_its_parent_alone(mdata):
    compare(mdata)
    before, parent = bd.get.proportions(mdata), snapshot(mdata)
    part = mudata.MuData({"sc": mdata["sc"][:200], "bulk": mdata["bulk"][::-2]}, axis=1)
    assert_same(bd.get.proportions(part), before[::-2])
    bd.tl.deconvolve(part, "cell_type", method="dwls")
    assert len(bd.get.proportions(part, "dwls")) == 6
    assert snapshot(mdata) == parent
    assert_same(bd.get.proportions(mdata), before)


def test_a_format_from_the_future_is_refused(mdata):
    compare(mdata)
    mdata.uns["backward"]["format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade backdecon"):
        bd.get.scores(mdata)


def test_asking_too_early_names_the_call_to_make(mdata):
    with pytest.raises(KeyError, match=r"bd\.tl\.deconvolve"):
        bd.get.proportions(mdata)
    with pytest.raises(KeyError, match=r"bd\.tl\.backward"):
        bd.get.scores(mdata)
