"""A comparison as the long, flat tables that ``mdata.uns`` holds, and back."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.types import BASELINE, Labels
from backdecon._store.migrations import upgraded_record
from backdecon._store.slots import FORMAT_VERSION

from .comparison import Candidate, Comparison, ExpressionModel, Ranking, Split

TEXT_SCORES = ["model", "method", "hypothesis", "table"]


def record_of(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the record of the call that started a comparison."""
    return stored.get("record") or upgraded_record({"parameters": stored["parameters"]}, "backward")


def order_of(names: pd.Index) -> str:
    """Digest names in their order."""
    return blake2b("\n".join(names.tolist()).encode(), digest_size=16).hexdigest()


def pack(comparison: Comparison) -> dict[str, Any]:
    """Turn a comparison into what HDF5 and zarr can hold. Names are values, never keys."""
    split, ranking, markers = comparison.split, comparison.ranking, comparison.markers
    reported = [comparison.reported] if comparison.reported else []
    # An expression model is laid out as a candidate without samples.
    alone = [
        Candidate(
            model=own.hypothesis,
            method=BASELINE,
            fractions=np.empty((0, len(own.types))),
            fraction="cell",
            expression=own,
        )
        for own in comparison.expressions
    ]
    roles = {"template": alone, "candidate": comparison.candidates, "reported": reported, "baseline": ranking.baselines}
    models = [(role, model) for role, members in roles.items() for model in members]
    labels = {"subtype": split.subtypes, "cell_type": split.types, "donor": split.donors}
    groups = markers.cat.categories
    return {
        "format_version": FORMAT_VERSION,
        "record": dict(comparison.record),
        **{name: getattr(comparison, name) for name in ("zeros", "fingerprint", "cell_order", "seed", "temperature")},
        **({} if comparison.cell_size is None else {"cell_size": comparison.cell_size}),
        "can_rank": ranking.can_rank,
        "is_clear": ranking.is_clear,
        "resampled": ranking.resampled,
        "scores": ranking.scores.astype(dict.fromkeys(TEXT_SCORES, "category")),
        "assignments": ranking.assignments,
        "cells": pd.DataFrame(
            {"held_out": split.held_out} | {name: pd.Categorical.from_codes(*by) for name, by in labels.items() if by}
        ),
        "samples": pd.DataFrame(
            {
                "sample": pd.Categorical(comparison.samples),
                "subtype": pd.Categorical.from_codes(split.sample_subtypes, split.subtypes.names),
            }
        ),
        "markers": pd.DataFrame({"gene": pd.Categorical(markers.index), "gene_group": markers.array}),
        "zero_grid": _long(
            [comparison.zero_grid.to_numpy()], "z", gene_group=groups, among=[comparison.zero_grid.columns]
        ),
        "models": _text_table(
            [(role, model.model, model.method, model.expression.hypothesis, model.fraction) for role, model in models],
            ["role", "model", "method", "hypothesis", "fraction"],
        ).assign(own_signature=[model.expression.own_signature for _, model in models]),
        **_pack_models([model for _, model in models], comparison.samples, markers),
        "left_out": _text_table(list(comparison.left_out.items()), ["model", "reason"]),
        "patterns": comparison.patterns,
        "grid": comparison.grid,
    }


def unpack(stored: Mapping[str, Any]) -> Comparison:
    """Undo `pack`."""
    cells, samples = stored["cells"], stored["samples"]
    markers = pd.Series(stored["markers"]["gene_group"].array, index=_text_index(stored["markers"]["gene"]))
    groups, grid = markers.cat.categories, stored["zero_grid"]
    models = _unpack_models(stored, len(markers), len(groups))

    def labels(column: pd.Series) -> Labels:
        return Labels(column.cat.codes.to_numpy(int), list(column.cat.categories))

    def having(role: str) -> list[Candidate]:
        return [model for model, its_role in zip(models, stored["models"]["role"], strict=True) if its_role == role]

    return Comparison(
        split=Split(
            subtypes=labels(cells["subtype"]),
            sample_subtypes=labels(samples["subtype"]).codes,
            held_out=cells["held_out"].to_numpy(),
            types=labels(cells["cell_type"]) if "cell_type" in cells else None,
            donors=labels(cells["donor"]) if "donor" in cells else None,
        ),
        samples=_text_index(samples["sample"]),
        markers=markers,
        zeros=stored["zeros"],
        zero_grid=pd.DataFrame(grid["z"].to_numpy().reshape(len(groups), -1), groups, list(grid["among"].unique())),
        fingerprint=stored["fingerprint"],
        cell_order=stored["cell_order"],
        expressions=[model.expression for model in having("template")],
        candidates=having("candidate"),
        ranking=Ranking(
            scores=scores_of(stored),
            assignments=stored["assignments"],
            can_rank=bool(stored["can_rank"]),
            is_clear=bool(stored["is_clear"]),
            resampled=stored["resampled"],
            baselines=having("baseline"),
        ),
        seed=int(stored["seed"]),
        cell_size=stored.get("cell_size"),
        reported=next(iter(having("reported")), None),
        temperature=float(stored["temperature"]),
        patterns=stored["patterns"],
        grid=stored["grid"],
        left_out=dict(stored["left_out"].itertuples(index=False)),
        record=record_of(stored),
    )


