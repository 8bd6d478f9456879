"""What the restorer learns from: halftones, each with the recipe that it will be told."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from halftone_jax.data import (
    augmentation,
    diffusions,
    random_screens,
    sources,
    strange_methods,
    varied_methods,
)
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.methods.catalog import KERNELS, METHODS, PROGRAM_SCREENS
from halftone_jax.methods.halftoning import halftone
from halftone_jax.methods.ordered import RimmedScreen
from halftone_jax.models import recipes, restorer
from halftone_jax.models.recipes import Recipe

type Random = np.random.Generator
AT_ONCE = 16
"""The halftones that one call makes."""

_DRAWN, _HARD_TONES, _TYPE_BEFORE, _TYPE_AFTER = 0.04, 0.4, 0.03, 0.02
_CLAMPED = 0.3  # Of Floyd-Steinberg's dots, as Pillow and ImageMagick make them.
_KERNEL_ERROR, _THRESHOLD_ERROR = 0.012, 0.1  # Of `estimate_kernel`, and of a measured screen.
_MISFITS, _OWN_VARIANTS = 0.08, 0.1
_MARGIN = 6
_BY_WEIGHTS = recipes.KERNEL, recipes.VARIED_KERNEL
_WITH_LEVELS = ("floyd_steinberg", "jarvis", "floyd_steinberg_serpentine", "bayer_8", "dbs_screen")
_SCREENS = [name for name, spec in METHODS.items() if spec.family == "ordered"]
_SCREENS.remove("threshold")
_MULTITONES = [name for name, spec in METHODS.items() if spec.family == "multitone"]
_OTHERS = [name for name in METHODS if name not in (*_SCREENS, *_MULTITONES, "threshold")]

# The kinds of `varied_methods`, each as often as it is to be drawn.
_SCREEN_KINDS = (*["random_screen", "tilted_screen"] * 2, "line_screen", "gradient_noise")
_ODD_SCREEN_KINDS = (*_SCREEN_KINDS, "random_screen", "rotated_bayer", "bit_pattern")
_UNSTEADY_KINDS = "variable_kernel", "output_feedback", "perturbed_weights"
_VARIED_KINDS = (*["edge_enhanced", "modulated_threshold"] * 4, *_UNSTEADY_KINDS)
_STRANGE_KINDS = "curve_clusters", "fourier_search", "bit_pattern"
_MISFIT_KINDS = (
    *["edge_enhanced"] * 5,
    *["modulated_threshold"] * 2,
    *("output_feedback", "random_kernel", "random_screen", *_STRANGE_KINDS),
)
_BY_ANY_RULE = 0.4
_UNNAMED = (*[recipes.ORDERED] * 6, *_STRANGE_KINDS, "curve_clusters", recipes.BLIND, recipes.BLIND)
_VARIANTS = {"dbs": "dbs", "random": "random_dither"}

SHARES: dict[str, dict[str, float]] = {
    recipes.BLIND: {
        **dict.fromkeys(_OTHERS, 1),
        **dict.fromkeys(("jarvis", "stucki", "atkinson", "riemersma", "ostromoukhov"), 2),
        **dict.fromkeys(recipes.BLIND_LEVELS.values(), 1.5),
        "floyd_steinberg": 8,
        "floyd_steinberg_serpentine": 3,
        "dbs": 7,
        "random": 5,
        recipes.KERNEL: 5,
        recipes.VARIED_KERNEL: 14,
        recipes.DOT_DIFFUSION: 4,
        recipes.ORDERED: 13,
        recipes.BLIND: 14,
    },
    recipes.SCREEN: {
        recipes.SCREEN: 70,
        recipes.MEASURED_SCREEN: 20,
        **dict.fromkeys(_MULTITONES, 5),
    },
}
"""For each of the two shared networks, the names that it learns and their shares of the time."""


class Labelled(NamedTuple):
    """Dots from 0 to 1, with what the network is told of them and whether that is true."""

    dots: np.ndarray
    recipe: Recipe
    thresholds: np.ndarray | None = None
    fits: bool = True
    may_turn: bool = False


class Example(NamedTuple):
    """A picture, its encoded dots and any thresholds stacked inside a halo, and the recipe.

    The picture has a margin of -1, so that some crops show what lies past the edge of a page.
    """

    gray: np.ndarray
    planes: np.ndarray
    features: np.ndarray
    fits: np.ndarray


def sources_for(
    shares: dict[str, float], photos: np.ndarray, halo: int
) -> dict[Callable[[Random], Iterator[Example]], float]:
    """For `stream`: the halftones of each name, and a few that are passed off as theirs."""
    names, checked = [*shares], {name: shares[name] for name in shares if _is_checked(name)}
    source = functools.partial(functools.partial, examples, names=names, photos=photos, halo=halo)
    # A network of its own is too small, or too briefly trained, for the method's variants too.
    make = _unvaried if len(names) == 1 and names[0] in _OTHERS else labelled
    made = {source(functools.partial(make, name)): share for name, share in shares.items()}
    if checked:
        made[source(functools.partial(misfits, checked))] = _MISFITS * sum(checked.values())
    if len(names) == 1 and names[0] in KERNELS:  # These get its name, so it must notice them.
        made[source(functools.partial(_own_variants, names[0]))] = _OWN_VARIANTS
    return made  # type: ignore[return-value]


def examples(
    make: Callable[[Random, np.ndarray], list[Labelled]],
    random: Random,
    *,
    names: Sequence[str],
    photos: np.ndarray,
    halo: int,
) -> Iterator[Example]:
    gray = augmentation.pictures(random, photos, AT_ONCE, zoom=2, drawn=_DRAWN)
    if random.random() < _HARD_TONES:
        gray = varied_methods.with_hard_tones(random, gray)
    for row in np.flatnonzero(random.random(len(gray)) < _TYPE_BEFORE):
        gray[row] = augmentation.with_type(random, gray[row])
    for picture, made in zip(gray, make(random, gray), strict=True):
        planes = restorer.encode(
            np.stack([a for a in (made.dots, made.thresholds) if a is not None])
        )
        if random.random() < _TYPE_AFTER:  # Type that was set over the dots.
            is_ink, is_white = augmentation.type_mask(random, len(picture)), random.random() < 0.25
            picture = np.where(is_ink, np.uint8(255 * is_white), picture)
            planes[0, is_ink] = restorer.encode(is_white)
        turn = str(random.choice(ORIENTATIONS)) if made.may_turn else "upright"
        yield Example(
            np.pad(orient(picture, turn).astype(np.int16), _MARGIN, constant_values=-1),
            np.pad(orient(planes, turn), [(0, 0), *[(_MARGIN + halo,) * 2] * 2]),
            made.recipe.features(names),
            np.array(made.fits),
        )


def cropped(random: Random, example: Example, *, side: int) -> Example:
    """A square anywhere in it."""
    gray, planes = example.gray, example.planes
    top, left = random.integers(len(gray) - side + 1, size=2)
    outer = side + planes.shape[-1] - len(gray)
    return example._replace(
        gray=gray[top : top + side, left : left + side],
        planes=planes[:, top : top + outer, left : left + outer],
    )


def labelled(name: str, random: Random, gray: np.ndarray) -> list[Labelled]:
    """Halftones of uint8 pictures that this name stands for."""
    recipe = Recipe.named(name)
    if name in _BY_WEIGHTS:
        kind = "random_kernel" if name == recipes.KERNEL else _pick(random, _VARIED_KINDS)
        return [
            Labelled(draw.dots, _estimated(random, name, draw))
            for draw in varied_methods.draw(random, kind, gray)
        ]
    if name in (recipes.SCREEN, recipes.MEASURED_SCREEN):
        return _screened(random, gray, recipe)
    if name in _MULTITONES:
        spec: Any = METHODS[name]
        tile = (spec.screen if isinstance(spec, RimmedScreen) else spec).tile
        plane = random_screens.laid(tile, gray.shape[1:])
        return [Labelled(d, recipe, plane, may_turn=True) for d in _by_name(random, gray, name)]
    dots = _unscreened(random, gray, name)
    return [Labelled(page, recipe, may_turn=name not in METHODS) for page in dots]


def misfits(shares: dict[str, float], random: Random, gray: np.ndarray) -> list[Labelled]:
    """Halftones with a recipe that is wrong, so that the network learns to notice."""
    if shares.keys() <= SHARES[recipes.SCREEN].keys():
        if (name := _pick(random, [*shares])) not in _MULTITONES and random.random() < 0.85:
            return _near_misses(random, gray)
        right = labelled(name, random, gray)
        others = _screens(random, gray, 0.5)
        return [
            made._replace(thresholds=np.roll(other, (1, 2), (0, 1)), fits=False)
            for made, (_, other) in zip(right, others, strict=True)
        ]
    odds = np.array([*shares.values()]) / sum(shares.values())

    def passed_off(draw: varied_methods.Draw) -> Recipe:
        if draw.kind in _VARIED_KINDS and draw.method in shares and random.random() < 0.7:
            return Recipe.named(draw.method or "")
        if (name := str(random.choice([*shares], p=odds))) not in _BY_WEIGHTS:
            return Recipe.named(name)
        name = name if draw.weights is None else recipes.KERNEL  # Any kernel is a varied one.
        if draw.kind in _VARIED_KINDS:
            return _estimated(random, name, draw)
        return Recipe.named(_pick(random, [*KERNELS]))._replace(name=name)

    draws = varied_methods.draw(random, _pick(random, _MISFIT_KINDS), gray)
    return [Labelled(draw.dots, passed_off(draw), fits=False) for draw in draws]


def _near_misses(random: Random, gray: np.ndarray) -> list[Labelled]:
    """Dots that follow a screen in part: in its coarse order, or as a diffusion's threshold."""
    told, others = (np.stack([plane for _, plane in _screens(random, gray, n)]) for n in (0.8, 0.3))
    if random.random() < 0.25:
        planes = 127.5 + random.uniform(60, 200) * (told - 0.5).astype(np.float32)
        grids = np.stack([Recipe.named("floyd_steinberg").weights] * len(gray))  # type: ignore
        dots = np.asarray(diffusions.with_thresholds(gray, planes, grids, serpentine=False))
    else:
        parts = random.choice([1, 2, 2, 3], (len(gray), 1, 1))
        dots = gray > 255 * (np.floor(parts * told) + np.roll(others, (1, 2), (1, 2))) / parts
    recipe = Recipe(recipes.SCREEN)
    return [Labelled(d, recipe, plane, False, True) for d, plane in zip(dots, told, strict=True)]


