"""One module per study: its `Settings`, which become flags, and `run(settings, folder)`."""
