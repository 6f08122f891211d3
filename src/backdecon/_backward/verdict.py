"""A comparison in plain words."""

import numpy as np

from backdecon._core.fractions import FRACTION_NAMES
from backdecon._core.messages import counted
from backdecon._core.types import BASELINE
from backdecon._validation.verdict import describe_left_out, describe_rivals

from .comparison import Comparison


def describe(comparison: Comparison) -> list[str]:
    """Write the summary."""
    lines = _verdict(comparison) if comparison.ranking.can_rank else _no_verdict(comparison)
    if (reported := comparison.reported) is not None:
        lines.append(f"Reported: the {FRACTION_NAMES[reported.fraction]} of {reported.model}.")
    split, best = comparison.split, comparison.ranking.best
    typed = f" The best model types {best['accuracy']:.0%} of them as labelled." if "accuracy" in best else ""
    lines.append(
        f"Scored on {np.count_nonzero(split.held_out):,} cells of {counted(len(split.subtypes.names), 'subtype')} and "
        f"{len(comparison.markers):,} markers, with zeros={comparison.zeros!r}.{typed}"
    )
    if comparison.ranking.can_rank and comparison.ranking.resampled == "cells":
        reason = "no `donor_key` was given" if split.donors is None else "a subtype has fewer than three scored donors"
        lines.append(f"The intervals allow for chance in samples and cells only, not in donors: {reason}.")
    elif comparison.ranking.can_rank:
        lines.append("The intervals allow for chance in samples and in donors.")
    return [*lines, describe_left_out(comparison.left_out)]


def _verdict(comparison: Comparison) -> list[str]:
    scores, best = comparison.ranking.scores, comparison.ranking.best
    margin = "and clearly better than" if comparison.ranking.is_clear else "but only within chance of"
    lines = [f"{best['model']} explains the cells best, {margin} the baselines."]
    rivals = scores[
        (scores["table"] == best["table"]) & (scores["method"] != BASELINE) & (scores["model"] != best["model"])
    ]
    lines.append(describe_rivals(rivals))
    if order := [name for name in dict.fromkeys(scores["hypothesis"][scores["method"] != BASELINE]) if name]:
        lines.append(f"The hypotheses, best first: {', '.join(order)}.")
    return lines


def _no_verdict(comparison: Comparison) -> list[str]:
    if comparison.split.types is None:
        return [
            "These data cannot rank the methods or hypotheses: none clearly beats the baselines, so none wins.",
            "The gene groups may not vary among these cells, or the cells may not resemble the bulks of their subtype.",
        ]
    advice = "`bd.tl.cross_validate` ranks the methods from the bulk's own genes, and needs no subtypes."
    if len(comparison.split.subtypes.names) == 1:
        need = "that takes two or more kinds of sample (`subtype_key`) among both the cells and the bulk"
        return [f"These data cannot rank the methods: {need}.", advice]
    return [
        "These data cannot rank the methods: none beats one composition for all samples.",
        "The subtypes may differ less than the methods err, or the cells may not be a fair sample of them.",
        advice,
    ]
