"""Spectral regression kernel discriminant analysis, with nearest centroids (Zeng et al., 2016).

The discriminant directions of eq. 12 are found without an eigenproblem: ridge regression onto
c - 1 orthogonal responses, each constant within a class, gives the same subspace.
"""

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from halftone_jax.core import files, storage
from halftone_jax.models import bags, regression
from halftone_jax.models.regression import dot

KERNELS = ("rbf", "linear")
GAMMAS = (0.03, 0.1, 0.3)
RIDGES = (1e-3, 3e-2)
EXACT_UP_TO = 4096
"""By default, more samples than this get the low-rank solve."""
RANK = 1024

_LINEAR_RIDGE = 1.0
_KIND, _VERSION = "srkda", 2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    """A fitted classifier, which passes through `jit`.

    Attributes:
        mean: Of each feature over the training samples.
        scale: Their standard deviations.
        landmarks: The standardised samples that the kernel is centred on; None in the linear form.
        weights: The paper's alpha (eq. 15), or A with the intercept last (eq. 27).
        centroids: Of the classes, in the embedding.
        labels: Of the classes, ascending.
        gamma: See `fit`.
        ridge: The one that was used.
        directions: With a `stretch`, a sample's projections on these join its features.
    """

    mean: Float[Array, " d"]
    scale: Float[Array, " d"]
    landmarks: Float[Array, "m _"] | None
    weights: Float[Array, "m c-1"]
    centroids: Float[Array, "c c-1"]
    labels: Int[Array, " c"]
    gamma: float
    ridge: float
    directions: Float[Array, "d c-1"] | None = None


class Trial(NamedTuple):
    """Settings that `tune` tried, and their mean per-class rate on the validation samples."""

    gamma: float
    ridge: float
    accuracy: float


def fit(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    kernel: str = "rbf",
    gamma: float = 0.1,
    ridge: float = 1e-3,
    rank: int | None = None,
    stretch: float = 0,
) -> Model:
    """Fits a model with given settings, in float32. `tune` chooses them on validation data.

    Args:
        features: [samples, ...]. Each sample is flattened and each feature standardised.
        labels: [samples], any integers.
        kernel: "rbf" solves (K + ridge I) alpha = y (eq. 15), "linear" the least squares of eq. 26.
        gamma: K is exp(-gamma times the mean squared difference of two samples' features).
        ridge: The paper's delta. If it is too small for float32 to give an accurate solution, it
            is raised, with a warning, until it is not.
        rank: With fewer than the samples, the solution is sought among kernels centred on only
            this many of them, and memory is linear in the samples. 0 is always exact. By default
            the solve is exact up to `EXACT_UP_TO` samples, and of rank `RANK` above.
        stretch: Not the paper's. The RBF kernel also compares the samples' embeddings by the
            linear form, which count this many times as much as all the features together.
    """
    model = next(fit_each(features, labels, kernel, (gamma,), (ridge,), rank, stretch))
    if model.ridge != ridge:
        message = f"a ridge of {ridge:g} is too small for float32 here; used {model.ridge:g}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return model


def tune(
    features: ArrayLike,
    labels: ArrayLike,
    validation_features: ArrayLike,
    validation_labels: ArrayLike,
    *,
    kernel: str = "rbf",
    gammas: Sequence[float] = GAMMAS,
    ridges: Sequence[float] = RIDGES,
    rank: int | None = None,
    stretch: float = 0,
    in_bags: bool = False,
) -> tuple[Model, list[Trial]]:
    """Fits each pair of settings as `fit` does, and returns the best model and all the trials.

    The best has the highest validation accuracy, and among equals the samples nearest to their
    own centroids. With `in_bags`, all features are [samples, parts, features]; see `bags`.
    """
    held_out, truth = _samples(validation_features, validation_labels)
    if in_bags:
        held_out = _bags(validation_features)
        features, labels = bags.training_parts(_bags(features), _samples(features, labels)[1])
    trials, best, best_merit = [], None, None
    for model in fit_each(features, labels, kernel, gammas, ridges, rank, stretch):
        squares = np.asarray(distances(model, held_out, in_bags=in_bags))
        known = np.asarray(model.labels)
        right = known[squares.argmin(1)] == truth
        accuracy = float(np.mean([right[truth == label].mean() for label in np.unique(truth)]))
        trials.append(Trial(model.gamma, model.ridge, accuracy))
        merit = accuracy, -squares[truth[:, None] == known].sum()
        if best_merit is None or merit > best_merit:
            best, best_merit = model, merit
    if best is None:
        raise ValueError("tuning needs at least one gamma and one ridge")
    return best, trials


def embed(model: Model, features: ArrayLike) -> Float[Array, "n c-1"]:
    """Projects samples [n, ...] onto the discriminant directions (eq. 14 and 27)."""
    return _in_chunks(_embed, model, features)


