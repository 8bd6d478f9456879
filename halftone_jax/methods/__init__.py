"""From gray images to halftones."""
