"""PDFs are put together here, and PDFium, which shares no code with pikepdf, says how they look."""

import io
import struct
import types
import zlib
from pathlib import Path

import numpy as np
import pikepdf
import pypdfium2
import pytest
from absl import flags
from pikepdf import Dictionary, Name
from PIL import Image

from halftone_jax import images
from halftone_jax.cli import console, conversion
from halftone_jax.images import ImageError, pdf_patches

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (104, 120, 3), np.uint8)
GRAY = RGB[..., 0].copy()
DOTS = np.where(GRAY > 127, 255, 0).astype(np.uint8)
WHOLE_PAGE = "q 120 0 0 104 0 0 cm /A Do Q"
BOX = 8, 16, 88, 70
MASK = np.tri(54, 80, 30, bool)
TEXT = " BT 3 Tr /F 9 Tf 9 9 Td (found by OCR) Tj ET"


def ccitt(compression="group4", dots=DOTS):
    encoded = io.BytesIO()
    Image.fromarray(dots == 0).save(encoded, "TIFF", compression=compression)
    tags = Image.open(encoded).tag_v2
    return encoded.getvalue()[tags[273][0] :][: tags[279][0]]


def aligned_group_4():
    """Each row starts on a byte. A row's code is what it adds to the code of those above it."""
    rows, start = [], 0
    for count in range(1, len(DOTS) + 1):
        bits = np.unpackbits(np.frombuffer(ccitt(dots=DOTS[:count]), np.uint8))
        end = np.flatnonzero(bits)[-1] + 1 - 24  # Less the end-of-block code.
        rows.append(np.packbits(bits[start:end]).tobytes())
        start = end
    return b"".join(rows)


def jbig2():
    """A page, and a generic region that is coded as in Group 4 (T.88, 7.4.8 and 7.4.6)."""
    page = struct.pack(">II8x3x", 120, 104)
    region = struct.pack(">II8xxB", 120, 104, 1) + ccitt()
    segments = enumerate([(48, page), (38, region)])
    return b"".join(struct.pack(">IBxBI", n, kind, 1, len(d)) + d for n, (kind, d) in segments)


def image(pixels=DOTS, **entries):
    """The bytes and entries of an image: 1 bit for dots, or else 8."""
    is_dots = pixels.ndim == 2 and not (pixels % 255).any()
    plain = {"Subtype": Name.Image, "Width": pixels.shape[1], "Height": pixels.shape[0]}
    plain["data"] = zlib.compress((np.packbits(pixels, 1) if is_dots else pixels).tobytes())
    if "ImageMask" not in entries:
        plain["ColorSpace"] = Name.DeviceRGB if pixels.ndim == 3 else Name.DeviceGray
        plain["BitsPerComponent"] = 1 if is_dots else 8
    return {"Filter": Name.FlateDecode} | plain | entries


def write(*contents, size=(120, 104), rotate=0, save=(), **objects):
    """Writes a.pdf, with a page for each content."""
    document = pikepdf.new()
    streams = {}
    for name, entries in (objects or {"A": image()}).items():
        entries = {
            key: streams.get(value, value) if isinstance(value, str) else value
            for key, value in entries.items()
        }
        streams[name] = document.make_stream(**entries)
    font = Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica)
    for content in contents:
        page = document.add_blank_page(page_size=size)
        page.Contents = document.make_stream(content.encode("latin-1"))
        page.Resources = Dictionary(XObject=Dictionary(**streams), Font=Dictionary(F=font))
        page.Rotate = rotate
    with document.open_outline() as outline:
        outline.root.append(pikepdf.OutlineItem("Last page", len(contents) - 1))
    document.docinfo["/Title"] = "Annual report"
    document.save("a.pdf", **dict(save))


def shown(name, page=0):
    document = pypdfium2.PdfDocument(name)
    return np.asarray(document[page].render(no_smoothimage=True).to_pil().convert("RGB"))


