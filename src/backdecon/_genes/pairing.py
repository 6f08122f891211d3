"""Find the spellings by which two tables of genes agree best."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.types import Ints

from .names import INDEX, Spelling, are_positions, are_sound, as_names, loosened, spellings, spellings_of


@dataclass(frozen=True)
class Pairing:
    """The two sides, compared by one spelling each."""

    reference: Spelling
    bulk: Spelling
    reference_codes: Ints
    """Equal where genes are the same; -1 where the other side lacks the gene."""
    bulk_codes: Ints
    n_shared: int

    @property
    def overlap(self) -> float:
        """The shared genes as a share of the side that has fewer, counting repeated ones once."""
        return self.n_shared / max(1, self.n_shared + min(map(_n_lost, (self.reference_codes, self.bulk_codes))))


def best_pairing(reference_var: pd.DataFrame, bulk_var: pd.DataFrame, settings: dict[str, Any]) -> Pairing:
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
    if "gene_table" in settings:
        sides = [[*side, *_translations(side, settings["gene_table"], ignore_case)] for side in sides]
    pairings = [plain, *(_pair(ours, theirs, ignore_case) for ours, theirs in list(product(*sides))[1:])]
    # Numbers can agree by chance, being row numbers on one side, so names win unless they share far fewer.
    return max(pairings, key=lambda pairing: pairing.n_shared * (0.5 if _by_numbers(pairing) else 1))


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
    n_codes = codes[:n].max() + 1
    ours, theirs = np.split(np.where((keys != "") & (codes < n_codes), codes, -1), [n])
    if are_positions(reference.keys) != are_positions(bulk.keys):
        ours, theirs = np.full_like(ours, -1), np.full_like(theirs, -1)
    in_bulk = np.bincount(theirs + 1, minlength=n_codes + 1) > 0
    ours_left, theirs_left = np.flatnonzero(~in_bulk[ours + 1] & (ours >= 0)), np.flatnonzero(theirs < 0)
    if len(ours_left) and len(theirs_left):
        wanted = _sure_loose_keys(reference.keys[ours_left], ignore_case)
        found = dict(zip(wanted.tolist(), ours[ours_left].tolist(), strict=True)) | {"": -1}
        theirs[theirs_left] = [found.get(key, -1) for key in _sure_loose_keys(bulk.keys[theirs_left], ignore_case)]
        in_bulk[theirs + 1] = True
    in_bulk[0] = False
    return Pairing(reference, bulk, np.where(in_bulk[ours + 1], ours, -1), theirs, int(in_bulk.sum()))


def _sure_loose_keys(keys: np.ndarray, ignore_case: bool) -> np.ndarray:
    """Loosen the keys, but for those that would then fail to tell two genes apart."""
    codes, distinct = pd.factorize(keys)
    loose = loosened(distinct, ignore_case=ignore_case)
    return np.where(pd.Index(loose, dtype=object).duplicated(keep=False), "", loose)[codes]


def _translations(side: list[Spelling], table: pd.DataFrame, ignore_case: bool) -> Iterator[Spelling]:
    """Find the column of the user's table that fits a side, and spell its genes by each of the others."""
    columns = [next(spellings_of(table[name], f"gene_table[{name!r}]")) for name in table]
    fit = max((_pair(column, own, ignore_case) for column in columns for own in side), key=lambda fit: fit.n_shared)
    for column in columns:
        if column is not fit.reference:
            known = (fit.reference_codes >= 0) & (column.keys != "")
            pairs = pd.DataFrame({"code": fit.reference_codes[known], "key": column.keys[known]}).drop_duplicates()
            # A gene with several translations has none.
            sure = pairs.drop_duplicates("code", keep=False).set_index("code")["key"]
            keys = sure.reindex(fit.bulk_codes, fill_value="").to_numpy(object)
            yield Spelling(f"{fit.bulk.source} as {column.source}", keys)


def _by_numbers(pairing: Pairing) -> bool:
    return all(key.isdigit() for key in pairing.reference.keys[pairing.reference_codes >= 0][:20])


def _n_lost(codes: Ints) -> int:
    return int(np.count_nonzero(codes < 0))
