"""Checks known screens outright, at every phase, orientation and polarity.

Fold a halftone onto its screen's tile and average it: a cell is white as often as the picture is
lighter than its threshold. So the fold must fall as the rank rises, whatever the tone curve was.
The misfit of a screen is how far the fold is from being in that order.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from halftone_jax.features.busy_tiles import Tiles
from halftone_jax.features.folds import Fold, fold_tiles, off_line_power
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.features.repetition import has_longer_period
from halftone_jax.forensics.identify import bayer_sizes

# Screens are compared on the shortest of these that they divide, or else on their own period.
_SHARED_PERIODS = (6, 14, 15, 16)
# Beyond this, a cell is seen too seldom for its order to show, and correlation decides.
_LONGEST_ORDERED = 24
_LEAST_PEAK = 1.8  # Over the best of the other orientations.
# A misfit may be this many times the noise, plus this share of the fold's variance; but never
# more than the last share of it.
_NOISE_ALLOWANCE, _SHAPE_ALLOWANCE, _MOST_MISFIT = 3.0, 0.002, 0.2
# A logistic fit, on training photos, to the logs of the misfit's and the noise's share of it.
_CERTAINTY_WEIGHTS, _LEAST_MISFIT = np.array([-3.0, 1.45, -1.2]), 3e-4
_LEAST_SHARE = 0.03  # Of the dots' variance, that a fold must hold.
_MOST_TRACE = 0.25  # Of the same, that a large screen leaves in a short fold.
_LONG_TILES = 16
_SURE = 0.999
_BAYERS = "bayer_8", "bayer_16"
_INVERTED_ODDS = 0.05
_TEMPERATURE = 1.5  # Neighbouring cells' noise is not independent.


class Match(NamedTuple):
    """A screen that explains a halftone.

    Attributes:
        name: The screen's.
        probability: Among the screens that fit.
        orientations: Those that fit equally well, likeliest first.
        thresholds: Its tile as it lies in the file, from the top left pixel.
        corner: The row and column at which that tile, as it was turned, starts.
        certainty: The probability that one of the screens that fit was used, and not a lookalike.
    """

    name: str
    probability: float
    orientations: tuple[str, ...]
    thresholds: np.ndarray
    corner: tuple[int, int]
    certainty: float = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class ScreenSet:
    """Threshold tiles by name, and how common each is."""

    tiles: Mapping[str, np.ndarray]
    priors: Mapping[str, float]

    def match(self, dots: Tiles) -> list[Match]:
        """The screens that explain tiles of gray indices, likeliest first; none if none does."""
        detail = dots.pixels - dots.pixels.mean((1, 2), np.float32, keepdims=True)
        power = np.vdot(detail, detail) / detail.size
        fold = functools.cache(functools.partial(fold_tiles, detail, dots.corners))
        periods = sorted(p for p in self._periods if p <= _LONGEST_ORDERED)
        # The long periods come first, because a large screen leaves traces in short folds too.
        if not periods or fold(periods[-1]).strength() < _MOST_TRACE * power:
            step = -(-len(detail) // _LONG_TILES)
            few = detail[::step], dots.corners[::step]
            long = (fold_tiles(*few, p) for p in self._periods if p > _LONGEST_ORDERED)
            if matches := next(filter(None, map(self._correlate, long)), None):
                return matches
        short = [*map(fold, periods)]
        best = max(short, key=Fold.strength, default=None)
        # A screen of another period leaves a faint trace, which may be in a small one's order.
        if not best or best.strength() <= _LEAST_SHARE * power:
            return []
        # A ramp across the page is the same in every period down it, and yet disturbs the fold.
        across = fold_tiles(detail.swapaxes(1, 2), dots.corners[:, ::-1], len(best.mean))
        matches = self._compare_order(best, max(best.noise, across.noise))
        # A longer screen that was made from a known one can keep its coarse order.
        is_unsure = matches and matches[0].certainty < _SURE
        if is_unsure and has_longer_period(dots.pixels, math.lcm(*matches[0].thresholds.shape)):
            return []
        return self._with_bayer_size(matches, dots)

    def _with_bayer_size(self, matches: list[Match], dots: Tiles) -> list[Match]:
        """Shares out anew what `bayer_8` and `bayer_16` have together, by a finer test."""
        if not matches or matches[0].name not in _BAYERS or not self.tiles.keys() >= {*_BAYERS}:
            return matches
        first = matches[0]
        total = sum(match.probability for match in matches if match.name in _BAYERS)
        odds, is_lighter = bayer_sizes.odds_of_16(dots, first.corner)
        coarse = (np.floor(np.roll(first.thresholds, np.negative(first.corner), (0, 1)) * 64))[
            :8, :8
        ]
        raised = np.array([[0.5, 2.5], [3.5, 1.5]] if is_lighter else [[2.5, 0.5], [1.5, 3.5]])
        small, large = (
            np.roll(tile, first.corner, (0, 1)).astype(np.float32)
            for tile in (
                (coarse + 0.5) / 64,
                np.block([[4 * coarse + r for r in row] for row in raised]) / 256,
            )
        )
        sized = [
            first._replace(name="bayer_8", probability=total / (1 + odds), thresholds=small),
            first._replace(name="bayer_16", probability=total / (1 + 1 / odds), thresholds=large),
        ]
        others = [match for match in matches if match.name not in _BAYERS]
        return sorted([*sized, *others], key=lambda match: -match.probability)

    @functools.cached_property
    def _periods(self) -> dict[int, _Group]:
        own = {name: int(np.lcm(*tile.shape)) for name, tile in self.tiles.items()}
        shared = (next((p for p in _SHARED_PERIODS if not p % n), n) for n in own.values())
        return {
            period: _Group(
                period,
                {
                    name: self.tiles[name]
                    for name, length in own.items()
                    if length == period or (period <= _LONGEST_ORDERED and not period % length)
                },
            )
            for period in set(shared)
        }

    def _correlate(self, fold: Fold) -> list[Match]:
        group = self._periods[len(fold.mean)]
        # Differences between neighbours leave out the picture, which a long fold still shows.
        scores = group.correlations(_high_pass(_high_pass(fold.mean)))
        screen, view, *shift = np.unravel_index(abs(scores).argmax(), scores.shape)
        best = scores[screen, view, *shift]
        others = np.partition(abs(scores[screen]).max((1, 2)), -2)[-2]
        if abs(best) <= _LEAST_PEAK * others:
            return []
        thresholds = group.placed(int(screen), int(view), shift, inverted=best < 0)
        corner = int(shift[0]), int(shift[1])
        return [Match(group.names[screen], 1.0, (ORIENTATIONS[view],), thresholds, corner)]

    def _compare_order(self, fold: Fold, noise: float) -> list[Match]:
        group, cells = self._periods[len(fold.mean)], fold.mean.size
        spread = float(fold.mean.var())
        if fold.noise > spread / 2:
            return []
        shifts, misfits = group.misfits(fold.mean)
        floor = 1e-5 * spread + 1e-12
        if misfits.min() > _NOISE_ALLOWANCE * noise + _SHAPE_ALLOWANCE * spread:
            return []
        if misfits.min() > _MOST_MISFIT * spread:
            return []
        logs = np.log(np.array([misfits.min(), noise]) / spread + _LEAST_MISFIT)
        certainty = 1 / (1 + math.exp(-(_CERTAINTY_WEIGHTS @ [*logs, 1])))
        # Gaussian noise, whose variance the best fit shows.
        scores = -cells / 2 * np.log(misfits.astype(float) + floor) / _TEMPERATURE
        scores[:, 1] += np.log(_INVERTED_ODDS)
        likelihood = np.exp(scores - scores.max())
        # A screen with more ranks has more phases, among which its prior is shared.
        priors = np.array([self.priors[name] for name in group.names]) / group.rank_counts
        weights = likelihood.sum((1, 2)) * priors
        matches = []
        for screen in np.argsort(-weights)[:4]:
            inverted = int(likelihood[screen].max(1).argmax())
            by_view = likelihood[screen, inverted]
            views = np.flatnonzero(by_view >= by_view.max() / 20)
            shift = shifts[screen, inverted, by_view.argmax()]
            matches.append(
                Match(
                    group.names[screen],
                    float(weights[screen] / weights.sum()),
                    tuple(ORIENTATIONS[view] for view in views),
                    group.placed(screen, int(by_view.argmax()), shift, inverted=bool(inverted)),
                    (int(shift[0]), int(shift[1])),
                    certainty,
                )
            )
        return matches


class _Group:
    """The screens that share a period, repeated to fill it, in all orientations."""

    def __init__(self, period: int, tiles: Mapping[str, np.ndarray]) -> None:
        self.period, self.names, self.tiles = period, list(tiles), list(tiles.values())
        filled = np.stack(
            [np.tile(t, (period // len(t), period // t.shape[1])) for t in self.tiles]
        )
        views = np.stack([orient(filled, name) for name in ORIENTATIONS], 1)
        self.rank_counts = [len(np.unique(tile)) for tile in self.tiles]
        rising = np.sort(filled.reshape(len(filled), -1))
        # A cell's places among the cells in rising order run from `first` to `end`: many at a tie.
        self.first, self.end = (
            np.stack([np.searchsorted(ordered, ordered, side) for ordered in rising])
            for side in ("left", "right")
        )
        places = [np.searchsorted(*pair) for pair in zip(rising, views, strict=True)]
        self.places = np.stack(places) + period**2 * np.arange(len(tiles))[:, None, None, None]
        lightness = 1 - (self.first + self.end).take(self.places).astype(np.float32) / period**2
        self.spectra = np.fft.rfft2(lightness).conj()

    def correlations(self, fold: np.ndarray) -> np.ndarray:
        """[screen, orientation, rows down, columns across]. The true order gives the largest."""
        return np.fft.irfft2(self.spectra * np.fft.rfft2(fold), fold.shape)

    def misfits(self, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best shift, and its mean squared misfit, by [screen, inverted, orientation]."""
        scores = self.correlations(fold).reshape(*self.spectra.shape[:2], -1)
        best = np.stack([scores.argmax(-1), scores.argmin(-1)], 1)
        shifts = np.stack(np.divmod(best, self.period), -1)
        windows = np.lib.stride_tricks.sliding_window_view(np.tile(fold, (2, 2)), fold.shape)
        seen = windows[shifts[..., 0], shifts[..., 1]]
        # If all is in order, each cell holds the fold's value of its own place, or a tie's mean.
        rising = np.sort(fold, axis=None).astype(float)
        totals = np.cumsum([[0, *rising[::-1]], [0, *rising]], 1)
        fitted = (totals[:, self.end] - totals[:, self.first]) / (self.end - self.first)
        fitted = fitted.astype(np.float32).reshape(2, -1).take(self.places, 1)
        return shifts, off_line_power(seen - fitted.swapaxes(0, 1))

    def placed(
        self, screen: int, view: int, shift: np.ndarray | list, *, inverted: bool
    ) -> np.ndarray:
        tile = np.roll(orient(self.tiles[screen], ORIENTATIONS[view]), shift, (0, 1))
        return 1 - tile if inverted else tile


def _high_pass(fold: np.ndarray) -> np.ndarray:
    return fold - sum(np.roll(fold, step, axis) for step in (-1, 1) for axis in (0, 1)) / 4
