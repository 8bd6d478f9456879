"""Make halftones and identify the algorithm that made them."""
