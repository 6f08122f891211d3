"""The commands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import click
import mudata
from anndata import AnnData

import backdecon as bd
from backdecon._core.messages import listed, logger
from backdecon._core.replacing import replacing

from .options import EXISTING, NEW_FILE, cell_options, group_options, run_options

OUTPUTS = ("proportions.tsv", "report.html", "results.h5mu")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="backdecon")
def backdecon() -> None:
    """Estimate the cell types in bulk RNA-seq samples, with labelled single cells as the reference.

    \b
      backdecon reference cells.h5ad --groupby cell_type -o reference.h5ad
      backdecon deconvolve reference.h5ad counts.tsv --metadata samples.csv -o results
    """  # noqa: D301


@backdecon.command()
@click.argument("cells", type=EXISTING)
@click.option("-o", "--output", type=NEW_FILE, required=True, help="The .h5ad file to write.")
@cell_options
@run_options
def reference(cells: Path, output: Path, **cell_arguments: Any) -> None:
    """Reduce labelled cells to a small reference.

    CELLS is an .h5ad file or a .zarr folder of single cells or of purified samples, or a table of genes x types.
    """
    if output.suffix != ".h5ad":
        raise ValueError(f"The reference's name must end in .h5ad, found {output.name!r}.")
    with _drafts([output], inputs=[cells]) as (draft,):
        _read_reference(cells, **cell_arguments).write_h5ad(draft)


@backdecon.command()
@click.argument("reference", type=EXISTING)
@click.argument("bulk", type=EXISTING, nargs=-1, required=True)
@click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write in."
)
@click.option("--metadata", type=EXISTING, help="A table with a row per sample, and a column with their names.")
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    help="The method; with --cross-validate, repeat it to choose which are compared.  [default: robust]",
)
@click.option("--cross-validate", is_flag=True, help="Compare the methods on held-out genes, and report the best.")
@click.option("--unknown", is_flag=True, help="Add a column for the RNA that no type of the reference explains.")
@click.option(
    "--fraction", type=click.Choice(["cell", "rna"]), default="cell", show_default=True, help="Fractions of what."
)
@group_options
@cell_options
@click.option("--gene-table", type=EXISTING, help="Other names for the genes: a GTF, or a table of pairs.")
@click.option("--ignore-case", is_flag=True, help="Let Cd3e match CD3E.")
@click.option("--log-base", type=float, help="The base, if the bulk is logged: 2 for log2(x + 1).")
@click.option(
    "--samples",
    metavar="NAME",
    multiple=True,
    help="A sample to read; can be repeated. Or 'rows' or 'columns', if it is unclear where the samples are.",
)
@click.option("--sheet", metavar="NAME", help="The sheet to read, if the bulk is a workbook with several.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The bulk's decimal mark, if it is ambiguous.")
@run_options
def deconvolve(reference: Path, bulk: Sequence[Path], output: Path, **options: Any) -> None:
    """Estimate the fractions in a cohort, and write a report.

    REFERENCE is a file from `backdecon reference`, or anything that command reads. BULK is a table of counts or TPM,
    or several files or a folder of them, as from featureCounts, STAR, RSEM or salmon.

    Writes proportions.tsv (samples x types), report.html and results.h5mu (everything, for Python).
    """

    def taken(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names}

    methods = options.pop("methods")
    if len(methods) > 1 and not options["cross_validate"]:
        raise ValueError("Several methods need --cross-validate, which chooses among them.")
    inputs = [reference, *bulk, options["metadata"], options["gene_table"]]
    with _folder(output), _drafts([output / name for name in OUTPUTS], inputs) as (table, page, results):
        wanted = options.pop("samples")
        wanted = wanted[0] if len(wanted) == 1 else wanted or None
        files = bulk[0] if len(bulk) == 1 else bulk
        samples = bd.io.read_bulk(files, samples=wanted, **taken("metadata", "sheet", "decimal"))
        if "backdecon_reference" in samples.uns:
            raise ValueError(f"{bulk[0]} is a reference. Name the reference first, and then the bulk.")
        design = taken("groups", "control", "covariates", "pair_key")
        _check_design(samples, **design)
        types = _read_reference(reference, **taken("groupby", "donor_key", "layer", "malignant"))
        mdata = bd.pp.combine(types, samples, **taken("gene_table", "ignore_case", "log_base"))
        if options.pop("cross_validate"):
            bd.tl.cross_validate(mdata, methods=methods or None, **taken("unknown", "fraction"))
        else:
            bd.tl.deconvolve(mdata, **({"method": methods[0]} if methods else {}), **taken("unknown", "fraction"))
        bd.get.proportions(mdata).to_csv(table, sep="\t", index_label="sample")
        _write_report(mdata, page, None, **design)
        mdata.write_h5mu(results)


@backdecon.command()
@click.argument("results", type=EXISTING)
@click.option("-o", "--output", type=NEW_FILE, required=True, help="The .html or .xlsx file to write.")
@click.option("--key", metavar="NAME", help="The result to report.  [default: the latest]")
@group_options
@run_options
def report(results: Path, output: Path, key: str | None, **design: Any) -> None:
    """Write a report again: for Excel, or with other groups.

    RESULTS is the results.h5mu from `backdecon deconvolve`, or a MuData that you saved in Python.
    """
    if results.suffix != ".h5mu":
        raise ValueError(f"RESULTS must be an .h5mu file, as `backdecon deconvolve` writes it; found {results.name!r}.")
    mdata = _opened(mudata.read_h5mu, results)
    if "bulk" not in mdata.mod:
        raise KeyError(f"{results} has no modality 'bulk', only {listed(mdata.mod)}.")
    _check_design(mdata.mod["bulk"], **design)
    with _drafts([output], inputs=[results]) as (draft,):
        _write_report(mdata, draft, key, **design)


def _read_reference(path: Path, malignant: Sequence[str], **cell_arguments: Any) -> AnnData:
    readers: dict[str, Callable[[Path], Any]] = {
        ".h5ad": partial(anndata.read_h5ad, backed="r"),
        ".zarr": anndata.experimental.read_lazy,
    }
    if path.suffix.lower() in (".h5mu", ".h5", ".loom", ".h5seurat"):
        raise ValueError(f"Cells must be an .h5ad file or a .zarr folder, found {path.name!r}. Convert it first.")
    data = _opened(readers[path.suffix], path) if path.suffix in readers else bd.io.read_signature(path)
    return bd.pp.reference(data, malignant=malignant or None, **cell_arguments)


def _opened(read: Callable[[Path], Any], path: Path) -> Any:
    """Name the file in the errors of anndata and mudata, which do not."""
    try:
        return read(path)
    except (OSError, TypeError, KeyError) as error:
        raise OSError(
            f"Cannot read {path} as {path.suffix}. It may be cut short, or of another kind: {error}"
        ) from error


def _check_design(
    bulk: AnnData, groups: Sequence[str], control: str | None, covariates: Sequence[str], pair_key: str | None
) -> None:
    """Find a mistyped column before the fit, which may take minutes."""
    if not groups and (control is not None or covariates or pair_key):
        raise ValueError("--control, --covariate and --pair-key need --groups, the column to compare.")
    if absent := [name for name in filter(None, [*groups, *covariates, pair_key]) if name not in bulk.obs]:
        raise KeyError(f"The metadata has no column {listed(absent)}. It has {listed(bulk.obs.columns, 15)}.")


def _write_report(
    mdata: mudata.MuData, path: Path, key: str | None, groups: Sequence[str], control: str | None, **design: Any
) -> None:
    compared: Sequence[Any] | None = groups or None
    if control is not None or any(design.values()):
        compared = [bd.tl.differences(mdata, column, reference=control, key=key, **design) for column in groups]
    bd.io.write_report(mdata, path, key, groups=compared)


@contextmanager
def _drafts(outputs: Sequence[Path], inputs: Sequence[Path | None]) -> Iterator[list[Path]]:
    """Give drafts that replace the outputs only when all of them are complete."""
    for output in outputs:
        if output.exists() and any(path and output.samefile(path) for path in inputs):
            raise ValueError(f"{output} is an input, and would be overwritten. Choose another --output.")
    with ExitStack() as stack:
        yield [stack.enter_context(replacing(output)) for output in outputs]
    logger.info(f"Wrote {', '.join(map(str, outputs))}")


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """Make a folder, and take it away again if it stays empty."""
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
