"""The whole SRKDA experiment, from process start to exit, beside the same without JAX.

Ours is `srkda_tiles.cfg`, one low-rank fit on tiles. The peer makes one exact fit on whole
halftones, on a split of its own. [Over the same five splits](srkda.md), ours is no less accurate.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import timing
from benchmarks.pictures import write_photos
from benchmarks.processes import run_flagfile, run_program
from experiments import reports


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    """Our first run starts with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as written:
        folder = photos.absolute() if photos else write_photos(Path(written), 1000, 256)
        cache, output = Path(scratch), Path(scratch, "run")
        first, later = (
            run_flagfile("srkda_tiles", f"--photos={folder}", cache=cache, output=output)
            for _ in range(2)
        )
        results = reports.read_results(output / "results.json")
        words = [sys.executable, "-m", "benchmarks.peer_experiment", folder]
        peer = min(run_program(words, cache=cache) for _ in range(2))
    yield timing.Comparison(
        f"the SRKDA experiment on {results['photos']['count']} photos "
        f"[{results['accuracy']:.2%} right, {first.mebibytes / 1024:.1f} GiB]",
        first.seconds,
        later.seconds,
        {
            "Pillow, Numba, NumPy and `KernelRidge` "
            f"[{float(peer.output):.2%} right, {peer.mebibytes / 1024:.1f} GiB]": peer.seconds
        },
    )
