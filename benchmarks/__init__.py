"""halftone-jax timed beside its peers."""
