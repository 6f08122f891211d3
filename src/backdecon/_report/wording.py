"""The report's sentences and numbers."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from backdecon import tl
from backdecon._core.messages import counted

from .findings import Findings

MOST_NAMED = 4
SOURCES = {"cells": "single cells", "samples": "purified samples", "pool": "cells or samples of several studies"}
LIBRARIES = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas", "anndata": "anndata"}
FDR_PAPER = "Benjamini & Hochberg, Journal of the Royal Statistical Society B 57:289 (1995)"


def headline(findings: Findings) -> list[str]:
    """Give the answer in a few sentences."""
    types, n_samples = findings.types, len(findings.fractions)
    commonest = [f"{name} ({percent(mean)})" for name, mean in types["mean"].head(3).items()]
    lines = [f"The most abundant of the {len(types)} types are {in_words(commonest)}, as mean {findings.kind}."]

    if findings.unreliable:
        n_reliable = types["reliable"].sum()
        lines.append(
            f"Differences between samples are reliable for {n_reliable} of the {len(types)} types, but not for "
            f"{in_words(findings.unreliable, MOST_NAMED)}."
            if n_reliable
            else "Differences between samples are not reliable for any of the types."
        )
    elif types["reliable"].all():
        lines.append("Differences between samples are reliable for all types.")

    if n_flagged := len(findings.flagged):
        lines.append(
            f"The reference fits {n_flagged:,} of {counted(n_samples, 'sample')} badly: "
            f"{in_words(findings.flagged.index, MOST_NAMED)}."
        )
    elif findings.fit is not None:
        lines.append("No sample was flagged for fitting the reference badly.")
    if n_missing := findings.fractions.isna().any(axis=1).sum():
        lines.append(f"There is no estimate for {counted(n_missing, 'sample')}.")
    return lines + _group_sentences(findings)


def _group_sentences(findings: Findings) -> list[str]:
    lines, too_small, unchanged = [], [], []
    for table in findings.groups:
        column = f"“{table.attrs['design']['groupby']}”"
        if (table["p_adjusted"] < 0.05).any():
            lines.append(f"By {column}, {_changes(table, findings.unreliable)}")
        elif table["note"].str.contains("too few samples|not tested").all():
            too_small.append(column)
        else:
            unchanged.append(column)
    if unchanged:
        lines.append(f"No type differs clearly between the groups of {in_words(unchanged, last='or')}.")
    if too_small:
        lines.append(f"The groups of {in_words(too_small)} are too small to test.")
    return lines


def _changes(table: pd.DataFrame, unreliable: Sequence[str]) -> str:
    """Count the types that differ, and quote the clearest of them that is reliable."""
    design, called = table.attrs["design"], table[table["p_adjusted"] < 0.05].sort_values("p_value")
    names = called["type"].unique()
    best = next((row for row in called.itertuples() if row.type not in unreliable), next(called.itertuples()))
    return (
        f"{counted(len(names), 'type')} differ{'s' * (len(names) == 1)} at an adjusted p below 0.05. "
        f"{best.type}{', which is not reliable,' * (best.type in unreliable)} is {percent(best.mean)} in {best.group} "
        f"and {percent(best.mean_reference)} in {best.reference}{f' ({best.stratum})' * bool(design['within'])}."
    )


def inputs(findings: Findings) -> dict[str, str]:
    """Say what was read and matched, as far as the record of the call tells."""
    record, read = findings.record, findings.record.get("read", {})
    facts = {"Bulk": counted(len(findings.fractions), "sample")}
    genes = f"{findings.n_genes:,} were used by the method."
    if read:
        unit = "counts" if read["bulk_is_counts"] else "normalised values, such as TPM"
        facts["Bulk"] += f" and {read['bulk_genes']:,} genes, read as {unit}{' and TPM' * bool(read['bulk_has_tpm'])}"
    if "reference_kind" in read:
        facts["Reference"] = f"{len(read['n_cells'])} types and {read['reference_genes']:,} genes, from {_source(read)}"
        genes = f"{read['shared_genes']:,} are in both the bulk and the reference, and {genes}"
    facts["Genes"] = genes.removesuffix(".")
    facts["Cell sizes"] = _sizes(record)
    defaults = {name: own.default for name, own in signature(getattr(tl, record["function"])).parameters.items()}
    given = {name: own for name, own in sorted(findings.arguments.items()) if repr(own) != repr(defaults.get(name))}
    options = "".join(f", {name}={_brief(value)}" for name, value in given.items())
    return facts | {"Call": f"bd.tl.{record['function']}(mdata{options})"}


def methods_paragraph(findings: Findings) -> str:
    """Write what a paper's methods section needs."""
    record, read, paper = findings.record, findings.record.get("read", {}), _paper(findings.method)
    text = (
        f"We estimated the {findings.kind} for {len(findings.types)} types in "
        f"{counted(len(findings.fractions), 'bulk sample')} with backdecon {record['version']}, using the method "
        f"“{findings.method}”{f' ({paper})' * bool(paper)} on {findings.n_genes:,} genes. "
    )
    if "reference_kind" in read:
        text += f"The reference was made from {_source(read)}. "
    if findings.comparison and findings.comparison.key == findings.key:
        by = "genes held out from the fit" if record["function"] == "cross_validate" else "the single cells"
        text += f"The method was chosen in a comparison, by how well its fractions explained {by}. "
    if record["fraction"] == "cell" and record.get("size_source"):
        text += f"Fractions of RNA were converted to fractions of cells with cell sizes from {record['size_source']}. "
    if findings.groups:
        tests = in_words(dict.fromkeys(test_name(table) for table in findings.groups))
        text += f"Groups were compared by {tests}. P-values were adjusted by the method of Benjamini and Hochberg. "
    libraries = in_words(f"{name} {version(package)}" for name, package in LIBRARIES.items())
    return f"{text}This report was made with Python {platform.python_version()}, {libraries}."


