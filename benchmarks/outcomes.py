"""Run the outcome analyses on two public cohorts, and measure their error rates.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/outcomes.py [SECTION ...]
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from time import process_time
from timeit import timeit

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.stats import permutation_test, rankdata
from sections import main, read
from statsmodels.duration.hazard_regression import PHReg

import backdecon as bd
from backdecon._outcomes.contrasts import Contrasts
from backdecon._outcomes.differences import difference_table
from backdecon._outcomes.regression import cox_table, trait_table
from backdecon._outcomes.significance import permutation_p
from backdecon._outcomes.survival import cluster_samples, log_rank

METHODS = {"islet_fadista": ["robust", "momf", "music", "nusvr"], "crc_tcga": ["robust", "bayesprism"]}
"""In tumours, the methods that let the cancer cells differ between patients."""
OPTIONS = {"islet_fadista": {"donor_key": "donor"}, "crc_tcga": {"malignant": "Tumor Epithelial"}}
N_COHORTS = 500
N_SAMPLES = 60
CONCENTRATIONS = [8, 4, 2, 1, 0.5, 0.3]
GROUPS = pd.DataFrame({"group": np.arange(N_SAMPLES) % 2, "subject": np.arange(N_SAMPLES) // 2})
NO_COVARIATES = GROUPS[[]]
UNPAIRED, PAIRED = (Contrasts.of(GROUPS, "group", None, [], pair_key) for pair_key in (None, "subject"))


@cache
def deconvolved(study: str, method: str) -> MuData:
    """Estimate a cohort's fractions."""
    mdata = bd.pp.combine(read(study), read(study, "bulk"))
    bd.tl.deconvolve(mdata, "cell_type", method=method, **OPTIONS[study])
    return mdata


def by_method(study: str, analyse: Callable[[MuData], pd.DataFrame]) -> str:
    """Print an analysis of each method's fractions, with small p-values in full."""
    tables = {method: analyse(deconvolved(study, method)) for method in METHODS[study]}
    return pd.concat(tables).droplevel(1).to_string(float_format="{:.3g}".format)


def hba1c() -> str:
    """Pancreatic islets: HbA1c against each type's fraction, adjusted for sex, age and BMI."""

    def analyse(mdata: MuData) -> pd.DataFrame:
        table = bd.tl.trait_regression(mdata, "hba1c", covariates=["gender", "age", "bmi"])
        return table.assign(mean=bd.get.proportions(mdata).mean().to_numpy())

    return by_method("islet_fadista", analyse)


def clusters() -> str:
    """Colorectal tumours: the survival of four clusters."""

    def analyse(mdata: MuData) -> pd.DataFrame:
        survival = bd.tl.kaplan_meier(mdata, "os_days", "os_event")
        return survival.test.assign(sizes=str(survival.clusters["n"].tolist()))

    return by_method("crc_tcga", analyse)


def cox() -> str:
    """Colorectal tumours: survival against each type's fraction, adjusted for age."""
    return by_method("crc_tcga", lambda mdata: bd.tl.cox(mdata, "os_days", "os_event", covariates="age"))


def subtypes() -> str:
    """Colorectal tumours: the types that differ from subtype CMS2 at an adjusted p below 0.05."""

    def analyse(mdata: MuData) -> pd.DataFrame:
        plain, compositional = (
            bd.tl.differences(mdata, "subtype", reference="CMS2", compositional=choice) for choice in (False, True)
        )
        table = plain.assign(p_compositional=compositional["p_adjusted"])
        columns = ["group", "type", "n", "n_reference", "mean", "mean_reference", "p_adjusted", "p_compositional"]
        return table.query("p_adjusted < 0.05 or p_compositional < 0.05")[columns]

    return by_method("crc_tcga", analyse)


def simulated_fractions(rng: np.random.Generator) -> pd.DataFrame:
    """Draw six types, from common to rare and skewed."""
    return pd.DataFrame(rng.dirichlet(CONCENTRATIONS, N_SAMPLES))


def estimated_fractions(rng: np.random.Generator) -> pd.DataFrame:
    """Draw colorectal tumours in random order. Their 15 types have the zeros and outliers of real estimates."""
    return bd.get.proportions(deconvolved("crc_tcga", "robust")).sample(N_SAMPLES, random_state=rng)


