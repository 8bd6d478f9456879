"""Usage: halftone-jax identify PATH... [FLAGS]

Finds the halftones on each page of each file, and of every file under each folder, and names the
method of each. The verdict is known, unknown (a print, another method, or several that fit),
not_halftone or undecided. A box is left, top, right and bottom, in pixels.

Examples:
  halftone-jax identify scan.tif
  halftone-jax identify archive/ --json > methods.jsonl
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from absl import flags
from tqdm import tqdm

from halftone_jax.cli import batch, console, findings
from halftone_jax.core.files import printable
from halftone_jax.forensics.identify.answers import Identification, Region
from halftone_jax.forensics.identify.pages import identify_page, load_model
from halftone_jax.images import Page, Source

FLAGS = flags.FlagValues()
flags.DEFINE_bool("json", False, "Print one JSON object for each page.", FLAGS)
flags.DEFINE_string(
    "model", None, "The folder of an identifier, SRKDA or CNN run, for its model.", FLAGS
)
flags.DEFINE_string(
    "code", None, "FILE.py:NAME of the feature or network that --model needs. It is run.", FLAGS
)
_HEADER = ("file", "page", "verdict", "family", "orientation", "scale", "box", "likeliest methods")
_WIDTHS = (4, len("not_halftone"), len("error_diffusion"), len("flip_left_right"), 5, 19, 0)


class _Finding(NamedTuple):
    page: int
    image: int
    answer: Identification


def main(arguments: Sequence[str]) -> int:
    if not arguments:
        raise console.UsageError("expected at least one file or folder")
    model = load_model(FLAGS.model, FLAGS.code) if FLAGS.model else None
    paths = batch.expand(arguments)
    widths = (max(len("file"), *(len(printable(str(path))) for path in paths)), *_WIDTHS)
    header = [] if FLAGS.json else [_HEADER]

    def identify(_: Source, page: Page) -> _Finding:
        return _Finding(page.number, page.image_number, identify_page(page.pixels, page.dpi, model))

    def show(path: Source, results: Iterator[_Finding]) -> None:
        for page, image, answer in results:
            if FLAGS.json:
                place = {"file": str(path), "page": page, "image": image}
                tqdm.write(json.dumps({**place, **answer.to_json()}))
                continue
            place_cells = printable(str(path)), str(page) + f".{image}" * (image > 1)
            rows = [(*place_cells, *_cells(region)) for region in answer.regions or [answer]]
            for row in (*header, *rows):
                tqdm.write("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())
            header.clear()

    return batch.for_each_file(paths, identify, show, colour=True)


def _cells(answer: Identification) -> tuple[str, ...]:
    return (
        answer.verdict,
        answer.family or "-",
        answer.orientation or "-",
        f"{answer.scale:.3g}" if answer.scale else "-",
        ",".join(map(str, answer.box)) if isinstance(answer, Region) else "-",
        printable("; ".join(findings.details(answer))),
    )
