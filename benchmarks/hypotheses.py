"""Measure how often backward deconvolution finds the hypothesis that generated unlabelled cells.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/hypotheses.py [SECTION ...]
"""

import time
from collections.abc import Callable
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse
from sections import DISTINCT_TYPES, main, read

import backdecon as bd

SEEDS = range(20)
PAM50 = """ACTR3B ANLN BAG1 BCL2 BIRC5 BLVRA CCNB1 CCNE1 CDC20 CDC6 CDH3 CENPF CEP55 CXXC5 EGFR ERBB2 ESR1 EXO1 FGFR4
FOXA1 FOXC1 GPR160 GRB7 KIF2C KRT14 KRT17 KRT5 MAPT MDM2 MELK MIA MKI67 MLPH MMP11 MYBL2 MYC NAT1 NDC80 NUF2 ORC6 PGR
PHGDH PTTG1 RRM2 SFRP1 SLC39A6 TMEM45B TYMS UBE2C UBE2T""".split()  # noqa: SIM905
BREAST_SUBTYPES = {"LumA": "Luminal", "LumB": "Luminal", "Her2": "HER2", "Basal": "TNBC"}
BREAST_SUBTYPES |= {"Normal": None, "Non-tumorigenic": None}


def winner(mdata: MuData) -> str:
    """Return the hypothesis of the best model, or its method if it has none; "none" if no winner is named."""
    scores = bd.get.scores(mdata)
    best = scores.query("method != 'baseline'").iloc[0]
    return best["hypothesis"] or best["method"] if scores.attrs["can_rank"] else "none"


def gains(mdata: MuData) -> pd.Series:
    """Return each hypothesis's best BIC, less that of the baseline with no types."""
    scores = bd.get.scores(mdata).set_index("model")
    best = scores.query("method != 'baseline'").groupby("hypothesis")["bic"].max().rename({"": "reference-free"})
    return best - scores.loc["no types", "bic"]


def from_tables(truth: str, dropout: float, seed: int) -> MuData:
    """Draw cells from the tables of a hypothesis, and lose a share of their entries."""
    mdata = bd.datasets.tumours(truth, n_cells=10, rng=seed)
    bd.tl.backward(mdata, subtype_key="subtype", hypotheses=truth, methods=["lsfit"], zeros="include")
    model, rng = bd.get.model(mdata, model=f"lsfit {truth}"), np.random.default_rng(seed)
    subtypes = np.repeat(np.arange(4), 300)
    types = (rng.random((1200, 1)) > model.composition.to_numpy().cumsum(axis=1)[subtypes, :-1]).sum(axis=1)
    table = model.tables["reference"].to_numpy().reshape(3, -1, 10).cumsum(axis=2)[model.gene_groups.cat.codes]
    bins = (rng.random((len(table), 1200, 1)) > table[:, types, :-1]).sum(axis=2).T
    values = np.ceil((bins + rng.random(bins.shape)) * 100) * (rng.random(bins.shape) >= dropout)
    # One more gene stands for all the others, and gives every cell the same total.
    values = np.column_stack([values, 1e6 - values.sum(axis=1)])
    obs = pd.DataFrame({"subtype": model.composition.index[subtypes]}).rename(index=str)
    cells = ad.AnnData(sparse.csr_matrix(values), obs, pd.DataFrame(index=[*model.gene_groups.index, "gene490"]))
    return bd.pp.combine(cells, mdata["bulk"])


SCENARIOS: dict[str, Callable[[str, int], MuData]] = {
    "tables, no dropout": lambda truth, seed: from_tables(truth, 0, seed),
    "tables, 35% dropout": lambda truth, seed: from_tables(truth, 0.35, seed),
    "tables, 70% dropout": lambda truth, seed: from_tables(truth, 0.7, seed),
    "counts, 50% zeros": lambda truth, seed: bd.datasets.tumours(truth, rng=seed),
    "counts, 75% zeros": lambda truth, seed: bd.datasets.tumours(truth, counts_per_gene=0.35, rng=seed),
    "70% in one subtype": lambda truth, seed: bd.datasets.tumours(
        truth, n_cells=list(np.roll([840, 120, 120, 120], seed)), rng=seed
    ),
}


