"""What is checked before any method runs: that each library worked, and that the reference is of the bulk's tissue."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from backdecon._core.messages import listed, warn
from backdecon._core.types import Bools, Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.bulk import Bulk
from backdecon._matrix.view import BulkView
from backdecon._reference.reference import Reference
from backdecon._store.results import FLAGS, Flag, Result

from .robust.mixture import measure_known
from .robust.samples import average_sample, by_batch, read

FAILED_DEPTH = 1 / 30
"""Of the cohort's median. A library has failed if it has fewer reads than that, and fewer than `ENOUGH_READS`."""
ENOUGH_READS = 100_000
FAILED_GENES = 1 / 5
"""Without counts, the same for the number of genes that are not zero."""
MARKERS = 20
DOUBTFUL = 0.3
"""If the markers show a smaller share of known types than this, it is measured with care."""
FOREIGN = 0.17
"""Under this share a sample is of another tissue. Platforms alone leave 0.28 or more."""
TUMOUR_SCATTER = 0.5
TUMOUR_KNOWN = 0.6
"""Tumours differ from each other more than their composition explains, and the types make up less of them than this."""
_SORTED = 0.7
_WAYS_OUT = (
    "If these are tumours, name the cancer cells' type or types with `malignant=`. To measure the reference's types "
    "within a tissue that holds others too, pass `unknown=True` to `bd.tl.deconvolve`."
)


def screened(
    inputs: Inputs, reference: Reference | None = None, on_all_genes: Callable[[], Reference] | None = None
) -> Inputs:
    """Flag failed libraries. With a reference, refuse another tissue and flag single samples of one.

    `on_all_genes` gives the reference again if it holds only markers. With malignant types, any tissue passes.
    """
    if inputs.flags is None:
        inputs = flagged(inputs, np.flatnonzero(_has_failed(inputs.units["counts"])), Flag.FAILED)
    if reference is None or reference.malignant:
        return inputs
    bulk = inputs.view(inputs.positions(reference))
    shares, pooled = _marker_shares(reference, bulk)
    if min(shares.min(), pooled) >= DOUBTFUL:
        return inputs

    # Each measure fails in its own way, by one abundant gene or by weak markers, so their geometric mean decides.
    whole = reference if on_all_genes is None else on_all_genes()
    known = measure_known(whole, inputs.view(inputs.positions(whole))).share
    if (typical := np.sqrt(min(float(np.median(shares)), pooled) * np.median(known))) < FOREIGN:
        raise ValueError(
            f"The reference does not describe this tissue: its types, {listed(reference.types)}, make up about "
            f"{typical:.0%} of the typical sample. Use a reference of the bulk's tissue. {_WAYS_OUT}"
        )
    return flagged(inputs, bulk.samples[np.sqrt(shares * known) < min(1.5 * FOREIGN, typical / 3)], Flag.FOREIGN)


def flagged(inputs: Inputs, samples: Ints, flag: Flag) -> Inputs:
    """Leave these samples out, and tell the user."""
    flags = np.zeros(inputs.bulk.n_obs, int) if inputs.flags is None else inputs.flags.copy()
    flags[samples] = flag
    if len(samples):
        warn(
            f"The samples {listed(inputs.bulk.obs_names[samples])} are left out, and their fractions are NaN: "
            f"{FLAGS[flag]}. See `bd.get.flagged`."
        )
    return replace(inputs, flags=flags)


def refuse_tumours(inputs: Inputs, result: Result, on_all_genes: Callable[[], Reference]) -> None:
    """Refuse a result whose samples look like tumours. Sorted cells differ as much, but each is one type."""
    if result.details.get("scatter", 0) < TUMOUR_SCATTER or np.nanmedian(result.fractions.max(axis=1)) > _SORTED:
        return
    reference = on_all_genes()
    if (known := np.median(measure_known(reference, inputs.view(inputs.positions(reference))).share)) < TUMOUR_KNOWN:
        raise ValueError(
            f"The reference's types make up only about {known:.0%} of the typical sample, and the rest differs from "
            f"sample to sample, as cancer cells do. Their fractions would be far too high. {_WAYS_OUT}"
        )


def _has_failed(bulk: Bulk) -> Bools:
    if bulk.depth is not None:
        return bulk.depth < min(FAILED_DEPTH * float(np.median(bulk.depth)), ENOUGH_READS)
    return bulk.n_expressed < FAILED_GENES * np.median(bulk.n_expressed)


def _marker_shares(reference: Reference, bulk: BulkView) -> tuple[Floats, float]:
    """Return the known share that the types' best markers allow in each sample, and in their average. It is rough."""
    mean = reference.mean.astype(np.float32)
    (n_genes, n_types), ones = mean.shape, np.ones(mean.shape[1], np.float32)
    usual = (np.sqrt(mean) @ ones / n_types) ** 2 + 20
    scores = (mean.T**2 / (usual * (mean.max(axis=1) + 1e-9))).copy()
    n = int(np.clip(n_genes // n_types, 1, MARKERS))
    genes, rows = np.unique(np.argpartition(-scores, n - 1, axis=1)[:, :n], return_inverse=True)
    profiles, rows = reference.mean[genes] + 0.1, rows.reshape(n_types, n)

    def shares(values: Floats, one_read: Floats) -> Floats:
        amounts = np.ones((n_types, len(one_read)))
        for _ in range(3):
            # Other tissues have some of any type's markers, so the lower third of them decides.
            amounts *= np.sort(((values + one_read) / (profiles @ amounts))[rows], axis=1)[:, n // 3]
        return amounts.sum(axis=0)

    each = by_batch(lambda batch: shares(*read(bulk.take(batch), genes)), bulk)
    return each, shares(*average_sample(bulk, genes))[0]
