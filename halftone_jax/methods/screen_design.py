"""Designs threshold screens of any size: void-and-cluster, DBS and green noise.

All three put dots on a torus where a filtered copy of the pattern is lowest. The filters are
integers, so a key gives the same screen on every device. Pass the ranks to `Screen`.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from halftone_jax.core import backend
from halftone_jax.methods.dbs import DBS
from halftone_jax.methods.noise import pixel_noise

_RADIUS = 16  # The spacing of the dots at the faintest 8-bit gray.
_OFFSETS = np.arange(-_RADIUS, _RADIUS + 1, dtype=np.int32)
_RUN = 2 * _RADIUS
_TAKEN = 1 << 30  # Lifts a site with a dot above every empty site.
_DBS_LEVELS = 256


def void_and_cluster(key: jax.Array, shape: Sequence[int], sigma: float = 1.5) -> Int[Array, "h w"]:
    """A blue-noise screen that holds each rank from 0 to h * w - 1 once (Ulichney, 1993).

    `sigma` is the width of the Gaussian that finds voids and clusters, from 0.5 to 4 pixels.
    """
    if not 0.5 <= sigma <= 4:
        raise ValueError(f"sigma must lie from 0.5 to 4, got {sigma!r}")
    with backend.placed(1, key):
        return _void_and_cluster(key, _checked(shape), _bump(_gaussian(sigma)))


def dbs_screen(key: jax.Array, shape: Sequence[int]) -> Int[Array, "h w"]:
    """A blue-noise screen of 256 ranks (h * w, if fewer), each optimised by direct binary search.

    From a half-white pattern outward, each level adds its dots and then moves only those, until
    no move lowers the error that `DBS()` minimises.
    """
    with backend.placed(1, key):
        return _dbs_screen(key, _checked(shape))


def green_noise(key: jax.Array, shape: Sequence[int]) -> Int[Array, "h w"]:
    """A screen of irregular clusters that holds each rank from 0 to h * w - 1 once.

    The first 4% of a void-and-cluster screen are the seeds. A filter with a negative centre then
    grows them at their rims.
    """
    with backend.placed(1, key):
        return _green_noise(key, _checked(shape))


def _checked(shape: Sequence[int]) -> tuple[int, int]:
    sides = np.asarray(shape)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise ValueError(f"a screen's shape is two positive integers, got {shape!r}")
    return int(sides[0]), int(sides[1])


class _Field(NamedTuple):
    """The filtered pattern, with the minima of its runs and rows, so that no step reads it all."""

    values: jax.Array
    of_runs: jax.Array
    of_rows: jax.Array

    @classmethod
    def of(cls, values: jax.Array) -> _Field:
        rows, runs = jnp.arange(len(values)), jnp.arange(-(-values.shape[1] // _RUN))
        of_runs = _minima(values, rows, runs)
        return cls(values, of_runs, of_runs.min(axis=1))

    def largest_void(self) -> jax.Array:
        row = jnp.argmin(self.of_rows)
        return (row * self.values.shape[1] + jnp.argmin(self.values[row])).astype(jnp.int32)

    def inverted(self) -> _Field:
        """The field of the black dots, up to a constant: its voids are this one's clusters."""
        return _Field.of(-self.values)

    def at(self, site: jax.Array) -> jax.Array:
        return self.values[divmod(site, self.values.shape[1])]

    def plus(self, bump: np.ndarray, site: jax.Array) -> _Field:
        height, width = self.values.shape
        rows, cols = (site // width + _OFFSETS) % height, (site % width + _OFFSETS) % width
        values = self.values.at[rows[:, None], cols].add(bump)
        # A bump meets the runs at its two ends, and perhaps the last, which is short.
        runs = jnp.append(cols[:: 2 * _RADIUS], width - 1) // _RUN
        of_runs = self.of_runs.at[rows[:, None], runs].set(_minima(values, rows, runs))
        return _Field(values, of_runs, self.of_rows.at[rows].set(of_runs[rows].min(axis=1)))


def _minima(values: jax.Array, rows: jax.Array, runs: jax.Array) -> jax.Array:
    """[row, run]. A short last run reaches back into the one before."""
    shape = 1, min(_RUN, values.shape[1])

    def minimum(row: jax.Array, run: jax.Array) -> jax.Array:
        return lax.dynamic_slice(values, (row, run * _RUN), shape).min()

    return jax.vmap(jax.vmap(minimum, (None, 0)), (0, None))(rows, runs.astype(rows.dtype))


_State = tuple[_Field, jax.Array]
"""A field, and the flat sites of its dots in the order of their ranks."""


@functools.partial(jax.jit, static_argnums=1)
def _void_and_cluster(key: jax.Array, shape: tuple[int, int], bump: np.ndarray) -> jax.Array:
    area = shape[0] * shape[1]
    count = area // 10
    field, sites = _random_start(key, shape)
    field = _with_dots(field, bump, sites[:count])

    def move_tightest_cluster(state: tuple) -> tuple:
        field, inverse, _ = state
        cluster = inverse.largest_void()
        field, void = _move(field, bump, cluster)
        return field, inverse.plus(bump, cluster).plus(-bump, void), void != cluster

    start = (field, field.inverted(), jnp.array(count > 0))
    field, inverse, _ = lax.while_loop(lambda state: state[2], move_tightest_cluster, start)
    _, removed = _fill((inverse, sites), bump, 0, count)
    _, added = _fill((field, sites), bump, count, area)
    return _ranks(jnp.concatenate([removed[:count][::-1], added[count:]]), shape)


@functools.partial(jax.jit, static_argnums=1)
def _dbs_screen(key: jax.Array, shape: tuple[int, int]) -> jax.Array:
    [taps] = DBS().autocorrelation
    taps = np.pad(taps / taps.sum(), _RADIUS - len(taps) // 2)
    bump, area = _bump(np.outer(taps, taps)), shape[0] * shape[1]
    levels = min(_DBS_LEVELS, area)
    level_of_rank = np.arange(area) * levels // area
    edges = np.searchsorted(level_of_rank, np.arange(levels + 1))
    half = int(edges[levels // 2])
    field, sites = _random_start(key, shape)
    field, _ = _settle((_with_dots(field, bump, sites[:half]), sites), bump, 0, half)

    def add_levels(field: _Field, edges: np.ndarray) -> jax.Array:
        def add_level(state: _State, span: tuple[jax.Array, jax.Array]) -> tuple[_State, None]:
            return _settle(_fill(state, bump, *span), bump, *span), None

        spans = jnp.asarray(edges[:-1]), jnp.asarray(edges[1:])
        return lax.scan(add_level, (field, sites), spans)[0][1]

    removed = add_levels(field.inverted(), half - edges[levels // 2 :: -1])
    added = add_levels(field, edges[levels // 2 :])
    order = jnp.concatenate([removed[:half][::-1], added[half:]])
    return jnp.asarray(level_of_rank, jnp.int32)[_ranks(order, shape)]


@functools.partial(jax.jit, static_argnums=1)
def _green_noise(key: jax.Array, shape: tuple[int, int]) -> jax.Array:
    bump, area = _bump(_gaussian(1.4) - _gaussian(0.9)), shape[0] * shape[1]
    count = area // 25
    blue = _void_and_cluster(key, shape, _bump(_gaussian(1.5)))
    sites = jnp.argsort(blue.ravel()).astype(jnp.int32)
    field = _with_dots(_random_start(key, shape)[0], bump, sites[:count])
    return _ranks(_fill((field, sites), bump, count, area)[1], shape)


def _gaussian(sigma: float) -> np.ndarray:
    taps = np.exp(-0.5 * (_OFFSETS / sigma) ** 2)
    return np.outer(taps, taps) / taps.sum() ** 2


def _bump(weights: np.ndarray) -> np.ndarray:
    """What one dot adds to the field."""
    # Far from a dot the filter rounds to zero. A faint skirt keeps sparse dots apart there.
    skirt = np.maximum(_RADIUS**2 - _OFFSETS[:, None] ** 2 - _OFFSETS**2, 0) ** 2 // 64
    bump = np.round(weights * 2**28).astype(np.int32) + skirt.astype(np.int32)
    bump[_RADIUS, _RADIUS] += _TAKEN
    return bump


def _random_start(key: jax.Array, shape: tuple[int, int]) -> _State:
    """An empty field, just rough enough to break ties, and all its sites in random order."""
    seed = jax.random.bits(key, dtype=jnp.uint32)
    noise = pixel_noise(seed, jnp.arange(shape[0])[:, None], jnp.arange(shape[1]))
    field = _Field.of((noise % 16).astype(jnp.int32))
    return field, jnp.argsort(noise.ravel()).astype(jnp.int32)


def _with_dots(field: _Field, bump: np.ndarray, sites: jax.Array) -> _Field:
    return lax.scan(lambda field, site: (field.plus(bump, site), None), field, sites)[0]


def _move(field: _Field, bump: np.ndarray, site: jax.Array) -> tuple[_Field, jax.Array]:
    """Lifts a dot and drops it in the largest void, or back in its place if that is as good."""
    field = field.plus(-bump, site)
    void = field.largest_void()
    site = jnp.where(field.at(void) < field.at(site), void, site)
    return field.plus(bump, site), site


def _fill(state: _State, bump: np.ndarray, start: int | jax.Array, stop: int | jax.Array) -> _State:
    """Adds the dots of ranks start to stop - 1, each in the largest void."""

    def add_dot(rank: jax.Array, state: _State) -> _State:
        field, sites = state
        void = field.largest_void()
        return field.plus(bump, void), sites.at[rank].set(void)

    return lax.fori_loop(start, stop, add_dot, state)


def _settle(
    state: _State, bump: np.ndarray, start: int | jax.Array, stop: int | jax.Array
) -> _State:
    """Moves the dots of ranks start to stop - 1 in turn, until none finds a better place."""

    def move_dot(rank: jax.Array, state: _State) -> _State:
        field, sites = state
        field, site = _move(field, bump, sites[rank])
        return field, sites.at[rank].set(site)

    def sweep(carry: tuple[_State, jax.Array]) -> tuple[_State, jax.Array]:
        before = carry[0]
        after = lax.fori_loop(start, stop, move_dot, before)
        return after, jnp.any(after[1] != before[1])

    return lax.while_loop(lambda carry: carry[1], sweep, (state, jnp.array(True)))[0]


def _ranks(order: jax.Array, shape: tuple[int, int]) -> jax.Array:
    return jnp.argsort(order).astype(jnp.int32).reshape(shape)
