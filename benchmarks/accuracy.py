"""Measure the accuracy of `robust` on public data with known fractions.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/accuracy.py [SECTION ...]

docs/accuracy.md describes the folder. Without a section, all are run.
"""

from contextlib import ExitStack
from itertools import permutations, product
from typing import Any
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
from cases import Case, Measured, cases
from mudata import MuData
from sections import BLOOD_STUDIES, blood, data_path, main, read
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import backdecon as bd
from backdecon._methods.robust import average, cohort, genes, remainder, tree

LEFT_OUT = {
    "blood_newman": [["Monocyte"], ["B"], ["Neutrophil"]],
    "pbmc3k": [["B"], ["CD14+ Mono", "FCGR3A+ Mono", "DC"]],
    "islet_fadista": [["activated_stellate"], ["macrophage"]],
    "brca_tcga": [["Endothelial"], ["Myeloid"]],
    "crc_tcga": [["Mast"]],
}
TISSUES = {
    "blood": (BLOOD_STUDIES, ["blood_newman", "pbmc_finotello", "pbmc_sdy67", "pbmc_sdy420", "blood_mix_nadel"]),
    "brain": (["brain_darmanis"], ["brain_zhang_sorted"]),
    "islets": (["islet_fadista"], ["islet_fadista", "islet_sorted"]),
}
"""The studies that have cells, and those that have a bulk."""
SETTINGS = {
    (average, "PRIOR_WEIGHT"): [10, 30, 100],
    (genes, "MARKERS"): [15, 30, 60],
    (genes, "RANK_DECAY"): [0, 0.3, 0.5],
    (cohort, "MOMENTUM"): [0, 0.5, 0.8],
    (tree, "STATES"): [0, 0.06, 0.1],
    (remainder, "MALIGNANT_SIZE"): [2, 3, 6],
    (remainder, "PURITY_SPREAD"): [0.4, 0.7, 100],
}


def with_mean(rows: dict) -> pd.DataFrame:
    """Make a table that ends with the means of its columns."""
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def by_group(table: pd.DataFrame) -> pd.DataFrame:
    """Average rows of cases within their groups, and then the groups. A group that lacks a case has no mean."""
    groups = pd.read_csv(data_path("cases.csv"), index_col="case")["group"]
    means = table.groupby(groups, sort=False).agg(lambda column: column.mean(skipna=False))
    return pd.concat([means, means.mean(skipna=False).to_frame("overall").T])


def prepared() -> list[Case]:
    """Return the cases with their cells summed up once, for many runs."""
    ready = []
    for case in cases():
        reference, arguments = case.mdata["sc"], dict(case.arguments)
        if groupby := arguments.pop("groupby", None):
            reference = bd.pp.reference(reference, groupby)
        ready.append(case._replace(mdata=bd.pp.combine(reference, case.mdata["bulk"]), arguments=arguments))
    return ready


def real() -> pd.DataFrame:
    """Score the real bulks beside the other programs."""
    rows = {(case.name, "robust"): case.run() for case in cases()}
    scores = pd.concat([pd.DataFrame(rows).T, pd.read_csv(data_path("peers.csv"), index_col=["case", "method"])])
    table = scores.unstack().loc[[name for name, _ in rows]]
    with_cells = table[table["rmse", "Rectangle"].notna()].mean().to_frame("cases with cells").T
    return pd.concat([table, by_group(table), with_cells])


def settings() -> pd.DataFrame:
    """Choose among random settings of the constants on all bulk studies but one, and score that one."""
    rng, ready, runs = np.random.default_rng(0), prepared(), []
    for _ in range(20):
        with ExitStack() as stack:
            for (module, name), values in SETTINGS.items():
                stack.enter_context(mock.patch.object(module, name, values[rng.integers(len(values))]))
            runs.append(pd.DataFrame({case.name: case.run() for case in ready}).T)
    study, chosen = pd.read_csv(data_path("cases.csv"), index_col="case")["bulk"], []
    for held_out in study.unique():
        errors = [by_group(run[study != held_out]).loc["overall", "rmse"] for run in runs]
        chosen.append(runs[np.argmin(errors)][study == held_out])
    overall = pd.DataFrame([by_group(run).loc["overall"] for run in runs])
    return pd.concat(
        [by_group(pd.concat(chosen)), overall.agg(["min", "median", "max"]).add_suffix(" setting", axis=0)]
    )


