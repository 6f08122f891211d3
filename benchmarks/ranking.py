"""Measure how well backward deconvolution types cells and ranks methods, on mixtures of public cells.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/ranking.py [SECTION ...]
"""

from itertools import permutations, product

import anndata as ad
import numpy as np
import pandas as pd
from mudata import MuData
from sections import BLOOD_STUDIES, BLOOD_TYPES, DISTINCT_TYPES, blood, main, read

import backdecon as bd

SETTINGS = list(product([50, 3], [0, 0.7]))
QUICK = ["deconrnaseq", "lsfit", "dwls", "bmind", "robust"]


def rmse(mdata: MuData, model: str | None = None) -> float:
    """Return the error of a candidate's fractions, or of the reported ones."""
    return float(np.sqrt(((bd.get.proportions(mdata, model=model) - mdata["bulk"].obsm["truth"]) ** 2).mean(axis=None)))


def judge(mdata: MuData) -> dict[str, float]:
    """Compare the ranking of the methods that share the reference table with their accuracy."""
    scores = bd.get.scores(mdata).query("table == 'reference' and method != 'baseline'").set_index("model")
    errors = pd.Series({model: rmse(mdata, model) for model in scores.index})
    return {
        "spearman": scores["bic"].corr(-errors, method="spearman"),
        "pick - best": errors.iloc[0] - errors.min(),
        "pick": errors.iloc[0],
        "median method": errors.median(),
        "reported": rmse(mdata),
        "ensemble": rmse(mdata, "ensemble"),
        "can rank": float(bd.get.scores(mdata).attrs["can_rank"]),
    }


def typing() -> pd.DataFrame:
    """Accuracy on held-out pbmc3k cells of five types, as they are and with each half repeated 40 times."""
    rows = []
    for seed in range(10):
        mdata = bd.datasets.mixtures(read("pbmc3k"), "cell_type", types=DISTINCT_TYPES, n_samples=10, rng=seed)
        cells = mdata["sc"]
        # As two donors, the halves stay apart however often their cells are repeated.
        cells.obs["half"] = cells.obs.groupby("subtype", observed=True).cumcount() % 2
        row = {}
        for times in (1, 40):
            repeated = bd.pp.combine(ad.concat([cells] * times, index_unique="-"), mdata["bulk"])
            bd.tl.backward(repeated, "cell_type", subtype_key="subtype", methods=["dwls"], donor_key="half", rng=seed)
            row[f"x{times}"] = (
                bd.get.scores(repeated).set_index(["model", "table"]).loc[("dwls", "reference"), "accuracy"]
            )
        rows.append(row)
    return pd.DataFrame(rows).agg(["mean", "min", "max"])


def paper() -> pd.DataFrame:
    """The paper's four settings with all default methods: medians of five seeds, and the worst pick."""
    rows = []
    for (eta, delta), seed in product(SETTINGS, range(5)):
        options = {"types": DISTINCT_TYPES, "eta": eta, "delta": delta, "rng": seed}
        mdata = bd.datasets.mixtures(read("pbmc3k"), "cell_type", **options)
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", rng=seed)
        row = {"eta": eta, "delta": delta, **judge(mdata)}
        counted = bd.get.model(mdata, model="dwls").tables["reference"]
        for model in ("dwls", "nmf", "deconf_original", "deconf_fast"):
            difference = bd.get.model(mdata, model=model).tables["signature"] - counted
            row[f"table error {model}"] = np.linalg.norm(difference, axis=1).sum()
        result = bd.get.proportions(mdata)
        blends = {f"{share:.0%}": (1 - share) * result + share / result.shape[1] for share in (0.2, 0.4, 0.6)}
        bd.tl.score(mdata, blends)
        order = bd.get.scores(mdata).query("table == 'reference' and method == 'external'")["model"]
        rows.append(row | {"blends in order": list(order) == list(blends)})
    by_setting = pd.DataFrame(rows).groupby(["eta", "delta"])
    worst = {
        "worst pick - best": by_setting["pick - best"].max(),
        "blends in order": by_setting["blends in order"].mean(),
    }
    return by_setting.median().assign(**worst).T


def random_subtypes(rng: np.random.Generator) -> pd.DataFrame:
    """Draw four mean compositions of the five blood types."""
    return pd.DataFrame(rng.dirichlet(np.full(len(BLOOD_TYPES), 2), 4), list("ABCD"), list(BLOOD_TYPES))


