"""A comparison against labelled cells: learn from one half, score on the other, refit on all."""

from dataclasses import dataclass, replace

import numpy as np

from backdecon._core.result import Estimate
from backdecon._core.types import Bools, Floats, GeneGroups, Labels
from backdecon._inputs.inputs import Inputs
from backdecon._methods import DEFAULT_METHOD, METHODS
from backdecon._methods.lineup import Entry, Lineup
from backdecon._reference.sums import Summary, summarise
from backdecon.tl._basis import Basis, Settings, basis_of_cells, estimate, find_markers

from .comparison import Candidate, Comparison
from .posterior import cell_priors, fit_temperature
from .scoring import Trial, ZeroRule, open_trial
from .tables import composition

CELLS_FOR_TEMPERATURE = 20_000


@dataclass(frozen=True)
class Training:
    """What was learnt from the cells that are not held out."""

    types: Labels
    given_markers: GeneGroups | None
    summary: Summary
    trial: Trial
    basis: Basis
    template: Candidate
    cell_size: Floats

    def refit(self, comparison: Comparison, lineup: Lineup, settings: Settings) -> tuple[Comparison, Estimate]:
        """Fit the best method to all cells; or the default one, if the data cannot rank the methods."""
        best = comparison.ranking.best["model"]
        entry, result = lineup.runs[best]
        if not comparison.ranking.can_rank:
            best, entry = DEFAULT_METHOD, Entry(METHODS[DEFAULT_METHOD], {})
        if entry.method.needs == "nothing":  # it never saw the cells
            return replace(comparison, reported=self.trial.candidate(best, result, None)), result

        inputs, reference = self.trial.inputs, self.summary.reference()
        basis = basis_of_cells(inputs, reference, self.types.names, self.basis.genes, self.given_markers)
        result = estimate(entry.method, inputs, basis, settings, entry.options)
        table = self.trial.counted_table(self.types.codes, len(self.types.names))
        template = self.trial.template(self.types.names, reference.mean[self.trial.markers.genes], table)
        reported = self.trial.candidate(best, replace(result, own_signature=False), template)
        return replace(comparison, reported=reported, temperature=self._temperature(comparison, reported)), result

    def _temperature(self, comparison: Comparison, reported: Candidate) -> float:
        design = comparison.design
        cells = np.flatnonzero(~design.held_out & (self.types.codes >= 0) & self.trial.counts.is_filled)
        cells = cells[:: max(1, len(cells) // CELLS_FOR_TEMPERATURE)]
        prior = cell_priors(composition(reported.fractions, design), design.subtypes.codes)[cells]
        explained = self.trial.evidence.take(cells).explain(self.template.tables["reference"], prior)
        return fit_temperature(explained.log_likelihood, prior, self.types.codes[cells])


def train(
    inputs: Inputs,
    types: Labels,
    held_out: Bools,
    markers: GeneGroups | None,
    zeros: ZeroRule,
    *,
    donors: Labels | None = None,
    states: Labels | None = None,
    markers_only: bool = False,
) -> Training:
    """Derive markers, signature and tables from the training half."""
    if markers is not None and markers_only:
        genes, cells = markers.genes, inputs.cells.select(markers.genes).cached()
    else:
        genes, cells = np.arange(len(inputs.genes)), inputs.cells
    summary = summarise(cells, types, donors=donors, states=states, held_out=held_out)
    reference = summary.reference(training_only=True)
    used = markers or find_markers(inputs, reference, types.names)
    basis = basis_of_cells(inputs, reference, types.names, genes, used)
    trial = open_trial(inputs, used, cells.select(basis.markers), types, zeros)
    table = trial.counted_table(np.where(held_out, -1, types.codes), len(types.names))
    template = trial.template(types.names, reference.mean[basis.markers], table)
    return Training(types, markers, summary, trial, basis, template, reference.cell_size)
