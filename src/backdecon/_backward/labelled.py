"""A comparison against labelled cells: learn from one half, score on the other, refit on all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from backdecon._core.types import Bools, Labels
from backdecon._inputs.gene_groups import find_markers
from backdecon._methods import DEFAULT_METHOD, METHODS
from backdecon._methods.lineup import Lineup, numbers_of_types
from backdecon._methods.run import run_method
from backdecon._methods.screening import screened
from backdecon._reference.reference import Reference
from backdecon._reference.sums import summarise, summarise_halves
from backdecon._store.results import Result

from .binned import BinnedCells, ZeroRule, bin_cells
from .comparison import Candidate, Comparison, ExpressionModel
from .posterior import cell_priors, fit_temperature
from .setup import Setup
from .tables import composition

CELLS_FOR_TEMPERATURE = 20_000


@dataclass(frozen=True)
class Training:
    """What was learnt from the cells that are not held out."""

    setup: Setup
    types: Labels
    held_out: Bools
    reference: Reference
    all_cells: Reference
    """The held-out cells too, for the refit."""
    binned: BinnedCells
    expression: ExpressionModel

    def on_all_genes(self) -> Reference:
        """Describe all cells on all shared genes, even if the comparison reads only markers."""
        inputs = self.setup.inputs
        if len(self.all_cells.genes) == len(inputs.genes):
            return self.all_cells
        return summarise(inputs.cells, inputs.genes, self.types, purified=False)

    def compare(self, candidates: list[Candidate]) -> Comparison:
        """Rank the candidates on the held-out cells."""
        comparison = self.binned.compare(self.setup, candidates, [self.expression], self.held_out, self.types)
        return replace(comparison, cell_size=self.reference.cell_size)


def train(
    setup: Setup,
    types: Labels,
    zeros: ZeroRule,
    *,
    markers_only: bool,
    states: Labels | None = None,
    cell_size: Mapping[Any, float] | None = None,
    malignant: str | Sequence[str] | None = None,
) -> Training:
    """Derive markers, signature and tables from the training half."""
    inputs, held_out = setup.inputs, setup.hold_out(types.codes)
    cells, genes = inputs.cells, inputs.genes
    if markers_only and setup.markers is not None:
        cells, genes = cells.select(setup.markers.genes).cached(), genes[setup.markers.genes]
    halves = summarise_halves(cells, genes, types, held_out, donors=setup.donors, states=states, purified=False)
    reference, all_cells = (half.with_sizes(cell_size).with_malignant(malignant) for half in halves)
    markers = setup.markers or find_markers(inputs, reference)
    rows = genes.get_indexer(inputs.genes[markers.genes])
    binned = bin_cells(inputs, markers, cells.select(rows), types, zeros)
    table = binned.counted_table(np.where(held_out, -1, types.codes), len(types.names))
    expression = binned.expression(types.names, reference.mean[rows], table)
    return Training(setup, types, held_out, reference, all_cells, binned, expression)


def compare_labelled(
    training: Training, lineup: Lineup, n_types: int | Sequence[int] | None
) -> tuple[Comparison, Result]:
    """Rank the methods, and fit the best to all cells; or the default one, if the data cannot rank them."""
    setup, binned, reference = training.setup, training.binned, training.reference
    numbers = numbers_of_types(n_types, [len(reference.types)])
    inputs = screened(setup.inputs, training.all_cells, training.on_all_genes, refuse_tumours=lineup.has_default)
    runs = {}
    for name, method in lineup.usable(reference, enough_samples=inputs.bulk.n_obs >= min(numbers)).items():
        run = partial(run_method, method, inputs, seed=setup.seed, options=lineup.options[name])
        if method.needs != "nothing":
            runs[name] = run
        else:
            runs |= {name if len(numbers) == 1 else f"{name} K={n}": partial(run, n_types=n) for n in numbers}
    results = lineup.run({model: partial(run, reference, binned.markers.genes) for model, run in runs.items()})
    candidates = [
        binned.candidate(model, result, None if result.reference_free else training.expression)
        for model, result in results.items()
    ]
    comparison = training.compare(candidates)

    best = comparison.ranking.best["model"]
    if not comparison.ranking.can_rank:
        best = DEFAULT_METHOD
        runs[best] = partial(run_method, METHODS[best], inputs, seed=setup.seed)
    elif results[best].reference_free:  # it never saw the cells
        return replace(comparison, reported=comparison.candidate(best)), results[best]
    result = runs[best](training.all_cells, (setup.markers or find_markers(inputs, training.all_cells)).genes)
    return _with_reported(comparison, training, best, result), result


def _with_reported(comparison: Comparison, training: Training, model: str, result: Result) -> Comparison:
    """Describe the refitted model by all cells, and find how far its posteriors must be softened."""
    binned, types, split, reference = training.binned, training.types, comparison.split, training.all_cells
    signature = reference.mean[reference.genes.get_indexer(comparison.markers.index)]
    expression = binned.expression(types.names, signature, binned.counted_table(types.codes, len(types.names)))
    reported = binned.candidate(model, replace(result, own_signature=False), expression)

    cells = np.flatnonzero(~split.held_out & (types.codes >= 0) & binned.counts.is_filled)
    cells = cells[:: max(1, len(cells) // CELLS_FOR_TEMPERATURE)]
    prior = cell_priors(composition(reported.fractions, split), split.subtypes.codes)[cells]
    explained = binned.evidence.take(cells).explain(training.expression.tables["reference"], prior)
    temperature = fit_temperature(explained.log_likelihood, prior, types.codes[cells])
    return replace(comparison, reported=reported, temperature=temperature)
