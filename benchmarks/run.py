"""Prints halftone-jax beside each peer: python -m benchmarks.run [SUITE...] [--photos=DIR]."""

import importlib
import pkgutil
from pathlib import Path

from absl import app, flags

from benchmarks import suites, timing

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
PHOTOS = flags.DEFINE_string("photos", None, "A folder of photos; by default the embedded ones.")


def main(argv: list[str]) -> None:
    if unknown := set(argv[1:]) - set(SUITES):
        raise app.UsageError(f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    print(timing.HEADER)
    for name in argv[1:] or SUITES:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        for comparison in suite.comparisons(Path(PHOTOS.value) if PHOTOS.value else None):
            print(comparison, flush=True)


if __name__ == "__main__":
    app.run(main)
