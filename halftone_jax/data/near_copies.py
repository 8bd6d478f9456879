"""Finds photos that are one picture resized, recompressed, retouched in tone or slightly moved."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image
from scipy import ndimage, sparse

Thumbnails = Float[np.ndarray, "n 256"]

_SIDE = 16
_LEAST_CORRELATION = 0.8  # No two of 3,871 different photos reach it.
_ALL_PAIRS_UP_TO = 4096
_LEAF, _TREES = 512, 24


def thumbnails(photos: UInt8[np.ndarray, "n *channels side side"]) -> Thumbnails:
    """Each photo's coarse detail as a unit vector, or as zeros if it has none."""
    grays = photos[:, 1] if photos.ndim == 4 else photos
    small = np.array([_shrunk(gray) for gray in grays], np.float32)
    detail = small - ndimage.gaussian_filter(small, 1.5, mode="nearest", axes=(1, 2))
    detail[abs(detail) < 0.01] = 0
    # The root keeps one strong edge, such as a horizon, from making two photos alike.
    vectors = (np.sign(detail) * np.sqrt(abs(detail))).reshape(len(photos), -1)
    vectors -= vectors.mean(1, keepdims=True)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


def merge_scenes(scenes: Int[np.ndarray, " n"], vectors: Thumbnails) -> Int[np.ndarray, " n"]:
    """Gives photos that are linked by likeness the lowest scene number among them.

    Many photos are compared only within the leaves of random projection trees, which takes time
    n log n and misses about one in a hundred of the faintest likenesses.
    """
    random, everything = np.random.default_rng(0), np.arange(len(scenes))
    trees = (leaf for _ in range(_TREES) for leaf in _leaves(everything, vectors, random))
    links = []
    for rows in [everything] if len(scenes) <= _ALL_PAIRS_UP_TO else trees:
        alike = sparse.csr_array(vectors[rows] @ vectors[rows].T > _LEAST_CORRELATION)
        links.append(scenes[np.stack([rows, rows[_first_of_group(alike)]])])
    ends, count = np.concatenate(links, axis=1), scenes.max() + 1
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    return _first_of_group(graph)[scenes]


def _first_of_group(graph: sparse.sparray) -> np.ndarray:
    _, group = sparse.csgraph.connected_components(graph, directed=False)
    return np.unique(group, return_index=True)[1][group]


def _shrunk(gray: np.ndarray) -> Image.Image:
    return Image.fromarray(gray).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=2)


def _leaves(
    rows: np.ndarray, vectors: Thumbnails, random: np.random.Generator
) -> Iterator[np.ndarray]:
    if len(rows) <= _LEAF:
        yield rows
        return
    places = vectors[rows] @ random.standard_normal(vectors.shape[1], np.float32)
    for half in np.array_split(rows[np.argsort(places)], 2):
        yield from _leaves(half, vectors, random)
