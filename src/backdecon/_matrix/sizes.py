"""Where the cells' sizes come from. Rows are rescaled as they are read, so that a cell's total is always its size."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from backdecon._core.messages import logger, warn
from backdecon._core.types import Floats, Ints

from .blocks import Rows
from .molecules import are_mostly_single, are_recoverable, one_molecule, usual_small_value
from .scale import Scale, has_equal_totals

RECORDED_TOTALS = re.compile(
    r"(ncount(rna|originalexp|spatial)|(total|n|num|sum|raw)?(umi|count|umicount|molecule)s?(rna|all|allgenes)?"
    r"|lib(rary)?size|rawsum|sum|total)"
)
"""What Seurat, scanpy, Bioconductor and others call a cell's total, in lower case and without punctuation."""
RECORDED_FACTORS = re.compile("sizefactors?")
SCT_TOTALS = re.compile("ncountsct")
RECORDED_GENES = ("n_genes_by_counts", "n_genes", "nFeature_RNA", "nGene", "detected")

NATURAL_SPREAD = 0.15
"""The logarithms of real cells' totals have a larger standard deviation than this, usually above 0.4."""

COUNTED_SIZES = "the cells' total counts"
GUESSED = "a guess"

Rule = Literal["keep", "recover", "set total", "multiply", "guess molecules", "guess by genes"]
RULES = get_args(Rule)
"""From the surest to the least sure."""


class Probe(NamedTuple):
    """Cells from all over a matrix, on the linear scale."""

    rows: Ints
    values: csr_array
    totals: Floats
    n_detected: Ints
    stored_totals: Floats
    """Before any logarithm was undone."""


@dataclass(frozen=True)
class Sizes:
    """How the rows of a matrix get the totals that stand for the cells' sizes."""

    rule: Rule
    source: str
    """In words, for the log and the result."""
    are_counts: bool
    per_cell: Floats | None = None
    """The factors or totals of the rule."""
    per_gene: float = 1
    """The total that a cell gets for each detected gene, where nothing better is known."""
    spread: float | None = None
    """The `spread` of the totals, if they are those of stored or recovered counts."""

    @property
    def are_guessed(self) -> bool:
        """Whether no counts or record bear the sizes out."""
        return self.source.startswith(GUESSED)

    def report(self) -> None:
        """Say where the sizes come from."""
        logger.info(f"Cell sizes come from {self.source}")
        if self.are_guessed and not self.are_counts:
            warn(
                "The cells are normalised, and their counts can be neither found nor recovered. Cell sizes are "
                f"{self.source}, so fractions of cells may be biased. Put the counts in `.layers['counts']`, or each "
                "cell's original total in `.obs['total_counts']`."
            )

    def restored(self, rows: Rows, data: np.ndarray, indptr: np.ndarray, totals: Floats, n_detected: Ints) -> Floats:
        """Rescale the linear values of consecutive cells."""
        lengths = np.diff(indptr)
        wanted = n_detected * self.per_gene if self.per_cell is None else self.per_cell[rows]
        factors: Floats
        if self.rule == "guess molecules":
            factors = 1 / usual_small_value(data, indptr)
        else:  # also for the odd cell whose counts cannot be recovered
            factors = wanted if self.rule == "multiply" else wanted / np.where(totals > 0, totals, 1)
        if self.rule != "recover":
            return data * np.repeat(factors.astype(np.float32), lengths)
        one = one_molecule(data, indptr)
        counts = data * np.repeat(np.divide(1, one, out=factors, where=one > 0).astype(np.float32), lengths)
        return np.rint(counts, out=counts, where=True if one.all() else np.repeat(one > 0, lengths))


def find_sizes(obs: pd.DataFrame, scale: Scale, head: csr_array, probe: Probe, *, only_genes: bool) -> Sizes:
    """Take the cells' own counts, else recover them, else take the totals that were recorded, else guess."""
    recorded = dict(_recorded(obs, RECORDED_TOTALS, probe))
    name = next(iter(recorded), None)
    # Beside antibodies, a total says nothing of the RNA unless its name does.
    of_rna = {name: totals for name, totals in recorded.items() if only_genes or "rna" in name.lower()}
    sct = next((totals for _, totals in _recorded(obs, SCT_TOTALS, probe)), None)
    if scale.kind == "counts":
        return _of_counts(of_rna, sct, probe.rows, probe.totals)
    if are_counts := are_recoverable(probe.values):
        one = one_molecule(probe.values.data, probe.values.indptr)
        counted = np.rint(np.divide(probe.totals, one, out=np.zeros_like(one), where=one > 0))
        sizes = _of_counts(of_rna, sct, probe.rows, counted)
        if sizes.rule == "keep":
            per_gene = float(counted.sum() / probe.n_detected.sum())
            return replace(sizes, rule="recover", per_cell=recorded.get(name or ""), per_gene=per_gene)
    elif _follow_depth(probe, probe.n_detected if name is None else recorded[name][probe.rows]):
        return Sizes("keep", COUNTED_SIZES, True, spread=spread(probe.totals))
    if name is not None and has_equal_totals(head):
        return Sizes("set total", f"`.obs[{name!r}]`", are_counts, recorded[name])
    if name is not None:
        # The genes that were removed after normalising take their part of the total with them.
        return Sizes("multiply", f"`.obs[{name!r}]`", are_counts, recorded[name] / probe.totals.max())
    for name, factors in _recorded(obs, RECORDED_FACTORS, probe):
        return Sizes("multiply", f"`.obs[{name!r}]`", False, factors)
    if are_mostly_single(probe.values):
        return Sizes("guess molecules", f"{GUESSED} by the value that one molecule seems to have", False)
    per_gene = float(probe.totals.sum() / probe.n_detected.sum())
    return Sizes("guess by genes", f"{GUESSED} by the number of detected genes", False, per_gene=per_gene)


