"""Halftones in the colours of a palette."""
