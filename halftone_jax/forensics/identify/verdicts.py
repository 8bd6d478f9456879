"""From the digital dots of one region to a verdict."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np

from halftone_jax.features.busy_tiles import Tiles, busy_tiles
from halftone_jax.features.local_patterns import features_by_tile
from halftone_jax.features.long_range_order import (
    LONGEST_PERIOD,
    is_evener_than_chance,
    long_range_order,
    window_around,
)
from halftone_jax.features.orientations import ORIENTATIONS
from halftone_jax.forensics.identify import class_signatures, identifier
from halftone_jax.forensics.identify.answers import Candidate, Identification
from halftone_jax.forensics.identify.grid import MIN_SIDE, Grid, find_grid, light_and_dark
from halftone_jax.forensics.identify.identifier import UNKNOWN_FAMILIES, Identifier
from halftone_jax.models import pattern_network

_LEAST_CONFIDENCE = 0.4
_UPRIGHT_ODDS = 5.0  # Over each other orientation.
# What finding a large known screen, or finding none, does to the odds that a screen was used.
_MATCH_ODDS, _NO_MATCH_ODDS = 1e3, 0.6
_NO_HALFTONE_ODDS = 8.0  # People's files are far less often halftones than the training pages.
# The network sees only parities, in which a grainy posterised photo looks like random dither.
_BILEVEL_NOISE_ODDS = 20.0
_MISFIT_SHARE = 0.05  # What a class matrix keeps of its odds when its signature does not fit.
_LARGE_SCREEN = 1000
_WITHOUT_ORDER, _DIFFUSING = ("iterative", "random"), ("error_diffusion", "dot_diffusion")
_LEAST_PERIOD, _LEAST_ORDER = 0.12, 0.08  # See `long_range_order`.
_EXACT_PERIOD = 0.3  # A class matrix repeats too, but the errors that it passes on do not.
_NO_ORDER_ODDS = 0.03  # A screen may be larger than any that is looked for.


def identify_dots(
    page: np.ndarray, model: Identifier | None = None, tiles: Tiles | None = None
) -> Identification:
    """One answer for [height, width], taken as a single digital halftone among any margins.

    Pass the page's `busy_tiles` if they are at hand.
    """
    model = model or identifier.shipped()
    if min(page.shape) < MIN_SIDE:
        return Identification("undecided")
    tiles = tiles or busy_tiles(page)
    if tiles.pixels.min() == tiles.pixels.max():
        return Identification("not_halftone", 1.0)
    grid = find_grid(page, tiles)
    if grid is None:
        return _continuous_tone(tiles, model)
    if grid.scale > 1:
        if min((own := grid.sample(page)).shape) < MIN_SIDE:  # A few large blocks.
            grid = Grid(grid.grays)
        else:
            page, tiles = own, busy_tiles(own)
    return _weigh(page, Tiles(grid.indices(tiles.pixels), tiles.corners), grid, model)


def odds_by_tile(tiles: np.ndarray, model: Identifier) -> np.ndarray:
    """Log odds [n, class] in any orientation, for tiles [n, height, width] of gray indices."""
    return log_odds(features_by_tile(tiles & 1), model)


def log_odds(features: np.ndarray, model: Identifier) -> np.ndarray:
    logits = pattern_network.logits(model.network, features)
    most = logits.max(1)
    return most + np.log(np.exp(logits - most[:, None]).sum(1))


def class_of(answer: Identification, model: Identifier) -> int:
    """The index of the network's class for an answer that has a family."""
    unnamed = [name for name, family in UNKNOWN_FAMILIES.items() if family == answer.family]
    names = answer.method, *unnamed, identifier.SCREEN
    return next(model.classes.index(name) for name in names if name in model.classes)


def _continuous_tone(tiles: Tiles, model: Identifier) -> Identification:
    """A photo, or a scan of a print, whose dots are too blurred to be named."""
    dots = Tiles(light_and_dark(tiles).indices(tiles.pixels), tiles.corners)
    no_halftone = float(
        _probabilities(dots, model).sum(0)[model.classes.index(identifier.NOT_HALFTONE)]
    )
    if no_halftone > _LEAST_CONFIDENCE:
        return Identification("not_halftone", no_halftone)
    return Identification("undecided")


def _probabilities(dots: Tiles, model: Identifier) -> np.ndarray:
    """[orientation, class], summing to 1."""
    logits = model.logits(dots).astype(float)
    odds = np.exp(logits - logits.max())
    odds[0] *= _UPRIGHT_ODDS
    odds[:, model.classes.index(identifier.NOT_HALFTONE)] *= _NO_HALFTONE_ODDS
    return odds / odds.sum()


