"""Usage: halftone-jax dither IN OUT [FLAGS]

Halftones every page of a file, or of every image under a folder. The name of OUT sets the
format: .png, .tif, .pbm, .pgm, .ppm, .pnm, .bmp or .gif. A - is standard input or output.

--palette takes one of these:
  spectra_6               A name; see below.
  000,fff,ff8000          Hex colours, in order. Three digits that look like a number need a #.
  202020=000,b0b0b0=fff   How each colour of a panel looks, and the code to write for it. If the
                          codes include black and white, the picture's are mapped to the panel's.
  my.gpl, my.hex          A GIMP palette, or hex colours as above, with comments after // or "# ".
  my.png                  A picture's palette, or its colours as they first appear.
  16                      Up to so many colours, chosen for each page or for a whole animation.

Examples:
  halftone-jax dither photo.jpg dots.png --method=stucki
  halftone-jax dither scans/ fax/ --method=clustered_8 --format=tif
  halftone-jax dither photo.jpg epaper.png --levels=0,90,160,230 --linear
  halftone-jax dither photo.jpg frame.bmp --palette=spectra_6 --resize=800x480 --depth=4
"""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from absl import flags

from halftone_jax import images
from halftone_jax.cli import console, conversion, programs
from halftone_jax.core.pixels import to_bytes
from halftone_jax.images import IndexedPage, Page, Source, palettes, resizing
from halftone_jax.images.indexed import DEPTHS
from halftone_jax.methods.catalog import Spec, lookup
from halftone_jax.methods.colour.palette import PALETTES, Palette
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.halftoning import halftone, halftone_any_size, palette_indices
from halftone_jax.methods.tones import Levels

FLAGS = flags.FlagValues()
flags.DEFINE_string(
    "method",
    "floyd_steinberg",
    "A name from `halftone-jax methods`, or a spec in a .json file.",
    FLAGS,
)
flags.DEFINE_string(
    "levels",
    None,
    "For screens and kernels: a count of evenly spaced grays, such as 4, or the grays "
    "themselves, as 0,0.4,1 or 0,102,255. The default is the method's own, mostly 2.",
    FLAGS,
)
flags.DEFINE_bool("colour", False, "Halftone red, green and blue each on its own.", FLAGS)
flags.DEFINE_alias("color", "colour", FLAGS)
flags.DEFINE_string(
    "palette",
    None,
    f"For screens and kernels; --method=threshold takes the nearest colour. The names are "
    f"{', '.join(PALETTES)}.",
    FLAGS,
)
flags.DEFINE_bool("linear", False, "Take the input as sRGB and mix dots in linear light.", FLAGS)
flags.DEFINE_integer("seed", 0, "For methods with noise, as jax.random.key.", 0, 2**31 - 1, FLAGS)
flags.DEFINE_float(
    "strength", 1, "For fixed kernels: the part of the error to pass on.", flag_values=FLAGS
)
flags.DEFINE_bool(
    "clamp", False, "For fixed kernels: limit pixels to black and white before the error.", FLAGS
)
flags.DEFINE_string("resize", None, "Resample first, to 800x480, 800x or x480; dpi follows.", FLAGS)
flags.DEFINE_enum(
    "fit", "pad", resizing.FITS, "How --resize makes other proportions fit; pad adds white.", FLAGS
)
flags.DEFINE_enum(
    "depth",
    None,
    list(map(str, DEPTHS)),
    "Bits a pixel in a PNG, GIF or BMP (which has no 2). The default is the least that serves a "
    "palette, and 1 or 8 for grays. It does not set --levels. Grays that are even steps of the "
    "depth are stored as their own values, and others get a palette.",
    FLAGS,
)
flags.DEFINE_bool(
    "transparent",
    False,
    "In a PNG or GIF, keep pixels clear that are under half opaque, in the palette's last entry, "
    "which a count of colours includes. Otherwise they are white.",
    FLAGS,
)
conversion.define_flags(FLAGS)

_SIZE = re.compile(r"([1-9][0-9]{0,8})?\s*[x\u00d7]\s*([1-9][0-9]{0,8})?", re.IGNORECASE)


def main(arguments: Sequence[str]) -> int:
    depth = FLAGS.depth and int(FLAGS.depth)
    try:
        resize = _resizer(FLAGS.resize)
        dither = _to_levels() if FLAGS.palette is None else _to_palette(depth, resize)
    except ValueError as error:
        raise console.UsageError(error) from error
    return conversion.convert(
        arguments,
        FLAGS,
        lambda source, page: dither(source, resize(page)),
        colour=FLAGS.colour or FLAGS.palette is not None,
        transparency=FLAGS.transparent,
        depth=depth,
    )


