"""Linear ν-support-vector regression with C = 1, for many targets on one design.

The primal has only K + 2 unknowns once each gene's excess ξ is eliminated:

    minimise ½|w|² + Gνε + Σξ   subject to   ε + ξ - r ≥ 0,   ε + ξ + r ≥ 0,   ξ ≥ 0,   with r = y - Sw - c.

Mehrotra's predictor-corrector method solves it. A point holds problems x 6 x genes: the slacks of
the constraints above, then their multipliers. For ν < 1, ε ≥ 0 holds at the optimum by itself.
"""

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.kernels import kernel
from backdecon._core.messages import warn
from backdecon._core.types import Floats

from .gram import WeightedGram
from .least_squares import least_squares

_MAX_STEPS = 300
_TOLERANCE = 1e-9  # mean product of a slack and its multiplier, for standardised data
_ROUGH = 1e-4  # above this product, single precision is enough for Newton's matrix
_loop = kernel(fastmath={"reassoc", "contract"}, error_model="numpy")


def nu_svr(design: Floats, targets: Floats, nu: Floats) -> Floats:
    """Return the weights w, N x K, for a design, genes x K, N standardised targets, N x genes, and their ν."""
    n_genes, k = design.shape
    design = np.column_stack([design, np.ones(n_genes)])
    rough_gram, gram = WeightedGram(design, np.float32), WeightedGram(design)
    coefficients, point = _start(design, targets)
    changes = np.empty_like(point)

    active = np.arange(len(targets))
    for _ in range(_MAX_STEPS):
        gap = _mean_product(point)
        if not (going := gap > _TOLERANCE).any():
            break
        if not going.all():
            active, gap, point = active[going], gap[going], point[going]
        change = changes[: len(active)]
        newton = _Newton(design, rough_gram if gap.min() > _ROUGH else gram, coefficients[active], nu[active], point)

        change.fill(0)
        _, length = newton.solve(np.zeros(len(active)), change)
        predicted = (1 - length) * gap + length**2 * _mean_product(change)
        d_coefficients, length = newton.solve(gap * (predicted / gap) ** 3, change)

        coefficients[active] += 0.99 * length[:, None] * d_coefficients
        change *= 0.99 * length[:, None, None]
        point += change
    else:
        warn(f"{len(active)} support-vector regressions had not converged after {_MAX_STEPS} steps.")
    return coefficients[:, :k]


def _start(design: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return the ridge regression's coefficients, and a point around them whose products are alike."""
    coefficients = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ targets.T).T
    residuals = targets - coefficients @ design.T
    excess = np.abs(residuals) + 2 * np.abs(residuals).mean(axis=1, keepdims=True) + 1e-3
    slack = np.stack([excess - residuals, excess + residuals, excess], axis=1)
    return coefficients, np.concatenate([slack, normalised(1 / slack, axis=1)], axis=1)


def _mean_product(point: Floats) -> Floats:
    return np.vecdot(point[:, :3], point[:, 3:]).mean(axis=1) / point.shape[2]


class _Newton:
    """The optimality conditions, linearised at one point and reduced to the changes of w, c and ε."""

    def __init__(self, design: Floats, gram: WeightedGram, coefficients: Floats, nu: Floats, point: Floats) -> None:
        self.design, self.point = design, point
        (n_genes, k), n = design.shape, len(nu)
        curvature, coupling = np.empty((2, n, n_genes))
        self.matrix = np.empty((n, k + 1, k + 1))
        self.matrix[:, k, k] = _curvatures(point, curvature, coupling)
        self.matrix[:, :k, :k] = gram(curvature.T)
        self.matrix[:, range(k - 1), range(k - 1)] += 1
        self.matrix[:, k, :k] = self.matrix[:, :k, k] = coupling @ design
        self.gradient = np.column_stack([coefficients[:, :-1], np.zeros(n), n_genes * nu])

    def solve(self, aim: Floats, change: Floats) -> tuple[Floats, Floats]:
        """Aim at this mean product, correcting for the `change` of the point that was predicted, and overwrite that.

        Returns the change of the coefficients, and the largest share of it, at most all, that keeps the point positive.
        """
        on_fit = np.empty((len(aim), len(self.design)))
        on_tube = _forces(self.point, aim, change, on_fit)
        step, _ = least_squares(self.matrix, np.column_stack([on_fit @ self.design, on_tube]) - self.gradient)
        falls = _follow(self.point, change, step[:, :-1] @ self.design.T, step[:, -1].copy())
        return step[:, :-1], 1 / falls.max(axis=1)


