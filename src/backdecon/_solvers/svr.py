"""Linear ν-support-vector regression with C = 1, for many targets on one design.

The primal has only K + 2 unknowns once each gene's excess ξ is eliminated:

    minimise ½|w|² + Gνε + Σξ   subject to   ε + ξ - r ≥ 0,   ε + ξ + r ≥ 0,   ξ ≥ 0,   with r = y - Sw - c.

Mehrotra's predictor-corrector method solves it from a feasible start. Slacks and their multipliers are arrays of
3 x problems x genes, in the order of the constraints above. For ν < 1, ε ≥ 0 holds at the optimum by itself.
"""

import numpy as np

from backdecon._core.messages import warn
from backdecon._core.types import Floats

from .gram import WeightedGram
from .least_squares import least_squares

_MAX_STEPS = 300
_TOLERANCE = 1e-10  # mean product of a slack and its multiplier, for standardised data


def nu_svr(design: Floats, targets: Floats, nu: Floats) -> Floats:
    """Return the weights w, N x K, for a design, genes x K, N standardised targets, N x genes, and their ν."""
    n_genes, k = design.shape
    design = np.column_stack([design, np.ones(n_genes)])
    gram = WeightedGram(design)
    coefficients = np.zeros((len(targets), k + 1))
    excess = np.abs(targets) + 1
    slack = np.stack([excess - targets, excess + targets, excess])
    multiplier = np.stack([nu / 2, nu / 2, 1 - nu])[:, :, None].repeat(n_genes, axis=2)

    active = np.arange(len(targets))
    for _ in range(_MAX_STEPS):
        gap = _mean_product(slack, multiplier)
        if not (going := gap > _TOLERANCE).any():
            break
        if not going.all():
            active, gap = active[going], gap[going]
            slack, multiplier = slack.compress(going, axis=1), multiplier.compress(going, axis=1)
        newton = _Newton(design, gram, coefficients[active], nu[active], slack, multiplier)

        _, d_slack, d_multiplier = newton.solve(-multiplier)
        length = newton.longest_step(d_slack, d_multiplier)
        predicted = (1 - length) * gap + length**2 * _mean_product(d_slack, d_multiplier)
        aim = gap * (predicted / gap) ** 3
        d_coefficients, d_slack, d_multiplier = newton.solve(
            (aim[:, None] - d_slack * d_multiplier) / slack - multiplier
        )

        length = 0.99 * newton.longest_step(d_slack, d_multiplier)[:, None]
        coefficients[active] += length * d_coefficients
        slack += length * d_slack
        multiplier += length * d_multiplier
    else:
        warn(f"{len(active)} support-vector regressions had not converged after {_MAX_STEPS} steps.")
    return coefficients[:, :k]


def _mean_product(slack: Floats, multiplier: Floats) -> Floats:
    return np.vecdot(slack, multiplier).mean(axis=0) / slack.shape[2]


class _Newton:
    """The optimality conditions, linearised at one point and reduced to the changes of w, c and ε."""

    def __init__(
        self, design: Floats, gram: WeightedGram, coefficients: Floats, nu: Floats, slack: Floats, multiplier: Floats
    ) -> None:
        self.design, self.slack, self.multiplier = design, slack, multiplier
        self.stiffness = multiplier / slack
        above, below, inside = self.stiffness
        self.compliance = 1 / (above + below + inside)
        self.both = (above + below) * self.compliance
        self.skew = (above - below) * self.compliance

        n_genes, k = design.shape
        penalised = np.arange(k - 1)
        self.matrix = np.empty((len(nu), k + 1, k + 1))
        outside = self.both * inside
        self.matrix[:, :k, :k] = gram((4 * above * below * self.compliance + outside).T)
        self.matrix[:, penalised, penalised] += 1
        self.matrix[:, k, :k] = self.matrix[:, :k, k] = (self.skew * inside) @ design
        self.matrix[:, k, k] = outside.sum(axis=1)

        # Zero but for rounding, which would otherwise build up.
        self.infeasibility = np.column_stack(
            [(multiplier[0] - multiplier[1]) @ design, multiplier[:2].sum(axis=(0, 2)) - n_genes * nu]
        )
        self.infeasibility[:, penalised] -= coefficients[:, penalised]

    def solve(self, pull: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the changes of coefficients, slacks and multipliers, given Δmultiplier = pull - stiffness Δslack."""
        total = pull.sum(axis=0)
        rhs = np.column_stack(
            [
                (pull[0] - pull[1] - self.skew * total) @ self.design,
                pull[:2].sum(axis=(0, 2)) - np.vecdot(self.both, total),
            ]
        )
        change, _ = least_squares(self.matrix, rhs + self.infeasibility)
        d_coefficients, d_tube = change[:, :-1], change[:, -1:]
        d_fit = d_coefficients @ self.design.T
        d_excess = total * self.compliance - self.both * d_tube - self.skew * d_fit
        d_reach = d_excess + d_tube
        d_slack = np.stack([d_reach + d_fit, d_reach - d_fit, d_excess])
        return d_coefficients, d_slack, pull - self.stiffness * d_slack

    def longest_step(self, d_slack: Floats, d_multiplier: Floats) -> Floats:
        """Return the largest share of a change, at most all of it, that leaves no slack or multiplier negative."""
        fall = np.minimum((d_slack / self.slack).min(axis=(0, 2)), (d_multiplier / self.multiplier).min(axis=(0, 2)))
        return 1 / np.maximum(-fall, 1)
