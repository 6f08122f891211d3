"""The ground on which models are compared: one set of cells, genes and bins, and one zero rule."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, Literal

import numpy as np
import pandas as pd

from backdecon._core.messages import logger
from backdecon._core.result import Estimate
from backdecon._core.types import Bools, Floats, GeneGroups, Ints, Labels
from backdecon._inputs.gene_groups import find_genes
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.cells import Cells

from .comparison import BASELINE, Candidate, Comparison, Design, Zeros
from .dropout import bin_non_zeros
from .evidence import Evidence, GroupCounts, count_bins
from .linking import Link
from .ranking import rank
from .split import split_cells, split_donors
from .storage import order_of
from .tables import counted_table, signature_table
from .zero_rule import zero_z_scores, zeros_are_informative

ZeroRule = Zeros | Literal["auto"]


@dataclass(frozen=True)
class Trial:
    """Binned cells, and the bulk on the same markers."""

    inputs: Inputs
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

    def template(self, types: list[str], signature: Floats, table: Floats, hypothesis: str = "") -> Candidate:
        """Describe what all the methods that are given this signature have in common."""
        return Candidate(
            model=hypothesis,
            method=BASELINE,
            hypothesis=hypothesis,
            types=types,
            fractions=np.full((self.bulk.shape[1], len(types)), 1 / len(types)),
            fraction="cell",
            signature=signature,
            tables={"reference": table, "signature": signature_table(signature, self.bulk, self.markers.codes)},
        )

    def candidate(self, model: str, estimate: Estimate, template: Candidate | None) -> Candidate:
        """Turn a result into a model of the cells. Without a template it has only the table of its own signature."""
        described: dict[str, Any] = {"model": model, "method": estimate.method, "types": estimate.types}
        described.update(fractions=estimate.fractions, fraction=estimate.fraction)
        # A hypothesis is tested as it was stated, even if the method went on to change the signature.
        if template is not None and (template.hypothesis or not estimate.own_signature):
            return replace(template, **described)
        signature = estimate.signature[pd.Index(estimate.genes).get_indexer(self.markers.genes)]
        shared = {} if template is None else template.tables
        tables = shared | {"signature": signature_table(signature, self.bulk, self.markers.codes)}
        return Candidate(**described, signature=signature, own_signature=True, tables=tables)

    def design(
        self, link: Link, candidates: list[Candidate], held_out: Bools, types: Labels | None, donors: Labels | None
    ) -> Design:
        """Settle which cells are scored against which samples."""
        held_out = held_out & self.counts.is_filled
        if np.count_nonzero(held_out) < 2:
            raise ValueError("Fewer than two cells have a subtype, a label and any counts, so nothing can be scored.")
        learning = self.counts.is_filled & ~held_out
        voting = learning if np.any(learning & (link.cells.codes >= 0)) else held_out
        samples = link.resolve(candidates, self.evidence, voting)
        return Design(subtypes=link.cells, sample_subtypes=samples, held_out=held_out, types=types, donors=donors)

    def compare(self, design: Design, candidates: list[Candidate], seed: int, **details: Any) -> Comparison:
        """Rank the candidates."""
        assert self.inputs.sc is not None
        groups = pd.Categorical.from_codes(self.markers.codes, self.markers.names)
        return Comparison(
            design=design,
            samples=self.inputs.bulk.obs_names,
            markers=pd.Series(groups, index=self.inputs.genes[self.markers.genes]),
            zeros=self.zeros,
            zero_grid=self.zero_grid,
            fingerprint=self.fingerprint,
            cell_order=order_of(self.inputs.sc.obs_names),
            candidates=candidates,
            ranking=rank(candidates, self.evidence, design, np.random.default_rng(seed)),
            seed=seed,
            **details,
        )


def open_trial(inputs: Inputs, markers: GeneGroups, cells: Cells, classes: Labels, zeros: ZeroRule) -> Trial:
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
    return Trial(inputs, markers, cells, inputs.units["tpm"].per_million(markers.genes), counts, zeros, grid, evidence)


def reopen(inputs: Inputs, stored: Comparison, key: str) -> Trial:
    """Bin the cells again, and make sure that they and the bulk are what the comparison saw."""
    genes, design = find_genes(inputs, stored.markers.index), stored.design
    if (
        genes.min() >= 0
        and inputs.cells.n_cells == len(design.held_out)
        and inputs.bulk.obs_names.equals(stored.samples)
    ):
        markers = GeneGroups(genes, stored.markers.cat.codes.to_numpy(int), list(stored.markers.cat.categories))
        trial = open_trial(inputs, markers, inputs.cells.select(genes), design.types or design.subtypes, stored.zeros)
        if trial.fingerprint == stored.fingerprint:
            return trial
    raise ValueError(
        f"The cells, genes or samples have changed since the comparison {key!r} was made, so new scores could not be "
        "compared with its own. Run `bd.tl.backward` again."
    )


def hold_out(types: Ints, subtypes: Ints, donors: Labels | None, seed: int) -> Bools:
    """Choose the half of the cells that is scored: by donor where that is possible."""
    rng = np.random.default_rng(seed)
    if donors is not None:
        held_out = split_donors(types, subtypes, donors.codes, rng)
        if held_out is not None:
            return held_out
        logger.info("Splitting by cell: no split by donor has every subtype on both sides and every type to learn from")
    return split_cells(types, subtypes, rng)
