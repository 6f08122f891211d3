"""How well a result explains the bulk."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import convert, normalised
from backdecon._core.messages import listed
from backdecon._inputs.inputs import modality, read_bulk_inputs, reread_inputs
from backdecon._methods import METHODS, robust
from backdecon._methods.robust.profiles import Profiles, informative_genes
from backdecon._methods.robust.regression import Samples
from backdecon._store.results import find_record, load_samples_table
from backdecon._validation.residuals import agreement
from backdecon._validation.unexplained import unexplained_share

from ._basis import basis_of_signature, pose
from ._deconvolve import find_basis
from ._stored import stored_signature


class FitReport(NamedTuple):
    """The two tables of :func:`fit_report`."""

    samples: pd.DataFrame
    genes: pd.DataFrame


@documented
def fit_report(mdata: MuData, key: str | None = None, *, sc_mod: str = "sc", bulk_mod: str = "bulk") -> FitReport:
    """Report how well a result of any method explains each sample, and what the reference leaves unexplained.

    The bulk is compared with the cells' profiles, mixed in the result's fractions, on all shared genes. A result that
    was made without cells, or by a reference-free method, is compared with its own signature. The layers and labels
    are those that the result was made with.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(modalities)s

    Returns
    -------
    Two tables; nothing is stored. A gene is unexplained if it is over three standard deviations from the mixture.

    ``samples``
        ``r``, the correlation of observed and expected log expression on the genes that tell the types apart, and
        ``fold_error``, their median ratio either way. ``unexplained``, the share of RNA from no type of the reference,
        which does not depend on the method and tends to be too low. ``n_unexplained_genes``, and ``surplus_genes``,
        those of them that exceed the mixture most.
    ``genes``
        Means over the samples: ``observed`` and ``expected`` per million, ``log2_ratio``, and ``score``, which is that
        in standard deviations. ``unexplained_in`` is a share of the samples. A missing type's markers come first.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pseudobulk(bd.datasets.pbmc68k(), "cell_type", leave_out="B")
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> report = bd.tl.fit_report(mdata)
    >>> "MS4A1" in report.genes.index[:5]
    True
    """
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    key, record = find_record(bulk, key)
    types, parameters = list(record["types"]), record["parameters"]
    needs = METHODS[record["method"]].needs if record["method"] in METHODS else "signature"
    is_reference_free = needs == "nothing" or (needs == "optional signature" and "n_types" in parameters)
    if "groupby" in parameters and not is_reference_free:
        inputs = reread_inputs(mdata, parameters, sc_mod, bulk_mod)
        basis = find_basis(robust.METHOD, inputs, parameters["groupby"], donor_key=parameters.get("donor_key"))
        if set(basis.types) != set(types):
            raise ValueError(
                f"The cells' {parameters['groupby']!r} now has the types {listed(basis.types, 10)}, and the result "
                f"{key!r} has {listed(types, 10)}. Deconvolve again."
            )
    else:
        inputs = read_bulk_inputs(mdata, bulk_layer=parameters.get("bulk_layer"), sc_mod=sc_mod, bulk_mod=bulk_mod)
        genes, signature = stored_signature(inputs, key)
        basis = basis_of_signature(inputs, np.maximum(signature, 0), types, genes)

    fractions = load_samples_table(bulk, key).to_numpy()
    if record["fraction"] == "cell" and "cell_size" in record:
        fractions = convert(fractions, "cell", "rna", record["cell_size"])
    fractions = fractions[:, pd.Index(types).get_indexer(basis.types)]

    problem = pose(robust.METHOD, inputs, basis, seed=0)[0]
    profiles, samples = Profiles.of(problem), Samples.of(problem)
    markers = informative_genes(profiles)
    fit = agreement(profiles, samples, fractions, markers)
    by_sample = pd.DataFrame(fit.samples, index=bulk.obs_names.copy())
    # A poor method leaves RNA of known types unexplained too, so the share comes from the best fit that we have.
    best = normalised(robust.fit(problem).fractions)
    by_sample.insert(2, "unexplained", unexplained_share(profiles, samples, best, markers))
    by_sample["surplus_genes"] = [", ".join(problem.genes[genes]) for genes in fit.surplus_genes]
    return FitReport(by_sample, pd.DataFrame(fit.genes, index=problem.genes).sort_values("score", ascending=False))
