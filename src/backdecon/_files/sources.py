"""Opening files: compressed text, archives, workbooks and R's objects, each as a set of named sheets."""

import bz2
import csv
import datetime as dt
import gzip
import lzma
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from io import BytesIO, TextIOWrapper
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias
from unicodedata import normalize

import pandas as pd

from backdecon._core.messages import listed

from .layouts import OTHER_FORMATS, SAMPLE_FILES, SIDE_FILES

FilePath: TypeAlias = str | PathLike[str]
File: TypeAlias = Path | zipfile.Path
Sheet: TypeAlias = list[str] | pd.DataFrame
"""Lines of delimited text, or a table that R had already parsed."""

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FIRST_TYPED_YEAR = 1930
"""Excel makes no earlier date of what is typed, so an earlier one is a number in a cell that is formatted as a date."""


@contextmanager
def reading(path: File) -> Iterator[None]:
    """Name the file in whatever goes wrong with its content."""
    failed = f"Cannot read {str(path)!r}:"
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except UnicodeDecodeError as error:
        found = error.object[max(0, error.start - 20) : error.end + 10]
        raise ValueError(
            f"{failed} it is not UTF-8 text (see {str(found)[1:]}). It may be in a Windows encoding or in UTF-16, "
            "which cannot be told apart surely. Save it again as 'CSV UTF-8' or as an Excel workbook."
        ) from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{failed} {str(error).strip()}") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise ValueError(f"{failed} it is damaged or cut short ({error}). Copy or download it again.") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Run another library's parser, which warns of what we do not use and fails in any way on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(
            f"it is damaged, cut short or not {kind} that can be read ({error!r}). "
            "Copy it again, or save the table alone."
        ) from error


def files_in(path: Path, but: Path | None = None) -> list[File]:
    """List the tables of a folder or an archive. Among a program's output, these are its files of counts."""
    files: list[File]
    if path.is_dir():
        files = [file for file in sorted(path.rglob("*")) if file.is_file()]
        top = [file for file in files if file.parent == path]
    else:
        with reading(path):
            archive = zipfile.ZipFile(BytesIO(path.read_bytes())) if path.suffix.lower() == ".zip" else _as_zip(path)
        archive.filename = str(path)
        files = top = [zipfile.Path(archive, name) for name in sorted(archive.namelist()) if not name.endswith("/")]
    for found in (*([file for file in files if fnmatchcase(file.name, name)] for name in SAMPLE_FILES), top):
        found = [file for file in found if not (but and isinstance(file, Path) and file.samefile(but))]
        if tables := [file for file in found if not SIDE_FILES.fullmatch(file.name)]:
            return tables
    raise ValueError(f"{str(path)!r} holds no tables. Pass a list of the files.")


def _as_zip(path: Path) -> zipfile.ZipFile:
    """Repack a tar file in memory, since only a zip file's members can be handled as paths."""
    packed = BytesIO()
    with tarfile.open(path) as tar, zipfile.ZipFile(packed, "w") as archive:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                archive.writestr(member.name.removeprefix("./"), content.read())
    return zipfile.ZipFile(packed)


def is_archive(path: File) -> bool:
    """Whether this is a zip or tar file. A workbook is a zip file too, so that only the name tells."""
    return path.name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz"))


@contextmanager
def open_text(path: File) -> Iterator[TextIOWrapper]:
    """Open a file as text. Its content shows whether it is compressed, since browsers unpack without renaming."""
    raw: IO[bytes]
    with path.open("rb") as raw:
        start = raw.read(8)
        raw.seek(0)
        opener = next((opener for magic, opener in _COMPRESSIONS.items() if start.startswith(magic)), None)
        with TextIOWrapper(opener(raw) if opener else raw, encoding="utf-8-sig") as text:
            yield text


