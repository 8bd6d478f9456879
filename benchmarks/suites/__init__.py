"""A module per feature, each with `comparisons(photos)`, which yields `timing.Comparison`s."""
