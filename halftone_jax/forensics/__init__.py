"""Whole answers: which method made a halftone, with what recipe, and from what picture."""
