"""Finds out how a halftone was resized.

The pixels of a resized halftone differ most where two dots meet, so the spectrum of those
differences has a peak at the dots' rate, whose phase is their offset. Screens make other peaks, and
below a scale of 2 the rate is an alias. So each candidate is tried on the page.
"""

import dataclasses
import itertools
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from halftone_jax.features.busy_tiles import Tiles
from halftone_jax.forensics.identify.axes import KERNELS, Axis, least_squares
from halftone_jax.forensics.identify.grays import two_means

LEAST_SCALE, MAX_SCALE = 1.07, 16
_LINES = 192
_LEAST_DOTS = 24  # Along each axis.
_LEAST_HEIGHT = 4.0  # Of a peak, over the spectrum's median.
_MOST_PEAKS, _MOST_TRIES = 10, 8
_WINDOW = 40  # Dots.
# What the dots, spread again, leave unexplained of a window's deviation: at first, and at last.
_HOPELESS_MISFIT, _MOST_MISFIT = 0.55, 0.27
_HOPELESS_DOUBT, _MOST_DOUBT = 0.85, 0.55
_MOST_ASTRAY = 0.005  # Of the edges that would lie inside repeated pixels by chance.
_LEAST_GRAIN, _LEAST_GRAINY = 3, 0.15  # In gray levels, and as a share of the blocks.
_LEAST_FLIPS = 0.08  # The share of neighbouring dots that differ.


class Resizing(NamedTuple):
    """A smooth resizing of dots of two grays from 0 to 255, and how badly it fits a window."""

    misfit: float
    grays: np.ndarray
    rows: Axis
    cols: Axis


def sampled_lines(page: np.ndarray) -> np.ndarray:
    """Some rows of a page. They are spread unevenly, so as to follow no screen."""
    if len(page) <= _LINES:
        return page
    return page[np.sort((np.arange(_LINES) * 0.6180339887 % 1 * len(page)).astype(int))]


def repeating_axis(lines: np.ndarray) -> Axis:
    """The axis along lines of dots that were enlarged by repeating pixels. Scale 1 if none fits."""
    edges = (lines[:, 1:] != lines[:, :-1]).view(np.uint8).sum(0, np.uint8).astype(np.float32)
    usual = _local_mean(edges)
    is_used, is_busy = edges > 0.05 * usual, usual > 4
    # A flat tint has gaps of its own, and few different lines.
    if (
        np.sum(is_busy & ~is_used) <= 0.04 * is_busy.sum()
        or len({*map(bytes, lines)}) < _LEAST_DOTS
    ):
        return Axis()
    length, rough_scale = lines.shape[1], is_busy.sum() / max(np.sum(is_busy & is_used), 1)

    def fits(axis: Axis) -> bool:
        """Whether one edge lies between the middles of any two dots."""
        middles = np.arange(length)[axis.middles(length)]
        total, most = (f.reduceat(edges[: middles[-1]], middles[:-1]) for f in (np.add, np.maximum))
        astray = (total - most).sum() / edges.sum() / (1 - 1 / axis.scale)
        return (
            astray < _MOST_ASTRAY
            and np.mean((most == 0) & is_busy[middles[:-1]]) < 0.02 / axis.scale
        )

    for found, _ in _candidates(is_used - _local_mean(is_used)):
        if abs(found.scale / rough_scale - 1) < 0.1:
            # At a simple ratio, pixels lie right on borders, and programs round those either way.
            ratio = float(Fraction(found.scale).limit_denominator(10))
            drift = (found.scale - ratio) * length / 2 / ratio
            simple = Axis.through(found.offset + drift, ratio)
            near = [_shifted(simple, step / 20) for step in sorted(range(-10, 11), key=abs)]
            tries = _filling(found, length, 1.2), found, *near * (abs(drift) < 1)
            if axis := next(filter(fits, tries), None):
                return Axis() if axis.scale < 4 and _may_be_plain_screen(lines) else axis
    return Axis()


