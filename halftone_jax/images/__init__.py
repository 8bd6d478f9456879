"""Image files to arrays and back, on Pillow."""

from halftone_jax.images.folders import find_files, find_images, is_image_name
from halftone_jax.images.page import ImageError, Page, printable
from halftone_jax.images.reading import read_gray, read_pages

__all__ = [
    "ImageError",
    "Page",
    "find_files",
    "find_images",
    "is_image_name",
    "printable",
    "read_gray",
    "read_pages",
]
