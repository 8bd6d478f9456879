"""The three ridge regressions behind SRKDA, arranged so that float32 is enough.

Each takes standardised rows, each row's class and each class's target, and does the work that
does not depend on the ridge.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from halftone_jax.core import backend

dot = functools.partial(jnp.matmul, precision="highest")  # Accelerators default to fewer bits.

MAX_EXACT = 32768  # Each copy of the kernel matrix is then 4 GiB.

_CHUNK = 1024
_ROW_BYTES = 1 << 15  # Two copies of the kernel between a row and 4,096 landmarks.
_BANDS = 4
_EPSILON = float(np.finfo(np.float32).eps)
_TOLERANCE = 0.02  # Of rounding noise in the embedding, where the classes lie 2 or more apart.


class Problem(NamedTuple):
    """`solve` maps a ridge to the weights on `basis` and the classes' mean predictions."""

    landmarks: Float[Array, "m d"] | None
    solve: Callable[[float], tuple[Array, Array]]


def basis(rows: Array, landmarks: Array | None, gamma: float) -> Float[Array, "n m"]:
    """The RBF kernel between rows and landmarks; without landmarks, the rows and a 1."""
    if landmarks is None:
        return jnp.pad(rows, ((0, 0), (0, 1)), constant_values=1)
    squares = (rows**2).sum(1)[:, None] + (landmarks**2).sum(1)[None] - 2 * dot(rows, landmarks.T)
    return jnp.exp(-gamma / rows.shape[1] * jnp.maximum(squares, 0))


