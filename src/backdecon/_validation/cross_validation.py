"""Fit every method with every reference on part of the genes, and score it on the rest."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.fractions import Fraction
from backdecon._core.messages import counted
from backdecon._core.types import ENSEMBLE, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._methods import DEFAULT_METHOD
from backdecon._methods.lineup import Lineup
from backdecon._methods.run import run_method
from backdecon._methods.screening import check_unknown_is_free, screened
from backdecon._reference.reference import Reference
from backdecon._store.results import Result

from .held_out import N_FOLDS, deal_folds
from .judges import Judge, Jury, bulk_positions, in_columns
from .marker_panel import MarkerPanel, judged_samples, reference_panel
from .ranking import CrossValidation, ScoredModel
from .reliability import rna_shares
from .verdict import ensemble_fractions

GENES_PER_TYPE = 2 * N_FOLDS


class MatchedReference(NamedTuple):
    """A reference on the genes that it shares with the bulk."""

    inputs: Inputs
    reference: Reference
    markers: Ints
    """For the methods that take markers, as positions among the shared genes."""
    panel: MarkerPanel


def suited(
    inputs: Inputs,
    reference: Reference,
    markers: Ints,
    on_all_genes: Callable[[], Reference],
    lineup: Lineup,
    *,
    unknown: bool,
) -> MatchedReference:
    """Refuse a reference that `deconvolve` would refuse, and flag the samples that it would leave out."""
    check_unknown_is_free(reference, unknown=unknown)
    panel = scored_panel(inputs, reference, unknown=unknown)
    inputs = screened(inputs, None if unknown else reference, on_all_genes, refuse_tumours=lineup.has_default)
    return MatchedReference(inputs, reference, markers, panel)


def scored_panel(inputs: Inputs, reference: Reference, *, unknown: bool) -> MarkerPanel:
    """Choose the markers to score, if there are enough to spare half."""
    panel = reference_panel(inputs, reference, unknown=unknown)
    if len(panel.genes) < GENES_PER_TYPE * len(reference.types):
        raise ValueError(
            f"The reference and the bulk share {counted(len(panel.genes), 'usable gene')}, too few to hold half of "
            f"them out for {len(reference.types)} types. Give more genes, or use `bd.tl.deconvolve`."
        )
    return panel


def seat_juries(references: Mapping[str, MatchedReference]) -> tuple[dict[str, Jury], Ints]:
    """Return each reference's jury, and the fold of each of the bulk's genes, which is the same for all of them."""
    first = next(iter(references.values())).inputs
    # All models are scored on the same samples: those that the fewest references leave out.
    n_flags = np.count_nonzero([np.asarray(own.inputs.flags) for own in references.values()], axis=0)
    folds, samples = np.full(first.bulk.n_vars, -1), judged_samples(first.units["tpm"], n_flags == n_flags.min())
    judges, signatures = {}, {}
    for name, (inputs, reference, markers, panel) in references.items():
        genes, in_bulk = inputs.positions(reference), bulk_positions(inputs)
        own = in_bulk[genes]
        folds[own] = deal_folds(reference.mean, np.isin(genes, panel.genes), np.isin(genes, markers), folds[own])
        judges[name] = Judge.of(name, inputs, reference, panel, folds[in_bulk], samples)
        signatures[name] = pd.DataFrame(reference.mean, inputs.bulk.var_names[own], reference.types, copy=False)
    everyone = list(judges.values())
    return {name: Jury(everyone, own, own.markers.types, signatures[name]) for name, own in judges.items()}, folds


def rank_models(
    references: Mapping[str, MatchedReference],
    lineup: Lineup,
    *,
    seed: int,
    fraction: Fraction,
    unknown: bool,
    names_references: bool,
) -> tuple[CrossValidation, ScoredModel, Result]:
    """Rank the models. Also returns the one to report, and its result from all genes."""
    juries, folds = seat_juries(references)

    def run(model: str, method: str, name: str) -> tuple[ScoredModel, Result]:
        (inputs, reference, markers, _), jury = references[name], juries[name]
        fit = partial(run_method, lineup.methods[method], inputs, seed=seed, options=lineup.options[method])
        fit = partial(fit, fraction=fraction, unknown=unknown)
        result = fit(reference, markers)
        own_folds, shares = folds[bulk_positions(inputs)], []
        for fold in range(N_FOLDS):
            seen = reference.select(np.flatnonzero(own_folds[inputs.positions(reference)] != fold))
            part = fit(seen, markers[own_folds[markers] != fold])
            shares.append(in_columns(rna_shares(part), part.types, jury.types))
        scored = ScoredModel(
            model=model,
            method=method,
            reference=name,
            types=result.types,
            fractions=result.fractions,
            fraction=result.fraction,
            errors=jury.errors(np.array(shares)),
            reliability=jury.own.reliability(rna_shares(result), result.types),
        )
        return scored, result

    jobs, left_out = {}, dict[str, str]()
    for name, (inputs, reference, *_) in references.items():
        suffix = f" ({name})" if names_references else ""
        # A method that was asked for need not suit every reference.
        own = replace(lineup, left_out={}, by_name=lineup.by_name and not names_references)
        for method in own.usable(reference, enough_samples=inputs.bulk.n_obs >= len(reference.types)):
            if (unknown or reference.malignant) and own.methods[method].needs == "nothing":
                own.left_out[method] = "uses no profiles, which `malignant` and `unknown` need"
            else:
                jobs[method + suffix] = partial(run, method + suffix, method, name)
        left_out |= {method + suffix: why for method, why in own.left_out.items()}
    runs = lineup.run(jobs)

    ranked = CrossValidation(
        models=[model for model, _ in runs.values()],
        references=[jury.own.markers for jury in juries.values()],
        samples=next(iter(juries.values())).own.samples,
        left_out=left_out | lineup.left_out,
    )
    best = ranked.contenders[0]
    jury, reference = juries[best.reference], references[best.reference].reference
    ranked = replace(
        ranked,
        models=ranked.models + jury.baselines(reference, len(best.fractions), fraction),
        ensemble=_ensemble(ranked, jury, runs[best.model][1]),
    )
    if not ranked.can_rank:
        best = next((own for own in ranked.contenders if lineup.methods[own.method].name == DEFAULT_METHOD), best)
    return ranked, best, runs[best.model][1]


def _ensemble(ranked: CrossValidation, jury: Jury, result: Result) -> ScoredModel:
    best, weights = ranked.contenders[0], ranked.weights()
    members = [in_columns(own.fractions, own.types, best.types) for own in map(ranked.model, weights)]
    fractions = ensemble_fractions(members, list(weights.values()))
    reliability = jury.own.reliability(rna_shares(replace(result, fractions=fractions)), best.types)
    return replace(best, model=ENSEMBLE, method=ENSEMBLE, fractions=fractions, reliability=reliability)