def _weigh(page: np.ndarray, dots: Tiles, grid: Grid, model: Identifier) -> Identification:
    """Joins the network's opinion of the tiles with the checks that look further."""
    joint = _probabilities(dots, model)
    odds = dict(zip(model.classes, joint.sum(0).tolist(), strict=True))
    if len(grid.grays) == 2 and "random" in odds:
        odds["random"] *= _BILEVEL_NOISE_ODDS
    likeliest = max(odds, key=odds.__getitem__)
    signature = model.signatures.get(likeliest)
    if signature is not None and not class_signatures.fits(dots, signature):
        odds[identifier.OTHER_CLASS_MATRIX] += (1 - _MISFIT_SHARE) * odds[likeliest]
        odds[likeliest] *= _MISFIT_SHARE

    screen = odds[identifier.SCREEN]
    found = model.screens.match(dots) if screen * _MATCH_ODDS > 0.1 else []
    matches = {_screen_name(match.name, dots, grid): match for match in found}
    # The network can mistake a large screen for DBS, but nothing fits one by chance.
    boost = _MATCH_ODDS if found and found[0].thresholds.size > _LARGE_SCREEN else 1
    odds |= {name: screen * boost * m.certainty * m.probability for name, m in matches.items()}
    odds[identifier.SCREEN] *= 1 - found[0].certainty if found else _NO_MATCH_ODDS
    if not found:
        odds |= _by_repetition(odds, grid, window_around(page, dots.corners), model)
    if likeliest == "random" and len(grid.grays) == 2 and is_evener_than_chance(dots.pixels):
        # A screen whose thresholds are shuffled anew in each place.
        odds |= {identifier.SCREEN: odds[identifier.SCREEN] + odds["random"], "random": 0.0}

    families = {**model.methods, **UNKNOWN_FAMILIES}
    families |= {name: "ordered" if name == m.name else "multitone" for name, m in matches.items()}
    total = sum(odds.values())
    ranked = [Candidate(name, odds[name] / total) for name in sorted(odds, key=lambda n: -odds[n])]
    answer, best = _verdict(ranked, families, model.sure_name)
    if match := matches.get(best):
        return dataclasses.replace(
            answer, grid=grid, orientations=match.orientations, thresholds=match.thresholds
        )
    views = []
    if best:
        by_view = joint[:, model.classes.index(best)]
        views = [view for view in np.argsort(-by_view) if by_view[view] > by_view.max() / 20]
    return dataclasses.replace(
        answer, grid=grid, orientations=tuple(ORIENTATIONS[view] for view in views)
    )


def _by_repetition(
    odds: Mapping[str, float], grid: Grid, window: np.ndarray, model: Identifier
) -> dict[str, float]:
    """New odds. Up close, a large tile of noise looks like DBS, random dither or a diffusion."""
    families = {name: model.methods.get(name) or UNKNOWN_FAMILIES.get(name) for name in odds}
    unordered = [name for name in odds if families[name] in _WITHOUT_ORDER]
    diffusions = [name for name in odds if families[name] in _DIFFUSING] + [identifier.RESAMPLED]

    def matter(names: list[str]) -> bool:
        return sum(map(odds.__getitem__, names)) >= 0.01 * sum(odds.values())

    is_named = max(map(odds.__getitem__, model.methods), default=0) > 0.9 * sum(odds.values())
    if not matter(unordered if is_named else unordered + diffusions):
        return {}
    order, screen = long_range_order(grid.indices(window)), odds[identifier.SCREEN]
    if order.period > _LEAST_PERIOD:
        refuted = unordered + diffusions * (order.period > _EXACT_PERIOD)
        theirs = sum(odds[name] for name in refuted)
        return {identifier.SCREEN: screen + theirs} | dict.fromkeys(refuted, 0.0)
    is_wide = min(window.shape) >= 1.5 * LONGEST_PERIOD
    if matter(unordered) and is_wide and order.strongest < _LEAST_ORDER:
        return {identifier.SCREEN: screen * _NO_ORDER_ODDS}
    return {}


def _verdict(
    ranked: list[Candidate], families: Mapping[str, str], sure_name: float
) -> tuple[Identification, str]:
    """The most that can be said with trust, and the likeliest class that fits it, if any."""
    named = [c for c in ranked if c.method not in (*identifier.OTHER_CLASSES, *UNKNOWN_FAMILIES)]
    if (first := ranked[0]) in named and first.confidence >= sure_name:
        family, others = families[first.method], tuple(named[1:4])
        return Identification("known", first.confidence, first.method, family, others), first.method

    totals: dict[str, float] = collections.defaultdict(float)
    for name, share in ranked:
        totals[families.get(name, name)] += share
    family = max(totals, key=totals.__getitem__)
    answer = Identification("undecided", alternatives=tuple(named[:3]))
    if totals[family] < _LEAST_CONFIDENCE or family == identifier.RESAMPLED:
        return answer, ""
    if family == identifier.NOT_HALFTONE:
        return dataclasses.replace(answer, verdict="not_halftone", confidence=totals[family]), ""
    best = next(name for name, _ in ranked if families.get(name) == family)
    reason = None if best in UNKNOWN_FAMILIES else "several methods fit"
    confidence = min(totals[family], 1)
    return dataclasses.replace(
        answer, verdict="unknown", confidence=confidence, family=family, reason=reason
    ), best


def _screen_name(name: str, dots: Tiles, grid: Grid) -> str:
    """The two multitone methods are known screens, used with several grays."""
    thirds = 3 * np.array(grid.grays)
    on_thirds = np.allclose(thirds, thirds.round(), atol=0.1)
    # A dark or light crop shows only some of the four grays.
    if name == "dbs_screen" and (len(thirds) == 4 or (on_thirds and np.diff(thirds).max() < 1.5)):
        return "multitone_dispersed"
    # Mid-gray is a thin rim, where a plain three-level dither would be full of it.
    if name == "green_noise" and len(thirds) == 3 and (dots.pixels == 1).mean() < 0.1:
        return "multitone_clustered"
    return name