def distances(model: Model, features: ArrayLike, *, in_bags: bool = False) -> Float[Array, "n c"]:
    """The squared distance from each sample to each class's centroid. For `in_bags`, see `tune`."""
    if not in_bags:
        return _in_chunks(_distances, model, features)
    parts = _bags(features)
    embeddings = np.asarray(embed(model, parts.reshape(-1, parts.shape[-1])))
    means = bags.pooled(embeddings.reshape(*parts.shape[:2], embeddings.shape[-1]), parts)
    return jax.device_put(((means[:, None] - np.asarray(model.centroids)[None]) ** 2).sum(-1))


def predict(model: Model, features: ArrayLike) -> Int[Array, " n"]:
    """The label of the nearest centroid, for samples [n, ...]."""
    return _in_chunks(_predict, model, features)


def save(path: files.PathLike, model: Model) -> None:
    """Writes a model as .npz, without pickle."""
    storage.save(path, kind=_KIND, version=_VERSION, metadata={}, arrays=to_arrays(model))


def load(path: files.PathLike) -> Model:
    """Reads what `save` wrote."""
    return storage.load_as(lambda _, a: from_arrays(a), path, kind=_KIND, version=_VERSION)


def to_arrays(model: Model) -> dict[str, np.ndarray]:
    """The model's fields, for a file that holds more than the model."""
    return {name: np.asarray(value) for name, value in vars(model).items() if value is not None}


def from_arrays(arrays: dict[str, np.ndarray]) -> Model:
    """The inverse of `to_arrays`."""
    width, classes = len(arrays["mean"]), len(arrays["labels"])
    bases = len(arrays["landmarks"]) if "landmarks" in arrays else width + 1
    shapes: dict[str, tuple[int, ...]] = {
        "mean": (width,),
        "scale": (width,),
        "weights": (bases, classes - 1),
        "centroids": (classes, classes - 1),
        "labels": (classes,),
        "gamma": (),
        "ridge": (),
    }
    if "landmarks" in arrays:
        added = classes - 1 if "directions" in arrays else 0
        shapes["landmarks"] = bases, width + added
        if added:
            shapes["directions"] = width, added
    storage.check_shapes(arrays, shapes)
    if not (arrays["scale"] > 0).all() or arrays["gamma"] <= 0:
        raise ValueError("scale and gamma must be above 0")
    fields: dict = {
        name: jnp.asarray(value) if value.ndim else float(value) for name, value in arrays.items()
    }
    return Model(landmarks=fields.pop("landmarks", None), **fields)


def responses(class_sizes: ArrayLike) -> Float[np.ndarray, "c c-1"]:
    """Each class's row of the responses of eq. 25, scaled to a mean square of 1 over the samples.

    Gram-Schmidt on the vector of ones and the class indicators, which is a QR decomposition. The
    rows of one class are all equal, so each class is one row, weighted by its size.
    """
    root = np.sqrt(np.divide(class_sizes, np.sum(class_sizes)))[:, None]
    vectors = np.column_stack([np.ones(len(root)), np.eye(len(root))[:, :-1]])
    basis, triangle = np.linalg.qr(root * vectors)
    return (basis * np.sign(np.diag(triangle)) / root)[:, 1:]


