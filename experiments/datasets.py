"""The flags that choose photos, halftones and classes, and reading those with a progress bar."""

import collections
import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.settings import flag
from halftone_jax.core import user_code
from halftone_jax.data import distortions, halftones, labels, near_copies, photos, splits
from halftone_jax.methods import catalog

MIN_SCENES = 3
CLASSES_HELP = "Methods; the groups zeng, guo and all; or your own: SPEC.json, FILE.py:FUNCTION."
_LEAST_SIDE = 32

Batch = photos.Photos | halftones.ReadyMade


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
    def input_files(self) -> Sequence[Any]:
        """What the flags choose, not yet read. Each has a name, a path and a scene."""
        return photos.find_photos(self.photos, patterns=self.photo_patterns, limit=self.max_photos)

    def input_checksums(self) -> dict[str, str]:
        """By name. A run is resumed only on files that have the same ones."""
        cached = functools.cache(checksum)
        return {file.name: cached(file.path) for file in self.input_files}


@dataclasses.dataclass(frozen=True)
class ClassSettings(PhotoSettings):
    """Which halftones a study tells apart."""

    classes: tuple[str, ...] = flag(("zeng",), CLASSES_HELP)
    halftones: Path | None = flag(
        None,
        "Ready-made halftones, in place of --photos and --classes: a folder for each class, or a "
        "CSV with the columns file, label and optionally group and split.",
    )
    distortion: str = flag(
        "",
        "Applied to every halftone: noise:1, scale:1-3, rotate:0-10, quarter_turns:0-3, jpeg:75, "
        "crop:64 or threshold. Join steps with +.",
    )

    least_classes: ClassVar[int] = 2

    def __post_init__(self) -> None:
        distortions.parse(self.distortion)
        if self.halftones and self.photos:
            raise FlagError("pass --photos or --halftones, not both")
        if not self.halftones and len(self.class_methods) < self.least_classes:
            raise FlagError("--classes needs at least two different methods")

    @functools.cached_property
    def class_methods(self) -> dict[str, catalog.Spec | user_code.PerImage]:
        """What --classes names, by the name of each class."""
        groups = {"zeng": catalog.ZENG_CLASSES, "guo": catalog.GUO_CLASSES, "all": catalog.METHODS}
        methods: dict[str, Any] = {}
        for text in (member for name in self.classes for member in groups.get(name, [name])):
            method: Any
            if user_code.is_name(text):
                name = text.rpartition(":")[2]
                method = user_code.PerImage(text, user_code.load(text))
            else:
                method = catalog.lookup(text)
                name = Path(text).stem if _is_spec_file(text) else catalog_spelling(text)
            if methods.setdefault(name, method) != method:
                raise FlagError(f"two different methods in --classes are both called {name}")
        return methods

    def family_of(self, name: str) -> str:
        """Of a class that --classes names."""
        return getattr(self.class_methods[name], "family", "function")

    @functools.cached_property
    def class_names(self) -> tuple[str, ...]:
        """In the order of their labels."""
        if self.halftones:
            return tuple(sorted({file.label for file in self.input_files}))
        return tuple(self.class_methods)

    @property
    def distortion_steps(self) -> tuple[distortions.Distortion, ...]:
        return distortions.parse(self.distortion)

    @property
    def least_side(self) -> int:
        """A ready-made halftone that is smaller is skipped."""
        return min(self.size, _LEAST_SIDE)

    @functools.cached_property
    def input_files(self) -> Sequence[Any]:
        if not self.halftones:
            return super().input_files
        files = labels.find_labelled(self.halftones)
        if self.photo_patterns:
            files = [file for file in files if photos.matches(file.name, self.photo_patterns)]
        scenes = set(photos.spread(sorted({file.scene for file in files}), self.max_photos))
        files = [file for file in files if file.scene in scenes]
        if (count := len({file.label for file in files})) < self.least_classes:
            raise FlagError(f"too few classes: {count} found in {self.halftones}")
        return files

    def input_checksums(self) -> dict[str, str]:
        tables = [self.halftones] if self.halftones and self.halftones.is_file() else []
        specs = [Path(text).expanduser() for text in self.classes if _is_spec_file(text)]
        named = *self.classes, getattr(self, "feature", ""), getattr(self, "network", "")
        modules = [user_code.module_of(text) for text in named if user_code.is_name(text)]
        code = [Path(getattr(module, "__file__", None) or module.__name__) for module in modules]
        others = {path.name: checksum(path) for path in tables + specs + code}
        return super().input_checksums() | others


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
            raise FlagError("--split needs three shares above zero, such as 3,1,1")

    def split_scenes(self, scenes: np.ndarray) -> splits.Split:
        """Splits photos, or samples, by their scenes. With --halftones, each class is split."""
        train, validation, test = self.split
        seed, shares = self.seed_for_split, (train, validation, test)
        if self.halftones:
            return splits.split_labelled(scenes, self.input_files, seed=seed, shares=shares)
        return splits.split_by_scene(scenes, seed=seed, shares=shares)


