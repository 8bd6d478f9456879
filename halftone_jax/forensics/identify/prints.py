"""Measures the screens of a scanned print. It needs no JAX."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from halftone_jax.core.pixels import to_bytes
from halftone_jax.features.repetition import blocks_nest
from halftone_jax.features.spectral_peaks import (
    SIDE,
    Peaks,
    folded,
    spectral_peaks,
    textured_tiles,
    wave_distances,
)

Dpi = tuple[float, float] | None

INKS = "cyan", "magenta", "yellow", "black"
ABSORPTION = np.array([[1, 0.25, 0.08], [0.08, 1, 0.3], [0, 0.06, 1], [1, 1, 1]], np.float32)
"""About how much of red, green and blue each of `INKS` takes."""

MIN_SIDE = 32
MOST_PITCH = 30
_MOST_LINE_PITCH, _MOST_LEVEL_PITCH = 22, 8.5
_MOST_RIVALS = 24  # Peaks near a screen's in size. A tiled blue-noise mask has hundreds.
_LEAST_HEIGHT = 2.8
_FAINT, _CLEAR = 3.1, 5.0  # Prominences: of a further ink, and of a screen that stands alone.
# A screen passes one of these pairs of prominence and coverage. Coarse inks crowd each other's
# peaks, and blinds, fences and lines of type are far commoner than line screens.
_DOT_BARS = (3.2, 0.75), (_CLEAR, 0.5), (10, 0.35)
_LINE_BARS = ((8, 0.75),)
_LEAST_AMPLITUDE = 1.0  # Gray levels. JPEG's blocks stay under it.
_SKEW = 0.06  # How far from square a camera's perspective may leave a screen.
# Cycles over a tile, for small and large screens: the picture itself shifts a peak a little.
_MOST_MISFITS = 0.07, 0.03
_FINEST_RULING = 200  # Lines per inch.
_HARMONICS = np.array([(m, n) for m in range(6) for n in range(-5, 6) if (m, n) > (0, 0)])


@dataclasses.dataclass(frozen=True)
class PrintScreen:
    """The periodic screen of one ink.

    Attributes:
        pitch: From one row of dots, or one line, to the next, in widths of a pixel.
        angle: Of the rows, in degrees anticlockwise: below 90 for dots, and below 180 for lines.
        lpi: Rows to the inch, if the file has a resolution.
        ink: One of `INKS`, by the colour that the dots take away. Black in a gray scan.
        may_be_alias: Whether the scan is so coarse that a finer screen may have left this one.
        waves: Its fundamentals, in cycles per pixel down and across: two for dots, one for lines.
    """

    pitch: float
    angle: float
    lpi: float | None
    ink: str
    may_be_alias: bool
    waves: tuple[tuple[float, float], ...] = dataclasses.field(repr=False)

    def to_json(self) -> dict[str, object]:
        """An entry of `screens` in `identify --json`."""
        return {
            "pitch": round(self.pitch, 3),
            "angle": round(self.angle, 2) % (180 // len(self.waves)),
            "lpi": self.lpi and round(self.lpi, 1),
            "ink": self.ink,
            "may_be_alias": self.may_be_alias,
        }


class _Lattice(NamedTuple):
    """One or two peaks that may be a screen's fundamentals, with their mean figures."""

    waves: np.ndarray
    amplitudes: np.ndarray
    prominence: float

    @property
    def frequency(self) -> float:
        return sum(math.hypot(*wave) for wave in self.waves.tolist()) / len(self.waves)

    @property
    def size(self) -> float:
        return math.hypot(*self.amplitudes.tolist())

    @property
    def strength(self) -> float:
        """Allows for the blur that favours the slow beats between inks over the inks."""
        return self.size * self.frequency**0.7

    def harmonics(self) -> np.ndarray:
        return _HARMONICS[:, : len(self.waves)] @ self.waves


