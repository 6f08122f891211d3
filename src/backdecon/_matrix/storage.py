"""Find the cells' counts: in ``.X``, a layer or ``.raw``, as they are or as they can be recovered."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Bools, Ints

from .features import are_genes, raw_var
from .rows import by_rows, is_by_gene, read_rows, scattered_rows
from .scale import Scale, check_same_scale, judge_cells
from .sizes import RULES, Probe, Sizes, find_sizes, share_of_genes_kept

JUDGED_CELLS = 128
X, RAW = "X", "raw"
NAMED_AS_COUNTS = re.compile("count|umi|raw", re.IGNORECASE)
PARTS_OF_COUNTS = re.compile("splice|ambiguous|nascent|mature|intron|velocity|^M[su]$|^ambient$", re.IGNORECASE)
"""Layers that hold only some of a cell's molecules. They are read only on request."""
FEW_GENES = 5000
VARIABLE_FLAGS = ("highly_variable", "vst.variable", "sct.variable")


@dataclass(frozen=True, eq=False)
class Storage:
    """A matrix of cells where the user keeps it."""

    stored: Any
    slot: str
    obs: pd.DataFrame
    features: pd.DataFrame
    """A row for each stored column, whether or not it is a gene."""
    noted_base: float | None
    """The base of the logarithm that scanpy says it took, which may have been of another matrix."""

    @cached_property
    def matrix(self) -> Any:
        """The values, in a form whose rows can be read in turn."""
        return by_rows(self.stored)

    @cached_property
    def is_gene(self) -> Bools:
        """For each stored column, whether it is a gene."""
        return are_genes(self.features)

    @cached_property
    def var(self) -> pd.DataFrame:
        """The genes."""
        return self.features if self.is_gene.all() else self.features[self.is_gene]

    @cached_property
    def head(self) -> sparse.csr_array:
        """The first cells, as stored."""
        return self._genes_of(np.arange(min(JUDGED_CELLS, len(self.obs))))

    @cached_property
    def scale(self) -> Scale:
        """The scale of the first cells. The pass over all cells holds the others to it."""
        return judge_cells(self.head, self._scattered[1], self.noted_base)

    @cached_property
    def probe(self) -> Probe:
        """Cells from all over the matrix, since the first may all be of one type or one depth."""
        rows, stored = self._scattered
        values = self.scale.linear_rows(stored)
        totals, stored_totals = (matrix.sum(axis=1, dtype=np.float64) for matrix in (values, stored))
        return Probe(rows, values, totals, np.diff(values.indptr), stored_totals)

    @cached_property
    def sizes(self) -> Sizes:
        """How the cells get their sizes."""
        head = self.scale.linear_rows(self.head)
        return find_sizes(self.obs, self.scale, head, self.probe, only_genes=bool(self.is_gene.all()))

    @property
    def is_usable(self) -> bool:
        """Whether the values can be read by cell and made linear."""
        return not is_by_gene(self.stored) and self.scale.kind in ("counts", "normalised")

    @cached_property
    def _scattered(self) -> tuple[Ints, sparse.csr_array]:
        rows = scattered_rows(self.stored, JUDGED_CELLS)
        return rows, self._genes_of(rows)

    def _genes_of(self, rows: Ints) -> sparse.csr_array:
        values = read_rows(self.stored, rows)
        values.data = np.nan_to_num(values.data, posinf=0, neginf=0)  # the pass over all cells names those at fault
        values.eliminate_zeros()
        return values if self.is_gene.all() else values[:, self.is_gene]


def find_cells(adata: AnnData, layer: str | None) -> Storage:
    """Return the named matrix, or else the one that is nearest to the counts of all genes, and log what it is."""
    if adata.n_obs == 0:
        raise ValueError(
            "There are no cells. Selecting samples on a MuData has this effect: select on the bulk's AnnData instead."
        )
    storages = _storages(adata)
    if not storages:
        raise ValueError("The cells have no values: `.X`, `.layers` and `.raw` are all empty.")
    if layer is not None and layer not in storages:
        raise KeyError(f"The cells have no layer {layer!r}. Their layers: {listed(storages)}.")
    storage = _best(storages, adata.var_names) if layer is None else storages[layer]
    if is_by_gene(storage.stored):
        raise ValueError(
            f"{storage.slot} is stored gene by gene, so that each block of cells would need a pass over all of it. "
            "Load it into memory, or store it once as CSR (with dask: in chunks of rows)."
        )
    if not storage.is_usable:
        fix = " or ".join(f"layer={name!r}" for name, other in storages.items() if other.is_usable)
        advice = f"Pass {fix}." if fix else "No layer would do: put the raw counts in `adata.layers['counts']`."
        if not fix and storage.scale.kind == "logged" and storage.noted_base is None:
            advice += " For log(x + 1) of TPM or the like, give the base: `adata.uns['log1p'] = {'base': 2}`."
        raise ValueError(
            f"The cells in {storage.slot} look {storage.scale.kind} (values from {storage.head.min():.3g} to "
            f"{storage.head.max():.3g}), which cannot be undone, and mixing is linear in counts. {advice}"
        )
    probe = storage.probe
    check_same_scale(storage.scale, probe.values.data, probe.values.indptr, probe.rows, storage.slot)
    _report(storage)
    return storage


