"""Runs a study: python -m experiments.run --flagfile=experiments/configs/NAME.cfg [FLAGS]."""

from halftone_jax.cli import cache, process

if __name__ == "__main__":
    process.handle_signals()
    cache.enable()
    from experiments import launch  # Imports JAX, so it comes last.

    launch.silence_libraries()
    launch.main()