def as_rgb(page):
    return np.moveaxis(np.broadcast_to(page.pixels, (3, *page.pixels.shape[-2:])), 0, 2)


def fill_an_area(_, page):
    if page.pixels.shape[-1] < BOX[2]:
        return conversion.LeftAlone("too narrow")
    pixels = page.pixels.copy()
    pixels[..., 16:70, 8:88][..., MASK] = GRAY[:54, :80][MASK]
    return conversion.Retouched(pixels, [types.SimpleNamespace(box=BOX, mask=MASK)])


def with_area_filled(rgb):
    rgb = rgb.copy()
    rgb[16:70, 8:88][MASK] = GRAY[:54, :80][MASK, None]
    return rgb


@pytest.fixture(autouse=True)
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        flag_values = flags.FlagValues()
        conversion.define_flags(flag_values)
        arguments = flag_values(["", *line.split()])[1:]
        status = conversion.convert(
            arguments, flag_values, fill_an_area, colour=True, retouches=True
        )
        return status, capsys.readouterr().err.splitlines()

    return run


FAX = {"Filter": Name.CCITTFaxDecode, "data": ccitt()}
STRIPS = {f"S{top}": image(DOTS[top : top + 26]) for top in range(0, 104, 26)}
INLINE = f"BI /W 120 /H 104 /BPC 1 /CS /G /F /AHx ID {np.packbits(DOTS, 1).tobytes().hex()}> EI"
FORM = {"Subtype": Name.Form, "BBox": [0, 0, 60, 52], "Matrix": [2, 0, 0, 2, 0, 0]}
TINT = Dictionary(FunctionType=2, Domain=[0, 1], C0=[1], C1=[0], N=1)
BLACK_INK = [Name.Separation, Name.Black, Name.DeviceGray, TINT]
TO_GOLD = Dictionary(FunctionType=2, Domain=[0, 1], C0=[1, 1, 1], C1=[0.8, 0.6, 0], N=1)
GOLD = [Name.Separation, Name.Gold, Name.DeviceRGB, TO_GOLD]
CASES = {
    "flate": (WHOLE_PAGE, {}),
    "colour": (WHOLE_PAGE, {"A": image(RGB)}),
    "negative": (WHOLE_PAGE, {"A": image(GRAY, Decode=[1, 0])}),
    "black ink": (WHOLE_PAGE, {"A": image(ColorSpace=BLACK_INK)}),
    "ccitt": (WHOLE_PAGE, {"A": image(**FAX, DecodeParms=Dictionary(K=-1, Columns=120))}),
    "spot colour": (WHOLE_PAGE, {"A": image(ColorSpace=GOLD)}),
    "jbig2": (WHOLE_PAGE, {"A": image(Filter=Name.JBIG2Decode, data=jbig2())}),
    "stencil": (f"1 g 0 0 120 104 re f 1 0 0 rg {WHOLE_PAGE}", {"A": image(ImageMask=True)}),
    "soft mask": (WHOLE_PAGE, {"M": image(DOTS[::-1]), "A": image(GRAY, SMask="M")}),
    "inline": (WHOLE_PAGE.replace("/A Do", INLINE), {}),
    "form": ("/B Do", {"A": image(), "B": FORM | {"data": b"60 0 0 52 0 0 cm /A Do"}}),
    "clipped strips": (
        " ".join(
            f"q 0 {78 - top} 120 26 re W n 120 0 0 26 0 {78 - top} cm /S{top} Do Q"
            for top in range(0, 104, 26)
        ),
        STRIPS,
    ),
    "one strip four times": (
        " ".join(f"q 120 0 0 26 0 {y} cm /S0 Do Q" for y in range(0, 104, 26)),
        STRIPS,
    ),
    "mirrored": ("-120 0 0 104 120 0 cm /A Do", {}),
    "upside down": ("120 0 0 -104 0 104 cm /A Do", {}),
    "on its side": ("0 104 -120 0 120 0 cm /A Do", {"A": image(DOTS.T.copy())}),
    "transposed": ("0 -104 -120 0 120 104 cm /A Do", {"A": image(DOTS.T.copy())}),
}


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("case", CASES)
def test_a_picture_is_read_and_patched_as_it_is_shown(convert, case, rotate):
    write(CASES[case][0], rotate=rotate, **CASES[case][1])
    (page,) = images.read_pages("a.pdf", colour=True)
    np.testing.assert_array_equal(as_rgb(page), shown("a.pdf"))
    assert page.dpi == (72, 72) and page.pixels.std() > 50

    assert convert("a.pdf b.pdf") == (0, [])
    expected = with_area_filled(shown("a.pdf"))
    np.testing.assert_array_equal(shown("b.pdf"), expected)
    (patched,) = images.read_pages("b.pdf", colour=True)
    np.testing.assert_array_equal(as_rgb(patched), expected)


