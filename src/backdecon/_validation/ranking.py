"""The outcome of a cross-validation: its models, their ranking and its verdict, and the form in which it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from backdecon._core.fractions import FRACTION_NAMES, Fraction
from backdecon._core.messages import counted
from backdecon._core.types import BASELINE, ENSEMBLE, Floats, Ints
from backdecon._store.slots import FORMAT_VERSION

from .held_out import N_GROUPS, standard_error
from .reliability import Reliability
from .verdict import describe_left_out, describe_rivals, find_model

EQUAL, OWN_CELLS = "equal", "as in the reference"
TRACKING_SAMPLES = 3
"""The fewest samples whose differences are scored."""
TRACKING_WEIGHT = 0.25
"""Most of the error of level is the platform's, which no model removes. So it moves less, and must weigh more."""


@dataclass(frozen=True, kw_only=True)
class ScoredModel:
    """One method with one reference, a baseline, or a result that was made elsewhere."""

    model: str
    method: str
    reference: str
    types: list[str]
    fractions: Floats
    """Samples x types, from all genes."""
    fraction: Fraction
    errors: Floats
    """The logarithms of the errors of level and of tracking, as 2 x replicates."""
    held_out: bool = True
    reliability: Reliability


@dataclass(frozen=True, kw_only=True)
class ReferenceMarkers:
    """A reference's marker panel, in a form that outlasts the reference."""

    name: str
    types: list[str]
    cell_size: Floats | None = None
    genes: np.ndarray
    """As the bulk names them."""
    owners: Ints
    profiles: Floats
    margins: Floats
    folds: Ints


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    """All that is needed to report on a cross-validation, and to add to it."""

    models: list[ScoredModel]
    references: list[ReferenceMarkers]
    samples: Ints
    """The rows of the samples that were scored."""
    ensemble: ScoredModel | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_tracking(self) -> bool:
        """Whether there are enough samples to score their differences."""
        return len(self.samples) >= TRACKING_SAMPLES

    def error(self, model: ScoredModel) -> Floats:
        """Return the logarithm of a model's overall error in each replicate."""
        weight = TRACKING_WEIGHT * self.has_tracking
        return np.array([1 - weight, weight]) @ model.errors

    @cached_property
    def contenders(self) -> list[ScoredModel]:
        """The models that can win, best first. Results from elsewhere are among them only if there are no others."""
        models = sorted((own for own in self.models if own.method != BASELINE), key=lambda own: self.error(own)[0])
        return [own for own in models if own.held_out] or models

    def weights(self) -> dict[str, float]:
        """Weigh the models that have the best one's types and kind of fraction by their chance to be as good."""
        best = self.contenders[0]
        alike = [own for own in self.contenders if set(own.types) == set(best.types) and own.fraction == best.fraction]
        gaps = np.array([self.error(own) - self.error(best) for own in alike])
        chances = ndtr(-gaps[:, 0] / (standard_error(gaps) + 1e-12))
        return dict(zip((own.model for own in alike), chances / chances.sum(), strict=True))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per model, best first. Errors become the shares that are removed of those of equal fractions."""
        best, equal, models = self.contenders[0], self.model(EQUAL), self.models
        gaps = np.array([self.error(own) - self.error(best) for own in models])
        margin, best_error = stdtrit(N_GROUPS - 1, 0.975) * standard_error(gaps), self.error(best) - self.error(equal)
        level, tracking = 0 - np.expm1([own.errors[:, 0] - equal.errors[:, 0] for own in models]).T

        def distance(gap: Floats) -> Floats:
            return 0 - np.exp(best_error[0]) * np.expm1(gap)

        weights = self.weights()
        table = pd.DataFrame(
            {name: [getattr(own, name) for own in models] for name in ("model", "method", "reference")}
        )
        table = table.assign(
            score=[0 - np.expm1(self.error(own)[0] - self.error(equal)[0]) for own in models],
            level=level,
            tracking=tracking if self.has_tracking else np.nan,
            distance=distance(gaps[:, 0]),
            distance_lower=distance(gaps[:, 0] + margin),
            distance_upper=distance(gaps[:, 0] - margin),
            tied_with_best=gaps[:, 0] <= margin,
            held_out=[own.held_out for own in models],
            weight=[weights.get(own.model, 0.0) for own in models],
        )
        return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    @property
    def can_rank(self) -> bool:
        """Whether the best model beats every baseline by more than chance."""
        return not self.scores["tied_with_best"][self.scores["method"] == BASELINE].any()

    def model(self, name: str) -> ScoredModel:
        """Look a model up."""
        ensemble = self.ensemble or self.contenders[0]
        return find_model({own.model: own for own in self.models} | {ENSEMBLE: ensemble}, name)

    def describe(self) -> list[str]:
        """Say in a few sentences what was found."""
        scores, best = self.scores, self.contenders[0]
        genes = "held-out genes" if best.held_out else "the marker genes"
        if self.can_rank:
            lines = [
                f"{best.model} predicts {genes} best, and clearly better than the baselines.",
                describe_rivals(scores[scores["model"].isin([own.model for own in self.contenders[1:]])]),
            ]
        else:
            lines = [
                f"These data cannot rank the methods: none predicts {genes} clearly better than ignoring the bulk.",
                "The samples may be too few or too alike, or the reference may not suit them.",
            ]
        if (reported := self.record.get("model")) is not None:
            kind = FRACTION_NAMES[self.model(reported).fraction]
            lines.append(f"Reported: the {kind} of {reported}, refitted on all genes.")
        n_markers = len(np.unique(np.concatenate([own.genes for own in self.references])))
        basis = "level (how many?) and tracking (more in which samples?)"
        basis = basis if self.has_tracking else f"level alone, since tracking needs {TRACKING_SAMPLES} samples"
        lines.append(f"Scored on {n_markers:,} markers in {counted(len(self.samples), 'sample')}, by {basis}.")
        if outside := [own.model for own in self.models if not own.held_out]:
            lines.append(
                f"Not held out: {', '.join(outside)}. A result from another program may have seen the scored genes, "
                "which flatters it."
            )
        return [*lines, describe_left_out(self.left_out)]

    def pack(self) -> dict[str, Any]:
        """Turn it into what HDF5 and zarr can hold. Names are values, never keys."""

        def packed(part: ScoredModel | ReferenceMarkers) -> dict[str, Any]:
            return vars(part) | {"types": np.array(part.types, dtype=object)}

        return {
            "format_version": FORMAT_VERSION,
            "record": dict(self.record),
            "samples": self.samples,
            "models": {str(k): packed(own) for k, own in enumerate(self.models)},
            "references": {str(k): packed(own) for k, own in enumerate(self.references)},
            "ensemble": self.ensemble and packed(self.ensemble),
            "left_out": {str(k): np.array(item, dtype=object) for k, item in enumerate(self.left_out.items())},
        }

    @classmethod
    def unpack(cls, stored: Mapping[str, Any]) -> Self:
        """Undo `pack`."""

        def in_order(name: str) -> list[Any]:
            return [stored[name][str(k)] for k in range(len(stored[name]))]

        def fields(part: Mapping[str, Any]) -> dict[str, Any]:
            return {**part, "types": list(part["types"])}

        return cls(
            models=[ScoredModel(**fields(own)) for own in in_order("models")],
            references=[ReferenceMarkers(**fields(own)) for own in in_order("references")],
            samples=stored["samples"],
            ensemble=ScoredModel(**fields(stored["ensemble"])) if stored.get("ensemble") else None,
            left_out=dict(in_order("left_out")),
            record=stored["record"],
        )


def is_cross_validation(stored: Mapping[str, Any]) -> bool:
    """Tell a stored cross-validation from a backward deconvolution."""
    return "references" in stored
