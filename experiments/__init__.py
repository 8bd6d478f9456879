"""The studies behind `python -m experiments.run`."""