def fit_each(
    features: ArrayLike,
    labels: ArrayLike,
    kernel: str,
    gammas: Sequence[float],
    ridges: Sequence[float],
    rank: int | None,
    stretch: float = 0,
) -> Iterator[Model]:
    """`fit` for each gamma, and for each ridge within it, which costs little more than one."""
    _check_settings(kernel, gammas, ridges, rank, stretch)
    rows, sample_labels = _samples(features, labels)
    distinct, class_of, sizes = np.unique(sample_labels, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        raise ValueError("fitting needs samples of at least two classes")
    mean, scale = _moments(rows)
    rows = (rows - mean) / scale
    targets = responses(sizes).astype(np.float32)
    if rank is None:
        rank = RANK if len(rows) > EXACT_UP_TO else 0
    directions = None
    if stretch and kernel == "rbf":
        directions = _directions(rows, class_of, targets, stretch)
        rows = np.column_stack([rows, rows @ directions])

    for gamma in gammas if kernel == "rbf" else gammas[:1]:
        if kernel == "linear":
            problem = regression.linear(rows, class_of, targets)
        elif 0 < rank < len(rows):
            problem = regression.low_rank(rows, class_of, targets, gamma, _spread(class_of, rank))
        else:
            problem = regression.exact(rows, class_of, targets, gamma)
        for ridge in ridges:
            weights, centroids, used = regression.solve_accurately(problem, ridge)
            yield Model(
                mean=jnp.asarray(mean),
                scale=jnp.asarray(scale),
                landmarks=problem.landmarks,
                weights=weights,
                centroids=centroids,
                labels=jnp.asarray(distinct),
                gamma=float(gamma),
                ridge=float(used),
                directions=jax.device_put(directions),
            )


def _directions(
    rows: np.ndarray, class_of: np.ndarray, targets: np.ndarray, stretch: float
) -> np.ndarray:
    """The linear form's weights, scaled to give `stretch` times the variance of the rows."""
    weights = np.asarray(regression.linear(rows, class_of, targets).solve(_LINEAR_RIDGE)[0])[:-1]
    variance = (rows @ weights).var(0).sum()
    return weights * np.float32(np.sqrt(stretch * rows.shape[1] / variance) if variance else 0)


def _check_settings(
    kernel: str, gammas: Sequence[float], ridges: Sequence[float], rank: int | None, stretch: float
) -> None:
    if kernel not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, got {kernel!r}")
    if not all(0 < gamma < math.inf for gamma in gammas):
        raise ValueError(f"gamma must be above 0, got {', '.join(map(str, gammas))}")
    if not all(0 <= ridge < math.inf for ridge in ridges):
        raise ValueError(f"ridge must be 0 or more, got {', '.join(map(str, ridges))}")
    if rank is not None and rank < 0:
        raise ValueError(f"rank must be 0 or more, got {rank}")
    if not 0 <= stretch < math.inf:
        raise ValueError(f"stretch must be 0 or more, got {stretch}")


def _rows(features: ArrayLike) -> jax.Array | np.ndarray:
    rows: jax.Array | np.ndarray
    rows = features if isinstance(features, jax.core.Tracer) else np.asarray(features)
    if rows.ndim < 2 or 0 in rows.shape[1:]:
        raise ValueError(f"features need the shape [samples, features], got {rows.shape}")
    rows = rows.reshape(len(rows), math.prod(rows.shape[1:])).astype(np.float32, copy=False)
    if isinstance(rows, np.ndarray) and not (finite := np.isfinite(rows).all(1)).all():
        raise ValueError(f"the features of sample {finite.argmin()} hold NaN or infinity")
    return rows


def _bags(features: ArrayLike) -> np.ndarray:
    parts = np.asarray(features, np.float32)
    if parts.ndim != 3 or 0 in parts.shape[1:]:
        raise ValueError(f"bags need the shape [samples, parts, features], got {parts.shape}")
    return parts


def _samples(features: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    rows, labels = np.asarray(_rows(features)), np.asarray(labels)
    if labels.shape != (len(rows),) or not len(rows):
        raise ValueError(f"expected one label for each of {len(rows)} samples, got {labels.shape}")
    if labels.dtype.kind not in "biu" or (labels != labels.astype(np.int32)).any():
        raise TypeError(
            f"labels must be integers that fit int32, got {labels.dtype}. "
            "np.unique(labels, return_inverse=True) numbers them"
        )
    return rows, labels.astype(np.int32)


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and scales. A feature that is constant but for rounding must not be blown up."""
    mean, deviation = rows.mean(0, dtype=np.float64), rows.std(0, dtype=np.float64)
    constant = deviation <= 2 * np.finfo(np.float32).eps * np.abs(mean)
    scale = np.where(constant, np.maximum(np.abs(mean), 1), deviation)
    return mean.astype(np.float32), scale.astype(np.float32)


def _spread(class_of: np.ndarray, count: int) -> np.ndarray:
    """Indices of samples taken from the classes in turn, evenly over each one's members."""
    golden = (math.sqrt(5) - 1) / 2
    scattered = np.argsort(np.arange(len(class_of)) * golden % 1)
    turn = np.empty(len(class_of), int)
    for label in range(class_of.max() + 1):
        members = scattered[class_of[scattered] == label]
        turn[members] = np.arange(len(members))
    return np.argsort(turn, kind="stable")[:count]


def _in_chunks(function: Callable[..., Array], model: Model, features: ArrayLike) -> Array:
    """Applies `function` to any number of samples, in bounded memory and few compilations."""
    rows = _rows(features)
    if rows.shape[1] != len(model.mean):
        raise ValueError(
            f"the model takes [samples, {len(model.mean)} features], got {np.shape(features)}"
        )
    if isinstance(rows, jax.core.Tracer) or not len(rows):
        return function(model, rows)
    parts = [function(model, chunk) for chunk in regression.chunks(np.asarray(rows))]
    join: Any = jnp.concatenate if isinstance(parts[0], jax.core.Tracer) else np.concatenate
    return jax.device_put(join(parts)[: len(rows)])


@jax.jit
def _embed(model: Model, rows: Float[Array, "n d"]) -> Float[Array, "n c-1"]:
    rows = (rows - model.mean[None]) / model.scale[None]
    if model.directions is not None:
        rows = jnp.concatenate([rows, dot(rows, model.directions)], axis=1)
    return dot(regression.basis(rows, model.landmarks, model.gamma), model.weights)


@jax.jit
def _distances(model: Model, rows: Float[Array, "n d"]) -> Float[Array, "n c"]:
    return ((_embed(model, rows)[:, None] - model.centroids[None]) ** 2).sum(-1)


@jax.jit
def _predict(model: Model, rows: Float[Array, "n d"]) -> Int[Array, " n"]:
    return model.labels[_distances(model, rows).argmin(1)]
