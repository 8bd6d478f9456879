"""The installed entry point, which imports nothing slow until Ctrl-C is safe."""

import os

from halftone_jax.cli import process


def start() -> None:
    """Runs the command."""
    process.handle_signals()
    # Files have their own threads. On a busy machine, NumPy's would mostly wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from halftone_jax.cli.main import run

    run()
