"""The in-silico mixtures of the backward deconvolution paper."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from backdecon._core.docs import documented
from backdecon._core.messages import listed
from backdecon._core.types import MILLION, Bools, Floats, Ints, Labels, Seed
from backdecon._inputs.cell_labels import read_types
from backdecon._inputs.inputs import read_all_cells
from backdecon._reference.markers import select_markers
from backdecon._reference.sampling import sample_cells
from backdecon._reference.sums import summarise
from backdecon._store.slots import storable_frame
from backdecon._tables.checks import aligned_fractions
from backdecon._tables.labels import as_text
from backdecon.pp import combine

POOL_PER_TYPE = 2000
NOISE_RATE = 0.1


@documented
def mixtures(
    adata: AnnData,
    groupby: str,
    *,
    types: Sequence[str] | None = None,
    subtypes: pd.DataFrame | None = None,
    eta: float = 50,
    delta: float = 0,
    n_samples: int = 100,
    n_cells: int = 1000,
    layer: str | None = None,
    rng: Seed = 0,
) -> MuData:
    """Mix labelled cells into bulk samples of known composition, as the backward deconvolution paper does.

    Each subtype has a mean composition. Its samples scatter around that, and its cells have it.
    The bulks are mixed from the very cells that serve as reference, which makes this an easy test.

    Parameters
    ----------
    adata
        Cells with raw counts.
    groupby
        The column of ``.obs`` that holds their types.
    types
        The types to mix. By default all.
    subtypes
        Mean compositions, subtypes x types. By default the paper's: one subtype for each type at 90%, one for each pair
        at 45% each, and one with equal shares. Five types give 16.
    eta
        The concentration of the Dirichlet distribution around a subtype's mean. The paper uses 50 and 3.
    delta
        The strength of gamma noise that lifts the markers of the types that do not dominate. The paper uses 0 and 0.7.
    n_samples
        Samples per subtype.
    n_cells
        Cells per sample, drawn with replacement.
    layer
        Where the counts are. By default they are looked for in ``.X``, the layers and ``.raw``.
    %(rng)s

    Returns
    -------
    A new MuData. ``sc`` has equally many cells of each type, and both modalities have ``obs["subtype"]``.
    The true cell fractions are in ``bulk.obsm["truth"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.mixtures(bd.datasets.pbmc68k(), "cell_type", eta=3, delta=0.7, n_samples=2)
    >>> mdata["bulk"].obs["subtype"].nunique()
    16
    """
    if not (eta > 0 and delta >= 0 and n_samples >= 1 and n_cells >= 1):
        raise ValueError("`eta`, `n_samples` and `n_cells` must be positive, and `delta` must not be negative.")
    rng = np.random.default_rng(rng)
    labels = _restricted(read_types(adata, groupby), types if subtypes is None else list(subtypes.columns))
    if subtypes is None:
        subtypes = _paper_subtypes(labels.names)
    subtypes = aligned_fractions(subtypes, subtypes.index.map(as_text), labels.names, "`subtypes`")
    cells, var = read_all_cells(adata, layer)
    cells.require_counts("Mixing")
    reference = summarise(cells, var.index, labels, purified=False)
    assert reference.labels is not None

    sample_subtype = np.repeat(np.arange(len(subtypes)), n_samples)
    means = subtypes.to_numpy()
    shares = np.concatenate([rng.dirichlet(eta * mean, n_samples) for mean in means])
    drawn = np.diff(np.rint(shares.cumsum(axis=1) * n_cells).astype(int), prepend=0)
    counts = mix(*sample_cells(cells, reference.labels, POOL_PER_TYPE, rng)[::2], drawn, rng)
    if delta > 0:
        markers = select_markers(reference, np.ones(len(var), bool))
        is_minor = (means < means.max(axis=1, keepdims=True))[:, [labels.names.index(name) for name in markers.names]]
        _add_noise(counts, markers.genes, is_minor[sample_subtype][:, markers.codes], delta, rng)

    samples = pd.Index([f"mixture {j + 1}" for j in range(len(counts))])
    obs = pd.DataFrame({"subtype": pd.Categorical.from_codes(sample_subtype, subtypes.index)}, index=samples)
    bulk = AnnData(counts, obs=obs, var=var[[]], obsm={"truth": storable_frame(drawn / n_cells, samples, labels.names)})
    rows, cell_subtype = _deal_cells(reference.labels, means, rng)
    sc = AnnData(sparse.csr_matrix(cells.take(rows)[0]), obs=adata.obs.iloc[rows].copy(), var=var.copy())
    sc.obs[groupby] = pd.Categorical.from_codes(labels.codes[rows], labels.names)
    sc.obs["subtype"] = pd.Categorical.from_codes(cell_subtype, subtypes.index)
    sc.obsm = {name: values[rows] for name, values in adata.obsm.items() if isinstance(values, np.ndarray)}
    return combine(sc, bulk)


def _restricted(labels: Labels, types: Sequence[str] | None) -> Labels:
    if types is None:
        return labels
    names = list(dict.fromkeys(map(as_text, types)))
    if len(names) < 2 or not set(names) <= set(labels.names):
        raise ValueError(f"Choose two or more of the types {listed(labels.names, 20)}; found {listed(names, 20)}.")
    return Labels(np.append(pd.Index(names).get_indexer(labels.names), -1)[labels.codes], names)


def _paper_subtypes(types: list[str]) -> pd.DataFrame:
    means = {}
    for n_dominant in range(1, min(3, len(types))):
        for dominant in combinations(types, n_dominant):
            minor = 0.1 / (len(types) - n_dominant)
            means[" + ".join(dominant)] = [0.9 / n_dominant if name in dominant else minor for name in types]
    means["equal"] = [1 / len(types)] * len(types)
    return pd.DataFrame.from_dict(means, orient="index", columns=types)


def mix(pool: sparse.csr_array, pool_types: Ints, drawn: Ints, rng: np.random.Generator) -> Floats:
    """Sum so many random cells of each type for each sample."""
    samples, cells = [], []
    for k, numbers in enumerate(drawn.T):
        samples.append(np.repeat(np.arange(len(drawn)), numbers))
        cells.append(rng.choice(np.flatnonzero(pool_types == k), numbers.sum()))
    entries = np.ones(drawn.sum(), np.float32), (np.concatenate(cells), np.concatenate(samples))
    times_drawn = sparse.coo_array(entries, shape=(pool.shape[0], len(drawn))).toarray()
    return np.ascontiguousarray((pool.T.tocsr() @ times_drawn).T)


def _add_noise(counts: Floats, genes: Ints, is_lifted: Bools, delta: float, rng: np.random.Generator) -> None:
    """Draw the noise per million, about the depth of the paper's cells, so that its shape ignores our depth."""
    per_million = MILLION / counts.sum(axis=1, keepdims=True)
    noise = rng.gamma(NOISE_RATE * counts[:, genes] * per_million, 1 / NOISE_RATE) / per_million
    counts[:, genes] += np.rint(delta * is_lifted * noise)


def _deal_cells(types: Ints, means: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Choose cells and their subtypes, so that each subtype's cells have its mean composition."""
    demand = means.sum(axis=0)
    per_subtype = np.min(np.bincount(types[types >= 0]) / np.maximum(demand, 1e-12))
    rows, subtypes = [], []
    for k, mean in enumerate(means.T):
        # Evenly spaced draws with one random offset give each subtype its share to within a cell.
        offsets = np.arange(int(per_subtype * demand[k] + 1e-6)) + rng.random()
        subtypes.append(np.searchsorted(np.cumsum(mean) * per_subtype, offsets).clip(max=len(means) - 1))
        rows.append(rng.permutation(np.flatnonzero(types == k))[: len(offsets)])
    order = np.argsort(np.concatenate(rows))
    return np.concatenate(rows)[order], np.concatenate(subtypes)[order]
