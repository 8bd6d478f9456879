import contextlib
import io
import os
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from halftone_jax import images
from halftone_jax.core import pillow_images
from halftone_jax.images import ImageError, Page

RNG = np.random.default_rng(0)
GRAY = RNG.integers(0, 256, (9, 13), np.uint8)
DEEP = RNG.integers(0, 65536, GRAY.shape, np.uint16)
RGB = RNG.integers(0, 256, (*GRAY.shape, 3), np.uint8)
DOTS = np.where(GRAY > 127, 255, 0).astype(np.uint8)


@pytest.fixture(autouse=True)
def several_bands(monkeypatch):
    monkeypatch.setattr(pillow_images, "_BAND_PIXELS", 50)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1)


def only_page(path, **options):
    (page,) = images.read_pages(path, **options)
    return page


def png(width, height, depth, colour_type, rows, **chunks):
    """A PNG put together by hand, for the kinds that Pillow does not write."""
    parts = {
        "IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        "IEND": b"",
    }
    bodies = [name.encode() + data for name, data in parts.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
        for body in bodies
    )


@pytest.mark.parametrize(
    "name", ["a.png", "a.TIF", "a.pgm", "a.bmp", "a.gif", "a.jp2", "写真 é.PNG"]
)
def test_gray_is_read_exactly(tmp_path, name):
    Image.fromarray(GRAY).save(tmp_path / name)
    assert images.find_images(tmp_path) == [tmp_path / name]
    assert_same(images.read_gray(tmp_path / name), GRAY)
    assert_same(only_page(tmp_path / name, colour=True).pixels, GRAY)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_16_bits_are_kept(tmp_path, name):
    Image.fromarray(DEEP).save(tmp_path / name)
    assert_same(images.read_gray(tmp_path / name), DEEP)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (DOTS > 0, {"photometric": "minisblack"}, DOTS),
        (DOTS == 0, {"photometric": "miniswhite"}, DOTS),
        (~GRAY, {"photometric": "miniswhite"}, GRAY),
        (~DEEP, {"photometric": "miniswhite"}, DEEP),
        (DEEP, {"byteorder": ">"}, DEEP),
        (DEEP.astype(np.uint32) * 65537, {}, DEEP),
        (DEEP / np.float32(65535), {}, DEEP),
        (1 - DEEP / np.float32(65535), {"photometric": "miniswhite"}, DEEP),
        (DEEP / np.float32(65535), {"byteorder": ">"}, DEEP),
        (DEEP / 65535, {}, DEEP),
        (~DEEP, {"photometric": "miniswhite", "byteorder": ">"}, DEEP),
        (GRAY, {"bigtiff": True, "byteorder": ">"}, GRAY),
    ],
)
def test_tiff_depths_and_polarities(tmp_path, stored, options, expected, compression):
    tifffile.imwrite(tmp_path / "a.tif", stored, compression=compression, **options)
    assert_same(images.read_gray(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), np.float32(1 / 255)])
@pytest.mark.parametrize("alpha", [None, "unassalpha", "assocalpha", "unspecified"])
@pytest.mark.parametrize("photometric", ["minisblack", "rgb", "separated"])
def test_tiff_channels_in_every_layout(tmp_path, photometric, alpha, scale, planar):
    cover = GRAY[..., None] / 255
    expected = RGB[..., :1] if photometric == "minisblack" else RGB
    samples = np.dstack([~RGB, 0 * GRAY]) if photometric == "separated" else expected
    if alpha:
        multiplied = np.rint(samples * cover).astype(np.uint8)
        samples = np.dstack([multiplied if alpha == "assocalpha" else samples, GRAY])
        expected = expected if alpha == "unspecified" else 255 - (255 - expected) * cover
    layout = {"planarconfig": "separate" if planar else "contig"} if samples.shape[2] > 1 else {}
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.squeeze(np.moveaxis(samples, 2, 0) if planar else samples) * scale,
        photometric=photometric,
        extrasamples=[alpha] if alpha else None,
        **layout,
    )
    pixels = only_page(tmp_path / "a.tif", colour=True).pixels
    actual = pixels / np.iinfo(pixels.dtype).max * 255
    np.testing.assert_allclose(actual, np.squeeze(np.moveaxis(expected, 2, 0)), atol=1.5)