def checksum(path: Path) -> str:
    """Of a file's bytes."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return "unreadable"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def catalog_spelling(name: str) -> str:
    """floyd_steinberg for "Floyd-Steinberg"."""
    return labels.fold(name.replace("-", " ")).replace(" ", "_")


def _is_spec_file(text: str) -> bool:
    return text.lower().endswith(".json")


class PhotoReader:
    """Reads the photos or halftones that the settings choose, and keeps what a report says of them.

    Attributes:
        files: All that were chosen.
        scene_of: By name, the scene of each file that could be used, once all have been read.
        skipped: A line for each of the others.
        takes: What a classifier that is trained on them should be shown. See `paper_models`.
    """

    def __init__(
        self, settings: PhotoSettings, *, min_scenes: int = MIN_SCENES, colour: bool = False
    ) -> None:
        self.settings, self.files = settings, settings.input_files
        self.ready_made: Path | None = getattr(settings, "halftones", None)
        self.scene_of: dict[str, int] = {}
        self.skipped: list[str] = []
        self.takes = "two_levels" if self.ready_made else "dots"
        self._min_scenes, self._colour, self._near_copies = min_scenes, colour, 0
        self._require_enough((file.scene for file in self.files), "found")

    def batches(self, batch_size: int, description: str = "photos") -> Iterator[Any]:
        """Streams all the files, as `Photos` or, with --halftones, as `ReadyMade`."""
        listed, thumbnails = {file.name: file.scene for file in self.files}, []
        self.scene_of, self.skipped = {}, []
        with logs.progress(self.files, description, unit="file") as files:
            for batch in self.stream(files, batch_size):
                self.scene_of |= {name: listed[name] for name in batch.names}
                if self.ready_made and batch.pixels.dtype != bool:
                    self.takes = "grays"
                if self.settings.photos and self.settings.group_near_copies:
                    thumbnails.append(near_copies.thumbnails(batch.pixels))
                yield batch
        if thumbnails:
            apart = self.scenes(self.scene_of)
            merged = near_copies.merge_scenes(apart, np.concatenate(thumbnails))
            self.scene_of = dict(zip(self.scene_of, merged.tolist(), strict=True))
            self._near_copies = int(np.sum(merged != apart))
        self._require_enough(self.scene_of.values(), "could be used")
        if self.ready_made:
            used = {file.label for file in self.files if file.name in self.scene_of}
            if empty := {file.label for file in self.files} - used:
                raise FlagError(f"the class {min(empty)} is empty: none of its files can be used")

    def stream(self, files: Iterable[Any], batch_size: int) -> Iterator[Batch]:
        """Reads some of the files, in batches that may be short."""
        options: dict[str, Any] = {"size": self.settings.size, "batch_size": batch_size}
        if isinstance(self.settings, ClassSettings) and self.ready_made:
            least = self.settings.least_side
            return halftones.stream_ready_made(
                files, least_side=least, on_skip=self._skip, **options
            )
        return photos.stream_photos(files, colour=self._colour, on_skip=self._skip, **options)

    def read_all(self) -> photos.Photos:
        """All the photos in memory, at size x size bytes each."""
        if self.ready_made:
            raise FlagError("this study makes its own halftones; pass --photos, not --halftones")
        joined = photos.join_photos(self.batches(256))
        return joined._replace(scenes=self.scenes(joined.names))

    def usable_files(self) -> list[Any]:
        """Reads every file and keeps no pixels, for a study that must split before it streams."""
        collections.deque(self.batches(256, "checking files"), maxlen=0)
        return [file for file in self.files if file.name in self.scene_of]

    def scenes(self, names: Iterable[str]) -> np.ndarray:
        """Of the named files, once all have been read."""
        return np.array([self.scene_of[name] for name in names], int)

    def summary(self) -> dict[str, Any]:
        """For results.json, once the files have been read."""
        scenes = len(set(self.scene_of.values()))
        return {"count": len(self.scene_of), "scenes": scenes, "skipped": self.skipped}

    def notes(self) -> list[str]:
        """For the report, once the files have been read."""
        count, scenes, _ = self.summary().values()
        side = f"{self.settings.size}x{self.settings.size}"
        if self.ready_made:
            note = f"{count} ready-made halftones of {scenes} scenes, cropped to at most {side}."
            if shared := scenes - len({f.group for f in self.files if f.name in self.scene_of}):
                note += (
                    f" File names that recur in another part of the given split: {shared}. If they "
                    "show the same scenes, the test flatters."
                )
        elif self.settings.photos:
            note = f"{count} photos at {side}."
        else:
            return [
                f"The {count} photos are {side} crops of only {scenes} scenes embedded in "
                "scikit-image, at varied exposures, so these figures are rough. "
                "Pass --photos=DIR to use your own."
            ]
        if self._near_copies:
            note += f" Near copies, which are kept with their originals: {self._near_copies}."
        if self.skipped:
            note += f" Files skipped, and named in results.json: {len(self.skipped)}."
        return [note]

    def _skip(self, reason: str) -> None:
        self.skipped.append(reason)
        logs.info(f"skipped {reason}")

    def _require_enough(self, scenes: Iterable[int], verb: str) -> None:
        if (count := len(set(scenes))) >= self._min_scenes:
            return
        patterns, hint = ",".join(self.settings.photo_patterns), ""
        if self.ready_made:
            hint = ". Files of one name count as one photo, unless a CSV gives their group"
        elif any(reason.endswith(photos.ALREADY_HALFTONED) for reason in self.skipped):
            hint = ". For files that are halftones already, pass --halftones"
        elif self._near_copies:
            hint = ". Near copies count as one, unless you pass --nogroup_near_copies"
        raise FlagError(
            f"too few photos: {count} {verb} in "
            f"{self.ready_made or self.settings.photos or 'scikit-image'}"
            f"{f' matching {patterns}' if patterns else ''}, and at least {self._min_scenes} "
            f"are needed{hint}"
        )
