"""Photos to labelled effective patches, for training, validation and test."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from experiments import samples
from experiments.datasets import PhotoReader
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.studies.guo.cnn_flags import PatchSettings
from halftone_jax.core import backend, jax_pixels
from halftone_jax.features import patches

CLUSTERED = ("clustered_8", "clustered_4", "classical_4", "green_noise", "multitone_clustered")
"""Which of the 24 classes take the paper's lower threshold under --class_thresholds."""

_BYTES_PER_PIXEL = 64


class PatchSet(NamedTuple):
    """The patches of some halftones.

    Attributes:
        pixels: [n, size, size].
        images: For each patch, the image it comes from.
        labels: For each image.
        scenes: For each image.
        names: For each image.
    """

    pixels: np.ndarray
    images: np.ndarray
    labels: np.ndarray
    scenes: np.ndarray
    names: np.ndarray

    @property
    def patch_labels(self) -> np.ndarray:
        return self.labels[self.images]


class PatchSets(NamedTuple):
    """Training and validation patches lie at random offsets; test patches on each image's grid.

    The test patches come image by image, and each image's best first.
    """

    train: PatchSet
    validation: PatchSet
    test: PatchSet


@dataclasses.dataclass(frozen=True)
class PatchCutter:
    """Halftones to effective patches [n, slot, size, size]. Slots left over are all zeros.

    It never sees a label. With a `quota`, it draws that many from patches at random offsets.
    Without one, the best come first.
    """

    size: int
    rule: str
    correlation: str
    threshold: float
    floor: int
    seed: int
    keeps_grays: bool
    quota: int | None

    def __call__(self, halftones: jax.Array) -> jax.Array:
        memory = _BYTES_PER_PIXEL * halftones[0].size * (self._rounds(halftones[0]) or 1)
        return backend.map_items(self._of_image, halftones, item_bytes=memory, alone=True)

    def _rounds(self, image: jax.Array) -> int:
        """How often the image is cut at random offsets, to be sure of the quota."""
        return math.ceil((self.quota or 0) / min(self.floor, len(patches.tiles(image, self.size))))

    def _of_image(self, halftone: jax.Array) -> jax.Array:
        gray = jax_pixels.to_unit(halftone)
        image = gray.astype(jnp.float16) if self.keeps_grays else jnp.round(255 * gray).astype("u1")
        key = jax.random.fold_in(jax.random.key(self.seed), _checksum(gray))
        if self.quota is None:
            pixels, _, scores, kept = self._select(key, image)
            drawn = jnp.argsort(-scores)
        else:
            keys = jax.random.split(key, self._rounds(image) + 1)
            pixels, _, _, kept = (jax.lax.collapse(x, 0, 2) for x in self._select(keys[1:], image))
            drawn = jnp.argsort(jax.random.uniform(keys[0], kept.shape) - kept)[: self.quota]
        return jnp.where(kept[drawn, None, None], pixels[drawn], 0)

    def _select(self, keys: jax.Array, image: jax.Array) -> patches.Patches:
        return patches.select_patches(
            jnp.broadcast_to(image, keys.shape + image.shape),
            size=self.size,
            rule=self.rule,
            correlation=self.correlation,
            threshold=self.threshold,
            floor=self.floor,
            random_offsets=self.quota is not None,
            key=keys,
        )


def cut(
    reader: PhotoReader,
    settings: PatchSettings,
    rules: Sequence[str],
    extractor: samples.Extractor | None = None,
) -> tuple[dict[str, PatchSets], list[np.ndarray]]:
    """Each rule's patches, and the extractor's features of each part, from the same halftones."""
    files = reader.usable_files()
    split = settings.split_scenes(reader.scenes(file.name for file in files))
    parts = [
        _cut_part(reader, [files[row] for row in rows], part, settings, rules, extractor)
        for part, rows in enumerate(split)
    ]
    return (
        {rule: PatchSets(*(by_rule[rule] for by_rule, _ in parts)) for rule in rules},
        [features for _, features in parts if features is not None],
    )