def find_screens(crop: np.ndarray, dpi: Dpi = None) -> tuple[PrintScreen, ...]:
    """The screens of a print, strongest first. None in a photo, in text or in stochastic dots.

    A digital ordered dither has screens too; `repeats_exactly` tells it from a 1-bit scan.

    Args:
        crop: [height, width] or [3, height, width], mostly filled by the picture.
        dpi: Across and down. Pixels are taken as square without it.
    """
    if min(crop.shape[-2:]) < MIN_SIDE:
        return ()
    tiles = textured_tiles(to_bytes(crop).reshape(-1, *crop.shape[-2:]))
    peaks, resolution = spectral_peaks(tiles, _LEAST_HEIGHT), 1 / min(tiles.shape[2:])
    aspect = dpi[1] / dpi[0] if dpi else 1.0
    lattices = _dot_lattices(peaks, aspect, resolution)
    if aspect != 1 and not any(_is_screen(lattice, tiles) for lattice in lattices[:1]):
        aspect, dpi = 1.0, None  # The tags are wrong.
        lattices = _dot_lattices(peaks, aspect, resolution)
    lattices = _fundamentals(lattices + _line_lattices(peaks, lattices), resolution)
    if not any(_is_screen(lattice, tiles) for lattice in lattices):
        return ()
    if (np.linalg.norm(peaks.amplitudes, axis=1) > 0.4 * lattices[0].size).sum() > _MOST_RIVALS:
        return ()
    if tiles.shape[1] == 3 and 1 < len(lattices) < len(INKS):
        lattices += _hidden_yellow(tiles, lattices, aspect)
    inks = _inks(lattices, tiles.mean((0, 2, 3)))
    return tuple(
        _measured(lattice, ink, dpi, _has_harmonics(lattice, peaks, resolution))
        for lattice, ink in zip(lattices, inks, strict=True)
    )


def repeats_exactly(dots: np.ndarray, screens: tuple[PrintScreen, ...]) -> bool:
    """Whether a two-level page [height, width] is a digital ordered dither, and no 1-bit scan.

    Its screen then fits a small square of pixels a whole number of times, or its blocks nest.
    """
    if not screens:
        return False
    waves = np.array(screens[0].waves)
    # A screen along an axis or a diagonal has one number to fit, and so does it oftener by chance.
    is_symmetric = min(abs(waves[0]).min(), np.ptp(abs(waves[0]))) < 0.002
    sides = np.arange(1, 21 if is_symmetric else 41)
    misfits = np.sqrt((folded(np.multiply.outer(sides, waves)) ** 2).mean((1, 2))) / sides
    allowed = np.where(sides <= 8, *_MOST_MISFITS) / min(*dots.shape, SIDE)
    return bool((misfits < allowed).any()) or blocks_nest(dots)


def _dot_lattices(peaks: Peaks, aspect: float, resolution: float) -> list[_Lattice]:
    """The pairs of peaks that lie a quarter turn apart on the paper, strongest first."""
    waves, sizes = peaks.waves, np.linalg.norm(peaks.amplitudes, axis=1)
    frequencies = np.linalg.norm(waves, axis=1)
    turned = waves[:, ::-1] * (1 / aspect, -aspect)
    fits = wave_distances(turned, waves) < 0.4 * resolution + _SKEW * frequencies[:, None]
    fits &= (
        (sizes[:, None] >= sizes) & (sizes[:, None] < 8 * sizes) & ~np.eye(len(waves), dtype=bool)
    )
    fits &= frequencies > 1 / MOST_PITCH
    lattices = []
    used: set[int] = set()
    for pair in sorted(np.argwhere(fits).tolist(), key=lambda pair: -sizes[pair].prod()):
        if used.isdisjoint(pair):
            used.update(pair)
            prominence = float(np.sqrt(peaks.prominences[pair].prod()))
            lattices.append(_Lattice(waves[pair], peaks.amplitudes[pair].mean(0), prominence))
    return sorted(lattices, key=lambda lattice: -lattice.strength)


def _line_lattices(peaks: Peaks, dots: list[_Lattice]) -> list[_Lattice]:
    """The sharp peaks that have no partner, and are stronger than any that have."""
    lines = [
        _Lattice(wave[None], amplitudes, prominence)
        for wave, amplitudes, prominence in zip(*peaks, strict=True)
        if prominence > _CLEAR and not _may_be_type(wave, peaks)
    ]
    strongest = max((lattice.strength for lattice in lines), default=0)
    is_lines = not dots or strongest > 2.5 * dots[0].strength
    return lines if is_lines else []


