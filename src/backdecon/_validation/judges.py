"""Score any model by the markers of every reference, so that no reference is judged by its own genes alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from backdecon._core.fractions import Fraction, convert
from backdecon._core.types import BASELINE, Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._reference.reference import Reference
from backdecon._store.results import UNKNOWN

from .held_out import N_FOLDS, MarkerTest, prediction_errors, translation
from .marker_panel import MarkerPanel, read_markers
from .ranking import EQUAL, OWN_CELLS, ReferenceMarkers, ScoredModel
from .reliability import Reliability, judge_types, not_judged


@dataclass(frozen=True)
class Judge:
    """A reference's markers, with their values in the samples that are scored."""

    markers: ReferenceMarkers
    test: MarkerTest
    samples: Ints

    @classmethod
    def of(
        cls, name: str, inputs: Inputs, reference: Reference, panel: MarkerPanel, folds: Ints, samples: Ints
    ) -> Self:
        """Set a reference up to judge. `folds` is that of each shared gene."""
        types = [*reference.types, UNKNOWN][: panel.profiles.shape[1]]
        markers = ReferenceMarkers(
            name=name,
            types=types,
            cell_size=reference.cell_size,
            genes=inputs.bulk.var_names.to_numpy(object)[bulk_positions(inputs)[panel.genes]],
            owners=panel.types,
            profiles=panel.profiles,
            margins=panel.margins,
            folds=folds[panel.genes],
        )
        return cls(
            markers, MarkerTest(panel, markers.folds, *read_markers(inputs.units["tpm"], panel, samples)), samples
        )

    def translate(self, types: list[str], signature: pd.DataFrame) -> Floats:
        """Express another reference's types in this one's. Its signature has the genes as the bulk names them."""
        markers = self.markers
        rows = signature[~signature.index.duplicated()]
        is_shared = pd.Index(markers.genes).isin(rows.index)
        own = rows.loc[markers.genes[is_shared]].reindex(columns=types, fill_value=0).to_numpy(float)
        profiles = markers.profiles[is_shared]
        own = own * profiles.sum() / (own.sum() or 1)
        return translation(own, types, profiles, markers.types)

    def errors(self, shares: Floats) -> Floats:
        """Score RNA fractions, folds x all samples x this reference's types. No answer counts as equal fractions."""
        shares = np.nan_to_num(shares[:, self.samples], nan=1 / shares.shape[-1])
        return prediction_errors(self.test, shares)

    def reliability(self, shares: Floats, types: list[str]) -> Reliability:
        """Judge each type of RNA fractions, all samples x types."""
        test, own = self.test, self.markers.types
        if not set(types) <= set(own):
            return not_judged(types, "the result's types are not those of a reference")
        verdicts = judge_types(test.panel, test.bulk, test.read, in_columns(shares, types, own)[self.samples], own)
        return {name: values[pd.Index(own).get_indexer(types)] for name, values in verdicts.items()}


class Jury:
    """All judges, as they see the models that have one set of types."""

    def __init__(self, judges: list[Judge], own: Judge, types: list[str], signature: pd.DataFrame) -> None:
        self.own, self.types = own, types
        self.judges = [
            (
                judge,
                np.eye(len(types))
                if judge is own and types == own.markers.types
                else judge.translate(types, signature),
            )
            for judge in judges
        ]

    def errors(self, shares: Floats) -> Floats:
        """Score RNA fractions: folds x samples x types, or samples x types if no genes were held out."""
        shares = np.broadcast_to(shares, (N_FOLDS, *shares.shape[-2:]))
        return np.mean([judge.errors(shares @ translated) for judge, translated in self.judges], axis=0)

    def baselines(self, reference: Reference, n_samples: int, fraction: Fraction) -> list[ScoredModel]:
        """Score what ignores the bulk: equal fractions, and those of the reference's own cells."""
        compositions: dict[str, np.ndarray] = {EQUAL: np.ones(len(reference.types))}
        size = reference.cell_size
        if reference.kind in ("cells", "pool") and np.ptp(reference.n_cells):
            compositions[OWN_CELLS] = reference.n_cells
        models = []
        for name, cells in compositions.items():
            cells = np.tile(cells / cells.sum(), (n_samples, 1))
            shares = cells if size is None else convert(cells, "cell", "rna", size)
            is_cells = size is not None and fraction == "cell"
            models.append(
                ScoredModel(
                    model=name,
                    method=BASELINE,
                    reference=self.own.markers.name,
                    types=reference.types,
                    fractions=cells if is_cells else shares,
                    fraction="cell" if is_cells else "rna",
                    errors=self.errors(in_columns(shares, reference.types, self.types)),
                    reliability=not_judged(reference.types, "a baseline has no differences"),
                )
            )
        return models


def bulk_positions(inputs: Inputs) -> Ints:
    """Return each shared gene's first position among the bulk's own, by which references can be compared."""
    matched = np.flatnonzero(inputs.match.bulk_columns >= 0)
    return matched[np.unique(inputs.match.bulk_columns[matched], return_index=True)[1]]


def in_columns(fractions: Floats, types: list[str], wanted: list[str]) -> Floats:
    """Order the columns by name, with zeros for the types that are missing."""
    return np.column_stack([fractions, np.zeros(len(fractions))])[:, pd.Index(types).get_indexer(wanted)]
