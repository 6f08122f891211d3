"""The methods of one comparison, and how their failures are kept from ending it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from backdecon._core.messages import listed, progress, warn, without_progress
from backdecon._core.types import BASELINE, ENSEMBLE
from backdecon._reference.reference import Reference

from . import DEFAULT_METHOD, METHODS, PAPER_METHODS
from .choice import UserMethod, check_installed, check_options, find_method, require, unmet_need
from .contract import Method

T = TypeVar("T")

Methods = Sequence[str | UserMethod] | Mapping[str, str | UserMethod] | Literal["paper"] | None

RESERVED = ("equal", "pooled", "as in the reference", "no types", BASELINE, ENSEMBLE)


@dataclass
class Lineup:
    """The methods to run and their options, by name."""

    methods: dict[str, Method]
    options: Mapping[str, Mapping[str, Any]]
    by_name: bool
    """Whether the user named each method, so that none may be left out for its needs."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each method that did not run, or failed."""

    @property
    def has_default(self) -> bool:
        """Whether the default method takes part, which refuses tumours whose malignant type is not named."""
        return any(method.name == DEFAULT_METHOD for method in self.methods.values())

    def usable(self, reference: Reference | None, *, enough_samples: bool = True) -> dict[str, Method]:
        """Return the methods whose needs this reference meets, and note why the others are left out."""
        needs = {name: unmet_need(method, reference) for name, method in self.methods.items()}
        for name, method in self.methods.items():
            if self.by_name:
                require(method, reference)
            elif method.needs == "nothing" and not enough_samples:
                needs[name] = "as many samples as types"
        if reference is not None:  # without labels it goes without saying that methods which need them are left out
            self.left_out |= {name: f"needs {need}" for name, need in needs.items() if need}
            for options in self.options.values():
                reference.with_malignant(options.get("malignant"))  # refuses a name that is no type
        usable = {name: method for name, method in self.methods.items() if not needs[name]}
        for method in usable.values():
            check_installed(method)
        return usable

    def run(self, jobs: Mapping[str, Callable[[], T]], description: str = "Deconvolving") -> dict[str, T]:
        """Run each model's job. One that fails is left out with a warning, unless all fail."""
        done, errors = {}, {}
        for model, job in progress(jobs.items(), description):
            try:
                with without_progress():
                    done[model] = job()
            except Exception as error:  # noqa: BLE001  # reported below, and stored with the result
                errors[model] = error
        if not done:
            raise next(iter(errors.values()), ValueError("None of these methods can run on this reference."))
        for model, failure in errors.items():
            self.left_out[model] = f"failed: {failure}"
            warn(f"{model} failed and is left out of the comparison: {failure}")
        return done


def line_up(methods: Methods, options: Mapping[str, Mapping[str, Any]] | None) -> Lineup:
    """Find the methods and check their options, before any data are read."""
    by_name = not (methods is None or (isinstance(methods, str) and methods == "paper"))
    if methods is None:
        chosen = {name: method for name, method in METHODS.items() if method.extra is None}
    else:
        chosen = _named(methods if by_name else PAPER_METHODS)
    if unknown := [name for name in options or {} if name not in chosen]:
        raise ValueError(f"`options` has {listed(unknown)}, which are not among the methods {listed(chosen, 20)}.")
    own = {name: (options or {}).get(name, {}) for name in chosen}
    for name, method in chosen.items():
        check_options(method, own[name])
    return Lineup(chosen, own, by_name)


def check_model_names(names: Sequence[str]) -> None:
    """Refuse names that would not tell the models apart."""
    if not names or len(set(names)) < len(names) or any(not name or name in RESERVED for name in names):
        raise ValueError(
            f"The models need distinct names other than {listed(RESERVED, 10)}; found {listed(names, 20)}. "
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