def citations(findings: Findings) -> list[str]:
    """List the papers of the methods that were used or compared."""
    compared = [] if findings.comparison is None else list(findings.comparison.scores["method"])
    papers = [f"{name}: {paper}" for name in dict.fromkeys([findings.method, *compared]) if (paper := _paper(name))]
    return [f"backdecon {findings.record['version']}, by the backdecon developers", *papers] + [FDR_PAPER] * bool(
        findings.groups
    )


def test_name(table: pd.DataFrame) -> str:
    """Name the test behind a table of differences."""
    pair_key, covariates = table.attrs["design"]["pair_key"], table.attrs["covariates"]
    name = f"Wilcoxon's {'signed-rank' if pair_key else 'rank-sum'} test"
    if covariates:
        name = f"a linear model of the fractions' arcsine square roots that allows for {in_words(covariates)}"
    name += f", with samples paired by {pair_key}" * bool(pair_key)
    return name + ", on each type's ratios to the other types" * table.attrs["compositional"]


def _paper(method: str) -> str:
    paper = tl.methods()["paper"].get(method, "")
    return "" if paper == "This package" else paper


def _source(read: Mapping[str, Any]) -> str:
    if read["reference_kind"] not in SOURCES:
        return "a table of mean expression per type"
    donors = f", with up to {counted(max(read['n_donors']), 'donor')} per type" if "n_donors" in read else ""
    return f"{int(np.sum(read['n_cells'])):,} {SOURCES[read['reference_kind']]}{donors}"


def _sizes(record: Mapping[str, Any]) -> str:
    if record["fraction"] != "cell":
        return "Not used, so a type with much RNA per cell counts for more than its share of the cells"
    return f"From {record['size_source']}" if record.get("size_source") else "Allowed for"


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 120 and "\n" not in text else f"<{type(value).__name__}>"


def in_words(names: Iterable[object], most: int | None = None, last: str = "and") -> str:
    """Join names with commas and "and", counting those past the first few."""
    words = [str(name) for name in names]
    if most is not None and len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(fraction: float, sign: str = "%") -> str:
    """Spell a fraction, with one more digit where it is small."""
    return "–" if fraction != fraction else f"{100 * fraction:.{2 if 5e-5 <= fraction < 0.00995 else 1}f}{sign}"


def estimate(values: Sequence[float]) -> str:
    """Spell a fraction, and after it any bounds."""
    fraction, *bounds = (percent(value, "") for value in values)
    return f"{fraction} ({bounds[0]}–{bounds[1]})" if bounds and fraction != "–" else fraction


def number(value: float) -> str:
    """Spell a score of any size."""
    return "–" if np.isnan(value) else f"{value:,.{0 if abs(value) >= 100 else 3}f}"


def p_value(p: float) -> str:
    """Spell a p-value."""
    return "not tested" if np.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
