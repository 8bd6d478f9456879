"""Usage: halftone-jax restore IN OUT [FLAGS]

Turns the halftones on every page of a file, or of every file under a folder, back into continuous
tone. All else stays as it is, and a page without a halftone is copied, with a message.

Examples:
  halftone-jax restore dots.png gray.png
  halftone-jax restore scan.pdf restored.pdf
  halftone-jax restore scan.tif photos/ --pictures
  halftone-jax restore fax/ gray/ --format=tif
  halftone-jax restore dots.pbm gray.png --method=floyd_steinberg_serpentine --linear
"""

import itertools
from collections.abc import Sequence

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
    "A name from `halftone-jax methods`, or blind. By default each region is identified.",
    FLAGS,
)
flags.DEFINE_bool("pictures", False, "Write each region as a file, in place of the pages.", FLAGS)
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
    hints = itertools.count()  # Once is enough for a folder.

    def restore(source: Source, page: Page) -> conversion.Retouched | conversion.LeftAlone:
        try:
            restored = restoration.restore_page(
                page.pixels, method, dpi=page.dpi, linear=FLAGS.linear, experts=experts
            )
        except restoration.NotRestorable as reason:
            return conversion.LeftAlone(str(reason))
        if restored.may_be_linear and not FLAGS.linear and next(hints) == 0:
            console.warn(
                f"{source}: these dots fit netpbm, which mixes them in linear light. "
                "If the picture comes out too dark, pass --linear"
            )
        return conversion.Retouched(restored.pixels, restored.areas)

    return conversion.convert(
        arguments, FLAGS, restore, colour=True, retouches=True, pictures=FLAGS.pictures
    )
