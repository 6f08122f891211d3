"""DeconRNASeq: least squares on the simplex, after each profile and each sample is turned into z-scores."""

from typing import cast

import numpy as np

from backdecon._core.types import Floats
from backdecon._solvers.nnls import simplex_qp
from backdecon._solvers.scaling import z_scores

from .contract import Fit, Method, Problem


def deconrnaseq(signature: Floats, bulk: Floats, *, scale: bool = True) -> Floats:
    """Return fractions, samples x types. A sample with nothing to fit gets zeros."""
    if scale:
        signature, bulk = z_scores(signature), z_scores(bulk)
    fractions = simplex_qp(signature.T @ signature, bulk.T @ signature)
    return np.where(bulk.T.any(axis=1, keepdims=True), fractions, 0)


def fit(problem: Problem, *, scale: bool = True) -> Fit:
    """Run DeconRNASeq; `scale=False` fits counts per million in place of z-scores."""
    return Fit(fractions=deconrnaseq(cast("Floats", problem.signature), problem.bulk, scale=scale))


METHOD = Method(
    name="deconrnaseq",
    fit=fit,
    needs="signature",
    fraction="neither",
    paper="Gong & Szustakowski, Bioinformatics 29:1083 (2013)",
    separable=True,
)
