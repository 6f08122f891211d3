"""Measure Scaden's accuracy and time, beside the same three networks in a plain PyTorch loop.

Usage: BACKDECON_REFERENCE_DATA=FOLDER OMP_NUM_THREADS=1 python benchmarks/scaden.py [SECTION ...]
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from jobs import MID_SIZE
from mudata import MuData
from sections import DISTINCT_TYPES, main, read
from torch import nn

import backdecon as bd
from backdecon._methods import scaden
from backdecon._methods.scaden_network import BATCH_SIZE, EPSILON, LEARNING_RATE, Architecture


def train_plainly(
    architecture: Architecture,
    inputs: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
    *,
    steps: int,
    **_: str,
) -> Callable[[np.ndarray], np.ndarray]:
    """Train one network with PyTorch's stock layers and optimiser."""
    torch.manual_seed(rng.integers(2**63))
    x, y = torch.tensor(inputs), torch.tensor(targets, dtype=torch.float32)
    widths = (x.shape[1], *architecture.widths, y.shape[1])
    linear = [nn.Linear(*shape) for shape in pairwise(widths)]
    for layer in linear:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    network = nn.Sequential()
    for layer, rate in zip(linear[:-1], architecture.dropout, strict=True):
        network.extend([layer, nn.ReLU(), nn.Dropout(rate)])
    network.extend([linear[-1], nn.Softmax(dim=1)])

    optimiser = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, eps=EPSILON)
    for _step in range(steps):
        batch = torch.randperm(len(x))[:BATCH_SIZE]
        optimiser.zero_grad()
        nn.functional.mse_loss(network(x[batch]), y[batch]).backward()
        optimiser.step()
    network.eval().requires_grad_(False)
    return lambda samples: network(torch.tensor(samples)).numpy()


def accuracy(mdata: MuData) -> dict[str, float]:
    """Correlate the latest result with the truth."""
    result, truth = bd.get.proportions(mdata), mdata["bulk"].obsm["truth"]
    return {"pooled r": result.stack().corr(truth.stack()), "mean r of a type": result.corrwith(truth).mean()}


def held_out() -> pd.DataFrame:
    """Mixtures of held-out pbmc3k cells of five distinct types and of all nine, without a platform effect."""
    cells, rows = read("pbmc3k"), {}
    for name, own in {"five": cells[cells.obs["cell_type"].isin(DISTINCT_TYPES)].copy(), "nine": cells}.items():
        mdata = bd.datasets.pseudobulk(own, "cell_type", platform=0)
        bd.tl.deconvolve(mdata, "cell_type", method="scaden")
        rows[name] = accuracy(mdata)
    return pd.DataFrame(rows).T


def speed() -> pd.DataFrame:
    """The mid-size job with each way of training. Simulation and prediction are the same in both."""
    mdata, rows = MID_SIZE.in_memory(), {}
    call = partial(bd.tl.deconvolve, mdata, "cell_type", method="scaden", markers=MID_SIZE.markers)
    call(steps=1)
    for name, train in {"backdecon": scaden.train, "plain loop": train_plainly}.items():
        with patch.object(scaden, "train", train):
            start = time.process_time()
            call()
            rows[name] = {"CPU seconds": time.process_time() - start, **accuracy(mdata)}
    return pd.DataFrame(rows).T


def gpu() -> pd.DataFrame:
    """The mid-size job on the processor and on a CUDA device, if there is one, in seconds on the clock."""
    mdata, rows = MID_SIZE.in_memory(), {}
    for device in ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]:
        call = partial(bd.tl.deconvolve, mdata, "cell_type", method="scaden", markers=MID_SIZE.markers, device=device)
        call(steps=1)
        start = time.perf_counter()
        call()
        seconds, first = time.perf_counter() - start, bd.get.proportions(mdata)
        call()
        change = (bd.get.proportions(mdata) - first).abs().max(axis=None)
        rows[device] = {"seconds": seconds, **accuracy(mdata), "change on repeating": change}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    main(__doc__, [held_out, speed, gpu])
