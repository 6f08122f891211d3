"""The genes by which the bulk can judge a result: each type's clearest markers, chosen from the reference alone."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from backdecon._core.types import MILLION, Bools, Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.bulk import Bulk
from backdecon._methods.robust.samples import SMALLEST_READ
from backdecon._reference.reference import Reference

MARKERS_PER_TYPE = 50
MOST_SAMPLES = 500
STANDARD_ERRORS = 2
"""How far below its estimate a fold change is taken, so that a few stray counts make no marker."""


class MarkerPanel(NamedTuple):
    """Markers by type, each type's best first."""

    genes: Ints
    """Positions among the shared genes."""
    types: Ints
    """The type that each gene speaks for."""
    profiles: Floats
    """Genes x types, positive throughout."""
    margins: Floats
    """A lower bound on each gene's log fold change over the next type. NaN for the genes of a type without markers."""


def reference_panel(inputs: Inputs, reference: Reference, *, unknown: bool) -> MarkerPanel:
    """Choose a reference's markers among the genes that the bulk expresses."""
    genes, unmarked = inputs.positions(reference), [reference.types.index(name) for name in reference.malignant]
    error = None if reference.kind == "signature" else reference.variance / reference.n_cells
    panel = marker_panel(
        reference.mean, error, inputs.units["tpm"].expressed[genes], unmarked=unmarked, unknown=unknown
    )
    return panel._replace(genes=genes[panel.genes])


def marker_panel(
    signature: Floats, error: Floats | None, eligible: Bools, *, unmarked: Collection[int] = (), unknown: bool = False
) -> MarkerPanel:
    """Choose markers from a signature, genes x types, and from the variance of its values where that is known.

    The reference does not describe the `unmarked` types, such as a tumour's, nor the last type that `unknown` adds.
    They are judged by genes that all types express alike, which show how much RNA the others leave unexplained.
    """
    # The smallest value next to zero is one molecule, and a gene that was not seen may just have been missed.
    smallest = signature.min(axis=0, where=signature > 0, initial=signature.max())
    molecule = np.where(signature.all(axis=0), 0, smallest)
    candidates = np.flatnonzero(eligible & signature.any(axis=1))
    profiles = np.maximum(signature[candidates], molecule / 2)
    variance = molecule / profiles
    if error is not None:
        variance = np.maximum(variance, error[candidates] / profiles**2)

    logs, top = np.log(profiles), profiles.argmax(axis=1)
    own = np.arange(len(top)), top
    bounds = logs[own][:, None] - logs - STANDARD_ERRORS * np.sqrt(variance[own][:, None] + variance)
    bounds[own] = 0
    average = bounds.sum(axis=1) / (signature.shape[1] - 1)
    bounds[own] = np.inf
    margins = bounds.min(axis=1)
    # A type with a close relative has hardly a gene to itself. The average then favours what the two share.
    merit = margins + average

    chosen = {k: _best(np.flatnonzero(top == k), merit) for k in range(signature.shape[1]) if k not in unmarked}
    if rest := [*unmarked, *([signature.shape[1]] if unknown else [])]:
        level = logs.mean(axis=1)
        faintness = np.maximum(np.median(level) - level, 0)
        free = np.setdiff1d(np.arange(len(top)), np.concatenate([np.empty(0, int), *chosen.values()]))
        common = _best(free, -logs.var(axis=1) - variance.mean(axis=1) - faintness, len(rest))
        margins[common] = np.nan
        chosen |= {k: common[i :: len(rest)] for i, k in enumerate(rest)}
    types = sorted(chosen)
    genes = np.concatenate([chosen[k] for k in types])
    profiles = profiles[genes]
    if unknown:
        profiles = np.column_stack([profiles, np.quantile(profiles, 0.5, axis=1, method="lower")])
    return MarkerPanel(candidates[genes], np.repeat(types, [len(chosen[k]) for k in types]), profiles, margins[genes])


def judged_samples(bulk: Bulk, is_usable: Bools) -> Ints:
    """Choose a bounded number of the usable samples, evenly over their depths."""
    usable = np.flatnonzero(is_usable)
    return np.sort(usable[np.argsort(bulk.totals[usable], kind="stable")][:: -(-len(usable) // MOST_SAMPLES)])


def read_markers(bulk: Bulk, panel: MarkerPanel, samples: Ints) -> tuple[Floats, Floats]:
    """Return the panel's genes x these samples, and what one read amounts to in each sample, both per million."""
    read = np.zeros(len(samples)) if bulk.depth is None else MILLION / bulk.depth[samples]
    return bulk.per_million(panel.genes, samples), np.maximum(read, SMALLEST_READ)


def log_residuals(bulk: Floats, predicted: Floats, read: Floats) -> Floats:
    """Return log(observed / predicted), genes x samples, with each sample scaled so that its typical gene agrees."""
    predicted = predicted + read
    ratios = np.log((bulk + read) / predicted)
    return np.log((bulk / np.exp(np.median(ratios, axis=0)) + read) / predicted)


def _best(genes: Ints, merit: Floats, n_types: int = 1) -> Ints:
    return genes[np.argsort(-merit[genes], kind="stable")[: n_types * MARKERS_PER_TYPE]]
