"""Relate the fractions to survival, traits and groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.types import Seed
from backdecon._outcomes.clinical import read_survival
from backdecon._outcomes.cohort import read_cohort
from backdecon._outcomes.differences import Design, difference_table
from backdecon._outcomes.regression import cox_table, trait_table
from backdecon._outcomes.survival import Survival, cluster_samples, compare_survival
from backdecon.get import proportions


@documented
def kaplan_meier(
    mdata: MuData,
    time_key: str,
    event_key: str,
    *,
    n_clusters: int = 4,
    key: str | None = None,
    model: str | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> Survival:
    """Cluster the samples by their fractions with k-means, and compare the clusters' survival.

    All samples are clustered, so the clusters do not depend on the endpoint. Those without a time or an event are then
    dropped. Where a cluster expects under 50 events, the log-rank test's p-value comes from 9,999 permutations.

    Parameters
    ----------
    %(mdata)s
    time_key
        The column of the bulk's ``.obs`` that holds the time to the event or to censoring.
    event_key
        The column that holds 1 or True for an event, and 0 or False for censoring.
    n_clusters
        The number of clusters. They are named ``"1"``, ``"2"``, ... by falling size.
    %(key)s
    model
        One candidate of a comparison. By default the chosen one.
    %(bulk_mod)s
    %(rng)s

    Returns
    -------
    A named tuple for :func:`backdecon.pl.kaplan_meier`. Nothing is stored.

    ``test``
        The log-rank test of all clusters: ``n``, ``n_events``, ``statistic``, ``df``, ``p_chi_square``, ``p_value``,
        ``n_dropped`` and ``note``.
    ``clusters``
        Per cluster: ``n``, ``n_events``, ``n_expected``, the ``median`` survival (NaN if not reached), and ``p_value``
        and ``p_adjusted`` against all other samples.
    ``curves``
        Per cluster and time: ``at_risk``, ``n_events``, ``n_censored`` and ``survival``.
    ``centres``
        Clusters x types: the mean fractions.
    ``labels``
        Each sample's cluster, ready to be a column of ``.obs``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bulk = mdata["bulk"]
    >>> bulk.obs["days"], bulk.obs["died"] = 1000 * (1 - bulk.obsm["truth"]["B"]), True
    >>> survival = bd.tl.kaplan_meier(mdata, "days", "died", n_clusters=3)
    >>> bool(survival.test.loc[0, "p_value"] < 0.01)
    True
    """
    cohort = read_cohort(mdata, [time_key, event_key], key, model, bulk_mod)
    times, events = read_survival(cohort.clinical[time_key], cohort.clinical[event_key])
    rng = np.random.default_rng(rng)
    fractions = proportions(mdata, cohort.source["key"], model=model, bulk_mod=bulk_mod)
    is_estimated = fractions.notna().all(axis=1).to_numpy()
    fractions = fractions[is_estimated]
    labels = cluster_samples(fractions, n_clusters, rng)
    test, clusters, curves = compare_survival(labels[cohort.is_complete[is_estimated]], times, events, rng)
    centres = fractions.groupby(labels.array, observed=True).mean().rename_axis("cluster")
    return Survival(cohort.signed(test, "kaplan_meier", time_key=time_key), clusters, curves, centres, labels)


@documented
def cox(
    mdata: MuData,
    time_key: str,
    event_key: str,
    *,
    covariates: str | Sequence[str] = (),
    key: str | None = None,
    model: str | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Fit a Cox model of survival to each type's fraction, with Efron's rule for ties.

    The p-value is the larger of Wald's and the likelihood ratio's, and the interval agrees with it. The model needs
    five events for the fraction, and five more for each numeric covariate and each category after the first.

    Parameters
    ----------
    %(mdata)s
    time_key
        The column of the bulk's ``.obs`` that holds the time to the event or to censoring.
    event_key
        The column that holds 1 or True for an event, and 0 or False for censoring.
    covariates
        Columns of the bulk's ``.obs`` to adjust for: numbers, or categories such as sex.
    %(key)s
    model
        One candidate of a comparison. By default the chosen one.
    %(bulk_mod)s

    Returns
    -------
    A row per type, for :func:`backdecon.pl.cox`. Nothing is stored.

    ``hazard_ratio``, ``lower``, ``upper``
        Per standard deviation of the fraction (``sd``), with a 95% interval.
    ``slope``
        The log hazard ratio per unit of fraction.
    ``p_value``, ``p_adjusted``
        Adjusted over the types by Benjamini and Hochberg's method. If they are NaN, ``note`` says why.
    ``n``, ``n_events``, ``n_dropped``
        The samples used, their events, and the samples with missing values.

    Examples
    --------
    >>> import numpy as np
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bulk = mdata["bulk"]
    >>> bulk.obs["days"] = np.random.default_rng(0).exponential(np.exp(7 - 4 * bulk.obsm["truth"]["B"]))
    >>> bulk.obs["died"] = True
    >>> table = bd.tl.cox(mdata, "days", "died")
    >>> table.loc[table["hazard_ratio"].idxmax(), "type"]
    'B'
    """
    names = _as_list(covariates)
    cohort = read_cohort(mdata, [time_key, event_key, *names], key, model, bulk_mod)
    clinical = cohort.clinical
    return cohort.signed(cox_table(cohort.fractions, clinical[time_key], clinical[event_key], clinical[names]), "cox")


