"""Measure the test of expression within types, beside TOAST's regression on the same fractions.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/expression.py [SECTION ...]
"""

import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from time import process_time

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.stats import false_discovery_control, t
from sections import BLOOD_TYPES, main, read
from tissues import Tissue, blood_cells, sorted_blood, sorted_brain, tumours

import backdecon as bd

FDR = 0.05
N_CHANGED = 300
N_RUNS = 4
N_NULL_RUNS = 20


@dataclass(frozen=True)
class Scenario:
    """A cohort. Each item of `changes` is the types in which one set of genes changes."""

    changes: list[list[str]] = field(default_factory=list)
    n_samples: int = 80
    expands: str = "Monocyte"
    """The type that doubles with the variable."""
    is_trait: bool = False
    is_confounded: bool = False
    is_paired: bool = False
    is_tpm: bool = False
    missing: str | None = None
    """The type that the reference lacks."""
    tissue: Callable[[], Tissue] = blood_cells


SCENARIOS = {
    "one type": Scenario([["CD4 T"]]),
    "one type, 10 + 10": Scenario([["Monocyte"]], n_samples=20, expands="B"),
    "two types, other genes": Scenario([["B"], ["Monocyte"]], expands="NK"),
    "two types, the same genes": Scenario([["B", "Monocyte"]], expands="NK"),
    "all types": Scenario([list(BLOOD_TYPES)]),
    "continuous trait": Scenario([["CD4 T"]], is_trait=True),
    "confounder": Scenario([["Monocyte"]], expands="CD8 T", is_confounded=True),
    "20 pairs": Scenario([["B"]], n_samples=40, is_paired=True),
    "TPM": Scenario([["CD4 T"]], is_tpm=True),
    "a type missing": Scenario([["Monocyte"]], expands="B", missing="B"),
    "sorted blood, T cells": Scenario([["T"]], tissue=sorted_blood),
    "sorted blood, monocytes": Scenario([["Monocyte"]], expands="Neutrophil", tissue=sorted_blood),
    "tumours, cancer cells": Scenario([["Cancer Epithelial"]], 62, "Myeloid", tissue=tumours),
    "tumours, fibroblasts": Scenario([["CAFs"]], 62, "Myeloid", tissue=tumours),
    "sorted brain, astrocytes": Scenario([["Astrocyte"]], expands="Microglia", tissue=sorted_brain),
}
NULL_SCENARIOS = {
    "40 + 40": Scenario(),
    "5 + 5": Scenario(n_samples=10),
    "continuous trait": Scenario(is_trait=True),
    "confounder": Scenario(is_confounded=True),
    "20 pairs": Scenario(n_samples=40, is_paired=True),
    "a missing type expands": Scenario(expands="B", missing="B"),
    "sorted blood": Scenario(expands="Neutrophil", tissue=sorted_blood),
    "tumours": Scenario([], 62, "Myeloid", tissue=tumours),
    "sorted brain": Scenario(expands="Microglia", tissue=sorted_brain),
}
COHORTS = {"islet_fadista": None, "brca_tcga": "Cancer Epithelial"}


