"""Results that were made elsewhere, scored beside the models of a cross-validation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.fractions import Fraction, convert
from backdecon._core.types import EXTERNAL, Ints
from backdecon._genes.matching import match_genes
from backdecon._inputs.gene_groups import Markers, find_genes, given_groups
from backdecon._inputs.inputs import Inputs, read_bulk_inputs
from backdecon._inputs.reopen import changed_since, reopen_inputs
from backdecon._methods.screening import screened
from backdecon._store.reading import recorded_rows
from backdecon._store.record import arguments_of
from backdecon._store.results import UNKNOWN
from backdecon._tables.checks import aligned_fractions, checked_signature
from backdecon._tables.labels import as_text

from .cross_validation import MatchedReference, scored_panel, seat_juries
from .held_out import MarkerTest
from .judges import Judge, Jury, in_columns
from .marker_panel import MarkerPanel, read_markers
from .ranking import CrossValidation, ScoredModel


def without_models(
    name: str, inputs: Inputs, groupby: str | None, markers: Markers | None, record: Mapping[str, Any]
) -> CrossValidation:
    """Start a comparison that has only the baselines."""
    groups = None if markers is None else given_groups(inputs, markers, labelled=True)
    reference = inputs.reference(groupby, None if groups is None else groups.genes)
    matched = MatchedReference(
        screened(inputs), reference, np.empty(0, int), scored_panel(inputs, reference, unknown=False)
    )
    jury = seat_juries({name: matched})[0][name]
    baselines = jury.baselines(reference, inputs.bulk.n_obs, "cell")
    return CrossValidation(models=baselines, references=[jury.own.markers], samples=jury.own.samples, record=record)


def reopen_bulk(mdata: MuData, key: str, ranked: CrossValidation, bulk_mod: str) -> Ints:
    """Return the present row of each sample of a comparison, unless the bulk is no longer the one that was scored."""
    bulk = reopen_inputs(mdata, key, ranked.record, None, bulk_mod, bulk_only=True).bulk
    if bulk.n_obs != len(ranked.record["samples"]):
        raise changed_since(key, ranked.record, "The samples")
    return np.argsort(recorded_rows(bulk, ranked.record))


def with_outside_results(
    mdata: MuData,
    ranked: CrossValidation,
    tables: Mapping[str, pd.DataFrame],
    rows: Ints,
    *,
    bulk_mod: str,
    fraction: Fraction | None,
    signature: pd.DataFrame | None,
) -> CrossValidation:
    """Add tables of fractions, which have the types of one of the references or those of their own signature."""
    bulk_layer = arguments_of(ranked.record).get("bulk_layer")
    inputs = read_bulk_inputs(mdata, bulk_layer=bulk_layer, sc_mod="", bulk_mod=bulk_mod)
    judges = []
    for own in ranked.references:
        panel = MarkerPanel(find_genes(inputs, own.genes), own.owners, own.profiles, own.margins)
        bulk, read = read_markers(inputs.units["tpm"], panel, rows[ranked.samples])
        judges.append(Judge(own, MarkerTest(panel, own.folds, bulk, read), ranked.samples))
    if signature is not None:
        signature = _named_as_in_bulk(mdata, inputs, checked_signature(signature).rename(columns=as_text))

    models = [own for own in ranked.models if own.model not in tables]
    samples = inputs.bulk.obs_names[rows]
    for name, table in tables.items():
        aligned = partial(
            aligned_fractions, table, samples, what=f"The result {name!r}", optional=samples.delete(ranked.samples)
        )
        given = set(aligned(None).columns)
        judge = min(judges, key=lambda judge: len(given ^ set(judge.markers.types)))
        markers = judge.markers
        own = pd.DataFrame(markers.profiles, markers.genes, markers.types) if signature is None else signature
        types = [column for column in own.columns if column != UNKNOWN or column in given]
        fractions = shares = aligned(types).to_numpy()
        kind = fraction or table.attrs.get("fraction", "cell")
        if kind == "cell" and markers.cell_size is not None:
            # A type that the reference lacks is taken to be of average size.
            sizes = pd.Series(markers.cell_size, markers.types[: len(markers.cell_size)])
            shares = convert(fractions, "cell", "rna", sizes.reindex(types).fillna(sizes.mean()).to_numpy())
        jury = Jury(judges, judge, list(own.columns), own)
        models.append(
            ScoredModel(
                model=name,
                method=EXTERNAL,
                reference=markers.name if signature is None else "",
                types=types,
                fractions=fractions,
                fraction=kind,
                errors=jury.errors(in_columns(shares, types, jury.types)),
                held_out=False,
                reliability=judge.reliability(shares, types),
            )
        )
    return replace(ranked, models=models)


def _named_as_in_bulk(mdata: MuData, inputs: Inputs, signature: pd.DataFrame) -> pd.DataFrame:
    match = match_genes(mdata, pd.DataFrame(index=signature.index.astype(str)), inputs.bulk.var)
    is_shared = match.bulk_columns >= 0
    summed = signature.groupby(match.reference_columns).sum()
    return summed.loc[match.bulk_columns[is_shared]].set_axis(inputs.bulk.var_names[is_shared])