def fax(data, k, aligned=True, **entries):
    parameters = Dictionary(K=k, Columns=120, EncodedByteAlign=aligned)
    return image(Filter=Name.CCITTFaxDecode, data=data, DecodeParms=parameters, **entries)


def in_gold(tints):
    return 255 - tints[..., None] * np.array([0.2, 0.4, 1])


ONE_OF_N = [Name.DeviceN, [Name.Gold], Name.DeviceRGB, TO_GOLD]
RARE_IMAGES = {
    "aligned group 4": (fax(aligned_group_4(), -1), DOTS),
    "aligned group 3": (fax(ccitt("tiff_ccitt"), 0), DOTS),
    "aligned stencil": (fax(aligned_group_4(), -1, ImageMask=True), DOTS),
    "blank stencil": (fax(b"\x80" * 104, -1, ImageMask=True), DOTS | 255),
    "tints": (image(GRAY, ColorSpace=GOLD), in_gold(GRAY)),
    "spot colour as ccitt": (fax(ccitt(), -1, False, ColorSpace=GOLD), in_gold(DOTS)),
    "device n": (image(GRAY, ColorSpace=ONE_OF_N), in_gold(GRAY)),
    "indexed": (image(ColorSpace=[Name.Indexed, GOLD, 1, b"\xff\0"]), in_gold(~DOTS)),
    "masked": (image(GRAY, ColorSpace=GOLD, SMask="M"), in_gold(GRAY & DOTS[::-1])),
}


@pytest.mark.parametrize("case", RARE_IMAGES)
def test_spot_colours_and_byte_aligned_faxes_give_what_was_put_in(case):
    entries, expected = RARE_IMAGES[case]
    write(WHOLE_PAGE, M=image(DOTS[::-1]), A=entries)
    (page,) = images.read_pages("a.pdf", colour=True)
    assert page.pixels.ndim == expected.ndim
    np.testing.assert_allclose(as_rgb(page).transpose(2, 0, 1), planes(expected), atol=1)


def planes(pixels):
    return np.broadcast_to(np.atleast_3d(pixels).transpose(2, 0, 1), (3, *pixels.shape[:2]))


def test_an_inline_image_finds_its_spot_colour():
    write(WHOLE_PAGE.replace("/A Do", INLINE.replace("/G", "/Gold")))
    with pikepdf.open("a.pdf") as document:
        gold = [*GOLD[:3], document.make_indirect(Dictionary(TO_GOLD))]
        document.pages[0].Resources.ColorSpace = Dictionary(Gold=gold)
        document.save("b.pdf")
    (page,) = images.read_pages("b.pdf", colour=True)
    np.testing.assert_allclose(as_rgb(page), in_gold(DOTS), atol=1)


def test_pages_with_no_picture_or_several():
    several = (
        "q 43.2 0 0 74.88 0 0 cm /A Do Q q 9 0 0 9 90 0 cm /Dot Do Q 28.8 0 0 9 60 60 cm /B Do"
    )
    objects = {"A": image(), "B": image(GRAY[:25]), "Dot": image(GRAY[:8, :8])}
    write(TEXT, several, TEXT, WHOLE_PAGE, rotate=90, **objects)
    found = [(p.number, p.image_number, p.pixels.shape, p.dpi) for p in images.read_pages("a.pdf")]
    assert found == [
        (2, 1, (120, 104), (100, 200)),
        (2, 2, (120, 25), (200, 300)),
        (4, 1, (120, 104), (72, 72)),
    ]


