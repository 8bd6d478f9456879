"""Each public function and subcommand at three sizes. Each cell is a new process.

The last size has ten times the pixels of the one before. A function's memory includes that of
Python and JAX. SRKDA and the class matrices get a sample for each 121 pixels, and a screen is
designed at a tenth of each side.
"""

import contextlib
import functools
import multiprocessing
import operator
import resource
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageFilter

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.processes import COMMAND, MAXRSS_PER_MIB, ROOT, run_program
from benchmarks.timing import cell, seconds_of

SHAPES = [(45, 67), (901, 1103), (2851, 3487)]  # The last has ten times the pixels.
HEADER = f"| First call, later call, peak memory | {' | '.join(map(label, SHAPES))} |\n" + (
    "|---" * (1 + len(SHAPES)) + "|"
)
Job = Callable[[np.ndarray, np.ndarray], Callable[[], Any]]
"""From a gray image and its Stucki halftone, to the call to time."""


def _halftoning(method: str, dtype: str) -> Job:
    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        image = (gray / 255 * (np.iinfo(dtype).max if "int" in dtype else 1)).astype(dtype)
        return lambda: hj.halftone(image, method)

    return job


def _screened(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    screened = np.asarray(hj.halftone(gray, "clustered_4"))
    return lambda: hj.estimate_screen(screened)


def _samples(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features = np.resize(gray, (gray.size // 121, 121)) / 255
    return features, np.arange(len(features)) % 6


def _srkda_predict(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    model, (features, _) = hj.srkda.fit(*_samples(gray[:400, :400])), _samples(gray)
    return lambda: hj.srkda.predict(model, features)


def _srkda_tune(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    return functools.partial(hj.srkda.tune, *_samples(gray), *_samples(gray[::3]))


def _srkda_files(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    model = hj.srkda.fit(*_samples(gray))

    def save_and_load() -> Any:
        hj.srkda.save("model.npz", model)
        return hj.srkda.load("model.npz")

    return save_and_load


def _class_scores(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    features, _ = _samples(gray)
    return functools.partial(hj.class_matrices.scores, jax.device_put(features[:6]), features)


def _cnn(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    from flax import nnx  # The other rows should not carry its memory.

    return functools.partial(hj.CNN(rngs=nnx.Rngs(0)), _tiles(dots))


def _paper_model(kind: str) -> Job:
    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        return lambda: hj.identify(dots, hj.load_model(ROOT / f"tests/data/{kind}_v1.npz"))

    return job


def _design(name: str) -> Job:
    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        shape = [length // 10 for length in gray.shape]
        return functools.partial(getattr(hj.screen_design, name), jax.random.key(0), shape)

    return job


def _reading(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    Image.fromarray(dots).save("dots.tif", compression="group4")
    return lambda: hj.images.read_gray("dots.tif")


def _in_colour(gray: np.ndarray) -> np.ndarray:
    return np.stack([gray, gray[::-1], gray[:, ::-1]], -1)


def _to_palette(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    return functools.partial(hj.halftone, _in_colour(gray), "jarvis", palette="spectra_6")


def _gradient(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    soft_halftone = hj.soft_halftone  # Imported inside the trace, it would be traced twice.
    gradient = jax.jit(jax.grad(lambda image: soft_halftone(image, "jarvis").var()))
    return functools.partial(gradient, gray / np.float32(255))


def _of_print(name: str) -> Job:
    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        rows, columns = np.ogrid[: len(gray), : gray.shape[1]]
        screen = np.cos(rows + 0.3 * columns) + np.cos(columns - 0.3 * rows)
        scan = Image.fromarray(np.where(gray > 127.5 + 64 * screen, 235, 20).astype(np.uint8))
        pixels = np.asarray(scan.filter(ImageFilter.GaussianBlur(0.8)))
        return lambda: getattr(hj, name)(pixels)

    return job


def _undithering(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    photo = Image.fromarray(_in_colour(gray))
    dithered = photo.quantize(palette=photo.resize((64, 64)).quantize(32)).convert("RGB")
    return lambda: hj.restore(np.asarray(dithered), channel_axis=-1)


def _tiles(dots: np.ndarray) -> np.ndarray:
    return np.resize(dots, (dots.size // 32**2, 32, 32))


def _call(name: str, arguments: Callable[[np.ndarray, np.ndarray], tuple[Any, ...]]) -> Job:
    """The job of a public function, whose import is part of its first call."""

    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        ready = arguments(gray, dots)
        return lambda: operator.attrgetter(name)(hj)(*ready)

    return job


JOBS: dict[str, Job] = {
    "halftone green_noise, float32": _halftoning("green_noise", "float32"),
    "halftone atkinson, uint16": _halftoning("atkinson", "uint16"),
    "halftone ostromoukhov, float64": _halftoning("ostromoukhov", "float64"),
    "halftone riemersma": _halftoning("riemersma", "uint8"),
    "halftone mese_8, uint16": _halftoning("mese_8", "uint16"),
    "halftone dbs": _halftoning("dbs", "uint8"),
    "halftone jarvis, palette": _to_palette,
    "soft_halftone jarvis, gradient": _gradient,
    "screen_design.void_and_cluster": _design("void_and_cluster"),
    "screen_design.dbs_screen": _design("dbs_screen"),
    "screen_design.green_noise": _design("green_noise"),
    "images.read_gray, Group 4": _reading,
    "images.write_pages, PNG": _call(
        "images.write_pages", lambda gray, dots: ("dots.png", [hj.images.Page(dots)])
    ),
    "pixel_pairs, bool": _call("pixel_pairs", lambda gray, dots: (dots,)),
    "pixel_pairs, uint8 dots": _call("pixel_pairs", lambda gray, dots: (dots * np.uint8(255),)),
    "pixel_pairs, uint8 grays": _call("pixel_pairs", lambda gray, dots: (gray,)),
    "srkda.fit": _call("srkda.fit", lambda gray, dots: _samples(gray)),
    "srkda.tune": _srkda_tune,
    "srkda.predict": _srkda_predict,
    "srkda.save and load": _srkda_files,
    "class_matrices.fit": _call("class_matrices.fit", lambda gray, dots: _samples(gray)),
    "class_matrices.scores": _class_scores,
    "sha, every patch": _call("sha", lambda gray, dots: (_tiles(dots),)),
    "select_patches": _call("select_patches", lambda gray, dots: (dots,)),
    "CNN, every patch": _cnn,
    "identify": _call("identify", lambda gray, dots: (dots,)),
    "identify, a print": _of_print("identify"),
    "load_model and identify, SRKDA": _paper_model("pair_classifier"),
    "load_model and identify, CNN": _paper_model("patch_classifier"),
    "estimate_kernel": _call("estimate_kernel", lambda gray, dots: (dots,)),
    "estimate_screen": _screened,
    "restore": _call("restore", lambda gray, dots: (dots,)),
    "restore, a print": _of_print("restore"),
    "restore, a palette": _undithering,
    "quality": _call("quality", lambda gray, dots: (dots, gray)),
    "plots.halftones, saved": lambda gray, dots: (
        lambda: hj.plots.halftones({"dots": dots}).savefig("figure.png")
    ),
}
COMMANDS = (
    "dither gray.jpg out.png",
    "dither colour.jpg out.png --palette=spectra_6",
    "identify dots.png",
    "restore dots.png out.png",
    "restore dots.pdf out.pdf",
    "analyze dots.png --original=gray.jpg",
    "methods",
)


def _function_cell(name: str, gray: np.ndarray, dots: np.ndarray) -> str:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        call = JOBS[name](gray, dots)
        first, later = seconds_of(call), seconds_of(call)
        if later < 0.2:
            later = min(later, *(seconds_of(call) for _ in range(4)))
    return cell(first, later, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // MAXRSS_PER_MIB)


def _command_cell(line: str, gray: np.ndarray, dots: np.ndarray) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Image.fromarray(gray).save(folder / "gray.jpg")
        Image.fromarray(dots).save(folder / "dots.png")
        Image.fromarray(dots).save(folder / "dots.pdf")
        Image.fromarray(_in_colour(gray)).save(folder / "colour.jpg")
        words = [COMMAND, *line.split()]
        first, later = (run_program(words, cache=folder, folder=folder) for _ in range(2))
    return cell(first.seconds, later.seconds, first.mebibytes)


def rows(words: list[str]) -> Iterator[str]:
    """Those whose names hold one of these words, or else all."""
    grays = [picture(*shape) for shape in SHAPES]
    inputs = [(gray, np.asarray(hj.halftone(gray, "stucki")) > 0) for gray in grays]
    jobs: dict[str, Any] = {name: (_function_cell, name) for name in JOBS}
    jobs |= {f"halftone-jax {line}": (_command_cell, line) for line in COMMANDS}
    # Workers start from a small server, since a process inherits its parent's peak memory.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, job in jobs.items():
            if not words or any(word in name for word in words):
                cells = [pool.submit(*job, *pair).result() for pair in inputs]
                yield f"| `{name}` | {' | '.join(cells)} |"
