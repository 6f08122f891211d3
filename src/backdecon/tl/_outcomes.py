"""Relate the fractions to survival, traits and groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.types import Seed, as_list
from backdecon._outcomes.cases import read_cases
from backdecon._outcomes.clinical import read_survival
from backdecon._outcomes.contrasts import Contrasts
from backdecon._outcomes.differences import difference_table
from backdecon._outcomes.regression import cox_table, trait_table
from backdecon._outcomes.survival import Survival, cluster_samples, compare_survival, hazard_ratio, split_samples
from backdecon._tables.labels import TypeMap, as_text


@documented
def kaplan_meier(
    mdata: MuData,
    time_key: str,
    event_key: str,
    *,
    cell_type: str | None = None,
    n_clusters: int | None = None,
    key: str | None = None,
    model: str | None = None,
    type_map: TypeMap | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> Survival:
    """Compare the survival of samples that are high and low in one type, or of clusters of similar composition.

    The log-rank test is that of R's ``survdiff``. Its p-value is too small if one group is small and expects fewer than
    ten events, so there it comes from 9,999 permutations. Samples without a time or an event are dropped.

    Parameters
    ----------
    %(mdata)s
    time_key
        The column of the bulk's ``.obs`` that holds the time to the event or to censoring.
    event_key
        The column that holds 1 or True for an event, and 0 or False for censoring.
    cell_type
        The type to split the samples by. Those above the median of the samples with survival data are named
        ``"<type> high"``, and the rest ``"<type> low"``.
    n_clusters
        Without `cell_type`, all samples are clustered by their fractions with k-means, into four clusters by default.
        These are named ``"1"``, ``"2"``, ... by falling size.
    %(key)s
    %(tested)s
    %(bulk_mod)s
    %(rng)s

    Returns
    -------
    A named tuple for :func:`backdecon.pl.kaplan_meier`. Nothing is stored.

    ``test``
        The log-rank test of all clusters: ``n``, ``n_events``, ``statistic``, ``df``, ``p_chi_square``, ``p_value``,
        ``n_dropped`` and ``note``. With `cell_type` also that ``type``, whether it is ``reliable``, the ``cutoff``, and
        the ``hazard_ratio`` of high over low with its 95% interval from ``lower`` to ``upper``.
    ``clusters``
        Per cluster, or for low and high: ``n``, ``n_events``, ``n_expected``, the ``median`` survival (NaN if not
        reached), and ``p_value`` and ``p_adjusted`` against all other samples.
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
    >>> survival = bd.tl.kaplan_meier(mdata, "days", "died", cell_type="B")
    >>> survival.clusters["cluster"].tolist()
    ['B low', 'B high']
    >>> bool(survival.test.loc[0, "p_value"] < 0.01)
    True
    """
    if cell_type is not None and n_clusters is not None:
        raise ValueError("Pass `cell_type` to split by one type, or `n_clusters` to cluster by all, but not both.")
    cases = read_cases(mdata, [time_key, event_key], key, model, type_map, bulk_mod)
    times, events = read_survival(cases.clinical[time_key], cases.clinical[event_key])
    rng = np.random.default_rng(rng)
    fractions = cases.estimate.fractions
    is_estimated = fractions.notna().all(axis=1).to_numpy()
    fractions, is_followed = fractions[is_estimated], cases.is_complete[is_estimated]
    if cell_type is None:
        labels, split = cluster_samples(fractions, 4 if n_clusters is None else n_clusters, rng), {}
    else:
        labels, cutoff = split_samples(fractions, as_text(cell_type), is_followed)
        is_high = labels.cat.codes.to_numpy(bool)[is_followed]
        split = {"type": as_text(cell_type), "cutoff": cutoff, **hazard_ratio(is_high, times, events)}
    test, clusters, curves = compare_survival(labels[is_followed], times, events, rng)
    test = cases.signed(test.assign(**split), "kaplan_meier", time_key=time_key, fraction=fractions.attrs["fraction"])
    centres = fractions.groupby(labels.array, observed=True).mean().rename_axis("cluster")
    return Survival(test, clusters, curves, centres, labels)


@documented
def cox(
    mdata: MuData,
    time_key: str,
    event_key: str,
    *,
    covariates: str | Sequence[str] = (),
    key: str | None = None,
    model: str | None = None,
    type_map: TypeMap | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Fit a Cox model of survival to each type's fraction, with Efron's rule for ties.

    The p-value and the interval are Wald's, as in R's ``coxph``. The model needs five events for the fraction, and five
    more for each numeric covariate and each category after the first.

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
    %(tested)s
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
    ``reliable``
        The verdict of :func:`backdecon.get.reliability`, with the reason in ``note``. Missing if it was not judged.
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
    names = as_list(covariates)
    cases = read_cases(mdata, [time_key, event_key, *names], key, model, type_map, bulk_mod)
    clinical = cases.clinical
    return cases.signed(cox_table(cases.fractions, clinical[time_key], clinical[event_key], clinical[names]), "cox")


@documented
def trait_regression(
    mdata: MuData,
    trait: str,
    *,
    covariates: str | Sequence[str] = (),
    key: str | None = None,
    model: str | None = None,
    type_map: TypeMap | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Regress a measured trait on each type's fraction, by least squares.

    The p-value is that of R's ``lm``. That test is too eager if the trait's spread changes with the fraction. Where the
    Breusch-Pagan test finds this, the robust standard error (HC3) is used if it is larger, and ``note`` says so.

    Parameters
    ----------
    %(mdata)s
    trait
        The numeric column of the bulk's ``.obs`` to explain.
    covariates
        Columns of the bulk's ``.obs`` to adjust for: numbers, or categories such as sex.
    %(key)s
    %(tested)s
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
    ``reliable``
        The verdict of :func:`backdecon.get.reliability`, with the reason in ``note``. Missing if it was not judged.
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
    names = as_list(covariates)
    cases = read_cases(mdata, [trait, *names], key, model, type_map, bulk_mod)
    table = trait_table(cases.fractions, cases.clinical[trait], cases.clinical[names])
    return cases.signed(table, "trait_regression", trait=trait)


@documented
def differences(
    mdata: MuData,
    groupby: str,
    *,
    reference: object = None,
    covariates: str | Sequence[str] = (),
    within: str | Sequence[str] = (),
    pair_key: str | None = None,
    compositional: bool = False,
    key: str | None = None,
    model: str | None = None,
    type_map: TypeMap | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Compare each type's fraction between groups of samples.

    The test is Wilcoxon's, for independent or for paired samples, as in R's ``wilcox.test``. With covariates it is a
    linear model, as in R's ``lm(asin(sqrt(fraction)) ~ group + covariates)``.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the bulk's ``.obs`` that holds the groups.
    reference
        The group that each other one is compared with. By default the first category.
    covariates
        Columns of the bulk's ``.obs`` to adjust for: numbers, or categories such as sex or batch.
    within
        Columns that hold strata, such as brain regions. The groups are compared in each stratum separately.
    pair_key
        The column that holds the subjects, to compare each subject's samples with one another.
    compositional
        Fractions sum to one, so when one type expands, all others fall. If true, a type counts as changed only if its
        ratio to most other types moved, in one direction. This assumes that most types did not change.
    %(key)s
    %(tested)s
    %(bulk_mod)s
    %(rng)s

    Returns
    -------
    A row per ``stratum``, ``group`` and ``type``, for :func:`backdecon.pl.differences`. Nothing is stored.

    ``mean``, ``mean_reference``
        The mean fractions in the two groups.
    ``difference``, ``log2_fold_change``
        Between those means, after adjusting for any covariates. With `compositional`, the median of the other types'
        changes is subtracted from the second.
    ``p_value``, ``p_adjusted``
        Adjusted over all rows by Benjamini and Hochberg's method. If they are NaN, ``note`` says why.
    ``reliable``
        The verdict of :func:`backdecon.get.reliability`, with the reason in ``note``. Missing if it was not judged.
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
    strata, names = as_list(within), as_list(covariates)
    cases = read_cases(mdata, [groupby, *strata, *as_list(pair_key), *names], key, model, type_map, bulk_mod)
    contrasts, rng = Contrasts.of(cases.clinical, groupby, reference, strata, pair_key), np.random.default_rng(rng)
    table = difference_table(cases.fractions, contrasts, cases.clinical[names], compositional=compositional, rng=rng)
    arguments = {"groupby": groupby, "reference": contrasts.reference, "within": strata, "pair_key": pair_key}
    return cases.signed(table, "differences", design=arguments, covariates=names, compositional=compositional)
