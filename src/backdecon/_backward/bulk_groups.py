"""Gene groups from the bulk: by its subtypes, from seeds, or from the user's sets."""

from collections.abc import Iterable, Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData

from backdecon._core.messages import listed
from backdecon._core.types import Bools, Floats, GeneGroups, Labels
from backdecon._genes.matching import match_genes
from backdecon._inputs.gene_groups import groups_of_names
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.bulk import read_bulk_units

from .gene_grouping import by_subtype, cluster, extend, raised_with_their_set, standardised

N_GENES = 200
MIN_DETECTED = 0.1


def groups_from_seeds(
    mdata: MuData,
    inputs: Inputs,
    seeds: Iterable[str],
    cohorts: Sequence[AnnData],
    seed: int,
    n_groups: int | None,
    n_genes: int,
    min_detected: float,
) -> GeneGroups:
    """Cluster known genes, and extend each cluster by the genes that correlate with it in every cohort."""
    known = groups_of_names(inputs, {"seeds": seeds}).genes
    if len(known) <= (n_groups or 2):
        raise ValueError(f"Only the seeds {listed(inputs.genes[known])} are in both data sets: too few to cluster.")
    expression = [
        _expression(inputs, ~inputs.has_failed),
        *(_other_cohort(mdata, inputs, cohort) for cohort in cohorts),
    ]
    codes = cluster(expression[0][known], n_groups, seed)
    genes, grouped = extend(expression, known, codes, _detected(inputs, min_detected), n_genes)
    return _filled(genes, grouped, _numbered(codes.max() + 1))


def default_groups(
    inputs: Inputs,
    subtypes: Labels,
    seed: int,
    n_groups: int | None = None,
    n_genes: int = N_GENES,
    min_detected: float = MIN_DETECTED,
) -> GeneGroups:
    """Cluster the genes that differ most between the subtypes."""
    known = subtypes.codes >= 0
    eligible = _detected(inputs, min_detected)
    genes, shapes = by_subtype(_expression(inputs, known), subtypes.codes[known], eligible, n_genes)
    if len(genes) <= (n_groups or 2):
        raise ValueError(
            f"Only {len(genes)} of the {np.count_nonzero(eligible):,} genes detected in {min_detected:.0%} of cells "
            "differ significantly between the bulk's subtypes. Give gene groups of your own as `markers`."
        )
    codes = cluster(shapes, n_groups, seed)
    return GeneGroups.of(genes, codes, _numbered(codes.max() + 1))


def groups_from_sets(inputs: Inputs, subtypes: Labels, sets: GeneGroups, min_detected: float) -> GeneGroups:
    """Keep the genes of each set that are up in the subtype in which the set is highest."""
    known = subtypes.codes >= 0
    expression = standardised(inputs.units["tpm"].per_million(sets.genes)[:, known])
    kept = _detected(inputs, min_detected)[sets.genes]
    for code in range(len(sets.names)):
        kept[sets.codes == code] &= raised_with_their_set(expression[sets.codes == code], subtypes.codes[known])
    # Genes that several sets list form a group that the user did not ask for, and that may well be empty.
    required = [name for name in sets.names if " & " not in name]
    return _filled(sets.genes[kept], sets.codes[kept], sets.names, required)


def _filled(genes: np.ndarray, codes: np.ndarray, names: list[str], required: list[str] | None = None) -> GeneGroups:
    groups = GeneGroups.of(genes, codes, names)
    if empty := [name for name in required or names if name not in groups.names]:
        raise ValueError(
            f"No gene of the groups {listed(empty)} passes the filters. Lower `min_detected`, or use fewer groups."
        )
    return groups


def _expression(inputs: Inputs, samples: Bools) -> Floats:
    return standardised(inputs.units["tpm"].per_million(np.arange(len(inputs.genes)))[:, samples])


def _other_cohort(mdata: MuData, inputs: Inputs, cohort: AnnData) -> Floats:
    """Standardise a cohort on the shared genes; those that it lacks correlate with nothing."""
    match = match_genes(mdata, inputs.reference_var, cohort.var)
    bulk = read_bulk_units(cohort, None, match.bulk_columns)["tpm"]
    values = standardised(bulk.per_million(np.arange(len(match.names)))[:, ~bulk.has_failed])
    return np.vstack([values, np.zeros(values.shape[1])])[match.names.get_indexer(inputs.genes)]


def _detected(inputs: Inputs, min_detected: float) -> Bools:
    totals = inputs.cells.totals()
    return totals.cells_per_gene >= max(min_detected * np.count_nonzero(totals.per_cell), 1)


def _numbered(n: int) -> list[str]:
    return [f"G{k + 1}" for k in range(n)]
