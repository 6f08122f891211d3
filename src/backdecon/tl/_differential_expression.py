"""Which genes changed, and in which cell types."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.types import as_list
from backdecon._expression.changes import change_table, expressed_genes
from backdecon._expression.questions import read_questions
from backdecon._expression.sources import read_composition
from backdecon._expression.table import ALL, UNATTRIBUTED
from backdecon._outcomes.clinical import complete_rows
from backdecon._validation.reliability import verdicts_of


@documented
def differential_expression(
    mdata: MuData,
    variable: str,
    *,
    covariates: str | Sequence[str] | None = None,
    reference: object = None,
    pair_key: str | None = None,
    fdr: float = 0.05,
    key: str | None = None,
    groupby: str | None = None,
    malignant: str | Sequence[str] | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Find the genes that changed once the samples' composition is taken out, and the cell types in which they did.

    Parameters
    ----------
    %(mdata)s
    variable
        The column of the bulk's ``.obs`` that holds the groups, or a number such as a dose.
    covariates
        Columns to adjust for, such as age or batch.
    reference
        The control group, with which each other group is compared. By default the first category.
    pair_key
        The column that holds the subjects, to compare each subject's samples with one another.
    fdr
        The false discovery rate at which you will call rows. A gene that no type can claim at this rate gets a row
        for the whole tissue.
    key
        The stored result whose fractions are used. By default the latest, or the default estimator's if there is none.
    groupby
        The column of the cells' ``.obs`` that holds their types. A stored result or a saved reference knows it.
    malignant
        The type whose profile differs from patient to patient. By default as in the result or the reference.
    %(recorded_modalities)s

    Returns
    -------
    A row for each expressed gene and each type that supplies 1% of it, with the surest of each group first. A gene
    that is called in no type has one more row, whose type is ``"all"`` if all types moved alike and ``"unattributed"``
    otherwise. Nothing is stored.

    ``group``, ``reference``
        What was compared with what. For a number, its name and an empty text.
    ``gene``, ``type``
        What changed, and where.
    ``log2_fold_change``, ``lower``, ``upper``
        The change within the type and its 95% interval; for a number, per unit.
    ``p_adjusted``
        The false discovery rate at which the row is called, among those of its type and group.
    ``probability``
        That the gene changed in this type and direction.
    ``score``
        A signed z-score for pathway analysis; see :func:`backdecon.get.change_scores`.
    ``share``
        The part of the gene's RNA in the bulk that this type supplies.
    ``tissue_cpm``, ``tissue_log2_fold_change``, ``tissue_p_value``
        The gene's mean in the bulk, and its change in the whole tissue with composition taken out.
    ``reliable``
        The verdict of :func:`backdecon.get.reliability` on the type's fractions. If it is False, the change may lie in
        another type. Missing for the whole tissue, and where it was not judged.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> samples = mdata["bulk"].obs
    >>> samples["rich_in_B"] = samples["subtype"].str.startswith("B")
    >>> table = bd.tl.differential_expression(mdata, "rich_in_B")
    >>> len(table.query("p_adjusted < 0.05"))  # these groups differ only in composition
    0
    """
    if not 0 < fdr < 0.5:
        raise ValueError(f"`fdr` must lie between 0 and 0.5, found {fdr!r}.")
    composition = read_composition(mdata, groupby, key, malignant=malignant, sc_mod=sc_mod, bulk_mod=bulk_mod)
    types, obs = composition.reference.types, composition.inputs.bulk.obs
    if taken := {ALL, UNATTRIBUTED}.intersection(types):
        raise ValueError(f"The table has a type {listed(taken)} of its own. Give that cell type another name.")
    adjusted = as_list(covariates)
    columns = [variable, *adjusted, *as_list(pair_key)]
    complete = np.flatnonzero(complete_rows(obs, columns, pd.DataFrame(composition.fractions)))
    questions = read_questions(obs.iloc[complete], variable, reference, adjusted, pair_key)

    whole, tables = composition.tissue(), []
    for question in questions:
        tissue = whole.of_samples(complete[question.rows])
        genes = expressed_genes(tissue, question.least_samples)
        tissue, names = tissue.of_genes(genes), composition.reference.genes.to_numpy()[genes]
        table = change_table(tissue, question.terms, names, types, unit=question.unit, fdr=fdr, n_tables=len(questions))
        table.insert(0, "group", question.group)
        table.insert(1, "reference", question.control)
        tables.append(table)
        calls = table.loc[table["p_adjusted"] < fdr, "type"].value_counts()
        found = ", ".join(f"{name} {n:,}" for name, n in calls.items() if n) or "none"
        compared = f"{question.group} against {question.control}" if question.control else question.group
        logger.info(f"{compared}: {len(genes):,} genes tested in {len(question.rows):,} samples. Changed: {found}")
    table = pd.concat(tables, ignore_index=True).astype({"group": "category", "reference": "category"})
    table["reliable"] = verdicts_of(composition.reliability).reindex(table["type"].astype(str)).array
    tumour = list(composition.reference.malignant) or None
    source = {"groupby": groupby, "proportions": composition.key, "sc_mod": sc_mod, "bulk_mod": bulk_mod}
    table.attrs = {
        "analysis": "differential_expression",
        "variable": variable,
        "fdr": fdr,
        "source": source | {"malignant": tumour},
    }
    return table
