"""The flags that choose photos and classes, and reading those photos with a progress bar."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from experiments.runner import logs
from experiments.runner.flagfiles import UsageError
from experiments.settings import flag
from halftone_jax.data import distortions, near_copies, photos, splits
from halftone_jax.data.photos import PhotoFile
from halftone_jax.methods import catalog

MIN_SCENES = 3


@dataclasses.dataclass(frozen=True)
class PhotoSettings:
    """Which photos a study uses."""

    photos: Path | None = flag(None, "A folder of photos. Without it, crops of 12 embedded ones.")
    photo_patterns: tuple[str, ...] = flag((), "Use only files whose name matches one, like a_*.")
    max_photos: int = flag(0, "Use at most this many, spread over the folder; 0: all.", minimum=0)
    size: int = flag(256, "Photos are resized and cropped to this side.", minimum=16, maximum=4096)
    seed: int = flag(0, "Fixes every random draw.", minimum=0, maximum=2**31 - 1)
    split_seed: int | None = flag(None, "Fixes the split. By default, --seed does.", minimum=0)
    group_near_copies: bool = flag(
        True, "Photos that are nearly the same stay on one side of a split.", formerly=False
    )
    cpu_devices: int = flag(
        0,
        "Split the CPU into this many devices, at most one a core; 0 leaves it as JAX finds it.",
        minimum=0,
        maximum=1024,
        may_change=True,
    )

    @property
    def seed_for_split(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    @functools.cached_property
    def input_files(self) -> list[PhotoFile]:
        """What the flags choose, not yet read."""
        return photos.find_photos(self.photos, patterns=self.photo_patterns, limit=self.max_photos)

    def input_checksums(self) -> dict[str, str]:
        """By name. A run is resumed only on files that have the same ones."""
        checksum = functools.cache(_checksum)
        return {file.name: checksum(file.path) for file in self.input_files}


@dataclasses.dataclass(frozen=True)
class ClassSettings(PhotoSettings):
    """Which halftones a study tells apart."""

    classes: tuple[str, ...] = flag(("zeng",), "Method names, or the groups zeng, guo and all.")
    distortion: str = flag(
        "",
        "Applied to every halftone: noise:1, scale:1-3, rotate:0-10, quarter_turns:0-3, jpeg:75, "
        "crop:64 or threshold. Join steps with +.",
    )

    least_classes: ClassVar[int] = 2

    def __post_init__(self) -> None:
        distortions.parse(self.distortion)
        if len(self.class_names) < self.least_classes:
            raise UsageError("--classes needs at least two different methods")
        for name in self.class_names:
            catalog.lookup(name)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The methods, in the order of their labels."""
        groups = {"zeng": catalog.ZENG_CLASSES, "guo": catalog.GUO_CLASSES, "all": catalog.METHODS}
        return tuple(dict.fromkeys(n for name in self.classes for n in groups.get(name, [name])))

    @property
    def distortion_steps(self) -> tuple[distortions.Distortion, ...]:
        return distortions.parse(self.distortion)


@dataclasses.dataclass(frozen=True)
class SplitSettings(ClassSettings):
    """One split into training, validation and test photos."""

    split: tuple[float, ...] = flag(
        (3.0, 1.0, 1.0), "Shares of the photos for training, validation and test.", minimum=0
    )
    train_on_distortion: bool = flag(True, "If false, only the test halftones are distorted.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.split) != 3 or not all(self.split):
            raise UsageError("--split needs three shares above zero, such as 3,1,1")

    def split_scenes(self, scenes: np.ndarray) -> splits.Split:
        train, validation, test = self.split
        return splits.split_by_scene(
            scenes, seed=self.seed_for_split, shares=(train, validation, test)
        )


def _checksum(path: Path) -> str:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return "unreadable"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


class PhotoReader:
    """Reads the photos that the settings choose, and keeps what a report should say of them."""

    def __init__(
        self, settings: PhotoSettings, *, min_scenes: int = MIN_SCENES, colour: bool = False
    ) -> None:
        self.settings, self._colour = settings, colour
        self.entries = settings.input_files
        self.scenes: list[int] = []
        self.skipped: list[str] = []
        self._min_scenes, self._near_copies = min_scenes, 0
        self._require_enough([entry.scene for entry in self.entries], "found")

    def batches(self, batch_size: int, description: str = "photos") -> Iterator[photos.Photos]:
        """Streams the photos. The last batch may be short. Only then is `scenes` final."""
        self.scenes, self.skipped, thumbnails = [], [], []
        grouping = self.settings.group_near_copies and self.settings.photos
        with logs.progress(self.entries, description, unit="photo") as entries:
            for batch in photos.stream_photos(
                entries,
                size=self.settings.size,
                batch_size=batch_size,
                on_skip=self._skip,
                colour=self._colour,
            ):
                self.scenes.extend(batch.scenes.tolist())
                thumbnails += [near_copies.thumbnails(batch.pixels)] if grouping else []
                yield batch
        if thumbnails:
            merged = near_copies.merge_scenes(np.array(self.scenes), np.concatenate(thumbnails))
            self.scenes, self._near_copies = merged.tolist(), int(np.sum(merged != self.scenes))
        self._require_enough(self.scenes, "could be used")

    def read_all(self) -> photos.Photos:
        """All the photos in memory, at size x size bytes each."""
        return photos.join_photos(self.batches(256))._replace(scenes=np.array(self.scenes))

    def summary(self) -> dict[str, Any]:
        """For results.json, once the photos have been read."""
        return {"count": len(self.scenes), "scenes": len(set(self.scenes)), "skipped": self.skipped}

    def notes(self) -> list[str]:
        """For the report, once the photos have been read."""
        count, size = len(self.scenes), self.settings.size
        if self.settings.photos is None:
            return [
                f"The {count} photos are {size}x{size} crops of only {len(set(self.scenes))} "
                "scenes embedded in scikit-image, at varied exposures, so these figures are rough. "
                "Pass --photos=DIR to use your own."
            ]
        skipped = f" Files skipped, and named in results.json: {len(self.skipped)}."
        return [f"{count} photos at {size}x{size}." + (skipped if self.skipped else "")]

    def _skip(self, reason: str) -> None:
        self.skipped.append(reason)
        logs.info(f"skipped {reason}")

    def _require_enough(self, scenes: list[int], verb: str) -> None:
        if (count := len(set(scenes))) < self._min_scenes:
            patterns = ",".join(self.settings.photo_patterns)
            raise UsageError(
                f"too few photos: {count} {verb} in {self.settings.photos or 'scikit-image'}"
                f"{f' matching {patterns}' if patterns else ''}, and at least {self._min_scenes} "
                "are needed"
                + ". For files that are halftones already, pass --halftones"
                * any(reason.endswith(photos.ALREADY_HALFTONED) for reason in self.skipped)
            )
