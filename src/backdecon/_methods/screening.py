"""What is checked before any method runs: that each library worked, and that the reference is of the bulk's tissue."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.view import BulkView
from backdecon._reference.reference import Reference
from backdecon._store.results import FLAGS, UNKNOWN, Flag

from .robust.mixture import measure_known
from .robust.samples import average_read, by_batch, read

MARKERS = 20
SHORT_LIST = 1000
"""So few genes may all be markers, and then the faintest show no floor."""
FOREIGN_IN_SHORT_LIST = 0.1
DOUBTFUL = 0.3
"""If the markers show a smaller share of known types than this, it is measured with care."""
FOREIGN = 0.15
"""Under this share a cohort is of another tissue. The greatest differences of platform leave about 0.2."""
OUTLYING = 7
"""A single sample is of another tissue if its share is under half the cohort's, and so many deviations from it."""
TUMOUR_KNOWN = 1 / 3
"""The types make up less than this of tumours, even with another patient's cancer cells among them."""
_NORMAL_MAD = 0.6745
_WAYS_OUT = (
    "If these are tumours, name the cancer cells' type or types with `malignant=`. To measure the reference's types "
    "within a tissue that holds others too, pass `unknown=True` to `bd.tl.deconvolve`."
)


def screened(
    inputs: Inputs,
    reference: Reference | None = None,
    on_all_genes: Callable[[], Reference] | None = None,
    *,
    refuse_tumours: bool = False,
) -> Inputs:
    """Flag failed libraries. With a reference, refuse another tissue and flag single samples of one.

    `on_all_genes` gives the reference again if it holds only markers. With malignant types, any tissue passes.
    """
    if inputs.flags is None:
        inputs = flagged(inputs, np.flatnonzero(inputs.has_failed), Flag.FAILED)
    if reference is None or reference.malignant:
        return inputs
    bulk = inputs.view(inputs.positions(reference))
    rough, above_floor = _marker_shares(reference, bulk)
    if above_floor >= DOUBTFUL and rough.min() >= max(DOUBTFUL, np.median(rough) / 3):
        return inputs

    whole = reference if on_all_genes is None else on_all_genes()
    known = measure_known(whole, inputs.view(inputs.positions(whole)))
    # Each measure fails in its own way: by one abundant gene, by weak markers, or in a table without faint genes.
    shares = np.cbrt(rough * known.share**2 * (1 - known.background))
    typical = float(np.median(shares))
    found = f"The reference's types, {listed(reference.types)}, make up only about {typical:.0%} of the typical sample"
    if typical < (FOREIGN if len(whole.genes) > SHORT_LIST else FOREIGN_IN_SHORT_LIST):
        raise ValueError(f"{found}. Use a reference of the bulk's tissue. {_WAYS_OUT}")
    if refuse_tumours and typical < TUMOUR_KNOWN and known.is_erratic:
        raise ValueError(f"{found}, and the rest differs from sample to sample, as cancer cells do. {_WAYS_OUT}")
    if typical < DOUBTFUL:
        logger.warning(f"{found}. The platforms differ greatly, or the reference lacks a common type. {_WAYS_OUT}")
        return inputs
    deviation = np.median(np.abs(np.log(shares / typical))) / _NORMAL_MAD
    is_foreign = shares < min(typical / 2, typical * np.exp(-OUTLYING * deviation))
    return flagged(inputs, bulk.samples[is_foreign], Flag.FOREIGN)


def check_unknown_is_free(reference: Reference, *, unknown: bool) -> None:
    """Refuse a type that has the name of the column which `unknown` adds."""
    if unknown and UNKNOWN in reference.types:
        raise ValueError(f"`unknown=True` adds a column {UNKNOWN!r}, and a type has that name. Rename or drop it.")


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


def _marker_shares(reference: Reference, bulk: BulkView) -> tuple[Floats, float]:
    """Return the known share that the types' best markers allow in each sample. It is rough, and quick.

    Also returns it for the average sample, less the level that arrays and filtered tables show of any gene.
    """
    mean = reference.mean.astype(np.float32)
    (n_genes, n_types), ones = mean.shape, np.ones(mean.shape[1], np.float32)
    usual = (np.sqrt(mean) @ ones / n_types) ** 2 + 20
    scores = (mean.T**2 / (usual * (mean.max(axis=1) + 1e-9))).copy()
    n = int(np.clip(n_genes // n_types, 1, MARKERS))
    genes, rows = np.unique(np.argpartition(-scores, n - 1, axis=1)[:, :n], return_inverse=True)
    average, rows = bulk.mean(), rows.reshape(n_types, n)
    # A reference that was cut to a few genes is scaled to a million over those. Tissues alone differ up to twofold.
    profiles = (reference.mean[genes] + 0.1) * min(1, 2 * (average.sum() + 1) / (mean.sum() / n_types))

    def shares(values: Floats) -> Floats:
        amounts = np.ones((n_types, values.shape[1]))
        for _ in range(3):
            # Other tissues have some of any type's markers, so the lower third of them decides.
            amounts *= np.sort((values / (profiles @ amounts))[rows], axis=1)[:, n // 3]
        return amounts.sum(axis=0)

    each = by_batch(lambda batch: shares(np.add(*read(bulk.take(batch), genes))), bulk)
    excess = np.maximum(average[genes] - (np.quantile(average, 0.25) if n_genes > SHORT_LIST else 0), 0)
    pooled, above_floor = shares(np.column_stack([average[genes], excess]) + average_read(bulk))
    # Shallow samples seem to have a read of every marker, and their average does not.
    return each * min(1, pooled / np.median(each)), above_floor
