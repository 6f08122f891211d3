"""Expression as bMIND and BayesPrism estimate it, each with its own fractions unless it is given others."""

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats, Ints, Labels
from backdecon._inputs.gene_groups import find_markers, given_groups
from backdecon._inputs.inputs import Inputs
from backdecon._methods import METHODS
from backdecon._methods.choice import require
from backdecon._methods.run import make_problem, run_method
from backdecon._reference.reference import Reference
from backdecon._reference.sums import pool_cells
from backdecon._tables.labels import read_labels

from .bayesprism import bayesprism_expression
from .bmind import bmind_expression
from .imputation import Imputed


def published_expression(
    name: str,
    inputs: Inputs,
    reference: Reference,
    fractions: Floats | None,
    genes: Ints,
    prior: str,
    donor_key: str | None,
) -> tuple[Imputed, Floats]:
    """Return the expression of the genes at these positions, and the RNA fractions used."""
    method, fractions = METHODS[name], None if fractions is None else normalised(fractions)
    require(method, reference)
    if name == "bayesprism":
        problem = make_problem(method, inputs, reference, inputs.positions(reference), 0)
        mean, fractions = bayesprism_expression(problem, fractions, genes)
        return Imputed(mean, None), fractions

    if fractions is None:
        markers = given_groups(inputs, None, labelled=True) or find_markers(inputs, reference)
        fractions = run_method(method, inputs, reference, markers.genes, seed=0).fractions
    logged, pools = np.log2(inputs.units[method.unit].per_million(genes) + 1), None
    if donor_key is not None and reference.labels is not None:
        donors = read_labels(inputs.single_cells.obs, donor_key, argument="donor_key")
        pools = pool_cells(inputs.cells.select(genes), Labels(reference.labels, reference.types), donors)
    imputed = bmind_expression(logged, fractions, reference.select(genes) if prior == "cells" else None, pools)
    np.maximum(imputed.mean, 0, out=imputed.mean)
    return imputed, fractions
