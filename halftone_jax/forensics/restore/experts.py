"""Runs an expert over a page of digital dots, checks it, and keeps what is no halftone as it is."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage, special

from halftone_jax.core.pixels import to_bytes, white_of
from halftone_jax.features.orientations import to_upright
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.restore import solids
from halftone_jax.forensics.restore.lattices import Lattice
from halftone_jax.forensics.restore.tiling import Tile, blend, map_tiles
from halftone_jax.methods.tones import Tones
from halftone_jax.models import restorer
from halftone_jax.models.frozen import Frozen

_STRAY = 0.25  # A pixel this many steps from every gray is no dot. JPEG makes a few such.
_PATCH, _MOST_STRAYS = 8, 0.4
_BYTES = np.linspace(0, 1, 256)
_SOLID = 8  # A pixel this far from any dot is paper or solid ink.
_BLOCK = 16  # The side of the squares that are checked.
_MOST_DOUBT = -1.5  # In log odds.
_MIXED_SHARES = 0.25, 0.9  # A variant with less is not run, and one with more is a misfit.
_MOST_TONE_GAP = 0.15  # Atkinson's kernel shifts tones by up to 1/8.
_SUSPECT_TONE_GAP = 0.025
_BLUR = 1.3
_SMALL_NETWORK, _LARGE_PAGE = 20_000, 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """How to restore a page.

    Attributes:
        expert: The network.
        grid: Where the dots are.
        span: The grays that stand for the expert's black and white.
        orientation: To be undone for the expert.
        thresholds: A screen's tile, as it lies among the dots.
        waves: Those of a `Lattice`, if the thresholds are its table and no tile.
        solid_within: How far from black and from white the method still makes no dots.
        variant: The expert for the same kernel with a moving threshold.
        variant_share: The least share of the result that it gets.
    """

    expert: Frozen
    grid: Grid
    span: tuple[float, float]
    orientation: str = "upright"
    thresholds: np.ndarray | None = None
    waves: np.ndarray | None = None
    solid_within: tuple[float, float] = (0, 0)
    variant: Frozen | None = None
    variant_share: float = 0


class Attempt(NamedTuple):
    """A gray page, and what the dots say of it.

    Attributes:
        doubt: The expert's own mean log odds that its recipe did not make these dots.
        tone_gap: The root mean square of the gaps between the tones of the two, in squares.
    """

    gray: np.ndarray
    doubt: float
    tone_gap: float

    @property
    def fits(self) -> bool:
        return self.doubt < _MOST_DOUBT and self.tone_gap < _MOST_TONE_GAP


def first_fit(plans: Iterable[Plan], run: Callable[[Plan], Attempt]) -> tuple[Plan, Attempt] | None:
    """The first plan whose result fits the dots, with that result.

    Wrongly measured thresholds can pass the expert, but shift the tones. A coarse screen seems to
    do so too, and only a plan without thresholds tells the two apart.
    """
    suspect = None
    for plan in plans:
        if (suspect and plan.waves is not None) or not (attempt := run(plan)).fits:
            continue
        if suspect:
            return (plan, attempt) if 3 * attempt.tone_gap < suspect[1].tone_gap else suspect
        if plan.waves is None or attempt.tone_gap < _SUSPECT_TONE_GAP:
            return plan, attempt
        suspect = plan, attempt
    return suspect


def run_plan(
    page: np.ndarray, plan: Plan, dtype: np.dtype, *, mask: np.ndarray, linear: bool
) -> Attempt:
    """Beyond the gray page and the halftone, memory holds only a tile for each thread.

    The expert sees only the dots in the `mask`, which has the page's shape.
    """
    run = functools.partial(_run, page, dtype=dtype, mask=mask, linear=linear)
    attempt = run(plan)
    # Edge enhancement gives the very dots of a sharper picture, so the doubt is seldom decisive.
    # A mix then loses less than a wrong choice would.
    share = max(float(special.expit(attempt.doubt - _MOST_DOUBT)), plan.variant_share)
    if plan.variant is None or not _MIXED_SHARES[0] < share < _MIXED_SHARES[1]:
        return attempt
    other = run(dataclasses.replace(plan, expert=plan.variant))

    def mix(tile: Tile) -> np.ndarray:
        return blend(tile.inner, other.gray[tile.window], share)

    return other._replace(gray=map_tiles(mix, attempt.gray, attempt.gray, halo=0))


def _run(page: np.ndarray, plan: Plan, dtype: np.dtype, mask: np.ndarray, linear: bool) -> Attempt:
    dots, is_whole = plan.grid.sample(page), mask.all()
    mask = dots if is_whole else plan.grid.sample(mask)
    gray = np.empty(dots.shape, dtype)
    source, inside, target = (to_upright(a, plan.orientation) for a in (dots, mask, gray))
    tables, checks = _Tables.of(plan, linear), [np.empty((2, 0))]

    def restore_tile(tile: Tile) -> np.ndarray:
        pixels, check = _restore_tile(
            tables, dtype, tile, None if is_whole else inside[tile.window]
        )
        checks.extend(check)
        return pixels

    # A small network is soon done with a tile, so on a large page Python's share would count.
    is_small = sum(array.size for array in plan.expert.arrays.values()) < _SMALL_NETWORK
    side = 256 if is_small and min(dots.shape) >= _LARGE_PAGE else 128
    map_tiles(restore_tile, source, target, halo=restorer.halo(plan.expert), least_side=side)
    ends = zip((0, len(plan.grid.grays) - 1), plan.solid_within, strict=True)
    if stepped := [end for end, within in ends if within > solids.FAINT_STEP]:
        gray = solids.eased(gray, dots, plan.grid, stepped)
    doubts, gaps = np.concatenate(checks, 1)
    figures = (doubts.mean(), np.sqrt(np.mean(gaps**2))) if len(doubts) else (-np.inf, 0)
    return Attempt(plan.grid.enlarge(gray, page.shape), *map(float, figures))


def blurred(page: np.ndarray, grid: Grid, dtype: np.dtype, *, linear: bool) -> np.ndarray:
    """The last resort: a Gaussian blur, as wide as suits dispersed dots."""
    dots, light = to_bytes(grid.sample(page)), Tones.of(256, linear).fixed

    def blur(tile: Tile) -> np.ndarray:
        mixed = ndimage.gaussian_filter(light.astype(np.float32).take(tile.outer), _BLUR)
        return as_dtype(np.interp(tile.without_halo(mixed), light, _BYTES), dtype)

    gray = map_tiles(blur, dots, np.empty(dots.shape, dtype), halo=_SOLID)
    return grid.enlarge(gray, page.shape)


class _Tables(NamedTuple):
    """A plan, worked out once for all tiles. The first three have an entry for each byte.

    Attributes:
        codes: The expert's input.
        is_stray: Whether it is too far from the halftone's grays to be a dot.
        shares: How far it lies from the expert's black to its white, in the light that dots mix in.
        screen: From a corner and a shape to the encoded thresholds there.
    """

    codes: np.ndarray
    is_stray: np.ndarray
    shares: np.ndarray
    screen: Callable[[tuple[int, int], tuple[int, ...]], np.ndarray] | None
    expert: Frozen
    span: tuple[float, float]
    linear: bool

    @classmethod
    def of(cls, plan: Plan, linear: bool) -> _Tables:
        light = Tones.of(256, linear).fixed
        low, high = np.interp(plan.span, _BYTES, light)
        shares = (light - low) / (high - low)
        nearest = np.array(plan.grid.grays)[plan.grid.indices(_BYTES)]
        return cls(
            codes=restorer.encode(np.interp(nearest, _BYTES, shares)),
            is_stray=abs(_BYTES - nearest) > _STRAY * np.diff(plan.grid.grays).max(),
            shares=shares,
            screen=_screen(plan),
            expert=jax.device_put(plan.expert),
            span=plan.span,
            linear=linear,
        )

    def gray(self, shares: np.ndarray) -> np.ndarray:
        """From the expert's output to the page's scale."""
        if self.linear:
            return np.interp(shares, self.shares, _BYTES)
        low, high = self.span
        return shares if (low, high) == (0, 1) else low + (high - low) * shares


def _screen(plan: Plan) -> Callable[..., np.ndarray] | None:
    if plan.thresholds is None:
        return None
    codes = restorer.encode(plan.thresholds)
    return (
        functools.partial(restorer.tiled, codes)
        if plan.waves is None
        else Lattice(codes, plan.waves).laid
    )


def _restore_tile(
    tables: _Tables, dtype: np.dtype, tile: Tile, inside: np.ndarray | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Its pixels, and any doubts and tone gaps [2, n] of its squares that hold dots."""
    pixels, (height, width) = to_bytes(tile.outer), tile.inner.shape
    if (least := pixels.min()) == (most := pixels.max()):
        return tile.inner, []
    codes, thresholds = tables.codes.take(pixels), None
    if tables.screen is not None:
        thresholds = tile.padded(tables.screen(tile.corner, codes.shape))
    shown = tile.padded(codes if inside is None else codes * inside)
    if inside is not None and thresholds is not None:
        thresholds = thresholds * tile.padded(inside)
    shares, *checks = map(np.asarray, _infer(tables.expert, shown, thresholds))

    # Paper and solid ink stay exactly as they are, like the whole tiles above.
    edges = np.zeros(codes.shape, bool)
    edges[1:] = codes[1:] != codes[:-1]
    edges[:, 1:] |= codes[:, 1:] != codes[:, :-1]
    beyond = max(tile.halo - _SOLID, 0)
    has_dots = _any_within(tile.padded(edges)[beyond:, beyond:], tile.halo - beyond)
    has_dots = has_dots[:height, :width]
    # In a clean two-level file, all pixels are the darkest or the lightest, and neither is a stray.
    is_clean = np.count_nonzero(pixels == least) + np.count_nonzero(pixels == most) == pixels.size
    if not is_clean or tables.is_stray[[least, most]].any():
        has_dots &= ~_crowded(tables.is_stray.take(to_bytes(tile.inner)))
    gray = as_dtype(tables.gray(shares[:height, :width]), dtype)
    rows, cols = height // _BLOCK, width // _BLOCK
    middles = np.s_[_BLOCK // 2 :: _BLOCK, _BLOCK // 2 :: _BLOCK]
    counts = has_dots[middles][:rows, :cols]
    if inside is not None:
        squares = tile.without_halo(inside)[: rows * _BLOCK, : cols * _BLOCK]
        counts = counts & squares.reshape(rows, _BLOCK, cols, _BLOCK).all((1, 3))
    return (
        gray if has_dots.all() else np.where(has_dots, gray, tile.inner),
        [check[:, :rows, :cols][:, counts] for check in checks],
    )


@jax.jit
def _infer(expert: Frozen, dots: jax.Array, thresholds: jax.Array | None) -> tuple[jax.Array, ...]:
    batch = jax.tree.map(lambda tile: tile[None, None], (dots, thresholds))
    outputs = jax.lax.optimization_barrier(restorer.apply(expert, *batch))
    shares = jnp.clip(outputs[0, 0], 0, 1)
    if outputs.shape[1] == 1:  # An expert of an earlier release is taken at its word.
        return (shares,)
    halo, blocks = restorer.halo(expert), len(shares) // _BLOCK
    gaps = shares - restorer.decode(dots[halo:-halo, halo:-halo])
    rows = jnp.stack([restorer.doubt_in(outputs)[0], gaps]).reshape(2, blocks, _BLOCK, -1).mean(2)
    return shares, rows.reshape(2, blocks, blocks, _BLOCK).mean(3)


def _any_within(edges: np.ndarray, halo: int) -> np.ndarray:
    """For each pixel inside the halo, whether an edge lies that near, by doubling a window."""
    near, window = edges[1:, 1:], 1
    while step := min(window, 2 * halo - window):
        near = near[step:] | near[:-step]
        near, window = near[:, step:] | near[:, :-step], window + step
    return near


def as_dtype(gray: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if (white := white_of(dtype)) == 1:
        return gray
    return np.rint(np.multiply(gray.clip(0, 1), white, dtype=np.result_type(dtype, np.float32)))


def _crowded(strays: np.ndarray) -> np.ndarray:
    """The patches that are no halftone, such as a photo or a coloured margin beside one."""
    if not strays.any():
        return strays
    starts = [np.arange(0, length, _PATCH) for length in strays.shape]
    counts, areas = (
        np.add.reduceat(np.add.reduceat(mask, starts[0], 0, int), starts[1], 1)
        for mask in (strays, np.ones_like(strays))
    )
    crowded = (counts > _MOST_STRAYS * areas).repeat(_PATCH, 0).repeat(_PATCH, 1)
    return crowded[: strays.shape[0], : strays.shape[1]]