def mixed(cells: ad.AnnData, subtypes: pd.DataFrame, rng: np.random.Generator) -> MuData:
    """Mix ten samples for each subtype."""
    return bd.datasets.mixtures(cells, "cell_type", subtypes=subtypes, n_samples=10, rng=rng)


def across_studies() -> pd.DataFrame:
    """Bulks from one study's cells, scored on another's: six pairs of studies, four seeds each, four subtypes."""
    studies, rows = {study: blood(study) for study in BLOOD_STUDIES}, []
    for seed, ((source, reference), _) in enumerate(product(permutations(studies, 2), range(4))):
        rng = np.random.default_rng(seed)
        subtypes = random_subtypes(rng)
        mdata = bd.pp.combine(
            mixed(studies[reference], subtypes, rng)["sc"], mixed(studies[source], subtypes, rng)["bulk"]
        )
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", rng=seed)
        rows.append({"cells": mdata["sc"].n_obs, **judge(mdata)})
    return pd.DataFrame(rows).agg(["median", "mean", "min", "max"]).T


def verdicts() -> pd.Series:
    """Of 20 runs on 2,000 pbmc3k cells with bulks from pbmc_kang, those that cannot rank the methods."""
    cells, source, rows = blood("pbmc3k"), blood("pbmc_kang"), []
    cells = cells[:2000].copy()
    for seed in range(20):
        rng = np.random.default_rng(seed)

        def deal() -> np.ndarray:
            """Give the cells of each type random odds of each subtype."""
            odds = rng.dirichlet(np.full(4, 2), len(BLOOD_TYPES)).cumsum(axis=1)[cells.obs["cell_type"].cat.codes]  # noqa: B023
            return np.array(list("ABCD"))[(rng.random((cells.n_obs, 1)) > odds[:, :-1]).sum(axis=1)]  # noqa: B023

        true = deal()
        bulk = mixed(source, pd.crosstab(true, cells.obs["cell_type"].to_numpy(), normalize="index"), rng)["bulk"]
        row = {}
        for name, subtypes in {"true": true, "shuffled": rng.permutation(true), "unrelated": deal()}.items():
            cells.obs["subtype"] = subtypes
            mdata = bd.pp.combine(cells, bulk)
            bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=QUICK, rng=seed)
            row[name] = not bd.get.scores(mdata).attrs["can_rank"]
        rows.append(row)
    return pd.DataFrame(rows).sum()


def calibration_error(posterior: np.ndarray, is_right: np.ndarray) -> float:
    """Return the expected calibration error, over ten bins of confidence."""
    confidence = posterior.max(axis=1)
    return np.abs(np.bincount(np.minimum(confidence * 10, 9).astype(int), is_right - confidence)).sum() / len(is_right)


def posteriors() -> pd.DataFrame:
    """Calibration on the pbmc3k cells (nine types) whose labels were hidden, before and after tempering: five seeds."""
    rows = []
    for seed in range(5):
        rng, cells = np.random.default_rng(seed), read("pbmc3k")
        labels, hidden = cells.obs["cell_type"].astype(str), rng.random(cells.n_obs) < 0.4
        shares = labels.value_counts(normalize=True).to_frame("blood").T
        bulk = mixed(cells[~hidden], shares, rng)["bulk"]
        cells.obs["cell_type"] = labels.mask(hidden)
        mdata = bd.pp.combine(cells, bulk)
        bd.tl.backward(mdata, "cell_type", subtype_key=None, methods=["dwls"], rng=seed)
        after, temperature = (
            cells.obsm["backward_posterior"][hidden].astype(float),
            mdata.uns["backward"]["temperature"],
        )
        prior = bd.get.model(mdata).composition.iloc[0]
        logs = temperature * (np.log(after + 1e-300) - np.log(prior)) + np.log(prior)
        before = np.exp(logs.sub(logs.max(axis=1), axis=0))
        row = {"temperature": temperature}
        for name, posterior in {"before": before.div(before.sum(axis=1), axis=0), "after": after}.items():
            is_right = (posterior.idxmax(axis=1) == labels[hidden]).to_numpy()
            row |= {
                f"error {name}": calibration_error(posterior.to_numpy(), is_right),
                f"accuracy {name}": is_right.mean(),
            }
        rows.append(row)
    return pd.DataFrame(rows).agg(["mean", "min", "max"]).T


if __name__ == "__main__":
    main(__doc__, [typing, paper, across_studies, verdicts, posteriors])
