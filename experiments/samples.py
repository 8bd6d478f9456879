"""Photos to labelled feature vectors, in one pass that makes each halftone once."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.datasets import ClassSettings, PhotoReader, SplitSettings
from halftone_jax import sharding
from halftone_jax.core import cores
from halftone_jax.data import distortions, halftones, photos

Extractor = Callable[[jax.Array], jax.Array]
"""Maps halftones [n, height, width] to features [n, ...]. Equal extractors must hash alike."""

Steps = tuple[distortions.Distortion, ...]

_PIXELS_PER_DEVICE = 1 << 22


class View(NamedTuple):
    """One way to look at a halftone: distort it, then extract features."""

    extractor: Extractor
    steps: Steps = ()


@dataclasses.dataclass(frozen=True)
class Samples:
    """One row for each photo and class, photo by photo."""

    features: Mapping[View, np.ndarray]
    labels: np.ndarray
    scenes: np.ndarray


def trained_and_tested(extractor: Extractor, settings: SplitSettings) -> tuple[View, View]:
    """The view for training and validation, and the view for the test."""
    tested = View(extractor, settings.distortion_steps)
    return tested if settings.train_on_distortion else View(extractor), tested


def extract(reader: PhotoReader, settings: ClassSettings, views: Iterable[View]) -> Samples:
    """Streams the photos through every class and view, on all devices. Only features are kept."""
    views, classes = tuple(dict.fromkeys(views)), settings.class_names
    size = batch_size(settings, len(reader.entries))
    done = list(stream(reader.batches(size, "halftones and features"), size, settings, views))
    joined = {view: np.concatenate([batch.pop(view) for batch in done]) for view in views}
    return Samples(
        {view: rows.reshape(-1, *rows.shape[2:]) for view, rows in joined.items()},
        labels=np.tile(np.arange(len(classes)), len(reader.scenes)),
        scenes=np.repeat(reader.scenes, len(classes)),
    )


def batch_size(settings: ClassSettings, photo_count: int) -> int:
    """How many photos to take at a time: a few megapixels for each device."""
    devices = jax.device_count()
    return devices * max(min(_PIXELS_PER_DEVICE // settings.size**2, photo_count // devices), 1)


def stream(
    batches: Iterable[photos.Photos], size: int, settings: ClassSettings, views: tuple[View, ...]
) -> Iterator[dict[View, np.ndarray]]:
    """For each batch of at most `size` photos, each view's features [photo, class, ...]."""
    key, classes = jax.random.key(settings.seed), settings.class_names
    pending: collections.deque[tuple[int, list[Future]]] = collections.deque()

    def collect(leave: int) -> Iterator[dict[View, np.ndarray]]:
        while len(pending) > leave:
            count, futures = pending.popleft()
            by_class = [sharding.gather(future.result()) for future in futures]
            stacked = (np.stack(parts, axis=1)[:count] for parts in zip(*by_class, strict=True))
            yield dict(zip(views, stacked, strict=True))

    # The classes compile and run side by side, while this thread decodes the next batch.
    with ThreadPoolExecutor(min(len(classes), cores.COUNT)) as pool:
        for batch in batches:
            names, _, pixels = photos.pad_photos(batch, size)
            pixels = sharding.split(pixels)
            keys = [sharding.split(halftones.sample_keys(key, names, name)) for name in classes]
            work = functools.partial(_features, pixels, views)
            pending.append(
                (len(batch.names), list(map(pool.submit, [work] * len(keys), keys, classes)))
            )
            yield from collect(leave=1)
        yield from collect(leave=0)


def _features(
    pixels: jax.Array, views: tuple[View, ...], keys: jax.Array, method: str
) -> list[jax.Array]:
    with jax.set_mesh(sharding.mesh()):
        clean = _sharded(halftones.halftone_photos, method)((keys, pixels))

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
            features[view] = _sharded(view.extractor)((images,)).block_until_ready()
        after.cache_clear()  # It refers to itself, so its images would wait for the collector.
        return [features[view] for view in views]


@functools.cache
def _sharded(function: Callable[..., jax.Array], *static: Any) -> Callable[..., jax.Array]:
    """Compiles `function(*batch, *static)`, each device taking its part of the batch."""
    return jax.jit(sharding.per_device(lambda batch: function(*batch, *static)))
