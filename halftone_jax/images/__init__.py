"""Image files to arrays and back.

Reading. tifffile and libtiff decode TIFF, pikepdf and PDFium PDF, libheif HEIC, Pillow the rest.
- Gray of 9 to 32 bits becomes 16-bit over the full range. Floats must lie in [0, 1]. Deeper colour,
  and deeper gray with alpha, become 8 bits a channel.
- A palette, CMYK, Lab, YCbCr or a white-is-zero TIFF gives the tones that it stands for.
- An ICC profile is applied with the relative colorimetric intent and black point compensation,
  unless it is broken or within 3 steps of sRGB, or the picture is a halftone: one of at most 16
  levels a channel or 256 colours, which somewhere alternate from pixel to pixel. PNG's gamma and
  the nclx codes of HEIC and AVIF are ignored.
- The dpi comes from the format's own field, or else from EXIF, and turns with the page.
- Thumbnails, masks, previews and layers are no pages. Raw mosaics and 16-bit PSD are not read.
- Of a PDF, a stencil gives its colour on white, and a masked image comes at its own resolution and
  not the mask's. Images under 16 pixels a side, and stencils under 100, are passed over as rules
  and letters. An image that several pages draw is a picture on each.

Writing. PBM holds black and white, PGM gray, and GIF 256 colours; the others hold gray and colour.
- An indexed file has all of its palette in order, which GIF and BMP fill up with black to a power
  of two. TIFF's indices have 8 bits. netpbm gets the colours themselves.
- An animation keeps its times and its number of plays, and has one palette if 256 colours serve all
  frames. APNG joins equal frames. All frames are in memory at once.

A page that `restore` leaves alone is turned upright, and keeps:
- in a TIFF, its samples with their depth, alpha, palette, CMYK or Lab, its profile, and its TIFF,
  EXIF and XMP tags except GPS and maker notes;
- in a PNG, up to 16 bits with alpha or palette, its profile, EXIF and XMP;
- in netpbm, up to 16 bits in sRGB; in a GIF or BMP, its pixels as read, and in a GIF what is clear.
A depth such as 12 bits grows to the next usual one. Deep colour is kept only from TIFF, PNG and raw
netpbm, and a big-endian BigTIFF loses its tags.
"""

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
