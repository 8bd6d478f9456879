"""Finds the pictures that the pages of a PDF draw, through pikepdf."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pikepdf
from pikepdf import Matrix, Name, Rectangle
from PIL import Image

from halftone_jax.core import pillow_images
from halftone_jax.core.pillow_images import Refusal
from halftone_jax.core.pixels import to_bytes
from halftone_jax.images import pdf_images
from halftone_jax.images.frames import Frame, check_size, upright_dpi
from halftone_jax.images.page import Box, Dpi, Page, StoredPage
from halftone_jax.images.pillow_frames import PillowFrame

Colour = tuple[int, ...]

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_UNIT_SQUARE = (0, 0, 1, 1)
_FILLS = ("f", "F", "f*", "B", "B*", "b", "b*")
_DEVICE_SPACES = ("/DeviceGray", "/DeviceRGB", "/DeviceCMYK")
_MAX_FORMS = 100_000  # Drawn by one page. Forms within forms can multiply without end.
_LEAST_SIDE = 16  # Smaller images are rules and bullets.
_LEAST_STENCIL_SIDE = 100  # Some programs draw each letter as a stencil.
_GRID_SLACK = 0.35  # Pixels. Positions are often rounded to a hundredth of a point.
# Slips of well-known programs that every viewer passes over, and that lose nothing.
_HARMLESS = re.compile(
    "a common error|reported number of objects|duplicated key|stream keyword|extraneous whitespace"
    "|accepting invalid xref|input stream is complete|; overriding|MediaBox is undefined"
    "|Resources is missing|a new page object as a copy|converting to indirect"
)


class Placement(NamedTuple):
    """One drawing of an image.

    Attributes:
        image: A `PdfImage`'s stream, or a `PdfInlineImage`.
        name: What the resources call it; empty for an inline image.
        size: Width and height.
        matrix: From the unit square to the page.
        ink: For a stencil, the colour that it paints.
        owner: The page or form whose content draws it.
        step: Which instruction of that content.
        resources: Those that the content draws on.
        shows_through: Whether it has holes, and lies on something other than white paper.
    """

    image: Any
    name: str
    size: tuple[int, int]
    matrix: Matrix
    ink: Colour | None
    owner: pikepdf.Object
    step: int
    resources: pikepdf.Object
    shows_through: bool

    @property
    def from_pixels(self) -> Matrix:
        """From column and row to the page."""
        return Matrix(1 / self.size[0], 0, 0, -1 / self.size[1], 0, 1) @ self.matrix


class Turn(NamedTuple):
    """From stored to upright pixels: the steps down and across, and then perhaps a transpose."""

    down: int
    across: int
    transposes: bool

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels[..., :: self.down, :: self.across]
        return pixels.mT if self.transposes else pixels

    def undo(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.mT if self.transposes else pixels)[..., :: self.down, :: self.across]

    def undo_box(self, box: Box, stored_size: tuple[int, int]) -> Box:
        left, top, right, bottom = (box[1], box[0], box[3], box[2]) if self.transposes else box
        if self.across < 0:
            left, right = stored_size[0] - right, stored_size[0] - left
        if self.down < 0:
            top, bottom = stored_size[1] - bottom, stored_size[1] - top
        return left, top, right, bottom


class Picture(Frame):
    """Images that are drawn in a row on one grid of pixels, and touch: strips, tiles, patches.

    Attributes:
        parts: Each image, with its box in the picture as stored.
        turn: What brings the picture upright, as the page is shown.
    """

    extensions = ("pdf",)

    def __init__(self, parts: list[tuple[Placement, Box]], page: pikepdf.Object) -> None:
        left, top, right, bottom = _hull([box for _, box in parts])
        super().__init__(right - left, bottom - top)
        self.parts = [(part, shifted(box, -left, -top)) for part, box in parts]
        shown = parts[0][0].from_pixels @ Matrix().rotated(-int(page.get("/Rotate", 0)))
        if abs(shown.b) > abs(shown.a):  # On a page, y grows upwards.
            self.turn = Turn(_sign(shown.c), _sign(-shown.b), True)
        else:
            self.turn = Turn(_sign(-shown.d), _sign(shown.a), False)
        self._points_per_unit = float(page.get("/UserUnit", 1))

    def decode(self, colour: bool, transparency: bool) -> Page:
        first = self.parts[0][0]
        if len(self.parts) == 1 and first.ink is None:
            pixels = pillow_images.to_pixels(_decoded(first), colour=colour)
        else:
            pixels = pillow_images.to_pixels(self._joined(), colour=colour)
        pixels = np.ascontiguousarray(self.turn.apply(pixels))
        return Page(pixels, self._dpi(), self.number, self.image_number)

    def stored(self) -> StoredPage:
        first = self.parts[0][0]
        is_plain = len(self.parts) == 1 and first.ink is None
        stored = PillowFrame(_decoded(first) if is_plain else self._joined()).stored()
        samples = np.moveaxis(self.turn.apply(np.moveaxis(stored.samples, 2, 0)), 0, 2)
        return dataclasses.replace(stored, samples=samples, dpi=self._dpi())

    def _joined(self) -> Image.Image:
        canvas = Image.new("L", self.size, "white")
        for part, box in self.parts:
            image = _decoded(part)
            pixels = to_bytes(pillow_images.to_pixels(image, colour=True))
            if part.ink is None:
                opaque = pillow_images.to_opaque(image)
                paint = Image.fromarray(pixels if pixels.ndim == 2 else np.moveaxis(pixels, 0, 2))
            else:
                opaque, is_gray = pixels == 0, len(set(part.ink)) == 1
                paint = Image.new(
                    *(("L", part.size, part.ink[0]) if is_gray else ("RGB", part.size, part.ink))
                )
            if paint.mode != canvas.mode == "L":
                canvas = canvas.convert("RGB")
            canvas.paste(paint, box[:2], None if opaque is None else Image.fromarray(opaque))
        return canvas

    def _dpi(self) -> Dpi | None:
        """From all the parts, since the rounding of one thin strip's height counts for much."""
        pixels = np.sum([part.size for part, _ in self.parts], axis=0)
        matrices = [part.matrix for part, _ in self.parts]
        lengths = np.sum([(math.hypot(m.a, m.b), math.hypot(m.c, m.d)) for m in matrices], axis=0)
        across, down = (72 * pixels / lengths / self._points_per_unit).round(2).tolist()
        return upright_dpi(*((down, across) if self.turn.transposes else (across, down)))


