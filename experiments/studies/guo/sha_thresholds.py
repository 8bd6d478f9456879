"""Counts the 32x32 patches whose correlation with the standard patch passes Guo and
Sankarasrinivasan's thresholds, under each reading of that correlation."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments import samples
from experiments.datasets import CLASSES_HELP, ClassSettings, PhotoReader
from experiments.reports import Report, Table
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.guo.patch_sets import CLUSTERED
from halftone_jax import halftone, sha
from halftone_jax.core import jax_pixels
from halftone_jax.features import patches

_FLATS = [*itertools.product(["dbs"], (16, 32, 64, 128)), ("floyd_steinberg", 16), ("jarvis", 16)]
_RINGS: dict[str, dict[str, Any]] = {
    "By distance, radii 1 to 8 (the default)": {},
    "By distance, 1 to 4": {"radii": (1, 4)},
    "Eq. 1, 1 to 8": {"by_distance": False},
    "Eq. 1, 1 to 4": {"radii": (1, 4), "by_distance": False},
}
_THRESHOLDS = patches.THRESHOLD, patches.CLUSTERED_THRESHOLD
_TONES = 5


@dataclasses.dataclass(frozen=True)
class Settings(ClassSettings):
    classes: tuple[str, ...] = flag(("guo",), CLASSES_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size < patches.PAPER_SIZE:
            raise FlagError(f"--size must be at least {patches.PAPER_SIZE}")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1)
    view = samples.View(_scores_and_tones, settings.distortion_steps)
    data = samples.extract(reader, settings, [view])
    scores, tones = data.features[view][..., :-1], data.features[view][..., -1]

    groups = {"the standard": np.asarray(_scores_and_tones(_flat("dbs", 128)[None]))[..., :-1]}
    groups |= {name: scores[data.labels == n] for n, name in enumerate(settings.class_names)}
    passing = {
        name: [(part > t).mean((0, 1)) for t in _THRESHOLDS] for name, part in groups.items()
    }
    is_clustered = np.isin(settings.class_names, CLUSTERED)[data.labels]
    passes = scores > np.array(_THRESHOLDS)[is_clustered.astype(int), None, None]
    bands = np.minimum(np.minimum(tones, 1 - tones) * 2 * _TONES, _TONES - 1).astype(int)
    by_tone = {
        f"{50 * band // _TONES}-{50 * (band + 1) // _TONES}%": passes[bands == band].mean(0)
        for band in np.unique(bands)
    }
    directions = {f"{method} of {gray}": _directions(method, gray) for method, gray in _FLATS}
    return Report(
        {
            "readings": patches.CORRELATIONS,
            "thresholds": _THRESHOLDS,
            "passing": passing,
            "by_tone": by_tone,
            "directions": directions,
            "photos": reader.summary(),
        },
        _tables(passing, by_tone, directions),
        [
            *reader.notes(),
            f"The paper's thresholds are {patches.THRESHOLD:g} for dispersed dots and "
            f"{patches.CLUSTERED_THRESHOLD:g} for clustered ones. Every patch of the grid counts, "
            "and one of a flat tone never passes.",
            "Of the flat grays, DBS makes isotropic dots, and error diffusion makes directed ones.",
        ],
    )


def _flat(method: str, gray: int) -> np.ndarray:
    return np.asarray(halftone(np.full((256, 256), gray, np.uint8), method))


def _directions(method: str, gray: int) -> list[np.ndarray]:
    tiles = patches.tiles(_flat(method, gray), patches.PAPER_SIZE)
    return [np.asarray(sha(tiles, average=True, **ring).ddf) for ring in _RINGS.values()]


def _tables(
    passing: Mapping[str, Any], by_tone: Mapping[str, Any], directions: Mapping[str, Any]
) -> list[Table]:
    def both(high: float, low: float) -> str:
        return f"{100 * high:.1f} / {100 * low:.1f}"

    return [
        Table(
            "Patches above {:g} / above {:g}, %".format(*_THRESHOLDS),
            ["Class", *patches.CORRELATIONS],
            [
                [name + " (clustered)" * (name in CLUSTERED), *map(both, *shares, strict=True)]
                for name, shares in passing.items()
            ],
        ),
        Table(
            "Patches above their class's threshold, %",
            ["Minority pixels", *patches.CORRELATIONS],
            [[band, *(f"{100 * share:.1f}" for share in row)] for band, row in by_tone.items()],
        ),
        Table(
            "The directional distribution: least and greatest sector",
            ["Flat gray", *_RINGS],
            [
                [name, *(f"{ddf.min():.2f}-{ddf.max():.2f}" for ddf in row)]
                for name, row in directions.items()
            ],
        ),
    ]


@jax.jit
def _scores_and_tones(halftones: jax.Array) -> jax.Array:
    """[halftone, patch, column]: the score by each reading, and last the mean gray."""

    def of_image(tiles: jax.Array) -> jax.Array:
        scores = [
            patches.score_patches(jax.random.key(0), tiles, rule="sha", correlation=reading)
            for reading in patches.CORRELATIONS
        ]
        return jnp.stack([*scores, jax_pixels.to_unit(tiles).mean((1, 2)).clip(0, 1)], axis=-1)

    return jax.lax.map(of_image, patches.tiles(halftones, patches.PAPER_SIZE))