def _may_be_plain_screen(lines: np.ndarray) -> bool:
    """Whether they repeat and are all light or all dark. Such small dots leave columns unused."""
    changes = [np.mean(lines[:, shift:] != lines[:, :-shift]) for shift in range(3, 17)]
    runs = lines[:, : lines.shape[1] // 16 * 16].reshape(-1, 16).mean(1) / max(lines.max(), 1)
    tints = runs[(runs > 0) & (runs < 1)]
    return (
        min(changes) < 0.5 * max(changes)
        and min(np.mean(tints < 0.45), np.mean(tints > 0.55)) < 0.05
    )


def smooth_resizing(page: np.ndarray, tiles: Tiles) -> Resizing | None:
    """Of a uint8 page with its busy tiles, if it is a halftone that a filter enlarged."""
    if not (tries := _likely_axes(page)):
        return None
    by_contrast = tiles.corners[np.argsort(-tiles.pixels[:, ::4].std((1, 2)))]
    middle, elsewhere = (
        by_contrast[[0, len(by_contrast) // 2]] + np.array([tiles.pixels.shape[1:]]) // 2
    )

    def best(tries: Iterable[tuple[Axis, Axis]]) -> Resizing:
        return min((_fit(page, middle, *axes) for axes in tries), key=lambda fit: fit.misfit)

    def doubt(fit: Resizing) -> float:
        """Any sharp picture of two grays fits a fine grid, but no worse half a dot further on."""
        off = (_shifted(axis, axis.scale / 2) for axis in (fit.rows, fit.cols))
        return (fit.misfit + 0.02) / min(_fit(page, middle, *off).misfit, 1)

    fits = [fit for axes in tries if (fit := _fit(page, middle, *axes)).misfit < _HOPELESS_MISFIT]
    if not fits:
        return None
    # Half the true scale fits too, with every dot taken for four.
    fit = min(fits, key=lambda fit: doubt(fit) / (fit.rows.scale * fit.cols.scale) ** 0.3)
    if doubt(fit) > _HOPELESS_DOUBT:
        return None
    fit = best(_with_kernel(fit.rows, fit.cols, kernel) for kernel in KERNELS)
    # At a scale such as 2 or 1.5, harmonics fall on the peak and hide part of its phase.
    for shifts in ((0, -0.25, 0.25), (0, -0.1, 0.1)) if fit.misfit > 0.1 else ():
        fit = best([(_shifted(fit.rows, shift), fit.cols) for shift in shifts])
        fit = best([(fit.rows, _shifted(fit.cols, shift)) for shift in shifts])
    second = _fit(page, elsewhere, fit.rows, fit.cols).misfit  # Infinite where there are no dots.
    holds = fit.misfit < _MOST_MISFIT and not 1.5 * _MOST_MISFIT < second < np.inf
    return fit if holds and doubt(fit) < _MOST_DOUBT else None


def looks_shrunk(tiles: Tiles) -> bool:
    """Whether tiles of many grays hold dots too small to get back.

    A photo's spectrum falls toward the fine end, and that of noise is level. Dots make it rise.
    """
    height, width = (length - length % 16 for length in tiles.pixels.shape[1:])
    if not (height and width):
        return False
    blocks = tiles.pixels[:, :height, :width].reshape(-1, height // 16, 16, width // 16, 16)
    power = abs(np.fft.rfft2(blocks.swapaxes(2, 3).astype(np.float32), norm="ortho")) ** 2
    down, across = abs(np.fft.fftfreq(16))[:, None], np.fft.rfftfreq(16)
    radius, is_slanted = np.hypot(down, across), (down > 0) & (across > 0)
    coarse = power[..., is_slanted & (radius < 0.22)].mean(-1)
    fine = power[..., is_slanted & (radius > 0.3) & (radius < 0.55)].mean(-1)
    return bool(np.mean((fine > 1.5 * coarse) & (fine > _LEAST_GRAIN**2)) > _LEAST_GRAINY)


def _likely_axes(page: np.ndarray) -> list[tuple[Axis, Axis]]:
    """Those of the highest peaks, and above all those with one scale down and across."""
    candidates = []
    for lines in (sampled_lines(page.T), sampled_lines(page)):
        centred = lines - np.float32(lines.min() / 2 + lines.max() / 2)
        squares, products = (
            np.einsum("ij,ij->j", centred[:, lag:], centred[:, : -lag or None]) for lag in (0, 1)
        )
        energy = squares[1:] + squares[:-1] - 2 * products  # Of the steps between pixels.
        # A bilinear filter's steps are all alike, but its pixels are grayest at the borders.
        profile = energy - 0.5 * products
        found = _candidates(
            (profile - _local_mean(profile)) / (_local_mean(energy) + 0.2 * energy.mean() + 1)
        )
        if not found:
            return []
        candidates.append([(_filling(axis, lines.shape[1], 0.12), top) for axis, top in found])

    def promise(pair: tuple[tuple[Axis, float], ...]) -> float:
        (rows, one), (cols, other) = pair
        return one * other * (30 if abs(rows.scale / cols.scale - 1) < 0.01 else 1)

    pairs = sorted(itertools.product(*candidates), key=promise, reverse=True)[:_MOST_TRIES]
    return [_with_kernel(rows, cols, "bicubic") for (rows, _), (cols, _) in pairs]


def _with_kernel(rows: Axis, cols: Axis, kernel: str) -> tuple[Axis, Axis]:
    return dataclasses.replace(rows, kernel=kernel), dataclasses.replace(cols, kernel=kernel)


def _shifted(axis: Axis, pixels: float) -> Axis:
    return Axis.through(axis.offset + pixels, axis.scale, axis.kernel)


def _filling(axis: Axis, length: int, within: float) -> Axis:
    """The exact axis of a whole picture that was resized, if this one is that near to it."""
    count = round(length / axis.scale)
    start = (axis.offset + axis.scale / 2) % axis.scale - axis.scale / 2
    fills = max(abs(start), abs(start + count * axis.scale - length)) < within
    return Axis(length / count, 0) if fills else axis


def _local_mean(profile: np.ndarray) -> np.ndarray:
    window = np.hanning(min(4 * MAX_SCALE + 1, len(profile) - 1 | 1))
    return np.convolve(profile, window, "same") / np.convolve(np.ones(len(profile)), window, "same")


def _candidates(profile: np.ndarray) -> list[tuple[Axis, float]]:
    """The axes that a profile's peaks may stand for, with their heights.

    The profile has a value for each border between two pixels, and a mean of 0.
    """
    length = len(profile) + 1
    size = 8 << length.bit_length()
    heights = abs(np.fft.rfft(profile, size))
    heights /= np.median(heights[::8]) + 1e-9
    around = np.append(heights, heights[-2])
    tops = 1 + np.flatnonzero((around[1:-1] > around[:-2]) & (around[1:-1] >= around[2:]))
    tops = tops[(heights[tops] > _LEAST_HEIGHT) & (tops > 0.95 * size / MAX_SCALE)]
    peaks: list[int] = []
    for top in tops[np.argsort(-heights[tops])]:
        if len(peaks) < _MOST_PEAKS and all(abs(top - peak) > 4 * size / length for peak in peaks):
            peaks.append(top)  # And no side lobe.
    found = []
    for peak in peaks:
        before, top, after = around[peak - 1 : peak + 2]
        rate = (peak + (after - before) / (2 * (2 * top - before - after))) / size
        for alias in {rate, 1 - rate}:
            if alias < 1 / LEAST_SCALE and alias * length >= _LEAST_DOTS:
                found.append((_axis_at(alias, profile), float(top)))
    return found


def _axis_at(rate: float, profile: np.ndarray) -> Axis:
    """The axis with this many dots to a pixel whose borders lie on the profile's crests."""
    phase = np.angle(profile @ np.exp(2j * np.pi * rate * np.arange(1, len(profile) + 1)))
    return Axis.through(float(phase / (2 * np.pi * rate)), float(1 / rate))


def _fit(page: np.ndarray, middle: np.ndarray, rows: Axis, cols: Axis) -> Resizing:
    """Solves for the dots of a window, rounds them to two grays, and spreads them again."""
    windows, spreads = [], []
    for axis, at, length in zip((rows, cols), middle, page.shape, strict=True):
        side = min(int(_WINDOW * axis.scale), length)
        start = min(max(at - side // 2, 0), length - side)
        windows.append(slice(start, start + side))
        spreads.append(axis.spreading(windows[-1], length)[0])
    pixels, (down, across) = page[tuple(windows)].astype(np.float32), spreads
    solved = (
        least_squares(down) @ (pixels - pixels.mean()) @ least_squares(across).T + pixels.mean()
    )
    inner = solved[3:-3, 3:-3].clip(0, 255).astype(np.uint8)
    is_light = solved > two_means(np.bincount(inner.ravel(), minlength=256)).mean()
    if (
        np.mean(is_light[1:, 1:] != is_light[:-1, 1:])
        + np.mean(is_light[1:, 1:] != is_light[1:, :-1])
        < 2 * _LEAST_FLIPS
    ):
        return Resizing(np.inf, np.zeros(2), rows, cols)
    inside = tuple(slice(int(2 * axis.scale), -int(2 * axis.scale)) for axis in (rows, cols))
    shares, pixels = (down @ is_light.astype(np.float32) @ across.T)[inside], pixels[inside]
    centred = shares - shares.mean()
    step = np.vdot(centred, pixels) / (np.vdot(centred, centred) + 1e-6)
    grays = pixels.mean() + step * (np.array([0, 1]) - shares.mean())
    # Where a filter's overshoot was clipped, the fit stops short of black or white.
    is_clipped = (abs(grays - (0, 255)) < 35) & (pixels.min() < 2, pixels.max() > 253)
    grays = np.where(is_clipped, (0, 255), grays.clip(0, 255))
    misses = (grays[0] + (grays[1] - grays[0]) * shares).clip(0, 255) - pixels
    return Resizing(float(misses.std() / (pixels.std() + 1e-6)), grays, rows, cols)
