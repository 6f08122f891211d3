"""The gene subsets on which DWLS chooses its cap. Others change the fractions, so these are R's draws exactly."""

from functools import lru_cache

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import Bools, Ints

N_SUBSETS = 100


@lru_cache(maxsize=1)
def gene_subsets(n_genes: int) -> Bools:
    """Mark, as genes x subsets, what ``set.seed(i); sample(n_genes, n_genes %/% 2)`` draws for i = 1 … 100."""
    chosen, twister = np.ones((n_genes, N_SUBSETS), dtype=bool), np.random.MT19937(0)
    # R fills the Mersenne Twister's state from a congruential generator.
    scrambled = [np.arange(1, N_SUBSETS + 1, dtype=np.uint32)]
    for _ in range(675):
        scrambled.append(69069 * scrambled[-1] + 1)
    for subset, key in enumerate(np.transpose(scrambled[-624:])):
        twister.state = {"bit_generator": "MT19937", "state": {"key": key.tolist(), "pos": 624}}
        # A draw takes at most two words and succeeds more often than not, so this is over twice the need.
        words = (twister.random_raw(4 * n_genes + 1000) >> 16).astype(np.int64)
        chosen[_not_drawn(n_genes, words), subset] = False
    chosen.flags.writeable = False
    return chosen


@kernel(boundscheck=True)
def _not_drawn(n_genes: int, words: Ints) -> Ints:
    """Draw half of the genes by R's rejection sampling from 16-bit words, and return the others."""
    remaining, n, at = np.arange(n_genes), n_genes, 0
    while n > n_genes - n_genes // 2:
        bits, position = int(np.ceil(np.log2(n))), 0
        for _ in range(bits // 16 + 1):
            position, at = position << 16 | words[at], at + 1
        position %= 1 << bits
        if position < n:
            n -= 1
            remaining[position] = remaining[n]
    return remaining[:n]