def simulate(scenario: Scenario, rng: np.random.Generator) -> tuple[MuData, pd.DataFrame]:
    """Return a deconvolved cohort, and the true log2 changes as genes x types.

    Changes are 1.5-fold to 6-fold, in genes of which the type supplies a tenth. Genes differ in how much they vary,
    noise has heavy tails, three hidden programmes move genes together, and libraries differ in depth.
    """
    (cells, people, usual, malignant), n = scenario.tissue(), scenario.n_samples
    levels = pd.DataFrame({name: own.mean(axis=1) for name, own in people.items()})
    n_genes, shares = len(levels), (levels * usual).div(levels @ usual, axis=0)
    x = rng.normal(0, 0.5, n) if scenario.is_trait else np.arange(n) % 2
    truth = 0 * levels
    for types in scenario.changes:
        is_visible = (shares[types] > 0.1).all(axis=1) | (len(types) == len(usual))
        genes = rng.choice(levels.index[is_visible & ~truth.any(axis=1)], N_CHANGED, replace=False)
        sizes = rng.uniform(np.log2(1.5), np.log2(6), N_CHANGED) * rng.choice([-1, 1], N_CHANGED)
        truth.loc[genes, types] = np.tile(sizes[:, None], len(types))
    spread = 0.15 * rng.lognormal(0, 0.4, (n_genes, 1))
    logs = np.log(2) * truth.to_numpy() * x[:, None, None] + spread * rng.standard_t(5, (n, *levels.shape))
    if scenario.is_paired:
        logs += 2 * spread * rng.normal(size=(n // 2, *levels.shape)).repeat(2, axis=0)
    means = usual.to_numpy() * np.where(usual.index == scenario.expands, 2.0 ** x[:, None], 1)
    fractions = np.array([rng.dirichlet(25 * mean / mean.sum()) for mean in means])
    tissue = rng.normal(0, 0.6, n_genes) + rng.normal(0, 0.07, (n, n_genes))
    tissue += rng.normal(size=(n, 3)) @ (rng.normal(0, 0.15, (3, n_genes)) * (rng.random((3, n_genes)) < 0.1))
    obs = pd.DataFrame({"x": x, "subject": np.arange(n) // 2, "batch": rng.random(n) < 0.25 + 0.5 * (x > 0)})
    if scenario.is_confounded:
        tissue += np.outer(obs["batch"], rng.normal(0, 0.3, n_genes))
    drawn = [own.to_numpy().T[rng.integers(own.shape[1], size=n)] for own in people.values()]
    within = np.dstack(drawn) * np.exp(logs + tissue[:, :, None])
    mixed = np.einsum("sgk,sk->sg", within, fractions)
    lengths = rng.lognormal(0, 0.7, n_genes) if scenario.is_tpm else 1
    mixed *= lengths
    values = rng.poisson(mixed / mixed.sum(axis=1, keepdims=True) * 5e6 * rng.lognormal(0, 0.4, (n, 1))) / lengths
    values = values / values.sum(axis=1, keepdims=True) * 1e6 if scenario.is_tpm else values
    bulk = AnnData(values, obs.rename(index=str), levels[[]], obsm={"within": within})
    reference = bd.pp.reference(cells[cells.obs["cell_type"] != scenario.missing], "cell_type", malignant=malignant)
    mdata = bd.pp.combine(reference, bulk)
    bd.tl.deconvolve(mdata, fraction="rna")
    return mdata, truth


def toast(mdata: MuData, genes: pd.Index, columns: list[str], pair_key: str | None = None) -> pd.DataFrame:
    """Regress each gene on the fractions and on fractions x each column, and test those of the first column."""
    fractions = bd.get.proportions(mdata).dropna()
    bulk = mdata["bulk"][fractions.index]
    blocks = [fractions.mul(bulk.obs[name].astype(float), axis=0) for name in columns]
    subjects = [] if pair_key is None else [pd.get_dummies(bulk.obs[pair_key], drop_first=True, dtype=float)]
    design, n_types = np.hstack([*blocks, fractions, *subjects]), fractions.shape[1]
    values = bulk.to_df().div(bulk.to_df().sum(axis=1), axis=0)[genes].to_numpy()
    inverse, freedom = np.linalg.pinv(design), len(design) - np.linalg.matrix_rank(design)
    if freedom < 1:
        return pd.DataFrame(columns=["gene", "type", "log2_fold_change"])
    variance = ((values - design @ (inverse @ values)) ** 2).sum(axis=0) / freedom
    statistic = inverse[:n_types] @ values / np.sqrt(np.outer((inverse[:n_types] ** 2).sum(axis=1), variance) + 1e-300)
    k, gene = np.nonzero(false_discovery_control(2 * t.sf(np.abs(statistic), freedom), axis=1) < FDR)
    # Only the sign is scored.
    return pd.DataFrame({"gene": genes[gene], "type": fractions.columns[k], "log2_fold_change": statistic[k, gene]})


def both_calls(scenario: Scenario, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return our calls, TOAST's, and the truth."""
    mdata, truth = simulate(scenario, rng)
    covariates, pair_key = ["batch"] * scenario.is_confounded, "subject" if scenario.is_paired else None
    table = bd.tl.differential_expression(mdata, "x", covariates=covariates, pair_key=pair_key)
    theirs = toast(mdata, pd.Index(table["gene"].unique()), ["x", *covariates], pair_key)
    return table[table["p_adjusted"] < FDR], theirs, truth


def judged(calls: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Add each call's true change. "all" needs one in every type, and "unattributed" one in any."""
    extreme = truth.max(axis=1) + truth.min(axis=1)
    places = truth.assign(all=truth.iloc[:, 0] * truth.all(axis=1), unattributed=extreme)
    true = places.to_numpy()[places.index.get_indexer(calls["gene"]), places.columns.get_indexer(calls["type"])]
    return calls.assign(true=true, is_right=true * calls["log2_fold_change"].to_numpy(float) > 0)


def planted() -> str:
    """Planted changes at a nominal 5%: the share of changed genes found in a right type, and of false calls."""
    rows = {}
    for i, (name, scenario) in enumerate(SCENARIOS.items()):
        runs = [both_calls(scenario, np.random.default_rng([1, i, run])) for run in range(N_RUNS)]
        ours, theirs = (pd.concat(judged(run[j], run[2]).assign(run=k) for k, run in enumerate(runs)) for j in (0, 1))
        placed, n_changed = ours[ours["type"] != "unattributed"], N_RUNS * N_CHANGED * len(scenario.changes)
        right = placed[placed["is_right"]]

        def power(calls: pd.DataFrame, n_changed: int = n_changed) -> float:
            return len(calls[calls["is_right"]].drop_duplicates(["run", "gene"])) / n_changed

        rows[name] = {
            "power": power(placed),
            "false": 1 - placed["is_right"].mean(),
            "power with unattributed": power(ours),
            "false with unattributed": 1 - ours["is_right"].mean(),
            "covered": right["true"].between(right["lower"], right["upper"]).mean(),
            "TOAST power": power(theirs),
            "TOAST false": 1 - theirs["is_right"].mean(),
        }
    return pd.DataFrame(rows).T.round(2).to_string()


def composition() -> str:
    """Nothing changes but the composition: the share of runs with any call, and the most calls in a run."""
    rows = {}
    for i, (name, scenario) in enumerate(NULL_SCENARIOS.items()):
        runs = (both_calls(scenario, np.random.default_rng([2, i, run]))[:2] for run in range(N_NULL_RUNS))
        rows[name] = any_calls([[len(calls) for calls in run] for run in runs])
    return pd.DataFrame(rows).T.to_string()


def shuffled() -> str:
    """Real cohorts with labels drawn at random: the share of runs with any call, and the most calls in a run."""
    rows, rng = {}, np.random.default_rng(3)
    for study, malignant in COHORTS.items():
        mdata = bd.pp.combine(read(study), read(study, "bulk"))
        bd.tl.deconvolve(mdata, "cell_type", fraction="rna", malignant=malignant)
        bulk = mdata["bulk"]
        genes = bulk.var_names[(bulk.X >= 10).mean(axis=0) > 0.5]
        for size in (bulk.n_obs // 2, 10):
            counts = []
            for _ in range(N_NULL_RUNS):
                bulk.obs["x"] = rng.permutation(bulk.n_obs) < size
                ours = bd.tl.differential_expression(mdata, "x")["p_adjusted"] < FDR
                counts.append([ours.sum(), len(toast(mdata, genes, ["x"]))])
            rows[f"{study}, {size} + {bulk.n_obs - size}"] = any_calls(counts)
    return pd.DataFrame(rows).T.to_string()


def any_calls(counts: list[list[int]]) -> dict[str, float]:
    """Sum up runs x our and TOAST's numbers of calls."""
    ours, theirs = np.transpose(counts)
    return {"any": (ours > 0).mean(), "most": ours.max(), "TOAST any": (theirs > 0).mean(), "TOAST most": theirs.max()}


def cost(n_genes: int = 20_000, n_samples: int = 200, n_types: int = 10) -> str:
    """20,000 genes x 200 samples x 10 types, with a third of the genes changed: CPU seconds and peak memory."""
    rng = np.random.default_rng(4)
    levels = rng.lognormal(0, 1, (n_genes, 1)) * rng.lognormal(0, 1, (n_genes, n_types))
    fractions, x = rng.dirichlet(np.full(n_types, 3), n_samples), np.arange(n_samples) % 2
    changed = levels * np.exp(rng.normal(0, 1, levels.shape) * (rng.random(levels.shape) < 0.04))
    mixed = np.where(x[:, None], fractions @ changed.T, fractions @ levels.T) * rng.lognormal(
        0, 0.2, (n_samples, n_genes)
    )
    genes = pd.Index([f"g{i}" for i in range(n_genes)])
    obs = pd.DataFrame({"x": x, "age": rng.normal(size=n_samples), "subject": np.arange(n_samples) // 2})
    bulk = AnnData(rng.poisson(500 * mixed).astype(np.float32), obs.rename(index=str), pd.DataFrame(index=genes))
    mdata = bd.pp.combine(bd.pp.reference(pd.DataFrame(levels, genes).add_prefix("T")), bulk)
    bd.tl.deconvolve(mdata)
    calls = {
        "differential_expression": lambda: bd.tl.differential_expression(mdata, "x", covariates="age"),
        "differential_expression, paired": lambda: bd.tl.differential_expression(mdata, "x", pair_key="subject"),
        "expression": lambda: bd.tl.expression(mdata),
    }
    lines = []
    for name, call in calls.items():
        start = process_time()
        call()
        seconds = process_time() - start
        tracemalloc.start()
        call()
        lines.append(f"{name}: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB")
        tracemalloc.stop()
    return "\n".join(lines)


if __name__ == "__main__":
    main(__doc__, [planted, composition, shuffled, cost])
