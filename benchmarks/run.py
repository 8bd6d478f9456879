"""Times halftone-jax beside its peers: python -m benchmarks.run [SUITE...] [--avx2]."""

import importlib
import pkgutil
from pathlib import Path

from absl import app, flags, logging

from benchmarks import results, suites

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
TABLES = ["sizes", "flagfiles", "accelerator"]
"""Slow tables without peers. Each runs only when it is named."""

PHOTOS = flags.DEFINE_string("photos", None, "A folder of photos; by default the embedded ones.")
ROWS = flags.DEFINE_list("rows", [], "For the slow tables: words that pick the rows to run.")


def main(argv: list[str]) -> None:
    if unknown := set(argv[1:]) - {*SUITES, *TABLES}:
        raise app.UsageError(
            f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES + TABLES)}"
        )
    logging.set_verbosity(logging.WARNING)
    results.prepare()
    from benchmarks import timing  # It imports JAX, which had to wait for the flags.

    photos = Path(PHOTOS.value) if PHOTOS.value else None
    for name in argv[1:] or SUITES:
        if name in TABLES:
            module = importlib.import_module(f"benchmarks.{name}")
            table = module.HEADER, module.rows(ROWS.value), not ROWS.value
        else:
            module = importlib.import_module(f"{suites.__name__}.{name}")
            table = timing.HEADER, module.comparisons(photos), True
        command = f"benchmarks.run {name}{' --photos=DIR' * bool(photos)}"
        results.record(name, module.__doc__ or "", command, *table)


if __name__ == "__main__":
    app.run(main)