def test_the_picture_behind_a_thumbnail_and_before_a_mask(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(RGB[:2, :2], subfiletype=1, subifds=1)
        tiff.write(GRAY)
        tiff.write(DOTS)
        tiff.write(DOTS > 0, subfiletype=4, photometric="mask")
    pages = list(images.read_pages(tmp_path / "a.tif"))
    assert_same([page.pixels for page in pages], np.stack([GRAY, DOTS]))
    assert [page.number for page in pages] == [1, 2]


def test_a_sound_file_that_is_not_read_is_not_called_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "mosaic.tif", GRAY, photometric="cfa")
    tifffile.imwrite(tmp_path / "complex.tif", GRAY.astype(np.complex64))
    Image.fromarray(RGB).save(tmp_path / "icon.ico")
    (tmp_path / "deep.psd").write_bytes(psd(16, 1, DEEP.astype(">u2").tobytes()))
    for path in tmp_path.iterdir():
        with pytest.raises(ImageError, match="PNG, JPEG, TIFF, PDF, HEIC") as refusal:
            images.read_gray(path)
        assert "damaged" not in refusal.value.cause


def psd(depth, mode, data):
    return struct.pack(">4sH6xHIIHH14x", b"8BPS", 1, 1, *GRAY.shape, depth, mode) + data


def test_a_set_bit_is_black_in_xbm_and_psd(tmp_path):
    octets = ",".join(
        map(hex, np.packbits(DOTS == 0, 1, bitorder="little").ravel() + np.int16(256))
    )
    header = "#define a_width 13\n#define a_height 9\nstatic char a_bits[] = {\n"
    (tmp_path / "a.xbm").write_text(header + octets.replace("0x1", "0x") + "};\n")
    (tmp_path / "a.psd").write_bytes(psd(1, 0, np.packbits(DOTS == 0, 1).tobytes()))
    for path in tmp_path.iterdir():
        assert_same(images.read_gray(path), DOTS)


def test_heic():
    """The file is a 64 x 48 picture, red on the left and blue on the right, saved by libheif."""
    path = Path(__file__).parent / "data" / "halves.heic"
    pixels = only_page(path, colour=True).pixels
    assert images.is_image_name(path) and pixels.shape == (3, 48, 64)
    np.testing.assert_allclose(pixels[:, 24, [8, 56]].T, [[255, 0, 0], [0, 0, 255]], atol=4)


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.png"])
@pytest.mark.parametrize(
    ("unit", "orientation", "dpi"), [(2, 1, (200, 100)), (3, 6, (254, 508)), (1, 1, None)]
)
def test_dpi_from_exif(tmp_path, name, unit, orientation, dpi):
    exif = Image.Exif()
    exif.update({0x11A: 200.0, 0x11B: 100.0, 0x128: unit, 0x112: orientation})
    Image.fromarray(GRAY).save(tmp_path / name, exif=exif)
    assert only_page(tmp_path / name).dpi == dpi


@pytest.mark.parametrize("name", ["a.bmp", "a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [GRAY, DOTS])
def test_no_dpi_is_made_up(tmp_path, name, pixels):
    images.write_pages(tmp_path / name, [Page(pixels)])
    assert only_page(tmp_path / name).dpi is None


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (GRAY.astype(np.float32), r"\[0, 1\]"),
        (np.full((2, 2), np.nan, np.float32), r"\[0, 1\]"),
        (GRAY.astype(np.int16), "signed"),
    ],
)
def test_samples_without_a_white_are_refused(tmp_path, stored, cause):
    tifffile.imwrite(tmp_path / "a.tif", stored)
    with pytest.raises(ImageError, match=cause):
        images.read_gray(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P5 3 1 4095\n" + struct.pack(">3H", 0, 819, 4095), np.uint16([[0, 13107, 65535]])),
        (b"P2 3 1 4095\n0 819 4095\n", np.uint16([[0, 13107, 65535]])),
        (b"P5\n# comment\n3 1 15\n\x00\x03\x0f", np.uint8([[0, 51, 255]])),
        (
            b"P6 1 1 65535\n" + struct.pack(">3H", 0, 13107, 65535),
            np.uint8([[[0]], [[51]], [[255]]]),
        ),
        (b"P1 3 1\n1 0 1", np.uint8([[0, 255, 0]])),
        (png(4, 1, 2, 0, [b"\x1b"], tRNS=b"\0\1"), np.uint8([[0, 255, 170, 255]])),
        (png(2, 1, 4, 0, [b"\x12"], tRNS=b"\0\2"), np.uint8([[17, 255]])),
        (png(2, 1, 8, 0, [b"\5\6"], tRNS=b"\0\5"), np.uint8([[255, 6]])),
        (png(2, 1, 16, 0, [b"\1\2\1\3"], tRNS=b"\1\2"), np.uint16([[65535, 259]])),
        (png(2, 1, 8, 2, [b"\1\2\3\7\7\7"], tRNS=b"\0\1\0\2\0\3"), np.uint8([[255, 7]])),
        (png(2, 1, 16, 2, [b"\1\2" * 3 + b"\7\7" * 3], tRNS=b"\1\2" * 3), np.uint8([[255, 7]])),
        (png(2, 1, 8, 3, [b"\0\1"], PLTE=b"\0\0\0\t\t\t", tRNS=b"\x80"), np.uint8([[127, 9]])),
        (png(2, 1, 1, 3, [b"\x40"], PLTE=b"\xff\xff\xff\0\0\0"), np.uint8([[255, 0]])),
    ],
    ids=range(13),
)
def test_files_written_by_hand(tmp_path, content, expected):
    (tmp_path / "a").write_bytes(content)
    assert_same(only_page(tmp_path / "a", colour=True).pixels, expected)


