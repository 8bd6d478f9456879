"""The installed entry point, which imports nothing until Ctrl-C is safe."""

import signal


def start() -> None:
    """Runs the command. Ctrl-C during its imports ends it without a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from halftone_jax.cli.main import run

    run()
