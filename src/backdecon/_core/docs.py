"""Parameter descriptions that several public functions share."""

from collections.abc import Callable
from inspect import cleandoc
from typing import TypeVar

F = TypeVar("F", bound=Callable)

SHARED = {
    "mdata": """
        mdata
            Cells or a reference, and bulk, from :func:`backdecon.pp.combine` or built by hand.""",
    "sources": """
        layer
            Where the cells' counts are: a layer, ``"X"`` or ``"raw"``. By default they are found, or recovered from
            normalised or logged values, and the log says where.
        bulk_layer
            Where the bulk's counts or TPM are. By default ``layers["counts"]`` if it exists, else ``.X``; and
            ``layers["tpm"]``, if it exists, for the methods that prefer TPM.
        sc_mod
            The modality that holds the cells.
        bulk_mod
            The modality that holds the bulk.""",
    "markers": """
        markers
            A dict of group to genes, or a column of ``.var``, used as given. By default a ``gene_group`` column that
            you wrote is used; otherwise markers are selected, by the rule of :func:`backdecon.pp.marker_genes`.""",
    "malignant": """
        malignant
            The type or types that are cancer cells. Their profile may differ in every patient, and their fraction is
            the tumour's purity. By default those that a saved reference names.""",
    "cell_size": """
        cell_size
            RNA per cell of each type, in any one unit, to convert RNA fractions into fractions of cells.
            By default it comes from the cells.""",
    "rng": """
        rng
            A seed or a random generator.""",
    "key": """
        key
            The key of a stored result. By default the latest.""",
    "comparison_key": """
        key
            The key of a stored comparison of methods. By default the latest.""",
    "tested": """
        model
            One model of a comparison, from :func:`backdecon.get.scores`. By default the reported result.
        type_map
            Sums of types to test in their place, such as ``{"CD4 T": "T", "CD8 T": "T"}``, as in
            :func:`backdecon.get.proportions`. The reliability of a sum is not judged.""",
    "bulk_mod": """
        bulk_mod
            The modality that holds the bulk.""",
    "modalities": """
        sc_mod
            The modality that holds the cells.
        bulk_mod
            The modality that holds the bulk.""",
    "recorded_modalities": """
        sc_mod
            The modality that holds the cells or the reference. By default the one that the result was made with.
        bulk_mod
            The modality that holds the bulk.""",
    "palette": """
        palette
            Colours of the cell types: a list, a dict or the name of a colour map. By default scanpy's.""",
    "panels": """
        ax
            Axes to draw on: one per panel, or a single subplot, which is divided.
        show
            Whether to show the figure. By default as scanpy's ``settings.autoshow``, unless `ax` is given.
        save
            A file to save the figure in. With ``True``, or only a suffix such as ``".pdf"``, the file is named after
            the plot and goes into scanpy's ``settings.figdir``.""",
    "axes": """
        ax
            Axes to draw on.
        show
            Whether to show the figure. By default as scanpy's ``settings.autoshow``, unless `ax` is given.
        save
            A file to save the figure in. With ``True``, or only a suffix such as ``".pdf"``, the file is named after
            the plot and goes into scanpy's ``settings.figdir``.""",
}


def documented(function: F) -> F:
    """Replace each ``%(name)s`` in a docstring with the shared text of that name."""
    text = cleandoc(function.__doc__ or "")
    for name, shared in SHARED.items():
        text = text.replace(f"%({name})s", cleandoc(shared))
    function.__doc__ = text
    return function
