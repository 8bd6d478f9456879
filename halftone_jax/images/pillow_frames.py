"""The frames of the formats that Pillow decodes."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, PpmImagePlugin
from PIL.ExifTags import Base as Tag

from halftone_jax.core import pillow_images
from halftone_jax.core.pillow_images import Refusal, orientation_of, to_16_bits, upright
from halftone_jax.core.pixels import WHITE, to_bytes
from halftone_jax.images.frames import TRUNCATED, Frame, check_size, descriptive_tags, upright_dpi
from halftone_jax.images.page import Dpi, Page, StoredPage, Timing

# Further frames in these are previews, depth maps or layers of the first.
_SINGLE_PAGE_FORMATS = ("MPO", "PSD")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_RAW_NETPBM = (b"P4", b"P5", b"P6")
_NETPBM_EXTENSIONS = {"1": "pbm", "L": "pgm", "I": "pgm", "I;16": "pgm", "RGB": "ppm"}
_DEEP_PNG_MODES = {"LA;16B": "LA", "RGB;16B": "RGB", "RGBA;16B": "RGBA"}
_PNG_KEYWORDS = {
    "Title": Tag.DocumentName,
    "Author": Tag.Artist,
    "Description": Tag.ImageDescription,
    "Copyright": Tag.Copyright,
    "Software": Tag.Software,
}
_STORED_MODES = ("L", "LA", "La", "P", "RGB", "RGBA", "RGBa", "CMYK", "LAB")


class PillowFrame(Frame):
    """The current frame of a Pillow image."""

    def __init__(self, image: Image.Image, file: BinaryIO | None = None) -> None:
        super().__init__(*image.size)
        self._image, self._file = image, file
        self.is_animated = image.format in _ANIMATED_FORMATS and getattr(image, "n_frames", 1) > 1
        self.extensions = (str(image.format).lower(),)

    def decode(self, colour: bool, transparency: bool) -> Page:
        image = self._image
        pixels = pillow_images.to_pixels(image, colour=colour)
        opaque = pillow_images.to_opaque(image) if transparency else None
        timing = _timing(image) if self.is_animated else None
        page = Page(pixels, _resolution(image), self.number, self.image_number, opaque, timing)
        # Free Pillow's copy while the caller works on ours, unless a next frame is drawn over it.
        if not self.is_animated:
            image.im = Image.new("L", (0, 0)).im
        return page

    def stored(self) -> StoredPage:
        image = self._image
        samples, mode = self._samples()
        tags = Image.Exif()
        with contextlib.suppress(Exception):  # Broken tags do not cost the picture.
            tags = descriptive_tags(image.getexif())
        for keyword, text in getattr(image, "text", {}).items():
            if keyword in _PNG_KEYWORDS:
                tags.setdefault(_PNG_KEYWORDS[keyword], text.encode())
        if isinstance(xmp := image.info.get("xmp"), bytes):
            tags[Tag.XMLPacket] = xmp
        return StoredPage(
            np.moveaxis(upright(np.moveaxis(samples, 2, 0), orientation_of(image)), 0, 2),
            mode,
            _resolution(image),
            _palette(image) if mode == "P" else None,
            image.info.get("icc_profile") or None,
            tags,
        )

    def _samples(self) -> tuple[np.ndarray, str]:
        image = self._image
        tiles = getattr(image, "tile", None)
        is_still_png = image.format == "PNG" and not self.is_animated
        if is_still_png and tiles and self._file and tiles[0].args in _DEEP_PNG_MODES:
            import imagecodecs  # Pillow has no mode for these.

            self._file.seek(0)
            samples = imagecodecs.png_decode(self._file.read())
            return samples, {2: "LA", 3: "RGB", 4: "RGBA"}[samples.shape[2]]
        pillow_images.load(image)
        if image.mode.startswith("I"):
            gray = np.asarray(image).astype(np.uint16)
            if "transparency" not in image.info:
                return gray[..., None], "L"
            return np.dstack([gray, (gray != image.info["transparency"]) * np.uint16(WHITE)]), "LA"
        if image.has_transparency_data and image.mode not in ("P", "LA", "La", "RGBA", "RGBa"):
            image = image.convert("LA" if image.mode in ("1", "L") else "RGBA")
        if image.mode == "1":
            is_white = np.asarray(image).view(np.uint8) != 0
            return (is_white ^ pillow_images.is_negative(image))[..., None], "L"
        if image.mode == "F":
            return np.asarray(image)[..., None], "L"
        image = image if image.mode in _STORED_MODES else image.convert("RGB")
        return np.atleast_3d(np.asarray(image)), image.mode


class _NetpbmFrame(PillowFrame):
    """A raw picture whose white is not 255, which Pillow would rescale by a loop in Python."""

    def __init__(self, header: Image.Image, file: BinaryIO, white: int) -> None:
        super().__init__(header)
        self._data, self._start, self._white = file, file.tell(), white

    def decode(self, colour: bool, transparency: bool) -> Page:
        is_deep = self._image.mode == "I"
        self._image = Image.fromarray(self._rescaled(is_deep))
        return super().decode(colour, transparency)

    def _samples(self) -> tuple[np.ndarray, str]:
        samples = np.atleast_3d(self._rescaled(self._white > 255))
        return samples, "RGB" if self._image.mode == "RGB" else "L"

    def _rescaled(self, is_deep: bool) -> np.ndarray:
        dtype = np.dtype(">u2" if self._white > 255 else "u1")
        table = to_16_bits(np.arange(1 << 8 * dtype.itemsize), self._white)
        table = table if is_deep else to_bytes(table)
        width, height = self.size
        shape = (height, width, 3) if self._image.mode == "RGB" else (height, width)
        samples = np.empty(shape, table.dtype)
        self._data.seek(self._start)
        for row in samples:
            row.flat = table[np.frombuffer(self._data.read(row.size * dtype.itemsize), dtype)]
        return samples


def frames(image: ImageFile.ImageFile, file: BinaryIO, size: int) -> Iterator[Frame]:
    """Yields each frame of a file of `size` bytes."""
    if image.format == "PPM":
        yield from _netpbm_frames(image, file, size)
        return
    check_size(*image.size)
    if image.format in _SINGLE_PAGE_FORMATS:
        yield PillowFrame(image, file)
        return
    first = 1 if image.info.get("default_image") else 0  # An APNG's stand-in for older viewers.
    for index in range(first, getattr(image, "n_frames", 1)):
        image.seek(index)
        yield PillowFrame(image, file)


def _netpbm_frames(image: ImageFile.ImageFile, file: BinaryIO, size: int) -> Iterator[Frame]:
    """Raw netpbm files may hold one picture after another, of which Pillow sees the first."""
    while True:
        check_size(*image.size)
        codec, _, start, arguments = image.tile[0]
        if image.mode == "F":
            yield PillowFrame(image)
            return
        extensions = (_NETPBM_EXTENSIONS.get(image.mode, "ppm"), "pnm")
        white = (
            arguments[-1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
        )
        samples = -(-image.width // 8) if image.mode == "1" else image.width * len(image.getbands())
        is_plain = codec == "ppm_plain"
        end = size if is_plain else start + image.height * samples * (2 if white > 255 else 1)
        if end > size:
            raise Refusal(TRUNCATED)
        file.seek(start)
        frame = _NetpbmFrame(image, file, white) if codec == "ppm" else PillowFrame(image)
        frame.extensions = extensions
        yield frame
        file.seek(end)
        while (letter := file.read(1)).isspace():
            end += 1
        if letter + file.read(1) not in _RAW_NETPBM:
            return
        file.seek(end)
        image = PpmImagePlugin.PpmImageFile(file)


def _palette(image: Image.Image) -> np.ndarray:
    """With black for indices that lie past its end, as Pillow shows them."""
    image = image.copy()
    image.apply_transparency()
    mode = "RGBA" if image.has_transparency_data else "RGB"
    palette = np.array(image.getpalette(mode), np.uint8).reshape(-1, len(mode))
    missing = max(0, int(np.asarray(image).max()) + 1 - len(palette))
    return np.vstack(
        [palette, np.tile(np.array([0, 0, 0, 255], np.uint8)[: len(mode)], (missing, 1))]
    )


def _timing(image: Image.Image) -> Timing:
    plays = image.info.get("loop")
    if image.format == "GIF":  # It counts the repeats, and without a count there are none.
        plays = 1 if plays is None else plays and plays + 1
    return Timing(image.info.get("duration", 0), plays or 0)


def _resolution(image: Image.Image) -> Dpi | None:
    orientation = orientation_of(image)
    across, down = map(float, image.info.get("dpi", (0, 0)))
    if image.format == "PCX" and (across, down) == image.size:  # Many programs put that there.
        return None
    # Without a JFIF unit, Pillow makes up 72, or takes the EXIF value across for both.
    is_jpeg_without_unit = image.format in ("JPEG", "MPO") and not image.info.get("jfif_unit")
    if not is_jpeg_without_unit and (dpi := upright_dpi(across, down, orientation)):
        return dpi
    try:
        exif = image.getexif()
        across = float(exif[Tag.XResolution])
        down = float(exif.get(Tag.YResolution, across))
        return upright_dpi(across, down, orientation, exif.get(Tag.ResolutionUnit, 2))
    except Exception:  # Missing or broken tags.
        return None