def retina() -> pd.Series:
    """Score a bare signature against the composition of matched nuclei."""
    mdata = MuData({"bulk": read("retina_guo", "bulk")}, axis=1)
    bd.tl.deconvolve(mdata, signature=pd.read_csv(data_path("retina_guo/signature.csv"), index_col=0))
    return Measured.read("retina_guo/truth.csv", None).accuracy(mdata)


def fractions(cells: ad.AnnData, bulk: ad.AnnData, groupby: str = "cell_type", **options: Any) -> pd.DataFrame:
    """Deconvolve a bulk."""
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, groupby, **options)
    return bd.get.proportions(mdata)


def pseudobulk() -> pd.DataFrame:
    """Give the RMSE on mixtures of another study's blood cells, and of other donors' islet cells."""
    studies = [
        (blood(own), bd.datasets.pseudobulk(blood(other), "cell_type", platform=0, n_samples=30)["bulk"])
        for own, other in permutations(BLOOD_STUDIES, 2)
    ]
    islets = (bd.datasets.pseudobulk(read("islet_fadista"), "cell_type", donor_key="donor", rng=i) for i in range(6))
    pairs = {"studies": studies, "donors": [(mdata["sc"], mdata["bulk"]) for mdata in islets]}

    def error(cells: ad.AnnData, bulk: ad.AnnData, method: str) -> float:
        return np.sqrt(((fractions(cells, bulk, method=method) - bulk.obsm["truth"]) ** 2).mean(axis=None))

    methods = ["robust", "dwls"]
    rows = [[np.mean([error(*pair, method) for pair in own]) for method in methods] for own in pairs.values()]
    return pd.DataFrame(rows, list(pairs), methods)


def clusters() -> pd.DataFrame:
    """Cut each type of 50 cells or more into five, and give the largest move of any type's mean fraction."""
    rows = []
    for study in BLOOD_STUDIES:
        cells, bulk = read(study), read("pbmc_finotello", "bulk")
        before, labels = fractions(cells, bulk).mean(), cells.obs["cell_type"].astype(str)
        for name in labels.value_counts().loc[lambda n_cells: n_cells >= 50].index:
            counts = cells[labels == name].X.toarray()
            scores = PCA(10, random_state=0).fit_transform(np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4))
            cuts = {"at random": np.random.default_rng(0).integers(5, size=len(counts))}
            cuts["by clustering"] = KMeans(5, n_init=3, random_state=0).fit_predict(scores)
            for how, pieces in cuts.items():
                cells.obs["pieces"] = labels
                cells.obs.loc[labels == name, "pieces"] = [f"{name}#{piece}" for piece in pieces]
                after = fractions(cells, bulk, "pieces").mean()
                rows.append((how, study, (after.groupby(after.index.str.split("#").str[0]).sum() - before).abs().max()))
    moves = pd.DataFrame(rows, columns=["cut", "cells", "move"])
    return moves.groupby(["cut", "cells"])["move"].agg(["size", "median", "max"])


def tissues() -> pd.DataFrame:
    """Pair cells and bulks of all tissues, and give the unknown share and whether the pair is refused without it."""
    references = {name: (own, read(name)) for own, (names, _) in TISSUES.items() for name in names}
    bulks = {name: (own, read(name, "bulk")) for own, (_, names) in TISSUES.items() for name in names}
    rows = {}
    for (study, (own, cells)), (samples, (other, bulk)) in product(references.items(), bulks.items()):
        row = rows["right" if own == other else "wrong", samples, study] = {"refused": False}
        row["unknown"] = fractions(cells, bulk, unknown=True)["unknown"].mean()
        try:
            fractions(cells, bulk)
        except ValueError:
            row["refused"] = True
    return pd.DataFrame.from_dict(rows, orient="index").sort_index()


