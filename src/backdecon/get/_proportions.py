"""Fractions per sample, and the profiles that go with them."""

from typing import Literal

import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._backward.storage import record_of
from backdecon._core.docs import documented
from backdecon._reference.saved import is_saved_reference, types_column
from backdecon._results.comparisons import (
    find_comparison,
)
from backdecon._results.estimates import read_estimate
from backdecon._store.reading import find_result, result_keys, stored_results
from backdecon._store.record import arguments_of
from backdecon._store.slots import ledger
from backdecon._tables.colours import stored_colours
from backdecon._tables.labels import TypeMap
from backdecon._tables.sums import members_of_sums, summed


@documented
def proportions(
    mdata: MuData,
    key: str | None = None,
    *,
    model: str | None = None,
    bound: Literal["lower", "upper"] | None = None,
    type_map: TypeMap | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Return the fraction of each cell type in each bulk sample.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    model
        One model of a comparison: from all genes after :func:`backdecon.tl.cross_validate`, and from half of
        the cells after :func:`backdecon.tl.backward`. ``"ensemble"`` is their mean, by the weights in the scores.
    bound
        An end of the 90% interval in place of the estimate, from methods that give one.
    type_map
        The sum that each type goes into, such as ``{"CD4 T": "T", "CD8 T": "T"}``. Other types keep their columns, and
        those mapped to `None` are left out. With `bound`, each sum gets its own interval. That is often much narrower
        than its types' together, since what one of two close types loses the other gains.
    %(bulk_mod)s

    Returns
    -------
    Samples x types, each row summing to one, or NaN for a sample in :func:`backdecon.get.flagged`.
    ``.attrs["fraction"]`` is ``"cell"``, ``"rna"`` or ``"neither"``.
    For fractions of cells, ``.attrs["size_source"]`` says where the cell sizes came from, or that they are a guess.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type", method="dwls")
    >>> bd.get.proportions(mdata).loc["mixture 1"].idxmax()
    'B'
    """
    if bound is None:
        return read_estimate(mdata, key, model, bulk_mod, type_map).fractions
    if bound not in ("lower", "upper") or model is not None:
        raise ValueError(f"`bound` must be 'lower' or 'upper', and a comparison's models have none; found {bound!r}.")
    stored = find_result(mdata, key, bulk_mod)
    table = stored.table(bound)
    if type_map is None:
        return table
    members = members_of_sums(type_map, list(table.columns))
    sums = summed(table, members)
    sums[:] = stored.uncertainty().bounds(stored.table().to_numpy(), members.to_numpy())[bound == "upper"]
    return sums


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
        One model of a comparison.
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
    The genes that the method used, as the bulk names them, x types. With the key ``"signature"``, or while there is
    no result, the profiles from :func:`backdecon.tl.signature`.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type", method="dwls")
    >>> bd.get.signature(mdata).loc["MS4A1"].idxmax()
    'B'
    """
    keys = result_keys(mdata, bulk_mod)
    if (key == "signature" and key not in keys) or (key is None and not keys):
        for adata in mdata.mod.values():
            if (record := ledger(adata).get("records", {}).get("_signature")) and "signature" in adata.varm:
                return adata.varm["signature"].set_axis(list(record["types"]), axis=1).copy()
    return find_result(mdata, key, bulk_mod).signature()


@documented
def colors(
    mdata: MuData, key: str | None = None, *, sc_mod: str | None = None, bulk_mod: str = "bulk"
) -> dict[str, str]:
    """Return the colours that scanpy has stored for a result's cell types, so that a type has one colour everywhere.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(recorded_modalities)s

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
    results = stored_results(mdata, bulk_mod)
    if (key := next(reversed(results), None) if key is None else key) is None:
        return {}
    arguments = arguments_of(results[key].record if key in results else record_of(find_comparison(mdata, key)))
    if (sc := mdata.mod.get(sc_mod or arguments.get("sc_mod", "sc"))) is None:
        return {}
    groupby = arguments.get("groupby") or (types_column(sc) if is_saved_reference(sc) else None)
    return stored_colours(sc, f"{key}_type") | stored_colours(sc, groupby)
