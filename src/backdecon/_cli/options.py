"""Options that several commands share."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from threadpoolctl import threadpool_limits

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _limit_threads(context: click.Context, _: click.Parameter, threads: int | None) -> None:
    if threads is not None:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        context.with_resource(threadpool_limits(threads))  # NumPy has read that variable already


def _limit_messages(_: click.Context, __: click.Parameter, quiet: bool) -> None:
    logging.getLogger("backdecon").setLevel("INFO" if sys.stderr.isatty() and not quiet else "WARNING")


cell_options = _together(
    click.option("--groupby", metavar="COLUMN", help="The column of the cells' .obs that holds their types."),
    click.option("--donor-key", metavar="COLUMN", help="The column that holds their donors. Give it if there is one."),
    click.option("--layer", metavar="NAME", help="The layer with the cells' counts, or 'raw'.  [default: found]"),
    click.option("--malignant", metavar="TYPE", multiple=True, help="For tumours: a malignant type. Can be repeated."),
)
group_options = _together(
    click.option(
        "--groups",
        metavar="COLUMN",
        multiple=True,
        help="A column of the metadata whose groups the report compares. Can be repeated.  [default: those with two "
        "to six groups]",
    ),
    click.option("--control", metavar="GROUP", help="The group that the others are compared with."),
    click.option("--covariate", "covariates", metavar="COLUMN", multiple=True, help="Adjust for it. Can be repeated."),
    click.option("--pair-key", metavar="COLUMN", help="The column of subjects, if each has a sample in every group."),
)
run_options = _together(
    click.option(
        "--threads",
        type=click.IntRange(1),
        metavar="N",
        callback=_limit_threads,
        expose_value=False,
        help="Use at most this many cores.  [default: all]",
    ),
    click.option(
        "-q",
        "--quiet",
        is_flag=True,
        callback=_limit_messages,
        expose_value=False,
        help="Show no progress on a terminal.",
    ),
)
