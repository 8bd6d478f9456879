"""Usage: halftone-jax methods

Lists the names that `dither --method` takes, with the family of each and the papers that have it
as a class. Guo's 24 classes are our reconstruction.

Example:
  halftone-jax methods | grep error_diffusion
"""

from collections.abc import Sequence

from absl import flags

from halftone_jax.cli import console
from halftone_jax.methods import catalog

FLAGS = flags.FlagValues()
_PAPERS = {"zeng": catalog.ZENG_CLASSES, "guo": catalog.GUO_CLASSES}


def main(arguments: Sequence[str]) -> int:
    if arguments:
        raise console.UsageError(f"expected no arguments, got {arguments[0]!r}")
    rows = [("method", "family", "class in")]
    for family, name in sorted((spec.family, name) for name, spec in catalog.METHODS.items()):
        papers = (paper for paper, classes in _PAPERS.items() if name in classes)
        rows.append((name, family, ", ".join(papers)))
    console.print_table(rows)
    return 0
