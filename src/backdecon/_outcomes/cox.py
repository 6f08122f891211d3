"""Cox regression with Efron's rule for ties.

statsmodels' `PHReg` loops over the event times in Python, which takes a hundred times as long for 2,000 events. It also
cannot tell a fraction whose coefficient diverges from a category without events, which diverges and does no harm.
"""

import numpy as np

from backdecon._core.types import Bools, Floats

NEWTON_STEPS = 40


class PartialLikelihood:
    """The likelihood of one cohort's events, for any predictors."""

    def __init__(self, times: Floats, events: Bools) -> None:
        self.events = np.flatnonzero(events)[np.argsort(times[events], kind="stable")]
        event_times, self.first, self.tie, deaths = np.unique(
            times[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.gone = (np.arange(len(self.events)) - self.first[self.tie]) / deaths[self.tie]
        """For each event, the share of the events tied with it that count as having left the risk set."""
        self.latest_first = np.argsort(-times, kind="stable")
        self.n_at_risk = len(times) - np.searchsorted(np.sort(times), times[self.events])
        self.n_times_at_risk = np.searchsorted(event_times, times, "right")

    def fit(self, design: Floats) -> tuple[float, float]:
        """Return the first coefficient and its standard error, both NaN if it diverges, by Newton's method."""
        coefficients = np.zeros(design.shape[1])
        with np.errstate(all="ignore"):
            likelihood, score, information = self._derivatives(design, coefficients)
            for _ in range(NEWTON_STEPS):
                if not np.isfinite([score, *information]).all():
                    break
                covariance = np.linalg.pinv(information, rcond=1e-14, hermitian=True)
                step = covariance @ score
                if score @ step < 1e-10:
                    if abs(step[0]) < 1e-3 and information[0, 0] > 1e-6 and covariance[0, 0] > 0:
                        return coefficients[0] + step[0], np.sqrt(covariance[0, 0])
                    break
                while not likelihood - 1e-9 <= (reached := self._derivatives(design, coefficients + step))[0] < np.inf:
                    step /= 2
                coefficients, (likelihood, score, information) = coefficients + step, reached
        return np.nan, np.nan

    def _derivatives(self, design: Floats, coefficients: Floats) -> tuple[float, Floats, Floats]:
        """Return the log likelihood, its gradient and the information matrix."""
        log_risk = design @ coefficients
        risk = np.exp(log_risk)
        weighted = np.column_stack([risk, risk[:, None] * design])
        sums = weighted[self.latest_first].cumsum(axis=0)[self.n_at_risk - 1]
        sums -= self.gone[:, None] * np.add.reduceat(weighted[self.events], self.first)[self.tie]
        total, means = sums[:, 0], sums[:, 1:] / sums[:, :1]
        hazard = np.append(0, np.bincount(self.tie, 1 / total).cumsum())[self.n_times_at_risk]
        hazard[self.events] -= np.bincount(self.tie, self.gone / total)[self.tie]
        return (
            (log_risk[self.events] - np.log(total)).sum(),
            (design[self.events] - means).sum(axis=0),
            (design.T * risk * hazard) @ design - means.T @ means,
        )
