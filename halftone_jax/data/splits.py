"""Training, validation and test sets that never share a scene."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from halftone_jax.data.labels import PARTS, LabelledFile

Indices = Int[np.ndarray, " n"]


class Split(NamedTuple):
    """Indices of the items in each part, in shuffled order of their scenes."""

    train: Indices
    validation: Indices
    test: Indices


def shuffle_by_scene(scenes: Indices, *, seed: int) -> Indices:
    """An order of the items in which the scenes are shuffled and each one's items adjacent."""
    distinct, scene_of = np.unique(scenes, return_inverse=True)
    places = np.random.default_rng(seed).permutation(len(distinct))
    return np.argsort(places[scene_of], kind="stable")


def split_by_scene(
    scenes: Indices, *, seed: int, shares: tuple[float, float, float] = (3, 1, 1)
) -> Split:
    """Deals whole scenes into three parts.

    Args:
        scenes: For each item (a photo, a halftone or a patch), the photograph it comes from.
        seed: With the set of scenes, it fixes the split, however many items each scene has.
        shares: Relative numbers of scenes. A share above zero gets at least one.

    Raises:
        ValueError: If there are fewer scenes than parts.
    """
    if len(shares) != 3 or min(shares) < 0 or shares[0] == 0:
        raise ValueError(f"a split needs three shares such as 3,1,1, got {shares}")
    count, needed = len(np.unique(scenes)), np.count_nonzero(shares)
    if count < needed:
        raise ValueError(f"too few photos: {count} cannot be split into {needed} parts")
    sizes = np.maximum(np.round(count * np.divide(shares, sum(shares))), np.sign(shares))
    sizes[sizes.argmax()] += count - sizes.sum()
    order = shuffle_by_scene(scenes, seed=seed)
    starts = _scene_starts(np.asarray(scenes)[order])
    return Split(*np.split(order, starts[np.cumsum(sizes[:2]).astype(int)]))


def split_labelled(
    scenes: Indices, files: Sequence[LabelledFile], *, seed: int, shares: tuple[float, float, float]
) -> Split:
    """`split_by_scene` for ready-made halftones, whose scenes need not show every class.

    Each class's scenes are dealt by the shares. Files that come with a part keep it, and a part
    that none has is taken from the training scenes.

    Raises:
        ValueError: If a class is left out of a part.
    """
    present = set(scenes.tolist())
    files = [file for file in files if file.scene in present]
    part_of = {file.scene: PARTS.index(file.part or "train") for file in files}
    given = set(part_of.values())
    train, validation, test = (0 if part in given - {0} else shares[part] for part in range(3))
    sizes = collections.Counter(file.label for file in files)
    by_rarity = sorted(files, key=lambda file: (sizes[file.label], file.label), reverse=True)
    rarest = {file.scene: file.label for file in by_rarity if not part_of[file.scene]}
    for label in sizes:
        members = np.array(sorted(scene for scene in rarest if rarest[scene] == label))
        if len(members) >= np.count_nonzero([train, validation, test]):
            dealt = split_by_scene(members, seed=seed, shares=(train, validation, test))
            part_of |= {scene: part for part in range(3) for scene in members[dealt[part]].tolist()}

    filled = {(file.label, part_of[file.scene]) for file in files}
    for label, part in itertools.product(sorted(sizes), range(3)):
        if (label, part) not in filled:
            count = len({file.scene for file in files if file.label == label})
            raise ValueError(
                f"of the {count} scenes of the class {label}, none is in {PARTS[part]}"
            )
    order = shuffle_by_scene(scenes, seed=seed)
    parts = np.array([part_of[scene] for scene in scenes[order].tolist()])
    return Split(*(order[parts == part] for part in range(3)))


def cut_between_scenes(
    order: Indices, scenes: Indices, size: int, *, least_scenes: int = 1
) -> tuple[Indices, Indices]:
    """Cuts an order from `shuffle_by_scene` after the last scene that fits in `size` items.

    Whatever the size, the first part keeps `least_scenes` scenes and the second keeps one.
    """
    cuts = _scene_starts(scenes[order])[least_scenes:-1]
    if not cuts.size:
        raise ValueError(f"too few photos: this split needs at least {least_scenes + 1}")
    cut = cuts[max(int(np.searchsorted(cuts, size, side="right")) - 1, 0)]
    return order[:cut], order[cut:]


def _scene_starts(scenes: Indices) -> Indices:
    """Where each run of equal scenes begins, and then where the last one ends."""
    return np.concatenate([[0], np.flatnonzero(np.diff(scenes)) + 1, [len(scenes)]])
