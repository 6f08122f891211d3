"""The bulk, the reference and the fractions that an analysis of expression rests on."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.fractions import convert
from backdecon._core.messages import listed, logger
from backdecon._core.types import MILLION, Floats, Ints
from backdecon._inputs.gene_groups import find_genes
from backdecon._inputs.inputs import Inputs, read_inputs
from backdecon._inputs.reopen import reopen
from backdecon._methods import METHODS
from backdecon._methods.run import run_method
from backdecon._methods.screening import screened
from backdecon._reference.reference import Reference
from backdecon._reference.saved import is_saved_reference
from backdecon._store.reading import StoredResult, find_result, stored_results
from backdecon._store.results import UNKNOWN
from backdecon._tables.checks import aligned_fractions
from backdecon._validation.reliability import as_table, judge_result, not_judged, stored_reliability

from .mixture import Tissue


class Composition(NamedTuple):
    """A bulk, and what it is made of."""

    inputs: Inputs
    reference: Reference
    fractions: Floats
    """Samples x the reference's types, of RNA. An unknown part is left out, and a sample without a result is NaN."""
    reliability: pd.DataFrame
    """The verdict on each type's fractions."""
    key: str | None = None
    """Of the stored result that gave the fractions."""

    def tissue(self) -> Tissue:
        """Return the arrays, on the reference's genes."""
        bulk, reference = self.inputs.units["counts"], self.reference
        values = bulk.per_million(self.inputs.positions(reference))
        is_malignant = np.isin(reference.types, reference.malignant)
        return Tissue(values, bulk.depth, self.fractions, *_profiles(reference), is_malignant)


def read_composition(
    mdata: MuData,
    groupby: str | None,
    proportions: str | pd.DataFrame | None,
    *,
    malignant: Any = None,
    donor_key: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str | None,
    bulk_mod: str,
) -> Composition:
    """Use the given fractions, or else the latest that are stored for these types, or else the default estimator's."""
    stored, verdicts = None, None
    if proportions is None:
        proportions = _latest_key(mdata, groupby, bulk_mod)
    if isinstance(proportions, str):
        stored = find_result(mdata, proportions, bulk_mod)
        verdicts = as_table(stored_reliability(stored), stored.types)
        malignant = stored.malignant if malignant is None else malignant
        wanted = {"groupby": groupby, "donor_key": donor_key, "layer": layer, "bulk_layer": bulk_layer}
        is_as_stored = all(value in (None, stored.arguments.get(name)) for name, value in wanted.items())
        if is_as_stored and (groupby is None or stored.record["from_modality"]):
            inputs, reference = reopen(mdata, stored, sc_mod, bulk_mod)
            _check_profiles(stored, reference)
            fractions = stored.rna_fractions()[:, pd.Index(stored.types).get_indexer(reference.types)]
            return Composition(inputs, reference.with_malignant(malignant), fractions, verdicts, stored.key)
    elif groupby is None and not is_saved_reference(mdata.mod.get(sc_mod or "sc")):
        raise ValueError(
            "The cell types are not known. Run `bd.tl.deconvolve` first, or name their column as `groupby`."
        )

    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod or "sc", bulk_mod=bulk_mod)
    groupby = stored.arguments.get("groupby") if groupby is None and stored is not None else groupby
    reference = inputs.reference(groupby, donor_key=donor_key).with_malignant(malignant)
    if proportions is not None:
        inputs = screened(inputs)
        fractions = given_fractions(proportions if stored is None else stored, inputs, reference)
        if verdicts is None:
            verdicts = as_table(not_judged(reference.types, "the fractions were given"), reference.types)
        return Composition(inputs, reference, fractions, verdicts, None if stored is None else stored.key)
    logger.info("No fractions are stored for these types, so those of the method 'robust' are used")
    inputs = screened(inputs, reference, refuse_tumours=True)
    result = run_method(METHODS["robust"], inputs, reference, inputs.positions(reference), seed=0, fraction="rna")
    return Composition(
        inputs, reference, result.fractions, as_table(judge_result(inputs, reference, result), result.types)
    )


