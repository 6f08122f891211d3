"""One reference from several studies."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from backdecon._core.messages import listed, logger, warn
from backdecon._inputs.studies import read_studies
from backdecon._reference.pooling import pool_studies
from backdecon._reference.saved import KEY, is_saved_reference, to_anndata, types_column
from backdecon._store.record import record_call
from backdecon._tables.colours import stored_colours


def pool(
    references: Sequence[AnnData] | Mapping[str, AnnData], *, type_map: Mapping[Any, Any] | None = None
) -> AnnData:
    """Join the references of several studies into one.

    Each study measures each gene with a factor of its own, its platform. The types that studies share show those
    factors, and they are taken out of all of the study's types. Studies then count about equally, and a gene on which
    they disagree counts for less. This is better than concatenating the cells, where the largest study decides and a
    platform passes for a type's markers.

    Parameters
    ----------
    references
        Two or more results of :func:`backdecon.pp.reference`, as a list or as a dict that names the studies. Each must
        share a type with another. Their genes may differ: a gene is kept if every type has it in some study.
    type_map
        The common name of each type that studies name differently, as ``{"CD14+ Mono": "Monocyte"}``. Types that get
        one name are merged, and those mapped to `None` are left out. Where a name means different types in different
        studies, as Leiden's numbers do, give a dict for each study: ``{"study": {"0": "B"}}``, by position for a list.

    Returns
    -------
    A new reference, laid out as by :func:`backdecon.pp.reference`. Its donors are the studies, so that
    ``.obs["n_donors"]`` is the number of studies that have a type.

    Examples
    --------
    >>> import backdecon as bd
    >>> cells = bd.datasets.pbmc_mixtures()["sc"]
    >>> first = bd.pp.reference(cells[::2], "cell_type")
    >>> second = bd.pp.reference(cells[1::2], "cell_type")[["B", "Cytotoxic", "Resting T"]]
    >>> int(bd.pp.pool([first, second]).obs.loc["B", "n_donors"])
    2
    """
    origin = record_call("pool", {"type_map": type_map})
    is_listed = isinstance(references, Sequence)
    named: Mapping[Any, Any] = dict(enumerate(references)) if is_listed else references  # type: ignore[assignment]
    if not isinstance(named, Mapping) or len(named) < 2:
        raise ValueError("Pass two or more references, as a list or as a dict that names them.")
    if other := [name for name, own in named.items() if not (isinstance(own, AnnData) and is_saved_reference(own))]:
        raise TypeError(f"The studies {listed(other)} are not references. Make each with `bd.pp.reference` first.")
    studies, var, types = read_studies(named, type_map)
    pooled = pool_studies(studies, var.index, types)
    if pooled.cell_size is None and any(study.reference.cell_size is not None for study in studies):
        warn(
            "The studies do not give the sizes of all types on one scale, so the pool yields fractions of RNA. "
            "For fractions of cells, pass it to `bd.pp.reference` with `cell_size=`."
        )
    origin["studies"] = {
        str(place): {"name": str(name), **own.uns[KEY]["origin"]} for place, (name, own) in enumerate(named.items())
    }
    colours: dict[str, str] = {}
    for own in named.values():
        colours = stored_colours(own, types_column(own)) | colours
    logger.info(f"A reference of {pooled.description}")
    return to_anndata(pooled, var, "cell_type", colours, origin)
