"""`dither` for devices: palettes, sizes, depths, animations, transparency and pipes."""

import io
import shlex
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence
from skimage import data

import halftone_jax as hj
from experiments import reports
from experiments.runner import launch
from halftone_jax import images
from halftone_jax.cli.main import main
from halftone_jax.images import ImageError, IndexedPage, Page, palettes, resizing

pytestmark = pytest.mark.usefixtures("unoptimised")

RGB = data.astronaut()[:210:10, 100:390:10].copy()
GRAY = RGB[..., 1].copy()
COLOURS = np.uint8([[255, 255, 255], [255, 136, 0], [0, 0, 0], [17, 34, 187], [0, 170, 0]])
HEX = "ffffff,ff8800,000000,1122bb,00aa00"
GIMP = "GIMP Palette\nName: Five\nColumns: 0\n#\n" + "".join(
    f"{r:3} {g:3} {b:3}\tColour {n}\n" for n, (r, g, b) in enumerate(COLOURS)
)
FAST = "--method=bayer_4"


@pytest.fixture(autouse=True)
def command(tmp_path, monkeypatch, capsysbinary):
    """Runs `dither` beside in.png, and returns its status, its output and its lines of errors."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(RGB).save("in.png")

    def run(line, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        status, (output, errors) = main(["dither", *shlex.split(line)]), capsysbinary.readouterr()
        return status, output, errors.decode().splitlines()

    return run


def depth_of(name):
    content = Path(name).read_bytes()
    return {"png": content[24], "bmp": content[28], "gif": content[10] % 8 + 1}[name[-3:]]


def frames_of(name, mode="RGB"):
    return [frame.convert(mode) for frame in ImageSequence.Iterator(Image.open(name))]


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp", "a.tif", "a.ppm"])
def test_the_dots_of_the_library_in_the_order_of_the_palette(command, name):
    assert command(f"in.png {name} --palette={HEX} --linear") == (0, b"", [])
    expected = hj.halftone(RGB, "floyd_steinberg", linear=True, palette=hj.Palette(COLOURS))
    with Image.open(name) as image:
        np.testing.assert_array_equal(image.convert("RGB"), expected)
        if name != "a.ppm":
            np.testing.assert_array_equal(COLOURS[np.asarray(image)], expected)


def test_a_panel_is_dithered_by_its_looks_and_written_in_its_codes(command):
    """Its red lies 88 of the 144 steps from its black to its white, which is 156 of 255."""
    Image.new("RGB", (9, 9), (156, 0, 0)).save("brick.png")
    panel = "202020=000,b0b0b0=fff,782020=f00"
    assert command(f"brick.png a.png --palette={panel} {FAST}")[0] == 0
    assert Image.open("a.png").convert("RGB").getcolors() == [(81, (255, 0, 0))]
    assert command(f"in.png b.png --palette=Spectra-6 {FAST}")[0] == 0
    assert Image.open("b.png").getpalette() == hj.PALETTES["spectra_6"].codes.ravel().tolist()


@pytest.mark.parametrize("width", [1, 7, 13])
@pytest.mark.parametrize(
    ("name", "depth"),
    [
        (f"a.{kind}", bits)
        for kind in ("png", "bmp", "gif")
        for bits in (1, 2, 4, 8)
        if (kind, bits) not in (("bmp", 2), ("gif", 1))
    ],
)
def test_every_depth_reads_back(name, depth, width):
    palette = COLOURS[: min(1 << depth, 5)]
    indices = GRAY[:, :width] % len(palette)
    images.write_pages(name, [IndexedPage(indices, palette, (300, 150))], depth=depth)
    assert depth_of(name) == (3 if (name, depth) == ("a.gif", 4) else depth)
    np.testing.assert_array_equal(Image.open(name), indices)
    np.testing.assert_array_equal(frames_of(name), [palette[indices]])
    assert next(images.read_pages(name)).dpi == (None if name == "a.gif" else (300, 150))


def test_even_grays_at_a_depth_are_their_own_indices(command):
    expected = hj.halftone(GRAY, "bayer_4", 4)
    Image.fromarray(GRAY).save("gray.png")
    for name, depth in ("a.png", 2), ("b.png", 4), ("c.bmp", 4):
        assert command(f"gray.png {name} --levels=4 --depth={depth} {FAST}")[0] == 0
        np.testing.assert_array_equal(frames_of(name, "L"), [expected])
        assert depth_of(name) == depth
    assert Image.open("a.png").mode == "L"
    assert Path("c.bmp").read_bytes()[118] >> 4 == expected[-1, 0] // 17


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gpl", GIMP),
        ("a.txt", "\ufeff" + GIMP.replace("\n", "\r\n").replace("Five", "F\u00fcnf") + "\r\n"),
        ("a.hex", HEX.upper().replace(",", "\n")),
        ("a.txt", '; Five\n# colours\n"#fff"; #F80 // Orange\n\n000,0x1122BB\t00aa00,'),
    ],
)
def test_palette_files(name, content):
    Path(name).write_bytes(content.encode())
    np.testing.assert_array_equal(palettes.read_palette(Path(name)), [COLOURS, COLOURS])


@pytest.mark.parametrize(
    "name", ["a.png", "a.gif", "a.bmp", "clear.png", "clear.gif", "swatches.png"]
)
def test_a_picture_as_a_palette(command, name):
    picture = Image.fromarray(np.uint8([[3, 2, 0, 0]]))  # Two of its colours are not used.
    picture.putpalette(COLOURS.tobytes() + b"\1\2\3" * name.startswith("clear"))
    picture.info = {"transparency": 5} if name.startswith("clear") else {}
    if name == "swatches.png":
        picture = Image.fromarray(COLOURS[None].repeat(2, 1))
    picture.save(name, optimize=False)
    assert command(f"in.png out.png --palette={name} {FAST}")[0] == 0
    assert Image.open("out.png").getpalette() == COLOURS.ravel().tolist()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--palette=000,fff,ff00zz", "entry 3, 'ff00zz'"),
        ("--palette=255,255,255", "entry 1, '255'"),
        ("--palette=bad.gpl", "bad.gpl: line 8, '17  34 300"),
        ("--palette=bad.hex", "bad.hex: line 2, 'ff880'"),
        ("--palette=gone.gpl", "gone.gpl: No such file"),
        ("--palette=in.png", "in.png: a palette has 2 to 256 colours"),
        ("--palette=spectra", "spectra_6"),
        ("--palette=", "no count, file or list"),
        ("--palette=257", "2 to 256"),
        ("--palette=4 --levels=4", "not both"),
        ("--palette=4 --method=dbs", "screen or a kernel"),
        (f"--palette={HEX} --depth=2", "cannot hold 5 colours"),
        (f"--levels=4 --depth=1 {FAST}", "cannot hold 4 colours"),
        ("--depth=3", "1|2|4|8"),
        ("--depth=2 --format=bmp", "1, 4 or 8"),
        ("--depth=4 --format=tif", ".png, .gif or .bmp"),
        ("--transparent --format=bmp", "cannot hold transparency"),
        ("--resize=800", "800x480"),
        ("--resize=0x5", "800x480"),
        ("--resize=99999x", "over the limit"),
        ("--method=gone.json", "gone.json"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(command, flags, message):
    Path("bad.gpl").write_text(GIMP.replace("187", "300"))
    Path("bad.hex").write_text("ffffff\nff880\n")
    status, _, [error] = command(f"in.png out/ {flags}")
    assert status and message in error and not list(Path().glob("out/*"))


@pytest.mark.parametrize("content", [GIMP, HEX.replace(",", "\n")])
def test_a_damaged_palette_gives_colours_or_one_line(content):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        damaged = np.frombuffer(content.encode(), np.uint8).copy()
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        damaged.tofile("a.txt")
        try:
            colours = palettes.read_palette(Path("a.txt")).colours.tolist()
        except ImageError as error:
            assert error.cause.startswith("line ") and "\n" not in str(error)
            outcomes.add("refused")
        else:  # One byte can change one colour, or make a comment of it.
            assert sum(colour in colours for colour in COLOURS.tolist()) >= 4
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_a_count_keeps_artwork_exact_and_beats_fixed_colours_on_a_photo(command):
    Image.fromarray(COLOURS[GRAY % 5]).save("art.png")
    assert command("art.png a.png --palette=8")[0] == command("in.png b.png --palette=8")[0] == 0
    np.testing.assert_array_equal(frames_of("a.png"), [COLOURS[GRAY % 5]])
    assert len(Image.open("b.png").getpalette()) == 24
    corners = hj.halftone(np.moveaxis(RGB, 2, 0), "floyd_steinberg").transpose(1, 2, 0)
    errors = [np.std(np.float32(dots) - RGB) for dots in (frames_of("b.png")[0], corners)]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
@pytest.mark.parametrize(
    ("flags", "repeats"), [("", {}), ("--colour", {"loop": 2}), ("--palette=5", {"loop": 0})]
)
def test_an_animation_stays_one_file_with_its_timing_and_one_palette(command, name, flags, repeats):
    stills = [COLOURS[GRAY % 2], COLOURS[GRAY % 3 + 2], COLOURS[GRAY // 255]]
    first, *rest = map(Image.fromarray, stills)
    first.save("in.gif", save_all=True, append_images=rest, duration=[40, 250, 70], **repeats)
    assert command(f"in.gif {name} {flags} --method=threshold") == (0, b"", [])
    expected = {
        "": [
            np.dstack([np.asarray(Image.fromarray(rgb).convert("L")) > 127] * 3) * 255
            for rgb in stills
        ],
        "--colour": (np.array(stills) > 127) * 255,
        "--palette=5": stills,
    }
    frames = frames_of(name)
    np.testing.assert_array_equal(frames, expected[flags])
    assert [frame.info["duration"] for frame in frames] == [40, 250, 70]
    loop = repeats.get("loop")
    assert Image.open(name).info.get("loop") == (
        loop if name == "a.gif" else {None: 1, 2: 3, 0: 0}[loop]
    )
    if name == "a.gif":  # Each frame's descriptor ends in flags that say it has no palette.
        assert Path(name).read_bytes().count(b"," + struct.pack("<4HB", 0, 0, 29, 21, 0)) == 3


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
@pytest.mark.parametrize(("flags", "count"), [("", 1), (f"--palette={HEX}", 2), ("--palette=2", 2)])
def test_a_flag_keeps_clear_areas_clear(command, name, flags, count):
    alphas = [GRAY, ~GRAY][:count]
    first, *rest = (Image.fromarray(np.dstack([RGB, alpha])) for alpha in alphas)
    first.save("logo.png", save_all=True, append_images=rest, duration=100)
    assert command(f"logo.png {name} {flags} {FAST}")[0] == 0
    plain = np.array(frames_of(name, "RGBA"))
    assert command(f"logo.png {name} {flags} {FAST} --transparent")[0] == 0
    kept, is_opaque = np.array(frames_of(name, "RGBA")), np.array(alphas) >= 128
    assert plain[..., 3].all()
    np.testing.assert_array_equal(kept[..., 3], is_opaque * 255)
    if flags != "--palette=2":
        np.testing.assert_array_equal(kept[is_opaque], plain[is_opaque])


@pytest.mark.parametrize("size", [(58, 58), (87, 42)])
@pytest.mark.parametrize("fit", resizing.FITS)
def test_resizing_matches_pillows_operations(fit, size):
    image, lanczos = Image.fromarray(RGB), Image.Resampling.LANCZOS
    expected = {
        "pad": ImageOps.pad(image, size, lanczos, "white", (0.49, 0.49)),
        "crop": ImageOps.fit(image, size, lanczos),
        "stretch": image.resize(size, lanczos),
    }
    page = resizing.resize(Page(np.moveaxis(RGB, 2, 0), (100, 100)), *size, fit)
    np.testing.assert_allclose(np.moveaxis(page.pixels, 0, 2), expected[fit], atol=1)
    if fit == "pad":
        assert page.dpi == (200, 200)


@pytest.mark.parametrize(
    ("size", "expected"), [("58x", (58, 42)), ("x7", (10, 7)), ("9X30", (9, 30))]
)
def test_resize(command, size, expected):
    Image.fromarray(GRAY * np.uint16(257)).save("deep.png")
    assert command(f"deep.png a.png --resize={size} {FAST}")[0] == 0
    assert Image.open("a.png").size == expected


def test_standard_input_and_output(command):
    Image.fromarray(GRAY).save("two.tif", save_all=True, append_images=[Image.fromarray(~GRAY)])
    for source, kind in ("in.png", "png"), ("two.tif", "tif"), ("two.tif", "pbm"):
        assert command(f"{source} {kind}/a.{kind} {FAST}")[0] == 0
        expected = b"".join(path.read_bytes() for path in sorted(Path(kind).iterdir()))
        piped = Path(source).read_bytes()
        assert command(f"- - --format={kind} {FAST}", piped) == (0, expected, [])
    status, output, [error] = command(f"two.tif - {FAST}")
    assert (status, output) == (1, b"") and "holds one page" in error
    assert command("- a.png") == (1, b"", ["halftone-jax: -: the file is empty"])


def test_a_method_from_a_spec_file(command):
    Path("mine.json").write_text('{"weights": [[0, 0, 2], [1, 1, 0]], "origin": 1}')
    assert command("in.png a.png --method=mine.json")[0] == 0
    gray = np.asarray(Image.fromarray(RGB).convert("L"))
    np.testing.assert_array_equal(frames_of("a.png", "L"), [hj.halftone(gray, "sierra_lite")])


@pytest.mark.parametrize("width", [1, 3, 4])
def test_a_narrow_colour_page_is_no_array_of_channels(command, width):
    Image.fromarray(RGB[:, :width]).save("sliver.png")
    assert command(f"sliver.png a.png --colour {FAST}") == (0, b"", [])
    expected = [hj.halftone(RGB[:, :width, channel], "bayer_4") for channel in range(3)]
    np.testing.assert_array_equal(frames_of("a.png"), [np.dstack(expected)])


def test_the_study_of_quality_gives_every_program_the_same_palette(tmp_path):
    """With other colours or none, one program's error would be far from the others'."""
    flags = ["--study=palette_quality", "--palettes=4", "--size=64", "--max_photos=2"]
    folder = launch.run([*flags, f"--output_dir={tmp_path / 'run'}"])
    errors = reports.read_results(folder / "results.json")["errors"]["4"]
    assert 0 < max(errors.values()) < 1.1 * min(errors.values()) and "Pillow" in errors