def given_fractions(given: Any, inputs: Inputs, reference: Reference) -> Floats:
    """Return the weights in which the types' RNA is mixed, from a stored result or the user's table."""
    types, samples = reference.types, inputs.bulk.obs_names
    if isinstance(given, StoredResult):
        table = pd.DataFrame(given.rna_fractions(), samples, given.types)
        is_of_cells = given.record["fraction"] == "cell" and "cell_size" not in given.record
        table.attrs["fraction"], what = "cell" if is_of_cells else "rna", f"The result {given.key!r}"
    else:
        table, what = given, "`proportions`"
    is_frame = isinstance(table, pd.DataFrame)
    columns = [*types, UNKNOWN] if is_frame and UNKNOWN in table and UNKNOWN not in types else types
    has_row = ~samples.isin(table.index[table.isna().all(axis=1)] if is_frame else []) & ~inputs.has_failed
    if not has_row.any():
        raise ValueError(f"{what} is missing for every sample.")
    fractions = aligned_fractions(table, samples[has_row], columns, what).reindex(samples)[types].to_numpy()
    kind = table.attrs.get("fraction", "cell")
    if kind not in ("cell", "rna", "neither"):
        raise ValueError(f"`proportions.attrs['fraction']` must be 'cell' or 'rna', found {kind!r}.")
    if kind != "cell":
        return fractions
    return convert(fractions, "cell", "rna", reference.cell_size) * fractions.sum(axis=1, keepdims=True)


def gene_positions(inputs: Inputs, reference: Reference, names: list[str]) -> Ints:
    """Return positions among the reference's genes, for names as either data set spells them."""
    positions = pd.Index(inputs.positions(reference)).get_indexer(find_genes(inputs, names))
    if unknown := [name for name, position in zip(names, positions, strict=True) if position < 0]:
        raise KeyError(f"The genes {listed(unknown)} are not in both the reference and the bulk. Leave them out.")
    return pd.unique(positions)


def _check_profiles(stored: StoredResult, reference: Reference) -> None:
    """Refuse a result that has only its markers left of a reference, or most genes would go untested in silence."""
    n_shared = stored.record.get("read", {}).get("shared_genes", 0)
    if not stored.record["from_modality"] and len(reference.genes) < n_shared / 2:
        raise ValueError(
            f"The reference of the result {stored.key!r} is not in this MuData, and the result keeps only "
            f"{len(reference.genes):,} of its {n_shared:,} genes. Join that reference and the bulk with "
            f"`bd.pp.combine`, and run `bd.tl.deconvolve(..., method={stored.record['method']!r})` on them."
        )


def _latest_key(mdata: MuData, groupby: str | None, bulk_mod: str) -> str | None:
    """Find the latest fractions of these types. Those of a reference-free method's components do not count."""
    for key, stored in reversed(stored_results(mdata, bulk_mod).items()):
        has_types = "reference" in stored.record["digests"] or stored.record["from_modality"]
        has_types = has_types or stored.arguments.get("signature") is not None  # in format 1
        if "method" in stored.record and has_types and groupby in (None, stored.arguments.get("groupby")):
            return key
    return None


def _profiles(reference: Reference) -> tuple[Floats, Floats]:
    """Return positive profiles and their variances. A gene that was not seen in a type is not taken as silent."""
    if reference.kind == "signature":
        molecule = float(np.quantile(reference.mean[reference.mean > 0], 0.02))
        return np.maximum(reference.mean, molecule / 2), (reference.mean + molecule) * molecule
    molecule = reference.one_molecule
    counts, depth = reference.counts / molecule, reference.totals / molecule / MILLION
    exposure = depth + 0.5 * depth.sum() / (counts.sum(axis=1, keepdims=True) + 1)
    variance = reference.variance / reference.n_cells
    if reference.donors is not None:
        variance = np.maximum(variance, reference.donors.variance_of_mean)
    return (counts + 0.5) / exposure, (np.maximum(variance * depth**2, counts) + 1) / exposure**2
