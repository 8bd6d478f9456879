"""Trains the network behind `estimate_kernel` on halftones by random kernels."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fitting import fit
from halftone_jax.data import augmentation, diffusions, random_methods, splits, stream
from halftone_jax.features import dot_moments
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.methods.diffusion.tap_grid import TAPS
from halftone_jax.methods.halftoning import halftone
from halftone_jax.models import kernel_network, networks

_COVERAGE = 0.9
_ERROR_SHARE, _ODDS_SHARE = 3.0, 0.1  # Of the loss.
_AT_ONCE, _HELD = 64, 1024  # Kernels in a call, and calls in a gigabyte.
_WIDE, _SERPENTINE, _CLAMPED, _NOT_A_KERNEL, _CROPPED = 0.12, 0.3, 0.12, 0.02, 0.12  # Shares.
_OTHER_METHODS = ("bayer_8", "clustered_8", "dbs_screen", "knuth", "mese_8", "random", "riemersma")


class ScanExample(NamedTuple):
    """Band features under an assumed scan, whether that is right, and if so the kernel."""

    bands: np.ndarray
    is_right: np.ndarray
    taps: np.ndarray


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    kernels: int = flag(8000, "Random kernels to learn from.", minimum=64)
    steps: int = flag(2000, "Updates.", minimum=1)
    batch_size: int = flag(128, "Halftones in a step.", minimum=1)
    learning_rate: float = flag(0.01, "The peak rate.", minimum=0)
    width: int = flag(64, "Channels for each band.", minimum=1)

    def __post_init__(self) -> None:
        if self.size != dot_moments.SIDE:
            raise FlagError(f"--size must be {dot_moments.SIDE}, the side of the network's tiles")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, random = PhotoReader(settings), np.random.default_rng(settings.seed)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(12, 1, 0))
    train, validation = (
        {functools.partial(_examples, photos.pixels[rows]): 1} for rows in split[:2]
    )
    calls, steps = math.ceil(settings.kernels / _AT_ONCE), settings.steps
    batch_at = stream.batches(
        train, calls=calls, held=_HELD, steps=steps, size=settings.batch_size, seed=settings.seed
    )
    network = networks.KernelNetwork(width=settings.width, rngs=nnx.Rngs(settings.seed))
    rate = settings.learning_rate
    trained = fit(network, _loss, batch_at, settings, folder, steps=steps, learning_rate=rate)

    # A network is surer of its training photos than it should be of others.
    held_out = stream.stack(stream.examples(validation, min(calls // 30 + 1, 64), random))
    output = kernel_network.apply(trained, held_out.bands)
    misses = abs(output.taps - held_out.taps)
    in_use = (held_out.taps > 0) & held_out.is_right[:, None]
    factor = float(np.quantile((misses / np.exp(output.log_errors))[in_use], _COVERAGE))
    trained.head.bias[TAPS:-1] += np.log(factor)
    if hosts.is_first():
        kernel_network.save(folder.model, trained)
    worst = float(np.median(misses[held_out.is_right].max(1)))
    judged = float(np.mean((output.log_odds > 0) == held_out.is_right))
    return Report(
        results={
            "median_worst_error": worst,
            "assumptions_judged_right": judged,
            "widening": factor,
            "photos": reader.summary(),
        },
        notes=[
            *reader.notes(),
            f"On validation photos, the median error of the worst weight is {worst:.4f}, and "
            f"{judged:.1%} of the assumed scans are judged rightly.",
            f"The error bars were scaled by {factor:.2f} to cover {_COVERAGE:.0%} there.",
        ],
    )


def _examples(photos: np.ndarray, random: np.random.Generator) -> Iterator[ScanExample]:
    """Halftones by random kernels, and a quarter more under wrong assumptions."""
    gray = augmentation.pictures(random, photos, _AT_ONCE)
    chances = _WIDE, _SERPENTINE, _CLAMPED, _NOT_A_KERNEL
    wide, serpentine, clamp, other = (random.random() < chance for chance in chances)
    grids = np.array([random_methods.kernel(random, 3 if wide else 2) for _ in gray], np.float32)
    if other:
        dots = np.asarray(halftone(gray, str(random.choice(_OTHER_METHODS))))
    else:
        dots = diffusions.exact(gray, grids, serpentine, clamp and not wide)
    # The first few come again: mirrored, upside down or on their side, and with the other scan.
    turns = random.choice([*ORIENTATIONS[1:], "flip_left_right", "flip_left_right"], 12)
    dots = np.stack([*dots, *map(orient, dots, turns, strict=False)]) > 0
    sides = random.integers(48, dot_moments.SIDE, (len(dots), 2))
    sides[random.random(len(dots)) > _CROPPED] = dot_moments.SIDE
    sums = np.asarray(dot_moments.band_sums(dots, sides))
    for rows, scan, is_right in (
        (sums[:_AT_ONCE], serpentine, not other),
        (sums[_AT_ONCE:], serpentine, False),
        (sums[_AT_ONCE - 4 : _AT_ONCE + 2], not serpentine, False),
    ):
        features = dot_moments.band_features(rows, serpentine=scan).astype(np.float16)
        for bands, grid in zip(features, grids, strict=False):
            yield ScanExample(bands, np.array(is_right), grid.ravel()[-TAPS:])


def _loss(network: Any, batch: ScanExample) -> jax.Array:
    output, is_right = network(batch.bands), batch.is_right.astype("float32")
    misses = output.taps - batch.taps
    distance = jnp.sqrt((misses**2).sum(1) + 1e-6)
    # The pinball loss is least at a quantile.
    excess = abs(jax.lax.stop_gradient(misses)) - jnp.exp(output.log_errors)
    pinball = jnp.maximum(_COVERAGE * excess, (_COVERAGE - 1) * excess).mean(1)
    surprise = optax.sigmoid_binary_cross_entropy(output.log_odds, is_right)
    return (is_right * (distance + _ERROR_SHARE * pinball) + _ODDS_SHARE * surprise).mean()
