"""Runs a study: python -m experiments.run --flagfile=experiments/configs/NAME.cfg [FLAGS]."""

import os

from halftone_jax.cli import cache, process

if __name__ == "__main__":
    process.handle_signals()
    cache.enable()
    # By default NumPy's idle threads keep spinning, on cores that XLA needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    from experiments.runner import launch  # Imports JAX, so it comes last.

    launch.silence_libraries()
    launch.main()
