"""Correct a result's scale for each type."""

from functools import partial

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import normalised
from backdecon._core.messages import listed, logger
from backdecon._core.types import Floats, Ints
from backdecon._inputs.inputs import NEEDS_CELLS, Inputs
from backdecon._inputs.reopen import reopen_inputs, stored_signature
from backdecon._reference.saved import is_saved_reference
from backdecon._store.reading import find_result
from backdecon._store.record import record_call
from backdecon._store.results import Result, check_key, store_result
from backdecon._store.slots import modality
from backdecon._tables.labels import TypeMap, read_labels
from backdecon._tables.subtypes import SubtypeKey, link, read_subtypes
from backdecon._validation.calibration import calibrated, from_cells, from_measured
from backdecon._validation.measured import read_measured
from backdecon._validation.reliability import stored_reliability


@documented
def calibrate(
    mdata: MuData,
    key: str | None = None,
    *,
    measured: str | pd.DataFrame | None = None,
    type_map: TypeMap | None = None,
    fair_cells: str | None = None,
    subtype_key: SubtypeKey = None,
    key_added: str | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
) -> None:
    """Correct the error that a result makes in all samples alike, given fractions that you know.

    Most of a method's error is one factor for each type, which the bulk cannot reveal. The factors are learned from
    either `measured` or `fair_cells`, and shrunk towards one. An ``"unknown"`` share changes only if it was measured.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    measured
        Fractions of cells, as from flow cytometry, for some of the samples: a DataFrame of samples x types, or its key
        in the bulk's ``.obsm``. Three samples already help. They also show whether the result overstates the
        differences between samples, and that is corrected too.
    type_map
        The measured type that each of the result's types belongs to, where their names differ or several make up one.
    fair_cells
        The column of the cells' ``.obs`` that holds their types. By naming it you declare that the cells are a fair
        sample of the bulk's tissue: not sorted, enriched, or thinned by dissociation. If not, the result gets worse.
        A result that was fitted to the cells in this way cannot be ranked on them.
    subtype_key
        With `fair_cells`, the columns of ``.obs`` that tell which samples each cell stands for. By default all.
    key_added
        The key of the new result. By default ``"<key>_calibrated"``.
    %(recorded_modalities)s

    Returns
    -------
    Nothing. The fractions of cells are stored as a new result, without intervals, and the original is kept.

    ``bulk.obsm["proportions_<key_added>"]``, ``bulk.varm["signature_<key_added>"]``
        As from :func:`backdecon.tl.deconvolve`.
    ``bulk.uns["backdecon"]["records"]["<key_added>"]["details"]``
        The ``scales``, and the ``contrast``: the power to which ratios between samples were raised.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.tl.calibrate(mdata, measured=mdata["bulk"].obsm["truth"].tail(3))
    >>> bd.get.proportions(mdata, "robust_calibrated").shape
    (80, 5)
    """
    if (measured is None) == (fair_cells is None):
        raise ValueError("Pass either `measured`, a table of known fractions, or `fair_cells`, a column of cell types.")
    if (subtype_key is not None and fair_cells is None) or (type_map is not None and measured is None):
        raise ValueError("`subtype_key` goes with `fair_cells`, and `type_map` with `measured`.")
    stored = find_result(mdata, key, bulk_mod)
    original = stored.arguments.get("calibrated_from")
    if original is not None and (key is None or key_added is None):  # calibrating again replaces the last calibration
        stored = find_result(mdata, original, bulk_mod)
    key, record = stored.key, stored.record
    key_added = f"{key}_calibrated" if key_added is None else key_added
    if key_added == key:
        raise ValueError(f"A calibrated result is stored beside the original. Pass another `key_added` than {key!r}.")
    inputs = reopen_inputs(mdata, key, record, sc_mod, bulk_mod, bulk_only=True)
    check_key(key_added, mdata, inputs.bulk, inputs.sc)
    types, fractions = stored.known_types, stored.table().to_numpy()
    sc_mod = sc_mod or stored.arguments.get("sc_mod", "sc")

    if fair_cells is None:
        known, rows, membership = read_measured(inputs.bulk, measured, stored.types, type_map, "measured")
        types = stored.types if membership[-1].any() else types
        learn = partial(from_measured, rows=rows, membership=membership[: len(types)], measured=known.to_numpy())
        source = {"measured": known, "type_map": type_map}
    else:
        subtypes, n_cells = _count_cells(mdata, inputs, types, fair_cells, subtype_key, sc_mod)
        learn = partial(from_cells, subtypes=subtypes, n_cells=n_cells)
        source = {"calibrated_on": "cells", "fair_cells": fair_cells, "subtype_key": subtype_key}
    # An unknown share that was not measured stays as it is, and the types divide the rest.
    shares, rest = np.split(fractions, [len(types)], axis=1)
    scales, contrast = learn(shares := normalised(shares))
    fractions = np.column_stack([calibrated(shares, scales, contrast) * (1 - rest.sum(axis=1, keepdims=True)), rest])

    genes, signature = stored_signature(inputs, stored)
    sizes = {"cell": record.get("cell_size"), "rna": 1}.get(record["fraction"])
    result = Result(
        method=record["method"],
        types=stored.types,
        fractions=fractions,
        fraction="cell",
        genes=genes,
        signature=signature,
        cell_size=None if sizes is None else sizes / scales[: signature.shape[1]],
        size_source="a calibration",
        per_sample={"flag": flags} if (flags := stored.flags()).any() else {},
        details={"scales": scales, "contrast": contrast}
        | {name: record["details"][name] for name in ("branches", "groups") if name in record["details"]},
    )
    # The record names the original's data too, so that the new result can be checked and reopened as that one can.
    call = record_call(
        "calibrate", source | {"calibrated_from": key, "key_added": key_added, "sc_mod": sc_mod, "bulk_mod": bulk_mod}
    )
    own = inputs.completed(call | {"parameters": {**record["parameters"], **call["parameters"]}}, None, None)
    own |= {name: record[name] for name in ("from_modality", "read", "model") if name in record}
    own |= {"digests": {**record["digests"], **own["digests"]}, "reliability": stored_reliability(stored)}
    written = store_result(key_added, mdata, result, own, inputs.match.bulk_columns)
    logger.info(f"Scaled the types of {key!r} by {scales.min():.2f} to {scales.max():.2f}. Added {', '.join(written)}")


