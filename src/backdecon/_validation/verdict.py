"""What the two kinds of comparison share: how they find a model, average their models and word their outcome."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from backdecon._core.fractions import normalised
from backdecon._core.messages import listed
from backdecon._core.types import Floats

T = TypeVar("T")


def find_model(models: Mapping[str, T], name: str) -> T:
    """Look a model up, or say which there are."""
    if name not in models:
        raise KeyError(f"The comparison has no model {name!r}. Its models are {listed(models, 40)}.")
    return models[name]


def ensemble_fractions(members: Sequence[Floats], weights: Sequence[float]) -> Floats:
    """Average tables of samples x types. A model without an answer for a sample has no say in it."""
    total = np.average(np.nan_to_num(members), axis=0, weights=weights)
    return normalised(np.where(total.any(axis=1, keepdims=True), total, np.nan))


def describe_rivals(rivals: pd.DataFrame) -> str:
    """Say how the best model stands to the others, which are rows of scores in their order. Empty without others."""
    if tied := ", ".join(rivals["model"][rivals["tied_with_best"]]):
        return f"These cannot be told from it: {tied}. Trust the findings that hold for all of them."
    return f"It is clearly better than the next, {rivals['model'].iloc[0]}." if len(rivals) else ""


def describe_left_out(left_out: Mapping[str, str]) -> str:
    """Name what took no part, with the reasons. Empty if all did."""
    # The warning of a failure gave its whole message.
    reasons = [f"{name} ({why.partition('. ')[0].rstrip('.')})" for name, why in left_out.items()]
    return f"Left out: {'; '.join(reasons)}." if reasons else ""
