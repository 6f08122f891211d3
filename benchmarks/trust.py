"""Measure how well the bulk's own genes rank methods and references, and tell reliable types from the others.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/trust.py [SECTION ...]
"""

from functools import cache
from itertools import permutations
from time import process_time
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from cases import Case, Measured, cases
from mudata import MuData
from ranking import mixed, random_subtypes, rmse
from scipy.optimize import nnls
from sections import BLOOD_STUDIES, blood, main, read

import backdecon as bd

ON_SIGNATURES = ["robust", "dwls", "lsfit", "deconrnaseq", "bmind", "nusvr", "rad"]
ON_CELLS = [*ON_SIGNATURES, "bayesprism", "momf"]
COHORTS = ["pbmc_finotello", "pbmc_sdy67", "pbmc_sdy420", "blood_mix_nadel"]
FEWEST_SAMPLES = 8
"""With fewer, a correlation with the measured fractions says too little to judge by."""


def methods_for(case: Case) -> list[str]:
    """Return the methods that a case's kind of reference allows."""
    return ON_CELLS if "groupby" in case.arguments else ON_SIGNATURES


def regret(scores: pd.DataFrame) -> float:
    """Return the first model's error less the smallest."""
    return scores["rmse"].iloc[0] - scores["rmse"].min()


