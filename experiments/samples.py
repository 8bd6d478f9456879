"""Photos or ready-made halftones to labelled features, in a pass that sees each halftone once."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.datasets import Batch, ClassSettings, PhotoReader, SplitSettings
from experiments.predictions import Predictions
from halftone_jax import sharding
from halftone_jax.core import backend, cores
from halftone_jax.core.user_code import PerImage
from halftone_jax.data import distortions, halftones
from halftone_jax.methods.catalog import Spec

Extractor = Callable[[jax.Array], Any]
"""Maps halftones [n, height, width] to features [n, ...]. Equal extractors must hash alike.

It is compiled, unless it is a `PerImage`.
"""

Steps = tuple[distortions.Distortion, ...]

_PIXELS_PER_DEVICE = 1 << 22


class View(NamedTuple):
    """One way to look at a halftone: distort it, then extract features."""

    extractor: Extractor
    steps: Steps = ()


class SampleBatch(NamedTuple):
    """A part of `Samples`, whose scenes are not known until all files have been read."""

    features: dict[View, np.ndarray]
    labels: np.ndarray
    names: list[str]


@dataclasses.dataclass(frozen=True)
class Samples:
    """One row for each photo and class, photo by photo; or one for each ready-made halftone."""

    features: Mapping[View, np.ndarray]
    labels: np.ndarray
    scenes: np.ndarray
    names: np.ndarray

    def predictions(
        self,
        classes: Sequence[str],
        rows: np.ndarray,
        answers: np.ndarray,
        confidences: np.ndarray | None = None,
    ) -> Predictions:
        """Puts a classifier's answers for some rows beside the truth."""
        truth = self.names[rows], self.scenes[rows], self.labels[rows]
        return Predictions(classes, *truth, np.asarray(answers), confidences)


def trained_and_tested(extractor: Extractor, settings: SplitSettings) -> tuple[View, View]:
    """The view for training and validation, and the view for the test."""
    tested = View(extractor, settings.distortion_steps)
    return tested if settings.train_on_distortion else View(extractor), tested


def extract(reader: PhotoReader, settings: ClassSettings, views: Iterable[View]) -> Samples:
    """Streams the files through every class and view, on all devices. Only features are kept."""
    views, size = tuple(dict.fromkeys(views)), batch_size(settings)
    done = list(stream(reader.batches(size, "halftones and features"), settings, views))
    if any(len({batch.features[view].shape[1:] for batch in done}) > 1 for view in views):
        raise ValueError(
            "the features' shape depends on a halftone's size; pass a --size that all files have"
        )
    names = [name for batch in done for name in batch.names]
    return Samples(
        {view: np.concatenate([batch.features.pop(view) for batch in done]) for view in views},
        labels=np.concatenate([batch.labels for batch in done]),
        scenes=reader.scenes(names),
        names=np.array(names, object),
    )