def _may_be_type(wave: np.ndarray, peaks: Peaks) -> bool:
    """Whether it may come of lines of type or of a table, which are level, and far apart."""
    if abs(wave).min() > 0.07 * abs(wave).max():
        return math.hypot(*wave) < 1 / _MOST_LINE_PITCH
    slow = np.linalg.norm(peaks.waves, axis=1) < 1 / _MOST_LEVEL_PITCH
    along = abs(peaks.waves[:, abs(wave).argmin()]) < 0.01
    return math.hypot(*wave) < 1 / _MOST_LEVEL_PITCH or bool(
        (slow & along & (peaks.prominences > _CLEAR)).any()
    )


def _fundamentals(lattices: list[_Lattice], resolution: float) -> list[_Lattice]:
    """The strongest lattice and up to three more, without harmonics and beats."""

    def among(lattice: _Lattice, waves: np.ndarray) -> bool:
        return bool(wave_distances(lattice.waves, waves).min(1).max() < 0.8 * resolution)

    lattices = sorted(lattices, key=lambda lattice: -lattice.strength)
    # Small, sharp dots make harmonics as strong as the screen.
    for slower in lattices[1:]:
        first = lattices[0]
        is_rival = slower.size > 0.7 * first.size
        if (
            is_rival
            and slower.frequency < 0.8 * first.frequency
            and among(first, slower.harmonics())
        ):
            lattices = [slower, *(other for other in lattices if other is not slower)]
    kept = lattices[:1]
    for lattice in lattices[1:]:
        is_alike = 0.8 < lattice.frequency / kept[0].frequency < 1.25
        if (
            len(kept) == len(INKS)
            or lattice.strength < (0.08 if is_alike else 0.4) * kept[0].strength
        ):
            continue
        known = [other.harmonics() for other in kept]
        if not is_alike:
            for one, other in itertools.combinations(kept, 2):
                known += [one.waves + sign * wave for wave in other.waves for sign in (1, -1)]
        # The peaks of coarse inks lie so close that none stands out from its surroundings.
        is_crowded = is_alike and len(kept) > 1 and lattice.strength > 0.2 * kept[0].strength
        if (is_crowded or lattice.prominence > _FAINT) and not among(
            lattice, np.concatenate(known)
        ):
            kept.append(lattice)
    return kept


def _hidden_yellow(tiles: np.ndarray, found: list[_Lattice], aspect: float) -> list[_Lattice]:
    """Yellow lies only 15 degrees from two stronger inks. Blue less red and green shows it."""
    rows = np.moveaxis(tiles[:, :, ::5], 1, -1)
    steps = (rows[:, :, 2:] - rows[:, :, :-2]).reshape(-1, 3)
    shares = np.linalg.solve(
        steps[:, :2].T @ steps[:, :2] + np.eye(2), steps[:, :2].T @ steps[:, 2]
    )
    alone = np.tensordot(np.array([*-shares, 1], np.float32), tiles, (0, 1))[:, None]
    resolution, known = 1 / min(tiles.shape[2:]), np.concatenate([other.waves for other in found])
    for lattice in _dot_lattices(spectral_peaks(alone, _LEAST_HEIGHT), aspect, resolution)[:1]:
        is_new = wave_distances(lattice.waves, known).min() > 1.5 * resolution
        if is_new and abs(lattice.frequency / found[0].frequency - 1) < 0.15:
            return [lattice._replace(amplitudes=lattice.amplitudes * ABSORPTION[2])]
    return []


def _is_screen(lattice: _Lattice, tiles: np.ndarray) -> bool:
    """Whether it is sharp, and runs through the whole picture, as no wall or cloth in it does."""
    if lattice.amplitudes.max() < _LEAST_AMPLITUDE:
        return False
    bars = _DOT_BARS if len(lattice.waves) == 2 else _LINE_BARS
    needed = [coverage for prominence, coverage in bars if lattice.prominence > prominence]
    return bool(needed) and _coverage(lattice, tiles) > min(needed)