def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Pieces padded with zeros to a few sizes, which bounds both memory and compilations."""
    least = _CHUNK if len(rows) > _CHUNK // 16 else _CHUNK // 16
    size = backend.policy().chunk(len(rows), least, _ROW_BYTES)
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        yield np.pad(chunk, ((0, size - len(chunk)), (0, 0)))


def solve_accurately(problem: Problem, ridge: float) -> tuple[Array, Array, float]:
    """Weights, centroids and the ridge used: the first of ridge, 10 ridge, ... that is safe.

    A failed Cholesky factorisation gives NaN. Short of that, huge weights of both signs magnify
    the rounding of each kernel value, by about their norm.
    """
    while ridge < np.finfo(np.float32).max:
        weights, centroids = problem.solve(ridge)
        if _EPSILON * np.linalg.norm(np.asarray(weights, float), axis=0).max() <= _TOLERANCE:
            return weights, centroids, ridge
        ridge = max(10 * ridge, 1e-6)
    raise FloatingPointError("the regression has no finite solution")


def linear(rows: np.ndarray, class_of: np.ndarray, targets: np.ndarray) -> Problem:
    """Least squares on the rows and a constant, by QR, which does not square their condition."""
    members = _members(class_of)
    width = rows.shape[1] + 1
    table = np.column_stack([rows, np.ones(len(rows), np.float32), members])
    triangle = jnp.zeros((table.shape[1],) * 2, jnp.float32)
    for chunk in chunks(table):
        triangle = _absorb(triangle, chunk)
    left, values, right = jnp.linalg.svd(triangle[:width, :width])
    projected = dot(left.T, dot(triangle[:width, width:], targets))
    class_means = (members / members.sum(0)).T @ table[:, :width]
    real = values > width * _EPSILON * values[0]  # Not the rounding between repeated features.

    def solve(ridge: float) -> tuple[Array, Array]:
        weights = dot(right.T * jnp.where(real, values / (values**2 + ridge), 0)[None], projected)
        return weights, dot(class_means, weights)

    return Problem(None, solve)


def exact(rows: np.ndarray, class_of: np.ndarray, targets: np.ndarray, gamma: float) -> Problem:
    """(K + ridge I) alpha = y, by Cholesky. Memory grows with the square of the samples."""
    if len(rows) > MAX_EXACT:
        raise ValueError(
            f"the exact solve takes at most {MAX_EXACT} samples, got {len(rows)}; give a rank"
        )
    landmarks = jnp.asarray(rows)

    def solve(ridge: float) -> tuple[Array, Array]:
        fits = 3 * 4 * len(rows) ** 2 <= backend.policy().call_bytes
        with backend.placed(len(rows) ** 2 if fits else 0):
            return _solve_exact(landmarks, _members(class_of), targets, gamma, ridge)

    return Problem(landmarks, solve)


def low_rank(
    rows: np.ndarray, class_of: np.ndarray, targets: np.ndarray, gamma: float, chosen: np.ndarray
) -> Problem:
    """The same loss over all the rows, with kernels centred only on the chosen ones (Nystrom).

    The normal equations of the kernel values themselves are hopeless in float32. Those of the
    values whitened by the landmarks' own kernel matrix are not, and they add up chunk by chunk.
    """
    landmarks, members = jnp.asarray(rows[chosen]), _members(class_of)
    jitter = 16 * _EPSILON * len(chosen) ** 0.5
    while not np.isfinite(whitener := _whitener(landmarks, gamma, jitter)).all():
        jitter *= 10
    moments = jnp.zeros((len(chosen), len(chosen) + len(targets)), jnp.float32)
    for chunk, membership in zip(chunks(rows), chunks(members), strict=True):
        moments = _accumulate(moments, chunk, membership, landmarks, whitener, gamma)
    solve = functools.partial(_solve_whitened, moments, whitener, members.sum(0), targets)
    return Problem(landmarks, solve)


def _members(class_of: np.ndarray) -> np.ndarray:
    return np.eye(class_of.max() + 1, dtype=np.float32)[class_of]


def _factor(matrix: Array, ridge: float) -> Array:
    shifted = matrix + ridge * jnp.eye(len(matrix), dtype=matrix.dtype)
    return jax.lax.linalg.cholesky(shifted, symmetrize_input=False)


@jax.jit
def _absorb(triangle: Array, chunk: Array) -> Array:
    return jnp.linalg.qr(jnp.concatenate([triangle, chunk]), mode="r")


@jax.jit
def _solve_exact(
    rows: Array, members: Array, targets: Array, gamma: float, ridge: float
) -> tuple[Array, Array]:
    wanted = dot(members, targets)
    weights = cho_solve((_factor(basis(rows, rows, gamma), ridge), True), wanted)
    return weights, dot((members / members.sum(0)[None]).T, wanted - ridge * weights)


@jax.jit
def _whitener(landmarks: Array, gamma: float, jitter: float) -> Array:
    factor = _factor(basis(landmarks, landmarks, gamma), jitter)
    return solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True).T


@functools.partial(jax.jit, donate_argnums=0)
def _accumulate(
    moments: Array, rows: Array, members: Array, landmarks: Array, whitener: Array, gamma: float
) -> Array:
    """Adds the products of the whitened values with themselves and with the class indicators.

    The whitener is triangular, and Cholesky reads only the lower triangle of the products. Going
    by bands of landmarks skips most of what is zero or never read.
    """
    values = basis(rows, landmarks, gamma) * members.sum(1, keepdims=True)  # Padding has no class.
    step = -(-len(landmarks) // _BANDS)
    bands = list(itertools.pairwise([*range(0, len(landmarks), step), len(landmarks)]))
    parts = [dot(values[:, :end], whitener[:end, start:end]) for start, end in bands]
    white = jnp.concatenate(parts, axis=1)
    for (start, end), part in zip(bands, parts, strict=True):
        moments = moments.at[start:end, :end].add(dot(part.T, white[:, :end]))
    return moments.at[:, len(landmarks) :].add(dot(white.T, members))


@jax.jit
def _solve_whitened(
    moments: Array, whitener: Array, class_sizes: Array, targets: Array, ridge: float
) -> tuple[Array, Array]:
    products, class_sums = jnp.split(moments, [len(moments)], axis=1)
    solution = cho_solve((_factor(products, ridge), True), dot(class_sums, targets))
    return dot(whitener, solution), dot((class_sums / class_sizes[None]).T, solution)