def _unvaried(name: str, random: Random, gray: np.ndarray) -> list[Labelled]:
    return [Labelled(dots, Recipe.named(name)) for dots in _by_name(random, gray, name)]


def _own_variants(name: str, random: Random, gray: np.ndarray) -> list[Labelled]:
    if name.startswith("floyd_steinberg") and random.random() < 0.3:
        draws = varied_methods.draw(random, "output_feedback", gray)
    else:
        kind = "edge_enhanced" if random.random() < 0.6 else "modulated_threshold"
        draws = varied_methods.draw(random, kind, gray, kernel=name)
    return [Labelled(draw.dots, Recipe.named(name), fits=False) for draw in draws]


def _is_checked(name: str) -> bool:
    """Whether a name says so much of the dots that it can be wrong."""
    return name in (*METHODS, *_BY_WEIGHTS, recipes.SCREEN, recipes.MEASURED_SCREEN)


def _unscreened(random: Random, gray: np.ndarray, name: str) -> Sequence[np.ndarray]:
    """Dots from 0 to 1, for a name that comes without thresholds."""
    for levels, blind in recipes.BLIND_LEVELS.items():
        if name == blind and levels > 2:
            return _by_name(random, gray, _pick(random, _WITH_LEVELS), levels)
    if name == recipes.STRANGE:
        if random.random() < _BY_ANY_RULE:
            return [strange_methods.by_any_rule(random, picture) for picture in gray]
        name = _pick(random, _UNNAMED)
    if name == recipes.BLIND:
        kinds = [*varied_methods.KINDS] * 2 + [*_STRANGE_KINDS[:2], recipes.ORDERED] * 10
        name = _pick(random, [*_OTHERS, *kinds])
    if name == recipes.ORDERED:
        return [dots for dots, _ in _screens(random, gray, 0.1, _ODD_SCREEN_KINDS)]
    if name == recipes.DOT_DIFFUSION:
        name = "class_matrix"
    elif name in _VARIANTS and random.random() < 0.6:
        name = _VARIANTS[name]
    elif name in ("ostromoukhov", "zhou_fang") and random.random() < 0.3:
        name = "variable_kernel"
    if name in varied_methods.KINDS and (name != "dbs" or random.random() < 0.7):
        return [draw.dots for draw in varied_methods.draw(random, name, gray)]
    return _by_name(random, gray, name)


