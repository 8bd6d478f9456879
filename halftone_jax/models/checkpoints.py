"""The one checkpoint format: an Orbax folder with the state, the run's settings and its reports."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from orbax.checkpoint import v1 as ocp

from halftone_jax.core import files, storage
from halftone_jax.models import version_1

VERSION = 2
_ADVICE = ". Remove it to train from the start"


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """The folder that keeps the latest whole checkpoint of one training run.

    Attributes:
        folder: Made if missing. Several hosts must all see it.
        settings: Whatever the weights depend on, as JSON values. Other values are refused.
    """

    folder: files.PathLike
    settings: Mapping[str, Any]

    def save(self, step: int, state: PyTree, reports: list[dict[str, float]]) -> None:
        """Writes a checkpoint, and removes the one before it only when this one is whole."""
        notes = {"version": VERSION, "settings": self._as_stored(), "reports": reports}
        with self._open() as checkpointer:
            checkpointer.save(step, state, custom_metadata=notes)

    def reports(self) -> list[dict[str, float]]:
        """The reports up to the latest checkpoint; none if there is no checkpoint.

        Raises:
            ValueError: If it was made with other settings, or by a newer release.
        """
        with self._open() as checkpointer:
            if checkpointer.latest is None:
                return []
            with storage.reading(self.folder, _ADVICE):
                notes: Any = checkpointer.metadata().custom_metadata
                version = notes["version"]
        if version > VERSION:
            raise ValueError(
                f"{self.folder} holds a checkpoint of version {version}, and this "
                f"release reads up to {VERSION}. Upgrade halftone-jax, or choose another folder"
            )
        theirs, ours = notes["settings"], self._as_stored()
        if differences := [
            f"{name} was {theirs[name]} and is now {ours[name]}"
            for name in sorted(theirs.keys() & ours.keys())  # Flags come and go between releases.
            if theirs[name] != ours[name]
        ]:
            raise ValueError(
                f"{self.folder} holds a checkpoint made with other settings: "
                f"{'; '.join(differences)}. Restore them, or choose another folder"
            )
        return notes["reports"]

    def load(self, like: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
        """The latest state by name, placed on devices as `like` is, however many saved it."""
        wanted = {
            name: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=array.sharding)
            for name, array in like.items()
        }
        with self._open() as checkpointer, storage.reading(self.folder, _ADVICE):
            stored: Any = checkpointer.metadata().metadata
            names = {old: old if old in like else version_1.checkpoint_name(old) for old in stored}
            target = {  # Version 1 gave every expert a layer for thresholds, even an unused one.
                old: wanted.get(new, np.zeros(stored[old].shape, stored[old].dtype))
                for old, new in names.items()
            }
            state = {names[old]: array for old, array in checkpointer.load(None, target).items()}
            return {name: state[name] for name in like}

    def _open(self) -> ocp.training.Checkpointer:
        latest_only = ocp.training.preservation_policies.LatestN(1)
        return ocp.training.Checkpointer(
            Path(self.folder).resolve(),
            preservation_policy=latest_only,  # type: ignore[arg-type]
            cleanup_tmp_directories=True,
        )

    def _as_stored(self) -> dict[str, Any]:
        return json.loads(json.dumps(dict(self.settings)))  # Tuples come back as lists.