def warn_of_cut_genes(cells: Storage | pd.DataFrame, n_bulk_genes: int = 0) -> None:
    """Warn of cells, or of the genes of a reference made from them, if only the variable genes or a few were kept."""
    var = cells.var if isinstance(cells, Storage) else cells
    if any(var[flag].isin([True]).mean() > 0.95 for flag in VARIABLE_FLAGS if flag in var):
        sign = "all of them flagged as variable"
    elif isinstance(cells, Storage) and (share := share_of_genes_kept(cells.obs, cells.probe)) < 0.5:
        sign = f"{share:.0%} of those that `.obs` says were detected"
    elif len(var) <= min(FEW_GENES, n_bulk_genes / 4):
        sign = f"against {n_bulk_genes:,} in the bulk"
    else:
        return
    warn(
        f"The cells in {cells.slot if isinstance(cells, Storage) else 'the reference'} have only {len(var):,} genes, "
        f"{sign}. Fractions are less accurate from highly variable genes alone. Use the object with all genes, or "
        "keep that in `.raw`."
    )


def _storages(adata: AnnData) -> dict[str, Storage]:
    """List the matrices under their names for `layer=`, in the order in which equally good ones are preferred."""
    noted = adata.uns.get("log1p")
    base = float(noted.get("base") or np.e) if isinstance(noted, dict) else None
    names = sorted(filter(None, adata.layers), key=lambda name: not NAMED_AS_COUNTS.search(name))
    layers = {name: Storage(adata.layers[name], f"`.layers[{name!r}]`", adata.obs, adata.var, base) for name in names}
    found = {name: layers[name] for name in ["counts"] if name in layers}
    if "X" in adata.file if adata.isbacked else adata.X is not None:
        found[X] = Storage(adata.X, "`.X`", adata.obs, adata.var, base)
    if adata.raw is not None:
        found[RAW] = Storage(adata.raw.X, "`.raw`", adata.obs, raw_var(adata), base)
    return found | layers


def _best(storages: dict[str, Storage], genes: pd.Index) -> Storage:
    """Prefer all genes to some, counts to normalised values, true depths to equalised ones, and stored to recovered."""
    usable = [storage for name, storage in storages.items() if not PARTS_OF_COUNTS.search(name) and storage.is_usable]
    # A `.raw` under other names than `.var` would not match the bulk, and a mask holds no expression.
    usable = [s for s in usable if s.head.max() != 1 and genes.isin(s.features.index).mean() > 0.5] or usable
    if len(usable) < 2:
        return next(iter(usable or storages.values()))
    widest = max(usable, key=lambda s: len(s.features))
    usable = [s for s in usable if len(s.features) == len(widest.features) or s.head.nnz > 0.75 * widest.head.nnz]
    depths = {s: s.sizes.spread for s in usable if s.sizes.spread is not None}

    def faults(storage: Storage) -> tuple[bool, bool, int]:
        sizes = storage.sizes
        is_equalised = storage in depths and depths[storage] < 0.6 * max(depths.values())
        is_doubtful = is_equalised or sizes.are_guessed
        return not sizes.are_counts, is_doubtful, RULES.index(sizes.rule)

    return min(usable, key=faults)


def _report(storage: Storage) -> None:
    sizes = storage.sizes
    what = "counts" if sizes.are_counts else "normalised values"
    line = f"{'Recovering' if sizes.rule == 'recover' else 'Reading'} the cells' {what} from {storage.slot}"
    if storage.scale.log_base is not None:
        line += ". Undoing log1p"
    if len(others := storage.features.index[~storage.is_gene]):
        line += f". Leaving out {len(others):,} features that are not genes: {listed(others, 3)}"
    logger.info(line)
