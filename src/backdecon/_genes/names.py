"""The ways in which a table of genes spells them.

Names are handled as one string, a line each: one pass of a pattern over it is far quicker than a call per name.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

_ENSEMBL = r"ENS[A-Z]*\d{11}"
_VERSIONED = rf"({_ENSEMBL})(?:[._]\d+)*(?:_PAR_Y)?"
_MONTH = "(?:Jan|Feb|Mar|Mrz|Mär|Apr|May|Jun|Jul|Aug|Sept?|Oct|Okt|Nov|Dec|Dez)"
# Months stay in title case where they come first, since `sep-1` and `OCT-4` can be genes.
_DATE = re.compile(
    rf"\n(?=.[-./ \da-z])(?:X?\d\d?[-./ ](?i:{_MONTH})(?:[-./ ]\d+)?|\d{{1,4}}[-./]\d\d?[-./]\d{{1,4}}(?: 00:00:00)?"
    rf"|{_MONTH}-\d\d)(?=\n)"
)
_PLACEHOLDER = re.compile(r"\n(?:NA|na|nan|None|-+|\?)(?=\n)")
_COMPOUNDS = [
    rf"\n(?P<id>{_VERSIONED})[-._|:; ]+(?!PAR_Y\n|\d+(?:_PAR_Y)?\n)\(?(?P<symbol>[^\n|()]+)[^\n]*",
    rf"\n(?P<symbol>[^\n|]+?)[-._|:; ]+\(?(?P<id>{_VERSIONED})\)?(?=\n)",
    r"\n(?P<symbol>[^\n| ]+)(?:\|| \()(?P<id>\d+)\)?(?=\n)",
    r"\n(?P<id>[^\n|]+)\|(?P<symbol>[^\n|]+)(?=\n)",
]
_JOINTS = [
    re.compile(r"ENS(?<!\nENS)[A-Z]*\d{11}"),
    re.compile(r"\.(?<=\d{11}\.)(?:\d+[-.])?[A-Z]"),
    re.compile(r"-(?<=\d{11}-)"),
    *(re.compile(rf"{mark}(?<=\d{mark})(?!PAR_Y)") for mark in "_:; "),
]
"""Where an id meets a symbol. Each pattern starts with plain text, which is found fastest."""
_NAME_COLUMN = re.compile(
    r"gene|symbol|name|ensembl|entrez|ncbi|feature|accession|identifier|index|(\b|_)ids?(\b|_)", re.IGNORECASE
)
_CLASS_COLUMN = re.compile(r"type|group|class|chr|genome", re.IGNORECASE)
_NUMBER_COLUMN = re.compile(r"entrez|ncbi|^gene.?ids?$", re.IGNORECASE)
_PUNCTUATION = str.maketrans("-_/@ ", ".....")

_PREFIX = re.compile(r"\n([A-Za-z][A-Za-z\d.]*[-_:]+)[A-Za-z\d]")

INDEX = "var_names"
FORMER = "former_symbols"
"""The column of a gene table that lists a gene's previous symbols and aliases, with tabs between them."""
LENGTH = "length"


class Spelling(NamedTuple):
    """One kind of name for each gene of a table."""

    source: str
    """Where the names come from, in words."""
    keys: np.ndarray
    """The names in the form in which they are compared; empty where a gene has none."""


