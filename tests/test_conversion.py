"""What the command keeps of a page that is left alone, and the pictures cut out of one."""

import types
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from absl import flags
from PIL import Image, ImageCms, ImageSequence, PngImagePlugin

from halftone_jax import images
from halftone_jax.cli import conversion

RNG = np.random.default_rng(0)
DEEP = RNG.integers(0, 65536, (20, 30, 3), np.uint16)
RGB = (DEEP >> 8).astype(np.uint8)
GRAY = RGB[..., 0].copy()
DOTS = GRAY > 127
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ARTIST, TAKEN, EXIF, XMP = 315, 36867, 34665, 700
BOXES = (2, 3, 12, 9), (15, 0, 30, 20)


def invert_areas_of_dots(_, page):
    if not np.array_equal(page.pixels, DOTS * 255):
        return conversion.LeftAlone("no dots")
    areas = [
        types.SimpleNamespace(box=box, mask=np.ones((box[3] - box[1], box[2] - box[0]), bool))
        for box in BOXES
    ]
    return conversion.Retouched(~GRAY, areas)


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, **options):
        flag_values = flags.FlagValues()
        conversion.define_flags(flag_values)
        arguments = flag_values(["", *line.split()])[1:]
        status = conversion.convert(
            arguments, flag_values, invert_areas_of_dots, colour=True, retouches=True, **options
        )
        return status, capsys.readouterr().err.splitlines()

    return run


@pytest.mark.parametrize(
    ("name", "pages"), [("a.tif", 2), ("a.png", 2), ("a.gif", 2), ("a.bmp", 1), ("a.ppm", 1)]
)
def test_a_file_left_alone_is_the_same_bytes(convert, name, pages):
    more = {"save_all": True, "append_images": [Image.fromarray(~RGB)]} if pages > 1 else {}
    Image.fromarray(RGB).save(name, **more)
    Path(name).write_bytes(Path(name).read_bytes() + b"a trailer")
    status, errors = convert(f"{name} out/{name}")
    assert Path("out", name).read_bytes() == Path(name).read_bytes()
    expected = [f"halftone-jax: {name}, page {n + 1}: left alone: no dots" for n in range(pages)]
    assert (status, errors) == (0, expected)


def test_a_copy_is_made_only_in_the_format_asked_for(convert):
    Image.fromarray(GRAY).save("really_tiff.png", "TIFF")
    Image.fromarray(GRAY).save("a.pgm")
    assert convert("really_tiff.png b.png")[0] == convert("a.pgm b.ppm")[0] == 0
    assert (Image.open("b.png").format, Image.open("b.ppm").mode) == ("PNG", "RGB")


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (DEEP, {"photometric": "rgb", "iccprofile": PROFILE}),
        (DEEP[..., :2], {"photometric": "minisblack", "extrasamples": [2]}),
        (np.dstack([RGB, GRAY]), {"photometric": "separated"}),
        (np.float32(DEEP[..., 0] / 65535), {}),
        (GRAY, {"photometric": "palette", "colormap": RNG.integers(0, 256, (3, 256), "u2") * 257}),
        (DOTS[::-1], {"photometric": "miniswhite"}),
    ],
)
def test_a_page_left_alone_beside_a_changed_one_keeps_what_it_had(convert, samples, options):
    tags = [(ARTIST, "s", 0, "Dürer".encode()), (297, "H", 2, (1, 2)), (65000, "d", 1, 0.5)]
    with tifffile.TiffWriter("a.tif", byteorder=">") as tiff:
        tiff.write(DOTS, photometric="minisblack")
        tiff.write(samples, resolution=(300, 200), extratags=tags, description="Plate 2", **options)
    assert convert("a.tif b.tif")[0] == 0
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("b.tif") as after:
        np.testing.assert_array_equal(after.pages[0].asarray(), ~GRAY)
        old, new = before.pages[1], after.pages[1]
        np.testing.assert_array_equal(new.asarray(), samples, strict=True)
        for name in "photometric", "iccprofile", "colormap", "extrasamples", "resolution":
            np.testing.assert_array_equal(getattr(new, name), getattr(old, name))
        kept = [new.tags[code].value for code in (ARTIST, 297, 65000, 270)]
        assert kept == ["Dürer", (1, 2), 0.5, "Plate 2"]


