import numpy as np
import pytest

import backdecon as bd


def test_marks_the_shared_genes_that_pass_and_momf_uses_those(cells, bulk):
    mdata = bd.pp.combine(cells, bulk[:, :19:-1].copy())
    bd.pp.momf_genes(mdata, above=1)
    bd.pp.momf_genes(mdata)
    passes = ((cells.to_df() > 5).sum() >= 10) & cells.var_names.isin(mdata["bulk"].var_names)

    assert 0 < passes.sum() < 280
    assert cells.var["momf_gene"].equals(passes)
    bd.tl.deconvolve(mdata, "cell_type", method="momf", markers="momf_gene")
    assert set(mdata["bulk"].varm["signature_momf"].dropna().index) == set(passes.index[passes])


def test_refuses_to_leave_no_gene(mdata):
    with pytest.raises(ValueError, match="over 5 reads in 241 cells"):
        bd.pp.momf_genes(mdata, min_cells=241)
    assert "momf_gene" not in mdata["sc"].var


def test_refuses_normalised_cells(cells, bulk):
    cells.X = cells.X.multiply(np.linspace(0.3, 3, cells.n_vars)).tocsr()  # by length, so that no counts come back
    cells.obs["total_counts"] = np.ravel(cells.X.sum(axis=1)).round()
    cells.X = cells.X.multiply(1e4 / cells.X.sum(axis=1)).tocsr()
    with pytest.raises(ValueError, match="needs raw counts"):
        bd.pp.momf_genes(bd.pp.combine(cells, bulk))


def test_keeps_a_column_of_the_user(mdata):
    mdata["sc"].var["momf_gene"] = "mine"
    with pytest.raises(ValueError, match="already holds something else"):
        bd.pp.momf_genes(mdata)