def null_p_values(fractions: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.Series]:
    """Run each analysis with outcomes that have nothing to do with the fractions."""
    age = pd.DataFrame({"age": rng.normal(60, 10, N_SAMPLES)})
    death, censoring = rng.exponential(size=(2, N_SAMPLES))
    time, event = np.minimum(death, censoring), death < censoring
    test = log_rank(time, event, cluster_samples(fractions, 4, rng).cat.codes.to_numpy(int), rng)
    tables = {
        "Cox": cox_table(fractions, pd.Series(time), pd.Series(event), age),
        "trait": trait_table(fractions, pd.Series(rng.lognormal(size=N_SAMPLES)), age),
        "trait, uneven spread": pd.concat(
            trait_table(fractions[[name]], pd.Series(rng.normal(0, np.sqrt(values + values.mean()))), age)
            for name, values in fractions.items()
        ),
        "adjusted": difference_table(fractions, UNPAIRED, age, compositional=False, rng=rng),
        "differences": difference_table(fractions, UNPAIRED, NO_COVARIATES, compositional=False, rng=rng),
        "paired": difference_table(fractions, PAIRED, NO_COVARIATES, compositional=False, rng=rng),
        "compositional": difference_table(fractions, UNPAIRED, NO_COVARIATES, compositional=True, rng=rng),
    }
    log_ranks = {"log-rank": test["p_value"], "log-rank by chi-square": test["p_chi_square"]}
    return {name: pd.Series([p]) for name, p in log_ranks.items()} | {name: t["p_value"] for name, t in tables.items()}


def rates(found: dict[tuple, list[float]]) -> pd.DataFrame:
    """Return the number of tests under each name, and the share with p < 0.05."""
    p_values = {name: pd.Series(values).dropna() for name, values in found.items()}
    return pd.DataFrame({name: {"tests": len(p), "p < 0.05": p.lt(0.05).mean()} for name, p in p_values.items()}).T


def null() -> pd.DataFrame:
    """False positives in 500 cohorts of 60 samples."""
    rng, found = np.random.default_rng(0), defaultdict(list)
    for draw in (simulated_fractions, estimated_fractions):
        for _ in range(N_COHORTS):
            for name, p_values in null_p_values(draw(rng), rng).items():
                found[draw.__name__, name] += list(p_values)
    return rates(found)


def doubled() -> pd.DataFrame:
    """Positives in 500 cohorts of 30 and 30 samples, where the commonest type doubles in one group."""
    rng, found = np.random.default_rng(0), defaultdict(list)
    for _ in range(N_COHORTS):
        fractions = simulated_fractions(rng)
        fractions[0] *= 1 + GROUPS["group"]
        fractions = fractions.div(fractions.sum(axis=1), axis=0)
        for compositional in (False, True):
            first, *others = difference_table(fractions, UNPAIRED, NO_COVARIATES, compositional=compositional, rng=rng)[
                "p_value"
            ]
            found[f"{compositional=}", "the doubled type"].append(first)
            found[f"{compositional=}", "the other types"] += others
    return rates(found)


def libraries() -> pd.Series:
    """CPU seconds of our own Cox regression and permutations, beside those of statsmodels and SciPy."""
    rng = np.random.default_rng(0)
    fractions, times, events = rng.dirichlet(np.ones(30), 3000), rng.exponential(size=3000), rng.random(3000) < 2 / 3
    covariates, labels = rng.normal(size=(3000, 3)), np.arange(200) % 2
    ranks = rankdata(fractions[:200], axis=0)
    jobs = {
        "Cox, 30 types, 2,000 events": lambda: cox_table(
            pd.DataFrame(fractions), pd.Series(times), pd.Series(events), pd.DataFrame(covariates)
        ),
        "PHReg": lambda: [
            PHReg(times, np.column_stack([x, covariates]), status=events, ties="efron").fit() for x in fractions.T
        ],
        "permutations, 30 types, 200 samples": lambda: permutation_p(lambda rows: rows @ ranks, labels, rng),
        "permutation_test": lambda: permutation_test(
            (ranks[::2], ranks[1::2]), lambda x, _, axis: x.sum(axis), vectorized=True, batch=101
        ),
    }
    return pd.Series({name: timeit(job, timer=process_time, number=1) for name, job in jobs.items()})


if __name__ == "__main__":
    main(__doc__, [hba1c, clusters, cox, subtypes, null, doubled, libraries])
