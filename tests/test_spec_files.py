"""Methods from JSON files, sound and damaged."""

import json

import jax
import numpy as np
import pytest

import halftone_jax as hj
from halftone_jax.methods.catalog import lookup

GRID = [[0, 2], [3, 1]]
SPECS = [
    (
        {"weights": [[0, 0, 5], [2, 6, 3]], "origin": 1, "serpentine": True, "credit": "Me"},
        hj.Kernel([[0, 0, 5], [2, 6, 3]], 1, serpentine=True),
    ),
    ({"weights": [[1, 2, 3]] * 128}, hj.VariableKernel([[1, 2, 3]] * 128)),
    ({"ranks": GRID, "levels": 4}, hj.Screen(GRID, levels=4)),
    ({"thresholds": [[0.7, 0.2]]}, hj.Screen([[1, 0]], (0.2, 0.7))),
    ({"screen": {"ranks": GRID}, "rim": 0.1}, hj.RimmedScreen(hj.Screen(GRID), 0.1)),
    ({"classes": GRID}, hj.DotDiffusion(GRID)),
    ({"sigma": 1.5, "size": 9}, hj.DBS(1.5, 9)),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_stands_for_its_spec(encoding, tmp_path):
    path = tmp_path / "Mine.JSON"
    for entry, spec in SPECS:
        path.write_text(json.dumps(entry, indent=1), encoding, newline="\r\n")
        assert lookup(path) == lookup(str(path)) == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[[0, 1]]", "an object"),
        ("{}", 'needs "weights"'),
        ('{"weights": [[0, 1]]}', "'origin' is missing"),
        ('{"weights": [[0, 1]], "origin": 0, "serpantine": true}', "'serpantine'.* serpentine"),
        ('{"weights": [[0, 1]], "origin": 0, "serpentine": "false"}', "true or false"),
        ('{"weights": [[0, 1], [1]], "origin": 0}', "rows of one length"),
        ('{"weights": [[0, NaN]], "origin": 0}', "numbers"),
        ('{"weights": [[0, 1]], "origin": 0, "origin": 1}', "'origin' .* twice"),
        (json.dumps({"weights": [[0] + [1] * 999], "origin": 0}), "at most"),
        ('{"ranks": [[0, 2]]}', "every number"),
        ('{"ranks": [[0, 1]], "levels": 1}', "levels"),
        ('{"thresholds": [[64, 192]]}', "from 0 to below 1"),
    ],
    ids=lambda text: str(text)[:30],
)
def test_a_fault_is_named(text, message, tmp_path):
    if text is not None:
        (tmp_path / "mine.json").write_text(text)
    with pytest.raises(ValueError, match=f"mine.json: .*{message}"):
        lookup(tmp_path / "mine.json")


def test_a_damaged_file_gives_a_spec_that_works_or_one_line(tmp_path):
    random, path, specs, refusals = np.random.default_rng(0), tmp_path / "mine.json", set(), 0
    pieces = [b"", b"-", b"0", b".5", b"e9", b"[", b"]", b"[]", b",", b'"', b"null", b"\n", b"\xff"]
    for turn in range(1400):
        text = json.dumps(SPECS[turn % len(SPECS)][0]).encode()
        at = random.integers(len(text))
        piece = pieces[random.integers(len(pieces))]
        path.write_bytes(text[:at] + piece + text[at + random.integers(4) :])
        try:
            specs.add(lookup(path))
        except ValueError as error:
            assert str(error).startswith(f"{path}: ") and str(error).isprintable()
            refusals += 1
    assert refusals > 700 and len(specs) > 2 * len(SPECS)
    for spec in sorted(specs, key=repr)[::4]:
        jax.eval_shape(lambda spec=spec: hj.halftone(np.zeros((4, 8), np.uint8), spec))
