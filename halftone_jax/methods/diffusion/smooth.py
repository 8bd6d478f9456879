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
from jax.custom_derivatives import SymbolicZero

from halftone_jax.core.xla import as_one_kernel, linear_map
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


@functools.partial(values.defjvp, symbolic_zeros=True)
def _values_jvp(scheme: Scheme, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    _, fractions, extras, settings = primals
    found = values(scheme, *primals)

    # Errors and gains are computed where they are used. Kept, each would be a pass over memory.
    def errors(settings: Any = settings) -> jax.Array:
        return scheme.error(found, extras, settings)

    def passed_on(change: jax.Array, pixel: tuple, settings: Any) -> jax.Array:
        return jax.jvp(lambda v: scheme.error(v, pixel[1], settings), [pixel[0]], [change])[1]

    def passed_back(gathered: jax.Array, pixel: tuple, settings: Any) -> jax.Array:
        return pixel[2] + passed_on(gathered, pixel, settings)

    def solve(_: Any, direct: jax.Array) -> jax.Array:
        scan = as_one_kernel(functools.partial(_scan, scheme._replace(error=passed_on)))
        return scan(direct, fractions, (found, extras), settings)

    def solve_transposed(_: Any, direct: jax.Array) -> jax.Array:
        scan = functools.partial(_scan, scheme._replace(error=passed_back), None, backwards=True)
        return as_one_kernel(scan)(fractions, (found, extras, direct), settings)

    direct = linear_map(
        lambda change: _spread(scheme, change, errors()),
        lambda back: _correlate(scheme, back, errors()),
        tangents[1],
    )
    if not isinstance(tangents[0], SymbolicZero):
        direct += tangents[0]
    if not isinstance(tangents[3], SymbolicZero):
        direct += _spread(scheme, fractions, jax.jvp(errors, [settings], [tangents[3]])[1])
    return found, lax.custom_linear_solve(
        lambda v: v - _spread(scheme, fractions, passed_on(v, (found, extras), settings)),
        direct,
        solve,
        solve_transposed,
    )


def _correlate(scheme: Scheme, gradient: jax.Array, errors: jax.Array) -> jax.Array:
    """The transpose of `_spread` in the fractions, a row at a time to stay in the cache."""

    def add_row(state: tuple, rows: tuple) -> tuple[tuple, None]:
        above = [rows[1], *state[0]]
        products = (rows[0] * _as_received(scheme, above[tap[0]], *tap) for tap in scheme.taps)
        return (above[:-1], [*map(jnp.add, state[1], products, strict=True)]), None

    def scan(gradient: jax.Array, errors: jax.Array) -> list[jax.Array]:
        zeros = [jnp.zeros_like(errors[0])]
        start = zeros * scheme.taps[-1][0], zeros * len(scheme.taps)
        return lax.scan(add_row, start, (gradient, errors))[0][1]

    return jnp.stack(as_one_kernel(scan)(gradient, errors)).sum((1, 2))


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
    scheme: Scheme,
    gray: Any,
    fractions: jax.Array,
    extras: Any,
    settings: Any,
    backwards: bool = False,
) -> jax.Array:
    """Gives the values. Backwards, pixels gather from those that they gave to, and give errors."""
    reach = max((ahead for down, ahead in scheme.taps if not down), default=0)
    zeros = jnp.zeros_like((extras[0] if backwards else gray)[0])

    def run_pixel(before: list[jax.Array], pixel: tuple) -> tuple[list[jax.Array], jax.Array]:
        value, extras = pixel
        for tap, (down, ahead) in enumerate(scheme.taps):
            if not down:
                value += fractions[tap] * before[ahead - 1]
        return [scheme.error(value, extras, settings), *before][:reach], value

    def run_row(above: list[jax.Array], row: tuple) -> tuple[list[jax.Array], jax.Array]:
        line, extras = zeros if backwards else row[0], row[1]
        for tap, (down, ahead) in enumerate(scheme.taps):
            is_mirrored = backwards and not (scheme.serpentine and down % 2)
            if down:
                errors = _as_received(
                    scheme, above[down - 1], down, -ahead if is_mirrored else ahead
                )
                line += fractions[tap] * errors
        _, line = lax.scan(run_pixel, [zeros[0]] * reach, (line, extras), reverse=backwards)
        errors = scheme.error(line, extras, settings)
        return [errors, *above][: len(above)], errors if backwards else line

    return lax.scan(run_row, [zeros] * scheme.taps[-1][0], (gray, extras), reverse=backwards)[1]
