"""Scaden: three neural networks, trained on mixtures that are simulated from the reference's cells."""

from typing import Annotated, Any

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.fractions import normalised
from backdecon._core.types import MILLION, Floats
from backdecon._reference.sampling import CellSample
from backdecon._solvers.batches import map_batches

from .contract import Fit, Method, Problem
from .scaden_network import ARCHITECTURES, check_device, train

N_MIXTURES = 1_000
CELLS_PER_MIXTURE = 100
CELLS_PER_TYPE = 1_000
STEPS = 5_000
_SAMPLES_PER_BATCH = 512


def simulate(cells: CellSample, n_types: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return mixtures x genes, per million, and mixtures x types. The second half lacks some of the types."""
    n_present = np.where(np.arange(N_MIXTURES) < N_MIXTURES // 2, n_types, rng.integers(1, n_types, N_MIXTURES))
    present = rng.permuted(np.arange(n_types)[:, None] < n_present, axis=0)
    drawn = (CELLS_PER_MIXTURE * normalised(rng.random(present.shape) * present, axis=0)).astype(int)

    types, mixtures = np.divmod(np.repeat(np.arange(drawn.size), drawn.ravel()), N_MIXTURES)
    n_cells = np.bincount(cells.type, minlength=n_types)
    first = np.cumsum(n_cells) - n_cells
    rows = np.argsort(cells.type, kind="stable")[first[types] + rng.integers(n_cells[types])]
    # Every cell of a mixture gives the same amount of RNA, so the labels are fractions of RNA.
    weights = MILLION / cells.totals[rows] / drawn.sum(axis=0)[mixtures]
    membership = csr_array((weights, (mixtures, rows)), shape=(N_MIXTURES, len(cells.type)))
    return (membership @ cells.counts).toarray(), normalised(drawn, axis=0).T


def transform(samples: Floats) -> Floats:
    """Take logs and stretch each row over [0, 1]."""
    logs = np.log2(samples + 1)
    logs -= logs.min(axis=1, keepdims=True)
    spans = logs.max(axis=1, keepdims=True)
    return (logs / np.where(spans > 0, spans, 1)).astype(np.float32)


def scaden(
    bulk: Floats, cells: CellSample, n_types: int, rng: np.random.Generator, *, steps: int, device: str
) -> Floats:
    """Return the mean of the three networks' predictions, samples x types."""
    mixtures, fractions = simulate(cells, n_types, rng)
    inputs = transform(mixtures)
    networks = [train(layers, inputs, fractions, rng, steps=steps, device=device) for layers in ARCHITECTURES]

    def predict(batch: slice) -> Floats:
        samples = transform(bulk[:, batch].T)
        return np.mean([network(samples) for network in networks], axis=0, dtype=float)

    return np.concatenate(map_batches(predict, bulk.shape[1], _SAMPLES_PER_BATCH, "Predicting"))


def fit(problem: Problem, *, steps: int = STEPS, device: Annotated[Any, check_device] = "cpu") -> Fit:
    """Train each network for `steps` batches, on a PyTorch `device` such as ``"cuda"``."""
    # In name order, a seed gives each gene the same first weights however the user's tables were ordered.
    genes = np.argsort(problem.genes)
    cells = problem.cells(CELLS_PER_TYPE).select(genes)
    return Fit(
        fractions=scaden(problem.bulk[genes], cells, len(problem.types), problem.rng, steps=steps, device=device)
    )


METHOD = Method(
    name="scaden",
    fit=fit,
    needs="cells",
    fraction="rna",
    paper="Menden et al., Science Advances 6:eaba2619 (2020)",
    needs_single_cells=True,
    extra="torch",
)
