"""Trains a forensic network in a run's folder, from its latest checkpoint if there is one."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import fixed_texts
from halftone_jax.models import networks, training
from halftone_jax.models.checkpoints import Checkpoints
from halftone_jax.models.frozen import Frozen


def fit(
    network: nnx.Module,
    loss: Callable[[Any, Any], jax.Array],
    batch_at: Callable[[int], Any],
    settings: object,
    folder: RunFolder,
    *,
    steps: int,
    learning_rate: float,
    name: str = "",
    report_every: int = 5000,
) -> Frozen:
    """Minimises `loss(network, batch)` with Muon. Each of several networks needs a `name`."""
    reports = training.train(
        network,
        training.muon(network, steps=steps, learning_rate=learning_rate),
        lambda network, batch: (loss(network, batch), {}),
        batch_at,
        steps=steps,
        report_every=report_every,
        checkpoints=Checkpoints(folder.checkpoints / name, fixed_texts(settings)),
        steps_per_call=50,
    )
    logs.follow(reports, folder.tensorboard / (name or "training"), steps=steps)
    return networks.freeze(network)


def without_overshoot(restored: jax.Array, original: jax.typing.ArrayLike, white: int) -> jax.Array:
    """Lets a loss forgive going past the uint8 original's black or white, so paper is clean."""
    restored = jnp.where(original == 0, jnp.maximum(restored, 0), restored)
    return jnp.where(original == 255, jnp.minimum(restored, white), restored)
