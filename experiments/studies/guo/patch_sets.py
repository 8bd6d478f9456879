"""Photos to labelled effective patches, for training, validation and test."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from experiments import samples
from experiments.runner import logs
from experiments.runner.flagfiles import UsageError
from experiments.studies.guo.cnn_flags import CnnSettings
from halftone_jax.core import jax_pixels
from halftone_jax.data.photos import Photos
from halftone_jax.features import patches

CLUSTERED = ("clustered_8", "clustered_4", "classical_4", "green_noise", "multitone_clustered")
"""Which of the 24 classes take the paper's lower threshold under --class_thresholds."""


class PatchSet(NamedTuple):
    """The patches of some photos' halftones. Image i is of class i % classes.

    Attributes:
        pixels: [n, size, size].
        images: For each patch, the image it comes from.
        labels: For each image.
        scenes: For each image.
    """

    pixels: np.ndarray
    images: np.ndarray
    labels: np.ndarray
    scenes: np.ndarray

    @property
    def patch_labels(self) -> np.ndarray:
        return self.labels[self.images]


class PatchSets(NamedTuple):
    """Training and validation patches lie at random offsets; test patches on each image's grid."""

    train: PatchSet
    validation: PatchSet
    test: PatchSet


@dataclasses.dataclass(frozen=True)
class PatchCutter:
    """Halftones to effective patches [n, slot, size, size]. Slots left over are all zeros.

    It never sees a label. With a `quota`, it draws that many from patches at random offsets.
    """

    size: int
    rule: str
    threshold: float
    floor: int
    seed: int
    keeps_grays: bool
    quota: int | None

    def __call__(self, halftones: jax.Array) -> jax.Array:
        return jax.lax.map(self._of_image, halftones)

    def _of_image(self, halftone: jax.Array) -> jax.Array:
        gray = jax_pixels.to_unit(halftone)
        image = gray.astype(jnp.float16) if self.keeps_grays else jnp.round(255 * gray).astype("u1")
        key = jax.random.fold_in(jax.random.key(self.seed), _checksum(gray))
        if self.quota is None:
            pixels, kept = self._select(key, image)
        else:
            certain = min(self.floor, len(patches.tiles(image, self.size)))
            keys = jax.random.split(key, math.ceil(self.quota / certain) + 1)
            pixels, kept = (jax.lax.collapse(x, 0, 2) for x in self._select(keys[1:], image))
            drawn = jnp.argsort(jax.random.uniform(keys[0], kept.shape) - kept)[: self.quota]
            pixels, kept = pixels[drawn], kept[drawn]
        return jnp.where(kept[:, None, None], pixels, 0)

    def _select(self, keys: jax.Array, image: jax.Array) -> tuple[jax.Array, jax.Array]:
        selection = patches.select_patches(
            jnp.broadcast_to(image, keys.shape + image.shape),
            size=self.size,
            rule=self.rule,
            threshold=self.threshold,
            floor=self.floor,
            random_offsets=self.quota is not None,
            key=keys,
        )
        return selection.pixels, selection.kept


def cut(
    photos: Photos,
    settings: CnnSettings,
    rules: Sequence[str],
    extractor: samples.Extractor | None = None,
) -> tuple[dict[str, PatchSets], list[np.ndarray]]:
    """Each rule's patches, and the extractor's features of each part, from the same halftones."""
    split = settings.split_scenes(photos.scenes)
    parts = [
        _cut_part(photos, rows, part, settings, rules, extractor) for part, rows in enumerate(split)
    ]
    return (
        {rule: PatchSets(*(by_rule[rule] for by_rule, _ in parts)) for rule in rules},
        [features for _, features in parts if features is not None],
    )


def _cut_part(
    photos: Photos,
    rows: np.ndarray,
    part: int,
    settings: CnnSettings,
    rules: Sequence[str],
    extractor: samples.Extractor | None,
) -> tuple[dict[str, PatchSet], np.ndarray | None]:
    name, classes = PatchSets._fields[part], settings.class_names
    wanted = None if name == "test" else settings.patches_in(part)
    steps = settings.distortion_steps if name == "test" or settings.train_on_distortion else ()

    def view(rule: str, method: str) -> samples.View:
        lower = settings.class_thresholds and name == "train" and method in CLUSTERED
        cutter = PatchCutter(
            settings.patch_size,
            rule,
            patches.CLUSTERED_THRESHOLD if lower else settings.patch_threshold,
            settings.patch_floor,
            settings.seed,
            keeps_grays=bool(settings.distortion_steps),
            quota=wanted and math.ceil(wanted / len(rows)),
        )
        return samples.View(cutter, steps)

    class_views = {rule: [view(rule, method) for method in classes] for rule in rules}
    extra = [samples.View(extractor, steps)] if extractor else []
    views = (*dict.fromkeys(view for row in class_views.values() for view in row), *extra)
    size = samples.batch_size(settings, len(photos.names))

    found: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {rule: [] for rule in rules}
    features = []
    batches = samples.stream(_batches(photos, rows, size), size, settings, views)
    for batch in logs.progress(batches, f"{name} patches", total=math.ceil(len(rows) / size)):
        features += [batch[view].reshape(-1, *batch[view].shape[2:]) for view in extra]
        for rule, row in class_views.items():
            slots = np.stack([batch[view][:, label] for label, view in enumerate(row)], axis=1)
            filled = slots.any((-2, -1))
            found[rule].append((slots[filled], filled.sum(-1).ravel()))

    labels = np.tile(np.arange(len(classes)), len(rows))
    scenes = np.repeat(photos.scenes[rows], len(classes))
    by_rule = {}
    for rule in rules:
        pixels, counts = map(np.concatenate, zip(*found.pop(rule), strict=True))
        if not len(pixels):
            raise UsageError(f"every halftone of the {name} photos is blank")
        whole = PatchSet(pixels, np.repeat(np.arange(len(labels)), counts), labels, scenes)
        by_rule[rule] = thin(whole, wanted, seed=settings.seed) if wanted else whole
    return by_rule, np.concatenate(features) if features else None


def thin(part: PatchSet, per_class: int, *, seed: int) -> PatchSet:
    """Keeps at most `per_class` patches of each class, drawn at random."""
    order = np.random.default_rng(seed).permutation(len(part.pixels))
    labels = part.patch_labels[order]
    rows = np.concatenate([order[labels == label][:per_class] for label in np.unique(labels)])
    return part._replace(pixels=part.pixels[rows], images=part.images[rows])


def _batches(photos: Photos, rows: np.ndarray, size: int) -> Iterator[Photos]:
    for start in range(0, len(rows), size):
        some = rows[start : start + size]
        names = tuple(photos.names[row] for row in some)
        yield Photos(names, photos.scenes[some], photos.pixels[some])


def _checksum(gray: jax.Array) -> jax.Array:
    """Seeds an image's draws from its own dots, so that they do not depend on its batch."""
    weights = np.random.default_rng(0).integers(2**32, size=gray.shape, dtype=np.uint32)
    return jnp.where(gray > 0.5, weights, 0).sum(dtype=jnp.uint32)