def frames(file: BinaryIO) -> Iterator[Picture]:
    """Yields the pictures page by page, in the order in which they are drawn."""
    with open_document(file) as document:
        for number, page in enumerate(document.pages, 1):
            pictures = pictures_of(page.obj)
            check_sound(document)
            for image_number, picture in enumerate(pictures, 1):
                picture.number, picture.image_number = number, image_number
                yield picture
                check_sound(document)


@contextlib.contextmanager
def open_document(file: BinaryIO) -> Iterator[pikepdf.Pdf]:
    """Opens without repairs, which could lose pages or fonts in silence."""
    try:
        with pikepdf.open(file, attempt_recovery=False, inherit_page_attributes=True) as document:
            check_sound(document)
            yield document
    except pikepdf.PasswordError:
        raise Refusal("the PDF needs a password; `qpdf --decrypt` makes a copy without") from None
    except pikepdf.PdfError as error:
        raise _damage(str(error)) from error


def check_sound(document: pikepdf.Pdf) -> None:
    """qpdf reads a broken object as null, and only warns."""
    for warning in document.get_warnings():
        if not _HARMLESS.search(warning):
            raise _damage(warning)


def _damage(message: str) -> Refusal:
    return Refusal(f"the PDF is damaged or truncated ({message.rpartition(': ')[2]})")


def pictures_of(page: pikepdf.Object) -> list[Picture]:
    """The pictures of a page, without those that are too small to be any."""
    groups: list[list[tuple[Placement, Box]]] = []
    hull: Box = (0, 0, 0, 0)
    for placement in _Interpreter().placements(page, page, Matrix(), _BLACK, ()):
        box = _box_beside(placement, *groups[-1][-1]) if groups else None
        if box and _touch(box, hull):
            groups[-1].append((placement, box))
            hull = _hull([hull, box])
        else:
            hull = (0, 0, *placement.size)
            groups.append([(placement, hull)])
    pictures = (Picture(group, page) for group in groups)
    return [
        picture
        for picture in pictures
        if min(picture.size) >= (_LEAST_STENCIL_SIDE if picture.parts[0][0].ink else _LEAST_SIDE)
    ]


