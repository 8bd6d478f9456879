"""Trains the descreener's two experts, for gray and for colour, on simulated scans."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from PIL import Image

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fitting import fit, without_overshoot
from halftone_jax.data import scans, splits, stream
from halftone_jax.features.screen_planes import PLANES_PER_CHANNEL
from halftone_jax.forensics.identify.prints import find_screens
from halftone_jax.forensics.restore import descreening
from halftone_jax.forensics.restore.descreening import COLOUR, GRAY, MARGIN, SIDE
from halftone_jax.models import networks, restorer

_ERROR_FLOOR = 3e-4  # Keeps flat crops from taking over the loss.
_HELD = 1000  # Scans in memory.
_WIDE = 288
_COARSE = (descreening.WORKING_PITCH * _WIDE / SIDE,) * 2  # Such a scan shrinks to one tile.
_USUAL, _FINE = (3.0, descreening.MOST_PITCH), (1.5, 3.0)


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    size: int = flag(_WIDE, "Photos are resized and cropped to this side.", minimum=_WIDE)
    gray_steps: int = flag(1000, "Updates for the gray expert.", minimum=1)
    colour_steps: int = flag(1000, "Updates for the colour expert.", minimum=1)
    steps_per_scan: int = flag(14, "A new scan is simulated for this many updates.", minimum=1)
    learning_rate: float = flag(0.01, "At its peak.", minimum=0)
    batch_size: int = flag(6, "Crops in a step.", minimum=1)
    crop: int = flag(48, "Their side, in whole cells.", minimum=2, maximum=SIDE // 2)
    cell: int = flag(3, "The side of the network's cells, in pixels.", minimum=1)
    stem: int = flag(2, "The side of its first filter, in cells.", minimum=1)
    width: int = flag(64, "Channels for each cell.", minimum=1)
    gates: int = flag(40, "Gated filters in a block.", minimum=1)
    depth: int = flag(5, "Blocks.", minimum=1)

    def __post_init__(self) -> None:
        if self.crop % self.cell or SIDE % self.cell:
            raise FlagError(f"--cell must divide --crop and {SIDE}")
        if (self.stem - 1 + self.depth) * self.cell > 2 * MARGIN:
            raise FlagError(f"the network may reach {MARGIN} pixels; lower --depth or --cell")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, colour=True)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(24, 1, 0))
    experts, rows = {}, []
    for name, steps in ((GRAY, settings.gray_steps), (COLOUR, settings.colour_steps)):
        count = math.ceil(steps / settings.steps_per_scan)
        network = new_network(name, settings)
        crops = functools.partial(_crops, name, restorer.halo(network), settings)
        batch_at = crops(photos.pixels[split.train], count, steps, settings.batch_size)
        experts[name] = fit(
            network,
            _loss,
            batch_at,
            settings,
            folder,
            name=name,
            steps=steps,
            learning_rate=settings.learning_rate,
        )
        count = min(count, 64)
        errors = _errors(experts[name], crops(photos.pixels[split.validation], count, 1, count)(0))
        size = sum(array.size for array in experts[name].arrays.values())
        rows.append((name, size, round(float(-10 * np.log10(errors.mean())), 2)))
        if hosts.is_first():
            restorer.save(folder.model, experts)
    return Report(
        results={
            "validation_psnr": {name: psnr for name, _, psnr in rows},
            "photos": reader.summary(),
        },
        tables=[Table("Validation crops", ["Expert", "Weights", "PSNR (dB)"], rows)],
        notes=reader.notes(),
    )


def new_network(expert: str, settings: Settings) -> networks.Restorer:
    """An untrained expert."""
    shape = {name: getattr(settings, name) for name in ("cell", "stem", "width", "gates", "depth")}
    channels, rngs = 1 if expert == GRAY else 3, nnx.Rngs(settings.seed)
    return networks.Restorer(PLANES_PER_CHANNEL * channels, channels, **shape, rngs=rngs)


def kinds_of_scan(expert: str) -> dict[Callable[..., scans.Pair], float]:
    """What an expert learns from, with each kind's share."""
    tile = functools.partial(scans.scanned_print, side=SIDE, pitches=_USUAL)
    wide = functools.partial(scans.scanned_print, side=_WIDE, pitches=_COARSE)
    if expert == COLOUR:
        return {
            functools.partial(tile, inks=4, output="colour"): 48,
            functools.partial(wide, inks=4, output="colour"): 28,
            functools.partial(tile, inks=4, output="colour", pitches=_FINE): 10,
            functools.partial(tile, output="colour", pitches=(2.0, _USUAL[1])): 14,
        }
    return {
        tile: 38,
        wide: 22,
        functools.partial(tile, pitches=_FINE): 9,
        functools.partial(tile, inks=4): 7,
        functools.partial(tile, output="bilevel"): 9,
        functools.partial(wide, output="bilevel"): 6,
        functools.partial(scans.shrunk_halftone, side=SIDE): 9,
    }


def examples(
    kind: Callable[..., scans.Pair], photos: np.ndarray, halo: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A scan's tones and the network's input, with the screens as `find_screens` measures them."""
    pair = kind(random, photos)
    scan, guide = descreening.prepared(pair.scan, find_screens(pair.scan))
    tones = pair.tones.reshape(-1, *pair.tones.shape[-2:])
    tones = descreening.resized(tones, scan.shape[1:], Image.Resampling.LANCZOS)[:, :SIDE, :SIDE]
    side = tones.shape[-1]
    margins = [(0, 0), *[(MARGIN, SIDE + MARGIN - side)] * 2]
    frame, inside = (np.pad(a, margins) for a in (scan[:, :side, :side], np.ones_like(tones, bool)))
    planes = np.asarray(descreening.network_input(frame, inside[0], guide, halo))
    yield tones, planes[:, : side + 2 * halo, : side + 2 * halo]


def _crops(
    expert: str,
    halo: int,
    settings: Settings,
    photos: np.ndarray,
    count: int,
    steps: int,
    size: int,
) -> Callable[[int], Any]:
    kinds = kinds_of_scan(expert)
    sources = {functools.partial(examples, kind, photos, halo): kinds[kind] for kind in kinds}
    view = functools.partial(stream.random_crop, side=settings.crop)
    return stream.batches(
        sources, calls=count, held=_HELD, steps=steps, size=size, seed=settings.seed, view=view
    )


def _loss(network: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
    return jnp.log(_errors(network, batch) + _ERROR_FLOOR).mean()


@jax.jit
def _errors(network: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
    """Each crop's mean squared error."""
    tones, planes = batch
    restored = descreening.estimate(network, planes)
    restored = without_overshoot(restored, tones, white=1)
    return ((restored - tones.astype("float32") / 255) ** 2).mean((1, 2, 3))
