"""A user's tree of types, as the branch that each type is in at each depth."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Ints
from backdecon._tables.labels import as_text

Tree: TypeAlias = Mapping[Any, Any]
"""Maps a branch to its children, as a list or a further dict, or else a type or a branch to its parent."""


def read_tree(tree: Tree | None, types: list[str]) -> list[Ints]:
    """Return each type's branch at each depth from the top, or -1 where the type hangs higher than that."""
    if tree is None:
        return []
    if not isinstance(tree, Mapping | pd.Series):
        raise TypeError(f"`tree` must be a dict such as {{'T cells': ['CD4', 'CD8']}}, found {type(tree).__name__}.")
    parents: dict[str, str] = {}
    for child, parent in _edges(tree):
        if parents.setdefault(child, parent) != parent:
            raise ValueError(f"`tree` has {child!r} under both {parents[child]!r} and {parent!r}. Keep one.")
    if strangers := [name for name in parents if name not in types and name not in parents.values()]:
        raise ValueError(f"`tree` has {listed(strangers)}, and the reference has the types {listed(types, 20)}.")
    paths = [_path(name, parents) for name in types]
    return [
        pd.factorize(pd.Series([path[depth] if depth < len(path) else None for path in paths], dtype=object))[0]
        for depth in range(max(map(len, paths)))
    ]


def _edges(tree: Tree) -> Iterator[tuple[str, str]]:
    """Yield each child with its parent."""
    for name, other in tree.items():
        if pd.api.types.is_list_like(other):
            for child in [other] if isinstance(other, Mapping) else other:
                names = child if isinstance(child, Mapping) else [child]
                yield from ((as_text(own), as_text(name)) for own in names if as_text(own) != as_text(name))
                yield from _edges(child) if isinstance(child, Mapping) else ()
        elif not pd.isna(other) and as_text(other) != as_text(name):
            yield as_text(name), as_text(other)


def _path(name: str, parents: Mapping[str, str]) -> list[str]:
    """Return the branches above a type, from the top. A type that has children is in the branch of its own name."""
    path = [name] if name in parents.values() else []
    while name in parents:
        if (name := parents[name]) in path:
            raise ValueError(f"`tree` has {name!r} below itself.")
        path.insert(0, name)
    return path
