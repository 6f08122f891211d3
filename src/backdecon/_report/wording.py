"""The report's sentences and numbers."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from backdecon import tl
from backdecon._core.messages import counted, p_text
from backdecon._core.types import BASELINE

from .findings import ComparisonScores, Findings

MOST_NAMED = 4
SOURCES = {"cells": "single cells", "samples": "purified samples", "pool": "cells or samples of several studies"}
LIBRARIES = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas", "anndata": "anndata"}
FDR_PAPER = "Benjamini & Hochberg, Journal of the Royal Statistical Society B 57:289 (1995)"


def headline(findings: Findings) -> list[str]:
    """Give the answer in a few short paragraphs."""
    verdict = [] if findings.comparison is None else [_verdict(findings.comparison)]
    parts = [_abundance(findings), _trust(findings), _samples(findings), verdict, *_groups(findings)]
    return [" ".join(sentences) for sentences in parts if sentences]


def _abundance(findings: Findings) -> list[str]:
    known = findings.known
    commonest = in_words(f"{name} ({percent(mean)})" for name, mean in known["mean"].head(3).items())
    subject = f"The most abundant of the {len(known)} types are" if len(known) > 3 else "The samples hold"
    sentences = [f"{subject} {commonest}, as mean {findings.kind}."]
    if findings.unknown:
        share = percent(findings.types["mean"].iloc[-1])
        sentences.append(f"Another {share}, listed as “{findings.unknown}”, is from no type of the reference.")
    return sentences


def _trust(findings: Findings) -> list[str]:
    known, sentences = findings.known, []
    unreliable = [name for name in findings.unreliable if name != findings.unknown]
    if known["reliable"].all():
        sentences.append("Differences between samples are reliable for all types.")
    elif known["reliable"].any() and unreliable:
        sentences.append(
            f"Differences between samples are reliable for {known['reliable'].sum()} of the {len(known)} types, but "
            f"not for {in_words(unreliable, MOST_NAMED)}."
        )
    elif unreliable:
        sentences.append("Differences between samples are not reliable for any of the types.")
    if sums := findings.undivided:
        names = in_words((" + ".join(names) for names in sums), 2)
        sentences.append(f"Some types could not be told apart, and only their sum was measured: {names}.")
    return sentences


def _samples(findings: Findings) -> list[str]:
    sentences, left_out = [], findings.left_out
    if len(left_out):
        sentences.append(f"There are no fractions for {counted(len(left_out), 'sample')}: {in_words(left_out, 2)}.")
    if len(worst := findings.problems.index.drop(left_out)):
        sentences.append(
            f"The reference fits {counted(len(worst), 'sample')} much worse than the rest: {in_words(worst, 2)}."
        )
    return sentences


def _verdict(comparison: ComparisonScores) -> str:
    apart = "" if comparison.chose_result else ", which did not choose this result"
    return f"From a comparison of methods{apart}: {comparison.sentences[0]}"


def _groups(findings: Findings) -> list[list[str]]:
    quoted, changed, unchanged, too_small = [], [], [], []
    for table in findings.groups:
        column = f"“{table.attrs['design']['groupby']}”"
        if len(called := findings.called(table)) and findings.is_quoted(table):
            quoted.append([f"Between the groups of {column}, {_changes(called, table.attrs['design'])}"])
        elif len(called):
            changed.append(column)
        elif table["note"].str.contains("too few samples|not tested").all():
            too_small.append(column)
        else:
            unchanged.append(column)
    rest = {
        f"Types also differ by {in_words(changed, MOST_NAMED)}.": changed,
        f"No type differs clearly by {in_words(unchanged, MOST_NAMED, 'or')}.": unchanged,
        f"The groups of {in_words(too_small, MOST_NAMED)} are too small to test.": too_small,
    }
    return [*quoted, [sentence for sentence, columns in rest.items() if columns]]


def _changes(called: pd.DataFrame, design: Mapping[str, Any]) -> str:
    """Count the types that differ, and quote the clearest of them that is reliable."""
    called = called.fillna({"reliable": True})
    n, best = called["type"].nunique(), called.sort_values(["reliable", "p_value"], ascending=[False, True]).iloc[0]
    where = f" ({best['stratum']})" if design["within"] else ""
    return (
        f"{counted(n, 'type')} differ{'s' * (n == 1)} clearly{', above all' if n > 1 else ':'} "
        f"{best['type']}{'' if best['reliable'] else ', which is not reliable'}, with {percent(best['mean'])} in "
        f"{best['group']} and {percent(best['mean_reference'])} in {best['reference']}{where}."
    )


def inputs(findings: Findings) -> dict[str, str]:
    """Say what was read and matched, as far as the record of the call tells."""
    record, read = findings.record, findings.record.get("read", {})
    facts = {"Bulk": counted(len(findings.fractions), "sample")}
    genes = f"{findings.n_genes:,} were used by the method"
    if read:
        unit = "counts" if read["bulk_is_counts"] else "normalised values, such as TPM"
        facts["Bulk"] += f" and {read['bulk_genes']:,} genes, read as {unit}{' and TPM' * bool(read['bulk_has_tpm'])}"
    if "reference_kind" in read:
        facts["Reference"] = f"{len(read['n_cells'])} types and {read['reference_genes']:,} genes, from {_source(read)}"
        genes = f"{read['shared_genes']:,} are in both the bulk and the reference, and {genes}"
    if "malignant" in read:
        facts["Malignant"] = in_words(read["malignant"])
    facts["Genes"] = genes
    facts["Cell sizes"] = _sizes(record)
    defaults = {name: own.default for name, own in signature(getattr(tl, record["function"])).parameters.items()}
    given = {name: own for name, own in sorted(findings.arguments.items()) if repr(own) != repr(defaults.get(name))}
    if record["function"] == "calibrate":  # its record repeats the original's arguments
        given = {"key": given["calibrated_from"]} | {name: own for name, own in given.items() if name in defaults}
    options = ", ".join(f"{name}={_brief(value)}" for name, value in given.items()) or "the defaults"
    return facts | {"Settings": f"bd.tl.{record['function']}, with {options}"}


def methods_paragraph(findings: Findings) -> str:
    """Write what a paper's methods section needs."""
    record, read, paper = findings.record, findings.record.get("read", {}), _paper(findings.method)
    samples = counted(len(findings.fractions) - len(findings.left_out), "bulk sample")
    text = (
        f"We estimated the {findings.kind} for {len(findings.known)} types in {samples} with backdecon "
        f"{record['version']}, using the method “{findings.method}”{f' ({paper})' * bool(paper)} on "
        f"{findings.n_genes:,} genes. "
    )
    if "reference_kind" in read:
        text += f"The reference{_reference_name(findings)} was made from {_source(read)}. "
    if "malignant" in read:
        text += f"We declared {in_words(read['malignant'])} to be malignant. "
    if findings.unknown:
        text += "The share that no type explains was estimated beside the types. "
    if sums := findings.undivided:
        names = "; ".join(map(in_words, sums))
        text += f"Types that too few genes separate ({names}) were measured together, and divided as in the reference. "
    if n_left_out := len(findings.left_out):
        text += f"We left out {counted(n_left_out, 'further sample')} that failed the checks of quality and fit. "
    if findings.comparison and findings.comparison.chose_result:
        text += _choice(record, findings.comparison.scores)
    if record["function"] == "calibrate":
        text += "The fractions were calibrated to known compositions. "
    elif record["fraction"] == "cell" and record.get("size_source"):
        text += f"Fractions of RNA were converted to fractions of cells with cell sizes from {record['size_source']}. "
    if findings.groups:
        tests = in_words(dict.fromkeys(test_name(table) for table in findings.groups))
        text += f"Groups were compared by {tests}. P-values were adjusted by the method of Benjamini and Hochberg. "
    libraries = in_words(f"{name} {version(package)}" for name, package in LIBRARIES.items())
    return f"{text}This report was made with Python {platform.python_version()}, {libraries}."


def _reference_name(findings: Findings) -> str:
    """Name the reference if it was chosen among several."""
    if findings.comparison is None or "model" not in findings.record or not findings.arguments.get("references"):
        return ""
    return f", “{findings.comparison.scores.set_index('model').loc[findings.record['model'], 'reference']}”,"


def _choice(record: Mapping[str, Any], scores: pd.DataFrame) -> str:
    by = "genes held out from the fit" if "score" in scores else "the single cells"
    models = scores[scores["method"] != BASELINE].drop_duplicates("model")
    text = f"We compared {in_words(models['model'])} by how well their fractions explained {by}"
    if scores.attrs["can_rank"]:
        return f"{text}, and chose {record.get('model', record['method'])}. "
    return f"{text}, but these data could not rank them. "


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


def p_value(p: float) -> str:
    """Spell a p-value."""
    return p_text(p, "p", smallest=0.001)
