"""The test of expression as a matrix for pathway analysis."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from backdecon._expression.table import ALL, UNATTRIBUTED, one_comparison

TISSUE = "whole tissue"


def change_scores(result: pd.DataFrame, *, group: object = None) -> pd.DataFrame:
    """Return each gene's change in each type as a signed z-score, in the form that decoupler's methods take.

    Parameters
    ----------
    result
        The whole table from :func:`backdecon.tl.differential_expression`. Pathway analysis needs the genes that did
        not change too.
    group
        The comparison, if the table holds several.

    Returns
    -------
    Types x genes, and a last row ``"whole tissue"``. A score is near zero where the gene's change lies in another
    type, and zero where the type does not express the gene.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> mdata["bulk"].obs["treated"] = [False, True] * 40
    >>> table = bd.tl.differential_expression(mdata, "treated", groupby="cell_type")
    >>> bd.get.change_scores(table).index.tolist()
    ['B', 'Cytotoxic', 'Dendritic', 'Monocyte', 'Resting T', 'whole tissue']
    """
    rows = one_comparison(result, group)
    genes = rows.drop_duplicates("gene").set_index("gene").sort_index()
    of_types = rows[~rows["type"].isin([ALL, UNATTRIBUTED])].groupby(["type", "gene"], observed=True)["score"].first()
    of_types = of_types.unstack()
    z = -ndtri(genes["tissue_p_value"].clip(1e-300) / 2) * np.sign(genes["tissue_log2_fold_change"])
    scores = pd.concat([of_types.set_axis(list(of_types.index)), z.to_frame(TISSUE).T])
    return scores.reindex(columns=genes.index).fillna(0).rename_axis(columns=None)
