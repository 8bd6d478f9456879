"""A network from the bands of `features.dot_moments` to a kernel's weights and their errors.

Each band is read by the same layers, which also see a weighted mean over all bands. So a band
that the picture leaves empty, or fills with texture, can be given little attention.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from halftone_jax.core import files
from halftone_jax.features.dot_moments import BANDS, FEATURES
from halftone_jax.methods.diffusion.tap_grid import TAPS
from halftone_jax.models import frozen, version_1
from halftone_jax.models.frozen import Frozen

KIND, VERSION = "kernel_network", 2
_TYPICAL_MOMENT, _TYPICAL_WEIGHT, _TYPICAL_ERROR = 0.15, 0.1, 0.01


class Output(NamedTuple):
    """What the network makes of each halftone, on one assumption about its scan.

    Attributes:
        taps: The weights after the current pixel, in reading order.
        log_errors: The logarithm of the half-width of each weight's 90% interval.
        log_odds: That a kernel made the halftone, with the assumed scan.
    """

    taps: Any
    log_errors: Any
    log_odds: Any


def apply(network: Any, bands: Any) -> Output:
    """Runs a `networks.KernelNetwork`, frozen or not, on `band_features` [n, band, feature]."""
    xp = bands.__array_namespace__()

    def sigmoid(values: Any) -> Any:
        return 0.5 + 0.5 * xp.tanh(values / 2)

    def silu(values: Any) -> Any:
        return values * sigmoid(values)

    moments, tones, counts = xp.split(bands.astype("float32"), [FEATURES - 3, FEATURES - 1], -1)
    inputs = xp.concatenate([moments / _TYPICAL_MOMENT, tones, xp.log1p(counts) - 3], -1)
    state = network.input(inputs) + network.band_bias[...]
    shares = (counts + 1e-3) / (counts + 1e-3).sum(1, keepdims=True)
    for block in network.blocks:
        steady = state / xp.sqrt((state**2).mean(-1, keepdims=True) + 1)
        context = block.context((steady * shares).sum(1, keepdims=True))
        values, gates = xp.split(block.own(steady) + context + block.band_bias[...], 2, -1)
        state += block.mix(values * silu(gates))
    attention = shares * (sigmoid(network.attention(state)) + 1e-3)
    hidden = silu(network.summary((state * attention).sum(1) / attention.sum(1)))
    hidden += silu(network.hidden(hidden))
    taps, errors, odds = xp.split(network.head(hidden), [TAPS, 2 * TAPS], -1)
    log_errors = xp.minimum(errors + math.log(_TYPICAL_ERROR), 0)
    return Output(_TYPICAL_WEIGHT * taps, log_errors, 4 * odds.reshape(len(bands)))


def save(path: files.PathLike, network: Frozen) -> None:
    frozen.save(path, {"network": network}, kind=KIND, version=VERSION, dtype=np.float32)


def load(path: files.PathLike) -> Frozen:
    return frozen.load(path, _build, kind=KIND, version=VERSION, migrate=version_1.kernel_network)


def _build(networks: dict[str, Frozen], *_: object) -> Frozen:
    apply(networks["network"], np.zeros((2, BANDS, FEATURES)))
    return networks["network"]
