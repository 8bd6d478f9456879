"""Makes examples as training goes, from the seed and the step alone, so that a run can resume.

A source is a function of a NumPy random generator that yields a few examples. An example is a
tuple of arrays, or any other pytree.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from halftone_jax.core import backend, cores

type Random = np.random.Generator
Sources = Mapping[Any, float]
"""Each source, with its share of the calls."""


def examples(sources: Sources, calls: int, random: Random) -> list[Any]:
    """What this many calls yield. Each source gets its share of them, as nearly as can be."""
    ends = np.cumsum([*sources.values()]) / sum(sources.values())
    places = (np.arange(calls) + random.random()) / calls
    chosen = [[*sources][index] for index in np.searchsorted(ends, places)]

    def call(source: Any, own: Random) -> list[Any]:
        with backend.on_cpu():  # A few pictures at a time would leave an accelerator idle.
            return list(source(own))

    with ThreadPoolExecutor(cores.COUNT) as threads:  # Not `cores.each`, which sources call.
        made = threads.map(call, chosen, random.spawn(calls))
        return [example for part in made for example in part]


def batches(
    sources: Sources,
    *,
    calls: int,
    held: int,
    steps: int,
    size: int,
    seed: int,
    view: Callable[[Random, Any], Any] = lambda random, example: example,
) -> Callable[[int], Any]:
    """A `batch_at` for `training.train`, which goes through one pool of examples after another.

    Args:
        sources: Of the examples.
        calls: How many to make over the whole schedule.
        held: The most calls whose examples are in memory at once.
        steps: The length of the schedule.
        size: The examples in a batch.
        seed: Fixes every draw.
        view: Changes an example each time that it is drawn, as `random_crop` does.
    """
    pools = min(math.ceil(calls / held), steps)
    latest: dict[int, list[Any]] = {}

    @functools.lru_cache(maxsize=2)
    def order(pool: int, epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, 1, pool, epoch]).permutation(len(latest[pool]))

    def batch_at(step: int) -> Any:
        if (pool := step * pools // steps) not in latest:
            latest.clear()  # First, so that two pools are never held together.
            count = min(math.ceil(calls / pools), held)
            latest[pool] = examples(sources, count, np.random.default_rng([seed, 0, pool]))
        first = (step - math.ceil(pool * steps / pools)) * size
        places = (divmod(draw, len(latest[pool])) for draw in range(first, first + size))
        random = np.random.default_rng([seed, 2, step])
        return stack(view(random, latest[pool][order(pool, epoch)[at]]) for epoch, at in places)

    return batch_at


def stack(examples: Iterable[Any]) -> Any:
    """One batch of them all."""
    return jax.tree.map(lambda *parts: np.stack(parts), *examples)


def random_crop(random: Random, example: Any, *, side: int) -> Any:
    """The same square of each picture [..., height, width], with any halo that the first lacks."""
    height, width = jax.tree.leaves(example)[0].shape[-2:]
    # Drawing past the edges and clipping shows the borders as often as they occur.
    top, left = (
        min(max(random.integers(-side // 4, room + side // 4 + 1), 0), room)
        for room in (height - side, width - side)
    )

    def crop(picture: np.ndarray) -> np.ndarray:
        length = side + picture.shape[-1] - width
        return picture[..., top : top + length, left : left + length]

    return jax.tree.map(crop, example)