def _count_cells(
    mdata: MuData, inputs: Inputs, types: list[str], groupby: str, subtype_key: SubtypeKey, sc_mod: str
) -> tuple[Ints, Floats]:
    """Return each sample's subtype, and the numbers of cells as subtypes x types."""
    sc = modality(mdata, sc_mod, "sc_mod")
    if is_saved_reference(sc):
        raise ValueError(f"`fair_cells` counts the cells. {NEEDS_CELLS}")
    labels = read_labels(sc.obs, groupby, argument="fair_cells")
    if set(labels.names) != set(types):
        raise ValueError(
            f"The cells' {groupby!r} has the types {listed(labels.names, 10)}, and the result has {listed(types, 10)}. "
            "Name the column that the result was made with."
        )
    subtypes = read_subtypes(sc, subtype_key, "cells")
    counted = (labels.codes >= 0) & (subtypes.codes >= 0)
    n_cells = np.zeros((len(subtypes.names), len(types)))
    np.add.at(n_cells, (subtypes.codes[counted], pd.Index(types).get_indexer(labels.names)[labels.codes[counted]]), 1)
    samples = inputs.sample_subtypes(subtype_key)
    if orphans := [name for name in subtypes.names if name not in samples.names]:
        raise ValueError(
            f"The cells have the subtypes {listed(orphans)}, and the bulk has only {listed(samples.names, 10)}. "
            "Rename them, or set them to missing to leave those cells out."
        )
    return link(subtypes, samples), n_cells
