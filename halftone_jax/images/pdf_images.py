"""Decodes one image of a PDF: by pikepdf or, for spot colours and rare codings, by PDFium."""

import contextlib
import io
import threading

import pikepdf
from pikepdf import Dictionary, Name, PdfImage, PdfInlineImage
from PIL import Image

from halftone_jax.images.frames import Unsupported

_NOT_READ = "an image has a colour space or a coding that is not read"
_PDFIUM = threading.Lock()  # No two threads may be in it, even for different documents.


def decode(image: pikepdf.Stream | PdfInlineImage, resources: pikepdf.Object) -> Image.Image:
    """The image at its own pixels, with its mask as alpha. A stencil is black where it paints."""
    if isinstance(image, pikepdf.Stream):
        _black_ink_as_gray(image)
    with contextlib.suppress(pikepdf.UnsupportedImageTypeError, NotImplementedError):
        source = PdfImage(image) if isinstance(image, pikepdf.Stream) else image
        # Of a spot colour, pikepdf would give the amounts of ink, which look like a negative.
        if not (source.is_separation or source.is_device_n):
            decoded = source.as_pil_image()
            plain = decoded.copy()  # Without a JPEG's orientation, which a PDF takes no notice of.
            plain.info = {"icc_profile": decoded.info.get("icc_profile")}
            return plain
    return _rendered(_page_of(image, resources))


def _black_ink_as_gray(image: pikepdf.Stream) -> None:
    """Printers' files hold halftones as tints of black ink, which a viewer shows as dark gray."""
    space = image.get("/ColorSpace")
    if not isinstance(space, pikepdf.Array) or space[0] != Name.Separation:
        return
    # JPEG 2000 takes no notice of /Decode.
    if str(space[1]) in ("/Black", "/All") and "/JPXDecode" not in PdfImage(image).filters:
        image.Decode = [1 - float(tint) for tint in image.get("/Decode", (0, 1))]
        image.ColorSpace = Name.DeviceGray


def _page_of(image: pikepdf.Stream | PdfInlineImage, resources: pikepdf.Object) -> bytes:
    """A PDF that draws only this image, with a pixel to each point."""
    entries = image if isinstance(image, pikepdf.Stream) else image.obj
    size, file = (int(entries.Width), int(entries.Height)), io.BytesIO()
    with pikepdf.new() as document:
        page = document.add_blank_page()
        page.MediaBox = [0, 0, *size]
        if isinstance(image, pikepdf.Stream):
            page.Resources.XObject = Dictionary(Image=document.copy_foreign(image))
            drawing = b"/Image Do"
        else:
            if "/ColorSpace" in resources:  # Only an indirect object can be copied.
                spaces = Dictionary(dict(resources.ColorSpace)).with_same_owner_as(resources)
                page.Resources.ColorSpace = document.copy_foreign(spaces)
            drawing = image.unparse()
        page.Contents = document.make_stream(b"%d 0 0 %d 0 0 cm " % size + drawing)
        document.save(file, compress_streams=False)
    return file.getvalue()


def _rendered(content: bytes) -> Image.Image:
    import pypdfium2  # Few files need it.

    with _PDFIUM, pypdfium2.PdfDocument(content) as document:
        page = document[0]
        clear = (0, 0, 0, 0)
        with contextlib.closing(page.render(fill_color=clear, no_smoothimage=True)) as bitmap:
            image = bitmap.to_pil().copy()
        least_alpha, most_alpha = image.getchannel("A").getextrema()
        if not most_alpha:  # It is blank, or PDFium has passed over what it cannot decode.
            try:
                next(page.get_objects()).get_bitmap().close()
            except (pypdfium2.PdfiumError, StopIteration) as error:
                raise Unsupported(_NOT_READ) from error
    return image.convert("RGB") if least_alpha == 255 else image
