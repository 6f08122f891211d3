from contextlib import nullcontext

import mudata as md
import numpy as np
import pandas as pd

import backdecon as bd


def default_options():
    return md.set_options(pull_on_update=None) if md.__version__.startswith("0.3") else nullcontext()


def test_columns_of_one_name_and_two_kinds_are_saved_again_and_again(cells, bulk, tmp_path):
    cells.obs["age"], bulk.obs["age"] = np.where(np.arange(cells.n_obs) % 2, "old", "young"), np.arange(12) + 0.5
    cells.obs["batch"], bulk.obs["batch"] = np.arange(cells.n_obs) % 3, pd.Categorical(list("ab") * 6)
    with default_options():
        mdata = bd.pp.combine(cells, bulk)
        for name in ("first.h5mu", "second.h5mu"):
            bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
            mdata.write_h5mu(tmp_path / name)
            mdata = md.read_h5mu(tmp_path / name)
    np.testing.assert_array_equal(mdata["bulk"].obs["age"], np.arange(12) + 0.5)
    assert set(mdata["sc"].obs["age"]) == {"old", "young"}


def test_such_a_column_may_be_added_later(mdata, tmp_path):
    with default_options():
        mdata["sc"].obs["stage"], mdata["bulk"].obs["stage"] = "early", 1
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
        mdata.write_h5mu(tmp_path / "results.h5mu")
    assert set(md.read_h5mu(tmp_path / "results.h5mu")["bulk"].obs["stage"]) == {1}
