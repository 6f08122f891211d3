"""Find the spellings by which two tables of genes agree best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.types import Ints

from .names import (
    FORMER,
    INDEX,
    LENGTH,
    Spelling,
    are_positions,
    are_sound,
    as_names,
    loosened,
    spellings,
    spellings_of,
    system,
)


@dataclass(frozen=True)
class Pairing:
    """The two sides, compared by one spelling each."""

    reference: Spelling
    bulk: Spelling
    reference_codes: Ints
    """Equal where genes are the same; -1 where the other side lacks the gene."""
    bulk_codes: Ints
    n_shared: int
    n_through_table: int = 0
    """How many of the shared genes only the user's table has paired."""

    @property
    def overlap(self) -> float:
        """The shared genes as a share of the side that has fewer, counting repeated ones once."""
        return self.n_shared / max(1, self.n_shared + min(map(_n_lost, (self.reference_codes, self.bulk_codes))))


_N_REMEMBERED = 4
_remembered: dict[tuple[object, ...], Pairing] = {}


def best_pairing(reference_var: pd.DataFrame, bulk_var: pd.DataFrame, settings: dict[str, Any]) -> Pairing:
    """Pair two tables of genes. Every call on a MuData asks this again, so the last answers are kept by content."""
    tables = [reference_var, bulk_var, *([settings["gene_table"]] if "gene_table" in settings else [])]
    key = (reference_var is bulk_var, bool(settings.get("ignore_case")), *map(_content, tables))
    pairing = _remembered.get(key)
    if pairing is None:
        pairing = _remembered[key] = _find_pairing(reference_var, bulk_var, settings)
        for oldest in list(_remembered)[:-_N_REMEMBERED]:
            _remembered.pop(oldest, None)
    return pairing


def _content(table: pd.DataFrame) -> tuple[object, ...]:
    columns = [np.asarray(column) for column in (table.index, *(column for _, column in table.items()))]
    return *table.columns, *(
        "\n".join(map(str, column.tolist())) if column.dtype == object else column.tobytes() for column in columns
    )


def _find_pairing(reference_var: pd.DataFrame, bulk_var: pd.DataFrame, settings: dict[str, Any]) -> Pairing:
    """Compare the sides by each of their spellings, and keep the pair that shares the most genes."""
    for side, var in {"reference": reference_var, "bulk": bulk_var}.items():
        if len(var) == 0:
            raise ValueError(f"The {side} holds no genes.")
    ignore_case = bool(settings.get("ignore_case", False))
    if (same := _pair_same_names(reference_var.index, bulk_var.index)) is not None:
        return same
    references, bulks = spellings(reference_var), spellings(bulk_var)
    plain = _pair(next(references), next(bulks), ignore_case)
    if reference_var is bulk_var or (plain.overlap == 1 and not _by_numbers(plain)):
        return plain

    sides = [[plain.reference, *references], [plain.bulk, *bulks]]
    pairings = [plain, *(_pair(ours, theirs, ignore_case) for ours, theirs in list(product(*sides))[1:])]
    direct = max(pairings, key=_merit)
    if "gene_table" not in settings or (direct.overlap == 1 and not _by_numbers(direct)):
        return direct
    linked = _pair_through(settings["gene_table"], sides, ignore_case)
    # The few names that two species share may be different genes, so there the table has the first word.
    if linked.n_shared > 2 * _merit(direct):
        return replace(_extended(linked, direct), n_through_table=linked.n_shared)
    both = _extended(direct, linked)
    return replace(both, n_through_table=both.n_shared - direct.n_shared)


def _merit(pairing: Pairing) -> float:
    # Numbers can agree by chance, being row numbers on one side, so names win unless they share far fewer.
    return pairing.n_shared * (0.5 if _by_numbers(pairing) else 1)


def _pair_same_names(reference: pd.Index, bulk: pd.Index) -> Pairing | None:
    """Settle the common case from the indexes' own hash tables: the same sound names, in any order."""
    if len(reference) != len(bulk) or not (reference.is_unique and bulk.is_unique):
        return None
    positions, names = reference.get_indexer(bulk), as_names(reference)
    if positions.min() < 0 or not are_sound(names):
        return None
    ours, theirs = Spelling(INDEX, names), Spelling(INDEX, names[positions])
    return Pairing(ours, theirs, np.arange(len(names)), positions, len(names))


def _pair(reference: Spelling, bulk: Spelling, ignore_case: bool) -> Pairing:
    n = len(reference.keys)
    keys = np.concatenate([reference.keys, bulk.keys])
    codes = pd.factorize(keys)[0]
    # A gene's code is its place among the reference's distinct keys, which come first.
    n_codes = codes[:n].max(initial=0) + 1
    ours, theirs = np.split(np.where((keys != "") & (codes < n_codes), codes, -1), [n])
    if are_positions(reference.keys) != are_positions(bulk.keys):
        ours, theirs = np.full_like(ours, -1), np.full_like(theirs, -1)
    in_bulk = np.bincount(theirs + 1, minlength=n_codes + 1) > 0
    ours_left, theirs_left = np.flatnonzero(~in_bulk[ours + 1] & (ours >= 0)), np.flatnonzero(theirs < 0)
    if len(ours_left) and len(theirs_left):
        for own, other in _loose_pairs(reference.keys[ours_left], bulk.keys[theirs_left], ignore_case):
            theirs[theirs_left[other]] = ours[ours_left[own]]
        in_bulk[theirs + 1] = True
    in_bulk[0] = False
    return Pairing(reference, bulk, np.where(in_bulk[ours + 1], ours, -1), theirs, int(in_bulk.sum()))


