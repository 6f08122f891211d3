"""The methods of one comparison, and how their failures are kept from ending it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from backdecon._backward.comparison import BASELINE, ENSEMBLE, Candidate
from backdecon._backward.scoring import Trial
from backdecon._core.messages import listed, progress, warn
from backdecon._core.result import Estimate
from backdecon._core.types import Labels
from backdecon._inputs.inputs import Inputs
from backdecon._methods import METHODS, PAPER_METHODS
from backdecon.tl._basis import Basis, Settings, estimate
from backdecon.tl._choice import UserMethod, find_method, require, unmet_need

from .contract import Method
from .run import check_options

Methods = Sequence[str | UserMethod] | Mapping[str, str | UserMethod] | Literal["paper"] | None

RESERVED = ("equal", "pooled", "no types", BASELINE, ENSEMBLE)


class Entry(NamedTuple):
    """A method with its options."""

    method: Method
    options: Mapping[str, Any]


@dataclass
class Lineup:
    """The methods to run, by name, and the reasons for those that are left out."""

    entries: dict[str, Entry]
    left_out: dict[str, str]
    runs: dict[str, tuple[Entry, Estimate]] = field(default_factory=dict)
    """What ran, by model."""

    def run(
        self, trial: Trial, settings: Settings, bases: list[tuple[Basis, Candidate]], n_types: Sequence[int]
    ) -> list[Candidate]:
        """Cross the methods that take a reference with each basis, and the others with each number of types."""
        jobs: list[tuple[str, Entry, Basis, Candidate | None, int | None]] = []
        for name, entry in self.entries.items():
            if entry.method.needs == "nothing":
                basis, template = bases[0]
                if template.hypothesis:
                    basis = Basis(basis.genes, basis.markers)
                is_plain = len(n_types) == 1 and not template.hypothesis
                jobs += [(name if is_plain else f"{name} K={n}", entry, basis, None, n) for n in n_types]
            else:
                jobs += [(f"{name} {t.hypothesis}".rstrip(), entry, basis, t, None) for basis, t in bases]

        candidates, errors = [], {}
        for model, entry, basis, shared, n in progress(jobs, "Deconvolving"):
            try:
                result = estimate(entry.method, trial.inputs, basis, settings, entry.options, n)
                candidates.append(trial.candidate(model, result, shared))
                self.runs[model] = entry, result
            except Exception as error:  # noqa: BLE001  # reported below, and stored with the result
                errors[model] = error
        if not candidates:
            raise next(iter(errors.values()))
        for model, failure in errors.items():
            self.left_out[model] = f"failed: {failure}"
            warn(f"{model} failed and is left out of the comparison: {failure}")
        return candidates


def line_up(
    methods: Methods,
    options: Mapping[str, Mapping[str, Any]] | None,
    inputs: Inputs,
    types: Labels | None,
    donors: Labels | None,
    n_components: int,
) -> Lineup:
    """Check the methods against the cells that they would learn from. A method that was asked for by name must fit."""
    left_out = {}
    if methods is None or (isinstance(methods, str) and methods == "paper"):
        names = [name for name, method in METHODS.items() if method.extra is None] if methods is None else PAPER_METHODS
        needs = {name: unmet_need(METHODS[name], inputs, types, donors) for name in names}
        if inputs.bulk.n_obs < n_components:
            needs |= {name: "as many samples as types" for name in names if METHODS[name].needs == "nothing"}
        left_out = {name: f"needs {need}" for name, need in needs.items() if need}
        chosen = {name: METHODS[name] for name in names if name not in left_out}
    else:
        chosen = _named(methods)
        for method in chosen.values():
            require(method, inputs, types, donors)
    if unknown := [name for name in options or {} if name not in (*chosen, *left_out)]:
        raise ValueError(f"`options` has {listed(unknown)}, which are not among the methods {listed(chosen, 20)}.")
    entries = {name: Entry(method, (options or {}).get(name, {})) for name, method in chosen.items()}
    for entry in entries.values():
        check_options(*entry)
    # Without labels it goes without saying that methods which need them are left out.
    return Lineup(entries, {} if types is None else left_out)


def check_model_names(names: Sequence[str]) -> None:
    """Refuse names that would not tell the models apart."""
    if not names or len(set(names)) < len(names) or any(not name or name in RESERVED for name in names):
        raise ValueError(
            f"The models need distinct names other than {listed(RESERVED)}; found {listed(names, 20)}. "
            "Name them by passing a dict."
        )


def numbers_of_types(n_types: int | Sequence[int] | None, default: Sequence[int]) -> list[int]:
    """Check the numbers of components for the reference-free methods."""
    numbers = np.unique(default if n_types is None else n_types)
    if numbers.size == 0 or numbers.dtype.kind not in "iu" or numbers.min() < 2:
        raise ValueError(f"`n_types` must be one or more whole numbers of at least 2, found {n_types!r}.")
    return numbers.tolist()


def _named(methods: Sequence[str | UserMethod] | Mapping[str, str | UserMethod] | Callable) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        pairs = [(str(name), find_method(method)) for name, method in methods.items()]
    else:
        found = map(find_method, [methods] if isinstance(methods, str) or callable(methods) else methods)
        pairs = [(method.name, method) for method in found]
    check_model_names([name for name, _ in pairs])
    return dict(pairs)
