"""Compares finished runs: python -m experiments.compare RUN... [--output_dir=DIR]."""

from halftone_jax.cli import process

if __name__ == "__main__":
    process.handle_signals()
    from experiments.runner import launch  # Imports JAX, so it comes last.

    launch.main(launch.compare)
