"""Trains the network behind `estimate_kernel` on halftones by random kernels."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments import array_training, hosts, kernel_data
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.kernel_data import Examples
from experiments.reports import Report
from experiments.runner.flagfiles import UsageError
from experiments.runner.run_folder import RunFolder
from experiments.settings import fixed_texts, flag
from halftone_jax import sharding
from halftone_jax.data import splits
from halftone_jax.features import dot_moments
from halftone_jax.models import kernel_network, training
from halftone_jax.models.checkpoints import Checkpoints

_COVERAGE = 0.9
_ERROR_SHARE, _ODDS_SHARE = 3.0, 0.1  # Of the loss.


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    kernels: int = flag(8000, "Random kernels to learn from, at 30 kB of memory each.", minimum=64)
    steps: int = flag(2000, "Updates.", minimum=1)
    batch_size: int = flag(128, "Halftones in a step.", minimum=1)
    learning_rate: float = flag(0.01, "The peak rate.", minimum=0)
    width: int = flag(64, "Channels for each band.", minimum=1)

    def __post_init__(self) -> None:
        if self.size != dot_moments.SIDE:
            raise UsageError(f"--size must be {dot_moments.SIDE}, the side of the network's tiles")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, random = PhotoReader(settings), np.random.default_rng(settings.seed)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed, shares=(12, 1, 0))
    train = kernel_data.make_examples(photos.pixels[split.train], settings.kernels, random)
    held_out = kernel_data.make_examples(
        photos.pixels[split.validation], settings.kernels // 30, random
    )
    weights = array_training.fit(
        kernel_network.initial_weights(jax.random.key(settings.seed), width=settings.width),
        _loss,
        training.shuffled_batches(train, size=settings.batch_size, seed=settings.seed),
        steps=settings.steps,
        learning_rate=settings.learning_rate,
        checkpoints=Checkpoints(folder.checkpoints, fixed_texts(settings)),
        name="training",
    )

    # A network is surer of its training photos than it should be of others.
    read = sharding.batched(lambda bands, weights: kernel_network.apply(weights, bands), size=256)
    output = read(held_out.bands, weights)
    misses = abs(output.taps - held_out.taps)
    in_use = (held_out.taps > 0) & held_out.is_right[:, None]
    factor = float(np.quantile((misses / np.exp(output.log_errors))[in_use], _COVERAGE))
    if hosts.is_first():
        kernel_network.save(folder.model, kernel_network.widened(weights, factor))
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


def _loss(weights: kernel_network.Weights, batch: Examples) -> jax.Array:
    output = kernel_network.apply(weights, batch.bands)
    misses = output.taps - batch.taps
    distance = jnp.sqrt((misses**2).sum(1) + 1e-6)
    # The pinball loss is least at a quantile.
    excess = abs(jax.lax.stop_gradient(misses)) - jnp.exp(output.log_errors)
    pinball = jnp.maximum(_COVERAGE * excess, (_COVERAGE - 1) * excess).mean(1)
    surprise = optax.sigmoid_binary_cross_entropy(output.log_odds, batch.is_right)
    return (batch.is_right * (distance + _ERROR_SHARE * pinball) + _ODDS_SHARE * surprise).mean()