class _Interpreter:
    """Follows as much of a page's content as says where images go, and what lies under them."""

    def __init__(self) -> None:
        self._painted: list[Box] = []
        self._forms = 0

    def placements(
        self, owner: Any, parent: Any, matrix: Matrix, fill: Colour, callers: tuple[Any, ...]
    ) -> Iterator[Placement]:
        """`parent` is the nearest of the owner and its callers that has resources."""
        parent = owner if "/Resources" in owner else parent
        resources = parent.get("/Resources", pikepdf.Dictionary())
        saved: list[tuple[Matrix, Colour, bool]] = []
        path: list[Box] = []
        is_device_space = True
        for step, instruction in enumerate(pikepdf.parse_content_stream(owner)):
            operator, name = str(instruction.operator), ""
            image: Any = None
            if operator == "q":
                saved.append((matrix, fill, is_device_space))
            elif operator == "Q" and saved:
                matrix, fill, is_device_space = saved.pop()
            elif operator == "cm":
                matrix = Matrix(*map(float, instruction.operands)) @ matrix
            elif operator == "cs":
                fill, is_device_space = _BLACK, str(instruction.operands[0]) in _DEVICE_SPACES
            elif operator in ("g", "rg", "k") or (operator in ("sc", "scn") and is_device_space):
                fill, is_device_space = _colour([*map(float, instruction.operands)]), True
            elif operator == "re":
                x, y, width, height = map(float, instruction.operands)
                path.append(_on_page((x, y, x + width, y + height), matrix))
            elif operator in (*_FILLS, "n", "S", "s"):
                self._painted += path if operator in _FILLS and fill != _WHITE else []
                path = []
            elif isinstance(instruction, pikepdf.ContentStreamInlineImage):
                image = instruction.iimage
            elif operator == "Do":
                name = str(instruction.operands[0])
                drawn = resources.get("/XObject", {}).get(name)
                if not isinstance(drawn, pikepdf.Stream):
                    raise _damage(f"{name} is drawn, but missing")
                if drawn.get("/Subtype") == Name.Image:
                    image = drawn
                elif drawn.get("/Subtype") == Name.Form and drawn.objgen not in callers:
                    self._forms += 1
                    if self._forms > _MAX_FORMS:
                        raise Refusal(f"a page draws over {_MAX_FORMS} forms")
                    inner = Matrix(*map(float, drawn.get("/Matrix", (1, 0, 0, 1, 0, 0)))) @ matrix
                    yield from self.placements(drawn, parent, inner, fill, (*callers, drawn.objgen))
            if image is not None and matrix.a * matrix.d != matrix.b * matrix.c:
                entries = image if name else image.obj
                size = int(entries.Width), int(entries.Height)
                if min(size) < 1:
                    raise _damage("an image has no pixels")
                ink = fill if entries.get("/ImageMask") else None
                place = _on_page(_UNIT_SQUARE, matrix)
                has_holes = ink or "/Mask" in entries or "/SMask" in entries
                through = bool(has_holes) and any(_overlap(place, box) for box in self._painted)
                self._painted += [] if ink else [place]
                yield Placement(image, name, size, matrix, ink, owner, step, resources, through)


def _decoded(placement: Placement) -> Image.Image:
    check_size(*placement.size)
    image = pdf_images.decode(placement.image, placement.resources)
    if image.size != placement.size:
        raise _damage("an image has another size than it claims")
    return image


def _colour(values: list[float]) -> Colour:
    if len(values) == 4:
        values = [(1 - ink) * (1 - values[3]) for ink in values[:3]]
    return tuple(round(255 * min(max(value, 0), 1)) for value in (values * 3)[:3]) or _BLACK


def _box_beside(placement: Placement, other: Placement, others_box: Box) -> Box | None:
    """Where an image lies among the pixels of another, or None if it is not on their grid."""
    relative = placement.from_pixels @ other.from_pixels.inverse()
    width, height = map(min, placement.size, other.size, strict=True)
    left, top = round(relative.e), round(relative.f)
    errors = (relative.e - left, (relative.a - 1) * width, relative.b * width)
    errors += (relative.f - top, (relative.d - 1) * height, relative.c * height)  # type: ignore[assignment]
    if max(map(abs, errors)) > _GRID_SLACK:
        return None
    return shifted((0, 0, *placement.size), others_box[0] + left, others_box[1] + top)


def shifted(box: Box, across: int, down: int) -> Box:
    return box[0] + across, box[1] + down, box[2] + across, box[3] + down


def _on_page(corners: tuple[float, ...], matrix: Matrix) -> Box:
    """In whole points, rounded inwards, so that neighbours do not overlap."""
    place = matrix.transform(Rectangle(*corners))
    return math.ceil(place.llx), math.ceil(place.lly), math.floor(place.urx), math.floor(place.ury)


def _hull(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _touch(a: Box, b: Box) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


def _overlap(a: Box, b: Box) -> bool:
    return max(a[0], b[0]) < min(a[2], b[2]) and max(a[1], b[1]) < min(a[3], b[3])


def _sign(value: float) -> int:
    return 1 if value > 0 else -1
