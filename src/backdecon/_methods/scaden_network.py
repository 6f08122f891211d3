"""Scaden's networks and their training, in PyTorch.

The inputs are all positive and much alike, so many units of the first layer soon respond to no training mixture.
Such a unit gets no gradient ever again. Training goes on without it, and it is put back for prediction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backdecon._core.messages import progress
from backdecon._core.types import Floats, Ints

if TYPE_CHECKING:
    import torch


class Architecture(NamedTuple):
    """The hidden layers of one network."""

    widths: tuple[int, ...]
    dropout: tuple[float, ...]


ARCHITECTURES = (
    Architecture((256, 128, 64, 32), (0, 0, 0, 0)),
    Architecture((512, 256, 128, 64), (0, 0.3, 0.2, 0.1)),
    Architecture((1024, 512, 256, 128), (0, 0.6, 0.3, 0.1)),
)
BATCH_SIZE = 128
LEARNING_RATE = 1e-4
EPSILON = 1e-7
RETIRE_EVERY = 50
# A unit is at rest once Adam's momentum could move none of its weights by a thousandth of one step.
_AT_REST = 1e-4 * EPSILON


def check_device(device: str) -> None:
    """Refuse a device that this installation of PyTorch cannot train on."""
    import torch

    try:
        torch.rand(1, generator=torch.Generator(device), device=device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(
            f"PyTorch {torch.__version__} cannot use device={device!r}. Pass device='cpu', or install a build of "
            "PyTorch for your accelerator and name that, such as 'cuda' or 'mps'."
        ) from error


def train(
    architecture: Architecture, inputs: Floats, targets: Floats, rng: np.random.Generator, *, steps: int, device: str
) -> Callable[[Floats], Floats]:
    """Fit a network to mixtures x genes and mixtures x types, and return its prediction function."""
    import torch

    def tensor(values: Floats) -> torch.Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), dtype=torch.float32, device=device)

    x, y = tensor(inputs), tensor(targets)
    widths = (x.shape[1], *architecture.widths, y.shape[1])
    parameters = [tensor(values).requires_grad_() for values in _glorot(widths, rng)]
    optimiser = torch.optim.Adam(parameters, lr=LEARNING_RATE, eps=EPSILON, fused=True)
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def drop(values: torch.Tensor, layer: int) -> torch.Tensor:
        if not (rate := architecture.dropout[layer]):
            return values
        return values * torch.empty_like(values).uniform_(generator=generator).ge_(rate).div_(1 - rate)

    retired = []
    for step, batch in enumerate(progress(islice(_batches(len(x), rng), steps), "Training Scaden", steps), 1):
        rows = torch.as_tensor(batch, device=device)
        with torch.enable_grad():
            torch.nn.functional.mse_loss(_forward(parameters, x.index_select(0, rows), drop), y[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
        if step % RETIRE_EVERY == 0:
            retired.append(_retire_dead_units(parameters, optimiser, x))

    trained = [values.detach() for values in parameters]
    trained[:3] = [torch.cat(pieces) for pieces in zip(trained[:3], *retired, strict=True)]
    return lambda samples: _forward(trained, tensor(samples), lambda values, _: values).cpu().numpy()


def _glorot(widths: tuple[int, ...], rng: np.random.Generator) -> Iterator[Floats]:
    """Yield each layer's weights and biases. The first three have a row for each unit of the first layer."""
    for layer, (n_in, n_out) in enumerate(pairwise(widths)):
        weights = rng.uniform(-1, 1, (n_in, n_out)) * np.sqrt(6 / (n_in + n_out))
        yield weights if layer else weights.T
        yield np.zeros(n_out)


def _batches(n_rows: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield full batches from one shuffle after another."""
    queue = np.empty(0, int)
    while True:
        while len(queue) < BATCH_SIZE:
            queue = np.concatenate([queue, rng.permutation(n_rows)])
        yield queue[:BATCH_SIZE]
        queue = queue[BATCH_SIZE:]


def _forward(
    parameters: list[torch.Tensor], x: torch.Tensor, drop: Callable[[torch.Tensor, int], torch.Tensor]
) -> torch.Tensor:
    x = parameters[1].addmm(x, parameters[0].T)
    for layer, (weights, biases) in enumerate(zip(parameters[2::2], parameters[3::2], strict=True)):
        x = biases.addmm(drop(x.relu_(), layer), weights)
    return x.softmax(dim=1)


def _retire_dead_units(
    parameters: list[torch.Tensor], optimiser: torch.optim.Adam, x: torch.Tensor
) -> list[torch.Tensor]:
    """Remove the first layer's units that are dead for good, and return their rows of its three parameters."""
    import torch

    incoming, biases, outgoing = (values.detach() for values in parameters[:3])
    momentum = torch.column_stack([optimiser.state[values]["exp_avg"] for values in parameters[:3]])
    at_rest = momentum.abs().amax(dim=1) < _AT_REST
    dead = at_rest.clone()
    dead[at_rest] = biases[at_rest].addmm(x, incoming[at_rest].T).amax(dim=0) <= 0
    for values in parameters[:3]:
        values.data = values.data[~dead]
        for moment in ("exp_avg", "exp_avg_sq"):
            optimiser.state[values][moment] = optimiser.state[values][moment][~dead]
    return [incoming[dead], biases[dead], outgoing[dead]]
