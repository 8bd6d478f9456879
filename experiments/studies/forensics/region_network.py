"""Trains the network that finds the halftones on a page, on drawn pages."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fitting import fit
from halftone_jax.data import augmentation, drawn_pages, splits, stream
from halftone_jax.data.drawn_pages import Content, DrawnPage
from halftone_jax.models import region_network
from halftone_jax.models.networks import RegionNetwork
from halftone_jax.models.region_network import CELL, FINE, MULTIPLE

_HELD = 100  # Calls in 700 MB.
_SMALL_PAGES = 0.12  # The share that are a small file, repeated to fill the crop.
_DOTLESS_WEIGHT = 0.35  # Of the parts of a picture that are solid ink or paper.
_OTHER_WEIGHT, _MEDIUM_WEIGHT = 0.3, 0.3  # In the loss.
_TARGETS = (  # For each of `region_network.MEDIA`, and for `Marks.other`.
    [Content.DIGITAL],
    [Content.RESAMPLED],
    [Content.PRINT, Content.FINE_PRINT, Content.DOUBTFUL, Content.THRESHOLDED],
    [Content.OTHER, Content.PHOTO, Content.THRESHOLDED],
)


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    pages: int = flag(2000, "Drawn pages to learn from.", minimum=1)
    steps: int = flag(1000, "Updates.", minimum=1)
    batch_size: int = flag(16, "Pages in a step.", minimum=1)
    learning_rate: float = flag(0.008, "The peak rate.", minimum=0)
    width: int = flag(24, "Channels for each 16x16 pixels.", minimum=2, maximum=32)
    diagonal: bool = flag(False, "Look at only two of the four 8x8 blocks in each 16x16 pixels.")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(12, 1, 0))
    train, validation = (
        {functools.partial(drawn_pages.source, photos.pixels[rows]): 1} for rows in split[:2]
    )
    calls, steps = math.ceil(settings.pages / drawn_pages.PAGES_A_CALL), settings.steps
    size, seed, rate = settings.batch_size, settings.seed, settings.learning_rate
    batch_at = stream.batches(
        train, calls=calls, held=_HELD, steps=steps, size=size, seed=seed, view=_view
    )
    network = RegionNetwork(width=settings.width, diagonal=settings.diagonal, rngs=nnx.Rngs(seed))
    trained = fit(
        network,
        _loss,
        batch_at,
        settings,
        folder,
        steps=steps,
        learning_rate=rate,
        report_every=2000,
    )
    if hosts.is_first():
        region_network.save(folder.model, trained)

    random, both, either = np.random.default_rng(seed), 0, 0
    for page in stream.examples(validation, calls // 60 + 1, random):
        pixels, contents = stream.stack([_view(random, page)])
        marked = region_network.apply(trained, pixels).halftone > 0
        truth = _means(contents >= Content.DIGITAL, FINE) > 0.5
        marked &= _means(contents == Content.DOUBTFUL, FINE) == 0
        both, either = both + (marked & truth).sum(), either + (marked | truth).sum()
    overlap = float(both / max(either, 1))
    return Report(
        results={"overlap": overlap, "photos": reader.summary()},
        notes=[
            *reader.notes(),
            f"On pages of validation photos, the marks overlap the halftones by {overlap:.3f}.",
        ],
    )


def _view(random: np.random.Generator, page: DrawnPage) -> DrawnPage:
    side = 4 * MULTIPLE
    shown = int(random.integers(32, 128)) if random.random() < _SMALL_PAGES else side
    both = augmentation.turned(random, np.stack(stream.random_crop(random, page, side=shown)))
    return DrawnPage(*np.pad(both, [(0, 0), *[(0, side - shown)] * 2], "symmetric"))


def _loss(network: Any, batch: DrawnPage) -> jax.Array:
    gray = batch.pixels.astype(jnp.float32)
    marks, contents = network(batch.pixels), batch.contents[:, 1::2, 1::2]
    halftone = _means(contents >= Content.DIGITAL, FINE // 2)
    steps = _means(abs(gray - jnp.roll(gray, 1, 2)), 32)
    is_dotless = (steps < 0.5).repeat(32 // FINE, 1).repeat(32 // FINE, 2)
    weights = jnp.where(is_dotless & (halftone > 0), _DOTLESS_WEIGHT, 1)
    weights *= _means(contents != Content.DOUBTFUL, FINE // 2)
    *shares, other = (_means(jnp.isin(contents, jnp.array(of)), CELL // 2) for of in _TARGETS)
    media = jnp.stack([*shares, 1 - sum(shares)], -1)
    odds = jnp.pad(marks.medium, [(0, 0)] * 3 + [(0, 1)])
    return (
        (weights * optax.sigmoid_binary_cross_entropy(marks.halftone, halftone)).mean()
        + _OTHER_WEIGHT * optax.sigmoid_binary_cross_entropy(marks.other, other).mean()
        + _MEDIUM_WEIGHT * optax.softmax_cross_entropy(odds, media).mean()
    )


def _means(maps: Any, side: int) -> Any:
    count, height, _ = maps.shape
    return maps.astype("float32").reshape(count, height // side, side, -1, side).mean((2, 4))