def test_16_bit_colour_goes_from_format_to_format(convert):
    tags = [(ARTIST, "s", 0, "Archive"), (XMP, "B", 4, b"<x/>"), (274, "H", 1, 6)]
    tifffile.imwrite("a.tif", DEEP, iccprofile=PROFILE, extratags=tags, resolution=(300, 200))
    assert convert("a.tif b.png")[0] == convert("b.png c.tif")[0] == 0
    upright = np.rot90(DEEP, -1)
    np.testing.assert_array_equal(imagecodecs.imread("b.png"), upright, strict=True)
    with Image.open("b.png") as image:
        assert (image.info["icc_profile"], image.info["xmp"]) == (PROFILE, b"<x/>")
        assert (image.getexif()[ARTIST], image.getexif().get(274)) == ("Archive", None)
    with tifffile.TiffFile("c.tif") as tiff:
        page = tiff.pages.first
        np.testing.assert_array_equal(page.asarray(), upright, strict=True)
        assert (page.iccprofile, page.resolution) == (PROFILE, (200, 300))
        assert (page.tags[ARTIST].value, page.tags[XMP].value) == ("Archive", b"<x/>")

    Path("d.ppm").write_bytes(b"P6 30 20 65535\n" + DEEP.astype(">u2").tobytes())
    assert convert("d.ppm e.tif")[0] == convert("e.tif f.ppm")[0] == 0
    assert Path("f.ppm").read_bytes() == b"P6\n30 20\n65535\n" + DEEP.astype(">u2").tobytes()


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_photo_keeps_its_exif(convert, mode):
    exif = Image.Exif()
    exif.update({ARTIST: "Ada", EXIF: {TAKEN: "2020:01:02 03:04:05"}})
    Image.fromarray(RGB).convert(mode).save("a.jpg", exif=exif)
    assert convert("a.jpg b.png")[0] == convert("a.jpg b.tif")[0] == 0
    with Image.open("a.jpg") as photo, Image.open("b.png") as png, Image.open("b.tif") as tiff:
        np.testing.assert_array_equal(png, photo.convert("RGB"))
        np.testing.assert_array_equal(tiff, photo)
        assert png.getexif()[ARTIST] == tiff.getexif()[ARTIST] == "Ada"
        assert png.getexif().get_ifd(EXIF)[TAKEN] == tiff.getexif()[TAKEN] == "2020:01:02 03:04:05"


def test_alpha_text_and_timing_stay(convert):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "Dürer")
    Image.fromarray(np.dstack([RGB, GRAY])).save("a.png", pnginfo=text)
    assert convert("a.png b.tif")[0] == 0
    with tifffile.TiffFile("b.tif") as tiff:
        assert tiff.pages.first.tags[ARTIST].value == "Dürer"
    np.testing.assert_array_equal(tifffile.imread("b.tif"), np.dstack([RGB, GRAY]))

    indexed = Image.fromarray(RGB).quantize(9)
    indexed.save("c.gif", transparency=3)
    assert convert("c.gif d.png")[0] == convert("c.gif d.tif")[0] == 0
    copies = [Image.open(name).convert("RGBA") for name in ("d.png", "d.tif")]
    np.testing.assert_array_equal(copies, [Image.open("c.gif").convert("RGBA")] * 2)

    first, second = Image.fromarray(GRAY), Image.fromarray(DOTS).convert("L")
    first.save("a.gif", save_all=True, append_images=[second], duration=[50, 120])
    for name in "b.gif", "b.png":
        assert convert(f"a.gif {name}")[0] == 0
        frames = [frame.convert("L") for frame in ImageSequence.Iterator(Image.open(name))]
        np.testing.assert_array_equal(frames, [GRAY, ~GRAY])
        assert [frame.info["duration"] for frame in frames] == [50, 120]


def test_pictures_are_files_of_their_own_under_the_same_guarantees(convert):
    pages = [images.Page(pixels, (300, 300)) for pixels in (GRAY, DOTS, DOTS)]
    images.write_pages("a.tif", pages)
    expected = (0, ["halftone-jax: a.tif, page 1: no picture: no dots"])
    assert convert("a.tif out/", pictures=True) == convert("a.tif out/", pictures=True) == expected
    names = sorted(path.name for path in Path("out").iterdir())
    assert names == ["a-p002-1.png", "a-p002-2.png", "a-p003-1.png", "a-p003-2.png"]
    (picture,) = images.read_pages("out/a-p003-1.png")
    np.testing.assert_array_equal(picture.pixels, ~GRAY[3:9, 2:12])
    assert picture.dpi == (300, 300)

    Path("out/a-p002-1.png").write_text("mine")
    assert convert("a.tif out/ --nooverwrite", pictures=True) == (0, [])
    images.write_pages("a.tif", pages[:2])
    status, errors = convert("a.tif out/", pictures=True)
    assert status == 1 and "out/a-p003-1.png: would pass for" in errors[-1]
    assert Path("out/a-p002-1.png").read_text() == "mine"

    images.write_pages("b-p001-2.png", pages[1:2])
    status, [error] = convert("b-p001-2.png b.png", pictures=True)
    assert status == 1 and "is an input" in error and not Path("b-p001-1.png").exists()
