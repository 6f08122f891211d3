"""Run one method."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._core.result import FRACTION_NAMES
from backdecon._core.types import Seed
from backdecon._inputs.gene_groups import Markers, given_groups
from backdecon._inputs.inputs import Inputs, read_bulk_inputs, read_inputs, read_states, read_types
from backdecon._methods import DEFAULT_METHOD
from backdecon._methods.contract import Method
from backdecon._methods.run import check_options
from backdecon._reference.sums import summarise
from backdecon._store.results import check_key, store_estimate
from backdecon._tables.labels import read_labels

from ._basis import Basis, Settings, basis_of_bulk, basis_of_cells, basis_of_signature, draw_seed, estimate
from ._choice import UserMethod, find_method, require


@documented
def deconvolve(
    mdata: MuData,
    groupby: str | None = None,
    *,
    method: str | UserMethod = DEFAULT_METHOD,
    markers: Markers | None = None,
    signature: pd.DataFrame | None = None,
    n_types: int | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
    fraction: Literal["cell", "rna"] = "cell",
    cell_size: Mapping[Any, float] | None = None,
    key_added: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
    **options: Any,
) -> None:
    """Estimate the fraction of each cell type in each bulk sample.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters.
    method
        A name from :func:`backdecon.tl.methods`, or your own function. It is given the bulk (samples x markers) and the
        signature (markers x types) as data frames per million, and returns RNA fractions (samples x types).
    %(markers)s
    signature
        Genes x types in place of cells: linear mean expression, with the types scaled to one total (CPM or TPM).
    n_types
        The number of components for a reference-free method. By default the number of types in `groupby`.
    donor_key
        The column of the cells' ``.obs`` that holds their donors.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for ``"bayesprism"``.
    fraction
        Whether to report fractions of cells or of RNA. Without cell sizes, as from a bare signature or a
        reference-free method, the result is RNA fractions and says so.
    %(cell_size)s
    key_added
        The key to store the result under. By default the method's name.
    %(sources)s
    %(rng)s
    **options
        Options of the method, such as ``solver="admm"`` for ``"momf"`` or ``device="cuda"`` for ``"scaden"``.

    Returns
    -------
    Nothing. Read the result with :func:`backdecon.get.proportions`. It is stored in

    ``bulk.obsm["proportions_<key>"]``
        Samples x types.
    ``bulk.varm["signature_<key>"]``
        The profiles that were used or fitted; NaN for genes that were not used.
    ``bulk.obsm["lower_<key>"]``, ``bulk.obsm["upper_<key>"]``
        A 90% interval, from methods that give one.
    ``sc.obsm["X_<key>"]``
        The cells' loadings, from methods that fit them.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.get.proportions(mdata).shape
    (80, 5)
    """
    chosen = find_method(method)
    check_options(chosen, options)
    _check_arguments(chosen, groupby, signature, n_types, fraction)
    if groupby is None:
        inputs = read_bulk_inputs(mdata, signature, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    else:
        inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    key = chosen.name if key_added is None else key_added
    check_key(key, mdata, inputs)

    basis = find_basis(chosen, inputs, groupby, markers, donor_key, state_key)
    result = estimate(chosen, inputs, basis, Settings(draw_seed(rng), fraction, cell_size), options, n_types)

    parameters = dict(options, groupby=groupby, markers=markers, signature=signature, n_types=n_types, rng=rng)
    parameters.update(donor_key=donor_key, state_key=state_key, layer=layer, bulk_layer=bulk_layer)
    written = store_estimate(key, mdata, inputs, result, parameters)
    logger.info(
        f"{chosen.name}: {FRACTION_NAMES[result.fraction]} for {len(result.types)} types in {inputs.bulk.n_obs:,} "
        f"samples, from {len(result.genes):,} genes. Added {', '.join(written)}"
    )


def find_basis(
    method: Method,
    inputs: Inputs,
    groupby: str | None,
    markers: Markers | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
) -> Basis:
    """Prepare the labelled cells, the ready signature or the bulk alone for one method."""
    # A method that uses all genes is limited to markers only on request, and not by a column that happens to exist.
    uses_markers = markers is not None or (method.genes == "markers" and inputs.signature is None)
    groups = given_groups(inputs, markers, labelled=groupby is not None) if uses_markers else None
    genes = np.arange(len(inputs.genes)) if groups is None else groups.genes
    if groupby is None:
        require(method, inputs, None, None)
        if inputs.signature is None:
            return basis_of_bulk(inputs, groups)
        return basis_of_signature(inputs, inputs.signature.to_numpy()[genes], list(inputs.signature.columns), genes)

    assert inputs.sc is not None
    types = read_types(inputs.sc, groupby)
    donors = None if donor_key is None else read_labels(inputs.sc.obs, donor_key, argument="donor_key")
    states = None if state_key is None else read_states(inputs.sc, state_key, types)
    require(method, inputs, types, donors)
    reference = summarise(inputs.cells.select(genes), types, donors=donors, states=states).reference()
    if not uses_markers:
        return Basis(genes, genes, types.names, reference.mean, reference)
    return basis_of_cells(inputs, reference, types.names, genes, groups)


def _check_arguments(
    method: Method, groupby: str | None, signature: pd.DataFrame | None, n_types: int | None, fraction: str
) -> None:
    if fraction not in ("cell", "rna"):
        raise ValueError(f"`fraction` must be 'cell' or 'rna', found {fraction!r}.")
    if groupby is not None and signature is not None:
        raise ValueError("Both `groupby` and `signature` give a reference. Pass one of them.")
    can_be_free = method.needs in ("nothing", "optional signature")
    if n_types is not None and not can_be_free:
        raise ValueError(
            f"`n_types` is for reference-free methods; {method.name!r} takes its types from the reference."
        )
    if groupby is None and signature is None and n_types is None:
        alternative = "the number of types as `n_types=`" if can_be_free else "a ready `signature=`"
        raise ValueError(f"Pass the column of cell types as `groupby`, or {alternative}.")