def _by_name(random: Random, gray: np.ndarray, name: str, levels: int | None = None) -> Any:
    if name in KERNELS:  # One compilation serves many kernels.
        _, weights, serpentine = Recipe.named(name)
        clamp = not levels and name.startswith("floyd_steinberg") and random.random() < _CLAMPED
        grids = np.stack([weights] * len(gray))  # type: ignore[list-item]
        dots = diffusions.exact(gray, grids, serpentine, clamp, levels or 2)
    else:
        dots = np.asarray(halftone(gray, name, levels, key=sources.keys(random, len(gray))))
    return dots / np.float32(255)


def _screens(
    random: Random, gray: np.ndarray, named: float, kinds: Sequence[str] = _SCREEN_KINDS
) -> list[tuple[np.ndarray, Any]]:
    """Dots with their thresholds. This share of the calls takes screens that have a name."""
    if random.random() >= named:
        draws = varied_methods.draw(random, _pick(random, kinds), gray)
        return [(draw.dots, draw.thresholds) for draw in draws]
    names = [
        _pick(random, _SCREENS if random.random() < 0.85 else [*PROGRAM_SCREENS]) for _ in gray
    ]
    planes = [random_screens.laid(_tile(name), gray.shape[1:]) for name in names]
    return [(picture > 255 * plane, plane) for picture, plane in zip(gray, planes, strict=True)]


def _screened(random: Random, gray: np.ndarray, recipe: Recipe) -> list[Labelled]:
    is_exact = recipe.name == recipes.SCREEN

    def told(plane: np.ndarray) -> np.ndarray:
        noise = random.standard_normal(plane.shape, np.float32)
        return (plane + _THRESHOLD_ERROR * random.random() ** 2 * noise).clip(0, 1)

    return [
        Labelled(dots, recipe, plane if is_exact else told(plane), may_turn=True)
        for dots, plane in _screens(random, gray, 0.85 if is_exact else 0.05)
    ]


def _estimated(random: Random, name: str, draw: Any) -> Recipe:
    """The kernel, as `estimate_kernel` would find it."""
    errors = random.normal(0, _KERNEL_ERROR * random.random(), draw.weights.shape)
    weights = np.maximum(draw.weights + errors * (draw.weights > 0), 0)
    return Recipe(name, weights * draw.weights.sum() / weights.sum(), draw.serpentine)


@functools.cache
def _tile(name: str) -> np.ndarray:
    screen: Any = {**METHODS, **PROGRAM_SCREENS}[name]
    return screen.tile.astype(np.float32)


def _pick(random: Random, names: Sequence[str]) -> str:
    return names[int(random.integers(len(names)))]
