"""Any stored result or comparison in plain words."""

import numpy as np
from mudata import MuData

from backdecon._backward.comparison import Comparison
from backdecon._backward.verdict import describe
from backdecon._core.fractions import FRACTION_NAMES
from backdecon._core.messages import counted, listed
from backdecon._matrix.sizes import GUESSED
from backdecon._store.reading import StoredResult, find_result, stored_results
from backdecon._store.results import FLAGS, OWN_COPY, UNKNOWN
from backdecon._store.slots import ledger
from backdecon._validation.ranking import CrossValidation
from backdecon._validation.reliability import RELIABLE, stored_reliability, unreliable_types

from .comparisons import comparison_keys, read_comparison

MOST_ABUNDANT = 4


def summary_text(mdata: MuData, key: str | None, bulk_mod: str) -> str:
    """Describe what is stored under a key; without one, what the latest call stored."""
    comparisons = comparison_keys(mdata) if isinstance(mdata, MuData) else []
    # A comparison can be described from the MuData alone, whatever its bulk is called.
    results = {} if comparisons and bulk_mod not in mdata.mod else stored_results(mdata, bulk_mod)
    # `tl.score` makes a comparison the latest and stores no result. Older files have only the order of the results.
    runs = {name: record["run"] for name, record in ledger(mdata).get("records", {}).items()}
    latest = {own: max(runs.get(own, 0), runs[OWN_COPY + own]) if OWN_COPY + own in runs else 0 for own in results}
    latest |= {own: runs[own] for own in comparisons if own not in results}
    keys = sorted(latest, key=latest.__getitem__)
    key = keys[-1] if key is None and keys else key

    if key in comparisons:
        lines = comparison_sentences(comparison := read_comparison(mdata, key))
        if key in results and "method" in results[key].record and comparison.record["function"] != "score":
            lines += _cautions(find_result(mdata, key, bulk_mod))
    else:
        stored = find_result(mdata, key, bulk_mod)
        lines = _findings(stored) + _cautions(stored)
        if not comparisons and stored.record["function"] == "deconvolve":
            lines.append(
                "To learn whether another method or reference suits this bulk better, run `bd.tl.cross_validate`."
            )
    others = [own for own in keys if own != key]
    lines.append(f"This describes the result {key!r}." + (f" For {listed(others, 10)}, pass `key=`." if others else ""))
    return "\n".join(filter(None, lines))


def comparison_sentences(comparison: Comparison | CrossValidation) -> list[str]:
    """Say what a comparison of either kind found. The first sentence is the verdict."""
    return describe(comparison) if isinstance(comparison, Comparison) else comparison.describe()


def _findings(stored: StoredResult) -> list[str]:
    record, means = stored.record, stored.table().mean()
    largest = ", ".join(
        f"{name} ({share:.0%})" for name, share in means[stored.known_types].nlargest(MOST_ABUNDANT).items()
    )
    source = stored.arguments.get("calibrated_from")
    lines = [
        f"{record['method']} estimated {FRACTION_NAMES[record['fraction']]} for {len(stored.known_types)} types in "
        + counted(int(np.count_nonzero(stored.flags() == 0)), "sample")
        + (f", and they were calibrated from {source!r}." if source else "."),
        f"The most abundant on average: {largest}.",
    ]
    if stored.known_types != stored.types:
        lines.append(f"On average {means[UNKNOWN]:.0%} of a sample is unknown: no type of the reference explains it.")
    elif record.get("from_modality") and stored.malignant is None:
        lines.append("These types are taken to make up the whole sample. If it may hold others, pass `unknown=True`.")
    return lines


def _cautions(stored: StoredResult) -> list[str]:
    """Say which samples and which types not to build on."""
    flags, lines = stored.flags(), []
    if stored.record["fraction"] != "cell":
        lines.append("These are not shares of the cells: a type with much RNA per cell counts for more.")
    elif (source := stored.record.get("size_source", "")).startswith(GUESSED):
        lines.append(f"The cell sizes are {source}, so a type may be too high or too low in all samples alike.")
    reasons = np.unique(flags[flags > 0])
    lines += [f"No result for {listed(stored.bulk.obs_names[flags == flag])}: {FLAGS[flag]}." for flag in reasons]
    if sums := [" + ".join(names) for names in stored.undivided()]:
        lines.append(f"Of some types only the sum was measured: {listed(sums)}. See `bd.get.tree`.")

    verdicts, types = stored_reliability(stored), stored.types
    if np.isnan(verdicts["support"]).all():
        return [*lines, f"Reliability was {verdicts['reason'][0]}."]
    n_types = len(stored.known_types)
    n_reliable = np.count_nonzero(verdicts["support"][:n_types] >= RELIABLE)
    count = f"all {n_types}" if n_reliable == n_types else f"{n_reliable} of the {n_types}"
    lines.append(f"The marker genes bear out the differences between samples for {count} types.")
    lines.append(unreliable_types(verdicts, types))
    if any(reason.startswith("too like") for reason in verdicts["reason"]):
        lines.append("Types that are too alike are often reliable together: join them with `bd.pp.merge_types`.")
    return lines
