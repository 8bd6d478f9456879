"""Restoring a scanned print beside restoring as many digital dots, and the memory of an A4 scan."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.processes import run_program
from benchmarks.timing import Comparison, compare
from halftone_jax.data.printing import Output, Press, Scanner, print_and_scan

_SIDE = 768  # Whole tiles, of the descreener and of the restorer alike.
_A4 = 7016, 4961  # At 600 dpi.
_A4_PROGRAM = """
import sys, numpy as np, halftone_jax as hj
hj.restore(np.load(sys.argv[1]), channel_axis=0).block_until_ready()
"""


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    yield _restoration("gray", 4.5)
    yield _restoration("gray", 12)
    yield _restoration("colour", 4.5)
    yield a4_in_colour()


def _restoration(output: Output, pitch: float) -> Comparison:
    scan, axis = np.tile(_scan(pitch, output), (2, 2)), 0 if output == "colour" else None
    dots = np.asarray(hj.halftone(np.tile(_photo(output), (2, 2)), "floyd_steinberg"))
    peers = {"floyd_steinberg's dots": lambda: hj.restore(dots, channel_axis=axis)}
    if output == "colour":
        peers["one channel of them"] = lambda: hj.restore(dots[1])
    return compare(
        f"restore a {output} print of pitch {pitch}, identified, {label(scan.shape[-2:])}",
        lambda: hj.restore(scan, channel_axis=axis),
        peers,
        rounds=2,
    )


def a4_in_colour() -> Comparison:
    """A whole process, once. The page is a scan of 150 lpi, repeated."""
    page = np.tile(_scan(4, "colour"), (10, 7))[:, : _A4[0], : _A4[1]]
    with tempfile.TemporaryDirectory() as name:
        np.save(path := Path(name, "page.npy"), page)
        done = run_program([sys.executable, "-c", _A4_PROGRAM, path], cache=Path(name))
    work = f"restore an A4 colour scan at 600 dpi, in a new process of {done.mebibytes} MiB"
    return Comparison(work, done.seconds, done.seconds, {})


def _photo(output: Output) -> np.ndarray:
    gray = picture(_SIDE, _SIDE)
    return np.stack([gray, gray[::-1], gray[:, ::-1]]) if output == "colour" else gray


def _scan(pitch: float, output: Output) -> np.ndarray:
    settings = Press(pitch), Scanner(skew=0.4, noise=0.01)
    scan = print_and_scan(jax.random.key(0), _photo(output), *settings, output=output)
    return np.asarray(scan.pixels)
