"""The gene subsets on which DWLS chooses its cap. Others change the fractions, so these are R's draws exactly."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

import numpy as np

from backdecon._core.types import Bools

N_SUBSETS = 100


@lru_cache(maxsize=1)
def gene_subsets(n_genes: int) -> Bools:
    """Mark, as genes x subsets, what ``set.seed(i); sample(n_genes, n_genes %/% 2)`` draws for i = 1 … 100."""
    chosen = np.zeros((n_genes, N_SUBSETS), dtype=bool)
    for subset in range(N_SUBSETS):
        words = _random_words(subset + 1)
        remaining = list(range(n_genes))
        for _ in range(n_genes // 2):
            position = _below(len(remaining), words)
            remaining[position] = remaining[-1]
            remaining.pop()
        chosen[:, subset] = True
        chosen[remaining, subset] = False
    chosen.flags.writeable = False
    return chosen


def _random_words(seed: int) -> Iterator[int]:
    """Yield the top 16 bits of each output of the Mersenne Twister, seeded as R seeds it."""
    scrambled = list(accumulate(range(675), lambda state, _: (69069 * state + 1) % 2**32, initial=seed))
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": np.array(scrambled[-624:], np.uint32), "pos": 624}}
    while True:
        yield from (twister.random_raw(1024) >> 16).tolist()


def _below(limit: int, words: Iterator[int]) -> int:
    bits = (limit - 1).bit_length()
    while True:
        value = 0
        for _ in range(bits // 16 + 1):
            value = value << 16 | next(words)
        value %= 1 << bits
        if value < limit:
            return value
