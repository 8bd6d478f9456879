"""Which screens are one answer, and how common each is."""

from collections.abc import Iterable

import numpy as np

import halftone_jax as hj
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.forensics.identify.screen_matching import ScreenSet
from halftone_jax.methods import catalog

_BASES = {"multitone_dispersed": "dbs_screen", "multitone_clustered": "green_noise"}


def answer_for(name: str) -> str | None:
    """What `identify` should call a method. None for `threshold`, which makes no halftone."""
    spec = catalog.lookup(name)
    if name == "threshold":
        return None
    if not isinstance(spec, hj.Screen) or name in _BASES:
        return name
    return next(other for other in (*hj.GUO_CLASSES, name) if _same_order(other, spec))


def screen_set(names: Iterable[str]) -> ScreenSet:
    """The distinct screens among some methods."""
    answers = dict.fromkeys(answer_for(_BASES.get(name, name)) for name in names)
    specs = {name: catalog.lookup(name) for name in answers if name}
    tiles = {name: spec.tile for name, spec in specs.items() if isinstance(spec, hj.Screen)}
    priors = {n: 10.0 if n in hj.GUO_CLASSES else 3.0 if n in hj.METHODS else 1.0 for n in tiles}
    return ScreenSet(tiles, priors)


def _same_order(name: str, screen: hj.Screen) -> bool:
    """Whether the two differ only by a shift, a turn or flip, and a rising tone curve."""
    other = catalog.lookup(name)
    if not isinstance(other, hj.Screen) or other == screen:
        return other == screen
    ranks, theirs = np.array(screen.ranks), np.array(other.ranks)
    return any(
        np.array_equal(np.roll(turned, shift - np.argwhere(turned == 0)[0], (0, 1)), ranks)
        for turned in (orient(theirs, orientation) for orientation in ORIENTATIONS)
        for shift in np.argwhere(ranks == 0)
    )
