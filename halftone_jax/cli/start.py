"""The installed entry point, which imports nothing until Ctrl-C is safe."""

import os
import signal


def start() -> None:
    """Runs the command. Ctrl-C during its imports ends it without a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Files have their own threads. On a busy machine, NumPy's would mostly wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from halftone_jax.cli.main import run

    run()
