"""Write a file whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write to, which takes the place of `path` only if no error occurs."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to write {path.name} in. Create it first.")
    target = path.resolve()  # a link stays a link
    with TemporaryDirectory(prefix=".backdecon-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(target)
