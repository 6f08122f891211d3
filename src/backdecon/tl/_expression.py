"""Expression per cell type and sample."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._core.types import Floats, Ints, as_list
from backdecon._expression.imputation import impute
from backdecon._expression.published import published_expression
from backdecon._expression.sources import gene_positions, given_fractions, read_composition
from backdecon._inputs.inputs import Inputs, read_inputs
from backdecon._reference.reference import Reference
from backdecon._store.reading import find_result

MAX_VALUES = 10**9


@documented
def expression(
    mdata: MuData,
    groupby: str | None = None,
    *,
    method: Literal["bmind", "bayesprism"] | None = None,
    proportions: str | pd.DataFrame | None = None,
    genes: Sequence[str] | None = None,
    malignant: str | Sequence[str] | None = None,
    prior: Literal["cells", "bulk"] = "cells",
    donor_key: str | None = None,
    state_key: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> AnnData:
    """Estimate each cell type's expression in each bulk sample, to look at and to plot.

    One bulk value cannot reveal the values of several types, so a sample's deviation is shared among the types that
    express the gene. To test what changed, use :func:`backdecon.tl.differential_expression`, and not these values.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types. A stored result or a saved reference knows it.
    method
        By default the types' levels are fitted to the cohort, starting from the reference and mixing on the linear
        scale. ``"bmind"`` mixes logarithms, and ``"bayesprism"`` allocates reads, as those programs do.
    proportions
        The key of a stored result, or a data frame of samples x types. By default the latest result for these types,
        or the default estimator's if there is none; bMIND and BayesPrism estimate their own. A data frame holds
        fractions of cells, unless its ``.attrs["fraction"]`` is ``"rna"``.
    genes
        The genes to return; by default all that the reference and the bulk share. The choice changes no value.
    malignant
        The type whose profile differs from patient to patient. By default as in the result or the reference.
    prior
        Whether bMIND's prior comes from the cells or, as in the original's default, from the bulk alone.
        ``"bulk"`` implies ``method="bmind"``.
    donor_key
        The column of the cells' ``.obs`` that holds their donors, which show how much each type varies.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for BayesPrism's own fractions.
    %(sources)s

    Returns
    -------
    A new object with a row for each sample and type. `mdata` is not changed.

    ``.X``
        log2(CPM + 1) within the type, whatever its fraction. The default method gives NaN where the bulk says nothing:
        where the type has under 5% of the sample's RNA and also supplies under a tenth of the gene.
    ``.layers["sd"]``
        The standard deviation of each value. BayesPrism gives none.
    ``.obs``
        ``"sample"``, the type under the name `groupby` (by default ``"cell_type"``), the ``"fraction"`` of the
        sample's RNA that is the type's, and the bulk's own columns. Those of the same names get the suffix ``"_bulk"``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> adata = bd.tl.expression(mdata, "cell_type", genes=["CD79A", "NKG7"])
    >>> adata.shape
    (400, 2)
    >>> adata.to_df().groupby(adata.obs["cell_type"], observed=True).mean()["CD79A"].idxmax()
    'B'
    """
    method = "bmind" if method is None and prior == "bulk" else method
    _check_arguments(groupby, method, prior, proportions, malignant, donor_key, state_key)
    if method is None:
        composition = read_composition(
            mdata,
            groupby,
            proportions,
            malignant=malignant,
            donor_key=donor_key,
            layer=layer,
            bulk_layer=bulk_layer,
            sc_mod=None if sc_mod == "sc" else sc_mod,
            bulk_mod=bulk_mod,
        )
        inputs, reference, fractions, _, key = composition
        groupby = groupby or (key and find_result(mdata, key, bulk_mod).arguments.get("groupby"))
        chosen = _chosen_genes(inputs, reference, genes)
        mean, sd = impute(composition.tissue(), chosen)
    else:
        inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
        reference = inputs.reference(groupby, donor_key=donor_key, state_key=state_key)
        chosen = _chosen_genes(inputs, reference, genes)
        given = find_result(mdata, proportions, bulk_mod) if isinstance(proportions, str) else proportions
        known = None if given is None else given_fractions(given, inputs, reference)
        (mean, sd), fractions = published_expression(method, inputs, reference, known, chosen, prior, donor_key)

    logger.info(f"Estimated {len(chosen):,} genes for {len(reference.types)} types in {inputs.bulk.n_obs:,} samples")
    return AnnData(
        mean.reshape(-1, len(chosen)),
        obs=_rows(inputs.bulk.obs, groupby or "cell_type", reference.types, fractions),
        var=pd.DataFrame(index=reference.genes[chosen]),
        layers={} if sd is None else {"sd": sd.reshape(-1, len(chosen))},
        uns={"log1p": {"base": 2}},  # Scanpy reads this to undo the logarithm.
    )


def _check_arguments(
    groupby: str | None,
    method: str | None,
    prior: str,
    proportions: object,
    malignant: object,
    donor_key: str | None,
    state_key: str | None,
) -> None:
    if method not in (None, "bmind", "bayesprism"):
        raise ValueError(f"`method` must be left out, or be 'bmind' or 'bayesprism', found {method!r}.")
    if prior not in ("cells", "bulk"):
        raise ValueError(f"`prior` must be 'cells' or 'bulk', found {prior!r}.")
    if groupby in ("sample", "fraction"):
        raise ValueError(f"The result has a column {groupby!r} of its own. Give the column of cell types another name.")
    if method == "bayesprism" and prior == "bulk":
        raise ValueError("BayesPrism always takes its prior from the cells. Leave `prior` out, or use method='bmind'.")
    if malignant is not None and method is not None:
        raise ValueError("`malignant` serves only the default method. Leave it or `method` out.")
    if donor_key is not None and (method == "bayesprism" or prior == "bulk"):
        raise ValueError("`donor_key` serves only the default method, and bMIND with prior='cells'. Leave it out.")
    if state_key is not None and (method != "bayesprism" or proportions is not None):
        raise ValueError("`state_key` serves only method='bayesprism' without `proportions`. Leave it out.")


def _chosen_genes(inputs: Inputs, reference: Reference, genes: Sequence[str] | None) -> Ints:
    if genes is None:
        chosen: Ints = np.arange(len(reference.genes))
    elif names := as_list(genes):
        chosen = gene_positions(inputs, reference, names)
    else:
        raise ValueError("`genes` is empty. Name some, or leave it out to get all shared genes.")
    if (n_rows := inputs.bulk.n_obs * len(reference.types)) * len(chosen) > MAX_VALUES:
        raise ValueError(
            f"{inputs.bulk.n_obs:,} samples x {len(reference.types)} types x {len(chosen):,} genes exceed the limit of "
            f"{MAX_VALUES:,} values. Pass at most {MAX_VALUES // n_rows:,} `genes` at a time."
        )
    return chosen


def _rows(samples: pd.DataFrame, groupby: str, types: list[str], fractions: Floats) -> pd.DataFrame:
    sample, cell_type = np.divmod(np.arange(fractions.size), len(types))
    own = pd.DataFrame(
        {
            "sample": pd.Categorical.from_codes(sample, list(samples.index)),
            groupby: pd.Categorical.from_codes(cell_type, types),
            "fraction": fractions.ravel(),
        }
    )
    rows = own.merge(
        samples.iloc[sample].set_axis(own.index), left_index=True, right_index=True, suffixes=("", "_bulk")
    )
    return rows.set_axis([f"{name}|{cell_type}" for name in samples.index for cell_type in types])
