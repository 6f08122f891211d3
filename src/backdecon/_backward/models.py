"""The models of a stored comparison, whether it ranked them by the cells or by held-out genes."""

import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.types import ENSEMBLE
from backdecon._store.reading import recorded_rows
from backdecon._validation.ranking import CrossValidation, is_cross_validation
from backdecon._validation.reliability import as_table, not_judged

from .comparison import Comparison
from .reopen import sample_rows
from .storage import find_comparison, ranking_key, read_comparison


def read_ranking(mdata: MuData, key: str | None) -> tuple[str, Comparison | CrossValidation]:
    """Return a comparison of either kind with its key; without a key, the latest."""
    key = ranking_key(mdata, key)
    stored = find_comparison(mdata, key, either=True)
    return key, CrossValidation.unpack(stored) if is_cross_validation(stored) else read_comparison(mdata, key)


def model_fractions(mdata: MuData, key: str | None, model: str, bulk: AnnData) -> pd.DataFrame:
    """Return a model's fractions for the samples that the bulk has now."""
    _, comparison = read_ranking(mdata, key)
    if isinstance(comparison, CrossValidation):
        scored = comparison.model(model)
        values, types, kind = scored.fractions, scored.types, scored.fraction
        rows = recorded_rows(bulk, comparison.record)
    else:
        candidate = comparison.ensemble() if model == ENSEMBLE else comparison.candidate(model)
        values, types, kind = candidate.fractions, candidate.expression.types, candidate.fraction
        rows = sample_rows(comparison, bulk)
    if rows.min(initial=0) < 0:
        raise KeyError(
            f"The bulk has samples that the comparison has not seen. Run `bd.tl.{comparison.record['function']}` again."
        )
    fractions = pd.DataFrame(values[rows], bulk.obs_names.copy(), types)
    fractions.attrs = {"fraction": kind}
    return fractions


def model_reliability(mdata: MuData, key: str | None, model: str) -> tuple[str, pd.DataFrame]:
    """Return a comparison's key, and the verdict on each type of one of its models."""
    key, comparison = read_ranking(mdata, key)
    if isinstance(comparison, CrossValidation):
        return key, as_table(comparison.model(model).reliability, comparison.model(model).types)
    types = (comparison.ensemble() if model == ENSEMBLE else comparison.candidate(model)).expression.types
    return key, as_table(not_judged(types, "`backward` judges only the result that it reports"), types)
