import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import backdecon as bd


@pytest.fixture
def lengths(bulk):
    return pd.Series(np.random.default_rng(0).integers(1, 9, bulk.n_vars) * 500, bulk.var_names)


@pytest.mark.parametrize("given_as", ["column", "series"])
def test_recovers_the_transcripts_behind_the_reads(bulk, lengths, given_as):
    transcripts = bulk.X.copy()
    bulk.X = sparse.csr_matrix(transcripts * lengths.to_numpy())
    bulk.var["length"] = lengths
    bd.pp.tpm(bulk, "length" if given_as == "column" else lengths[::-1])
    np.testing.assert_allclose(bulk.layers["tpm"], 1e6 * transcripts / transcripts.sum(axis=1, keepdims=True))


def test_each_method_gets_the_unit_that_it_declares(cells, bulk, lengths):
    def fractions(method, **options):
        bd.tl.deconvolve(mdata, "cell_type", method=method, **options)
        return bd.get.proportions(mdata)

    mdata = bd.pp.combine(cells, bulk)
    unbiased = fractions("lsfit")
    bulk.X = bulk.X * lengths.to_numpy() / 500
    from_counts = fractions("bayesprism")
    bd.pp.tpm(mdata, lengths)
    np.testing.assert_allclose(fractions("lsfit"), unbiased, atol=1e-9)
    pd.testing.assert_frame_equal(fractions("bayesprism"), from_counts)


def test_a_gene_without_length_is_named_and_never_zero(bulk, lengths):
    with pytest.raises(ValueError, match=f"no positive length: '{bulk.var_names[0]}'"):
        bd.pp.tpm(bulk, lengths[1:])
    with pytest.raises(KeyError, match="lengths="):
        bd.pp.tpm(bulk)
    assert "tpm" not in bulk.layers


def test_values_that_are_no_counts_are_doubted(bulk, lengths):
    bulk.X = bulk.X * np.pi
    with pytest.warns(UserWarning, match="does not look like raw counts"):
        bd.pp.tpm(bulk, lengths)


def test_it_replaces_its_own_layer_and_not_the_file_s(bulk, lengths):
    bd.pp.tpm(own := bulk.copy(), lengths)
    bd.pp.tpm(own, lengths**2)
    bulk.layers["tpm"] = given = bulk.X * 2
    with pytest.raises(ValueError, match="would be lost"):
        bd.pp.tpm(bulk, lengths)
    assert bulk.layers["tpm"] is given
