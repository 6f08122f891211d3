import numpy as np
import pandas as pd
import pytest
from model_data import as_cells
from reference_data import given
from scipy.stats import ttest_ind

from backdecon._core.types import Labels
from backdecon._reference.markers import select_markers
from backdecon._reference.sums import summarise

NAMES = ["T1", "T2", "T3", "T4"]


def snr(own, others):
    return all(own.mean() - other.mean() >= 0.25 * (own.std(ddof=1) + other.std(ddof=1)) for other in others)


def t_test(own, others):
    tests = [ttest_ind(own, other, equal_var=False, alternative="greater") for other in others]
    return np.mean(own > 0) >= 0.75 and all(test.pvalue < 0.05 for test in tests)


def overwhelming(own, others):
    return own.mean() >= sum(other.mean() for other in others)


@pytest.fixture(scope="module")
def labelled():
    counts, codes = given("sc_counts").T.to_numpy(), given("sc_meta")["cell_type"].map(NAMES.index).to_numpy()
    return (
        counts / counts.sum(axis=1, keepdims=True),
        codes,
        summarise(as_cells(counts), pd.RangeIndex(300), Labels(codes, NAMES)),
    )


@pytest.mark.parametrize(("method", "passes"), [("snr", snr), ("t-test", t_test), ("overwhelming", overwhelming)])
def test_rules_match_a_loop_over_genes(labelled, method, passes):
    shares, codes, reference = labelled
    naive = set()
    for gene in np.flatnonzero(shares.any(axis=0)):
        *others, (own, name) = sorted(
            ((shares[codes == k, gene], NAMES[k]) for k in range(4)), key=lambda p: p[0].mean()
        )
        if passes(own, [values for values, _ in others]):
            naive.add((gene, name))
    markers = select_markers(reference, np.ones(300, bool), method=method, min_genes=0, max_genes=None)
    assert len(naive) > 20
    assert {(gene, markers.names[code]) for gene, code in zip(markers.genes, markers.codes, strict=True)} == naive


def test_each_type_gets_its_number_of_eligible_genes(labelled):
    eligible = np.arange(300) % 2 == 0
    markers = select_markers(labelled[2], eligible, method="overwhelming", min_genes=20, max_genes=20)
    assert markers.sizes.tolist() == [20] * 4
    assert eligible[markers.genes].all()
