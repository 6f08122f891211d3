"""The ground on which models are compared: one set of cells, genes and bins, and one zero rule."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Literal

import numpy as np
import pandas as pd

from backdecon._core.types import BASELINE, Bools, Floats, GeneGroups, Ints, Labels
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.cells import Cells
from backdecon._store.results import Result

from .comparison import Candidate, Comparison, ExpressionModel, Split, Zeros
from .dropout import bin_non_zeros
from .evidence import Evidence, GroupCounts, count_bins
from .ranking import rank
from .setup import Setup
from .storage import order_of
from .tables import counted_table, signature_table
from .zero_rule import zero_z_scores, zeros_are_informative

ZeroRule = Zeros | Literal["auto"]


@dataclass(frozen=True)
class BinnedCells:
    """The cells' markers in bins of rank, and the bulk on the same markers."""

    markers: GeneGroups
    cells: Cells
    bulk: Floats
    counts: GroupCounts
    zeros: Zeros
    zero_grid: pd.DataFrame
    evidence: Evidence

    @property
    def fingerprint(self) -> str:
        """Identify what is scored."""
        digest = blake2b(self.counts.counts.data, digest_size=16)
        digest.update(self.bulk.astype(np.float32).tobytes())
        return digest.hexdigest()

    def counted_table(self, classes: Ints, n_classes: int) -> Floats:
        """Count the table of these classes of cells."""
        return counted_table(self.counts.by_class(classes, n_classes))

    def expression(self, types: list[str], signature: Floats, table: Floats, hypothesis: str = "") -> ExpressionModel:
        """Describe what all the methods that are given this signature have in common."""
        tables = {"reference": table, "signature": signature_table(signature, self.bulk, self.markers.codes)}
        return ExpressionModel(types=types, signature=signature, tables=tables, hypothesis=hypothesis)

    def candidate(self, model: str, result: Result, expression: ExpressionModel | None) -> Candidate:
        """Turn a result into a model of the cells. Without `expression` it has only the table of its own signature."""
        # A hypothesis is tested as it was stated, even if the method went on to change the signature.
        if expression is None or (result.own_signature and not expression.hypothesis):
            signature = result.signature[pd.Index(result.genes).get_indexer(self.markers.genes)]
            tables = {} if expression is None else expression.tables
            tables = tables | {"signature": signature_table(signature, self.bulk, self.markers.codes)}
            expression = ExpressionModel(types=result.types, signature=signature, tables=tables, own_signature=True)
        return Candidate(
            model=model,
            method=result.method,
            fractions=result.fractions,
            fraction=result.fraction,
            expression=expression,
        )

    def compare(
        self,
        setup: Setup,
        candidates: list[Candidate],
        expressions: list[ExpressionModel],
        held_out: Bools,
        types: Labels | None,
    ) -> Comparison:
        """Settle which cells are scored against which samples, and rank the candidates on them."""
        inputs, link, held_out = setup.inputs, setup.link, held_out & self.counts.is_filled
        if np.count_nonzero(held_out) < 2:
            raise ValueError("Fewer than two cells have a subtype, a label and any counts, so nothing can be scored.")
        learning = self.counts.is_filled & ~held_out
        voting = learning if np.any(learning & (link.cells.codes >= 0)) else held_out
        samples = link.resolve([own for own in candidates if own.method != BASELINE], self.evidence, voting)
        split = Split(subtypes=link.cells, sample_subtypes=samples, held_out=held_out, types=types, donors=setup.donors)
        groups = pd.Categorical.from_codes(self.markers.codes, self.markers.names)
        return Comparison(
            split=split,
            samples=inputs.bulk.obs_names,
            markers=pd.Series(groups, index=inputs.genes[self.markers.genes]),
            zeros=self.zeros,
            zero_grid=self.zero_grid,
            fingerprint=self.fingerprint,
            cell_order=order_of(inputs.single_cells.obs_names),
            expressions=expressions,
            candidates=candidates,
            ranking=rank(candidates, self.evidence, split, np.random.default_rng(setup.seed)),
            seed=setup.seed,
        )


def bin_cells(inputs: Inputs, markers: GeneGroups, cells: Cells, classes: Labels, zeros: ZeroRule) -> BinnedCells:
    """Rank and bin the cells' markers. The zero rule's grid has these classes: the types, or else the subtypes."""
    cells = cells.cached()
    counts = count_bins(cells, markers)
    known = (classes.codes >= 0) & counts.is_filled
    z_scores = zero_z_scores(counts.counts[known, :, 0], classes.codes[known], len(classes.names))
    if zeros == "auto":
        zeros = "include" if zeros_are_informative(z_scores) else "exclude"
    counts = replace(counts, include_zeros=zeros != "exclude")
    evidence: Evidence = bin_non_zeros(cells, markers) if zeros == "dropout" else counts
    grid = pd.DataFrame(z_scores, markers.names, classes.names)
    bulk = inputs.units["tpm"].per_million(markers.genes)[:, ~inputs.has_failed]
    return BinnedCells(markers, cells, bulk, counts, zeros, grid, evidence)
