"""What a descreening network is shown: a scan, less the dots that its screens account for.

A filter that knows the screens gives a first guess at the tones. The dots that those tones would
print are then fitted to the scan, as the screens' harmonics times smooth functions of the tone.
The fit learns the dots' shape, the inks and the blur from the tile itself, and what it leaves over
is the picture's fine detail. A network with a small window could not find that out.

Waves are [inks, 2, 2]: each ink's two fundamentals, in cycles per pixel down and across. One that
is missing is zero.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

PLANES_PER_CHANNEL = 3

_CORRELATION = 16.0  # Pixels over which a photo's autocorrelation falls by a factor of e.
_POWER, _NOISE = 0.5, 0.03  # Of a fundamental and of the dots' roughness, beside the picture's.
_STEADY = 12.0  # The deviation of the window, in pixels, over which a screen's phase is measured.
_STRIDE = 8
_FAINT = 0.002  # A wave of this amplitude, as a share of white, counts half.
_FITTED_PIXELS, _RIDGE = 6144, 0.5
_SMALL_REST = 0.2  # The plane of what is left over is half full at this.


@functools.partial(jax.jit, static_argnames="side")
def wiener_filter(waves: Float[Array, "inks 2 2"], side: int) -> Float[Array, "side half"]:
    """The gain at each bin of `rfft2` that best keeps a photo from its dots.

    A print is the picture, plus the picture times each harmonic of each screen and each beat
    between them. So its autocorrelation is the picture's times one factor for each ink.
    """
    lags = jnp.fft.fftfreq(side, 1 / side)
    y, x = lags[:, None], lags[None]

    def cosine(down: Array, across: Array) -> Array:
        return jnp.cos(2 * np.pi * (down * y + across * x))

    power = _POWER / jnp.maximum(waves.any((1, 2)).sum(), 1) ** 1.3  # Inks share the light.
    picture = scan = jnp.exp(-jnp.hypot(y, x) / _CORRELATION)
    for ink, is_there in zip(waves, waves.any(2), strict=True):
        a, b, a2, b2 = (is_there[n] * cosine(*order * ink[n]) for order in (1, 2) for n in (0, 1))
        scan *= 1 + power * (a + b + a * b / 3 + (a2 + b2 + a * b2 + a2 * b) / 20)
    gain = jnp.fft.rfft2(picture).real / (jnp.fft.rfft2(scan).real + _NOISE)
    return gain / gain[0, 0]


def screen_planes(
    scan: Float[Array, "c side side"],
    inside: Bool[Array, "side side"],
    waves: Float[Array, "inks 2 2"],
    gains: Float[Array, "side half"],
    colours: Float[Array, "inks c"],
    *,
    trim: int,
) -> Float[Array, "planes kept kept"]:
    """Planes from -1 to 1: the guess, what its dots leave over, and how they change with the tone.

    Args:
        scan: From 0 to 1: gray with one ink, or colour with four.
        inside: Where the scan has pixels. The planes are 0 elsewhere.
        waves: See the module.
        gains: From `wiener_filter`.
        colours: How much each channel tells of each ink.
        trim: The pixels to leave off each side, where the filter wraps around.
    """
    mask, kept = inside[None].astype(jnp.float32), slice(trim, len(inside) - trim)
    spectra = jnp.fft.rfft2(jnp.concatenate([scan * mask, mask]))
    filtered = jnp.fft.irfft2(spectra * gains[None], inside.shape)
    guess = jnp.clip(filtered[:-1] / jnp.maximum(filtered[-1:], 0.1), 0, 1)
    detail = (scan - guess) * mask
    carriers = jax.vmap(functools.partial(_carriers, kept=kept))(
        jnp.tensordot(colours, detail, 1), waves
    )
    guess, detail, mask = (planes[:, kept, kept] for planes in (guess, detail, mask))
    flat = (
        planes.reshape(len(planes), -1) for planes in (_harmonics(carriers) * mask, guess, detail)
    )
    dots, slope = (planes.reshape(guess.shape) for planes in _fitted_dots(*flat))
    rest = detail - dots
    planes = 2 * guess - 1, rest / (abs(rest) + _SMALL_REST), slope / (abs(slope) + 3)
    return jnp.concatenate(planes) * mask


def _carriers(detail: Array, waves: Array, kept: slice) -> Complex[Array, "2 kept kept"]:
    """Each wave at full strength, in the phase that it has nearby."""
    side = len(detail)
    apart = np.arange(side)[:, None] - np.arange(_STRIDE // 2, side, _STRIDE)
    gather, spread = (np.exp(-0.5 * (apart / sigma) ** 2) for sigma in (_STEADY, 0.6 * _STRIDE))
    # Subnormal numbers would slow the products.
    gather, spread = (
        np.round(w, 6) for w in (gather / gather.sum(0).max(), spread / spread.sum(1)[:, None])
    )

    def carrier(wave: Array) -> Array:
        down, across = (jnp.exp(2j * np.pi * f * np.arange(side))[:, None] for f in wave)
        local = _product((down.conj() * gather).T, _product(detail, across.conj() * gather))
        unit = wave.any() * local / (abs(local) + _FAINT)
        return _product(_product((down * spread)[kept], unit), (across * spread)[kept].T)

    return jax.vmap(carrier)(waves)


def _product(left: Array, right: Array) -> Array:
    """A complex matrix product from real ones, which XLA runs far faster."""
    parts = jnp.concatenate([right.real, right.imag], 1)
    if jnp.iscomplexobj(left):
        parts = jnp.concatenate([parts, jnp.concatenate([-right.imag, right.real], 1)])
        left = jnp.concatenate([left.real, left.imag], 1)
    return jax.lax.complex(*jnp.split(left @ parts, 2, 1))


def _harmonics(carriers: Complex[Array, "inks 2 h w"]) -> Float[Array, "patterns h w"]:
    """The patterns that dots are made of: many of one ink, or the first of four and their beats."""
    a, b = carriers[:, 0].real, carriers[:, 1].real
    if len(carriers) > 1:
        spots = (a + b) / 2
        beats = [one * other for one, other in itertools.combinations(spots, 2)]
        return jnp.concatenate([spots, a * b, jnp.stack(beats)])
    a2, b2, a3, b3 = ((carriers[:, n] ** order).real for order in (2, 3) for n in (0, 1))
    slanted = carriers[:, 0].imag * carriers[:, 1].imag
    return jnp.concatenate([a, b, a * b, slanted, a2, b2, a2 * b, a * b2, a2 * b2, a3 + b3])


def _tone_curves(tones: Float[Array, "c n"]) -> Float[Array, "curves n"]:
    """Functions of the tone, by which a pattern's strength may vary."""
    if len(tones) == 1:
        curves = [jnp.ones_like(tones), jnp.cos(np.pi * tones)]
        for _ in range(4):  # The cosines of higher multiples.
            curves.append(2 * curves[1] * curves[-1] - curves[-2])
        return jnp.concatenate(curves)
    u = 2 * tones - 1
    return jnp.concatenate([jnp.ones_like(u[:1]), u, u * u, u * jnp.roll(u, 1, 0)])


