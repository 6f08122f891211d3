"""Results that were made elsewhere, as candidates of a comparison."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from backdecon._core.fractions import Fraction, convert
from backdecon._core.messages import listed
from backdecon._core.types import EXTERNAL, Bools, Floats, Ints
from backdecon._inputs.gene_groups import find_genes
from backdecon._inputs.inputs import Inputs
from backdecon._store.results import Result
from backdecon._tables.checks import aligned_fractions, checked_signature
from backdecon._tables.labels import as_text

from .binned import BinnedCells
from .comparison import Candidate, ExpressionModel


def external_candidates(
    inputs: Inputs,
    binned: BinnedCells,
    expressions: list[ExpressionModel],
    cell_size: Floats | None,
    is_left_out: Bools | bool = False,
    *,
    tables: Mapping[str, pd.DataFrame],
    fraction: Fraction | None,
    signature: pd.DataFrame | None,
    hypothesis: str | None,
) -> list[Candidate]:
    """Check each table of fractions, and pair it with the comparison's expression model or with its own signature.

    A table needs no fractions for failed libraries, nor for the samples that the comparison left out.
    """
    expression, genes = _expression(expressions, hypothesis, has_signature=signature is not None), binned.markers.genes
    if signature is not None:
        signature = _on_markers(inputs, genes, checked_signature(signature).rename(columns=as_text))
        if expression is not None and set(signature.columns) != set(expression.types):
            expression = None
    types = expression.types if expression is not None else list(signature.columns)  # type: ignore[union-attr]
    samples, candidates = inputs.bulk.obs_names, []
    optional = samples[inputs.has_failed | is_left_out]
    for model, table in tables.items():
        fractions = aligned_fractions(table, samples, types, f"The result {model!r}", optional=optional).to_numpy()
        if table.attrs.get("calibrated_on") == "cells":
            raise ValueError(f"The result {model!r} was calibrated on these cells, so they cannot judge it.")
        kind = fraction or table.attrs.get("fraction", "cell")
        if kind == "rna" and expression is not None and cell_size is not None:
            fractions, kind = convert(fractions, "rna", "cell", cell_size), "cell"
        result = Result(
            method=EXTERNAL,
            types=types,
            fractions=fractions,
            fraction=kind,
            genes=genes,
            signature=np.empty(0) if signature is None else signature[types].to_numpy(float),
            own_signature=signature is not None,
        )
        candidates.append(binned.candidate(model, result, expression))
    return candidates


def _expression(
    expressions: list[ExpressionModel], hypothesis: str | None, *, has_signature: bool
) -> ExpressionModel | None:
    named = {own.hypothesis: own for own in expressions}
    if (hypothesis or "") in named:
        return named[hypothesis or ""]
    if hypothesis is None and has_signature:
        return None
    raise ValueError(
        f"Pass the results' own `signature`, or as `hypothesis` one of the comparison's: "
        f"{listed([name for name in named if name], 10)}. Found hypothesis={hypothesis!r}."
    )


def _on_markers(inputs: Inputs, genes: Ints, signature: pd.DataFrame) -> pd.DataFrame:
    summed = signature.groupby(find_genes(inputs, signature.index.astype(str))).sum()
    if (missing := ~np.isin(genes, summed.index)).any():
        raise ValueError(
            f"The signature lacks the comparison's markers {listed(inputs.genes[genes[missing]])}. "
            "Leave `signature` out, or compare with `markers=` that it covers."
        )
    return summed.loc[genes]
