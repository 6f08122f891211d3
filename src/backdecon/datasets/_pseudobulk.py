"""Mixtures of cells that the reference has not seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from backdecon._core.docs import documented
from backdecon._core.messages import listed
from backdecon._core.types import Bools, Ints, Labels, Seed
from backdecon._inputs.cell_labels import read_types
from backdecon._inputs.inputs import read_all_cells
from backdecon._store.slots import storable_frame
from backdecon._tables.labels import as_text, read_labels
from backdecon.pp import combine

from ._mixtures import POOL_PER_TYPE, mix

_SPLITS_TRIED = 200


@documented
def pseudobulk(
    adata: AnnData,
    groupby: str,
    *,
    donor_key: str | None = None,
    leave_out: str | Sequence[str] = (),
    platform: float = 0.5,
    variation: float = 0.2,
    n_samples: int = 50,
    n_cells: int = 1000,
    layer: str | None = None,
    rng: Seed = 0,
) -> MuData:
    """Split labelled cells into a reference and bulk samples of known composition, as a fair test of methods.

    No cell is on both sides, and the samples differ from the reference and from each other by more than composition.
    All compositions are equally likely. Each side uses at most 2,000 cells of a type.

    Parameters
    ----------
    adata
        Cells with raw counts.
    groupby
        The column of ``.obs`` that holds their types.
    donor_key
        The column of ``.obs`` that holds their donors. Half of the donors are held out, and each sample is mixed from
        one of them; a type that this donor lacks comes from another. By default half of each type's cells are held out.
    leave_out
        Types that are in the bulk and not in the reference.
    platform
        The standard deviation of the logarithm of a factor per gene, the same in all samples.
    variation
        The same for a factor per gene and sample.
    n_samples
        The number of bulk samples.
    n_cells
        Cells per sample, drawn with replacement.
    layer
        Where the counts are. By default they are looked for in ``.X``, the layers and ``.raw``.
    %(rng)s

    Returns
    -------
    A new MuData, ready for :func:`backdecon.tl.deconvolve` and :func:`backdecon.tl.evaluate`.

    ``bulk.obsm["truth"]``
        The fractions of cells, of all types.
    ``bulk.obs["left_out"]``
        The share of the RNA that comes from the types in `leave_out`.
    ``bulk.obs[donor_key]``
        Each sample's donor.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pseudobulk(bd.datasets.pbmc68k(), "cell_type", n_samples=20)
    >>> mdata["bulk"].obsm["truth"].shape
    (20, 5)
    """
    if not (0 <= platform <= 3 and 0 <= variation <= 3 and n_samples >= 1 and n_cells >= 1):
        raise ValueError("`n_samples` and `n_cells` must be positive, and `platform` and `variation` from 0 to 3.")
    rng = np.random.default_rng(rng)
    types = read_types(adata, groupby)
    is_left_out = _left_out(types, leave_out)
    cells, var = read_all_cells(adata, layer)
    cells.require_counts("Mixing")
    cells.totals()  # names any cell that is faulty, by its place among all
    donors = None if donor_key is None else read_labels(adata.obs, donor_key, argument="donor_key")
    sides = _split_cells(types, is_left_out, rng) if donors is None else _split_donors(types, donors, is_left_out, rng)
    kept, held = (_at_most(side, types, rng) for side in sides)

    samples = pd.Index([f"sample {j + 1}" for j in range(n_samples)])
    drawn = rng.multinomial(n_cells, rng.dirichlet(np.ones(len(types.names)), n_samples))
    held_donors, origin = np.unique(np.zeros_like(held) if donors is None else donors.codes[held], return_inverse=True)
    sample_donor = np.arange(n_samples) % len(held_donors)
    groups = origin * len(types.names) + types.codes[held]
    by_group = _by_group(drawn, sample_donor, groups, len(held_donors), rng)
    pool, is_foreign = cells.take(held)[0], np.tile(is_left_out, len(held_donors))
    known, foreign = (mix(pool, groups, by_group * part, rng) for part in (~is_foreign, is_foreign))

    factors = rng.lognormal(0, platform, len(var)) * rng.lognormal(0, variation, known.shape)
    expected = (known + foreign) * factors
    counts = np.floor(expected + rng.random(expected.shape))  # rounding at random keeps faint genes unbiased
    obs = pd.DataFrame({"left_out": (foreign * factors).sum(axis=1) / expected.sum(axis=1)}, index=samples)
    if donors is not None:
        obs[donor_key] = pd.Categorical(np.array(donors.names)[held_donors[sample_donor]])
    bulk = AnnData(counts, obs=obs, var=var[[]], obsm={"truth": storable_frame(drawn / n_cells, samples, types.names)})
    return combine(
        AnnData(sparse.csr_matrix(cells.take(kept)[0]), obs=adata.obs.iloc[kept].copy(), var=var.copy()), bulk
    )


def _left_out(types: Labels, leave_out: str | Sequence[str]) -> Bools:
    names = [as_text(name) for name in np.atleast_1d(np.array(leave_out, dtype=object))]
    if not set(names) <= set(types.names) or len(set(types.names) - set(names)) < 2:
        raise ValueError(
            f"`leave_out` must name some of {listed(types.names, 20)} and leave two; found {listed(names)}."
        )
    return np.array([name in names for name in types.names])


def _split_cells(types: Labels, is_left_out: Bools, rng: np.random.Generator) -> tuple[Bools, Bools]:
    """Return which cells are the reference, and which are held out."""
    is_kept = np.zeros(len(types.codes), bool)
    for k in np.flatnonzero(~is_left_out):
        own = rng.permutation(np.flatnonzero(types.codes == k))
        if len(own) < 2:
            raise ValueError(f"The type {types.names[k]!r} has one cell, and both sides need it. Remove or merge it.")
        is_kept[own[::2]] = True
    return is_kept, (types.codes >= 0) & ~is_kept


def _split_donors(types: Labels, donors: Labels, is_left_out: Bools, rng: np.random.Generator) -> tuple[Bools, Bools]:
    """Do the same by donors, in a way that leaves each side all the types that it needs."""
    is_labelled = (types.codes >= 0) & (donors.codes >= 0)
    has = np.zeros((len(donors.names), len(types.names)), bool)
    has[donors.codes[is_labelled], types.codes[is_labelled]] = True
    for _ in range(_SPLITS_TRIED):
        is_held = rng.permutation(len(has)) < len(has) // 2
        is_served = has[is_held].any(axis=0) & (has[~is_held].any(axis=0) | is_left_out)
        if is_served.all():
            return is_labelled & ~is_held[donors.codes] & ~is_left_out[types.codes], is_labelled & is_held[donors.codes]
    raise ValueError(
        f"No split of the {len(has)} donor(s) leaves both halves all types, such as "
        f"{listed(np.array(types.names)[~is_served])}. Remove types that few donors have, or leave out `donor_key`."
    )


def _at_most(is_chosen: Bools, types: Labels, rng: np.random.Generator) -> Ints:
    rows = [np.flatnonzero(is_chosen & (types.codes == k)) for k in range(len(types.names))]
    return np.sort(np.concatenate([rng.permutation(own)[:POOL_PER_TYPE] for own in rows]))


def _by_group(drawn: Ints, sample_donor: Ints, groups: Ints, n_donors: int, rng: np.random.Generator) -> Ints:
    """Turn numbers of cells, samples x types, into samples x groups, where a group is one donor's cells of one type."""
    n_samples, n_types = drawn.shape
    by_group = np.zeros((n_samples, n_donors * n_types), int)
    for k in range(n_types):
        own, available = sample_donor * n_types + k, groups[groups % n_types == k]
        chosen = np.where(np.isin(own, available), own, rng.choice(available, n_samples))
        by_group[np.arange(n_samples), chosen] = drawn[:, k]
    return by_group
