"""Expression as bMIND and BayesPrism estimate it, each with its own fractions unless it is given others."""

from dataclasses import replace

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats, Ints, Labels
from backdecon._inputs.gene_groups import find_markers, given_groups
from backdecon._inputs.inputs import Inputs
from backdecon._methods import METHODS
from backdecon._methods.choice import require
from backdecon._methods.run import make_problem, run_method
from backdecon._methods.screening import screened
from backdecon._reference.reference import Reference
from backdecon._reference.sums import pool_cells
from backdecon._store.results import Flag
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
    """Return the expression of the genes at these positions, and the RNA fractions used. Flagged samples get NaN."""
    method = METHODS[name]
    require(method, reference)
    if fractions is None:
        inputs = screened(inputs)
        if name == "bmind":
            markers = given_groups(inputs, None, labelled=True) or find_markers(inputs, reference)
            fractions = run_method(method, inputs, reference, markers.genes, seed=0).fractions
    if fractions is not None:
        inputs = replace(inputs, flags=np.isnan(fractions[:, 0]) * Flag.UNFITTED)
    bulk = inputs.view(genes, method.unit)
    used = None if fractions is None else normalised(fractions[bulk.samples])

    if name == "bayesprism":
        problem = make_problem(method, inputs, reference, inputs.positions(reference), 0)
        (mean, used), sd = bayesprism_expression(problem, used, genes), None
    else:
        assert used is not None
        pools = None
        if donor_key is not None and reference.labels is not None:
            donors = read_labels(inputs.single_cells.obs, donor_key, argument="donor_key")
            pools = pool_cells(inputs.cells.select(genes), Labels(reference.labels, reference.types), donors)
        cells = reference.select(genes) if prior == "cells" else None
        mean, sd = bmind_expression(np.log2(bulk.per_million() + 1), used, cells, pools)
        np.maximum(mean, 0, out=mean)

    def of_all_samples(values: Floats) -> Floats:
        if len(values) == inputs.bulk.n_obs:
            return values
        whole = np.full((inputs.bulk.n_obs, *values.shape[1:]), np.nan, values.dtype)
        whole[bulk.samples] = values
        return whole

    return Imputed(of_all_samples(mean), None if sd is None else of_all_samples(sd)), of_all_samples(used)
