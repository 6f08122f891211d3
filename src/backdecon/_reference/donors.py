"""How types vary between donors, from sums to which each donor's cells are added once."""

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import MILLION, Floats, Ints

from .reference import DonorStatistics, Pools


class DonorSums:
    """Running sums over pools of one type and donor, so that no more than some pools need be held at a time."""

    def __init__(self, n_types: int, n_genes: int) -> None:
        self._by_gene = np.zeros((n_types, n_genes, 5))
        self._by_type = np.zeros((4, n_types))

    def add(self, pools: Pools) -> None:
        """Add pools that are complete."""
        _add_pools(self._by_gene, np.ascontiguousarray(pools.counts.T), pools.totals, pools.type)
        terms = (pools.totals > 0, pools.totals, pools.totals**2, pools.totals / pools.n_cells)
        self._by_type += [np.bincount(pools.type, term, len(self._by_gene)) for term in terms]

    def include(self, types: Ints, other: "DonorSums") -> None:
        """Add the sums of other pools, whose types are these of ours."""
        for own, by_gene in zip(types, other._by_gene, strict=True):
            self._by_gene[own] += by_gene
        self._by_type[:, types] += other._by_type

    def statistics(self) -> DonorStatistics:
        """Turn the sums into means and variances."""
        counts, squares, products, shares, squared_shares = self._by_gene.T
        n_donors, totals, squared_totals, sizes = self._by_type
        n, totals = np.maximum(n_donors, 1), np.where(totals > 0, totals, 1)
        correction = MILLION**2 * (n > 1) / np.maximum(n - 1, 1)
        rate = counts / totals
        excess = squares - rate * (2 * products - rate * squared_totals)
        return DonorStatistics(
            n_donors=n_donors.astype(int),
            cell_size=sizes / n,
            mean=np.ascontiguousarray(shares * (MILLION / n)),
            variance=np.ascontiguousarray(np.maximum(squared_shares - shares**2 / n, 0) * correction),
            variance_of_mean=np.ascontiguousarray(np.maximum(excess, 0) * (correction * n / totals**2)),
        )


@kernel()
def _add_pools(sums: Floats, counts: Floats, totals: Floats, types: Ints) -> None:
    detected = np.empty(counts.shape[1] + 1, np.uint32)
    for pool in range(len(types)):
        own, row, total = sums[types[pool]], counts[pool], totals[pool]
        # Listing the genes first spares an unpredictable branch.
        n = np.uint64(0)
        for column in range(len(row)):
            detected[n] = column
            n += np.uint64(row[column] != 0)
        per_count = 1 / total
        for i in range(n):
            gene = detected[i]
            count = row[gene]
            share = count * per_count
            own[gene, 0] += count
            own[gene, 1] += count * count
            own[gene, 2] += count * total
            own[gene, 3] += share
            own[gene, 4] += share * share
