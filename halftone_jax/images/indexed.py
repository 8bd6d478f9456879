"""Indexed PNG, GIF and BMP, still or animated, with one palette whose order is kept."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import GifImagePlugin, Image

from halftone_jax.core.pillow_images import Refusal
from halftone_jax.core.pixels import to_bytes
from halftone_jax.images import png
from halftone_jax.images.page import INCHES_PER_METRE, Dpi, IndexedPage, Page, Timing

DEPTHS = (1, 2, 4, 8)
_CLEAR_COLOUR = (255, 255, 255)  # For viewers that know no transparency.
_LEAVE, _RESTORE_BACKGROUND = 1, 2  # What a GIF does with a frame before the next.


class Indexed(NamedTuple):
    """The frames of one file.

    Attributes:
        frames: uint8 [height, width] each.
        palette: uint8 [colours, 3].
        depth: Bits a pixel.
        clear: The index that is transparent, which is the last.
        is_gray: Whether the palette is every gray of this depth, so that PNG needs none.
    """

    frames: list[np.ndarray]
    palette: np.ndarray
    depth: int
    clear: int | None = None
    is_gray: bool = False


def to_indexed(pages: Sequence[Page | IndexedPage], depth: int | None) -> Indexed | None:
    """At `depth`, or the least that serves. None if there are over 256 colours and no `depth`."""
    if not (found := _one_palette(pages)):
        if depth:
            raise Refusal(f"a depth of {depth} cannot hold over 256 colours")
        return None
    frames, palette = found
    clear = None
    if not all(page.opaque is None or page.opaque.all() for page in pages):
        clear, palette = len(palette), np.vstack([palette, np.array([_CLEAR_COLOUR], np.uint8)])
    if len(palette) > 1 << (depth or 8):
        if not depth and isinstance(pages[0], Page):
            return None
        included = "" if clear is None else ", the clear one included"
        raise Refusal(f"a depth of {depth or 8} cannot hold {len(palette)} colours{included}")
    if clear is not None:
        frames = [
            frame if page.opaque is None else np.where(page.opaque, frame, np.uint8(clear))
            for frame, page in zip(frames, pages, strict=True)
        ]
    elif depth and isinstance(pages[0], Page):
        step = 255 // (2**depth - 1)
        if (palette == palette[:, :1] // step * step).all():  # Devices take an index as a gray.
            ramp = np.arange(0, 256, step, dtype=np.uint8).repeat(3).reshape(-1, 3)
            return Indexed(
                [(palette[:, 0] // step)[frame] for frame in frames], ramp, depth, None, True
            )
    depth = depth or next(bits for bits in DEPTHS if len(palette) <= 1 << bits)
    return Indexed(frames, palette, depth, clear)


def _one_palette(
    pages: Sequence[Page | IndexedPage],
) -> tuple[list[np.ndarray], np.ndarray] | None:
    indexed = [page for page in pages if isinstance(page, IndexedPage)]
    if len(indexed) == len(pages) and len({page.palette.tobytes() for page in indexed}) == 1:
        return [page.indices for page in indexed], indexed[0].palette
    codes, used = [], set()
    for page in pages:
        planes = np.broadcast_to(to_bytes(pixels := pixels_of(page)), (3, *pixels.shape[-2:]))
        image = Image.merge("RGB", [Image.fromarray(plane) for plane in planes])
        if pixels.dtype == np.uint16 or not (colours := image.getcolors(256)):
            return None
        used |= {colour for _, colour in colours}
        if len(used) > 256:
            return None
        codes.append(planes)
    palette = np.array(sorted(used), np.uint8)
    order = _packed(palette.T)
    return [np.searchsorted(order, _packed(planes)).astype(np.uint8) for planes in codes], palette


def _packed(planes: np.ndarray) -> np.ndarray:
    return (planes[0].astype(np.uint32) << 8 | planes[1]) << 8 | planes[2]


def pixels_of(page: Page | IndexedPage) -> np.ndarray:
    """The grays or colours themselves, laid out as in a `Page`."""
    if isinstance(page, Page):
        return page.pixels
    is_gray = (page.palette == page.palette[:, :1]).all()
    return page.palette[:, 0][page.indices] if is_gray else page.palette.T[:, page.indices]


def encode_png(picture: Indexed, dpi: Dpi | None) -> bytes:
    """The first frame."""
    palette = None if picture.is_gray else picture.palette
    return png.encode_dots(picture.frames[0], picture.depth, dpi, palette, picture.clear)


def encode_gif(picture: Indexed, timings: Sequence[Timing] = ()) -> bytes:
    """Frame by frame, because Pillow's `save` merges frames and gives them their own palettes."""
    shared: dict[str, Any] = {} if picture.clear is None else {"transparency": picture.clear}
    if timings:
        shared["disposal"] = _LEAVE if picture.clear is None else _RESTORE_BACKGROUND
    images = to_pillow(picture)
    images[0].info["version"] = b"89a"
    plays = timings[0].plays if timings else 1
    info = {"background": picture.clear or 0, "loop": None if plays == 1 else max(plays - 1, 0)}
    blocks, _ = GifImagePlugin.getheader(images[0], info=info)
    # A GIF counts hundredths of a second. Rounding the times, not the delays, keeps the pace.
    ends = np.rint(np.cumsum([0, *(timing.milliseconds for timing in timings)]) / 10) * 10
    for image, delay in zip(images, np.diff(ends) if timings else [0], strict=True):
        blocks += GifImagePlugin.getdata(image, duration=min(delay, 655350), **shared)
    return b"".join(blocks) + b";"


def to_pillow(picture: Indexed) -> list[Image.Image]:
    """Pillow takes the depth from the palette's length, so black fills that up where needed."""
    least = {1: 1, 2: 3, 4: 5, 8: 17}[picture.depth]
    missing = (1 << picture.depth) - len(picture.palette) if len(picture.palette) < least else 0
    images = [Image.fromarray(frame) for frame in picture.frames]
    for image in images:
        image.putpalette(picture.palette.tobytes() + bytes(3 * missing))
    return images


def encode_bmp(picture: Indexed, dpi: Dpi | None) -> bytes:
    """Pillow writes no 4-bit BMP, which is what many e-paper boards read."""
    depth = 4 if picture.depth == 2 else picture.depth  # Only Windows CE had 2 bits.
    height, width = picture.frames[0].shape
    rows = png.pack_rows(picture.frames[0][::-1], depth)
    data = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))).tobytes()
    table = np.zeros((1 << depth, 4), np.uint8)  # Whole, for firmware that reads no count.
    table[: len(picture.palette), :3] = picture.palette[:, ::-1]
    per_metre = [round(value * INCHES_PER_METRE) for value in dpi or (0, 0)]
    start = 14 + 40 + table.size
    file_header = struct.pack("<2sI4xI", b"BM", start + len(data), start)
    layout = struct.pack(
        "<IiiHH4xIiiI4x", 40, width, height, 1, depth, len(data), *per_metre, len(table)
    )
    return file_header + layout + table.tobytes() + data
