"""Add results that were made elsewhere to a comparison."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._backward.comparison import Candidate, Comparison
from backdecon._backward.labelled import train
from backdecon._backward.linking import SubtypeMap, read_link
from backdecon._backward.scoring import Trial, hold_out, reopen
from backdecon._backward.storage import comparison_keys, find_comparison, pack, unpack
from backdecon._core.docs import documented
from backdecon._core.fractions import convert
from backdecon._core.messages import listed, logger
from backdecon._core.result import Estimate, Fraction
from backdecon._core.types import Floats, Seed
from backdecon._inputs.gene_groups import Markers, find_genes, given_groups
from backdecon._inputs.inputs import checked_signature, read_types, reread_inputs
from backdecon._methods.lineup import check_model_names
from backdecon._store.slots import check_name, check_writable, storable_parameters, write
from backdecon._tables.checks import aligned_fractions
from backdecon._tables.labels import as_text, read_labels
from backdecon._tables.subtypes import SubtypeKey
from backdecon.get._summary import describe

from ._basis import draw_seed

EXTERNAL = "external"


@documented
def score(
    mdata: MuData,
    proportions: pd.DataFrame | Mapping[str, pd.DataFrame],
    *,
    name: str = EXTERNAL,
    fraction: Fraction | None = None,
    signature: pd.DataFrame | None = None,
    hypothesis: str | None = None,
    key: str | None = None,
    groupby: str | None = None,
    subtype_key: SubtypeKey = None,
    subtype_map: SubtypeMap = None,
    markers: Markers | None = None,
    donor_key: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> None:
    """Rank results made elsewhere, such as by CIBERSORTx or an R script, beside those of a comparison.

    They are scored on the same cells, genes, bins and zero rule; if the data have changed since, the call is refused.
    The fractions and cell types that :func:`backdecon.tl.backward` reported stay as they are.
    A result that was made from all the cells has seen the scored half, which favours it a little.

    Parameters
    ----------
    %(mdata)s
    proportions
        Samples x types, or a dict of name to several such tables. A name that was added before is replaced.
    name
        The name of a single table.
    fraction
        What the tables hold. ``"rna"`` is converted to fractions of cells; ``"cell"`` and ``"neither"`` are used as
        they are. By default ``"cell"``, or what a table from :func:`backdecon.get.proportions` says of itself.
    signature
        The results' own genes x types, which must cover the comparison's markers. With it, the types may be any.
    hypothesis
        In a comparison of hypotheses, the one whose types the tables have.
    key
        The comparison to add to. By default the latest, or a new one under ``"backward"``.
    groupby, subtype_key, subtype_map, markers, donor_key
        To start a new comparison, as in :func:`backdecon.tl.backward`.
    %(sources)s
    %(rng)s

    Returns
    -------
    Nothing. The scores, fractions and tables are added to ``mdata.uns["<key>"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.tl.score(mdata, mdata["bulk"].obsm["truth"], name="truth")
    >>> sorted(set(bd.get.scores(mdata)["model"]))
    ['equal', 'lsfit', 'pooled', 'truth']
    """
    if fraction not in (None, *get_args(Fraction)):
        raise ValueError(f"`fraction` must be one of {listed(get_args(Fraction))}, found {fraction!r}.")
    results = (
        {str(own): table for own, table in proportions.items()}
        if isinstance(proportions, Mapping)
        else {name: proportions}
    )
    check_model_names(list(results))
    setup = dict(groupby=groupby, subtype_key=subtype_key, subtype_map=subtype_map, markers=markers)  # noqa: C408
    setup.update(donor_key=donor_key, layer=layer, bulk_layer=bulk_layer)
    keys = comparison_keys(mdata) if isinstance(mdata, MuData) else []
    key = key or (keys[-1] if keys else "backward")
    stored = unpack(find_comparison(mdata, key)) if key in keys else None
    if stored is not None:
        _check_same_setup(key, stored, setup)
    inputs = reread_inputs(mdata, setup if stored is None else stored.parameters, sc_mod, bulk_mod)
    check_name(key)
    check_writable(key, mdata, [f"uns/{key}"])

    def added(trial: Trial, templates: list[Candidate], cell_size: Floats | None) -> list[Candidate]:
        template = _template(templates, hypothesis, has_signature=signature is not None)
        return [
            _candidate(trial, model, table, template, fraction=fraction, signature=signature, cell_size=cell_size)
            for model, table in results.items()
        ]

    if stored is not None:
        if taken := [c.model for c in stored.candidates if c.model in results and c.method != EXTERNAL]:
            raise ValueError(f"The comparison ran {listed(taken)} itself. Give your result another `name`.")
        trial = reopen(inputs, stored, key)
        kept = [candidate for candidate in stored.candidates if candidate.model not in results]
        candidates = kept + added(trial, stored.templates, stored.cell_size)
        ranking = trial.compare(stored.design, candidates, stored.seed, templates=stored.templates).ranking
        comparison = replace(stored, candidates=candidates, ranking=ranking)
    elif groupby is None or subtype_key is None:
        raise ValueError(f"There is no comparison {key!r} to add to. To start one, pass `groupby` and `subtype_key`.")
    else:
        sc, seed = mdata.mod[sc_mod], draw_seed(rng)
        types, link = read_types(sc, groupby), read_link(inputs, subtype_key, subtype_map)
        donors = None if donor_key is None else read_labels(sc.obs, donor_key, argument="donor_key")
        held_out = hold_out(types.codes, link.cells.codes, donors, seed)
        groups = given_groups(inputs, markers, labelled=True)
        training = train(inputs, types, held_out, groups, "auto", markers_only=True)
        trial, templates, sizes = training.trial, [training.template], training.cell_size
        candidates = added(trial, templates, sizes)
        design = trial.design(link, candidates, held_out, types, donors)
        comparison = trial.compare(design, candidates, seed, templates=templates, cell_size=sizes, parameters=setup)

    write(key, mdata, {f"uns/{key}": pack(comparison)}, {})
    logger.info(f"{describe(comparison)}\nAdded {listed(results)} to mdata.uns[{key}]")


def _check_same_setup(key: str, stored: Comparison, setup: Mapping[str, Any]) -> None:
    if changed := [name for name, value in storable_parameters(setup).items() if value != stored.parameters.get(name)]:
        raise ValueError(
            f"The comparison {key!r} was made with other {listed(changed)}, and scores compare only within one set-up. "
            "Leave those out to add to it, or pass a new `key`."
        )


def _template(templates: list[Candidate], hypothesis: str | None, *, has_signature: bool) -> Candidate | None:
    named = {template.hypothesis: template for template in templates}
    if (hypothesis or "") in named:
        return named[hypothesis or ""]
    if hypothesis is None and has_signature:
        return None
    raise ValueError(
        f"Pass the results' own `signature`, or as `hypothesis` one of the comparison's: "
        f"{listed([name for name in named if name], 10)}. Found hypothesis={hypothesis!r}."
    )


def _candidate(
    trial: Trial,
    model: str,
    table: pd.DataFrame,
    template: Candidate | None,
    *,
    fraction: Fraction | None,
    signature: pd.DataFrame | None,
    cell_size: Floats | None,
) -> Candidate:
    if signature is not None:
        signature = _on_markers(trial, checked_signature(signature).rename(columns=as_text))
        if template is not None and set(signature.columns) != set(template.types):
            template = None
    types = template.types if template is not None else list(signature.columns)  # type: ignore[union-attr]
    fractions = aligned_fractions(table, trial.inputs.bulk.obs_names, types, f"The result {model!r}").to_numpy()
    if table.attrs.get("calibrated_on") == "cells":
        raise ValueError(f"The result {model!r} was calibrated on these cells, so they cannot judge it.")
    kind = fraction or table.attrs.get("fraction", "cell")
    if kind == "rna" and template is not None and cell_size is not None:
        fractions, kind = convert(fractions, "rna", "cell", cell_size), "cell"
    estimate = Estimate(
        method=EXTERNAL,
        types=types,
        fractions=fractions,
        fraction=kind,
        genes=trial.markers.genes,
        signature=np.empty(0) if signature is None else signature[types].to_numpy(float),
        own_signature=signature is not None,
    )
    return trial.candidate(model, estimate, template)


def _on_markers(trial: Trial, signature: pd.DataFrame) -> pd.DataFrame:
    genes = trial.markers.genes
    summed = signature.groupby(find_genes(trial.inputs, signature.index.astype(str))).sum()
    if (missing := ~np.isin(genes, summed.index)).any():
        raise ValueError(
            f"The signature lacks the comparison's markers {listed(trial.inputs.genes[genes[missing]])}. "
            "Leave `signature` out, or compare with `markers=` that it covers."
        )
    return summed.loc[genes]
