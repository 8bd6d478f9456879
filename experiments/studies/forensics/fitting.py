"""Trains a forensic network in a run's folder, with a progress bar."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from flax import nnx

from experiments.runner import logs
from experiments.settings import fixed_texts
from halftone_jax.models import networks, training
from halftone_jax.models.checkpoints import Checkpoints
from halftone_jax.models.frozen import Frozen


def fit(
    network: nnx.Module,
    loss: Callable[[Any, Any], jax.Array],
    batch_at: Callable[[int], Any],
    settings: object,
    checkpoints: Path,
    *,
    steps: int,
    learning_rate: float,
    report_every: int = 5000,
) -> Frozen:
    """Minimises `loss(network, batch)` with Muon, from the latest checkpoint if there is one."""
    with logs.progress(None, checkpoints.name, total=steps, unit="step", leave=False) as bar:
        for report in training.train(
            network,
            training.muon(network, steps=steps, learning_rate=learning_rate),
            lambda network, batch: (loss(network, batch), {}),
            batch_at,
            steps=steps,
            report_every=report_every,
            checkpoints=Checkpoints(checkpoints, fixed_texts(settings)),
            steps_per_call=50,
        ):
            bar.set_postfix_str(f"loss {report['loss']:.4f}", refresh=False)
            bar.update(report["step"] - bar.n)
    return networks.freeze(network)