def open_sheets(path: File, sheet: str | None = None) -> dict[str, Sheet]:
    """Return a file's tables by name, or only the one that is asked for."""
    sheets: dict[str, Sheet]
    if is_archive(path) and isinstance(path, Path):
        files = {file.name: file for file in files_in(path)}
        chosen = [files[sheet]] if sheet in files else files.values()
        sheets = {name: table for file in chosen for name, table in open_sheets(file).items()}
    else:
        with open_text(path) as text:
            stream: Any = text.buffer
            if path.name.lower().removesuffix(".gz").endswith((".rds", ".rda", ".rdata")):
                sheets = _read_r(stream.read(), path.name)
            elif stream.peek(4)[:4] in _WORKBOOKS:
                sheets = _read_workbook(stream.read(), sheet)
            elif kinds := [kind for start, kind in OTHER_FORMATS.items() if stream.peek(30).startswith(start)]:
                raise ValueError(f"it is no table, but {kinds[0]}. Save the table as CSV or as an Excel workbook.")
            else:
                return {path.name: [line if line.isascii() else _plain(line) for line in text]}
    if sheet is None:
        return sheets
    if sheet not in sheets and not (is_archive(path) and sheet in files):
        raise ValueError(f"it has no sheet {sheet!r}, only {listed(sheets)}.")
    return {sheet: sheets[sheet]} if sheet in sheets else sheets


def _plain(text: str) -> str:
    """Remove the differences that nobody sees: no-break spaces, and accents that macOS stores apart from letters."""
    return normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def _read_workbook(content: bytes, sheet: str | None) -> dict[str, Sheet]:
    """Spell each sheet as text, so that one parser reads both."""
    with parsing("a workbook"), pd.ExcelFile(BytesIO(content)) as book:
        names = [sheet] if sheet in book.sheet_names else None
        sheets = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
        epoch = getattr(book.book, "epoch", dt.datetime(1899, 12, 30))
    texts = {
        name: cells.apply(_without_date_format, epoch=epoch).to_csv(sep="\t", header=False, index=False)
        for name, cells in sheets.items()
    }
    return {name: [f"{line}\n" for line in _plain(text).split("\n")] for name, text in texts.items()}


def _without_date_format(column: pd.Series, epoch: dt.datetime) -> pd.Series:
    from openpyxl.utils.datetime import to_excel

    dates = {row: cell for row, cell in enumerate(column) if isinstance(cell, dt.datetime | dt.time)}
    years = [date.year for date in dates.values() if isinstance(date, dt.datetime)]
    # Times alone, such as the hour of sampling, are meant as times.
    if max(years, default=0) < _FIRST_TYPED_YEAR and dates and (years or set(dates.values()) == {dt.time()}):
        column = column.copy()
        column.iloc[list(dates)] = [f"{to_excel(date, epoch):.10g}" for date in dates.values()]
    return column


def _read_r(content: bytes, name: str) -> dict[str, Sheet]:
    import rdata

    with parsing("a file of R's"):
        parsed = rdata.parser.parse_data(content, extension=".rda" if content.startswith(b"RD") else ".rds")
        tables: dict[str, Sheet] = dict(_tables_in(rdata.conversion.convert(parsed, default_encoding="utf-8"), ""))
    if not tables:
        raise ValueError(
            "it holds no data frame, and no matrix with row and column names. In R, save the counts alone, as in "
            "`saveRDS(as.matrix(assay(x)), 'counts.rds')`."
        )
    return {key or name: table for key, table in tables.items()}


def _tables_in(item: Any, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Search R's lists and objects for tables, and name them as R does: `txi$counts`."""
    if isinstance(item, dict | SimpleNamespace):
        for key, part in (item if isinstance(item, dict) else vars(item)).items():
            yield from _tables_in(part, f"{name}${key}".lstrip("$"))
    elif isinstance(item, pd.DataFrame):
        # R numbers the rows that have no names.
        is_numbered = item.index.dtype.kind in "iu" and any(dtype.kind == "O" for dtype in item.dtypes)
        is_running = item.index.equals(pd.RangeIndex(1, len(item) + 1))
        yield name, item.reset_index(drop=True) if is_numbered or is_running else item
    elif len(getattr(item, "coords", ())) == 2:
        yield name, item.to_pandas().rename_axis(index=None, columns=None)
