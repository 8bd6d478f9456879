"""Chooses the expert for a region of digital dots, from what was found in it or said of it."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.grid import MIN_SIDE, Grid, find_grid
from halftone_jax.forensics.identify.prints import PrintScreen, repeats_exactly
from halftone_jax.forensics.identify.screen_matching import ScreenSet
from halftone_jax.forensics.recipe.kernels import nearest_kernel
from halftone_jax.forensics.recipe.screens import screen_of
from halftone_jax.forensics.restore.experts import Plan
from halftone_jax.methods.catalog import METHODS, Spec, lookup
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.ordered import RimmedScreen, Screen
from halftone_jax.models import restorer
from halftone_jax.models.frozen import Frozen
from halftone_jax.models.restorer import BLIND

Experts = Mapping[str, Frozen]

_LEAST_REPEATS = 100
_SAME_KERNEL = 0.07  # A kernel whose weights are this close to a named one's gets its expert.


class NotRestorable(ValueError):
    """A page or a region that has no dots to undo. Says why."""


@dataclasses.dataclass(frozen=True)
class _Knowledge:
    """What is known of some dots. `method` is a name in the catalog, if any fits."""

    grid: Grid
    method: str | None = None
    orientation: str = "upright"
    thresholds: np.ndarray | None = None


def plan_for_answer(dots: np.ndarray, answer: Identification, experts: Experts) -> Plan | None:
    """For [height, width] as `identify` saw it. A screen without a name is measured.

    Returns:
        None for rows of dots that no tile of thresholds explains, which want a descreening.
    """
    grid, thresholds = answer.grid or _grid(dots), answer.thresholds
    if answer.family in ("ordered", None) and thresholds is None:
        thresholds = _measured(grid.sample(dots), grid, answer.screens)
        if thresholds is None and answer.screens:
            return None
    orientation = next(iter(answer.orientations), "upright")
    return _plan(dots, _Knowledge(grid, answer.method, orientation, thresholds), experts)


def plan_for_method(dots: np.ndarray, method: str | Spec, experts: Experts) -> Plan:
    """For upright dots [height, width] whose method the user gave."""
    return _plan(dots, _given(dots, method), experts)


def _measured(own: np.ndarray, grid: Grid, screens: tuple[PrintScreen, ...]) -> np.ndarray | None:
    """The screen's thresholds, if it repeats often enough for the picture to average out."""
    if screens and grid.scale == 1 and not repeats_exactly(grid.indices(own), screens):
        return None
    try:
        tile = screen_of(own, grid, None).spec.tile
    except ValueError:  # It shows no period.
        return None
    return tile if min(own.size, 512**2) >= _LEAST_REPEATS * tile.size else None


def _given(page: np.ndarray, method: str | Spec) -> _Knowledge:
    grid = _grid(page)
    if isinstance(method, str) and method == BLIND:
        return _Knowledge(grid)
    spec = lookup(method)
    if spec == METHODS["threshold"]:
        raise NotRestorable("a plain threshold keeps no grays")
    if isinstance(spec, Kernel):
        kernel, distance = nearest_kernel(spec)
        return _Knowledge(grid, kernel if distance < _SAME_KERNEL else None)
    name = next((name for name, entry in METHODS.items() if entry == spec), None)
    screen = spec.screen if isinstance(spec, RimmedScreen) else spec
    if isinstance(screen, Screen):
        return _Knowledge(grid, name, thresholds=_placed(screen, page, grid))
    return _Knowledge(grid, name)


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


def _plan(page: np.ndarray, known: _Knowledge, experts: Experts) -> Plan:
    """Picks the most specific expert that there is."""
    grays, name = known.grid.grays, known.method or ""
    plan = functools.partial(Plan, grid=known.grid, span=(grays[0], grays[-1]))
    if name in experts and (spec := METHODS[name]).family == "multitone":
        # A dark or a light picture leaves some of the method's grays unused.
        span = (0, 1) if len(grays) < getattr(spec, "levels", 2) else (grays[0], grays[-1])
        return plan(experts[name], span=span, thresholds=known.thresholds)
    if len(grays) == 2 and known.thresholds is not None and restorer.SCREEN in experts:
        return plan(experts[restorer.SCREEN], thresholds=known.thresholds)
    if len(grays) == 2 and name in experts:
        return plan(experts[name], orientation=known.orientation)
    levels = [count for count, expert in restorer.BLIND_LEVELS.items() if expert in experts]
    if not levels:
        raise ValueError(f"the model has no expert for this page, and no {BLIND} one")
    step = _usual_step(page, known.grid)
    nearest = min(levels, key=lambda count: abs(np.log((count - 1) * step)))
    return plan(experts[restorer.BLIND_LEVELS[nearest]])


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