def _to_levels() -> conversion.Transform:
    options, key = (_spec(), _levels(FLAGS.levels), FLAGS.linear), _key()
    # An empty batch has the options checked once, before any file is touched.
    jax.eval_shape(lambda: halftone(np.zeros((0, 8, 8), np.uint8), *options))

    def dither(_: Source, page: Page) -> Page:
        dots = to_bytes(halftone_any_size(page.pixels, *options, key, through=programs.stored))
        return dataclasses.replace(page, pixels=dots)

    return dither


def _to_palette(depth: int | None, resize: Callable[[Page], Page]) -> conversion.Transform:
    if FLAGS.levels is not None:
        raise ValueError("give --levels or --palette, not both")
    spec, linear, key, wanted = _spec(), FLAGS.linear, _key(), _palette(FLAGS.palette)
    room = (1 << (depth or 8)) - FLAGS.transparent
    if isinstance(wanted, int):
        wanted -= FLAGS.transparent  # A count includes the clear entry.
    if (count := wanted if isinstance(wanted, int) else len(wanted.codes)) > room:
        clear = " and a clear one" if FLAGS.transparent else ""
        raise ValueError(f"a depth of {depth or 8} cannot hold {count} colours{clear}")
    example = Palette(["000000", "ffffff"]) if isinstance(wanted, int) else wanted
    jax.eval_shape(lambda: halftone(np.zeros((0, 8, 8, 3), np.uint8), spec, palette=example))

    @functools.lru_cache(maxsize=32)  # More than the files that are under way at once.
    def of_animation(source: Source) -> Palette:
        frames = images.read_pages(source, colour=True, transparency=FLAGS.transparent)
        return Palette(palettes.choose_colours(map(resize, frames), count))

    def dither(source: Source, page: Page) -> IndexedPage:
        if not isinstance(wanted, int):
            palette = wanted
        elif page.timing:
            palette = of_animation(source)  # type: ignore[arg-type]
        else:
            palette = Palette(palettes.choose_colours([page], count))
        rgb = np.moveaxis(np.broadcast_to(page.pixels, (3, *page.pixels.shape[-2:])), 0, 2)
        indices = palette_indices(rgb, spec, palette, linear, key, through=programs.stored)
        return IndexedPage(indices, palette.codes, page.dpi, page.opaque, page.timing)

    return dither


def _spec() -> Spec:
    spec = lookup(FLAGS.method)
    if FLAGS.strength == 1 and not FLAGS.clamp:
        return spec
    if not isinstance(spec, Kernel):
        raise ValueError(
            f"--strength and --clamp need a fixed kernel such as jarvis, not {FLAGS.method}"
        )
    return dataclasses.replace(spec, strength=FLAGS.strength, clamp=FLAGS.clamp)


def _key() -> jax.Array | None:
    return jax.random.key(FLAGS.seed) if FLAGS.seed else None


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


def _palette(text: str) -> Palette | int:
    """A count stands for colours that are yet to be chosen."""
    text = text.strip()
    if text.isdecimal():
        if not 2 <= int(text) <= palettes.MAX_COLOURS:
            raise ValueError(f"--palette={text}: a count is 2 to {palettes.MAX_COLOURS}")
        return int(text)
    names = {name.replace("_", ""): palette for name, palette in PALETTES.items()}
    if named := names.get(re.sub("[-_ ]", "", text.lower())):
        return named
    path = Path(os.path.expanduser(text))  # A shell leaves the ~ after an equals sign.
    if os.path.isfile(path) or ("," not in text and re.search(r"[./\\]", text)):
        return _as_seen(palettes.read_palette(path))
    if not re.search(r"[,;\s]", text):
        raise ValueError(
            f"--palette={text} is no count, file or list of hex colours, and none of "
            f"{', '.join(PALETTES)}"
        )
    try:
        return _as_seen(palettes.parse_hex(text))
    except ValueError as error:
        raise ValueError(f"--palette: {error}") from error


def _as_seen(entries: palettes.PaletteEntries) -> Palette:
    """A measured panel's black and white stand for the picture's, as in the named palettes."""
    palette, codes = Palette(*entries), entries.codes.tolist()
    return palette.stretched() if [0, 0, 0] in codes and [255, 255, 255] in codes else palette


def _resizer(text: str | None) -> Callable[[Page], Page]:
    if text is None:
        return lambda page: page
    if not (match := _SIZE.fullmatch(text.strip())) or not any(match.groups()):
        raise ValueError(f"--resize is a size such as 800x480, 800x or x480, not {text!r}")
    width, height = (int(side) if side else None for side in match.groups())
    return functools.partial(resizing.resize, width=width, height=height, fit=FLAGS.fit)