def _loose_pairs(ours: np.ndarray, theirs: np.ndarray, ignore_case: bool) -> Iterator[tuple[int, int]]:
    """Yield the positions of keys that agree once loosened, unless two genes of one side then look alike."""
    loose = [loosened(keys, ignore_case=ignore_case) for keys in (ours, theirs)]
    found: dict[str, tuple[list[int], list[int]]] = {
        key: ([], []) for key in set(loose[0]).intersection(loose[1]) if key
    }
    for side, keys in enumerate(loose if found else ()):
        for position in (position for position, key in enumerate(keys) if key in found):
            found[keys[position]][side].append(position)
    for own, other in found.values():
        if len({ours[i] for i in own}) == len({theirs[i] for i in other}) == 1:
            yield from ((own[0], i) for i in other)


def _pair_through(table: pd.DataFrame, sides: list[list[Spelling]], ignore_case: bool) -> Pairing:
    """Pair the genes that stand in one row of the user's table, in whichever columns."""
    columns = [next(spellings_of(table[name], "gene_table")).keys for name in table if name not in {FORMER, LENGTH}]
    rows = [np.arange(len(table))] * len(columns)
    n_current = sum(np.count_nonzero(column != "") for column in columns)
    if FORMER in table:
        lists = as_names(table[FORMER]).tolist()
        columns.append(np.array("\t".join(lists).split("\t"), object))
        rows.append(np.repeat(rows[0], [symbols.count("\t") + 1 for symbols in lists]))
    keys = np.concatenate(columns)
    names, row = Spelling("gene_table", keys[keys != ""]), np.concatenate(rows)[keys != ""]
    ours, theirs = (max((_pair(names, own, ignore_case) for own in side), key=_merit) for side in sides)
    ends = []
    for fit in (ours, theirs):
        found = np.flatnonzero(fit.reference_codes >= 0)
        # A former symbol counts only where the side lacks the gene's present one.
        found = found[(found < n_current) | ~np.isin(row[found], row[found[found < n_current]])]
        ends.append(pd.DataFrame({"row": row[found], "gene": fit.reference_codes[found]}))
    links = ends[0].merge(ends[1], on="row")[["gene_x", "gene_y"]].drop_duplicates()
    # The ids of one symbol are summed, and so are the transcripts of one gene. Any other choice is not guessed.
    detail = [_detail(fit.bulk.keys) for fit in (ours, theirs)]
    is_unsure = links.duplicated("gene_x", keep=False) & (detail[0] >= detail[1])
    is_unsure |= links.duplicated("gene_y", keep=False) & (detail[0] <= detail[1])
    links = links[~is_unsure].to_numpy()
    codes, shared = pd.factorize(links[:, int(detail[0] > detail[1])])
    by_gene = np.full((2, len(row) + 1), -1)  # the extra item maps -1 to itself
    by_gene[0, links[:, 0]] = by_gene[1, links[:, 1]] = codes
    return Pairing(ours.bulk, theirs.bulk, by_gene[0, ours.bulk_codes], by_gene[1, theirs.bulk_codes], len(shared))


def _detail(keys: np.ndarray) -> int:
    """Rank a kind of name: a symbol can have several ids, and an id several transcripts or probes."""
    kind = system(keys)
    return 0 if kind == "symbols" else 2 if "transcript" in kind or "probes" in kind else 1


def _extended(first: Pairing, second: Pairing) -> Pairing:
    """Add the second pairing's genes where the first has left them alone on both sides."""
    sides = [(first.reference_codes, second.reference_codes), (first.bulk_codes, second.bulk_codes)]
    free = [other[(own < 0) & (other >= 0)] for own, other in sides]
    new = np.intersect1d(free[0], free[1])
    start = first.reference_codes.max() + 1
    codes = np.concatenate([np.where((own < 0) & np.isin(other, new), start + other, own) for own, other in sides])
    codes[codes >= 0] = pd.factorize(codes[codes >= 0])[0]
    ours, theirs = np.split(codes, [len(first.reference_codes)])
    return Pairing(first.reference, first.bulk, ours, theirs, first.n_shared + len(new))


def _by_numbers(pairing: Pairing) -> bool:
    return all(key.isdigit() for key in pairing.reference.keys[pairing.reference_codes >= 0][:20])


def _n_lost(codes: Ints) -> int:
    return int(np.count_nonzero(codes < 0))
