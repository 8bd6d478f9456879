"""Samples that are bags of parts, such as the tiles of a halftone, as [sample, part, feature].

A classifier learns from single parts, and a bag gets the mean of its parts' embeddings. A part
that says little, as under a fine texture, is embedded near zero, and so the clear ones decide.
A part whose features are all zero, as of a blank tile, is empty and does not count.
"""

import numpy as np
from jaxtyping import Float, Int

PARTS_TO_LEARN = 4
_MOST_FOR_MOMENTS = 2000


def training_parts(
    bags: Float[np.ndarray, "n parts d"], labels: Int[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, "m d"], Int[np.ndarray, " m"]]:
    """`PARTS_TO_LEARN` parts of each bag, with their labels.

    Mistakes come from unusual parts, so the chance of a part grows with the fourth power of its
    standardised distance from the mean. The draw is always the same.
    """
    some = bags[:: len(bags) // _MOST_FOR_MOMENTS + 1]
    deviation = some.std((0, 1))
    weights = 1 / np.where(deviation > 0, deviation, np.inf) ** 2
    mean = some.mean((0, 1))
    squares = np.concatenate([(few - mean) ** 2 @ weights for few in np.array_split(bags, 64)])
    chances = (squares**2 + 1e-9) * bags.any(-1)
    priorities = chances / np.random.default_rng(0).exponential(size=chances.shape)
    drawn = np.argsort(-priorities, axis=1)[:, :PARTS_TO_LEARN]
    parts = bags[np.arange(len(bags))[:, None], drawn]
    return parts.reshape(-1, bags.shape[-1]), np.repeat(labels, drawn.shape[1])


def pooled(
    embeddings: Float[np.ndarray, "n parts e"], bags: Float[np.ndarray, "n parts d"]
) -> Float[np.ndarray, "n e"]:
    """The mean over each bag's parts that are not empty; zeros if all are."""
    filled = bags.any(-1, keepdims=True)
    return (embeddings * filled).sum(1) / np.maximum(filled.sum(1), 1, dtype=embeddings.dtype)
