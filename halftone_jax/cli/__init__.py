"""The halftone-jax command, a module per subcommand."""
