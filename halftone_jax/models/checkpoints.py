"""The one checkpoint format: an Orbax folder with the state, the run's settings and its reports."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from jaxtyping import PyTree
from orbax.checkpoint import v1 as ocp

from halftone_jax.core import files, storage

VERSION = 1
_ADVICE = ". Remove it to train from the start"


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """The folder that keeps the latest whole checkpoint of one training run.

    Attributes:
        folder: Made if missing. Several hosts must all see it.
        settings: Whatever the weights depend on, as JSON values. Other settings are refused.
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
        if version != VERSION:
            raise ValueError(
                f"{self.folder} holds a checkpoint of version {version}, and this "
                f"release reads version {VERSION}. Upgrade halftone-jax, or choose another folder"
            )
        theirs, ours = notes["settings"], self._as_stored()
        if differences := [
            f"{name} was {theirs.get(name)} and is now {ours.get(name)}"
            for name in sorted(theirs | ours)
            if theirs.get(name) != ours.get(name)
        ]:
            raise ValueError(
                f"{self.folder} holds a checkpoint made with other settings: "
                f"{'; '.join(differences)}. Restore them, or choose another folder"
            )
        return notes["reports"]

    def load(self, like: PyTree) -> PyTree:
        """The latest state, placed on devices as `like` is, however many saved it."""
        target = jax.tree.map(
            lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=array.sharding),
            like,
        )
        with self._open() as checkpointer, storage.reading(self.folder, _ADVICE):
            return checkpointer.load(None, target)

    def _open(self) -> ocp.training.Checkpointer:
        latest_only = ocp.training.preservation_policies.LatestN(1)
        return ocp.training.Checkpointer(
            Path(self.folder).resolve(),
            preservation_policy=latest_only,  # type: ignore[arg-type]
            cleanup_tmp_directories=True,
        )

    def _as_stored(self) -> dict[str, Any]:
        return json.loads(json.dumps(dict(self.settings)))  # Tuples come back as lists.