def as_names(column: pd.Index | pd.Series) -> np.ndarray:
    """Return names as text. Entrez ids turn into floats beside a missing value."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return np.array(
            [f"{number:.0f}" if number > 0 else "" for number in column.to_numpy(float, na_value=0)], object
        )
    names = column.to_numpy(object)
    if pd.api.types.infer_dtype(names, skipna=False) == "string":
        return names
    return np.array(["" if pd.isna(name) else str(name) for name in names], object)


def spellings(var: pd.DataFrame) -> Iterator[Spelling]:
    """Yield the index, then each column that names genes. A compound name gives both of its parts."""
    yield from spellings_of(var.index, INDEX)
    for name, column in var.items():
        is_text = not pd.api.types.is_numeric_dtype(column.dtype)
        names_genes = (_NAME_COLUMN if is_text else _NUMBER_COLUMN).search(str(name))
        # Columns such as `gene_type` repeat a few words, which a small panel is too short to show.
        if names_genes and not _CLASS_COLUMN.search(str(name)) and is_diverse(as_names(column)):
            yield from spellings_of(column, f"var[{name!r}]")


def spellings_of(names: pd.Index | pd.Series, source: str) -> Iterator[Spelling]:
    """Yield the names without Ensembl versions, and without the symbols that became dates."""
    given = as_names(names)
    text = _joined(given)
    clean = _DATE.sub("\n", _PLACEHOLDER.sub("\n", text) if source != INDEX else text)
    if " " in clean or "'" in clean:  # an apostrophe keeps Excel from making dates
        clean = re.sub(r"[ ']+\n[ ']*|\n[ ']+", "\n", clean)
    # The patterns for compound names are slow, and most tables show at a glance that they have none.
    has_compounds = "|" in clean or " (" in clean or any(pattern.search(clean) for pattern in _JOINTS)
    parts = {source: clean}
    if has_compounds:
        for part in ("id", "symbol"):
            reduced = clean
            for pattern in _COMPOUNDS:
                reduced = re.sub(pattern, rf"\n\g<{part}>", reduced)
            if reduced != clean:
                parts[f"the {part}s in {source}"] = reduced
    if clean.count("_") > 0.8 * len(given) and is_diverse(_lines(stems := re.sub(r"_+[^\n_]+(?=\n)", "", clean))):
        parts[f"{source} without their endings"] = stems  # such as `__chr1`
    for label, part in parts.items():
        bare = _without_versions(part)
        yield Spelling(label, given if bare == text else _lines(bare))
    for prefix in _prefixes(given):
        # In a reference of two genomes, the other's genes have no name: `C3` is a symbol in both.
        names = np.array([name[len(prefix) :] if name.startswith(prefix) else "" for name in given.tolist()], object)
        yield Spelling(f"{source} without {prefix!r}", _lines(_without_versions(_joined(names))))


def _prefixes(names: np.ndarray) -> Iterator[str]:
    """Yield what a large share of the names begin with, such as the `GRCh38_` of Cell Ranger."""
    some = names[:: 1 + len(names) // 200]
    for start, n in Counter(_PREFIX.findall(_joined(some))).items():
        if n >= max(3, 0.2 * len(some)):
            fitting = [name for name in some if name.startswith(start)]
            heads = [fitting[0][: end.end()] for end in re.finditer("[-_:]", fitting[0])]
            prefix = max((head for head in heads if all(name.startswith(head) for name in fitting)), key=len)
            # What is left of `gene_1` would match any list of numbers.
            if not all(name[len(prefix) :].isdigit() for name in fitting):
                yield prefix


def loosened(keys: np.ndarray, *, ignore_case: bool) -> list[str]:
    """Undo what R and Seurat do to names: `NKX3-1` and `NKX3.1`, or `7SK` and `X7SK`, become one."""
    text = re.sub(r"\nX(?=\d)", "\n", _joined(keys)).translate(_PUNCTUATION)
    return (text.upper() if ignore_case else text)[1:-1].split("\n")


def dates(names: pd.Index) -> list[str]:
    """Find the symbols that a spreadsheet turned into dates, or into the serial numbers of dates."""
    given = as_names(names)
    text = _joined(given)
    serials = re.findall(r"\n((?:3[6-9]|4\d)\d{3})(?=\n)", text)
    return [date.strip() for date in _DATE.findall(text)] + (serials if serials and system(given) == "symbols" else [])


def system(keys: np.ndarray) -> str:
    """Name the kind of identifier that most of the genes have."""
    named = keys[keys != ""][:: 1 + len(keys) // 500]
    text = _joined(named)
    kinds = {
        "human Ensembl ids": r"\nENSG\d",
        "mouse Ensembl ids": r"\nENSMUSG\d",
        "Ensembl transcript ids": r"\nENS[A-Z]*T\d{11}",
        "Ensembl ids": rf"\n{_ENSEMBL}",
        "microarray probes": r"\n(?:[^\n]*_[as]t(?=\n)|ILMN_\d|A_\d\d_P\d)",
        "RefSeq transcript ids": r"\n[NX][MR]_\d",
        "Entrez ids or other numbers": r"\n\d+(?=\n)",
    }
    return next((kind for kind, pattern in kinds.items() if 2 * len(re.findall(pattern, text)) > len(named)), "symbols")


def are_sound(names: np.ndarray) -> bool:
    """Whether names are neither blank, dates nor numbers, so that two equal ones are surely one gene."""
    text = _joined(names)
    return not (names[0].isdigit() or "\n\n" in text or _DATE.search(text))


def are_positions(keys: np.ndarray) -> bool:
    """Whether these are the names that AnnData gives when there are none."""
    return len(keys) > 0 and keys[0] == "0" and keys[-1] == str(len(keys) - 1)


def _without_versions(text: str) -> str:
    # Only what is shaped like an Ensembl id has a version: `RP11-34P13.3` is a symbol.
    if "." not in text and "_" not in text:
        return text
    if ".0\n" in text:
        text = re.sub(r"(\n\d+)\.0(?=\n)", r"\1", text)  # Entrez ids that were saved as floats
    return "".join(re.split(rf"(\n{_ENSEMBL})(?:(?:[._]\d+)+(?:_PAR_Y)?|_PAR_Y)(?=\n)", text))


def is_diverse(names: np.ndarray) -> bool:
    """Whether a column tells genes apart, and does not sort them into a few classes."""
    if len(set(names[:500].tolist())) > 101:
        return True
    present = names[names != ""]
    return len(pd.unique(present)) > min(len(present) / 4, 100)


def _joined(names: np.ndarray) -> str:
    text = "\n".join(names.tolist())
    if len(names) and text.count("\n") >= len(names):
        text = "\n".join(name.replace("\n", " ") for name in names)
    return f"\n{text}\n"


def _lines(text: str) -> np.ndarray:
    return np.array(text[1:-1].split("\n"), dtype=object)