@pytest.mark.parametrize("spools", [False, True])
@pytest.mark.parametrize("case", ["ccitt", "form"])
def test_all_else_is_kept_and_the_file_grows_by_its_patches(convert, monkeypatch, case, spools):
    if spools:
        monkeypatch.setattr(pdf_patches, "_BYTES_IN_MEMORY", 0)
    content, objects = f"q {CASES[case][0]} Q{TEXT}", CASES[case][1]
    write(content, TEXT, content, content, **objects)
    assert convert("a.pdf b.pdf") == (0, [])
    for number in 0, 2, 3:
        np.testing.assert_array_equal(shown("b.pdf", number), with_area_filled(shown("a.pdf")))
    copy = pypdfium2.PdfDocument("b.pdf")
    assert [page.get_textpage().get_text_bounded() for page in copy] == ["found by OCR"] * 4
    assert [(mark.get_title(), mark.get_dest().get_index()) for mark in copy.get_toc()] == [
        ("Last page", 3)
    ]
    assert copy.get_metadata_value("Title") == "Annual report"
    assert objects["A"]["data"] in Path("b.pdf").read_bytes()
    patches = 3 if spools and case != "form" else 1
    growth = Path("b.pdf").stat().st_size - Path("a.pdf").stat().st_size
    assert MASK.sum() < growth < patches * (MASK.size + 900)


@pytest.mark.parametrize("content", [TEXT, "q 30 0 0 30 0 0 cm /A Do Q"])
def test_a_pdf_with_nothing_to_change_is_the_same_bytes(convert, content):
    write(content, A=image(GRAY[:30, :30]))
    status, [_] = convert("a.pdf out/")
    assert status == 0 and Path("out/a.pdf").read_bytes() == Path("a.pdf").read_bytes()


def test_a_stencil_over_a_colour_is_not_painted_over(convert):
    write(f"1 1 0 rg 0 0 120 104 re f 0 g {WHOLE_PAGE}", A=image(ImageMask=True))
    status, [remark] = convert("a.pdf b.pdf")
    assert status == 0 and "page 1: left alone: what lies under" in remark
    np.testing.assert_array_equal(shown("b.pdf"), shown("a.pdf"))


def test_an_image_that_is_not_read_costs_only_itself(convert):
    odd = image(GRAY, ColorSpace=Name.Unheard)
    write(WHOLE_PAGE.replace("/A", "/B"), WHOLE_PAGE, A=image(), B=odd)
    status, [line] = convert("a.pdf b.pdf")
    assert status == 0 and "page 1: an image has a colour space" in line
    np.testing.assert_array_equal(shown("b.pdf", 1), with_area_filled(shown("a.pdf", 1)))
    assert convert("a.pdf b.tif") == (1, [line])


