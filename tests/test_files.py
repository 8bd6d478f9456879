import errno
import os
import subprocess
import sys

import pytest

from halftone_jax.core import files


def test_nothing_shows_until_the_block_ends(tmp_path):
    path = tmp_path / "new" / "table.csv"
    with files.whole_or_nothing(path) as draft:
        draft.write_text("rows")
        assert draft.suffix == ".csv"
        assert not path.exists()
    assert path.read_text() == "rows"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_failure_keeps_the_old_file(tmp_path, error):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(type(error)) as raised, files.whole_or_nothing(path) as draft:
        draft.write_text("ne")
        raise error
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
    assert getattr(raised.value, "filename", str(path)) == str(path)


@pytest.mark.parametrize("handler", ["", "process.handle_signals()"])
def test_ctrl_c_among_the_renames_leaves_every_file(tmp_path, handler):
    code = f"""
import signal, sys
from halftone_jax.cli import process
from halftone_jax.core import files
signal.signal(signal.SIGINT, signal.default_int_handler)
{handler}
renames = []
def interrupt(event, _):
    if event == "os.rename" and len(renames) < 3:
        renames.append(event)
        if len(renames) == 3:
            signal.raise_signal(signal.SIGINT)
with files.all_or_nothing() as draft_of:
    for name in "abcde":
        with draft_of(f"{{sys.argv[1]}}/{{name}}") as draft:
            draft.write_text(name)
    sys.addaudithook(interrupt)
"""
    ended = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True)
    assert ended.returncode == -2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {n: n for n in "abcde"}


def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    files.write_text(link, "né")
    assert link.is_symlink()
    assert real.read_bytes() == b"n\xc3\xa9"
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        files.write_bytes(pipe, b"x")
    assert pipe.is_fifo()


def test_the_longest_name_can_be_written(tmp_path):
    files.write_bytes(path := tmp_path / ("n" * 251 + ".png"), b"x")
    assert path.read_bytes() == b"x"


def test_printable_escapes_controls_and_nothing_else():
    assert files.printable("a\nb\x1b[2J\u202e\udcff") == r"a\nb\x1b[2J\u202e\udcff"
    assert files.printable("Größe 写真\u3000سلم.png") == "Größe 写真\u3000سلم.png"