def test_colour_and_its_luma(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.png")
    assert_same(only_page(path, colour=True).pixels, RGB.transpose(2, 0, 1))
    assert_near(images.read_gray(path), RGB @ [0.299, 0.587, 0.114])


def test_alpha_lies_over_white(tmp_path):
    Image.fromarray(np.dstack([RGB, GRAY])).save(tmp_path / "rgba.png")
    Image.fromarray(np.dstack([RGB[..., 0], GRAY])).save(tmp_path / "la.png")
    expected = 255 - (255 - RGB.transpose(2, 0, 1)) * (GRAY / 255)
    assert_near(only_page(tmp_path / "rgba.png", colour=True).pixels, expected)
    assert_near(images.read_gray(tmp_path / "la.png"), expected[0])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.bmp"])
def test_a_shuffled_colour_palette(tmp_path, name):
    palette = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)
    image = Image.fromarray(GRAY)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / name)
    assert_same(only_page(tmp_path / name, colour=True).pixels, palette[GRAY].transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["a.tif", "a.jpg"])
def test_cmyk_is_ink_on_white(tmp_path, name):
    Image.new("CMYK", (8, 8), (255, 0, 51, 102)).save(tmp_path / name)
    assert_near(only_page(tmp_path / name, colour=True).pixels[:, 0, 0], [0, 153, 122])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "options"), [("a.png", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"})]
)
def test_orientation_turns_the_pixels_and_the_dpi(tmp_path, name, options, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[0x112] = orientation
    image.save(tmp_path / name, exif=image.getexif(), dpi=(204, 98), **options)
    page = only_page(tmp_path / name, colour=True)
    assert_same(page.pixels, np.asarray(ImageOps.exif_transpose(image)).transpose(2, 0, 1))
    assert page.dpi == ((204, 98) if orientation < 5 else (98, 204))


def test_a_phone_photo_is_one_upright_page(tmp_path):
    photo, exif = Image.fromarray(RGB), Image.Exif()
    exif[0x112] = 6
    preview = photo.resize((4, 3))
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview], exif=exif)
    page = only_page(tmp_path / "a.jpg")
    assert page.pixels.shape == (13, 9)
    assert page.dpi is None


def test_broken_exif_does_not_lose_the_picture(tmp_path):
    Image.fromarray(GRAY).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert_same(images.read_gray(tmp_path / "a.png"), GRAY)


@pytest.mark.filterwarnings("ignore")
def test_a_tiff_cut_anywhere_loses_no_page_in_silence(tmp_path):
    images.write_pages(path := tmp_path / "a.tif", [Page(DOTS, (300, 300))] * 2)
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with contextlib.suppress(ImageError):
            assert_same([page.pixels for page in images.read_pages(path)], np.stack([DOTS] * 2))


@pytest.mark.parametrize("layout", [{}, {"byteorder": ">"}, {"bigtiff": True}])
def test_tiff_pages_keep_their_own_dpi_and_skip_thumbnails(tmp_path, layout):
    with tifffile.TiffWriter(tmp_path / "a.tif", **layout) as tiff:
        tiff.write(GRAY[::2, ::2], subfiletype=1)
        tiff.write(GRAY, resolution=(300, 600), resolutionunit="inch")
        tiff.write(DEEP.T, resolution=(5, 5), resolutionunit="none")
        tiff.write(DOTS, resolution=(100, 100), resolutionunit="centimeter")
        tiff.write(GRAY[::2, ::2], subfiletype=1)
    pages = list(images.read_pages(tmp_path / "a.tif"))
    assert [page.dpi for page in pages] == [(300, 600), None, (254, 254)]
    for page, expected in zip(pages, [GRAY, DEEP.T, DOTS], strict=True):
        assert_same(page.pixels, expected)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_frames_are_pages(tmp_path, name):
    first, second = Image.fromarray(GRAY), Image.fromarray(DOTS)
    first.save(tmp_path / name, save_all=True, append_images=[second], lossless=True)
    assert_same(
        [page.pixels for page in images.read_pages(tmp_path / name)], np.stack([GRAY, DOTS])
    )


