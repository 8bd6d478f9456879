import dataclasses
import io
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image, ImageSequence

from halftone_jax.cli import batch, cache, dither
from halftone_jax.cli.main import COMMANDS, main
from halftone_jax.methods.catalog import METHODS
from halftone_jax.methods.halftoning import halftone

ROOT = Path(__file__).parents[1]
RGB = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
GRAY = RGB[..., 0].copy()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Runs a command line in this process, and returns its status and its lines of errors."""
    return lambda line: (main(shlex.split(line)), capsys.readouterr().err.splitlines())


def save(name, *pages, **options):
    first, *rest = map(Image.fromarray, pages or [GRAY])
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    first.save(name, **options, **({"save_all": True, "append_images": rest} if rest else {}))


def load(name, mode="L"):
    with Image.open(name) as image:
        return np.asarray(image.convert(mode))


def tree(folder="."):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


def start(line, setup="", **options):
    """The entry point in a process of its own, with its cache under the current folder."""
    code = f"{setup}\nfrom halftone_jax.cli.start import start; start()"
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": os.path.abspath("home")}
    for name in ("JAX_COMPILATION_CACHE_DIR", "PYTHONWARNINGS", "XLA_FLAGS"):
        environment.pop(name, None)
    arguments = [sys.executable, "-c", code, *line.split()]
    return subprocess.Popen(
        arguments, env=environment, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    errors = process.communicate(timeout=300)[1]
    return process.returncode, errors.splitlines()


@pytest.mark.parametrize(
    ("flags", "method", "options"),
    [
        ("", "floyd_steinberg", {}),
        ("--method bayer_8 --levels=4 --linear", "bayer_8", {"levels": 4, "linear": True}),
        ("--method=bayer_8 --levels=0,51,255", "bayer_8", {"levels": [0, 0.2, 1]}),
        ("--method=bayer_8 --levels='0, 0.2, 1'", "bayer_8", {"levels": [0, 0.2, 1]}),
        ("--method=random --seed=7", "random", {"key": jax.random.key(7)}),
        (
            "--strength=0.75 --clamp",
            dataclasses.replace(METHODS["floyd_steinberg"], strength=0.75, clamp=True),
            {},
        ),
    ],
)
def test_dither_gives_the_dots_of_the_library(command, flags, method, options):
    save("in.png")
    assert command(f"dither in.png out.png {flags}") == (0, [])
    np.testing.assert_array_equal(load("out.png"), halftone(GRAY, method, **options))


def test_colour_goes_by_channel(command):
    save("in.png", RGB)
    assert command("dither in.png out.png --color") == (0, [])
    expected = np.dstack([halftone(RGB[..., index], "floyd_steinberg") for index in range(3)])
    np.testing.assert_array_equal(load("out.png", "RGB"), expected)


def test_16_bit_input_gives_8_bit_levels(command):
    save("in.png", GRAY.astype(np.uint16) * 257)
    assert command("dither in.png out.bmp --method=bayer_8 --levels=0,51,255") == (0, [])
    np.testing.assert_array_equal(load("out.bmp"), halftone(GRAY, "bayer_8", [0, 0.2, 1]))


def test_pages_and_dpi_are_kept(command):
    save("in.tif", GRAY, ~GRAY, dpi=(600, 300))
    assert command("dither in.tif out.tif") == command("dither in.tif out.pbm") == (0, [])
    with Image.open("out.tif") as image:
        assert image.n_frames == 2
        for number, page in enumerate(ImageSequence.Iterator(image), 1):
            assert (page.info["compression"], page.info["dpi"]) == ("group4", (600, 300))
            np.testing.assert_array_equal(page, load(f"out-00{number}.pbm", "1"))
    np.testing.assert_array_equal(load("out-002.pbm"), halftone(~GRAY, "floyd_steinberg"))


def test_a_folder_is_mirrored_and_bad_files_fail_alone(command):
    for name in ["a.jpg", "a.tif", "a.jpg.bmp", "sub/é v1.2.PNG", "z.png"]:
        save(f"in/{name}")
    Path("in/b\x1b.png").touch()
    Path("in/c.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:-99])
    Path("in/notes.txt").write_text("words")
    status, errors = command("dither in out")
    assert status == 1
    assert errors == [
        "halftone-jax: skipping in/notes.txt: not named as an image that we read",
        "halftone-jax: in/b\\x1b.png: the file is empty",
        "halftone-jax: in/c.jpg: the file is truncated",
    ]
    assert tree("out") == ["a.jpg.png", "a.jpg_.png", "a.tif.png", "sub/é v1.2.png", "z.png"]


def test_an_output_folder_inside_the_input_is_not_read_again(command):
    save("a.png")
    assert command("dither . out --format=PBM") == command("dither . out --format=pbm") == (0, [])
    assert tree() == ["a.png", "out/a.pbm"]


def test_a_file_goes_into_a_folder_and_nooverwrite_keeps_it(command):
    save("a.tif")
    assert command("dither a.tif out/") == (0, [])
    Path("out/a.png").write_text("mine")
    assert command("dither a.tif out --nooverwrite") == (0, [])
    assert Path("out/a.png").read_text() == "mine"
    assert command("dither a.tif out") == (0, [])
    assert load("out/a.png").shape == GRAY.shape


@pytest.mark.parametrize("output", ["a.png", ".", "new/../a.png", "soft.png", "hard.png"])
def test_the_input_is_never_replaced(command, output):
    save("a.png")
    os.symlink("a.png", "soft.png")
    os.link("a.png", "hard.png")
    status, [error] = command(f"dither a.png {output}")
    assert status == 1
    assert "is an input" in error
    np.testing.assert_array_equal(load("a.png"), GRAY)


def test_numbered_pages_replace_no_other_output(command):
    save("in/a.tif", GRAY, GRAY)
    save("in/a-002.png", ~GRAY)
    status, [error] = command("dither in out")
    assert status == 1
    assert "also the output of in/a-002.png" in error
    assert tree("out") == ["a-002.png"]
    np.testing.assert_array_equal(load("out/a-002.png"), halftone(~GRAY, "floyd_steinberg"))


@pytest.mark.parametrize(
    ("line", "original"),
    [("a a/best", "a/best/x.png"), ("a .", "x.png"), ("a/x.tif a", "a/x.png")],
)
def test_a_file_that_may_be_an_original_is_replaced_only_on_request(command, line, original):
    save("a/x.tif")
    save(original, ~GRAY)
    status, [error] = command(f"dither {line}")
    assert status == 1 and f" {original}: " in error and "may be an original" in error
    np.testing.assert_array_equal(load(original), ~GRAY)
    assert command(f"dither {line} --overwrite") == (0, [])
    np.testing.assert_array_equal(load(original), halftone(GRAY, "floyd_steinberg"))
    assert command(f"dither {line} --method=bayer_8")[0] == 1


def test_nooverwrite_tells_numbered_pages_from_files_with_such_names(command):
    save("in/scan-001.png")
    assert command("dither in out") == (0, [])
    save("in/scan.png")
    save("in/book.tif", GRAY, GRAY)
    assert command("dither in out --nooverwrite") == (0, [])
    assert tree("out") == ["book-001.png", "book-002.png", "scan-001.png", "scan.png"]
    Path("out/book-002.png").write_text("mine")
    os.remove("out/scan.png")
    os.remove("in/scan-001.png")
    assert command("dither in out --nooverwrite") == (0, [])
    assert Path("out/book-002.png").read_text() == "mine" and "scan.png" in tree("out")


@pytest.mark.parametrize(
    ("before", "after", "stale"), [(3, 2, "a-003.png"), (2, 1, "a-001.png"), (1, 2, "a.png")]
)
def test_a_rerun_stops_at_a_page_that_it_would_leave_stale(command, before, after, stale):
    save("a.tif", *[GRAY] * before)
    assert command("dither a.tif out/") == command("dither a.tif out/") == (0, [])
    earlier = {name: Path("out", name).read_bytes() for name in tree("out")}
    save("a.tif", *[~GRAY] * after)
    status, [error] = command("dither a.tif out/")
    assert status == 1 and error.startswith(f"halftone-jax: out/{stale}: ")
    assert {name: Path("out", name).read_bytes() for name in tree("out")} == earlier


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diter", "Did you mean dither"),
        ("methods all", "no arguments"),
        ("dither in/a.png", "expected IN and OUT"),
        ("dither in/a.png ''", "expected IN and OUT"),
        ("dither gone.png b.png", "gone.png: No such file"),
        ("dither in/a.png b.jpg", "lossy"),
        ("dither in out --format=jpg", "lossy"),
        ("dither in/a.png b.png --format=tif", "contradicts"),
        ("dither in/a.png in/a.png/b.png", "Not a directory"),
        ("dither in b.png", "OUT must be"),
        ("dither in in/../in", "same folder"),
        ("dither empty out", "no image files"),
        ("dither in out --metod=dbs", "Did you mean: method"),
        ("dither in out --method=floyd", "floyd_steinberg"),
        ("dither in out --levels=1", "levels must be"),
        ("dither in out --levels=four", "--levels is a count"),
        ("dither in out --levels=0,300", "grays run from"),
        ("dither in out --levels=4 --method=dbs", "black and white only"),
        ("dither in out --clamp --method=bayer_8", "fixed kernel"),
        ("dither in out --strength=nan", "strength"),
        ("dither in out --seed=-1", "seed"),
        ("dither in out --flagfile=in/a.png", "not a text file"),
        ("dither in out --flagfile=gone", "gone"),
        ("dither in/a.png b.pbm --method=bayer_8 --levels=0,51,255", "cannot hold grays"),
    ],
)
def test_a_wrong_command_gets_one_line_and_writes_nothing(command, line, message):
    save("in/a.png")
    os.mkdir("empty")
    status, [error] = command(line)
    assert status != 0
    assert message in error
    assert tree() == ["in/a.png"]


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_give_a_whole_output_or_one_line(command, monkeypatch):
    monkeypatch.setattr("halftone_jax.images.frames.MAX_PIXELS", 5000)  # Damage can enlarge.
    kinds = {
        **{name: [RGB] for name in ["png", "jpg", "ppm", "bmp", "webp", "jp2", "pcx"]},
        "pgm": [GRAY.astype(np.uint16)],
        "gif": [GRAY, ~GRAY],
        "tif": [GRAY, ~GRAY],
        "tiff": [GRAY > 127, GRAY > 99],
    }
    rng = np.random.default_rng(0)
    os.mkdir("in")
    for kind, pages in kinds.items():
        save(f"whole.{kind}", *pages, **({"compression": "group4"} if kind == "tiff" else {}))
        whole = np.fromfile(f"whole.{kind}", np.uint8)
        for index in range(10):
            whole[: rng.integers(len(whole) - 20)].tofile(f"in/cut{index}{kind}.{kind}")
        for index in range(30):
            damaged = whole.copy()
            reach = 120 if index % 2 else len(whole)  # Half of the damage is to headers.
            damaged[rng.integers(reach, size=3)] = rng.integers(256, size=3)
            damaged.tofile(f"in/hit{index}{kind}.{kind}")
    monkeypatch.setattr(dither, "halftone_any_size", lambda gray, *_, **__: gray)  # No compiling.
    status, errors = command("dither in out --format=tif")
    failed = [re.match(r"halftone-jax: in/(\w+)\.\w+: \w", error)[1] for error in errors]
    written = [Path(name).stem for name in tree("out")]
    assert status == 1
    assert sorted(failed + written) == sorted(Path(name).stem for name in tree("in"))
    assert written
    assert not [name for name in written if name.startswith("cut")]
    for name in written:
        assert load(f"out/{name}.tif").size


def test_files_overlap_unless_they_are_large(monkeypatch):
    paths = [Path(f"{index}.png") for index in range(4)]
    for path in paths:
        save(path)
    both_running, order = threading.Barrier(2, timeout=60), []
    finish = lambda path, results: order.extend(results)  # noqa: E731
    batch.for_each_file(paths, lambda path, _: (both_running.wait(), path)[1], finish)
    assert order == paths

    order.clear()
    monkeypatch.setattr(batch, "_PIXELS_AHEAD", GRAY.size)
    batch.for_each_file(paths, lambda *_: len(order), finish)
    assert order == [0, 1, 2, 3]


def test_expand_keeps_what_must_be_reported(capsys):
    save("in/a.png")
    os.mkdir("empty")
    paths, done = batch.expand(["gone", "in", "empty"]), []
    assert (
        batch.for_each_file(paths, lambda path, _: path, lambda _, pages: done.extend(pages)) == 1
    )
    assert done == [Path("in/a.png")]
    assert capsys.readouterr().err.splitlines() == [
        "halftone-jax: gone: No such file or directory",
        "halftone-jax: empty: no image files in this folder",
    ]


def test_methods_lists_the_catalog(capsys):
    assert main(["methods"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert {row[0]: row[1] for row in rows} == {name: m.family for name, m in METHODS.items()}


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_has_an_example_and_only_our_flags(capsys, name):
    assert main([*name.split(), "--help"]) == 0
    text = capsys.readouterr().out
    assert re.search(rf"Examples?:\n  halftone-jax {name}", text)
    assert not re.search("jax_|absl|logtostderr", text)


def test_the_examples_of_dither_run(command):
    save("photo.jpg", RGB)
    save("scans/a.tif")
    text = dither.__doc__ + (ROOT / "docs" / "command.md").read_text()
    examples = set(re.findall(r"^ *halftone-jax (dither [a-z].*?)(?: +#.*)?$", text, re.MULTILINE))
    assert len(examples) >= 3
    for example in examples:
        assert command(example) == (0, [])


@pytest.mark.parametrize("home", ["file", "shared"])
def test_an_unusable_or_shared_cache_is_left_alone(tmp_path, monkeypatch, home):
    Path("file").touch()
    Path("shared/halftone-jax").mkdir(parents=True)
    Path("shared/halftone-jax").chmod(0o777)
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / home)})
    cache.enable()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def test_the_cache_is_private_and_mends_itself_and_libraries_stay_quiet():
    save("in/a.png")
    save("in/b.tif", compression="tiff_adobe_deflate")
    with open("in/b.tif", "r+b") as file:
        file.seek(8)
        file.write(bytes(40))  # libtiff has its own say about this.
    line = "dither in out --method=bayer_2 --seed=1"
    status, [error] = finish(start(line))
    assert "in/b.tif: the file is damaged" in error
    assert Path("home/halftone-jax").stat().st_mode & 0o777 == 0o700
    entries = list(Path("home/halftone-jax").iterdir())
    assert {entry.name[:3] for entry in entries} == {"jit", "pro"}  # JAX's, and our own.
    assert not any("stored_program" in entry.name for entry in entries)
    for entry in entries:
        os.truncate(entry, 50)
    assert finish(start(line)) == (status, [error])
    assert all(entry.stat().st_size > 50 for entry in entries)


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    folder = tmp_path / "halftone-jax"
    folder.mkdir(0o700)
    for name, (read, written) in {"old": (2, 2), "read": (9, 1), "new": (5, 5)}.items():
        (folder / f"{name}-cache").write_bytes(bytes(40))
        os.utime(folder / f"{name}-cache", (read, written))
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    monkeypatch.setattr(cache, "_MAX_BYTES", 100)
    cache.enable()
    assert tree(folder) == ["new-cache", "read-cache"]


def test_a_fall_back_to_the_cpu_is_told():
    save("a.png")
    has_gpu = "from jax._src import hardware_utils as h; h.has_visible_nvidia_gpu = lambda: True"
    setup = f"import os; os.environ.pop('JAX_PLATFORMS', None); {has_gpu}"
    status, errors = finish(start("dither a.png b.png --method=bayer_2", setup))
    expected = sys.platform == "linux" and jax.default_backend() == "cpu"
    assert status == 0 and ["Falling back to cpu" in line for line in errors] == [True] * expected


@pytest.mark.parametrize(
    ("setup", "status"), [("", -signal.SIGPIPE), ("import signal; del signal.SIGPIPE", 1)]
)
def test_a_closed_pipe_ends_quietly_even_without_sigpipe(setup, status):
    read, write = os.pipe()
    os.close(read)
    assert finish(start("--help", setup, stdout=write)) == (status, [])
    os.close(write)


def test_a_write_that_fails_midway_keeps_the_old_file():
    save("in.png", np.tile(GRAY, (9, 9)))
    Path("out.pbm").write_text("old")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    process = start(
        "dither in.png out.pbm --method=bayer_2",
        limit + "\nimport sys; sys.dont_write_bytecode = True",
    )
    assert finish(process) == (1, ["halftone-jax: out.pbm: File too large"])
    assert [name for name in tree() if not name.startswith("home")] == ["in.png", "out.pbm"]
    assert Path("out.pbm").read_text() == "old"


def test_a_full_disk_stops_the_folder(command, monkeypatch):
    class FullDisk(io.FileIO):
        def writelines(self, _):
            raise OSError(28, "No space left on device")

    for name in "abcdefgh":
        save(f"in/{name}.png")
    monkeypatch.setattr(Path, "open", lambda path, _: FullDisk(path, "w"))
    assert command("dither in out") == (1, ["halftone-jax: out/a.png: No space left on device"])
    assert tree("out") == []


def test_ctrl_c_removes_the_unfinished_output():
    Path("in.pgm").write_bytes(b"P5 1 1 255\n\x80" * 100_000)
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start("dither in.pgm out/a.tif --method=bayer_2", listen)
    while process.poll() is None and not tree("out"):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert finish(process) == (-signal.SIGINT, [])
    assert tree("out") == []