def simulated() -> pd.DataFrame:
    """The winners of 20 seeds, with default settings."""
    rows = []
    for (scenario, make), truth, seed in product(SCENARIOS.items(), ["M1", "M2"], SEEDS):
        mdata = make(truth, seed)
        bd.tl.backward(mdata, subtype_key="subtype", rng=seed)
        rows.append((scenario, truth, winner(mdata)))
    return pd.DataFrame(rows, columns=["scenario", "truth", "winner"]).value_counts(sort=False).unstack(fill_value=0)


def shuffled() -> pd.Series:
    """The winners of 20 seeds when the cells' subtypes are shuffled."""
    winners = []
    for seed in SEEDS:
        mdata = bd.datasets.tumours(["M1", "M2"][seed % 2], rng=seed)
        mdata["sc"].obs["subtype"] = np.random.default_rng(seed).permutation(mdata["sc"].obs["subtype"])
        bd.tl.backward(mdata, subtype_key="subtype", rng=seed)
        winners.append(winner(mdata))
    return pd.Series(winners).value_counts()


def real_cells() -> pd.DataFrame:
    """BIC above the baseline with no types, for pbmc3k cells with hidden labels and one dominant type a subtype."""
    subtypes = pd.DataFrame(np.where(np.eye(5), 0.9, 0.025), DISTINCT_TYPES, DISTINCT_TYPES)
    pattern, rows = np.sign(subtypes - 0.5), []
    for seed in range(5):
        mdata = bd.datasets.mixtures(read("pbmc3k"), "cell_type", subtypes=subtypes, n_samples=20, rng=seed)
        bd.pp.marker_genes(mdata, "cell_type")
        hypotheses = {"true": pattern, "inverse": -pattern}
        bd.tl.backward(mdata, subtype_key="subtype", markers="gene_group", hypotheses=hypotheses, rng=seed)
        rows.append({**gains(mdata), "winner": winner(mdata)})
    return pd.DataFrame(rows)


def planted(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw a pattern of six groups and three to five types that differ in two groups or more, and six subtypes."""
    n_types = rng.integers(3, 6)
    while True:
        levels = rng.choice([-1, 1], (6, n_types))
        differences = (levels[:, :, None] != levels[:, None]).sum(axis=0) + 2 * np.eye(n_types)
        if differences.min() >= 2 and np.ptp(levels, axis=1).all():
            break
    pattern = pd.DataFrame(levels, list("ABCDEF")).add_prefix("type ")
    shares = 0.5 * np.eye(n_types)[np.arange(6) % n_types] + 0.5 * rng.dirichlet(np.ones(n_types), 6)
    return pattern, pd.DataFrame(shares, columns=pattern.columns).add_prefix("S", axis=0)


def search() -> pd.DataFrame:
    """Over 20 seeds with six groups and six subtypes: is the planted pattern found, and does it win?"""
    rows = []
    for seed in range(100, 120):
        pattern, subtypes = planted(np.random.default_rng(seed))
        mdata = bd.datasets.tumours(pattern, subtypes=subtypes, rng=seed)
        start = time.process_time()
        bd.tl.backward(mdata, subtype_key="subtype", hypotheses="search", rng=seed)
        seconds = time.process_time() - start
        truth = sorted(pattern.T.replace({1: "up", -1: "down"}).to_numpy().tolist())
        right = [
            name for name, found in bd.get.hypotheses(mdata).items() if sorted(found.T.to_numpy().tolist()) == truth
        ]
        rows.append({"proposed first": "search 1" in right, "wins": winner(mdata) in right, "seconds": seconds})
    return pd.DataFrame(rows).agg(["sum", "mean"])


def breast() -> pd.DataFrame:
    """TCGA breast tumours against cell lines: each hypothesis's best BIC above the baseline with no types."""
    groupings = {"PAM50, extended": {"seeds": PAM50, "n_groups": 3}, "default groups": {"subtype_key": "subtype"}}
    rows = {}
    for (grouping, options), zeros in product(groupings.items(), ["dropout", "include", "exclude"]):
        mdata = bd.pp.combine(read("brca_cell_lines"), read("brca_tcga", "bulk"))
        bd.pp.gene_groups(mdata, **options)
        bd.tl.backward(mdata, subtype_key="subtype", subtype_map=BREAST_SUBTYPES, donor_key="donor", zeros=zeros)
        rows[grouping, zeros] = {**gains(mdata).round(), "winner": winner(mdata)}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    main(__doc__, [simulated, shuffled, real_cells, search, breast])
