"""Usage: halftone-jax restore IN OUT [FLAGS]

Turns every page of a file, or of every image under a folder, from dots back into gray. Size, dpi
and pages are kept. A page that is no halftone is copied as it is, with a message.

Examples:
  halftone-jax restore dots.png gray.png
  halftone-jax restore fax/ gray/ --format=tif
  halftone-jax restore dots.pbm gray.png --method=floyd_steinberg_serpentine --linear
"""

from collections.abc import Sequence

import numpy as np
from absl import flags

from halftone_jax.cli import console, conversion
from halftone_jax.core import storage
from halftone_jax.forensics.restore import restoration
from halftone_jax.images import Page, Source
from halftone_jax.models import restorer

FLAGS = flags.FlagValues()
flags.DEFINE_string(
    "method",
    None,
    "A name from `halftone-jax methods`, or blind. By default each page is identified.",
    FLAGS,
)
flags.DEFINE_bool("linear", False, "The dots were mixed in linear light; write sRGB.", FLAGS)
flags.DEFINE_bool("fast", False, "Use smaller experts: faster, and a little less sharp.", FLAGS)
flags.DEFINE_string("model", None, "The folder of a restorer run, for its experts.", FLAGS)
conversion.define_flags(FLAGS)


def main(arguments: Sequence[str]) -> int:
    try:
        method = restoration.check_method(FLAGS.method)
    except ValueError as error:
        raise console.UsageError(error) from error
    if FLAGS.model:
        experts: restoration.Experts = restorer.load(storage.model_path(FLAGS.model))
    else:
        experts = restoration.shipped(FLAGS.fast)

    def restore(_: Source, page: Page) -> Page | conversion.LeftAlone:
        channels, reasons = list(page.pixels.reshape(-1, *page.pixels.shape[-2:])), []
        for index, dots in enumerate(channels):
            try:
                channels[index] = restoration.restore_page(
                    dots, method, linear=FLAGS.linear, experts=experts
                )
            except restoration.NotRestorable as reason:
                reasons.append(reason)
        if len(reasons) == len(channels):  # One flat channel, as in red dots on black, is no news.
            return conversion.LeftAlone(str(reasons[0]))
        return Page(channels[0] if page.pixels.ndim == 2 else np.stack(channels), page.dpi)

    return conversion.convert(arguments, FLAGS, restore, colour=True)
