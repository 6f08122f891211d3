"""RAD's cross-validation for the number of types."""

from itertools import product

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger, progress
from backdecon._core.types import Seed
from backdecon._inputs.gene_groups import Markers, default_markers, given_groups
from backdecon._inputs.inputs import read_bulk_inputs
from backdecon._methods.rad import held_out_error


@documented
def n_types(
    mdata: MuData,
    *,
    max_types: int = 10,
    n_folds: int = 20,
    markers: Markers | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Find how many types the bulk alone supports, by RAD's cross-validation.

    The entries of the bulk are dealt into folds. Each fold is predicted from a factorisation of the others.
    Types that keep the same ratio in all samples count as one, and a batch effect counts as a type.

    Parameters
    ----------
    %(mdata)s
    max_types
        The largest number to try. It is lowered to one less than the number of samples or genes.
    n_folds
        The number of folds.
    markers
        A dict of group to genes, or a column of ``.var``. By default the genes of a reference-free
        :func:`backdecon.tl.deconvolve`.
    bulk_layer
        Where the bulk's counts or TPM are.
    sc_mod
        The modality that holds the cells, if `markers` names one of its columns.
    %(bulk_mod)s
    %(rng)s

    Returns
    -------
    A row for each number of types, from one: the mean squared ``error`` of the held-out values per million, and its
    ``standard_error`` over the folds. RAD chooses the number with the lowest error. Nothing is stored.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> errors = bd.tl.n_types(mdata, max_types=3, n_folds=2)
    >>> int(errors["error"].idxmin())
    3
    """
    inputs = read_bulk_inputs(mdata, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    groups = given_groups(inputs, markers, labelled=False)
    bulk = inputs.view(default_markers(inputs, None) if groups is None else groups.genes).per_million()
    candidates = pd.RangeIndex(1, min(max_types + 1, *bulk.shape), name="n_types")
    if len(candidates) < 2 or not 2 <= n_folds <= bulk.size:
        raise ValueError(
            f"Found {len(bulk):,} genes, {bulk.shape[1]:,} samples, max_types={max_types} and n_folds={n_folds}. "
            "Cross-validation needs at least three genes, three samples, two types and two folds, none of them empty."
        )

    rng = np.random.default_rng(rng)
    folds = rng.permutation(bulk.size).reshape(bulk.shape) % n_folds
    runs = progress(product(candidates, range(n_folds)), "Cross-validating", len(candidates) * n_folds)
    errors = pd.DataFrame(
        np.reshape([held_out_error(bulk, n, folds == fold, rng) for n, fold in runs], (-1, n_folds)), candidates
    )
    table = pd.DataFrame({"error": errors.mean(axis=1), "standard_error": errors.sem(axis=1)})
    logger.info(f"The held-out error is lowest with {table['error'].idxmin()} types, of 1 to {len(candidates)}")
    return table
