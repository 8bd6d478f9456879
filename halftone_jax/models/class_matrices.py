"""Class feature matrices G, learnt by gradient descent (Zeng et al., 2016, section 3.3).

Each class has a matrix G whose dot product with a sample M should be 1 for that class's samples
and 0 for the others.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.core import backend
from halftone_jax.models.regression import dot

_RANK_TOLERANCE = 1e-6


class Descent(NamedTuple):
    """The matrices, the mean square error of eq. 19 in the last pass, and the number of passes."""

    matrices: Float[Array, "c ..."]
    error: Float[Array, ""]
    passes: Array


def fit(
    samples: ArrayLike,
    labels: ArrayLike,
    *,
    step: float = 0.02,
    inner: int = 2,
    outer: int = 50,
    inner_tolerance: float = 1e-4,
    outer_tolerance: float = 1e-5,
    whiten: bool = True,
) -> Descent:
    """Minimises the square error of eq. 19 by the updates of eq. 23, one sample at a time.

    Args:
        samples: [n, ...], such as pair matrices [n, L, L], with the classes interleaved.
        labels: [n], from 0 to c - 1.
        step: The share of its error that an update removes from the longest sample, in (0, 1].
            The paper's eta is this over twice that sample's squared length.
        inner: The most updates in a row on one sample.
        outer: The most passes over the samples.
        inner_tolerance: Move to the next sample when its error changes by less than this.
        outer_tolerance: Stop when a pass changes the mean error by less than this.
        whiten: Descend in coordinates where the samples are uncorrelated. The minimum is the same,
            but pair matrices are so alike that the plain descent is slow to reach it.
    """
    samples, labels = np.asarray(samples), np.asarray(labels)
    if samples.ndim < 2 or labels.shape != samples.shape[:1] or not samples.size:
        raise ValueError(f"expected samples [n, ...] and n labels: {samples.shape}, {labels.shape}")
    if labels.dtype.kind not in "iu" or labels.min() < 0:
        raise ValueError("labels must be whole numbers from 0")
    if not np.isfinite(samples).all() or not samples.any():
        raise ValueError("the samples hold NaN or infinity, or only zeros")
    if not 0 < step <= 1 or min(inner, outer) < 1:
        raise ValueError("step must lie in (0, 1], and inner and outer be at least 1")
    rows = samples.reshape(len(samples), -1).astype(float)
    axes = _whitening_axes(rows) if whiten else np.eye(rows.shape[1])
    rows = rows @ axes
    eta = step / (2 * (rows**2).sum(1).max())
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    with backend.placed(1):
        matrices, error, passes = _descend(
            rows.astype(np.float32), targets, eta, inner, outer, inner_tolerance, outer_tolerance
        )
    matrices = (np.asarray(matrices) @ axes.T).reshape(-1, *samples.shape[1:])
    return Descent(jnp.asarray(matrices, jnp.float32), error, passes)


def scores(matrices: Float[Array, "c ..."], samples: ArrayLike) -> Float[Array, "n c"]:
    """The dot product of each sample with each class's matrix (eq. 22)."""
    flat = matrices.reshape(len(matrices), -1)
    with backend.placed(0, matrices, samples):  # It takes no longer than sending the samples.
        return jax.block_until_ready(dot(jnp.reshape(samples, (-1, flat.shape[1])), flat.T))


def _whitening_axes(rows: np.ndarray) -> np.ndarray:
    """In float64 on the host: the directions that matter hold a millionth of the energy."""
    energies, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    real = energies > _RANK_TOLERANCE**2 * energies[-1]
    return directions[:, real] / np.sqrt(energies[real])


@jax.jit
def _descend(
    rows: Float[Array, "n d"],
    targets: Float[Array, "n c"],
    eta: float,
    inner: int,
    outer: int,
    inner_tolerance: float,
    outer_tolerance: float,
) -> tuple[Array, Array, Array]:
    def learn_sample(matrices: Array, sample: tuple[Array, Array]) -> tuple[Array, Array]:
        row, target = sample

        # Each update adds a multiple of the row, so the loop need only follow the c residuals.
        def update(state: tuple) -> tuple:
            multiple, residual, _, count = state
            after = residual * (1 - 2 * eta * (row**2).sum())
            change = (residual**2).sum() - (after**2).sum()
            return multiple + 2 * eta * residual, after, change, count + 1

        start = jnp.zeros_like(target), target - (matrices * row[None]).sum(1), jnp.inf, 0
        multiple, residual, _, _ = lax.while_loop(
            lambda state: (abs(state[2]) >= inner_tolerance) & (state[3] < inner), update, start
        )
        return matrices + jnp.outer(multiple, row), (residual**2).sum()

    def one_pass(state: tuple) -> tuple:
        matrices, error, _, count = state
        matrices, errors = lax.scan(learn_sample, matrices, (rows, targets))
        return matrices, errors.mean(), errors.mean() - error, count + 1

    start: tuple = jnp.zeros((targets.shape[1], rows.shape[1]), rows.dtype), jnp.inf, jnp.inf, 0
    matrices, error, _, passes = lax.while_loop(
        lambda state: (abs(state[2]) >= outer_tolerance) & (state[3] < outer), one_pass, start
    )
    return matrices, error, passes