def _fitted_dots(patterns: Array, tones: Array, detail: Array) -> tuple[Array, Array]:
    """The least-squares fit to `detail` [channels, pixels], and its slope as all tones rise."""
    # A regular sample would beat with the screen.
    sample = np.sort(np.random.default_rng(0).permutation(tones.shape[1])[:_FITTED_PIXELS])
    patterns, tones = jax.lax.optimization_barrier((patterns, tones))
    few, curves = jax.lax.optimization_barrier(
        (patterns[:, sample], _tone_curves(tones[:, sample]))
    )
    terms = (curves[:, None] * few[None]).reshape(-1, len(sample))
    products = jnp.matmul(terms, jnp.concatenate([terms, detail[:, sample]]).T, precision="highest")
    gram, moments = jnp.split(products, [len(terms)], 1)
    weights = jnp.linalg.solve(gram + _RIDGE * jnp.eye(len(terms)), moments)
    parts = (weights.T.reshape(-1, len(patterns)) @ patterns).reshape(len(detail), len(curves), -1)

    def dots(tones: Array) -> Array:
        terms = [parts[:, n] * curve[None] for n, curve in enumerate(_tone_curves(tones))]
        return sum(terms[1:], terms[0])

    return jax.jvp(dots, (tones,), (jnp.ones_like(tones),))
