"""Image files to arrays and back."""

from halftone_jax.images.folders import find_files, find_images, is_image_name
from halftone_jax.images.page import FileInMemory, ImageError, IndexedPage, Page, Source
from halftone_jax.images.reading import read_gray, read_pages
from halftone_jax.images.writing import write_pages

__all__ = [
    "FileInMemory",
    "ImageError",
    "IndexedPage",
    "Page",
    "Source",
    "find_files",
    "find_images",
    "is_image_name",
    "read_gray",
    "read_pages",
    "write_pages",
]
