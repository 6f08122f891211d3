"""Compare the clusters of virtual cells with those of simulated and of real cells.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/virtual.py [SECTION ...]
"""

from itertools import product

import pandas as pd
from hypotheses import BREAST_SUBTYPES, PAM50, SEEDS
from sections import main, read

import backdecon as bd


def simulated() -> pd.DataFrame:
    """Each hypothesis's mean ARI with the true cells' clusters, and the seeds of 20 in which the true one's is best."""
    rows = {}
    for truth, counts_per_gene in product(["M1", "M2"], [1, 0.35]):
        indices = []
        for seed in SEEDS:
            mdata = bd.datasets.tumours(truth, counts_per_gene=counts_per_gene, rng=seed)
            bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
            indices.append(bd.tl.compare_clusters(mdata).scores.set_index("model")["ari_real"].drop("real"))
        table = pd.DataFrame(indices)
        rows[truth, counts_per_gene] = {**table.mean(), "best": table.idxmax(axis=1).eq(f"lsfit {truth}").sum()}
    return pd.DataFrame(rows).T


def breast() -> pd.DataFrame:
    """Breast cancer cell lines against virtual cells from TCGA tumours, with DWLS's fractions as in the paper."""
    mdata = bd.pp.combine(read("brca_cell_lines"), read("brca_tcga", "bulk"))
    bd.pp.gene_groups(mdata, seeds=PAM50, n_groups=3)
    bd.tl.backward(mdata, subtype_key="subtype", subtype_map=BREAST_SUBTYPES, methods=["dwls"])
    return pd.concat({str(n or "BIC"): bd.tl.compare_clusters(mdata, n_clusters=n).scores for n in (None, 3)})


if __name__ == "__main__":
    main(__doc__, [simulated, breast])
