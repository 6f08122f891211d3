"""Scores of estimated fractions against known ones."""

import numpy as np
import pandas as pd

from .residuals import correlation


def type_scores(pairs: pd.DataFrame) -> pd.DataFrame:
    """Score each result and type of a long table with ``result``, ``type``, ``known`` and ``estimated``."""
    rows = {}
    for names, part in pairs.groupby(["result", "type"], sort=False):
        known, estimated = part[["known"]].to_numpy(), part[["estimated"]].to_numpy()
        r = correlation(known, estimated)[0] if np.ptp(known) > 1e-9 else np.nan
        rows[names] = {"rmse": np.sqrt(np.mean((estimated - known) ** 2)), "bias": np.mean(estimated - known), "r": r}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["result", "type"])


def result_scores(by_type: pd.DataFrame) -> pd.DataFrame:
    """Join the scores of each result's types, best result first."""
    results = by_type.assign(squared=by_type["rmse"] ** 2).groupby("result", sort=False)
    scores = {"rmse": np.sqrt(results["squared"].mean()), "r": results["r"].mean(), "n_types": results.size()}
    return pd.DataFrame(scores).sort_values("rmse", kind="stable")
