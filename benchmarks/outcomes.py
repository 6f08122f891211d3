"""Run the outcome analyses on two public cohorts, or measure their error rates on simulated ones.

python benchmarks/outcomes.py cohorts --data FOLDER [--methods dwls momf] [--figures FOLDER]
python benchmarks/outcomes.py errors
"""

import argparse
from collections import defaultdict
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from mudata import MuData

import backdecon as bd
from backdecon._outcomes.differences import Design, difference_table
from backdecon._outcomes.regression import cox_table, trait_table
from backdecon._outcomes.survival import RiskSets, cluster_samples

N_SAMPLES = 60
CONCENTRATIONS = [8, 4, 2, 1, 0.5, 0.3]


def deconvolved(folder: Path, method: str) -> MuData:
    """Read a cohort's `sc.h5ad` and `bulk.h5ad`, and estimate its fractions."""
    mdata = bd.pp.combine(ad.read_h5ad(folder / "sc.h5ad"), ad.read_h5ad(folder / "bulk.h5ad"))
    bd.tl.deconvolve(mdata, "cell_type", method=method)
    report(f"{folder.name}, {method}: mean fractions", bd.get.proportions(mdata).mean().to_frame("mean").T)
    return mdata


def islets(data: Path, method: str, figures: Path | None) -> None:
    """Relate the fractions of pancreatic islets to HbA1c."""
    mdata = deconvolved(data / "islet_fadista", method)
    table = bd.tl.trait_regression(mdata, "hba1c", covariates=["gender", "age", "bmi"])
    report("HbA1c, adjusted for sex, age and BMI", table)
    if figures:
        bd.pl.trait_regression(mdata, table, show=False, save=figures / f"{method}_hba1c.png")
    for compositional in (False, True):
        table = bd.tl.differences(mdata, "hba1c_class", reference="Normal", compositional=compositional)
        report(f"Classes of HbA1c, {compositional=}", table)


def tumours(data: Path, method: str, figures: Path | None) -> None:
    """Relate the fractions of colorectal tumours to survival and to molecular subtypes."""
    mdata = deconvolved(data / "crc_tcga", method)
    survival = bd.tl.kaplan_meier(mdata, "os_days", "os_event")
    report("Log-rank test", survival.test)
    report("Clusters", survival.clusters)
    hazards = bd.tl.cox(mdata, "os_days", "os_event", covariates="age")
    report("Cox regression, adjusted for age", hazards)
    for compositional in (False, True):
        table = bd.tl.differences(mdata, "subtype", reference="CMS2", compositional=compositional)
        report(f"Subtypes, {compositional=}: adjusted p < 0.05", table[table["p_adjusted"] < 0.05])
    if figures:
        bd.pl.kaplan_meier(survival, show=False, save=figures / f"{method}_kaplan_meier.png")
        bd.pl.cox(mdata, hazards, show=False, save=figures / f"{method}_cox.png")
        bd.pl.differences(mdata, table[table["group"] == "CMS4"], show=False, save=figures / f"{method}_cms4.png")


def errors(repeats: int) -> None:
    """Print the share of p-values below 0.05, where nothing is planted and where the commonest type doubles."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"group": np.arange(N_SAMPLES) % 2, "subject": np.arange(N_SAMPLES) // 2})
    unpaired, paired = (Design.of(obs, "group", None, [], pair_key) for pair_key in (None, "subject"))
    found = defaultdict(list)
    for _ in range(repeats):
        fractions = pd.DataFrame(rng.dirichlet(CONCENTRATIONS, N_SAMPLES))
        age = pd.DataFrame({"age": rng.normal(60, 10, N_SAMPLES)})
        death, censoring = rng.exponential([1, 1], (N_SAMPLES, 2)).T
        time, event = np.minimum(death, censoring), death < censoring
        test = RiskSets(time, event).log_rank(cluster_samples(fractions, 4, rng).cat.codes.to_numpy(int), rng)
        found["log-rank"].append(test["p_value"])
        found["log-rank, chi-square"].append(test["p_chi_square"])
        found["Cox"] += list(cox_table(fractions, pd.Series(time), pd.Series(event), age)["p_value"])
        found["trait"] += list(trait_table(fractions, pd.Series(rng.lognormal(size=N_SAMPLES)), age)["p_value"])
        for name, design in (("differences", unpaired), ("differences, paired", paired)):
            found[name] += list(difference_table(fractions, design, compositional=False, rng=rng)["p_value"])
        fractions[0] *= 1 + obs["group"]
        fractions = fractions.div(fractions.sum(axis=1), axis=0)
        for compositional in (False, True):
            doubled, *others = difference_table(fractions, unpaired, compositional=compositional, rng=rng)["p_value"]
            found[f"the doubled type, {compositional=}"].append(doubled)
            found[f"the other types, {compositional=}"] += others
    rates = [(name, len(p_values), np.mean(np.array(p_values) < 0.05)) for name, p_values in found.items()]
    report(f"{repeats} cohorts of {N_SAMPLES}", pd.DataFrame(rates, columns=["analysis", "tests", "p < 0.05"]))


def report(title: str, table: pd.DataFrame) -> None:
    """Print a table in full."""
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    cohorts = commands.add_parser("cohorts")
    cohorts.add_argument("--data", type=Path, required=True, help="holds islet_fadista/ and crc_tcga/")
    cohorts.add_argument("--methods", nargs="+", default=["dwls", "nusvr", "momf", "robust"])
    cohorts.add_argument("--figures", type=Path, help="a folder to save the plots in")
    commands.add_parser("errors").add_argument("--repeats", type=int, default=300)
    arguments = parser.parse_args()
    if arguments.command == "errors":
        errors(arguments.repeats)
    else:
        for method in arguments.methods:
            islets(arguments.data, method, arguments.figures)
            tumours(arguments.data, method, arguments.figures)