def by_group(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Take medians of the correlations and means of the rest."""
    table = pd.DataFrame(rows).groupby("group", sort=False)
    averages = {name: "median" if name.startswith("spearman") else "mean" for name in rows[0] if name != "group"}
    return table.agg(averages).assign(cases=table.size()).T


def judged(case: Case) -> dict[str, Any]:
    """Compare the ranking of a case's methods with their accuracy."""
    scores = case.measured.scores(case.mdata)
    return {
        "group": case.group,
        "spearman with RMSE": scores["score"].corr(-scores["rmse"], method="spearman"),
        "spearman with r": scores["score"].corr(scores["r"], method="spearman"),
        "pick - best": regret(scores),
        "pick - best, without robust": regret(scores.drop("robust")),
        "median method - best": scores["rmse"].median() - scores["rmse"].min(),
        "best is tied with the pick": scores["tied_with_best"][scores["rmse"].idxmin()],
        "can rank": bd.get.scores(case.mdata).attrs["can_rank"],
    }


def methods() -> pd.DataFrame:
    """Nine methods (seven on a signature) against measured fractions."""
    rows = []
    for case in cases(fewest_samples=FEWEST_SAMPLES):
        bd.tl.cross_validate(case.mdata, methods=methods_for(case), **case.arguments)
        rows.append(judged(case))
    return by_group(rows)


def few_samples() -> pd.DataFrame:
    """Blood, ranked from its first few samples, against the errors in those samples."""
    rows = []
    for case in cases("blood", fewest_samples=FEWEST_SAMPLES):
        reference = bd.pp.reference(case.mdata["sc"], "cell_type")
        for n in (1, 2, 3, 4, 6):
            names = case.measured.truth.index[:n]
            mdata = bd.pp.combine(reference, case.mdata["bulk"][names].copy())
            bd.tl.cross_validate(mdata, methods=["robust", "dwls", "lsfit", "deconrnaseq", "bmind", "nusvr"])
            rows.append(judged(case._replace(group=f"{n} samples", mdata=mdata)))
    return by_group(rows)


@cache
def blood_references() -> dict[str, ad.AnnData]:
    """Three studies, one of them with a third of its labels shuffled, one with 600 genes, and another tissue."""
    rng, studies = np.random.default_rng(0), {study: blood(study) for study in BLOOD_STUDIES}
    mislabelled = studies["pbmc3k"].copy()
    labels, is_wrong = mislabelled.obs["cell_type"].to_numpy(str), rng.random(mislabelled.n_obs) < 1 / 3
    labels[is_wrong] = rng.permutation(labels[is_wrong])
    mislabelled.obs["cell_type"] = labels
    few = studies["blood_newman"][:, np.sort(rng.choice(11000, 600, replace=False))].copy()
    studies |= {"mislabelled": mislabelled, "few genes": few, "islets": read("islet_fadista")}
    return {name: bd.pp.reference(cells, "cell_type") for name, cells in studies.items()}


def references() -> pd.DataFrame:
    """The default method with three good references, two spoilt ones and one of islets."""
    rows = {}
    for study in COHORTS:
        mdata = bd.pp.combine(None, read(study, "bulk"))
        bd.tl.cross_validate(mdata, methods=["robust"], references=blood_references())
        truth, names = Measured.read(f"{study}/truth.csv", f"{study}/celltype_map_blood_newman.csv")
        scores = Measured(truth, names.rename({"CD4T": "CD4 T", "CD8T": "CD8 T"})).scores(mdata).set_index("reference")
        rows[study] = {
            "pick - best": regret(scores),
            "worst - best": np.ptp(scores["rmse"]),
            "order": ", ".join(scores.index),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def reliability() -> pd.DataFrame:
    """Types that are called reliable, by their correlation with the measured fractions."""
    rows = []
    for case in cases(fewest_samples=FEWEST_SAMPLES):
        for method in ["robust"] if case.group == "tumour" else ["robust", "dwls", "lsfit"]:
            bd.tl.deconvolve(case.mdata, method=method, **case.arguments)
            reliable = bd.get.reliability(case.mdata)["reliable"]
            truth, type_map = case.measured
            r = bd.tl.evaluate(case.mdata, truth, results=method, type_map=type_map, by_type=True)["r"][method].dropna()
            alone = type_map.drop_duplicates(keep=False).filter(reliable.index)
            rows += [(case.group, method, r[name], reliable[own]) for own, name in alone.items() if name in r]
    table = pd.DataFrame(rows, columns=["group", "method", "r", "reliable"])
    table["r"] = pd.cut(table["r"], [-1.01, 0.4, 0.7, 1.01], labels=["below 0.4", "between", "above 0.7"])
    called = table.groupby(["group", "method", "r"], observed=True)["reliable"]
    return called.agg(lambda own: f"{own.sum()} of {len(own)}").unstack(fill_value="")


def honest(bulk: pd.DataFrame, signature: pd.DataFrame) -> np.ndarray:
    """Fit least squares in which every gene counts alike."""
    scale = signature.max(axis=1).to_numpy()
    return np.array([nnls(signature / scale[:, None], row / scale)[0] for row in bulk.to_numpy()])


def copies_noise(bulk: pd.DataFrame, signature: pd.DataFrame) -> np.ndarray:
    """Reproduce each type's most specific gene, noise and all."""
    genes = signature.div(signature.sum(axis=1), axis=0)[(bulk > 0).all()].idxmax()
    return honest(bulk[genes], signature.loc[genes])


def shuffled(bulk: pd.DataFrame, signature: pd.DataFrame) -> np.ndarray:
    """Give each sample the next one's fractions."""
    return np.roll(honest(bulk, signature), 1, axis=0)


def cheats() -> pd.DataFrame:
    """Cases in which a method that copies noise, and one that shuffles the samples, rank below the honest one."""
    rows = []
    for case in cases(fewest_samples=FEWEST_SAMPLES):
        bd.tl.cross_validate(case.mdata, methods=[copies_noise, shuffled, honest, "robust"], **case.arguments)
        scores = case.measured.scores(case.mdata)
        row = {"group": case.group, "cases": 1}
        for name in ("copies_noise", "shuffled"):
            is_below, is_worse = scores["score"][name] < scores["score"], scores["rmse"][name] > scores["rmse"]
            row[f"{name} ranks below robust"] = is_below["robust"]
            row[f"{name} ranks below honest"] = is_below["honest"]
            row[f"{name} errs more than honest, yet ranks above it"] = is_worse["honest"] and not is_below["honest"]
        rows.append(row)
    return pd.DataFrame(rows).groupby("group", sort=False).sum().T


def subtypes() -> pd.DataFrame:
    """Both rankings, on bulks that are mixed from one blood study and cells of another: 12 runs of four subtypes."""
    studies, rows = {study: blood(study) for study in BLOOD_STUDIES}, []
    for seed, (source, reference) in enumerate(2 * list(permutations(studies, 2))):
        rng = np.random.default_rng(seed)
        shares = random_subtypes(rng)
        mdata = bd.pp.combine(mixed(studies[reference], shares, rng)["sc"], mixed(studies[source], shares, rng)["bulk"])
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=ON_CELLS)
        cells = bd.get.scores(mdata).query("table == 'reference' and method != 'baseline'").set_index("model")
        bd.tl.cross_validate(mdata, "cell_type", methods=ON_CELLS)
        genes = bd.get.scores(mdata).query("method != 'baseline'").set_index("model")
        errors, picks = (
            pd.Series({model: rmse(mdata, model) for model in genes.index}),
            (cells.index[0], genes.index[0]),
        )
        rows.append(
            {
                "same pick": picks[0] == picks[1],
                "one's pick is tied in the other": genes["tied_with_best"][picks[0]]
                or cells["tied_with_best"][picks[1]],
                "spearman between them": cells["bic"].corr(genes["score"], method="spearman"),
                "spearman with RMSE, backward": cells["bic"].corr(-errors, method="spearman"),
                "spearman with RMSE, cross_validate": genes["score"].corr(-errors, method="spearman"),
                "pick - best, backward": errors[picks[0]] - errors.min(),
                "pick - best, cross_validate": errors[picks[1]] - errors.min(),
            }
        )
    return pd.DataFrame(rows).astype(float).agg(["mean", "median"]).T


def cost() -> pd.DataFrame:
    """CPU seconds, beside `deconvolve` with each of the same methods, from a saved reference. The best of three."""

    def seconds(function: Any, mdata: MuData, **arguments: Any) -> float:
        times = []
        for _ in range(3):
            start = process_time()
            function(mdata, **arguments)
            times.append(process_time() - start)
        return min(times)

    rows, reference = {}, bd.pp.reference(read("pbmc3k"), "cell_type")
    for study in ("pbmc_finotello", "pbmc_sdy420"):
        mdata = bd.pp.combine(reference, read(study, "bulk"))
        once = {method: seconds(bd.tl.deconvolve, mdata, method=method) for method in [*ON_SIGNATURES, "bayesprism"]}
        for name, chosen in {"robust": ["robust"], "lsfit": ["lsfit"], "nusvr": ["nusvr"], "eight": list(once)}.items():
            own, alone = seconds(bd.tl.cross_validate, mdata, methods=chosen), sum(map(once.__getitem__, chosen))
            rows[mdata["bulk"].n_obs, name] = {"deconvolve": alone, "cross_validate": own, "ratio": own / alone}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["samples", "methods"])


if __name__ == "__main__":
    main(__doc__, [methods, few_samples, references, reliability, cheats, subtypes, cost])