def leukocytes() -> pd.DataFrame:
    """Compare what blood cells alone explain of tumours with the leukocyte fraction from methylation."""
    rows = {}
    for study, file in {"brca_tcga": "truth_leukocyte", "chol_tcga": "truth", "kich_tcga": "truth"}.items():
        truth = pd.read_csv(data_path(study, f"{file}.csv"), index_col=0)["Leukocyte"]
        known = 1 - fractions(blood("blood_newman"), read(study, "bulk"), unknown=True).loc[truth.index, "unknown"]
        rows[study] = {"r": known.corr(truth), "true": truth.mean(), "found": known.mean()}
    return pd.DataFrame(rows).T


def unexplained() -> pd.DataFrame:
    """Leave types out of the reference, and compare the unknown share with theirs."""
    rows = {}
    for name, choices in LEFT_OUT.items():
        for types in [[], *choices]:
            made = bd.datasets.pseudobulk(read(name), "cell_type", leave_out=types)
            found = fractions(made["sc"], made["bulk"], unknown=True)["unknown"]
            true = made["bulk"].obs.get("left_out", 0 * found)
            rows[name, ", ".join(types)] = {"r": found.corr(true), "true": true.mean(), "found": found.mean()}
    return pd.DataFrame(rows).T


def alone() -> pd.DataFrame:
    """The largest move of a sample's fractions if it is deconvolved without its cohort; six samples of each case."""
    moves: dict[str, list[float]] = {}
    for case in cases():
        case.run()
        together, bulk = bd.get.proportions(case.mdata).dropna(), case.mdata["bulk"]
        for name in together.index[:: -(-len(together) // 6)]:
            one = bd.pp.combine(case.mdata["sc"], bulk[[name]].copy())
            bd.tl.deconvolve(one, **case.arguments)
            moves.setdefault(case.group, []).append(
                (bd.get.proportions(one).loc[name] - together.loc[name]).abs().max()
            )
    return pd.DataFrame({group: pd.Series(own).agg(["median", "max"]) for group, own in moves.items()})


def intervals() -> pd.DataFrame:
    """Count the measured fractions that lie within the 90% intervals, which are scaled as the estimate is."""
    rows = {}
    for case in cases():
        case.run()
        estimate, (truth, sums) = bd.get.proportions(case.mdata), case.measured
        sums = sums[sums.isin(truth.columns)].filter(estimate.columns)
        truth = truth[sums.unique()].div(truth[sums.unique()].sum(axis=1), axis=0)
        total = estimate[sums.index].sum(axis=1)
        lower, upper = (
            bd.get.proportions(case.mdata, bound=bound, type_map=sums).div(total, axis=0).reindex_like(truth)
            for bound in ("lower", "upper")
        )
        is_covered = (lower <= truth) & (truth <= upper)
        rows[case.name] = {"coverage": is_covered.mean(axis=None), "width": (upper - lower).mean(axis=None)}
    return by_group(pd.DataFrame(rows).T)


def calibration() -> pd.DataFrame:
    """Calibrate on 20 random triples of blood samples, and give the RMSE of the other samples."""
    rng, rows = np.random.default_rng(0), {}
    for case in cases("blood"):
        case.run()
        (truth, type_map), errors = case.measured, []
        for _ in range(20):
            measured = truth.sample(3, random_state=rng)
            bd.tl.calibrate(case.mdata, "robust", measured=measured, type_map=type_map)
            others = Measured(truth.drop(measured.index), type_map)
            errors.append([others.accuracy(case.mdata, key)["rmse"] for key in ("robust", "robust_calibrated")])
        rows[case.name] = pd.Series(np.mean(errors, axis=0), ["before", "after"])
    return with_mean(rows)


if __name__ == "__main__":
    sections = [real, settings, retina, pseudobulk, clusters, tissues, leukocytes, unexplained, intervals, calibration]
    main(__doc__, [*sections, alone])