def test_folders_and_other_formats(convert):
    write(WHOLE_PAGE, "q 30 0 0 30 0 0 cm /B Do Q", A=image(), B=image(RGB[:30, :30]))
    Path("in").mkdir()
    Path("a.pdf").rename("in/a.pdf")
    Image.fromarray(GRAY).save("in/a.png")
    assert convert("in out")[0] == convert("in/a.pdf b.tif")[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.pdf", "a.png"]
    assert images.find_images("in") == [Path("in/a.png")]
    first, second = map(as_rgb, images.read_pages("b.tif", colour=True))
    np.testing.assert_array_equal(first, with_area_filled(shown("in/a.pdf")))
    np.testing.assert_array_equal(second, RGB[:30, :30])
    assert convert("in/a.png b.pdf") == (
        1,
        ["halftone-jax: in/a.png: only a PDF can be written to b.pdf"],
    )
    with pytest.raises(console.UsageError, match="OUT must be"):
        convert("in c.pdf")


def test_a_pdf_that_needs_a_password_gets_one_line(convert):
    write(WHOLE_PAGE, save={"encryption": pikepdf.Encryption(owner="owner", user="secret")})
    status, [line] = convert("a.pdf b.pdf")
    assert status == 1 and "a.pdf: the PDF needs a password" in line
    assert not Path("b.pdf").exists()


@pytest.mark.parametrize("case", ["ccitt", "jbig2", "spot colour"])
@pytest.mark.parametrize("revision", [3, 4, 6])
def test_an_owners_password_and_permissions_are_kept(convert, monkeypatch, revision, case):
    if revision == 4:
        monkeypatch.setattr(pdf_patches, "_BYTES_IN_MEMORY", 0)
    allow, aes = pikepdf.Permissions(print_highres=False), revision > 3
    lock = pikepdf.Encryption(owner="owner", R=revision, allow=allow, aes=aes, metadata=aes)
    write(WHOLE_PAGE + TEXT, save={"encryption": lock}, **CASES[case][1])
    assert convert("a.pdf b.pdf") == (0, [])
    np.testing.assert_array_equal(shown("b.pdf"), with_area_filled(shown("a.pdf")))
    with pikepdf.open("b.pdf", password="owner") as copy:
        assert copy.owner_password_matched and copy.allow == allow and revision == copy.encryption.R
        assert copy.docinfo.Title == "Annual report"


def test_slips_that_lose_nothing_are_no_damage():
    write(WHOLE_PAGE)
    sloppy = Path("a.pdf").read_bytes().replace(b"stream\nx", b"stream\rx")
    Path("a.pdf").write_bytes(sloppy.replace(b"/Rotate 0", b"/A 0 /A 0"))
    with pikepdf.open("a.pdf") as document:
        assert document.check_pdf_syntax()
    np.testing.assert_array_equal(images.read_gray("a.pdf"), DOTS)


def test_a_huge_image_and_endless_forms_are_refused(monkeypatch):
    write(WHOLE_PAGE, A=image(Width=30_000, Height=30_000))
    with pytest.raises(ImageError, match="over the limit"):
        images.read_gray("a.pdf")
    monkeypatch.setattr("halftone_jax.images.pdf._MAX_FORMS", 100)
    forms = {f"F{n}": FORM | {"data": f"/F{min(n + 1, 39)} Do ".encode() * 2} for n in range(40)}
    write("/F0 Do", **forms)
    with pytest.raises(ImageError, match="over 100 forms"):
        images.read_gray("a.pdf")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "case", ["ccitt", "jbig2", "form", "clipped strips", "soft mask", "spot colour"]
)
def test_a_damaged_pdf_gives_every_page_or_one_line(convert, case):
    content = f"q {CASES[case][0]} Q{TEXT}"
    write(content, content, save={"compress_streams": False, "static_id": True}, **CASES[case][1])
    whole, rng, statuses = np.fromfile("a.pdf", np.uint8), np.random.default_rng(0), []
    for trial in range(50):
        damaged = whole[: rng.integers(len(whole) - 30)] if trial < 10 else whole.copy()
        if trial >= 10:  # Half of the damage is to the objects before the images.
            damaged[rng.integers(1500 if trial % 2 else len(whole), size=2)] = rng.integers(
                256, size=2
            )
        damaged.tofile("hit.pdf")
        status, lines = convert("hit.pdf out/b.pdf")
        statuses.append(status)
        assert all(line.startswith("halftone-jax: hit.pdf") for line in lines)
        if status:
            assert (
                len([line for line in lines if ", page" not in line and ": page" not in line]) == 1
            )
        else:
            assert len(pypdfium2.PdfDocument(Path("out/b.pdf").read_bytes())) == 2
            Path("out/b.pdf").unlink()
        assert not list(Path().glob("out/*"))
    assert set(statuses[:10]) == {1} and set(statuses[10:]) == {0, 1}
