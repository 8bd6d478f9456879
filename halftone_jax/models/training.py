"""The one training loop: any Flax model, any loss, on every device, resumable."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, PyTree

from halftone_jax import sharding
from halftone_jax.models.checkpoints import Checkpoints

Loss = Callable[[Any, Any], tuple[Array, dict[str, Array]]]
"""(model, batch) -> (the mean loss, further means to report)."""

Report = dict[str, float]

_WARM_UP, _WEIGHT_DECAY = 0.03, 0.02
_ADAM_SHARE = 0.3  # Of Muon's learning rate.


def train(
    model: nnx.Module,
    optimizer: optax.GradientTransformation,
    loss: Loss,
    batch_at: Callable[[int], PyTree],
    *,
    steps: int,
    report_every: int,
    evaluate: Callable[[Any], Mapping[str, float]] = lambda model: {},
    checkpoints: Checkpoints | None = None,
    steps_per_call: int = 1,
) -> Iterator[Report]:
    """Trains `model` in place as the reports are drawn: `reports = list(train(...))`.

    Args:
        model: Its `nnx.Param`s are trained; batch statistics and random streams are carried along.
        optimizer: The update rule.
        loss: See `Loss`.
        batch_at: The NumPy batch of a step, the same on every host. If it depends on the step
            alone, a resumed run ends with the very weights of an unbroken one.
        steps: How many updates to make in all.
        report_every: The steps between reports, and between checkpoints.
        evaluate: Adds figures to each report, such as a validation score.
        checkpoints: Where to save, and to resume from. Earlier reports are then yielded first.
        steps_per_call: Steps to run in one compiled loop, which saves allocating their memory
            anew. Leave it at 1 for `nnx.Conv` on the CPU, whose gradient is slow inside a loop.

    Yields:
        `step`, the means of `loss` and its extras since the last report, and those of `evaluate`.

    Raises:
        ValueError: If the devices cannot share a batch equally, or the loss stops being finite.
    """
    if min(steps, report_every, steps_per_call) < 1:
        raise ValueError("steps, report_every and steps_per_call must be positive")

    graph, weights, buffers = _split(model)
    state = {"weights": weights, "buffers": buffers, "optimizer": optimizer.init(weights)}
    leaves, structure = jax.tree.flatten_with_path(state)
    names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves]
    state = sharding.split_large(state)
    advance = jax.jit(
        functools.partial(jax.lax.scan, functools.partial(_step, graph, optimizer, loss)),
        donate_argnums=0,
        out_shardings=(jax.tree.map(lambda array: array.sharding, state), None),
    )

    def by_name() -> dict[str, Array]:  # So that no library's classes shape the checkpoint.
        return dict(zip(names, jax.tree.leaves(state), strict=True))

    def update_model() -> None:
        nnx.update(model, *jax.device_put(sharding.gather((state["weights"], state["buffers"]))))

    reports = checkpoints.reports() if checkpoints else []
    if checkpoints and reports:
        stored = checkpoints.load(by_name())
        state = jax.tree.unflatten(structure, [stored[name] for name in names])
        update_model()
        yield from reports

    for start in range(int(reports[-1]["step"]) if reports else 0, steps, report_every):
        stop, figures = min(start + report_every, steps), []
        for first in range(start, stop, steps_per_call):
            batches = [batch_at(step) for step in range(first, min(first + steps_per_call, stop))]
            if (size := len(jax.tree.leaves(batches[0])[0])) % (devices := jax.device_count()):
                raise ValueError(f"{devices} devices cannot share a batch of {size} equally")
            stacked = sharding.split(jax.tree.map(lambda *parts: np.stack(parts), *batches), axis=1)
            jax.block_until_ready(state)  # The host prepares one call ahead, and no further.
            with jax.set_mesh(sharding.mesh()):
                state, latest = advance(state, stacked)
            figures.append(latest)
        means = jax.tree.map(
            lambda *parts: float(np.concatenate(parts).mean()), *sharding.gather(figures)
        )
        if not np.isfinite(means["loss"]):
            raise ValueError(f"the loss is {means['loss']} by step {stop}. Lower the learning rate")
        update_model()
        reports.append({"step": stop, **means, **evaluate(model)})
        if checkpoints:
            checkpoints.save(stop, by_name(), reports)
        yield reports[-1]


def muon(model: nnx.Module, *, steps: int, learning_rate: float) -> optax.GradientTransformation:
    """Muon for the kernel of each plain `nnx.Linear`, and Adam for all else, such as a `Head`.

    The rate rises to `learning_rate` in the first 3% of the steps, and then falls to 0.
    """
    inner = {(*at, "kernel") for at, layer in nnx.iter_graph(model) if type(layer) is nnx.Linear}

    def rules_for(weights: nnx.State) -> nnx.State:
        def rule(path: tuple, _: Array) -> str:
            return "muon" if tuple(step.key for step in path[:-1]) in inner else "adam"

        return jax.tree.map_with_path(rule, weights)

    def as_matrices(tree: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)

    rules: dict[Any, optax.GradientTransformation] = {
        "muon": optax.chain(
            optax.contrib.scale_by_muon(beta=0.9, weight_dimension_numbers=as_matrices),
            optax.add_decayed_weights(_WEIGHT_DECAY),
        ),
        "adam": optax.chain(optax.scale_by_adam(b2=0.99), optax.scale(_ADAM_SHARE)),
    }
    rising = int(_WARM_UP * steps)
    rise = optax.linear_schedule(0, learning_rate, max(rising, 1))
    fall = optax.linear_schedule(learning_rate, 0, steps - rising)
    return optax.chain(
        optax.clip_by_global_norm(1),
        optax.partition(rules, rules_for),
        optax.scale_by_learning_rate(optax.join_schedules([rise, fall], [rising])),
    )


def shuffled_batches(examples: PyTree, *, size: int, seed: int) -> Callable[[int], PyTree]:
    """A `batch_at` that goes through NumPy arrays in a new order each epoch, in whole batches."""
    count = len(jax.tree.leaves(examples)[0])
    if not 0 < size <= count:
        raise ValueError(f"cannot draw batches of {size} from {count} examples")

    @functools.lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(count)

    def batch_at(step: int) -> PyTree:
        epoch, index = divmod(step, count // size)
        rows = order(epoch)[index * size : (index + 1) * size]
        return jax.tree.map(lambda array: array[rows], examples)

    return batch_at


def _split(model: nnx.Module) -> Any:
    """The model's structure, its weights, and the rest of its state."""
    return nnx.split(model, nnx.Param, ...)


def _step(
    graph: nnx.GraphDef,
    optimizer: optax.GradientTransformation,
    loss: Loss,
    state: dict[str, PyTree],
    batch: PyTree,
) -> tuple[dict[str, PyTree], dict[str, Array]]:
    def objective(weights: nnx.State) -> tuple[Array, tuple[dict[str, Array], PyTree]]:
        model = nnx.merge(graph, weights, state["buffers"], copy=True)
        value, extras = loss(model, batch)
        return value, ({"loss": value, **extras}, _split(model)[2])

    gradient, (figures, buffers) = jax.grad(objective, has_aux=True)(state["weights"])
    updates, moments = optimizer.update(gradient, state["optimizer"], state["weights"])
    weights = optax.apply_updates(state["weights"], updates)
    return {"weights": weights, "buffers": buffers, "optimizer": moments}, figures