def _cut_part(
    reader: PhotoReader,
    files: Sequence[Any],
    part: int,
    settings: PatchSettings,
    rules: Sequence[str],
    extractor: samples.Extractor | None,
) -> tuple[dict[str, PatchSet], np.ndarray | None]:
    name = PatchSets._fields[part]
    wanted = None if name == "test" else settings.patches_in(part)
    steps = settings.distortion_steps if name == "test" or settings.train_on_distortion else ()

    def view(rule: str, method: str, quota: int | None) -> samples.View:
        lower = settings.class_thresholds and name == "train" and method in CLUSTERED
        cutter = PatchCutter(
            settings.patch_size,
            rule,
            settings.correlation,
            patches.CLUSTERED_THRESHOLD if lower else settings.patch_threshold,
            settings.patch_floor,
            settings.seed,
            keeps_grays=bool(settings.distortion_steps),
            quota=quota,
        )
        return samples.View(cutter, steps)

    extra = [samples.View(extractor, steps)] if extractor else []
    found: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {rule: [] for rule in rules}
    features, labels, names = [], [], []
    for quota, some in _by_quota(files, wanted, ready_made=bool(settings.halftones)).items():
        by_label = {r: [view(r, method, quota) for method in settings.class_names] for r in rules}
        views = (*dict.fromkeys(itertools.chain(*by_label.values())), *extra)
        shown = logs.progress(some, f"{name} patches", unit="file")
        for batch in samples.stream(
            reader.stream(shown, samples.batch_size(settings)), settings, views
        ):
            features += [batch.features[view] for view in extra]
            labels += batch.labels.tolist()
            names += batch.names
            for rule, own in by_label.items():
                slots = np.stack([batch.features[own[c]][i] for i, c in enumerate(batch.labels)])
                filled = slots.any((-2, -1))
                found[rule].append((slots[filled], filled.sum(-1)))

    by_rule = {}
    for rule in rules:
        pixels, counts = map(np.concatenate, zip(*found.pop(rule), strict=True))
        if not len(pixels):
            raise FlagError(f"every halftone of the {name} photos is blank")
        images = np.repeat(np.arange(len(labels)), counts)
        whole = PatchSet(
            pixels, images, np.array(labels), reader.scenes(names), np.array(names, object)
        )
        by_rule[rule] = thin(whole, wanted, seed=settings.seed) if wanted else whole
    return by_rule, np.concatenate(features) if features else None


def _by_quota(
    files: Sequence[Any], wanted: int | None, *, ready_made: bool
) -> Mapping[int | None, Sequence[Any]]:
    """The files, by how many patches each must give so that every class gets those `wanted`."""
    if not (wanted and ready_made):
        return {wanted and math.ceil(wanted / len(files)): files}
    sizes, groups = collections.Counter(file.label for file in files), collections.defaultdict(list)
    for file in files:  # Powers of two, because each quota costs a compilation.
        groups[1 << (math.ceil(wanted / sizes[file.label]) - 1).bit_length()].append(file)
    return dict(groups.items())


def thin(part: PatchSet, per_class: int, *, seed: int) -> PatchSet:
    """Keeps at most `per_class` patches of each class, drawn at random."""
    order = np.random.default_rng(seed).permutation(len(part.pixels))
    labels = part.patch_labels[order]
    rows = np.concatenate([order[labels == label][:per_class] for label in np.unique(labels)])
    return part._replace(pixels=part.pixels[rows], images=part.images[rows])


def _checksum(gray: jax.Array) -> jax.Array:
    """Seeds an image's draws from its own dots, so that they do not depend on its batch."""
    weights = np.random.default_rng(0).integers(2**32, size=gray.shape, dtype=np.uint32)
    return jnp.where(gray > 0.5, weights, 0).sum(dtype=jnp.uint32)
