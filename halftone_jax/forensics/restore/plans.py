"""Lists the ways to restore digital dots, from what was found in them or said of them.

The most specific recipe comes first. Each later one assumes less, and is worked out only if the
result of the one before does not fit the dots.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from halftone_jax.core.pixels import to_bytes
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.grid import MIN_SIDE, Grid, find_grid
from halftone_jax.forensics.identify.prints import PrintScreen
from halftone_jax.forensics.identify.screen_matching import ScreenSet
from halftone_jax.forensics.identify.verdicts import identify_dots
from halftone_jax.forensics.recipe.kernels import estimate_kernel, nearest_kernel
from halftone_jax.forensics.restore.experts import Plan
from halftone_jax.forensics.restore.lattices import measure_lattice
from halftone_jax.forensics.restore.solids import solid_within
from halftone_jax.methods.catalog import KERNELS, METHODS, Spec, lookup
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.diffusion.tap_grid import GRID, ORIGIN, weights_of
from halftone_jax.methods.ordered import RimmedScreen, Screen
from halftone_jax.models import recipes
from halftone_jax.models.frozen import Frozen
from halftone_jax.models.recipes import BLIND, KERNEL, VARIED_KERNEL, Recipe

Experts = Mapping[str, Frozen]

# How close to a named kernel's the weights must be for its expert: where experts can be told
# weights, and where they cannot.
_SAME_KERNEL, _NEAR_KERNEL = 0.02, 0.07
_SURE_KERNEL, _SURE_FAMILY = 0.5, 0.99
_UNSURE_SHARE = 0.45


class NotRestorable(ValueError):
    """A page or a region that has no dots to undo. Says why."""


@dataclasses.dataclass(frozen=True)
class Knowledge:
    """What is known of some dots.

    Attributes:
        method: A name in the catalog, if any fits.
        kernel: One that the user gave, and that has no name.
        thresholds: A screen's tile as it lies among the dots.
        screens: Any rows of dots or lines.
        is_sure: Whether the method or the kernel is more than a guess.
        may_be_print: Whether they may have gone through paper, so that only a clean screen counts.
    """

    grid: Grid
    method: str | None = None
    family: str | None = None
    orientation: str = "upright"
    kernel: Kernel | None = None
    thresholds: np.ndarray | None = None
    screens: tuple[PrintScreen, ...] = ()
    is_sure: bool = True
    may_be_print: bool = False


def found(dots: np.ndarray, answer: Identification) -> Knowledge:
    """For [height, width] as `identify` saw it. Where several names fit, the likeliest is tried."""
    rivals = [other.method for other in answer.alternatives if answer.reason]
    fitting = (name for name in rivals if name in METHODS and METHODS[name].family == answer.family)
    return Knowledge(
        answer.grid or _grid(dots),
        answer.method or next(fitting, None),
        answer.family,
        next(iter(answer.orientations), "upright"),
        thresholds=answer.thresholds,
        screens=answer.screens,
        is_sure=answer.verdict == "known",
        may_be_print=answer.medium == "print",
    )


def given(dots: np.ndarray, method: str | Spec) -> Knowledge:
    """For upright dots [height, width] whose method the user gave, unless they refute it."""
    grid = _grid(dots)
    if isinstance(method, str) and method == BLIND:
        return Knowledge(grid, BLIND)
    spec = lookup(method)
    if spec == METHODS["threshold"]:
        raise NotRestorable("a plain threshold keeps no grays")
    name = next((name for name, entry in METHODS.items() if entry == spec), None)
    known = Knowledge(grid, name, spec.family)
    answer = identify_dots(to_bytes(dots))
    is_sure = answer.verdict == "known" or answer.confidence > _SURE_FAMILY
    is_refuted = is_sure and len(grid.grays) == 2 and answer.family not in (None, spec.family)
    screen = spec.screen if isinstance(spec, RimmedScreen) else spec
    if isinstance(screen, Screen):  # It is tried anyway, since its expert notices any other dots.
        known = found(dots, answer) if is_refuted and spec.family == "ordered" else known
        return dataclasses.replace(known, thresholds=_placed(screen, dots, grid))
    if is_refuted:
        return found(dots, answer)
    if isinstance(spec, Kernel) and not name:
        return dataclasses.replace(known, kernel=spec)
    return dataclasses.replace(known, method="dbs") if spec.family == "iterative" else known


def plans(dots: np.ndarray, known: Knowledge, experts: Experts) -> Iterator[Plan]:
    """For [height, width]. There may be none for rows of dots, which then want a descreening."""
    grid, grays, name = known.grid, known.grid.grays, known.method or ""
    plan = functools.partial(Plan, grid=grid, span=(grays[0], grays[-1]))
    if known.family == "multitone" and name in experts:
        # A dark or a light picture leaves some of the method's grays unused.
        span = (0, 1) if len(grays) < getattr(METHODS[name], "levels", 2) else (grays[0], grays[-1])
        yield plan(experts[name], span=span, thresholds=known.thresholds)
    elif len(grays) == 2 and name != BLIND:
        for guess in _guesses(grid.sample(dots), known, experts):
            if expert := _expert(guess.recipe, experts):
                yield plan(
                    expert,
                    orientation=guess.orientation,
                    thresholds=guess.thresholds,
                    waves=guess.waves,
                    solid_within=solid_within(guess.recipe.weights, guess.thresholds),
                    variant=_variant(guess.recipe, experts),
                    variant_share=0 if known.is_sure else _UNSURE_SHARE,
                )
    is_multitone_screen = len(grays) > 2 and known.thresholds is not None
    if known.may_be_print or (known.screens and not is_multitone_screen):
        return
    levels = [count for count, expert in recipes.BLIND_LEVELS.items() if expert in experts]
    if not levels:
        raise ValueError(f"the model has no expert for this page, and no {BLIND} one")
    step = _usual_step(dots, grid)
    nearest = min(levels, key=lambda count: abs(np.log((count - 1) * step)))
    yield plan(experts[recipes.BLIND_LEVELS[nearest]])


class _Guess(NamedTuple):
    recipe: Recipe
    orientation: str = "upright"
    thresholds: np.ndarray | None = None
    waves: np.ndarray | None = None


def _guesses(own: np.ndarray, known: Knowledge, experts: Experts) -> Iterator[_Guess]:
    """For two-level dots at their own pixels."""
    if known.thresholds is not None:
        yield _Guess(Recipe(recipes.SCREEN), thresholds=known.thresholds)
    if known.method:
        yield _Guess(Recipe.named(known.method), known.orientation)
    elif known.kernel:
        yield from _by_kernel(known.kernel, "upright", experts)

    # Whatever the family seems to be: gradient noise can pass for a diffusion.
    if min(own.shape) >= MIN_SIDE and (lattice := measure_lattice(own, known.grid)):
        for name in (recipes.SCREEN, recipes.MEASURED_SCREEN)[lattice.is_rough :]:
            yield _Guess(Recipe(name), thresholds=lattice.table, waves=lattice.waves)
    if known.may_be_print:
        return
    # A kernel can be read into any dots, and its expert may not notice.
    if known.family == "error_diffusion" and KERNEL in experts and not known.screens:
        yield from _by_estimate(own, known, experts)
    if known.family != recipes.DOT_DIFFUSION and (known.family == "ordered" or not known.screens):
        yield _Guess(Recipe(recipes.STRANGE))
    if known.family in (recipes.ORDERED, recipes.DOT_DIFFUSION):
        yield _Guess(Recipe(known.family))


def _by_estimate(own: np.ndarray, known: Knowledge, experts: Experts) -> Iterator[_Guess]:
    """The kernel that the dots show: as a plain diffusion, and then as a program may vary it."""
    estimate = estimate_kernel(own) if min(own.shape) >= MIN_SIDE else None
    if estimate and estimate.confidence > _SURE_KERNEL:
        kernel, orientation = estimate.spec, estimate.orientation
        for guess in _by_kernel(kernel, orientation, experts):
            if (guess.recipe.name, orientation) != (known.method, known.orientation):
                yield guess
        yield _Guess(Recipe(VARIED_KERNEL, weights_of(kernel), kernel.serpentine), orientation)
    elif known.method and known.method in KERNELS:
        yield _Guess(Recipe.named(known.method)._replace(name=VARIED_KERNEL), known.orientation)


def _by_kernel(kernel: Kernel, orientation: str, experts: Experts) -> Iterator[_Guess]:
    name, distance = nearest_kernel(kernel)
    if distance < (_SAME_KERNEL if KERNEL in experts else _NEAR_KERNEL):
        yield _Guess(Recipe.named(name), orientation)
    elif all(down < GRID[0] and abs(ahead) <= ORIGIN for down, ahead in kernel.taps):
        yield _Guess(Recipe(KERNEL, weights_of(kernel), kernel.serpentine), orientation)


def _expert(recipe: Recipe, experts: Experts) -> Frozen | None:
    """A file from an earlier release, or from a short run, lacks some."""
    expert = experts.get(recipe.name)
    return recipes.tuned(expert, recipe) if expert and "names" in expert.settings else expert


def _variant(recipe: Recipe, experts: Experts) -> Frozen | None:
    is_plain_kernel = recipe.weights is not None and recipe.name != VARIED_KERNEL
    return _expert(recipe._replace(name=VARIED_KERNEL), experts) if is_plain_kernel else None


def _grid(page: np.ndarray) -> Grid:
    # Repeating a sliver leaves its grays as they are, and makes it large enough to look at.
    padding = [(0, max(MIN_SIDE - length, 0)) for length in page.shape]
    is_sliver = min(page.shape) < MIN_SIDE
    if (grid := find_grid(np.pad(page, padding, "wrap") if is_sliver else page)) is None:
        raise NotRestorable("it has no clean dots: it is blank, or a photo, or has been resampled")
    return Grid(grid.grays) if is_sliver else grid


def _placed(screen: Screen, page: np.ndarray, grid: Grid) -> np.ndarray:
    """The screen's tile as it lies in the page; where the dots do not show that, as it is."""
    if min(grid.sample(page).shape) < MIN_SIDE:
        return screen.tile
    tiles = busy_tiles(grid.sample(page))
    matches = _set_of_one(screen).match(tiles._replace(pixels=grid.indices(tiles.pixels)))
    return matches[0].thresholds if matches else screen.tile


@functools.lru_cache(maxsize=32)
def _set_of_one(screen: Screen) -> ScreenSet:
    return ScreenSet({"": screen.tile}, {"": 1.0})


def _usual_step(page: np.ndarray, grid: Grid) -> float:
    """How far unlike neighbours are apart, as a share of the range.

    The number of grays does not tell: dots may jump over a gray that only a rim or a margin has,
    and an expert for small steps makes noise of those.
    """
    grays = np.array(grid.grays)
    if len(grays) == 2 or min(grid.sample(page).shape) < MIN_SIDE:
        return 1 / (len(grays) - 1)
    steps = abs(np.diff(grays[grid.indices(busy_tiles(grid.sample(page)).pixels)]))
    return float(np.quantile(steps[steps > 0], 0.8) / np.ptp(grays)) if steps.any() else 1.0
