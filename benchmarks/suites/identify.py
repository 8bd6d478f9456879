"""`identify` beside the paper's CNN in PyTorch, and the command beside its own floor."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import halftone_jax as hj
from benchmarks.pictures import picture
from benchmarks.processes import COMMAND
from benchmarks.suites.cnn import torch_network
from benchmarks.timing import Comparison, compare

_COMMAND = [COMMAND, "identify", "--json"]


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    yield from (_against_the_cnn(side) for side in (256, 512))
    with tempfile.TemporaryDirectory() as name:
        yield from _commands(Path(name))


def _against_the_cnn(side: int) -> Comparison:
    gray = np.asarray(Image.fromarray(picture(512, 512)).resize((side, side)))
    halftones = [np.asarray(hj.halftone(gray, name)) for name in hj.GUO_CLASSES]
    network = torch_network()

    @torch.inference_mode()
    def vote(halftone: np.ndarray) -> int:
        patches = halftone.reshape(side // 32, 32, -1, 32).swapaxes(1, 2).reshape(-1, 1, 32, 32)
        return int(network(torch.from_numpy(patches) / 127.5 - 1).argmax(1).bincount().argmax())

    return compare(
        f"`identify`, the 24 classes at {side}x{side}, one by one",
        lambda: [hj.identify(halftone) for halftone in halftones],
        {"PyTorch CNN, voting over all patches": lambda: [vote(h) for h in halftones]},
        rounds=3,
    )


def _commands(folder: Path) -> Iterator[Comparison]:
    halftone = np.asarray(hj.halftone(picture(1000, 1000), "floyd_steinberg")) > 0
    sizes = {
        "mixed": np.random.default_rng(0).integers(300, 1000, (200, 2)),
        "same": np.full((200, 2), 650),
    }
    for kind, shapes in sizes.items():
        (folder / kind).mkdir()
        for index, (height, width) in enumerate(shapes):
            Image.fromarray(halftone[:height, :width]).save(folder / kind / f"{index}.png")

    def call(*words: object) -> None:
        subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)

    yield compare(
        "`halftone-jax identify`, one file",
        lambda: call(*_COMMAND, folder / "same/0.png"),
        {"`import jax`": lambda: call(sys.executable, "-c", "import jax")},
        rounds=3,
    )
    yield compare(
        "`halftone-jax identify`, 200 files of 200 sizes",
        lambda: call(*_COMMAND, folder / "mixed"),
        {"200 of one size": lambda: call(*_COMMAND, folder / "same")},
        rounds=1,
    )
