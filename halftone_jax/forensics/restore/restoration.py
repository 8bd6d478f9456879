"""`restore`: identifies a halftone, and has the expert for its method turn it back into gray."""

import dataclasses
import functools
import warnings
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from halftone_jax.core.jax_pixels import as_image
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify.grid import MIN_SIDE, Grid, find_grid
from halftone_jax.forensics.identify.screen_matching import ScreenSet
from halftone_jax.forensics.identify.verdicts import identify
from halftone_jax.forensics.recipe.kernels import nearest_kernel
from halftone_jax.forensics.restore.experts import Plan, run_plan
from halftone_jax.forensics.weights import path_of
from halftone_jax.methods.catalog import METHODS, Spec, lookup
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.ordered import RimmedScreen, Screen
from halftone_jax.models import restorer
from halftone_jax.models.frozen import Frozen
from halftone_jax.models.restorer import BLIND

Experts = Mapping[str, Frozen]

_SAME_KERNEL = 0.07  # A kernel whose weights are this close to a named one's gets its expert.


class NotRestorable(ValueError):
    """A page that has no dots to undo. Says why."""


@dataclasses.dataclass(frozen=True)
class _Knowledge:
    """What is known of a page. `method` is a name in the catalog, if any fits."""

    grid: Grid
    method: str | None = None
    orientation: str = "upright"
    thresholds: np.ndarray | None = None


def restore(
    halftone: ArrayLike,
    method: str | Spec | None = None,
    *,
    linear: bool = False,
    fast: bool = False,
    experts: Experts | None = None,
) -> jax.Array:
    """Estimates the gray image behind a halftone. It needs concrete values, so not under `jit`.

    An image that is no halftone comes back unchanged, with a warning.

    Args:
        halftone: [..., height, width], in any image dtype. It may be enlarged by a whole number,
            saved as JPEG, or printed in any two grays.
        method: By default each image is identified, with its orientation. A name or a spec skips
            that, and takes the halftone as upright; a screen is still looked for at every phase.
            "blind" uses no knowledge of the method.
        linear: Whether the dots were mixed in linear light. The result is then encoded as sRGB.
        fast: Takes the smaller of the two shipped sets of experts.
        experts: From `models.restorer.load`, in place of the shipped ones.

    Returns:
        The gray image, with the halftone's shape, dtype and range. Bool becomes float32.
    """
    pages, spec = np.asarray(as_image(halftone)), check_method(method)
    chosen = shipped(fast) if experts is None else experts

    def one(page: np.ndarray) -> np.ndarray:
        try:
            return restore_page(page, spec, linear=linear, experts=chosen)
        except NotRestorable as reason:
            warnings.warn(f"left alone: {reason}", stacklevel=3)
            return page

    if pages.ndim == 2:
        return jnp.asarray(one(pages), _gray_dtype(pages))
    gray = np.empty(pages.shape, _gray_dtype(pages))
    for index in np.ndindex(pages.shape[:-2]):
        gray[index] = one(pages[index])
    return jnp.asarray(gray)


def check_method(method: str | Spec | None) -> str | Spec | None:
    """Returns `restore`'s method, or refuses a wrong one."""
    return (
        method
        if method is None or (isinstance(method, str) and method == BLIND)
        else lookup(method)
    )


def restore_page(
    page: np.ndarray,
    method: str | Spec | None = None,
    *,
    linear: bool = False,
    experts: Experts,
) -> np.ndarray:
    """`restore` for one checked page [height, width], on the host.

    Raises:
        NotRestorable: If it is no halftone.
    """
    known = _identified(page) if method is None else _told(page, method)
    plan = _plan(page, known, experts)
    return run_plan(page, plan, _gray_dtype(page), linear=linear)


@functools.cache
def shipped(fast: bool = False) -> Experts:
    """The experts that come with the package."""
    return restorer.load(path_of("restorer_fast" if fast else "restorer"))


def _gray_dtype(page: np.ndarray) -> np.dtype:
    return np.dtype(np.float32) if page.dtype == bool else jax.dtypes.canonicalize_dtype(page.dtype)


def _identified(page: np.ndarray) -> _Knowledge:
    answer = identify(page)
    if answer.verdict == "not_halftone":
        raise NotRestorable("it is not a halftone")
    orientation = next(iter(answer.orientations), "upright")
    return _Knowledge(answer.grid or _grid(page), answer.method, orientation, answer.thresholds)


def _told(page: np.ndarray, method: str | Spec) -> _Knowledge:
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
    matches = _alone(screen).match(tiles._replace(pixels=grid.indices(tiles.pixels)))
    return matches[0].thresholds if matches else screen.tile


@functools.lru_cache(maxsize=32)
def _alone(screen: Screen) -> ScreenSet:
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
