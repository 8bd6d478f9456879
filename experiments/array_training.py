"""Trains a dictionary of arrays, for the small networks that must load without Flax."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import optax
from flax import nnx

from experiments.runner import logs
from halftone_jax.models import training
from halftone_jax.models.checkpoints import Checkpoints

_STEPS_PER_CALL = 50
_REPORT_EVERY = 5000
_WARM_UP = 0.03
_WEIGHT_DECAY = 0.02
_ADAM_SHARE = 0.3  # Of the learning rate.


class _Arrays(nnx.Module):
    def __init__(self, weights: Mapping[str, Any]) -> None:
        self.arrays = nnx.Dict({name: nnx.Param(array) for name, array in weights.items()})

    def weights(self) -> dict[str, jax.Array]:
        return {name: array[...] for name, array in self.arrays.items()}


def fit(
    weights: Mapping[str, Any],
    loss: Callable[[Mapping[str, jax.Array], Any], jax.Array],
    batch_at: Callable[[int], Any],
    *,
    steps: int,
    learning_rate: float,
    checkpoints: Checkpoints,
    name: str,
) -> dict[str, jax.Array]:
    """Minimises `loss(weights, batch)`, from the latest checkpoint if there is one."""
    model = _Arrays(weights)
    with logs.progress(None, name, total=steps, unit="step", leave=False) as bar:
        for report in training.train(
            model,
            _optimizer(steps, learning_rate),
            lambda model, batch: (loss(model.weights(), batch), {}),
            batch_at,
            steps=steps,
            report_every=_REPORT_EVERY,
            checkpoints=checkpoints,
            steps_per_call=_STEPS_PER_CALL,
        ):
            bar.set_postfix_str(f"loss {report['loss']:.4f}", refresh=False)
            bar.update(report["step"] - bar.n)
    return model.weights()


def _optimizer(steps: int, learning_rate: float) -> optax.GradientTransformation:
    """Muon for the inner matrices, and Adam for the biases and for arrays named "head"."""

    def rule_of(path: Any, array: jax.Array) -> str:
        return "muon" if array.ndim == 2 and "head" not in jax.tree_util.keystr(path) else "adam"

    def as_matrices(tree: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)

    rules = {
        "muon": optax.chain(
            optax.contrib.scale_by_muon(beta=0.9, weight_dimension_numbers=as_matrices),
            optax.add_decayed_weights(_WEIGHT_DECAY),
        ),
        "adam": optax.chain(optax.scale_by_adam(b2=0.99), optax.scale(_ADAM_SHARE)),
    }
    rising = int(_WARM_UP * steps)
    schedule = optax.join_schedules(
        [
            optax.linear_schedule(0, learning_rate, max(rising, 1)),
            optax.linear_schedule(learning_rate, 0, steps - rising),
        ],
        [rising],
    )
    return optax.chain(
        optax.clip_by_global_norm(1),
        optax.partition(rules, lambda tree: jax.tree.map_with_path(rule_of, tree)),  # type: ignore[arg-type]
        optax.scale_by_learning_rate(schedule),
    )
