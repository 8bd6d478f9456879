"""Lays patches over the pictures of a PDF, and keeps all that it holds, those pictures too."""

import contextlib
import hashlib
import itertools
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pikepdf
from pikepdf import Name

from halftone_jax.core.pixels import to_bytes
from halftone_jax.images import pdf
from halftone_jax.images.page import Box, Patch, Source
from halftone_jax.images.reading import open_source, reading

_BYTES_IN_MEMORY = 128 << 20  # pikepdf holds new streams until the document is saved.


class PatchedPicture(NamedTuple):
    """The patches for the picture that `read_pages` gave these numbers."""

    number: int
    image_number: int
    patches: Sequence[Patch]


def write_patched(
    source: Source,
    pictures: Iterable[PatchedPicture],
    output: BinaryIO,
    on_skip: Callable[[PatchedPicture, str], object],
) -> None:
    """Writes `source` with each patch drawn right after the image that it covers.

    Args:
        source: A PDF.
        pictures: In the order of their pages.
        output: Takes the new PDF.
        on_skip: Hears of a picture that stays as it is, and why.
    """
    with contextlib.ExitStack() as stack:
        with reading(source):
            file, size = open_source(source)
            # The size tells our names from those of an earlier run, which made the file larger.
            editor = _Editor(_open(stack, file), f"/Patch{size:x}_", on_skip)
        for number, of_page in itertools.groupby(pictures, lambda picture: picture.number):
            patched = list(of_page)
            with reading(source):
                editor.patch_page(number, patched)
            if editor.new_bytes > _BYTES_IN_MEMORY:
                spool = tempfile.TemporaryFile()  # noqa: SIM115
                _save(source, editor.document, spool)
                stack.close()
                editor = _Editor(_open(stack, spool), editor.prefix, on_skip)
        _save(source, editor.document, output)


def _open(stack: contextlib.ExitStack, file: Any) -> pikepdf.Pdf:
    return stack.enter_context(pdf.open_document(stack.enter_context(file)))


def _save(source: Source, document: pikepdf.Pdf, file: Any) -> None:
    """A failure is the fault of the source, unless it is the disk's."""
    options: dict[str, Any] = (
        {"encryption": True}  # Keeps the owner's password and permissions.
        if document.is_encrypted
        else {"stream_decode_level": pikepdf.StreamDecodeLevel.none, "deterministic_id": True}
    )
    try:
        # Version 1.3 is for images with a mask.
        document.save(file, fix_metadata_version=False, min_version="1.3", **options)
        pdf.check_sound(document)
    except OSError:
        raise
    except Exception:
        with reading(source):
            raise


