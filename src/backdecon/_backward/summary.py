"""Any stored result or comparison in plain words."""

from mudata import MuData

from backdecon._core.fractions import FRACTION_NAMES
from backdecon._core.messages import listed
from backdecon._store.reading import StoredResult, find_result, result_keys
from backdecon._store.results import OWN_COPY
from backdecon._store.slots import ledger
from backdecon._validation.reliability import RELIABLE, stored_reliability, unreliable_types

from .comparison import Comparison
from .models import read_ranking
from .storage import comparison_keys
from .verdict import describe

MOST_ABUNDANT = 4


def summary_text(mdata: MuData, key: str | None, bulk_mod: str) -> str:
    """Describe what is stored under a key; without one, what the latest call stored."""
    comparisons = comparison_keys(mdata) if isinstance(mdata, MuData) else []
    # A comparison can be described from the MuData alone, whatever its bulk is called.
    results = [] if comparisons and bulk_mod not in mdata.mod else result_keys(mdata, bulk_mod)
    runs = {name: record["run"] for name, record in ledger(mdata).get("records", {}).items()}
    keys = sorted(
        dict.fromkeys(results + comparisons), key=lambda own: max(runs.get(own, 0), runs.get(OWN_COPY + own, 0))
    )
    key = keys[-1] if key is None and keys else key

    if key in comparisons:
        _, comparison = read_ranking(mdata, key)
        lines = [describe(comparison) if isinstance(comparison, Comparison) else comparison.describe()]
        lines += _trust(find_result(mdata, key, bulk_mod)) if key in results else []
    else:
        stored = find_result(mdata, key, bulk_mod)
        lines = _findings(stored) + _trust(stored)
        if not comparisons and stored.record["function"] == "deconvolve":
            lines.append(
                "To learn whether another method or reference suits this bulk better, run `bd.tl.cross_validate`."
            )
    others = [own for own in keys if own != key]
    lines.append(f"This describes the result {key!r}." + (f" For {listed(others, 10)}, pass `key=`." if others else ""))
    return "\n".join(filter(None, lines))


def _findings(stored: StoredResult) -> list[str]:
    record, table = stored.record, stored.table()
    largest = ", ".join(f"{name} ({share:.0%})" for name, share in table.mean().nlargest(MOST_ABUNDANT).items())
    source = stored.arguments.get("calibrated_from")
    lines = [
        f"{record['method']} estimated {FRACTION_NAMES[record['fraction']]} for {table.shape[1]} types in "
        f"{len(table):,} sample(s)" + (f", and they were calibrated from {source!r}." if source else "."),
        f"The most abundant on average: {largest}.",
    ]
    if record["fraction"] != "cell":
        lines.append("These are not shares of the cells: a type with much RNA per cell counts for more.")
    if len(failed := table.index[table.isna().any(axis=1)]):
        lines.append(f"The samples {listed(failed)} have no result.")
    return lines


def _trust(stored: StoredResult) -> list[str]:
    verdicts, types = stored_reliability(stored), stored.types
    if str(verdicts["reason"][0]).startswith("not judged"):
        return [f"The types' reliability was {verdicts['reason'][0]}."]
    n_reliable = int((verdicts["support"] >= RELIABLE).sum())
    count = f"all {len(types)}" if n_reliable == len(types) else f"{n_reliable} of the {len(types)}"
    lines = [f"The marker genes bear out the differences between samples for {count} types."]
    lines.append(unreliable_types(verdicts, types))
    if any(reason.startswith("too like") for reason in verdicts["reason"]):
        lines.append("Types that are too alike are often reliable together: join them with `bd.pp.merge_types`.")
    return lines