def test_netpbm_pictures_follow_one_another(tmp_path):
    (tmp_path / "a.pnm").write_bytes(b"P4 2 1\n\x80\r\n" + b"P5 1 1 3\n\1" + b"P5 1 2 255\n\7\6\n")
    pages = [page.pixels.tolist() for page in images.read_pages(tmp_path / "a.pnm")]
    assert pages == [[[0, 255]], [[85]], [[7], [6]]]


@pytest.mark.skipif(not shutil.which("mogrify"), reason="needs ImageMagick")
@pytest.mark.parametrize(
    "recipe",
    [
        "-depth 12 a.tif",
        "-depth 10 a.tif",
        "-depth 16 -alpha on a.tif",
        "-colorspace CMYK a.tif",
        "-depth 16 -type TrueColorAlpha a.tif",
        "-define tiff:tile-geometry=16x16 -compress lzw a.tif",
        "-type TrueColor -interlace plane a.tif",
        "-define quantum:format=floating-point -depth 32 a.tif",
        "-interlace PNG -depth 16 PNG48:a.png",
        "-depth 10 a.pgm",
        "-depth 16 a.ppm",
        "a.psd",
        "a.pcx",
    ],
)
def test_files_from_imagemagick(tmp_path, recipe):
    Image.fromarray(GRAY).save(tmp_path / "source.png")
    subprocess.run(["convert", "source.png", *recipe.split()], cwd=tmp_path, check=True)
    gray = images.read_gray(next(tmp_path.glob("a.*")))
    assert_near(gray / np.iinfo(gray.dtype).max * 255, GRAY)


@pytest.mark.skipif(not shutil.which("mogrify"), reason="needs ImageMagick")
@pytest.mark.parametrize(
    "recipe",
    [
        *(f"a.{name}" for name in ["xbm", "psd", "ras", "pcx", "bmp", "gif", "pbm"]),
        "-orient TopLeft a.tga",
        "-type Palette a.tif",
        "-compress Fax -define tiff:fill-order=lsb a.tif",
        "-compress Group4 -define quantum:polarity=min-is-black a.tif",
        "-compress Group4 -define quantum:polarity=min-is-white a.tif",
    ],
)
def test_no_file_of_imagemagicks_dots_is_a_negative(tmp_path, recipe):
    Image.fromarray(DOTS > 0).save(tmp_path / "source.png")
    subprocess.run(["convert", "source.png", *recipe.split()], cwd=tmp_path, check=True)
    assert_same(images.read_gray(next(tmp_path.glob("a.*"))), DOTS)