def _coverage(lattice: _Lattice, tiles: np.ndarray) -> float:
    """How steady the waves are from block to block: 1 if their size and phase never change."""
    planes = np.tensordot(lattice.amplitudes.astype(np.float32), tiles, (0, 1))
    shape, shares = planes.shape[1:], []
    block = int(np.clip(3 / lattice.frequency, 16, min(shape) // 2))
    for wave in lattice.waves:
        down, across = (_probes(n, f, block) for n, f in zip(shape, wave, strict=True))
        local = down.T @ (planes @ across.view(np.float32)).view(np.complex64)
        pairs = local[:, 1:] * local[:, :-1].conj(), local[..., 1:] * local[..., :-1].conj()
        # The roots keep one strong patch from speaking for all.
        steady = min(abs((p / (abs(p) ** 0.75 + 1e-9)).mean((1, 2))).mean() for p in pairs)
        shares.append(steady**2 / abs(local).mean())
    # Bare paper and solid ink have no dots to show.
    down, across = (_probes(length, 0, block).real for length in shape)
    tones = down.T @ planes @ across / np.outer(down.sum(0), across.sum(0))
    darkest, lightest = np.quantile(planes[:, ::7, ::7], (0.02, 0.98))
    is_tint = abs(2 * tones - darkest - lightest) < 0.85 * (lightest - darkest)
    return float(np.mean(shares) / max(is_tint.mean(), 0.4))


def _probes(length: int, frequency: float, block: int) -> np.ndarray:
    """[pixel, block]: a wave under a window for each block, blind to a flat gray."""
    pixels = np.arange(length)[:, None]
    centres = np.linspace(block / 2, length - 1 - block / 2, length // block)
    windows = np.cos(np.pi * np.clip((pixels - centres) / (1.3 * block), -0.5, 0.5)) ** 2
    probes = windows * np.exp(-2j * np.pi * frequency * pixels)
    if abs(frequency) * block > 1.5:
        probes -= windows * probes.sum(0) / windows.sum(0)
    return probes.astype(np.complex64)


def _inks(lattices: list[_Lattice], brightness: np.ndarray) -> list[str]:
    """A different ink for each screen, by the share of each channel's light that it takes."""
    if len(brightness) == 1:
        return ["black"] * len(lattices)
    taken = np.array([lattice.amplitudes for lattice in lattices]) / (brightness + 20)
    taken, inks = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (taken, ABSORPTION))
    fits, rows = taken @ inks.T, range(len(lattices))
    best = max(
        itertools.permutations(range(len(INKS)), len(rows)), key=lambda o: fits[rows, o].sum()
    )
    return [INKS[index] for index in best]


def _has_harmonics(lattice: _Lattice, peaks: Peaks, resolution: float) -> bool:
    """Whether the scan resolves the dots' shape, as it cannot where it aliases them."""
    second = lattice.waves[0] + lattice.waves[-1]
    is_there = wave_distances(peaks.waves, second[None])[:, 0] < resolution
    return bool(peaks.amplitudes[is_there].max(initial=0) > 0.1 * lattice.amplitudes.max())


def _measured(lattice: _Lattice, ink: str, dpi: Dpi, has_harmonics: bool) -> PrintScreen:
    on_paper = np.array([dpi[1] / dpi[0] if dpi else 1, 1])
    down, across = (lattice.waves * on_paper).T
    turns = 2 * len(lattice.waves)  # Those that leave the screen as it is.
    directions = (across - 1j * down) * (1j if turns == 2 else 1)
    angle = np.degrees(np.angle((directions**turns).sum())) / turns % (360 / turns)
    pitch = float(1 / abs(directions).mean())
    may_be_alias = pitch < 3
    if dpi:
        # The next finer screens that would leave the same wave.
        finer = np.linalg.norm((np.eye(2) - abs(lattice.waves[0])) * dpi[::-1], axis=1).min()
        may_be_alias = bool(finer <= _FINEST_RULING) and (may_be_alias or not has_harmonics)
    waves = tuple((down, across) for down, across in lattice.waves.tolist())
    return PrintScreen(pitch, float(angle), dpi and dpi[0] / pitch, ink, may_be_alias, waves)
