"""From halftones to numbers."""
