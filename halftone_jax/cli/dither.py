"""Usage: halftone-jax dither IN OUT [FLAGS]

Halftones every page of a file, or of every image under a folder. The name of OUT sets the
format: .png, .tif, .pbm, .pgm, .ppm, .pnm, .bmp or .gif.

Examples:
  halftone-jax dither photo.jpg dots.png --method=stucki
  halftone-jax dither scans/ fax/ --method=clustered_8 --format=tif
  halftone-jax dither photo.jpg epaper.png --levels=0,90,160,230 --linear
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np
from absl import flags

from halftone_jax.cli import console, conversion
from halftone_jax.core.pixels import to_bytes
from halftone_jax.images import Page
from halftone_jax.methods.catalog import Spec, lookup
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.halftoning import halftone, halftone_any_size
from halftone_jax.methods.tones import Levels

FLAGS = flags.FlagValues()
flags.DEFINE_string("method", "floyd_steinberg", "A name from `halftone-jax methods`.", FLAGS)
flags.DEFINE_string(
    "levels",
    None,
    "For screens and kernels: a count of evenly spaced grays, such as 4, or the grays "
    "themselves, as 0,0.4,1 or 0,102,255. The default is the method's own, mostly 2.",
    FLAGS,
)
flags.DEFINE_bool("colour", False, "Halftone red, green and blue each on its own.", FLAGS)
flags.DEFINE_alias("color", "colour", FLAGS)
flags.DEFINE_bool("linear", False, "Take the input as sRGB and mix dots in linear light.", FLAGS)
flags.DEFINE_integer("seed", 0, "For the methods that use noise.", 0, 2**31 - 1, FLAGS)
flags.DEFINE_float(
    "strength", 1, "For fixed kernels: the part of the error to pass on.", flag_values=FLAGS
)
flags.DEFINE_bool(
    "clamp", False, "For fixed kernels: limit pixels to black and white before the error.", FLAGS
)
conversion.define_flags(FLAGS)


def main(arguments: Sequence[str]) -> int:
    try:
        options = (_spec(FLAGS.method), _levels(FLAGS.levels), FLAGS.linear)
        # An empty batch has the options checked once, before any file is touched.
        jax.eval_shape(lambda: halftone(np.zeros((0, 1, 1), np.uint8), *options))
    except ValueError as error:
        raise console.UsageError(error) from error
    key = jax.random.key(FLAGS.seed) if FLAGS.seed else None
    transform = functools.partial(_by_channel, lambda gray: halftone_any_size(gray, *options, key))
    return conversion.convert(arguments, FLAGS, transform, colour=FLAGS.colour)


def _by_channel(render: Callable[[np.ndarray], np.ndarray], _: object, page: Page) -> Page:
    """One channel at a time, which shares the gray programs and needs a third of the memory."""
    pixels = page.pixels
    dots = render(pixels) if pixels.ndim == 2 else np.stack([render(gray) for gray in pixels])
    return Page(to_bytes(dots), page.dpi)


def _spec(name: str) -> Spec:
    spec = lookup(name)
    if FLAGS.strength == 1 and not FLAGS.clamp:
        return spec
    if not isinstance(spec, Kernel):
        raise ValueError(f"--strength and --clamp need a fixed kernel such as jarvis, not {name}")
    return dataclasses.replace(spec, strength=FLAGS.strength, clamp=FLAGS.clamp)


def _levels(text: str | None) -> Levels | None:
    if text is None:
        return None
    try:
        if "," not in text:
            return int(text)
        grays = np.array([float(gray) for gray in text.strip("[]()").split(",")])
    except ValueError:
        raise ValueError(f"--levels is a count or a list such as 0,0.4,1, not {text!r}") from None
    is_8_bit = 1 < grays.max() <= 255 and (grays == np.round(grays)).all()
    return grays / 255 if is_8_bit else grays