@_loop
def _stiffness(at: Floats) -> Floats:
    """Return each multiplier over its slack, and in a fourth row the inverse of their sum."""
    stiffness = np.empty((4, at.shape[1]))
    for g in range(at.shape[1]):
        above, below, inside = at[3, g] / at[0, g], at[4, g] / at[1, g], at[5, g] / at[2, g]
        stiffness[0, g], stiffness[1, g], stiffness[2, g] = above, below, inside
        stiffness[3, g] = 1 / (above + below + inside)
    return stiffness


@_loop
def _curvatures(point: Floats, of_fit: Floats, coupling: Floats) -> Floats:
    """Fill in each gene's curvature in its fit, and that between its fit and ε. Return the curvature in ε."""
    of_tube = np.empty(len(point))
    for n in range(len(point)):
        stiffness, total = _stiffness(point[n]), 0.0
        above, below, inside, compliance = stiffness[0], stiffness[1], stiffness[2], stiffness[3]
        for g in range(len(above)):
            outside = (above[g] + below[g]) * inside[g] * compliance[g]
            of_fit[n, g] = 4 * above[g] * below[g] * compliance[g] + outside
            coupling[n, g] = (above[g] - below[g]) * inside[g] * compliance[g]
            total += outside
        of_tube[n] = total
    return of_tube


@_loop
def _forces(point: Floats, aim: Floats, change: Floats, on_fit: Floats) -> Floats:
    """Fill in each gene's pull on its fit, and return the pull on ε.

    The predicted changes of the multipliers give way to the multipliers that would meet the aim at today's slacks.
    """
    on_tube = np.empty(len(point))
    for n in range(len(point)):
        for side in range(3):
            slack, d_slack, wanted, product = point[n, side], change[n, side], change[n, side + 3], aim[n]
            for g in range(len(slack)):
                wanted[g] = (product - d_slack[g] * wanted[g]) / slack[g]
        stiffness, total = _stiffness(point[n]), 0.0
        above, below, compliance = stiffness[0], stiffness[1], stiffness[3]
        up, down, within = change[n, 3], change[n, 4], change[n, 5]
        for g in range(len(above)):
            slip = (up[g] + down[g] + within[g] - 1) * compliance[g]
            on_fit[n, g] = up[g] - down[g] - (above[g] - below[g]) * slip
            total += up[g] + down[g] - (above[g] + below[g]) * slip
        on_tube[n] = total
    return on_tube


@_loop
def _follow(point: Floats, change: Floats, d_fit: Floats, d_tube: Floats) -> Floats:
    """Complete the `change` that `_forces` began. Return each gene's fastest relative fall, or 1 if that is more."""
    falls = np.ones_like(d_fit)
    for n in range(len(point)):
        stiffness, widening, moved, fall = _stiffness(point[n]), d_tube[n], d_fit[n], falls[n]
        above, below, compliance = stiffness[0], stiffness[1], stiffness[3]
        up, down, within, d_excess = change[n, 3], change[n, 4], change[n, 5], change[n, 2]
        for g in range(len(fall)):
            resisted = (above[g] + below[g]) * widening + (above[g] - below[g]) * moved[g]
            d_excess[g] = (up[g] + down[g] + within[g] - 1 - resisted) * compliance[g]
        for g in range(len(fall)):
            change[n, 0, g], change[n, 1, g] = d_excess[g] + widening + moved[g], d_excess[g] + widening - moved[g]
        for side in range(3):
            slack, multiplier = point[n, side], point[n, side + 3]
            d_slack, d_multiplier = change[n, side], change[n, side + 3]
            for g in range(len(fall)):
                d_multiplier[g] -= multiplier[g] + stiffness[side, g] * d_slack[g]
                fall[g] = max(fall[g], -d_slack[g] / slack[g], -d_multiplier[g] / multiplier[g])
    return falls
