"""Fractions per sample, and the profiles that go with them."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._backward.comparison import ENSEMBLE, Candidate, Comparison
from backdecon._backward.storage import find_comparison, unpack
from backdecon._core.docs import documented
from backdecon._inputs.inputs import modality
from backdecon._store.results import load_samples_table, load_signature
from backdecon._store.slots import ledger
from backdecon._tables.colours import stored_colours

from ._model import find_candidate


@documented
def proportions(
    mdata: MuData,
    key: str | None = None,
    *,
    model: str | None = None,
    bound: Literal["lower", "upper"] | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Return the fraction of each cell type in each bulk sample.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    model
        One candidate of a comparison, as it was fitted on the training half of the cells. ``"ensemble"`` is the mean of
        the candidates, with the weights in :func:`backdecon.get.scores`.
    bound
        An end of the 90% interval in place of the estimate, from methods that give one.
    %(bulk_mod)s

    Returns
    -------
    Samples x types, each row summing to one. ``.attrs["fraction"]`` is ``"cell"``, ``"rna"`` or ``"neither"``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type", method="dwls")
    >>> bd.get.proportions(mdata).loc["mixture 1"].idxmax()
    'B'
    """
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    if bound not in (None, "lower", "upper") or (bound and model):
        raise ValueError(
            f"`bound` must be 'lower' or 'upper', and a comparison's candidates have none; found {bound!r}."
        )
    if model is None:
        return load_samples_table(bulk, key, bound or "proportions")
    comparison = unpack(find_comparison(mdata, key))
    candidate = _ensemble(comparison) if model == ENSEMBLE else find_candidate(comparison, model)
    if not bulk.obs_names.isin(comparison.samples).all():
        raise KeyError("The bulk has samples that the comparison has not seen. Run `bd.tl.backward` again.")
    fractions = pd.DataFrame(candidate.fractions, comparison.samples, candidate.types, copy=True).loc[bulk.obs_names]
    fractions.attrs = {"fraction": candidate.fraction}
    return fractions


@documented
def proportions_adata(
    mdata: MuData, key: str | None = None, *, model: str | None = None, bulk_mod: str = "bulk"
) -> AnnData:
    """Return the fractions as an AnnData, so that scanpy's plots and tools work on them.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    model
        One candidate of a comparison.
    %(bulk_mod)s

    Returns
    -------
    A new object of samples x types, with the bulk's ``.obs``, embeddings and colours.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type", method="dwls")
    >>> fractions = bd.get.proportions_adata(mdata)
    >>> fractions.shape, list(fractions.obs)
    ((80, 5), ['subtype'])
    """
    fractions, bulk = proportions(mdata, key, model=model, bulk_mod=bulk_mod), mdata.mod[bulk_mod]
    return AnnData(
        fractions.to_numpy(copy=True),
        obs=bulk.obs.copy(),
        var=pd.DataFrame(index=fractions.columns),
        obsm={name: values.copy() for name, values in bulk.obsm.items() if name.startswith("X_")},
        uns={name: list(values) for name, values in bulk.uns.items() if name.endswith("_colors")} | fractions.attrs,
    )


@documented
def signature(mdata: MuData, key: str | None = None, *, bulk_mod: str = "bulk") -> pd.DataFrame:
    """Return the profiles that a result used or fitted.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(bulk_mod)s

    Returns
    -------
    The genes that the method used, as the bulk names them, x types.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type", method="dwls")
    >>> bd.get.signature(mdata).loc["MS4A1"].idxmax()
    'B'
    """
    return load_signature(modality(mdata, bulk_mod, "bulk_mod"), key)


@documented
def colors(mdata: MuData, key: str | None = None, *, sc_mod: str = "sc", bulk_mod: str = "bulk") -> dict[str, str]:
    """Return the colours that scanpy has stored for a result's cell types, so that a type has one colour everywhere.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(modalities)s

    Returns
    -------
    A dict of type to colour; empty until scanpy has plotted the types, or you have set ``uns["<groupby>_colors"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> mdata["sc"].uns["cell_type_colors"] = ["red", "green", "blue", "orange", "grey"]
    >>> bd.tl.deconvolve(mdata, "cell_type", method="dwls")
    >>> bd.get.colors(mdata)["B"]
    'red'
    """
    records = ledger(modality(mdata, bulk_mod, "bulk_mod")).get("records", {})
    results = sorted((name for name in records if "parameters" in records[name]), key=lambda name: records[name]["run"])
    key = results[-1] if key is None and results else key
    if sc_mod not in mdata.mod or key is None:
        return {}
    parameters = (records[key] if key in results else find_comparison(mdata, key))["parameters"]
    return stored_colours(mdata.mod[sc_mod], f"{key}_type") | stored_colours(
        mdata.mod[sc_mod], parameters.get("groupby")
    )


def _ensemble(comparison: Comparison) -> Candidate:
    """Average the members, taking the reported one as it was refitted on all cells."""
    weights = comparison.ranking.scores.query("weight > 0").set_index("model")["weight"]
    refitted = {} if comparison.reported is None else {comparison.reported.model: comparison.reported}
    members = [refitted.get(model) or find_candidate(comparison, model) for model in weights.index]
    answers = np.ma.masked_invalid([member.fractions for member in members])
    fractions = np.ma.filled(np.ma.average(answers, axis=0, weights=weights.to_numpy()), np.nan)
    return replace(members[weights.argmax()], fractions=fractions)