@documented
def trait_regression(
    mdata: MuData,
    trait: str,
    *,
    covariates: str | Sequence[str] = (),
    key: str | None = None,
    model: str | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Regress a measured trait on each type's fraction, by least squares.

    The standard error is the larger of the classical and the heteroscedasticity-robust one (HC3).

    Parameters
    ----------
    %(mdata)s
    trait
        The numeric column of the bulk's ``.obs`` to explain.
    covariates
        Columns of the bulk's ``.obs`` to adjust for: numbers, or categories such as sex.
    %(key)s
    model
        One candidate of a comparison. By default the chosen one.
    %(bulk_mod)s

    Returns
    -------
    A row per type, for :func:`backdecon.pl.trait_regression`. Nothing is stored.

    ``effect``, ``lower``, ``upper``
        The change in the trait per standard deviation of the fraction (``sd``), with a 95% interval.
    ``slope``
        The change per unit of fraction.
    ``p_value``, ``p_adjusted``
        Adjusted over the types by Benjamini and Hochberg's method. If they are NaN, ``note`` says why.
    ``n``, ``n_dropped``
        The samples used, and those with missing values.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> mdata["bulk"].obs["IgG (g/l)"] = 8 + 10 * mdata["bulk"].obsm["truth"]["B"]
    >>> table = bd.tl.trait_regression(mdata, "IgG (g/l)")
    >>> table.loc[table["effect"].idxmax(), "type"]
    'B'
    """
    names = _as_list(covariates)
    cohort = read_cohort(mdata, [trait, *names], key, model, bulk_mod)
    table = trait_table(cohort.fractions, cohort.clinical[trait], cohort.clinical[names])
    return cohort.signed(table, "trait_regression", trait=trait)


@documented
def differences(
    mdata: MuData,
    groupby: str,
    *,
    reference: object = None,
    within: str | Sequence[str] = (),
    pair_key: str | None = None,
    compositional: bool = False,
    key: str | None = None,
    model: str | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Compare each type's fraction between groups of samples, by Wilcoxon's rank-sum or signed-rank test.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the bulk's ``.obs`` that holds the groups.
    reference
        The group that each other one is compared with. By default the first category.
    within
        Columns that hold strata, such as brain regions. The groups are compared in each stratum separately.
    pair_key
        The column that holds the subjects, to compare each subject's samples with one another.
    compositional
        Fractions sum to one, so when one type expands, all others fall. If true, a type counts as changed only if its
        ratio to most other types moved, in one direction. This assumes that most types did not change.
    %(key)s
    model
        One candidate of a comparison. By default the chosen one.
    %(bulk_mod)s
    %(rng)s

    Returns
    -------
    A row per ``stratum``, ``group`` and ``type``, for :func:`backdecon.pl.differences`. Nothing is stored.

    ``mean``, ``mean_reference``, ``difference``
        The mean fractions, and the first less the second.
    ``log2_fold_change``
        Of the means. With `compositional`, less the median of the other types' changes.
    ``p_value``, ``p_adjusted``
        Adjusted over all rows by Benjamini and Hochberg's method. If they are NaN, ``note`` says why.
    ``n``, ``n_reference``, ``n_dropped``
        The samples compared, which excludes any without a partner; and all samples with missing values.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> table = bd.tl.differences(mdata, "subtype", reference="equal")
    >>> table.query("group == 'B' and difference > 0")["type"].tolist()
    ['B']
    """
    strata = _as_list(within)
    cohort = read_cohort(mdata, [groupby, *strata, *_as_list(pair_key)], key, model, bulk_mod)
    design = Design.of(cohort.clinical, groupby, reference, strata, pair_key)
    table = difference_table(cohort.fractions, design, compositional=compositional, rng=np.random.default_rng(rng))
    arguments = {"groupby": groupby, "reference": design.reference, "within": strata, "pair_key": pair_key}
    return cohort.signed(table, "differences", design=arguments, compositional=compositional)


def _as_list(columns: str | Sequence[str] | None) -> list[str]:
    return [] if columns is None else [columns] if isinstance(columns, str) else list(columns)
