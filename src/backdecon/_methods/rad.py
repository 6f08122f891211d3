"""RAD: least-squares factorisation with weights on the simplex, by multiplicative updates and then exact steps."""

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.messages import progress
from backdecon._core.threads import thread_map
from backdecon._core.types import Bools, Floats
from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.nnls import nnls, simplex_qp

from .contract import Fit, Method, Problem
from .factorisation import Factors, factorise

N_STARTS = 10
MAX_WARM_ROUNDS = 2_000
MAX_EXACT_ROUNDS = 500
CHECK_EVERY = 10
TOLERANCE = 1e-4
_NEGLIGIBLE = 1e-30


class Loss:
    """Squared error between the bulk and a factorisation, over all entries or over those in a mask."""

    def __init__(self, bulk: Floats, mask: Bools | None = None) -> None:
        self._mask = None if mask is None else mask.astype(bulk.dtype)
        self._bulk = bulk if mask is None else bulk * mask
        self._total = np.vdot(self._bulk, self._bulk)
        self.dtype = bulk.dtype

    def for_profiles(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the normal equations of each gene."""
        gram = weights @ weights.T if self._mask is None else WeightedGram(weights.T, self.dtype)(self._mask.T)
        return gram, self._bulk @ weights.T

    def for_weights(self, profiles: Floats) -> tuple[Floats, Floats]:
        """Return the normal equations of each sample."""
        gram = profiles.T @ profiles if self._mask is None else WeightedGram(profiles, self.dtype)(self._mask)
        return gram, (profiles.T @ self._bulk).T

    def norm(self, gram: Floats, rhs: Floats, weights: Floats) -> float:
        """Return the root of the squared error, given the samples' normal equations."""
        return np.sqrt(np.maximum(self._total + np.vdot(weights.T, _times(gram, weights.T) - 2 * rhs), 0))


def _times(gram: Floats, x: Floats) -> Floats:
    return x @ gram if gram.ndim == 2 else np.einsum("nkl,nl->nk", gram, x)


def _multiply(gram: Floats, rhs: Floats, x: Floats) -> None:
    fitted = _times(gram, x)
    fitted += np.finfo(x.dtype).tiny
    x *= rhs
    x /= fitted


def warm_up(loss: Loss, start: Factors, rough: Loss | None = None) -> Factors:
    """Run the first phase: multiplicative updates, on `rough` if given, which is the same loss in single precision."""
    rough = rough or loss
    profiles, weights = start.profiles.astype(rough.dtype, order="C"), start.weights.astype(rough.dtype)

    def measure() -> float:
        return loss.norm(*loss.for_weights(profiles.astype(float)), weights.astype(float))

    initial = error = measure()
    for rounds in range(1, MAX_WARM_ROUNDS + 1):
        _multiply(*rough.for_profiles(weights), profiles)
        _multiply(*rough.for_weights(profiles), weights.T)
        weights = normalised(weights, axis=0)
        if rounds % CHECK_EVERY == 0:
            previous, error = error, measure()
            if previous - error <= TOLERANCE * initial:
                break
            # Many processors are slow with numbers that are about to underflow.
            for factor in (profiles, weights) if rough is not loss else ():
                np.maximum(factor, _NEGLIGIBLE * np.sign(factor), out=factor)
    return Factors(profiles.astype(float), weights.astype(float), rounds)


def refine(loss: Loss, start: Factors) -> Factors:
    """Run the second phase: exact least squares for each factor in turn."""
    profiles, weights, _ = start
    initial = error = loss.norm(*loss.for_weights(profiles), weights)
    for rounds in range(1, MAX_EXACT_ROUNDS + 1):  # noqa: B007
        # The data say nothing of a component that no sample uses, so it keeps its profile.
        profiles = np.where(weights.any(axis=1), nnls(*loss.for_profiles(weights), profiles), profiles)
        gram, rhs = loss.for_weights(profiles)
        weights = simplex_qp(gram, rhs, weights.T).T
        previous, error = error, loss.norm(gram, rhs, weights)
        if previous - error <= TOLERANCE * initial:
            break
    return Factors(profiles, weights, rounds)


def rad(bulk: Floats, starts: list[Factors], mask: Bools | None = None) -> Factors:
    """Run both phases from each start, and keep the result whose profiles overlap least."""
    loss, rough = Loss(bulk, mask), Loss(bulk.astype(np.float32), mask)
    results = progress(thread_map(lambda start: refine(loss, warm_up(loss, start, rough)), starts), "RAD", len(starts))
    return min(results, key=lambda result: np.triu(result.profiles.T @ result.profiles, 1).sum())


def random_start(bulk: Floats, n_types: int, rng: np.random.Generator) -> Factors:
    """Draw both factors from a half-normal distribution."""
    profiles = np.abs(rng.standard_normal((len(bulk), n_types))) * np.sqrt(bulk.mean() / n_types)
    return Factors(profiles, normalised(np.abs(rng.standard_normal((n_types, bulk.shape[1]))), axis=0))


def held_out_error(bulk: Floats, n_types: int, held_out: Bools, rng: np.random.Generator) -> float:
    """Fit the other entries from one random start, and return the mean squared error on those held out."""
    profiles, weights, _ = rad(bulk, [random_start(bulk, n_types, rng)], ~held_out)
    return float(np.mean((bulk - profiles @ weights)[held_out] ** 2))


def fit(problem: Problem) -> Fit:
    """Factor the bulk from the signature if there is one, so that components keep their names, or else at random."""

    def solve(bulk: Floats, signature: Floats | None) -> Factors:
        if signature is None:
            return rad(bulk, [random_start(bulk, len(problem.types), problem.rng) for _ in range(N_STARTS)])
        return rad(bulk, [Factors(signature, normalised(nnls(signature.T @ signature, bulk.T @ signature).T, axis=0))])

    return factorise(problem, solve)


METHOD = Method(
    name="rad", fit=fit, needs="optional signature", fraction="rna", paper="Tao et al., Bioinformatics 36:i407 (2020)"
)