def scores_of(stored: Mapping[str, Any]) -> pd.DataFrame:
    """Return a copy of the scores."""
    return stored["scores"].astype(dict.fromkeys(TEXT_SCORES, str)).reset_index(drop=True)


def _pack_models(models: list[Candidate], samples: pd.Index, markers: pd.Series) -> dict[str, pd.DataFrame]:
    """Lay out the models' arrays. The column ``entry`` is a model's row in the table of models."""
    types = [model.expression.types for model in models]
    tables = [np.stack(list(model.expression.tables.values())) for model in models]
    return {
        "proportions": _long([model.fractions for model in models], "fraction", sample=samples, cell_type=types),
        "signatures": _long(
            [model.expression.signature for model in models], "value", gene=markers.index, cell_type=types
        ),
        "tables": _long(
            tables,
            "probability",
            table=[list(model.expression.tables) for model in models],
            gene_group=markers.cat.categories,
            cell_type=types,
            bin=pd.Index([str(i + 1) for i in range(tables[0].shape[-1])]),
        ),
    }


def _unpack_models(stored: Mapping[str, Any], n_markers: int, n_groups: int) -> list[Candidate]:
    def part(name: str, entry: int) -> pd.DataFrame:
        return stored[name].iloc[slice(*stored[name]["entry"].searchsorted([entry, entry + 1]))]

    models = []
    for entry, row in enumerate(stored["models"].itertuples()):
        signature, tables = part("signatures", entry), part("tables", entry)
        n_types, names = len(signature) // n_markers, list(tables["table"].unique())
        probabilities = tables["probability"].to_numpy().reshape(len(names), n_groups, n_types, -1)
        expression = ExpressionModel(
            types=list(signature["cell_type"].iloc[:n_types]),
            signature=signature["value"].to_numpy().reshape(n_markers, n_types),
            tables=dict(zip(names, probabilities, strict=True)),
            hypothesis=row.hypothesis,
            own_signature=row.own_signature,
        )
        fractions = part("proportions", entry)["fraction"].to_numpy().reshape(-1, n_types)
        models.append(
            Candidate(
                model=row.model, method=row.method, fractions=fractions, fraction=row.fraction, expression=expression
            )
        )
    return models


def _long(arrays: Sequence[np.ndarray], value: str, **axes: pd.Index | Sequence[Sequence[str]]) -> pd.DataFrame:
    """Stack arrays into a row per number. An axis is named by one index for all arrays, or by a list for each."""
    columns: dict[str, Any] = {"entry": np.repeat(np.arange(len(arrays), dtype=np.int16), [a.size for a in arrays])}
    for axis, (name, labels) in enumerate(axes.items()):
        if isinstance(labels, pd.Index):
            categories, positions = labels, [np.arange(array.shape[axis], dtype=np.int32) for array in arrays]
        else:
            known: dict[str, int] = {}
            positions = [np.array([known.setdefault(label, len(known)) for label in own], np.int32) for own in labels]
            categories = pd.Index(list(known))
        codes = [
            np.tile(own.repeat(np.prod(array.shape[axis + 1 :], dtype=int)), np.prod(array.shape[:axis], dtype=int))
            for own, array in zip(positions, arrays, strict=True)
        ]
        columns[name] = pd.Categorical.from_codes(np.concatenate(codes), categories.rename(None), validate=False)
    return pd.DataFrame(columns | {value: np.concatenate([array.ravel() for array in arrays])}, copy=False)


def _text_table(rows: list[tuple], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns, dtype=str).astype("category")


def _text_index(column: pd.Series) -> pd.Index:
    return pd.Index(list(column))
