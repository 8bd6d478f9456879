"""Usage: halftone-jax identify PATH... [FLAGS]

Names the method that made each page of each file, and of every image under each folder. The
verdict is known, unknown (a halftone by another method), not_halftone or undecided.

Examples:
  halftone-jax identify scan.tif
  halftone-jax identify archive/ --json > methods.jsonl
"""

import json
from collections.abc import Iterator, Sequence

from absl import flags
from tqdm import tqdm

from halftone_jax.cli import batch, console
from halftone_jax.core.files import printable
from halftone_jax.forensics.identify.answers import Candidate, Identification
from halftone_jax.forensics.identify.verdicts import identify_channels, load_model
from halftone_jax.images import Source

FLAGS = flags.FlagValues()
flags.DEFINE_bool("json", False, "Print one JSON object for each page.", FLAGS)
flags.DEFINE_string(
    "model", None, "The folder of an identifier, SRKDA or CNN run, for its model.", FLAGS
)
flags.DEFINE_string(
    "code", None, "FILE.py:NAME of the feature or network that --model needs. It is run.", FLAGS
)
_HEADER = ("file", "page", "verdict", "family", "orientation", "scale", "likeliest methods")
_WIDTHS = (4, len("not_halftone"), len("error_diffusion"), len("flip_left_right"), 5, 0)


def main(arguments: Sequence[str]) -> int:
    if not arguments:
        raise console.UsageError("expected at least one file or folder")
    model = load_model(FLAGS.model, FLAGS.code) if FLAGS.model else None
    paths = batch.expand(arguments)
    widths = (max(len("file"), *(len(printable(str(path))) for path in paths)), *_WIDTHS)
    header = [] if FLAGS.json else [_HEADER]

    def show(path: Source, answers: Iterator[Identification]) -> None:
        for page, answer in enumerate(answers, 1):
            if FLAGS.json:
                tqdm.write(json.dumps({"file": str(path), "page": page, **answer.to_json()}))
                continue
            for row in (*header, (printable(str(path)), str(page), *_cells(answer))):
                tqdm.write("  ".join(map(str.ljust, row, widths)).rstrip())
            header.clear()

    return batch.for_each_file(
        paths, lambda _, page: identify_channels(page.pixels, model), show, colour=True
    )


def _cells(answer: Identification) -> tuple[str, ...]:
    likeliest = [] if answer.verdict == "not_halftone" else list(answer.alternatives)
    if answer.method:
        likeliest = [Candidate(answer.method, answer.confidence), *likeliest][:3]
    else:  # Beside "unknown", a row of names at 0.0% would read as a guess.
        likeliest = [other for other in likeliest if other.confidence >= 0.0005]
    return (
        answer.verdict,
        answer.family or "-",
        answer.orientation or "-",
        str(answer.scale or "-"),
        ", ".join(f"{printable(method)} {confidence:.1%}" for method, confidence in likeliest),
    )