def spread(totals: Floats) -> float:
    """Return the standard deviation of the logarithms."""
    return float(np.log(totals[totals > 0]).std()) if totals.any() else 0.0


def share_of_genes_kept(obs: pd.DataFrame, probe: Probe) -> float:
    """Compare the genes that the cells have with those that they had at quality control."""
    recorded = [_numbers(obs[name])[probe.rows].sum() for name in RECORDED_GENES if name in obs]
    return min([1.0, *(probe.n_detected.sum() / n for n in recorded if n > 0)])


def _of_counts(recorded: dict[str, Floats], sct: Floats | None, rows: Ints, totals: Floats) -> Sizes:
    """Keep the totals of stored or recovered counts, unless they were equalised in depth."""
    if sct is not None:  # Seurat keeps this column beside the true counts too
        recorded = {name: earlier for name, earlier in recorded.items() if spread(earlier / sct) > 0.01}
        to_beat = next((0.8 * spread(totals / earlier[rows]) for earlier in recorded.values()), NATURAL_SPREAD)
        sct = sct if spread(totals / sct[rows]) < to_beat else None
    for name, earlier in recorded.items():
        source = f"`.obs[{name!r}]`, as the counts were equalised in depth"
        if sct is not None:
            return Sizes("multiply", source, True, earlier / sct)
        if _were_equalised(totals, earlier[rows]):
            return Sizes("set total", source, True, earlier)
    is_doubtful = spread(totals) < NATURAL_SPREAD or _are_capped(totals) or sct is not None
    source = f"{GUESSED} by the total counts, which seem to have been equalised" if is_doubtful else COUNTED_SIZES
    return Sizes("keep", source, True, spread=spread(totals))


def _are_capped(totals: Floats) -> bool:
    return bool(np.sum(totals == totals.max()) > max(2, 0.1 * len(totals)))


def _were_equalised(totals: Floats, recorded: Floats) -> bool:
    """Tell SCTransform and downsampling from the removal of genes or ambient RNA, after which deep cells stay deep."""
    if not totals.any() or spread(totals) > 0.9 * spread(recorded):
        return False
    slope = np.polyfit(np.log(recorded[totals > 0]), np.log(totals[totals > 0]), 1)[0]
    are_alike = slope < 0.5 and spread(totals) < 0.35
    move_both_ways = min(np.mean(totals > 1.05 * recorded), np.mean(totals < 0.95 * recorded)) > 0.1
    return bool(are_alike or _are_capped(totals) or move_both_ways)


def _follow_depth(probe: Probe, depth: np.ndarray) -> bool:
    """Tell counts that were corrected for ambient RNA from normalised values, by some measure of the cells' depth."""
    if spread(probe.totals) < max(NATURAL_SPREAD, 0.7 * spread(depth)):
        return False
    # Denoising leaves every gene in every cell.
    return spread(depth) < 0.01 or pd.Series(probe.totals).rank().corr(pd.Series(depth).rank()) > 0.5


def _recorded(obs: pd.DataFrame, names: re.Pattern, probe: Probe) -> Iterator[tuple[str, Floats]]:
    """Yield the columns of such names that were recorded before normalising, those that name the RNA first."""
    found = [name for name in obs if names.fullmatch(re.sub("[^a-z]", "", str(name).lower()))]
    for name in sorted(found, key=lambda name: ("rna" not in name.lower(), "total_counts" not in name)):
        values = _numbers(obs[name])
        if not np.mean(is_known := np.isfinite(values) & (values > 0)) > 0.95:
            continue
        values = np.where(is_known, values, np.median(values[is_known]))
        probed = values[probe.rows]
        are_sums_of_values = np.median(np.abs(probe.stored_totals / probed - 1)) < 0.1 and np.mean(probed % 1 > 0) > 0.5
        are_too_few = names is RECORDED_TOTALS and np.mean(probed < probe.n_detected) > 0.5
        if spread(values) > 0.01 and not are_sums_of_values and not are_too_few:
            yield name, values


def _numbers(column: pd.Series) -> Floats:
    column = column if pd.api.types.is_numeric_dtype(column) else pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)
