"""The fractions that `key`, `model` and `type_map` select, with the verdict on each of their columns."""

from typing import NamedTuple

import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._backward.comparison import Comparison
from backdecon._backward.reopen import sample_rows
from backdecon._core.types import ENSEMBLE
from backdecon._store.reading import find_result, recorded_rows
from backdecon._store.slots import modality
from backdecon._tables.labels import TypeMap
from backdecon._tables.sums import members_of_sums, summed
from backdecon._validation.ranking import CrossValidation
from backdecon._validation.reliability import as_table, not_judged, stored_reliability

from .comparisons import comparison_key, read_comparison


class Estimate(NamedTuple):
    """The fractions of a result, or of one model of a comparison, for the samples that the bulk has now."""

    key: str
    name: str
    """Of the method or the model."""
    fractions: pd.DataFrame
    reliability: pd.DataFrame
    """A row for each column of the fractions."""

    @property
    def title(self) -> str:
        """The name, and the key if that differs."""
        return self.key if self.key == self.name else f"{self.name} ({self.key})"

    def of_sums(self, type_map: TypeMap) -> "Estimate":
        """Add types up. A type that stays alone keeps its verdict."""
        members = members_of_sums(type_map, list(self.fractions.columns))
        alone = members.idxmax()[members.sum() == 1]
        verdicts = as_table(not_judged(list(members), "it is a sum of types"), list(members))
        verdicts.loc[alone.index] = self.reliability.loc[alone].set_axis(alone.index)
        return self._replace(fractions=summed(self.fractions, members), reliability=verdicts)


def read_estimate(
    mdata: MuData, key: str | None, model: str | None, bulk_mod: str, type_map: TypeMap | None = None
) -> Estimate:
    """Read a result, or with `model` a model of a comparison; without a key, the latest."""
    if model is None:
        stored = find_result(mdata, key, bulk_mod)
        verdicts = as_table(stored_reliability(stored), stored.types)
        estimate = Estimate(stored.key, stored.record["method"], stored.table(), verdicts)
    else:
        bulk, key = modality(mdata, bulk_mod, "bulk_mod"), comparison_key(mdata, key)
        estimate = Estimate(key, model, *_of_model(read_comparison(mdata, key), model, bulk))
    return estimate if type_map is None else estimate.of_sums(type_map)


def _of_model(comparison: Comparison | CrossValidation, model: str, bulk: AnnData) -> tuple[pd.DataFrame, pd.DataFrame]:
    if isinstance(comparison, CrossValidation):
        scored = comparison.model(model)
        values, types, kind = scored.fractions, scored.types, scored.fraction
        rows, verdicts = recorded_rows(bulk, comparison.record), scored.reliability
    else:
        candidate = comparison.ensemble() if model == ENSEMBLE else comparison.candidate(model)
        values, types, kind = candidate.fractions, candidate.expression.types, candidate.fraction
        rows = sample_rows(comparison, bulk)
        verdicts = not_judged(types, "`backward` judges only the result that it reports")
    if rows.min(initial=0) < 0:
        raise KeyError(
            f"The bulk has samples that the comparison has not seen. Run `bd.tl.{comparison.record['function']}` again."
        )
    fractions = pd.DataFrame(values[rows], bulk.obs_names.copy(), types)
    fractions.attrs = {"fraction": kind}
    return fractions, as_table(verdicts, types)
