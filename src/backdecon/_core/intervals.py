"""The uncertainty of fractions, in a form that is small and yet gives the interval of any sum of types."""

from typing import NamedTuple

import numpy as np

from .types import Floats

_Z = 1.645  # a normal variable stays within so many standard deviations nine times in ten


class Uncertainty(NamedTuple):
    """Errors of the types' amounts, before these are scaled to a sum of one. Matrices are types x types."""

    relative: Floats
    """The covariance of the errors in proportion to the amounts."""
    absolute: Floats
    """The covariance of the errors that do not depend on them, such as noise, for a sample whose `noise` is one."""
    noise: Floats
    """Each sample's multiple of `absolute`."""

    def scaled(self, fractions: Floats, factors: Floats) -> "Uncertainty":
        """Describe the fractions after each type is multiplied by a factor."""
        absolute = self.absolute * np.outer(factors, factors)
        return Uncertainty(self.relative, absolute, self.noise / (fractions @ factors) ** 2)

    def with_rest(self, rest: Floats, variance: float) -> "Uncertainty":
        """Add a last column for what the types leave, given the variance of their own log share."""
        typical = np.nanmedian(self.noise)
        relative, absolute = np.pad(self.relative, (0, 1)), np.pad(self.absolute * typical, (0, 1))
        relative[-1, -1] = absolute[-1, -1] = variance
        return Uncertainty(relative, absolute, self.noise / typical * (1 - rest) ** 2)

    def bounds(self, fractions: Floats, members: Floats) -> tuple[Floats, Floats]:
        """Return the 90% intervals, samples x sums, of the sums whose types are marked in types x sums."""
        lower, upper = np.empty((2, len(fractions), members.shape[1]))
        for j, is_member in enumerate(members.T.astype(bool)):
            sums = np.column_stack([is_member, ~is_member]).astype(float)
            total, rest = (fractions @ sums).T
            # Relative errors are symmetric in the log odds, which also keeps them between zero and one.
            by_odds = fractions * (np.column_stack([1 / (total + 1e-12), -1 / (rest + 1e-12)]) @ sums.T)
            factor = np.exp(_Z * np.sqrt(np.clip(np.einsum("sk,sk->s", by_odds @ self.relative, by_odds), 0, 100)))
            slopes = np.column_stack([rest, -total])
            noise = _Z**2 * self.noise * np.einsum("si,si->s", slopes @ (sums.T @ self.absolute @ sums), slopes)
            lower[:, j] = total - np.sqrt((total - total / (total + rest * factor)) ** 2 + np.maximum(noise, 0))
            upper[:, j] = total + np.sqrt((total - total / (total + rest / factor)) ** 2 + np.maximum(noise, 0))
        return np.clip(lower, 0, 1), np.clip(upper, 0, 1)
