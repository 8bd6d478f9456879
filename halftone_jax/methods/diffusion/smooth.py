"""Error diffusion in floats, with derivatives.

The values v solve v = gray + spread(error(v)), one pixel after another. Their derivatives solve a
linear equation of the same form, and its transpose is the same scan run backwards. So nothing is
stored for each step, and a gradient costs one more scan.

Arrays are [row, column, image], and a serpentine's odd rows are held in the order of the scan.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core.xla import as_one_kernel
from halftone_jax.methods.diffusion.arithmetic import Taps


class Scheme(NamedTuple):
    """The static part. `error(value, pixel's extras, settings)` works on any number of pixels."""

    taps: Taps
    serpentine: bool
    error: Callable[[jax.Array, Any, Any], jax.Array]


def to_scan_order(images: jax.Array, serpentine: bool) -> jax.Array:
    """From [image, row, column]."""
    return _turn_odd_rows(images, serpentine).transpose(1, 2, 0)


def from_scan_order(values: jax.Array, serpentine: bool) -> jax.Array:
    return _turn_odd_rows(values.transpose(2, 0, 1), serpentine)


def _turn_odd_rows(images: jax.Array, serpentine: bool) -> jax.Array:
    is_odd = jnp.arange(images.shape[1])[None, :, None] % 2 == 1
    return jnp.where(is_odd, images[..., ::-1], images) if serpentine else images


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def values(
    scheme: Scheme, gray: jax.Array, fractions: jax.Array, extras: Any, settings: Any
) -> jax.Array:
    """Each pixel plus the error that it receives, given the fraction of each tap."""
    return as_one_kernel(functools.partial(_scan, scheme))(gray, fractions, extras, settings)


@values.defjvp
def _values_jvp(scheme: Scheme, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    gray, fractions, extras, settings = primals
    found = values(scheme, *primals)
    _, gains = jax.jvp(lambda v: scheme.error(v, extras, settings), [found], [jnp.ones_like(found)])

    def directly(gray: jax.Array, fractions: jax.Array, settings: Any) -> jax.Array:
        return gray + _spread(scheme, fractions, scheme.error(found, extras, settings))

    _, direct = jax.jvp(directly, (gray, fractions, settings), (*tangents[:2], tangents[3]))

    def solve(scheme: Scheme, sources: jax.Array, gains: jax.Array) -> jax.Array:
        linear = functools.partial(_scan, scheme._replace(error=lambda v, gain, _: gain * v))
        return as_one_kernel(linear)(sources, fractions, gains, None)

    def solve_transposed(_: Any, sources: jax.Array) -> jax.Array:
        # Each pixel gathers from those that it gave to: a scan from the last pixel to the first.
        taps = [(d, -a if scheme.serpentine and d % 2 else a) for d, a in scheme.taps]
        backwards = scheme._replace(taps=tuple(taps), error=_passed_back)
        extras = jax.tree.map(lambda array: array[::-1, ::-1], (sources, gains))
        scan = as_one_kernel(functools.partial(_scan, backwards))
        gathered = scan(jnp.zeros_like(sources), fractions, extras, None)
        return sources + gains * gathered[::-1, ::-1]

    return found, lax.custom_linear_solve(
        lambda change: change - _spread(scheme, fractions, gains * change),
        direct,
        lambda _, sources: solve(scheme, sources, gains),
        solve_transposed,
    )


def _passed_back(gathered: jax.Array, extras: Any, _: Any) -> jax.Array:
    source, gain = extras
    return source + gain * gathered


def _spread(scheme: Scheme, fractions: jax.Array, errors: jax.Array) -> jax.Array:
    """What each pixel receives of these errors."""
    total = jnp.zeros_like(errors)
    for tap, (down, ahead) in enumerate(scheme.taps):
        lower = _shifted(errors, down, axis=0)
        total += fractions[tap] * _as_received(scheme, lower, down, ahead)
    return total


def _as_received(scheme: Scheme, errors: jax.Array, down: int, ahead: int) -> jax.Array:
    moved = _shifted(errors, ahead, axis=-2)
    return moved[..., ::-1, :] if scheme.serpentine and down % 2 else moved


def _shifted(array: jax.Array, steps: int, axis: int) -> jax.Array:
    steps, padding = (
        max(min(steps, array.shape[axis]), -array.shape[axis]),
        [(0, 0, 0)] * array.ndim,
    )
    padding[axis] = steps, -steps, 0
    return lax.pad(array, jnp.zeros((), array.dtype), padding)


def _scan(
    scheme: Scheme, gray: jax.Array, fractions: jax.Array, extras: Any, settings: Any
) -> jax.Array:
    depth = max(down for down, _ in scheme.taps)
    reach = max((ahead for down, ahead in scheme.taps if not down), default=0)

    def run_pixel(before: list[jax.Array], pixel: tuple) -> tuple[list[jax.Array], jax.Array]:
        value, extras = pixel
        for tap, (down, ahead) in enumerate(scheme.taps):
            if not down:
                value += fractions[tap] * before[ahead - 1]
        return [scheme.error(value, extras, settings), *before][:reach], value

    def run_row(above: list[jax.Array], row: tuple) -> tuple[list[jax.Array], jax.Array]:
        line, extras = row
        for tap, (down, ahead) in enumerate(scheme.taps):
            if down:
                line += fractions[tap] * _as_received(scheme, above[down - 1], down, ahead)
        _, line = lax.scan(run_pixel, [jnp.zeros_like(line[0])] * reach, (line, extras))
        return [scheme.error(line, extras, settings), *above][:depth], line

    return lax.scan(run_row, [jnp.zeros_like(gray[0])] * depth, (gray, extras))[1]