@pytest.mark.parametrize(
    ("mode", "compression"), [("YCbCr", "raw"), ("YCbCr", "jpeg"), ("RGB", "jpeg"), ("LAB", "raw")]
)
def test_tiffs_in_other_colour_spaces(tmp_path, mode, compression):
    flat = Image.new("RGB", (16, 16), (200, 90, 40))
    flat.convert(mode).save(tmp_path / "a.tif", compression=compression)
    pixels = only_page(tmp_path / "a.tif", colour=True).pixels
    np.testing.assert_allclose(pixels[:, 8, 8], (200, 90, 40), atol=3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_each_kind_of_bad_file_names_its_cause(tmp_path):
    whole = io.BytesIO()
    tifffile.imwrite(whole, GRAY, compression="zlib")
    flipped = bytearray(png(1, 1, 8, 0, [b"\0"]))
    flipped[-13] ^= 1
    contents = {
        "empty": b"",
        "not an image": b"<html>404</html>",
        "truncated": whole.getvalue()[:-20],
        "damaged": flipped,
        "20001 x 20000 pixels is over the limit": png(20001, 20000, 1, 0, []),
        "over the limit of 400 megapixels": b"P4 99999 99999\n",
    }
    for cause, content in contents.items():
        (tmp_path / "a\n.png").write_bytes(content)
        with pytest.raises(ImageError, match=rf"a\\n\.png: .*{cause}"):
            images.read_gray(tmp_path / "a\n.png")
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {"pipe": "regular", "missing": "No such file", "": "folder"}.items():
        with pytest.raises(ImageError, match=cause):
            images.read_gray(tmp_path / name)


@pytest.mark.filterwarnings("error")
def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch):
    Image.fromarray(GRAY).save(tmp_path / "a.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for page in images.read_pages(tmp_path / "a.tif"):
        assert Image.MAX_IMAGE_PIXELS == 10
        assert_same(page.pixels, GRAY)


def test_find_images(tmp_path):
    for name in ["b.JPG", "a/z.png", "a/._z.png", ".git/x.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    (tmp_path / "c").symlink_to(tmp_path / "a")
    expected = [tmp_path / name for name in ["a/z.png", "b.JPG", "c/z.png"]]
    assert images.find_images(tmp_path) == expected
    with pytest.raises(ImageError, match="No such file"):
        images.find_images(tmp_path / "missing")


@pytest.mark.parametrize(
    ("pixels", "extensions"),
    [
        (DOTS, "png TIF pbm pgm ppm pnm bmp gif"),
        (GRAY, "png tiff pgm ppm pnm bmp gif"),
        (DEEP, "png tif pgm pnm"),
        (RGB.transpose(2, 0, 1), "png tif ppm pnm bmp"),
    ],
)
def test_writing_loses_nothing(tmp_path, pixels, extensions):
    for extension in extensions.split():
        (path,) = images.write_pages(tmp_path / f"a.{extension}", [Page(pixels, (300, 150))])
        page = only_page(path, colour=True)
        assert_same(page.pixels, pixels)
        assert page.dpi == ((300, 150) if extension.lower()[:3] in "png tif bmp" else None)


@pytest.mark.parametrize("dots", [DOTS, DOTS > 0, DOTS.astype(np.uint16) * 257])
def test_black_and_white_takes_one_bit(tmp_path, dots):
    for name in ["a.png", "a.pbm", "a.tif"]:
        images.write_pages(tmp_path / name, [Page(dots)])
    assert (tmp_path / "a.png").read_bytes()[24:26] == b"\1\0"  # One bit of gray.
    assert (tmp_path / "a.pbm").read_bytes() == b"P4\n13 9\n" + np.packbits(DOTS == 0, 1).tobytes()
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        page = tiff.pages[0]
        assert (page.bitspersample, page.compression, page.photometric.name) == (1, 4, "MINISWHITE")
    assert_same(np.asarray(Image.open(tmp_path / "a.tif").convert("L")), DOTS)


@pytest.mark.skipif(not shutil.which("pngtopnm"), reason="needs netpbm")
def test_libpng_reads_our_one_bit_png(tmp_path):
    (path,) = images.write_pages(tmp_path / "a.png", [Page(DOTS.T, (300, 300))])
    decoded = subprocess.run(["pngtopnm", path], capture_output=True, check=True)
    assert decoded.stdout == b"P4\n9 13\n" + np.packbits(DOTS.T == 0, 1).tobytes()
    assert not decoded.stderr


def test_pages_go_into_one_tiff_or_numbered_files(tmp_path):
    pages = [Page(DOTS, (600, 600)), Page(GRAY.T), Page(DOTS[:3], (72, 72))]
    assert images.write_pages(tmp_path / "a.tif", pages) == [tmp_path / "a.tif"]
    numbered = images.write_pages(tmp_path / "a.png", pages)
    assert [path.name for path in numbered] == ["a-001.png", "a-002.png", "a-003.png"]
    for copies in (images.read_pages(tmp_path / "a.tif"), map(only_page, numbered)):
        for copy, page in zip(copies, pages, strict=True):
            assert_same(copy.pixels, page.pixels)
            assert copy.dpi == page.dpi


@pytest.mark.parametrize(
    ("name", "last", "cause"),
    [
        ("a.JPG", DOTS, "lossy"),
        ("a", DOTS, "must be one of"),
        ("a.pbm", GRAY, "cannot hold grays"),
        ("a.pgm", RGB.transpose(2, 0, 1), "cannot hold colour"),
        ("a.gif", np.zeros((1, 65536), bool), "65535 pixels a side"),
        ("a.tif", RGB, "a page is"),
    ],
)
def test_a_refused_page_leaves_no_file(tmp_path, name, last, cause):
    with pytest.raises(ValueError, match=cause):
        images.write_pages(tmp_path / name, [Page(DOTS), Page(DOTS), Page(last)])
    assert not list(tmp_path.iterdir())