class _Editor:
    def __init__(
        self, document: pikepdf.Pdf, prefix: str, on_skip: Callable[[PatchedPicture, str], object]
    ) -> None:
        self.document, self.prefix, self.new_bytes = document, prefix, 0
        self._on_skip = on_skip
        self._images: dict[str, pikepdf.Stream] = {}  # Pages that share an image share its patches.

    def patch_page(self, number: int, patched: Sequence[PatchedPicture]) -> None:
        pictures = pdf.pictures_of(self.document.pages[number - 1].obj)
        owners: dict[tuple[int, int], Any] = {}
        insertions: dict[tuple[int, int], dict[int, list[Any]]] = {}
        for entry in patched:
            picture = pictures[entry.image_number - 1]
            if any(part.name.startswith(self.prefix) for part, _ in picture.parts):
                continue  # It lies in a form that an earlier page draws too.
            if picture.parts[0][0].shows_through:
                self._on_skip(entry, "what lies under the picture shows through it")
                continue
            for part, instructions in self._drawings(picture, entry.patches):
                owners[part.owner.objgen] = part.owner
                insertions.setdefault(part.owner.objgen, {}).setdefault(part.step, instructions)
        for key, owner in owners.items():
            self._insert(owner, insertions[key])

    def _drawings(
        self, picture: pdf.Picture, patches: Sequence[Patch]
    ) -> Iterator[tuple[pdf.Placement, list[Any]]]:
        """Each strip gets its own pieces, since a clipping path may end at its edges."""
        turn = picture.turn
        stored = [
            Patch(turn.undo_box(box, picture.size), turn.undo(pixels), turn.undo(mask).copy())
            for box, pixels, mask in patches
        ]
        for part, part_box in reversed(picture.parts):
            instructions = []
            for patch in stored:
                if piece := _take(patch, part_box):
                    name = self._add_image(piece, part)
                    box = pdf.shifted(piece.box, -part_box[0], -part_box[1])
                    instructions += _drawing(name, box, part.size)
            if instructions:
                yield part, instructions

    def _add_image(self, piece: Patch, part: pdf.Placement) -> str:
        samples = np.atleast_3d(to_bytes(piece.pixels).T).transpose(1, 0, 2)
        # Predictor 2: each sample less the one to its left. What the mask hides stays, because
        # viewers blend it in along the mask's edge.
        steps = np.diff(samples, axis=1, prepend=np.uint8(0))
        content = zlib.compress(steps.tobytes())
        holes = b"" if piece.mask.all() else zlib.compress(np.packbits(~piece.mask, 1).tobytes())
        height, width, channels = samples.shape
        digest = hashlib.sha256(repr(samples.shape).encode() + content + holes).hexdigest()
        name = self.prefix + digest[:16]
        if name not in self._images:
            entries = {"Type": Name.XObject, "Subtype": Name.Image, "Filter": Name.FlateDecode}
            entries |= {"Width": width, "Height": height}
            self._images[name] = image = self.document.make_stream(
                content,
                ColorSpace=Name.DeviceGray if channels == 1 else Name.DeviceRGB,
                BitsPerComponent=8,
                DecodeParms=pikepdf.Dictionary(Predictor=2, Colors=channels, Columns=width),
                **entries,
            )
            if holes:
                image.Mask = self.document.make_stream(holes, ImageMask=True, **entries)
            self.new_bytes += len(content) + len(holes)
        if "/Resources" not in part.owner:
            part.owner.Resources = part.resources
        if "/XObject" not in part.owner.Resources:
            part.owner.Resources.XObject = pikepdf.Dictionary()
        part.owner.Resources.XObject[name] = self._images[name]
        return name

    def _insert(self, owner: Any, after_step: dict[int, list[Any]]) -> None:
        instructions = []
        for step, instruction in enumerate(pikepdf.parse_content_stream(owner)):
            instructions += [instruction, *after_step.get(step, ())]
        content = zlib.compress(pikepdf.unparse_content_stream(instructions))
        self.new_bytes += len(content)
        if isinstance(owner, pikepdf.Stream):
            owner.write(content, filter=Name.FlateDecode)
        else:  # A new stream, because other pages may share the old.
            owner.Contents = self.document.make_stream(content, Filter=Name.FlateDecode)


def _take(patch: Patch, within: Box) -> Patch | None:
    """Cuts the part within a box out of the mask of a patch."""
    left, top = map(max, patch.box[:2], within[:2], strict=True)
    right, bottom = map(min, patch.box[2:], within[2:], strict=True)
    if left >= right or top >= bottom:
        return None
    first, above, last, below = pdf.shifted(
        (left, top, right, bottom), -patch.box[0], -patch.box[1]
    )
    window = np.s_[..., above:below, first:last]
    mask = patch.mask[window].copy()
    patch.mask[window] = False
    return Patch((left, top, right, bottom), patch.pixels[window], mask) if mask.any() else None


def _drawing(name: str, box: Box, size: tuple[int, int]) -> list[Any]:
    """Draws an image over a box of another, which has this size and fills the unit square."""
    left, top, right, bottom = np.divide(box, size * 2)
    matrix = (right - left, 0, 0, bottom - top, left, 1 - bottom)
    operands = [Decimal(f"{value:.9f}") for value in matrix]
    steps: list[Any] = [([], "q"), (operands, "cm"), ([Name(name)], "Do"), ([], "Q")]
    return [(values, pikepdf.Operator(operator)) for values, operator in steps]