def batch_size(settings: ClassSettings) -> int:
    """How many files to take at a time: a few megapixels for each device."""
    devices, count = jax.device_count(), len(settings.input_files)
    return devices * max(min(_PIXELS_PER_DEVICE // settings.size**2, count // devices), 1)


def stream(
    batches: Iterable[Batch],
    settings: ClassSettings,
    views: Sequence[View],
    only: Sequence[str] = (),
) -> Iterator[SampleBatch]:
    """The samples of each batch of at most `batch_size` files, in all classes or `only` some."""
    key, size = jax.random.key(settings.seed), batch_size(settings)
    label_of = {name: label for label, name in enumerate(settings.class_names)}
    pending: collections.deque[tuple[Batch, list[Future]]] = collections.deque()
    classes = only or settings.class_names

    def start(batch: Batch, pool: ThreadPoolExecutor) -> list[Future]:
        # Repeats fill a short batch, so that it needs no compilation of its own.
        rows = np.arange(_padded_count(batch, size)) % len(batch.names)
        names, pixels = [batch.names[row] for row in rows], batch.pixels[rows]
        futures = []
        for name in [""] if settings.halftones else classes:
            images, method = pixels, None if settings.halftones else settings.class_methods[name]
            if isinstance(method, PerImage):
                dots = halftones.halftone_by_function(batch.pixels, method)
                images, method = dots[rows], None
            keys = halftones.sample_keys(key, names, name)
            futures.append(pool.submit(_features, images, views, keys, method))
        return futures

    def collect(leave: int) -> Iterator[SampleBatch]:
        while len(pending) > leave:
            batch, futures = pending.popleft()
            by_class = [sharding.gather(future.result()) for future in futures]
            features = {
                view: _interleaved(view, [part[: len(batch.names)] for part in parts])
                for view, *parts in zip(views, *by_class, strict=True)
            }
            if isinstance(batch, halftones.ReadyMade):
                names, labels = batch.names, batch.labels
            else:
                names, labels = zip(*itertools.product(batch.names, classes), strict=True)
            yield SampleBatch(features, np.array([label_of[name] for name in labels]), [*names])

    # The classes compile and run side by side, while this thread decodes the next batch.
    with ThreadPoolExecutor(min(len(classes), cores.COUNT)) as pool:
        for batch in batches:
            pending.append((batch, start(batch, pool)))
            yield from collect(leave=1)
        yield from collect(leave=0)


def unchanged(halftones: jax.Array) -> jax.Array:
    """The extractor that gives the halftones themselves."""
    return halftones


def _padded_count(batch: Batch, size: int) -> int:
    """Files of a rare size or class come in very short batches, which are filled less far."""
    devices = jax.device_count()
    power = 1 << ((len(batch.names) - 1) // devices).bit_length()
    return min(size, devices * power) if isinstance(batch, halftones.ReadyMade) else size


def _interleaved(view: View, by_class: Sequence[np.ndarray]) -> np.ndarray:
    if isinstance(view.extractor, PerImage):
        by_class = [view.extractor(images).reshape(len(images), -1) for images in by_class]
    return np.stack(by_class, axis=1).reshape(-1, *by_class[0].shape[1:])


def _features(
    pixels: np.ndarray, views: Sequence[View], keys: jax.Array, method: Spec | None
) -> list[jax.Array]:
    """Without a method, the pixels are halftones. A `PerImage` view gets its images for now."""
    if method and not backend.policy().is_cpu:
        with backend.on_cpu():  # A batch is too small to fill an accelerator's serial steps.
            pixels, method = np.asarray(halftones.halftone_photos(keys, pixels, method)), None
    keys, clean = sharding.split((keys, pixels))
    with jax.set_mesh(sharding.mesh()):
        if method:
            clean = _sharded(halftones.halftone_photos, method)((keys, clean))

        @functools.lru_cache(maxsize=2)
        def after(steps: Steps) -> jax.Array:
            # A last threshold draws nothing, so it can start from the images before it.
            done = len(steps) - 1 if steps[-1].kind == "threshold" else 0
            before = after(steps[:done]) if done else clean
            return _sharded(distortions.distort, steps[done:])((keys, before))

        # Views of the same images go together, each to its end, so few distortions are in memory.
        features = {}
        for view in sorted(views, key=lambda view: list(map(str, view.steps))):
            images = after(view.steps) if view.steps else clean
            if view.extractor is not unchanged and not isinstance(view.extractor, PerImage):
                images = _sharded(view.extractor)((images,))
            features[view] = images.block_until_ready()
        after.cache_clear()  # It refers to itself, so its images would wait for the collector.
        return [features[view] for view in views]


@functools.cache
def _sharded(function: Callable[..., jax.Array], *static: Any) -> Callable[..., jax.Array]:
    """Compiles `function(*batch, *static)`, each device taking its part of the batch."""
    return jax.jit(sharding.per_device(lambda batch: function(*batch, *static)))
